"""Spread a scan over processes. Rows keep their order, and a worker's death costs one file."""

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
_BORROWED_BATCHES = 256  # an executor does not say how many workers it has
_MOST_ON_WINDOWS = 61


class _Workers:
    """A borrowed executor, or a pool of our own that is replaced when it breaks."""

    def __init__(self, count: int, borrowed: Executor | None) -> None:
        self._count = min(count, _MOST_ON_WINDOWS) if os.name == "nt" else count
        self._borrowed = borrowed
        self._own: ProcessPoolExecutor | None = None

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
        if self._borrowed is not None:
            return self._borrowed
        self._own = self._own or ProcessPoolExecutor(self._count, initializer=_follow_the_parent)
        return self._own

    def close(self) -> None:
        if self._own:
            # Before Python 3.14 there is no public way to stop a busy worker.
            for process in list((self._own._processes or {}).values()):
                process.terminate()
            self._own.shutdown(cancel_futures=True)
            self._own = None


def _run(scanner: Scanner, batch: Batch) -> list[ScanRow]:
    return scanner(batch)


def _follow_the_parent() -> None:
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
    """Each batch's number of files, and its rows. Only a few batches are ever in flight."""
    most = _BATCHES_PER_WORKER * count if executor is None else _BORROWED_BATCHES
    flight = deque[tuple[Batch, Rows]]()
    batches = _batches(iter(candidates), count)
    with closing(_Workers(count, executor)) as workers, closing(_Workers(1, executor)) as spare:
        try:
            while True:
                flight += [
                    (b, workers.submit(scanner, b)) for b in islice(batches, most - len(flight))
                ]
                if not flight:
                    return
                batch, future = flight.popleft()
                yield len(batch), _collected(scanner, batch, future, spare)
        finally:
            for _, future in flight if executor else ():
                future.cancel()


def _batches(candidates: Iterator[Candidate], workers: int) -> Iterator[Batch]:
    """Small at first, so that a few large files still spread over the workers."""
    done = 0
    while batch := list(islice(candidates, min(_LARGEST_BATCH, 1 + done // (4 * workers)))):
        done += len(batch)
        yield batch


def _failure(future: Rows) -> BaseException | None:
    try:
        return future.exception()
    except CancelledError as error:
        return error


def _collected(scanner: Scanner, batch: Batch, future: Rows, spare: _Workers) -> list[ScanRow]:
    """A batch's rows. One death fails every batch, so each file then gets a try on its own."""
    if _failure(future) is None:
        return future.result()
    rows = []
    for candidate in batch:
        again = spare.submit(scanner, [candidate])
        if (error := _failure(again)) is None:
            rows += again.result()
        else:
            kind = GroupedRow if scanner.by else ScanRow
            rows.append(kind(candidate.name, error=f"{WORKER_DIED} ({type(error).__name__})"))
    return rows
