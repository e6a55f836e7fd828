"""A budget check as a comment on a pull request: the verdict, and then every model that changed."""

from collections.abc import Iterator, Sequence

from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.compare.models import ModelChange
from tflops.render import changes, check, summary
from tflops.render.layout import Column, Folded, Line, Part, Style, Table

_TEXT_COLUMNS = ("Model", "Figure", "Result", "Since the baseline")
_SEEN_IN_THE_TABLE = ("open-batch", "vanished-model")


def parts(result: CheckResult) -> Iterator[Part | Folded]:
    counted = [model for model in result.models if not model.error]
    counted.sort(key=lambda model: -list(Verdict).index(model.verdict))
    shown = [model for model in counted if _matters(model)]
    folded = [model for model in counted if not _matters(model)]
    title = "Baseline saved" if result.saved else check.WORDS[result.verdict].capitalize()
    yield Line(title, "strong"), Line(check.tally(result))
    yield _table([*map(_cells, shown), *map(_cells_of_a_removal, result.removed)])
    yield check.errors(result.models)
    for model in shown:
        if blamed := list(check.culprits(model, Style())):
            yield (Line(model.title, "strong"),)
            yield from blamed
    yield check.notes(shown, Style(), leave_out=_SEEN_IN_THE_TABLE)
    yield summary.notes([e for e in result.notes if e.code not in _SEEN_IN_THE_TABLE], Style())
    if folded:
        state = "unchanged and within budget" if folded[0].change else "within budget"
        content: list[Part] = [_table(list(map(_cells, folded))), check.notes(folded, Style())]
        yield Folded(f"{len(folded):,} {state if result.saved is None else 'counted'}", content)


def _matters(model: ModelCheck) -> bool:
    has_changed = model.change is not None and model.change.change != "unchanged"
    is_in_doubt = any(note.code in ("no-arena", "baseline-settings") for note in model.notes)
    return model.verdict is not Verdict.PASS or has_changed or is_in_doubt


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
        cells["Since the baseline"] = changes.described(model.change)
    if not model.limits:
        return cells
    shown = max(model.limits, key=_weight)
    failed = [
        each for each in model.limits if each is not shown and each.verdict is not Verdict.PASS
    ]
    verdict = f"{shown.verdict}: {shown.reason}" if shown.reason else shown.verdict
    return cells | {
        "Figure": shown.label.removesuffix(" against the baseline"),
        "Old": check.old_text(shown),
        **dict.fromkeys(("New", "Value"), check.figure_text(shown)),
        "Change": check.growth_text(shown),
        "Limit": shown.amount(shown.limit) if shown.limit is not None else "",
        "Result": "; ".join([verdict, *map(str, failed)]),
    }


def _cells_of_a_removal(change: ModelChange) -> dict[str, str]:
    return {"Model": change.title, "Since the baseline": changes.described(change)}


def _weight(limit: LimitCheck) -> tuple[int, bool, bool, float]:
    has_moved = limit.baseline is not None and limit.baseline != limit.value
    used = (limit.value or 0) / (limit.limit or 1)
    return list(Verdict).index(limit.verdict), has_moved, limit.name == "max_increase", used
