"""The page of one model."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tflops.base.cost import Kind
from tflops.base.text import plural
from tflops.budget.savings.results import Saving
from tflops.render import charts, columns, devices, phone, savings, summary
from tflops.render.charts import Bar
from tflops.render.columns import headlines, ram_label
from tflops.render.language import of_signature, other_models, token_table, whole_model
from tflops.render.layout import Column, Line, Style, Table, shortened
from tflops.render.names import layer_name
from tflops.render.page.frame import Card, as_html, cards, document, heading, paragraphs, section
from tflops.render.page.tables import plain_table, searchable_table
from tflops.render.report import ReportView, group_table, measures, tree_of, unassigned
from tflops.results.certainty import Certainty
from tflops.results.figures import RAM_FIGURES, Shown, figures_shown
from tflops.results.groups import GROUPINGS, By
from tflops.results.report import Report
from tflops.results.row import label_of

_EXACT = Style(exact=True)
_WIDE = _EXACT._replace(wide=True)
_NAME_WIDTH = 36
_NOTES_ON_TIME = ("measured", "off-delegate", "slow-operator")  # they go under its chart
_MOST_TENSORS = 500
_SORTED_COLUMNS = {
    "flops": "FLOPs",
    "params": "Params",
    "moved_bytes": "Moved",
    "live_bytes": "Live",
    "time": "Time",
}
_GROUPINGS = (By.KIND, By.TYPE, By.PRECISION, By.SCOPE, By.STAGE)
_NOT_EXPORTED = (
    "The other precisions describe models that have not been exported yet. "
    "Their accuracy has to be checked separately."
)


def report_page(
    report: Report, view: ReportView, style: Style, precisions: Sequence[Saving] = ()
) -> str:
    """Write a model's page. `precisions` has the model as it is, and then in other precisions."""
    warnings = [line for line in summary.notes(report.notes, _EXACT) if line.tone != "plain"]
    remarks = summary.notes([e for e in report.notes if e.code not in _NOTES_ON_TIME], _EXACT)
    figures = list(_figures(report))
    work = list(_work_and_time(report))
    on_a_phone = [
        section("On a phone", phone.remarks(report, _WIDE), phone.ram_table(report)),
        section(f"Outside the delegate{of_signature(report)}", phone.off_delegate_table(report)),
    ]
    on_a_chip = section("On a microcontroller", *devices.micro_parts(report.micro))
    quantized = _other_precisions(report, precisions)
    activations = list(_activations(report))
    # What the user asked about comes first.
    if report.micro.builds:
        body = [on_a_chip, heading("The model"), *figures, quantized, *work, *activations]
        body += on_a_phone
    elif report.micro.target:
        body = [*figures, on_a_chip, quantized, *work, *activations, *on_a_phone]
    else:
        body = [*figures, *work, *activations, *on_a_phone, quantized, on_a_chip]
    return document(
        report.model,
        paragraphs([Line("   ".join(summary.facts(report))), *warnings]),
        *body,
        section("Notes", tuple(line for line in remarks if line.tone == "plain")),
        *_groupings(report, view),
        *_operators(report, view, style),
        as_html(unassigned(report)),
    )


def _figures(report: Report) -> Iterator[str]:
    """Yield the headline figures. A language model has those of the whole model first."""
    of_one_run = _headline_cards(report)
    of_the_model = [Card(title, text) for title, text in whole_model(report).items()]
    where = of_signature(report)
    if where and (ram := of_one_run.pop(ram_label(report), None)):
        of_the_model.append(ram._replace(title=f"With every signature: {ram.title}"))
    yield cards(of_the_model)
    yield as_html(token_table(report))
    if where:
        yield heading(f"One run{where}")
    yield cards(list(of_one_run.values()))
    yield paragraphs(summary.work(report, _EXACT) + summary.traffic(report))
    yield paragraphs(summary.other_signatures(report) + other_models(report))


def _headline_cards(report: Report) -> dict[str, Card]:
    """Return the cards by their titles. A figure that is not exact has its reason."""
    texts = headlines(report, Shown.ON_THE_PAGE)
    found = {}
    for figure in figures_shown(Shown.ON_THE_PAGE, report.settings):
        title = ram_label(report) if figure.name in RAM_FIGURES else figure.title
        is_arena = figure.name == "arena_bytes"
        if title not in texts or (is_arena and report.micro.builds):  # each build has its own arena
            continue
        reading = report.figure(figure.name)
        text = "does not run" if is_arena and report.micro.runs is False else texts[title]
        found[title] = Card(title, text, None if reading.is_exact else reading.reason)
    return found


def _other_precisions(report: Report, precisions: Sequence[Saving]) -> str:
    if len(precisions) < 2:
        return ""
    table = savings.table_of(precisions, report.settings.target)
    lines = [Line(_NOT_EXPORTED, "strong"), Line("~ marks an estimate.")]
    if report.micro.builds:
        table = [each for each in table if not each.title.startswith("Arena")]
        lines.append(Line("To compare the arenas, name one chip, as in --target cortex-m4."))
    memory = "arena_bytes" if report.settings.target else "ram_high_bytes"
    for name in ["flops"] if report.micro.builds else ["flops", memory]:
        readings = [each.figure(name) for each in precisions]
        reasons = dict.fromkeys(each.reason for each in readings if not each.is_exact)
        subject = "FLOPs" if name == "flops" else "memory"
        lines += [Line(f"No exact figure for the {subject}: {e}") for e in reasons if e]
    return section("In another precision", table, tuple(lines))


def _work_and_time(report: Report) -> Iterator[str]:
    rows = report.ops
    ticks = charts.operator_ticks(report.ops)
    work = [Bar(label_of(r), r.flops or 0, r.certainty is Certainty.EXACT) for r in rows]
    yield heading(f"FLOPs for each operator{of_signature(report)}")
    yield charts.bars(work, ticks, "", "compute")
    if report.profile:
        times = [Bar(label_of(row), row.time or 0) for row in rows]
        notes = [each for each in report.notes if each.code in _NOTES_ON_TIME]
        yield heading(f"Time for each operator, in {report.profile.unit}")
        yield charts.bars(times, ticks, "", "time")
        yield paragraphs(summary.notes(notes, _EXACT))


def _activations(report: Report) -> Iterator[str]:
    rows = report.ops
    lines = summary.memory(report, explains=True)
    if report.peak_activation_bytes is None:
        yield section("Live activations", lines)
        return
    live = [Bar(label_of(r), r.live_bytes or 0, r.live_bytes is not None) for r in rows]
    yield heading(f"Live activations{of_signature(report)}")
    yield charts.bars(live, charts.operator_ticks(rows), "B", "memory")
    yield paragraphs(lines) + as_html(summary.peak_tensors(report, _MOST_TENSORS))


def _groupings(report: Report, view: ReportView) -> Iterator[str]:
    """Yield a folded table for each way to group the operators. One of them is open."""
    opened = view.by if view.by in GROUPINGS else By.KIND
    has_stages = opened is By.STAGE or any(row.kind is Kind.CONVOLUTION for row in report.ops)
    yield heading(f"Where the cost is{of_signature(report)}")
    for by in _GROUPINGS:
        if by is By.STAGE and not has_stages:
            continue
        grouped = ReportView(by, view.depth, sort=view.sort)
        names, *figures = group_table(report, tree_of(report, grouped), grouped, _EXACT)
        table = plain_table([names, *_cost_first(figures)], "groups")
        opening = "<details open>" if by is opened else "<details>"
        yield f"{opening}<summary>By {by}</summary>{table}</details>"


def _cost_first(table: Table) -> Table:
    """Move the measured time to the front, if there is any, and the FLOPs after it."""
    leading = ("Time (us)", "Time (ticks)", "Time %", "FLOPs", "Share")
    return sorted(table, key=lambda each: (*leading, each.title).index(each.title))


def _operators(report: Report, view: ReportView, style: Style) -> Iterator[str]:
    rows = report.ops
    number, operator, *shapes = columns.identity(rows, _EXACT)
    names = [shortened(layer_name(row), _NAME_WIDTH) for row in rows]
    # A name and its cost come first, so that a phone shows them together.
    table = [
        number,
        operator,
        Column("Name", names, numeric=False, whole=[row.name for row in rows]),
        *_cost_first(measures(report, rows, ReportView(), _EXACT)),
        *shapes,
        Column("Precision", [row.precision for row in rows], numeric=False),
        *columns.traffic(rows, _EXACT),
        *columns.live(rows, _EXACT),
        *columns.statuses(rows, report, _EXACT),
        *(columns.details(rows, _EXACT)[:-1] if style.wide else []),
    ]
    yield heading(f"Operators{of_signature(report)}")
    yield searchable_table(
        table,
        [f"{row.type} {row.scope} {layer_name(row)}" for row in rows],
        "operators",
        sorted_by=_SORTED_COLUMNS.get(view.sort or "", ""),
    )
    yield paragraphs(_reasons_for_question_marks(report))


def _reasons_for_question_marks(report: Report) -> Iterator[Line]:
    """Explain each kind of ? in the table of operators."""
    unsure = [row for row in report.ops if row.certainty is not Certainty.EXACT]
    for reason, count in Counter(row.reason for row in unsure).most_common():
        why = reason or report.figure("flops").reason
        yield Line(f"The FLOPs have a ? for {plural(count, 'operator')}: {why}")
    if any(row.moved_bytes is None for row in report.ops):
        yield Line("Moved has a ? where a tensor's size, or what the operator reads, is not known.")
    if report.memory.peak_reason:
        yield Line(f"Live bytes have a ?: {report.memory.peak_reason}")
