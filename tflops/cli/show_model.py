"""What `tflops show` does. A bare `tflops MODEL` calls it without loading typer."""

from typing import Any

from tflops.analyzing import TimingSource, report_and_graph
from tflops.base.errors import TflopsError
from tflops.cli.output import complain, output_for
from tflops.render import report as render
from tflops.render.layout import Style
from tflops.render.other_tools import classic, overlay
from tflops.render.writers import FOR_PEOPLE, WITH_NOTES, Writer, writers_for
from tflops.results.figures import FIGURES
from tflops.results.groups import By, grouping, sorting
from tflops.results.report import Report
from tflops.results.settings import settings_from
from tflops.saved.data import as_json


def _page(report: Report, view: render.ReportView, style: Style) -> str:
    # Only the page needs these modules, and only the page pays for counting other precisions.
    from tflops.budget.savings import precision_savings
    from tflops.render.page.model import report_page

    precisions = precision_savings(report, view.graph) if view.graph else ()
    return report_page(report, view, style, precisions)


_CHOOSING_A_VIEW = ("by", "depth", "top", "signature")
WRITERS: dict[str, Writer] = writers_for(render.parts, render.document, render.records) | {
    "html": _page,
    "classic": lambda report, *_: classic(report),
    "model-explorer": lambda report, view, _: as_json(overlay(report, view.graph)),
}


def show_model(model: str, options: dict[str, Any]) -> int:
    """Count a model and write its report. `options` are the flags, by their keywords."""
    timing = TimingSource(
        options.pop("profile", None), bool(options.pop("measure", 0)), options.pop("threads", None)
    )
    out = output_for(options, WRITERS, [model, str(timing.log or model)])
    is_plain = not (out.wide or timing.log or any(map(options.get, _CHOOSING_A_VIEW)))
    view = _view(*(options.pop(key, None) for key in ("by", "depth", "top", "sort")))
    if view.sort == "time" and timing.log is None and not timing.measures:
        raise TflopsError("--sort time needs times; add --profile LOG or --measure")
    # The plain table has no arena head, and TFLite Micro's kernels are slow to load.
    unshown = {"arena_head_bytes"} if out.format == "table" and not out.wide else set()
    report, graph = report_and_graph(
        model, settings_from(options), timing, FIGURES.keys() - unshown
    )
    if report.language_model and is_plain and out.format in FOR_PEOPLE:
        view = render.by_module(report, view)
    out.write(WRITERS, report, view._replace(graph=graph))
    if out.path or out.format not in WITH_NOTES:
        for doubt in report.doubts:
            complain(f"incomplete: {doubt}")
    return 0


def _view(
    by: str | None, depth: int | None, top: int | None, sort: str | None
) -> render.ReportView:
    default = By.SCOPE if depth else By.OP
    groups = grouping(by) if by else default
    return render.ReportView(groups, depth, top, None if sort is None else sorting(sort))
