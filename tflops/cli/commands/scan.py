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
from tflops.results.rollup import FLAT_GROUPINGS, grouping
from tflops.results.scan_row import COLUMNS, ScanRow, column_named, columns_named
from tflops.settings import settings_from
from tflops.text import plural

_FOR_PROGRAMS = ("csv", "json", "jsonl")  # the other formats list errors and doubts under the table
_ON_DOUBT = frozenset(["complete", "reason", "certainty"])


def _page(rows: Iterable[ScanRow], view: render.View) -> str:
    from tflops.render.page import scan_page

    return scan_page(list(rows), view)


WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(lambda rows, view: list(render.records(rows, view)[0])),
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
    columns: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Work out and show only these, such as flops,precision."),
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
    column = column_named(sort, settings.target) if sort else None
    view = render.View(groups, columns_named(columns, settings) if columns else None)
    job = zoo.job_for(settings, groups, view.columns and [*view.columns, column or "model"])
    shown = view.columns if view.columns and out.format in _FOR_PROGRAMS else COLUMNS
    hides_errors, hides_doubts = "error" not in shown, _ON_DOUBT.isdisjoint(shown)
    # Rows that stream to the terminal show progress themselves, and a bar would break into them.
    streams = writers.FORMATS[out.format].streams and not (column or out.path)
    bar, errors, doubts = None, 0, 0
    if sys.stderr.isatty() and not (streams and sys.stdout.isatty()):
        from tflops.cli.progress import Bar

        bar = Bar()

    def watched(rows: Iterable[ScanRow]) -> Iterator[ScanRow]:
        nonlocal errors, doubts
        try:
            for row in rows:
                errors += row.error is not None
                doubts += bool(row.reason)
                if row.error and hides_errors:
                    complain(f"{row.model}: {row.error}")
                yield row
        finally:
            if bar:
                bar.clear()

    with closing(zoo.scan_with(job, paths, jobs, None, bar)) as found:
        rows = render.sorted_by(column, watched(found)) if column else watched(found)
        out.write(WRITERS, rows, view)
    if doubts and hides_doubts:
        complain(
            f"{plural(doubts, 'row')} could be counted only in part; the column reason says why"
        )
    if errors and not hides_errors and (out.path or out.format != "table"):
        complain(f"{plural(errors, 'row')} could not be counted; the error is in the output")
    raise Exit(BAD_INPUT if errors else 0)
