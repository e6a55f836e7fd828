"""What `tflops show` does. A bare `tflops MODEL` calls it without loading typer."""

from typing import Unpack

from tflops.analysis import Clock, report_and_graph
from tflops.cli.exits import complain
from tflops.cli.output import output_for
from tflops.errors import TflopsError
from tflops.render import report as render
from tflops.render import writers
from tflops.render.other_tools import classic, overlay
from tflops.results.report import Report
from tflops.results.rollup import By, grouping, sorting
from tflops.settings import Counting, settings_from


def _page(report: Report, view: render.View) -> str:
    from tflops.render.page import report_page

    return report_page(report, view)


_FOR_PEOPLE = ("table", "markdown", "html")
WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(render.document),
    "jsonl": writers.jsonl(render.records),
    "csv": writers.csv(render.records),
    "markdown": writers.markdown(render.parts),
    "html": writers.text(_page),
    "classic": writers.text(lambda report, _: classic(report)),
    "model-explorer": writers.json(lambda report, view: overlay(report, view.graph)),
}


def show(
    model: str,
    by: str | None = None,
    depth: int | None = None,
    top: int | None = None,
    wide: bool = False,
    sort: str | None = None,
    profile: str | None = None,
    measure: bool = False,
    threads: int | None = None,
    format: str | None = None,
    output: str | None = None,
    **counting: Unpack[Counting],
) -> int:
    out = output_for(format, output, WRITERS, filter(None, [model, profile]))
    groups = grouping(by) if by else By.SCOPE if depth else By.OP
    settings, clock = settings_from(counting), Clock(profile, measure, threads)
    order = None if sort is None else sorting(sort)
    if order == "time" and profile is None and not measure:
        raise TflopsError("--sort time needs times; add --profile LOG or --measure")
    # People want a language model's decoded token. Programs get the signature that they always got.
    opens_on_a_token = out.format in _FOR_PEOPLE and settings.signature is None and not profile
    report, graph = report_and_graph(model, settings, clock, prefers_decoding=opens_on_a_token)
    view = render.View(groups, depth, top, wide, order, graph)
    if opens_on_a_token and report.language_model and not (by or depth or top or wide):
        view = render.by_module(report, view)
    out.write(WRITERS, report, view)
    if out.path or not writers.FORMATS[out.format].has_notes:
        for doubt in report.doubts:
            complain(f"incomplete: {doubt}")
    return 0
