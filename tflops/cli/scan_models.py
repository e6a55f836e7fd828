"""What `tflops scan` does: stream or collect the rows, with a progress bar on a terminal."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from shutil import get_terminal_size
from typing import Any

from tflops.base.errors import TflopsError
from tflops.base.text import plural
from tflops.cli.output import BAD_INPUT, Output, complain, output_for
from tflops.measure.scanning import DEFAULT_COLUMNS, WORKER_DIED
from tflops.render import scan as render
from tflops.render.layout import Style
from tflops.render.writers import FOR_PEOPLE, STREAMING, writers_for
from tflops.results.scan_row import COLUMNS, ScanRow, columns_named
from tflops.sources.members import split_address
from tflops.zoo import scan_with, scanner_for
from tflops.zoo.ordering import order_from

_ON_DOUBT = frozenset(["complete", "reason", "certainty"])


def _page(rows: Iterable[ScanRow], view: render.ScanView, style: Style) -> str:
    from tflops.render.page.scan import scan_page

    return scan_page(list(rows), view, style)


WRITERS = writers_for(render.parts, render.document, render.records) | {"html": _page}


def scan_models(paths: list[str], options: dict[str, Any]) -> int:
    """Scan, and return the exit code. `options` are the flags, by their keywords."""
    out = output_for(options, WRITERS, paths)
    jobs, by, columns = (options.pop(key, None) for key in ("jobs", "by", "columns"))
    sort, reverse, top = (options.pop(key, None) for key in ("sort", "reverse", "top"))
    scanner = scanner_for(options, by, columns or None)
    settings = scanner.settings
    order = order_from(sort, reverse, top, settings)
    chosen = columns_named(columns, settings) if columns else None
    if chosen and scanner.judge and out.format not in FOR_PEOPLE:
        chosen = tuple(dict.fromkeys([*chosen, "verdict", "reason"]))
    view = render.ScanView(settings, scanner.by, chosen, bool(scanner.judge), order.top)
    needed = view.columns or DEFAULT_COLUMNS
    if out.format in FOR_PEOPLE:
        needed = render.columns_in_a_table(view, out.style)
    scanner = scanner._replace(columns=frozenset([*needed, order.column or "model"]))
    # Rows that stream to the terminal show progress themselves, and a bar would break into them.
    streams = out.format in STREAMING and not (order.column or out.path) and sys.stdout.isatty()
    bar = _Bar() if sys.stderr.isatty() and not streams else None
    watcher = _Watcher(out, view)
    with closing(scan_with(scanner, paths, jobs, None, bar)) as found:
        rows = order.sorted(watcher.watched(found, bar))
        out.write(WRITERS, rows if out.format in FOR_PEOPLE else order.cut(rows), view)
    return watcher.sum_up()


class _Bar:
    def __init__(self) -> None:
        from tqdm import tqdm

        columns, lines = get_terminal_size()
        tqdm.monitor_interval = 0  # its thread would be alive when the workers are forked
        layout = "{bar} {n_fmt}/{total_fmt} files, {remaining} left"
        self._bar = tqdm(leave=False, ncols=columns - 1, nrows=lines, bar_format=layout)

    def __call__(self, done: int, total: int) -> None:
        is_first = self._bar.total is None
        self._bar.total = total
        self._bar.update(done - self._bar.n)
        if is_first:
            self._bar.refresh()

    def clear(self) -> None:
        self._bar.close()


class _Watcher:
    """Says on standard error what the output does not show."""

    def __init__(self, out: Output, view: render.ScanView) -> None:
        self._out = out
        is_chosen = view.columns and out.format not in FOR_PEOPLE
        self._shown = view.columns or () if is_chosen else COLUMNS
        self._errors = self._doubts = 0

    def watched(self, rows: Iterable[ScanRow], bar: _Bar | None) -> Iterator[ScanRow]:
        """Pass the rows on, and count their errors and doubts.

        Raise at the end if the output would replace an earlier scan, but this one could not reach
        its inputs or has counted nothing.
        """
        path = self._out.path
        has_a_count = False
        failure = None
        try:
            for row in rows:
                if row.error is None:
                    has_a_count = True
                else:
                    self._errors += 1
                if row.reason and not (row.complete or row.error):
                    self._doubts += 1
                if row.error and "error" not in self._shown:
                    complain(f"{row.model}: {row.error}")
                if row.error and not (failure and _is_unreached(failure)):
                    failure = row
                yield row
        finally:
            if bar:
                bar.clear()
        would_replace = path and os.path.isfile(path) and os.path.getsize(path)
        if would_replace and failure and (_is_unreached(failure) or not has_a_count):
            raise TflopsError(f"{failure.model}: {failure.error}; {path} is left as it was")

    def sum_up(self) -> int:
        """Report the errors and doubts that the output hides, and return the exit code."""
        if self._doubts and _ON_DOUBT.isdisjoint(self._shown):
            rows = plural(self._doubts, "row")
            complain(f"{rows} could be counted only in part; the column reason says why")
        is_unseen = self._out.path or self._out.format != "table"
        if self._errors and "error" in self._shown and is_unseen:
            rows = plural(self._errors, "row")
            complain(f"{rows} could not be counted; the error is in the output")
        return BAD_INPUT if self._errors else 0


def _is_unreached(row: ScanRow) -> bool:
    """Whether an error is not the model's own, as a wrong path or a server's failure is not."""
    is_here = os.access(split_address(row.model)[0].replace("\0", ""), os.R_OK)
    return not is_here or str(row.error).startswith((WORKER_DIED, "no such model", "cannot unpack"))
