"""`tflops scan`: stream or collect the rows, with a progress bar on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tflops import zoo
from tflops.cli.exits import BAD_INPUT, complain
from tflops.cli.options import (
    counting_options,
    output_options,
    taking,
)
from tflops.cli.output import output_for
from tflops.render import scan as render
from tflops.render import writers
from tflops.results.rollup import FLAT_GROUPINGS, By, grouping
from tflops.results.scan_row import ScanRow
from tflops.settings import settings_from
from tflops.text import plural


def _page(rows: Iterable[ScanRow], by: By | None) -> str:
    from tflops.render.page import scan_page

    return scan_page(list(rows), by)


WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(lambda rows, by: list(render.records(rows, by)[0])),
    "jsonl": writers.jsonl(render.records),
    "csv": writers.csv(render.records),
    "markdown": writers.markdown(render.parts),
    "html": writers.text(_page),
}


@taking(output_options(WRITERS), counting_options())
def scan(
    paths: Annotated[list[str], Argument(help="Files, folders or globs, which may be URLs.")],
    jobs: Annotated[
        int | None, Option("--jobs", "-j", metavar="N", help="Processes. By default, one per core.")
    ] = None,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Such as flops, params, size or model.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="GROUP", help="A row for each type, kind or precision in each model."),
    ] = None,
    **shared: Any,
) -> None:
    """Count every model in files, folders and archives.

    \b
    Examples:
      tflops scan models/ --sort flops
      tflops scan "zoo/**/*.tflite" app.apk -o zoo.csv
    """
    out = output_for(shared.pop("format"), shared.pop("output"), WRITERS, paths)
    groups, settings = grouping(by, FLAT_GROUPINGS) if by else None, settings_from(shared)
    column = render.column_named(sort, settings.target) if sort else None
    # Rows that stream to the terminal show progress themselves, and a bar would break into them.
    streams = writers.FORMATS[out.format].streams and not (column or out.path)
    bar, errors = None, 0
    if sys.stderr.isatty() and not (streams and sys.stdout.isatty()):
        from tflops.cli.progress import Bar

        bar = Bar()

    def watched(rows: Iterable[ScanRow]) -> Iterator[ScanRow]:
        nonlocal errors
        try:
            for row in rows:
                errors += row.error is not None
                yield row
        finally:
            if bar:
                bar.clear()

    with closing(zoo.scan_by(groups, paths, jobs, None, bar, settings)) as found:
        rows = render.sorted_by(column, watched(found)) if column else watched(found)
        out.write(WRITERS, rows, groups)
    if errors and (out.path or out.format != "table"):
        complain(f"{plural(errors, 'row')} could not be counted; the error is in the output")
    raise Exit(BAD_INPUT if errors else 0)
