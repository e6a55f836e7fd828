"""Count many models: one row for each model and signature."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Unpack

from tflops.base.errors import TflopsError
from tflops.base.text import printable
from tflops.base.urls import is_url
from tflops.measure.scanning import DEFAULT_COLUMNS, Scanner
from tflops.results.groups import FLAT_GROUPINGS, By, grouping
from tflops.results.options import whole_number
from tflops.results.scan_row import ScanRow, columns_named
from tflops.results.settings import Counting, Settings, settings_from
from tflops.sources.folders import Candidate
from tflops.sources.paths import expand, no_model_in, patterns_from

if TYPE_CHECKING:
    from concurrent.futures import Executor


Path = str | os.PathLike[str]
_HANDFUL = 16  # up to this many files are counted sooner than a pool of processes starts


def scan(
    *paths: Path | Iterable[Path],
    by: str | None = None,
    columns: str | Sequence[str] | None = None,
    jobs: int | None = 1,
    executor: "Executor | None" = None,
    progress: Callable[[int, int], None] | None = None,
    **counting: Unpack[Counting],
) -> Generator[ScanRow, None, None]:
    """Count many models, and yield a row for each model and signature, in order.

    Args:
        *paths: Files, folders and globs, or lists of them. They can be URLs.
        by: `type`, `kind` or `precision`. Each row is then a `GroupedRow`, with those groups.
        columns: The columns to work out, such as `["flops", "params"]`. The others are None.
        jobs: The number of processes, or None for one on each core.
        executor: An executor that does the work instead of those processes, such as Dask's.
        progress: A function that is called with the number of files that are done, and of all.
        **counting: The counting flags, as for `analyze`.

    Yields:
        A `ScanRow`. A file that cannot be counted yields a row with its `error`.

    Raises:
        TflopsError: If the paths lead to no model, or a keyword is wrong.

    Example:
        >>> for row in tflops.scan("model*.tflite"):
        ...     print(row.model, row.precision, row.flops)
        model.tflite float32 233472
        model_int8.tflite int8 233472
    """
    groups = None if by is None else grouping(by, FLAT_GROUPINGS)
    settings = settings_from(counting)
    chosen = None if columns is None else columns_named(columns, settings)
    return scan_with(scanner_for(settings, groups, chosen), paths, jobs, executor, progress)


def scanner_for(settings: Settings, by: By | None, columns: Iterable[str] | None) -> Scanner:
    if by and columns:
        raise TflopsError("groups have columns of their own, so give --by or --columns")
    return Scanner(settings, os.getcwd(), by, frozenset(columns or DEFAULT_COLUMNS))


def scan_with(
    scanner: Scanner,
    paths: object,
    jobs: int | None,
    executor: "Executor | None",
    progress: Callable[[int, int], None] | None,
) -> Generator[ScanRow, None, None]:
    """Check the arguments at once, and return a generator of the scan's rows."""
    patterns = patterns_from(paths)
    if not patterns:
        raise TflopsError("name a file, a folder or a glob to scan")
    return _rows(patterns, scanner, whole_number("jobs", jobs, 1, 1024), executor, progress)


def _rows(
    patterns: list[str],
    scanner: Scanner,
    jobs: int | None,
    executor: "Executor | None",
    progress: Callable[[int, int], None] | None,
) -> Generator[ScanRow, None, None]:
    candidates, total = expand(patterns), 0
    if progress and any(map(is_url, patterns)):  # a server is asked for its list only once
        total = len(listed := list(candidates))
        candidates = iter(listed)
    elif progress:
        total = sum(1 for _ in expand(patterns))
    done, found = 0, False
    for files, rows in _work(scanner, _noting_skips(candidates, scanner.folder), jobs, executor):
        for row in rows:
            found = True
            yield row
        done += files
        if progress:
            progress(done, max(done, total))
    if not found:
        raise no_model_in(patterns)


def _noting_skips(candidates: Iterable[Candidate], folder: str) -> Iterator[Candidate]:
    """Yield the same files, and log a warning for firmware whose models are skipped."""
    for candidate in candidates:
        if why := candidate.why_skipped(folder):
            import logging

            logging.getLogger("tflops").warning("%s", printable(why))  # by default, on stderr
        yield candidate


def _work(
    scanner: Scanner, candidates: Iterator[Candidate], jobs: int | None, executor: "Executor | None"
) -> Iterator[tuple[int, Iterable[ScanRow]]]:
    """Yield each batch's number of files and its rows, from this process or from a pool."""
    if jobs is None:
        first = list(islice(candidates, _HANDFUL + 1))
        jobs, candidates = _cores() if len(first) > _HANDFUL else 1, chain(first, candidates)
    if executor is None and (jobs == 1 or not _can_be_sent(scanner)):
        return ((1, scanner.rows(candidate)) for candidate in candidates)

    from tflops.zoo.pool import in_parallel

    return in_parallel(scanner, candidates, jobs, executor)


def _can_be_sent(scanner: Scanner) -> bool:
    """Whether a scanner can go to another process. A rule that is a lambda cannot."""
    import pickle

    try:
        return bool(pickle.dumps(scanner))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1
