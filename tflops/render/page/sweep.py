"""The page of a sweep."""

from collections.abc import Iterator, Sequence

from tflops.budget.results import LimitCheck, Verdict
from tflops.budget.sweep import SweepResult, SweepRow
from tflops.render import charts, summary, sweep
from tflops.render.charts import Bar, LimitLine
from tflops.render.layout import Column, Line, Style, Table
from tflops.render.page.frame import answer, document, heading, paragraphs
from tflops.render.page.tables import searchable_table, why_not_exact
from tflops.results.figures import Unit

_EXACT = Style(exact=True)
_MARKS = {None: "", Verdict.PASS: "fits", Verdict.UNDECIDED: "undecided"}
_LEGEND = {
    "largest": "the largest that fits",
    "fits": "fits",
    "undecided": "undecided",
    "fails": "does not fit",
}


def sweep_page(result: SweepResult) -> str:
    """Write a sweep's page: the answer, the question, a chart for each limit, and the sizes."""
    return document(
        result.model,
        *map(answer, sweep.verdict(result)),
        paragraphs(_question(result)),
        paragraphs(sweep.advice_to_rescale(result)),
        *_charts(result),
        heading("Sizes"),
        searchable_table(_sizes(result), [""] * len(result.sizes), "sizes"),
        paragraphs(sweep.notes(result, _EXACT)),
    )


def _question(result: SweepResult) -> Iterator[Line]:
    """Say what N stands for, and what the limits are."""
    signature = f", in the signature {result.signature}" if sweep.names_signature(result) else ""
    yield Line(f"Counted with {' and '.join(result.swept)}{signature}.", "strong")
    if result.limits:
        title = "Limit" if len(result.limits) == 1 else "Limits"
        yield Line(f"{title}: {'; '.join(result.limits)}", "strong")
    for row in result.sizes:
        if row.size == result.largest_fit:
            yield Line(f"At N = {row.size}: {summary.describe_tensors(row.inputs)}")


def _charts(result: SweepResult) -> Iterator[str]:
    """Yield a chart for each limited figure, or one of the FLOPs if no figure is limited."""
    rows = result.sizes
    ticks = {position: str(row.size) for position, row in enumerate(rows)}
    marks = [_mark(row, result.largest_fit) for row in rows]
    limits = {e.name: e for row in rows for e in row.limits if e.limit is not None}
    for limit in limits.values():
        bars = [_bar(row, limit, mark) for row, mark in zip(rows, marks, strict=True)]
        line = LimitLine(limit.limit or 0, f"limit {limit.limit_text}")
        unit = "B" if limit.unit == Unit.BYTES else ""
        yield heading(f"{limit.label[0].upper()}{limit.label[1:]} for each size")
        yield charts.bars(bars, ticks, unit, "compute", each_is="size", limit=line)
        if any(e.at_most for row in rows for e in row.limits if e.name == limit.name):
            yield paragraphs([Line("Where the figure is a range, the bar shows its high end.")])
    if not limits:
        readings = [row.figure("flops") for row in rows]
        bars = [
            Bar(f"N = {row.size}", flops.counted, flops.is_exact, mark)
            for row, flops, mark in zip(rows, readings, marks, strict=True)
        ]
        yield heading("FLOPs for each size")
        yield charts.bars(bars, ticks, "", "compute", each_is="size")
    yield charts.legend({mark: text for mark, text in _LEGEND.items() if mark in marks})


def _mark(row: SweepRow, largest_fit: int | None) -> str:
    """Return the class of a size's bars, which shows its verdict on all the limits together."""
    return "largest" if row.size == largest_fit else _MARKS.get(row.verdict, "fails")


def _bar(row: SweepRow, limit: LimitCheck, mark: str) -> Bar:
    name = f"N = {row.size}"
    check = next((each for each in row.limits if each.name == limit.name), None)
    if check is None:  # the model refuses this size
        return Bar(name, 0, is_exact=False, mark=mark)
    if check.at_most is not None:
        return Bar(f"{name}, at most", check.at_most, mark=mark)
    return Bar(name, check.reading.counted, check.reading.is_exact, mark)


def _sizes(result: SweepResult) -> Table:
    """Make the table. The reason comes before the figures, so a phone shows it beside its size."""
    size, *others = sweep.table(result, _EXACT)
    figures = [each for each in others if each.numeric]
    texts = {each.title: each for each in others if not each.numeric}
    given: Sequence[str] = (
        texts.pop("Reason").cells if "Reason" in texts else [""] * len(size.cells)
    )
    reasons = [reason or why_not_exact(figures, position) for position, reason in enumerate(given)]
    explanation = [Column("Reason", reasons, numeric=False)] if any(reasons) else []
    return [size, *texts.values(), *explanation, *figures]
