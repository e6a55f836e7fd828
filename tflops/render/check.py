"""A budget check for people: each limit with its headroom, and what to blame."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.cost import Convention
from tflops.graph import DEFAULT_SIGNATURE
from tflops.render import summary
from tflops.render.diff import changed_operators
from tflops.render.figures import phrase
from tflops.render.layout import Column, Line, Paragraph, Part, Style, Table, Tone
from tflops.results.figures import FIGURES, Reading
from tflops.results.row import Row, label_of
from tflops.text import some_of
from tflops.units import format_shape, format_share

_TONES: dict[Verdict, Tone] = {
    Verdict.PASS: "good",
    Verdict.UNDECIDED: "warning",
    Verdict.OVER: "bad",
    Verdict.ERROR: "bad",
}
WORDS = {
    Verdict.PASS: "within budget",
    Verdict.OVER: "over budget",
    Verdict.UNDECIDED: "undecided",
    Verdict.ERROR: "could not be checked",
}


def parts(result: CheckResult, style: Style) -> Iterator[Part]:
    for model in result.models:
        if not model.error:
            yield from _model(model, style)
    yield errors(result.models)
    yield summary.notes(result.notes, style)
    yield (Line(tally(result), _TONES[result.verdict]),)


def tally(result: CheckResult) -> str:
    counts = Counter(model.verdict for model in result.models)
    text = ", ".join(f"{counts[each]:,} {words}" for each, words in WORDS.items() if counts[each])
    return f"{text} (budgets from {result.config})" if result.config else text


def error_messages(models: Sequence[ModelCheck]) -> list[str]:
    """Each error once, with the models that it concerns."""
    concerned = defaultdict[str, dict[str, None]](dict)
    for model in models:
        if model.error:
            concerned[model.error][model.model] = None
    return [f"{some_of(list(names))}: {error}" for error, names in concerned.items()]


def errors(models: Sequence[ModelCheck]) -> Paragraph:
    return tuple(Line(f"ERROR   {message}", "bad") for message in error_messages(models))


def _model(model: ModelCheck, style: Style) -> Iterator[Part]:
    title = [model.verdict.upper(), model.model]
    if model.convention:  # a bundle as a whole has none
        title.append(summary.describe_inputs(model.inputs))
    if model.signature not in (None, DEFAULT_SIGNATURE):
        title.append(f"signature {model.signature}")
    if model.convention not in (None, Convention.MACS):
        title.append(f"convention {model.convention}")
    yield (Line("   ".join(title), _TONES[model.verdict]),)
    yield _limits(model.limits)
    failures = [each for each in model.limits if each.verdict is not Verdict.PASS]
    yield tuple(Line(str(each), _TONES[each.verdict]) for each in failures)
    yield from culprits(model, style)
    yield summary.notes(model.notes, style)
    if model.verdict is Verdict.UNDECIDED and all(
        each.headroom is not None for each in model.limits
    ):
        yield (Line("--allow-incomplete checks what could be counted."),)


def culprits(model: ModelCheck, style: Style) -> Iterator[Table]:
    if model.costliest:
        yield _costliest(model.costliest, style)
    if model.changed:
        largest = max(max(op.flops.old or 0, op.flops.new or 0) for op in model.changed)
        yield changed_operators(model.changed, style.counts(10 * largest), style)


def figure_text(check: LimitCheck) -> str:
    return phrase(FIGURES[check.figure], Reading(check.value, check.certainty))


def growth_columns(limits: Sequence[LimitCheck], new: str) -> Table:
    def old(check: LimitCheck) -> str:
        return "" if check.baseline is None else check.amount(check.baseline)

    def change(check: LimitCheck) -> str:
        if check.baseline is None or check.value is None or not check.exact:
            return ""
        growth = check.value - check.baseline
        return format_share(growth, check.baseline, signed=True) or f"+{check.amount(growth)}"

    return [
        Column("Old", list(map(old, limits))),
        Column(new, list(map(figure_text, limits))),
        Column("Change", list(map(change, limits))),
    ]


def _limits(limits: Sequence[LimitCheck]) -> Table:
    def headroom(check: LimitCheck) -> str:
        if check.headroom is None or not (check.exact or check.headroom < 0):
            return "unknown"
        share = format_share(check.headroom, check.limit)
        return check.amount(check.headroom) + (f" ({share})" if share else "")

    figures = [Column("Figure", list(map(figure_text, limits)))]
    if any(check.baseline is not None for check in limits):
        figures = growth_columns(limits, new="Figure")
    return [
        Column("Limit on", [check.label for check in limits], numeric=False),
        *figures,
        Column("Limit", [check.amount(check.limit) for check in limits]),
        Column("Headroom", list(map(headroom, limits))),
        Column("Result", [str(check.verdict) for check in limits], numeric=False),
    ]


def _costliest(rows: Sequence[Row], style: Style) -> Table:
    integer, count = style.integers(), style.counts(10 * max(row.flops or 0 for row in rows))
    return [
        Column("Costliest", list(map(label_of, rows)), numeric=False),
        Column("Output", [" ".join(map(format_shape, row.outputs[:1])) for row in rows], False),
        Column("Params", [integer(row.params) for row in rows]),
        Column(style.unit("FLOPs"), [count(row.flops) for row in rows]),
        Column("Live bytes", [integer(row.live_bytes) for row in rows]),
    ]
