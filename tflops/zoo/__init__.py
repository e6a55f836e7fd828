"""Count many models: one row for each model and signature."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Unpack

from tflops.base.errors import TflopsError
from tflops.base.text import printable
from tflops.base.urls import is_url
from tflops.budget.limits import Limits
from tflops.measure.scanning import DEFAULT_COLUMNS, Scanner
from tflops.results.groups import FLAT_GROUPINGS, grouping
from tflops.results.options import whole_number
from tflops.results.scan_row import ScanRow, columns_named
from tflops.results.settings import OPTIONS, Counting, given_only, settings_from
from tflops.sources.folders import Candidate
from tflops.sources.paths import expand, no_model_in, patterns_from
from tflops.zoo.ordering import Order, order_from

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tflops.budget.scanning import Judge


Path = str | os.PathLike[str]
_MAX_FILES_WITHOUT_POOL = 16  # so few are counted before a process pool could start


class Keywords(Counting, Limits, total=False):
    allow_incomplete: bool | None


def scan(
    *paths: Path | Iterable[Path],
    by: str | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | None = None,
    reverse: bool = False,
    top: int | None = None,
    jobs: int | None = 1,
    executor: "Executor | None" = None,
    progress: Callable[[int, int], None] | None = None,
    **keywords: Unpack[Keywords],
) -> Generator[ScanRow, None, None]:
    """Count many models, and yield a row for each model and signature, in order.

    Args:
        *paths: Files, folders and globs, or lists of them. They can be URLs.
        by: `type`, `kind`, `precision` or `stage`. Each row is then a `GroupedRow`.
        columns: The columns to work out, such as `["flops", "params"]`. The others are None.
        sort: The column to sort by. By default, the rows come in the order of the files.
        reverse: Whether to reverse the order, so that the smallest is first, or Z before A.
        top: The number of rows to keep.
        jobs: The number of processes, or None for one on each core.
        executor: An executor that does the work instead of those processes, such as Dask's.
        progress: A function that is called with the number of files that are done, and of all.
        **keywords: The counting flags of `analyze`, and the limits of `check`. With limits, each
            row has a `verdict`.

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
    scanner = scanner_for(keywords, by, columns)
    order = order_from(sort, reverse, top, scanner.settings)
    if order.column:
        scanner = scanner._replace(columns=scanner.columns | {order.column})
    rows = scan_with(scanner, paths, jobs, executor, progress)
    return _in_order(rows, order) if order.column else rows


def _in_order(rows: Iterable[ScanRow], order: Order) -> Generator[ScanRow, None, None]:
    yield from order.cut(order.sorted(rows))


def scanner_for(keywords: Mapping[str, Any], by: str | None, columns: object) -> Scanner:
    """Read a scan's options. The keywords are the counting flags and any limits."""
    given = given_only(keywords)
    if by is not None and columns is not None:
        raise TflopsError("groups have columns of their own, so give --by or --columns")
    judge = None
    if not given.keys() <= OPTIONS.keys():
        judge = _judge_for(given)
        if by is not None:
            raise TflopsError("limits are on whole models, so give them or --by")
    settings = settings_from({key: given[key] for key in given if key in OPTIONS})
    groups = None if by is None else grouping(by, FLAT_GROUPINGS)
    chosen = DEFAULT_COLUMNS if columns is None else columns_named(columns, settings)
    return Scanner(settings, os.getcwd(), groups, frozenset(chosen), judge)


def _judge_for(keywords: Mapping[str, Any]) -> "Judge":
    # A scan without limits should not wait for these to load.
    from tflops.budget.keywords import budget_from, refuse_keys_of_a_check, require_a_limit
    from tflops.budget.scanning import Judge

    refuse_keys_of_a_check(keywords, "a scan")
    budget = budget_from(keywords)
    require_a_limit(budget)
    for key in budget.limits:
        budget.for_one_inference(key)  # raises if a limit per second has no rate
    return Judge(budget)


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
    candidates = expand(patterns)
    total = 0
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
        first = list(islice(candidates, _MAX_FILES_WITHOUT_POOL + 1))
        jobs = _cores() if len(first) > _MAX_FILES_WITHOUT_POOL else 1
        candidates = chain(first, candidates)
    if executor is None and (jobs == 1 or not _is_picklable(scanner)):
        return ((1, scanner.rows(candidate)) for candidate in candidates)

    from tflops.zoo.pool import in_parallel

    return in_parallel(scanner, candidates, jobs, executor)


def _is_picklable(scanner: Scanner) -> bool:
    """Whether a scanner can go to another process. A rule that is a lambda cannot."""
    import pickle

    try:
        return bool(pickle.dumps(scanner))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False


def _cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1
