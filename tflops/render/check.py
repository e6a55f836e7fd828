"""A budget check for people: each limit with its headroom, and what to blame."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tflops.base.cost import Convention
from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.base.text import some_of
from tflops.base.units import format_shape, format_share
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.compare.changes import OpChange
from tflops.render import changes, summary
from tflops.render.columns import phrase
from tflops.render.diff import SPARE, changed_operators, named_rows
from tflops.render.layout import Code, Column, Line, Paragraph, Part, Style, Table, Tone, shortened
from tflops.render.names import with_names
from tflops.results.figures import FIGURES
from tflops.results.notes import Level, Note
from tflops.results.row import Row, label_of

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
    counted = [model for model in result.models if not model.error]
    is_alone = len(result.models) == 1 and result.saved is None
    in_brief = [] if is_alone else [model for model in counted if model.verdict is Verdict.PASS]
    yield tuple(_line(model, style, is_saved=result.saved is not None) for model in in_brief)
    for model in counted:
        if is_alone or model.verdict is not Verdict.PASS:
            yield from _model(model, style)
    yield errors(result.models)
    yield notes(counted, style) + summary.notes(result.notes, style)
    if any(map(_lacks_only_a_part, (each for model in counted for each in model.limits))):
        yield (Line("--allow-incomplete checks what could be counted."),)
    yield from approval(result)
    yield (Line(tally(result), _TONES[result.verdict]),)


def _lacks_only_a_part(check: LimitCheck) -> bool:
    is_partly_counted = check.at_least and not (check.at_most or check.is_on_growth)
    return check.verdict is Verdict.UNDECIDED and bool(is_partly_counted)


def approval(result: CheckResult, most: int | None = None) -> Iterator[Part]:
    """What to paste, if growth is what fails. It keeps the approvals that are in use."""
    limits = (each for model in result.models if model.accept for each in model.limits)
    if not any(each.is_on_growth and each.verdict is not Verdict.PASS for each in limits):
        return
    digits = list(dict.fromkeys(model.accept for model in result.models if model.accept))[:most]
    place = f"the budget in {result.config}" if result.config else "a budget, or give --accept"
    yield (Line(f"If the change is intended, add this to {place}:"),)
    yield Code("toml", (f"accept = {json.dumps(digits)}",))


def tally(result: CheckResult) -> str:
    counts = Counter(model.verdict for model in result.models)
    words = WORDS if result.saved is None else WORDS | {Verdict.PASS: "counted"}
    text = ", ".join(f"{counts[each]:,} {word}" for each, word in words.items() if counts[each])
    if result.saved:
        text += f" and saved to {result.saved}; no limit was checked"
    paired = [model.change for model in result.models if model.change]
    if moves := changes.tally([*paired, *result.removed]):
        text += f"; {moves}"
    return f"{text} (budgets from {result.config})" if result.config else text


def notes(models: Sequence[ModelCheck], style: Style, *, always_named: bool = False) -> Paragraph:
    """Each note once. Among several models, it names those that it concerns."""
    concerned = defaultdict[Note, dict[str, None]](dict)
    for model in models:
        for note in model.notes:
            if style.wide or note.level is not Level.HINT:
                concerned[note][model.title] = None
    is_alone = len(models) == 1 and not always_named
    named = [
        note if is_alone else replace(note, message=f"{some_of(list(names))}: {note.message}")
        for note, names in concerned.items()
    ]
    return summary.notes(named, style)


def _line(model: ModelCheck, style: Style, *, is_saved: bool) -> Line:
    words = ["COUNTED" if is_saved else model.verdict.upper(), model.title]
    if limits := [each for each in model.limits if not each.is_on_growth]:
        tightest = max(limits, key=used_share)
        words.append(
            f"{tightest.label} {figure_text(tightest)} of {tightest.amount(tightest.limit)}"
        )
    if model.change:
        words.append(changes.described(model.change, style))
    return Line("   ".join(words), _TONES[model.verdict])


def used_share(check: LimitCheck) -> float:
    return (check.at_most or check.reading.counted) / (check.limit or 1)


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
        title.append(summary.describe_tensors(model.inputs))
    if model.signature not in (None, DEFAULT_SIGNATURE):
        title.append(f"signature {model.signature}")
    if model.convention not in (None, Convention.MACS):
        title.append(f"convention {model.convention}")
    yield (Line("   ".join(title), _TONES[model.verdict]),)
    with_figures = [each for each in model.limits if each.figure]
    yield _limits(with_figures) if with_figures else []
    failures = [each for each in model.limits if each.verdict is not Verdict.PASS]
    yield tuple(Line(str(each), _TONES[each.verdict]) for each in failures)
    if model.change and model.change.change != "unchanged":
        yield (Line(f"Since the baseline, it was {changes.described(model.change, style)}"),)
    yield from culprits(model, style)


def culprits(model: ModelCheck, style: Style) -> Iterator[Table]:
    """A table for each limit that failed. Limits that blame the same operators share one."""
    blamed = defaultdict[tuple[tuple[Row, ...], tuple[OpChange, ...]], list[str]](list)
    for each in model.limits:
        if each.costliest or each.changed:
            blamed[each.costliest, each.changed].append(FIGURES[each.figure].label)
    for (costliest, changed), labels in blamed.items():
        if costliest:
            (first, *others), rows = _costliest(costliest, style), costliest
        else:
            largest = max(max(op.flops.old or 0, op.flops.new or 0) for op in changed)
            first, *others = changed_operators(changed, style.counts(10 * largest), style)
            rows = named_rows(changed)
        title = f"{first.title} for {', '.join(labels)}" if len(blamed) > 1 else first.title
        yield with_names([first._replace(title=title), *others], rows, style, at=1, spare=SPARE)


def figure_text(check: LimitCheck) -> str:
    if check.at_most:
        return f"{check.amount(check.at_least or 0)} to {check.amount(check.at_most)}"
    return phrase(check.reading, check.amount) if check.figure else ""


def old_text(check: LimitCheck) -> str:
    return "" if check.baseline is None else check.amount(check.baseline)


def growth_text(check: LimitCheck) -> str:
    if check.baseline is None or check.value is None or not check.exact:
        return ""
    return changes.growth(check.figure, check.baseline, check.value - check.baseline)


def _limits(limits: Sequence[LimitCheck]) -> Table:
    def headroom(check: LimitCheck) -> str:
        if check.limit is not None and check.at_most and check.verdict is Verdict.PASS:
            return f"at least {check.amount(check.limit - check.at_most)}"
        if check.headroom is None:
            return ""
        share = format_share(check.headroom, check.limit)
        return check.amount(check.headroom) + (f" ({share})" if share else "")

    figures = [Column("Figure", list(map(figure_text, limits)))]
    if any(check.baseline is not None for check in limits):
        old, growth = (list(map(text, limits)) for text in (old_text, growth_text))
        figures = [Column("Old", old), *figures, Column("Change", growth)]
    return [
        Column("Limit on", [shortened(check.label, 48) for check in limits], numeric=False),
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
