"""`tflops scan`: stream or collect the rows, with a progress bar on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Unpack

from tflops import zoo
from tflops.cli import BAD_INPUT, complain
from tflops.cli.output import FOR_PROGRAMS, FORMATS, Output, output_for
from tflops.errors import no_such
from tflops.render import scan as render
from tflops.render import scan_groups
from tflops.report import ScanRow
from tflops.rollup import By, grouping
from tflops.settings import Counting, settings_from
from tflops.text import plural

_BAR = "{bar} {n_fmt}/{total_fmt} files, {remaining} left"


def scan(
    paths: list[str],
    jobs: int | None,
    sort: str | None,
    by: str | None,
    format: str | None,
    output: str | None,
    **counting: Unpack[Counting],
) -> int:
    out = output_for(format, output, FORMATS, paths)
    if by and by.lower() not in scan_groups.GROUPINGS:
        raise no_such("grouping", by, scan_groups.GROUPINGS)
    groups = grouping(by) if by else None
    column = render.sort_column(sort, has_target=bool(counting.get("target"))) if sort else None
    # Rows that stream to the terminal show progress themselves, and a bar would break into them.
    streams = out.format in ("csv", "jsonl") and not (column or out.path) and sys.stdout.isatty()
    bar = _Bar() if sys.stderr.isatty() and not streams else None
    errors = 0

    def watched(rows: Iterable[ScanRow]) -> Iterator[ScanRow]:
        nonlocal errors
        try:
            for row in rows:
                errors += row.error is not None
                yield row
        finally:
            if bar:
                bar.clear()

    with closing(zoo.scan_by(groups, paths, jobs, None, bar, settings_from(counting))) as rows:
        _write(out, groups, render.sorted_by(column, watched(rows)) if column else watched(rows))
    if errors and (out.path or out.format != "table"):
        complain(f"{plural(errors, 'row')} could not be counted; the error is in the output")
    return BAD_INPUT if errors else 0


def _write(out: Output, by: By | None, rows: Iterable[ScanRow]) -> None:
    if by and out.format in FOR_PROGRAMS:
        out.records(scan_groups.records(rows), scan_groups.COLUMNS)
    elif out.format in FOR_PROGRAMS:
        out.records((row.to_dict() for row in rows), render.COLUMNS)
    elif out.format == "html":
        from tflops.render.page import scan_page

        out.write([scan_page(list(rows), by)])
    else:
        out.show(render.parts(list(rows), by, out.style))


class _Bar:
    def __init__(self) -> None:
        from shutil import get_terminal_size

        from tqdm import tqdm

        columns, lines = get_terminal_size()
        tqdm.monitor_interval = 0  # its thread would be alive when the workers are forked
        self._bar = tqdm(leave=False, ncols=columns - 1, nrows=lines, bar_format=_BAR)

    def __call__(self, done: int, total: int) -> None:
        is_first, self._bar.total = self._bar.total is None, total
        self._bar.update(done - self._bar.n)
        if is_first:
            self._bar.refresh()

    def clear(self) -> None:
        self._bar.close()
