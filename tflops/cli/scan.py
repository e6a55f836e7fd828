"""`tflops scan`: stream or collect the rows, with a progress bar on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Unpack

from tflops import zoo
from tflops.cli import BAD_INPUT, complain
from tflops.cli.output import FOR_PROGRAMS, FORMATS, Output, output_for
from tflops.render import scan as render
from tflops.settings import Counting
from tflops.text import plural

_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.1


def scan(
    paths: list[str],
    jobs: int | None,
    sort: str | None,
    format: str | None,
    output: str | None,
    **counting: Unpack[Counting],
) -> int:
    out = output_for(format, output, FORMATS, paths)
    column = render.sort_column(sort) if sort else None
    # Rows that stream to the terminal show progress themselves, and a bar would break into them.
    streams = out.format in ("csv", "jsonl") and not (column or out.path) and sys.stdout.isatty()
    bar = _Bar() if sys.stderr.isatty() and not streams else None
    errors = 0

    def watched(rows: Iterable[zoo.ScanRow]) -> Iterator[zoo.ScanRow]:
        nonlocal errors
        try:
            for row in rows:
                errors += row.error is not None
                yield row
        finally:
            if bar:
                bar.clear()

    with closing(zoo.scan(paths, jobs=jobs, progress=bar, **counting)) as rows:
        _write(out, render.sorted_by(column, watched(rows)) if column else watched(rows))
    if errors and (out.path or out.format != "table"):
        complain(f"{plural(errors, 'row')} could not be counted; the error is in the output")
    return BAD_INPUT if errors else 0


def _write(out: Output, rows: Iterable[zoo.ScanRow]) -> None:
    if out.format in FOR_PROGRAMS:
        out.records((row.to_dict() for row in rows), render.COLUMNS)
    elif out.format == "html":
        from tflops.render.page import scan_page

        out.write([scan_page(list(rows))])
    else:
        out.show(render.parts(list(rows), out.style))


class _Bar:
    def __init__(self) -> None:
        self._drawn_at = 0.0
        self._length = 0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS:
            text = f"[{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] {done:,}/{total:,} files"
            print(f"\r{text}", end="", file=sys.stderr, flush=True)
            self._drawn_at, self._length = time.monotonic(), len(text)

    def clear(self) -> None:
        print(f"\r{' ' * self._length}\r", end="", file=sys.stderr, flush=True)
