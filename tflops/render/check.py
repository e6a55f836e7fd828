"""A budget check in a terminal: each limit with its headroom, and why it fails."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tflops.base.cost import Convention
from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.base.text import some_of
from tflops.base.units import format_share
from tflops.budget.results import OUT_OF_DATE, CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.render import changes, summary
from tflops.render.failures import budget_changes, cure, explanations, figure_text, likely_cause
from tflops.render.layout import Column, Line, Paragraph, Part, Style, Table, Tone, shortened
from tflops.results.notes import Level, Note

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
    """Lay a check out. A model that passes among others takes one line."""
    urgent_changes, other_changes = budget_changes(result)
    if style.wide or not other_changes:
        yield urgent_changes + other_changes
    else:
        yield (*urgent_changes, Line(f"  --wide lists {len(other_changes):,} more."))
    counted = [model for model in result.models if model.limits or not model.error]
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
    yield (Line(tally(result), _TONES[result.verdict]),)
    yield from cure(result)


def headline(result: CheckResult) -> str:
    failures = [each for model in result.models for each in model.failures]
    has_errors = any(model.error and not model.is_out_of_date for model in result.models)
    is_out_of_date = any(each.name == OUT_OF_DATE for each in failures)
    if result.saved:
        return "Baseline saved"
    if is_out_of_date and not has_errors:
        is_over = any(each.verdict is Verdict.OVER for each in failures)
        return WORDS[Verdict.OVER].capitalize() if is_over else "The budget file is out of date"
    return WORDS[result.verdict].capitalize()


def _lacks_only_a_part(check: LimitCheck) -> bool:
    """Whether a check is undecided only because some of the work could not be counted."""
    is_partly_counted = check.at_least and not (check.at_most or check.is_on_growth)
    return check.verdict is Verdict.UNDECIDED and bool(is_partly_counted)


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
    """List each note once. If there are several models, a note names those that it concerns."""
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
    if limits := [each for each in model.limits if each.figure and not each.is_on_growth]:
        tightest = max(limits, key=used_share)
        words.append(f"{tightest.label} {figure_text(tightest)} of {tightest.limit_text}")
    if model.change:
        words.append(changes.described(model.change, style))
    return Line("   ".join(words), _TONES[model.verdict])


def used_share(check: LimitCheck) -> float:
    return (check.at_most or check.reading.counted) / (check.limit or 1)


def error_messages(models: Sequence[ModelCheck]) -> list[str]:
    """List each error once, with the models that it concerns."""
    concerned = defaultdict[str, dict[str, None]](dict)
    for model in models:
        if model.error:
            concerned[model.error][model.model] = None
    return [f"{some_of(list(names))}: {error}" for error, names in concerned.items()]


def errors(models: Sequence[ModelCheck]) -> Paragraph:
    models = [each for each in models if not each.is_out_of_date]  # those are listed as failures
    return tuple(Line(f"ERROR   {message}", "bad") for message in error_messages(models))


def _model(model: ModelCheck, style: Style) -> Iterator[Part]:
    title = [model.verdict.upper(), model.model]
    if model.convention:  # a bundle as a whole has none
        title.append(summary.describe_tensors(model.inputs))
    if model.signature not in (None, DEFAULT_SIGNATURE):
        title.append(f"signature {model.signature}")
    if model.convention not in (None, Convention.MACS):
        title.append(f"convention {model.convention}")
    heading = Line("   ".join(title), _TONES[model.verdict])
    is_new = model.change is not None and model.change.change == "added"
    if model.is_out_of_date and len(model.failures) == 1 and not is_new:
        yield (heading._replace(text=f"{model.verdict.upper()}   {model.failures[0]}"),)
        return
    yield (heading,)
    if cause := likely_cause(model):
        yield (Line(f"{cause[0].upper()}{cause[1:]}.", "strong"),)
    yield limits_table([each for each in model.limits if each.figure])
    yield tuple(Line(str(each), _TONES[each.verdict]) for each in model.failures)
    if model.change and model.change.change != "unchanged":
        yield (Line(f"Since the baseline, it was {changes.described(model.change, style)}"),)
    yield from explanations(model, style)


def old_text(check: LimitCheck) -> str:
    return "" if check.baseline is None else check.amount(check.baseline)


def growth_text(check: LimitCheck) -> str:
    if check.baseline is None or check.value is None or not check.exact:
        return ""
    return changes.growth(check.figure, check.baseline, check.value - check.baseline)


def limits_table(limits: Sequence[LimitCheck]) -> Table:
    def headroom(check: LimitCheck) -> str:
        if check.limit is not None and check.at_most and check.verdict is Verdict.PASS:
            return f"at least {check.amount(check.limit - check.at_most)}"
        if check.headroom is None:
            return ""
        share = format_share(check.headroom, check.limit)
        return check.amount(check.headroom) + (f" ({share})" if share else "")

    if not limits:
        return []
    figures = [Column("Figure", list(map(figure_text, limits)))]
    if any(check.baseline is not None for check in limits):
        old, growth = (list(map(text, limits)) for text in (old_text, growth_text))
        figures = [Column("Old", old), *figures, Column("Change", growth)]
    return [
        Column("Limit on", [shortened(check.label, 48) for check in limits], numeric=False),
        *figures,
        Column("Limit", [check.limit_text for check in limits]),
        Column("Headroom", list(map(headroom, limits))),
        Column("Result", [str(check.verdict) for check in limits], numeric=False),
    ]
