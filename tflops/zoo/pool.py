"""Spread a scan over processes. Rows keep their order, and a worker's crash loses only one file."""

import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from multiprocessing import parent_process

from tflops.measure.scanning import WORKER_DIED, Scanner
from tflops.results.groups import GroupedRow
from tflops.results.scan_row import ScanRow
from tflops.sources.files import STDIN
from tflops.sources.folders import Candidate
from tflops.sources.members import split_address

Batch = list[Candidate]
Rows = Future[list[ScanRow]]

_LARGEST_BATCH = 8  # files; a message to a worker costs about as much as a small model
_BATCHES_PER_WORKER = 16  # so that one slow file holds up no other worker
_BATCHES_FOR_AN_EXECUTOR = 256  # an executor does not say how many workers it has
_MAX_WORKERS_ON_WINDOWS = 61


class _Workers:
    """The user's executor, or else a process pool that is replaced whenever it breaks."""

    def __init__(self, count: int, users_executor: Executor | None) -> None:
        self._count = min(count, _MAX_WORKERS_ON_WINDOWS) if os.name == "nt" else count
        self._users_executor = users_executor
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, scanner: Scanner, batch: Batch) -> Rows:
        future = Rows()
        if any(split_address(candidate.address)[0] == STDIN for candidate in batch):
            future.set_result(scanner(batch))  # only this process has the pipe
            return future
        for _ in range(2):
            try:
                return self._executor().submit(_run, scanner, batch)
            except BrokenExecutor as error:
                self.close()
                failure = error
        future.set_exception(failure)
        return future

    def _executor(self) -> Executor:
        if self._users_executor is not None:
            return self._users_executor
        self._pool = self._pool or ProcessPoolExecutor(self._count, initializer=_set_up_worker)
        return self._pool

    def close(self) -> None:
        if self._pool:
            # Before Python 3.14 there is no public way to stop a busy worker.
            for process in list((self._pool._processes or {}).values()):
                process.terminate()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _run(scanner: Scanner, batch: Batch) -> list[ScanRow]:
    return scanner(batch)


def _set_up_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def in_parallel(
    scanner: Scanner, candidates: Iterable[Candidate], count: int, executor: Executor | None
) -> Iterator[tuple[int, list[ScanRow]]]:
    """Yield each batch's number of files and its rows. Only a few batches are in flight."""
    max_in_flight = _BATCHES_PER_WORKER * count if executor is None else _BATCHES_FOR_AN_EXECUTOR
    in_flight = deque[tuple[Batch, Rows]]()
    batches = _batches(iter(candidates), count)
    with (
        closing(_Workers(count, executor)) as workers,
        closing(_Workers(1, executor)) as retry_workers,
    ):
        try:
            while True:
                for batch in islice(batches, max_in_flight - len(in_flight)):
                    in_flight.append((batch, workers.submit(scanner, batch)))
                if not in_flight:
                    return
                batch, future = in_flight.popleft()
                yield len(batch), _rows_of_batch(scanner, batch, future, retry_workers)
        finally:
            for _, future in in_flight if executor else ():
                future.cancel()


def _batches(candidates: Iterator[Candidate], workers: int) -> Iterator[Batch]:
    """Yield batches that start small, so that a few large files still spread over the workers."""
    done = 0
    while batch := list(islice(candidates, min(_LARGEST_BATCH, 1 + done // (4 * workers)))):
        done += len(batch)
        yield batch


def _failure(future: Rows) -> BaseException | None:
    try:
        return future.exception()
    except CancelledError as error:
        return error


def _rows_of_batch(
    scanner: Scanner, batch: Batch, future: Rows, retry_workers: _Workers
) -> list[ScanRow]:
    """Wait for a batch's rows.

    One worker's crash fails every pending batch, so each file of a failed batch is tried again
    alone.
    """
    if _failure(future) is None:
        return future.result()
    rows = []
    for candidate in batch:
        retry = retry_workers.submit(scanner, [candidate])
        if (error := _failure(retry)) is None:
            rows += retry.result()
        else:
            kind = GroupedRow if scanner.by else ScanRow
            rows.append(kind(candidate.name, error=f"{WORKER_DIED} ({type(error).__name__})"))
    return rows
