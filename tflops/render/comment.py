"""A budget check as a comment on a pull request.

It has the verdict, any changes to the budget file, a row for each model that failed or changed, the
failures with the command that approves them, and their explanation. All else is folded away.
"""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from itertools import islice

from tflops.base.text import plural
from tflops.base.units import format_share
from tflops.budget.results import OUT_OF_DATE, CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.compare.models import ModelChange
from tflops.render import changes, check, failures, summary
from tflops.render.columns import phrase
from tflops.render.layout import Column, Folded, Line, Paragraph, Part, Style, Table
from tflops.results.figures import FIGURES

_MOST_EXPLAINED = 3  # models whose explanation is not folded
_MARKS = {Verdict.OVER: "❌ ", Verdict.UNDECIDED: "❓ "}
# The figures that each column can show, in order of preference, each with the word before it.
_COLUMNS = {
    "FLOPs": {"flops": "", "macs": ""},
    "Size": {"file_bytes": "", "weight_bytes": "weights ", "params": "parameters "},
    "Memory": {
        "arena_bytes": "arena ",
        "ram_high_bytes": "RAM ",
        "peak_activation_bytes": "peak ",
    },
}


def parts(result: CheckResult, most: int | None) -> Iterator[Part | Folded]:
    """Lay the comment out. With `most`, it has only that many of the worst rows."""
    few = most and (most + 9) // 10
    models = sorted(_one_for_each_signature(result.models), key=_worst_first)
    shown = [model for model in models if _has_failed_or_changed(model)]
    failed = [model for model in shown if model.verdict is not Verdict.PASS]

    yield Line(check.headline(result), "strong"), Line(check.tally(result))
    remarks = (each for model in models for each in model.notes if each.code == "quantized")
    yield tuple(Line(each.message) for each in islice(remarks, 1))
    urgent_changes, other_changes = failures.budget_changes(result, min(20, most or 20))
    yield urgent_changes
    if other_changes:
        content = [_cut(other_changes, most, "change")]
        yield Folded(f"{plural(len(other_changes), 'more change')} to the budget file", content)

    removed = [ModelCheck(e.model, Verdict.PASS, change=e) for e in result.removed]
    rows = [model for model in (*shown, *removed) if _has_figures(model)]
    yield _table(rows[:most])
    yield _rest(rows, most, "row")
    yield _cut(check.errors(result.models), few, "error")
    yield _cut(tuple(line for model in failed for line in _failure_lines(model)), most, "line")
    if most is None or len(result.cure or "") < 200 * most:
        yield from failures.cure(result)

    explained = [each for model in failed[:few] if (each := _explanation(model))]
    yield from (part for each in explained[:_MOST_EXPLAINED] for part in each)
    if others := explained[_MOST_EXPLAINED:]:
        title = f"Why {plural(len(others), 'more model')} failed"
        yield Folded(title, [part for each in others for part in each])
    yield from _details(result, shown, few)
    yield from _unchanged(
        [model for model in models if not _has_failed_or_changed(model)], result, few
    )


def _one_for_each_signature(models: Sequence[ModelCheck]) -> list[ModelCheck]:
    """Merge the results of a model that several budgets cover, if they count it alike."""
    merged: dict[object, ModelCheck] = {}
    for model in models:
        first = merged.setdefault(key := (model.title, model.inputs, model.convention), model)
        if first is not model:
            merged[key] = replace(
                first,
                verdict=max(first.verdict, model.verdict, key=lambda each: each.severity),
                limits=tuple(dict.fromkeys([*first.limits, *model.limits])),
                change=first.change or model.change,
            )
    return list(merged.values())


def _worst_first(model: ModelCheck) -> tuple[int, float]:
    used = max(map(check.used_share, model.limits), default=0)
    return -model.verdict.severity, -used


def _has_failed_or_changed(model: ModelCheck) -> bool:
    has_changed = model.change is not None and model.change.change != "unchanged"
    return model.verdict is not Verdict.PASS or has_changed


def _has_figures(model: ModelCheck) -> bool:
    return model.change is not None or any(each.figure for each in model.limits)


def _cut(lines: Paragraph, most: int | None, noun: str) -> Paragraph:
    return lines[:most] + _rest(lines, most, noun)


def _rest(items: Sized, most: int | None, noun: str) -> Paragraph:
    count = 0 if most is None else len(items) - most
    return (Line(f"{plural(count, f'more {noun}')} did not fit here."),) if count > 0 else ()


def _table(models: Sequence[ModelCheck]) -> Table:
    figures = [Column(title, [_cell(each, title) for each in models]) for title in _COLUMNS]
    names = Column("Model", list(map(_name, models)), numeric=False)
    return [names, *(each for each in figures if any(each.cells))] if models else []


def _name(model: ModelCheck) -> str:
    change = model.change
    if change is None or change.change in ("changed", "unchanged"):
        return model.title
    if change.old_model:
        return f"{change.title} ({'replaces' if change.figures else 'was'} {change.old_model})"
    return f"{change.title} ({'new' if change.change == 'added' else 'removed'})"


def _cell(model: ModelCheck, column: str) -> str:
    """Show the figure that fails, or else one that has a limit, or else one that has changed."""
    words = _COLUMNS[column]
    limits = [each for name in words for each in model.limits if each.figure == name]
    worst = max(limits, key=lambda each: each.verdict.severity, default=None)
    changed = {each.figure for each in model.change.figures} if model.change else set()
    name = worst.figure if worst else next(filter(changed.__contains__, words), None)
    if name is None:
        return ""
    mark = _MARKS.get(worst.verdict, "") if worst else ""
    on_it = [each for each in limits if each.figure == name]
    return mark + words[name] + _old_and_new(name, on_it, model.change)


def _old_and_new(name: str, limits: Sequence[LimitCheck], change: ModelChange | None) -> str:
    """Write `old → new (+x%)`, or only the figure if it has not changed."""
    spell = limits[0].amount if limits else FIGURES[name].unit.spell
    bound = "up to " if FIGURES[name].low_end else ""
    moved = next((each for each in change.figures if each.figure == name), None) if change else None
    compared = next((each for each in limits if each.baseline not in (None, each.value)), None)
    if moved and change and change.change in ("added", "removed"):
        reading = moved.readings[1 if change.change == "added" else 0]
        return bound + phrase(reading, spell)
    if moved:
        old, new = moved.readings
        share = format_share(moved.change, moved.old, signed=True)
        return f"{bound}{phrase(old, spell)} → {phrase(new, spell)}" + (
            f" ({share})" if share else ""
        )
    if compared:  # an arena with no target, which only the limit has worked out
        text = f"{spell(compared.baseline or 0)} → {failures.figure_text(compared)}"
        return text + (f" ({check.growth_text(compared)})" if compared.exact else "")
    return failures.figure_text(limits[0])


def _failure_lines(model: ModelCheck) -> Iterator[Line]:
    if cause := failures.likely_cause(model):
        yield Line(f"{model.title}: {cause}.", "strong")
    for limit in model.failures:
        if limit.name == OUT_OF_DATE:
            yield Line(f"{_MARKS[Verdict.UNDECIDED]}{limit}.")
        else:
            yield Line(f"{_MARKS[limit.verdict]}{model.title}: {_sentence(limit)}")
    yield from (Line(each.message) for each in model.notes if each.code == "would-fit")


def _sentence(limit: LimitCheck) -> str:
    if limit.verdict is not Verdict.OVER or limit.reason:
        return f"{str(limit).removesuffix('.')}."
    if limit.is_on_growth and limit.exact:
        subject, _, other = limit.label.partition(" against ")
        growth = check.growth_text(limit).removeprefix("+")
        against = "" if other == "the baseline" else f" against {other}"
        return f"{subject} grew by {growth}{against}, and the limit is {limit.written}."
    text = (
        f"{failures.figure_text(limit)} is over the limit of {limit.limit_text} for {limit.label}"
    )
    return f"{text}; {limit.advice}." if limit.advice else f"{text}."


def _explanation(model: ModelCheck) -> list[Part]:
    tables = list(failures.explanations(model, Style()))
    return [(Line(f"Why {model.title} is over", "strong"),), *tables] if tables else []


def _details(
    result: CheckResult, shown: Sequence[ModelCheck], most: int | None
) -> Iterator[Folded]:
    """Fold away every figure that has changed, each limit with its headroom, and the notes."""
    content: list[Part] = []
    for model in shown[:most]:
        limits = [each for each in model.limits if each.figure]
        what = f": {changes.described(model.change, Style())}" if model.change else ""
        if limits or what:
            content += [(Line(f"{model.title}{what}"),), check.limits_table(limits)]
    notes = check.notes(shown, Style(), always_named=True) + summary.notes(result.notes, Style())
    if content or notes:
        yield Folded("Limits and notes", [*content, _cut(notes, most, "note")])


def _unchanged(
    models: Sequence[ModelCheck], result: CheckResult, most: int | None
) -> Iterator[Folded]:
    if not models:
        return
    state = "unchanged and within budget" if models[0].change else "within budget"
    content: list[Part] = [
        _table(models[:most]),
        _rest(models, most, "row"),
        check.notes(models, Style())[:most],
    ]
    yield Folded(f"{len(models):,} {state if result.saved is None else 'counted'}", content)
