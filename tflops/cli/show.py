"""`tflops show`, which a bare `tflops MODEL` calls without loading typer."""

from typing import Unpack

from tflops.analysis import report_and_graph
from tflops.cli import complain
from tflops.cli.output import FORMATS, output_for
from tflops.collector import collector_paused
from tflops.render import report as render
from tflops.render.other_tools import classic, overlay
from tflops.rollup import By, grouping
from tflops.settings import Counting, settings_from

_OF_OTHER_TOOLS = ("classic", "model-explorer")
_WITHOUT_NOTES = ("csv", "jsonl", *_OF_OTHER_TOOLS)


@collector_paused()
def show(
    model: str,
    by: str | None = None,
    depth: int | None = None,
    top: int | None = None,
    wide: bool = False,
    format: str | None = None,
    output: str | None = None,
    **counting: Unpack[Counting],
) -> int:
    out = output_for(format, output, (*FORMATS, *_OF_OTHER_TOOLS), [model])
    groups = grouping(by) if by else By.SCOPE if depth else By.OP
    view = render.View(groups, depth, top if out.format in ("table", "markdown") else None, wide)
    is_brief = out.format == "table" and not wide
    report, graph = report_and_graph(model, settings_from(counting), plans_head=not is_brief)
    if out.format in ("table", "markdown"):
        out.show(render.parts(report, view, out.style))
    elif out.format == "html":
        from tflops.render.page import report_page

        out.write([report_page(report, view)])
    elif out.format == "classic":
        out.write([classic(report)])
    elif out.format == "model-explorer":
        out.document(overlay(report, graph))
    elif out.format == "json":
        out.document(render.document(report, view))
    else:
        out.records(*render.records(report, view))
    if out.path or out.format in _WITHOUT_NOTES:  # or nobody might see that it is incomplete
        for doubt in report.doubts:
            complain(f"incomplete: {doubt}")
    return 0
