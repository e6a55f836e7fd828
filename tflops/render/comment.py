"""A budget check as a comment on a pull request: the verdict, and then every model that changed."""

from collections.abc import Iterator, Sequence, Sized

from tflops.base.text import plural
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.compare.models import ModelChange
from tflops.render import changes, check, summary
from tflops.render.layout import Column, Folded, Line, Paragraph, Part, Style, Table

_TEXT_COLUMNS = ("Model", "Figure", "Result", "Since the baseline")


def parts(result: CheckResult, most: int | None) -> Iterator[Part | Folded]:
    """With `most`, only that many of the worst rows, and a count of the rest."""
    counted = sorted((model for model in result.models if not model.error), key=_worst_first)
    shown = [model for model in counted if _matters(model)]
    folded = [model for model in counted if not _matters(model)]
    rows = [*map(_cells, shown), *map(_cells_of_a_removal, result.removed)]
    few, style = most and (most + 9) // 10, Style()
    title = "Baseline saved" if result.saved else check.WORDS[result.verdict].capitalize()
    yield Line(title, "strong"), Line(check.tally(result))
    yield _table(rows[:most])
    yield _rest(rows, most, "row")
    errors = check.errors(result.models)
    yield errors[:few] + _rest(errors, few, "error")
    yield from check.approval(result, most and 100 * most)
    for model in shown[:few]:
        if blamed := list(check.culprits(model, style)):
            yield (Line(model.title, "strong"),)
            yield from blamed
    notes = check.notes(shown, style, always_named=True) + summary.notes(result.notes, style)
    yield notes[:few] + _rest(notes, few, "note")
    if folded:
        state = "unchanged and within budget" if folded[0].change else "within budget"
        content: list[Part] = [
            _table(list(map(_cells, folded[:few]))),
            _rest(folded, few, "row"),
            check.notes(folded, style)[:few],
        ]
        yield Folded(f"{len(folded):,} {state if result.saved is None else 'counted'}", content)


def _rest(items: Sized, most: int | None, noun: str) -> Paragraph:
    count = 0 if most is None else len(items) - most
    return (Line(f"{plural(count, f'more {noun}')} did not fit here."),) if count > 0 else ()


def _worst_first(model: ModelCheck) -> tuple[int, float]:
    used = max(map(check.used_share, model.limits), default=0)
    return -model.verdict.severity, -used


def _matters(model: ModelCheck) -> bool:
    has_changed = model.change is not None and model.change.change != "unchanged"
    return model.verdict is not Verdict.PASS or has_changed


def _table(rows: Sequence[dict[str, str]]) -> Table:
    is_compared = any("Since the baseline" in row for row in rows)
    figures = ["Old", "New", "Change"] if is_compared else ["Value"]
    titles = ["Model", "Figure", *figures, "Limit", "Result", *["Since the baseline"] * is_compared]
    return [
        Column(title, [row.get(title, "") for row in rows], numeric=title not in _TEXT_COLUMNS)
        for title in (titles if rows else ())
    ]


def _cells(model: ModelCheck) -> dict[str, str]:
    """One row for each model, with the limit that decides its verdict."""
    cells = {"Model": model.title, "Result": str(model.verdict)}
    if model.change:
        cells["Since the baseline"] = changes.described(model.change, Style())
    if not model.limits:
        return cells
    shown = max(model.limits, key=_weight)
    failed = [
        each for each in model.limits if each is not shown and each.verdict is not Verdict.PASS
    ]
    verdict = f"{shown.verdict}: {shown.reason}" if shown.reason else shown.verdict
    verdict += f"; {shown.advice}" if shown.advice else ""
    return cells | {
        "Figure": shown.label.removesuffix(" against the baseline"),
        "Old": check.old_text(shown),
        **dict.fromkeys(("New", "Value"), check.figure_text(shown)),
        "Change": check.growth_text(shown),
        "Limit": shown.amount(shown.limit) if shown.limit is not None else "",
        "Result": "; ".join([verdict, *map(str, failed)]),
    }


def _cells_of_a_removal(change: ModelChange) -> dict[str, str]:
    return {"Model": change.title, "Since the baseline": changes.described(change, Style())}


def _weight(limit: LimitCheck) -> tuple[int, bool, bool, float]:
    has_moved = limit.baseline is not None and limit.baseline != limit.value
    return limit.verdict.severity, has_moved, limit.is_on_growth, check.used_share(limit)
