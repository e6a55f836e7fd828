"""A budget check for people: each limit with its headroom, and what to blame."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.cost import Convention
from tflops.render import summary
from tflops.render.layout import Column, Line, Part, Style, Table, Tone
from tflops.report import Row, label_of
from tflops.units import format_shape, format_share

_TONES: dict[Verdict, Tone] = {
    Verdict.PASS: "good",
    Verdict.UNDECIDED: "warning",
    Verdict.OVER: "bad",
    Verdict.ERROR: "bad",
}
_WORDS = {
    Verdict.PASS: "within budget",
    Verdict.OVER: "over budget",
    Verdict.UNDECIDED: "undecided",
    Verdict.ERROR: "could not be checked",
}


def parts(result: CheckResult, style: Style) -> Iterator[Part]:
    for model in result.models:
        yield from _model(model, style)
    counts = Counter(model.verdict for model in result.models)
    tally = ", ".join(
        f"{counts[verdict]:,} {words}" for verdict, words in _WORDS.items() if counts[verdict]
    )
    source = f" (budgets from {result.config})" if result.config else ""
    yield (Line(tally + source, _TONES[result.verdict]),)


def _model(model: ModelCheck, style: Style) -> Iterator[Part]:
    title, tone = f"{model.verdict.upper()}   {model.model}", _TONES[model.verdict]
    if model.error:
        yield (Line(f"{title}: {model.error}", tone),)
        return
    details = [summary.describe_inputs(model.inputs)]
    details += [f"signature {model.signature}"] * (model.signature not in (None, "serving_default"))
    details += [f"convention {model.convention}"] * (model.convention is not Convention.MACS)
    yield (Line("   ".join([title, *details]), tone),)
    yield _limits(model.limits, style)
    yield tuple(
        Line(str(each), _TONES[each.verdict])
        for each in model.limits
        if each.verdict is not Verdict.PASS
    )
    if model.costliest:
        yield _costliest(model.costliest, style)
    yield summary.notes(model.notes, style)
    if model.verdict is Verdict.UNDECIDED and all(
        each.headroom is not None for each in model.limits
    ):
        yield (Line("--allow-incomplete checks what could be counted."),)


def _limits(limits: Sequence[LimitCheck], style: Style) -> Table:
    def amount(check: LimitCheck, count: int | None) -> str:
        return str(count) if style.exact and count is not None else check.amount(count)

    def figure(check: LimitCheck) -> str:
        if check.exact:
            return amount(check, check.value)
        return f"at least {amount(check, check.value)}" if check.value else "unknown"

    def headroom(check: LimitCheck) -> str:
        if check.headroom is None or not (check.exact or check.headroom < 0):
            return "unknown"
        share = format_share(check.headroom, check.limit)
        return amount(check, check.headroom) + (f" ({share})" if share else "")

    def label(check: LimitCheck) -> str:
        return check.label + (
            "" if check.baseline is None else f" of {amount(check, check.baseline)}"
        )

    return [
        Column("Limit on", list(map(label, limits)), numeric=False),
        Column("Figure", list(map(figure, limits))),
        Column("Limit", [amount(check, check.limit) for check in limits]),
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
