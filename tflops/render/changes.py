"""What became of each model, in words that a reviewer reads at a glance."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tflops.compare.many_models import FolderDiff
from tflops.compare.models import FigureChange, ModelChange
from tflops.render import summary
from tflops.render.figures import phrase
from tflops.render.layout import Column, Line, Part, Style
from tflops.results.figures import FIGURES, Reading
from tflops.units import format_share

_CHANGES = ("changed", "added", "removed", "renamed")
_HEADLINES = ("flops", "params", "file_bytes")  # of a model that was added or removed


def growth(figure: str, before: int, change: int) -> str:
    """A change as a percentage, or as an amount if that would round to 0.0%."""
    share = format_share(change, before, signed=True)
    if share and (share[1:] != "0.0%" or not change):
        return share
    return "+" * (change >= 0) + FIGURES[figure].unit.spell(change)


def _moved(each: FigureChange) -> str:
    figure = FIGURES[each.figure]
    old = phrase(figure, Reading(each.old, each.old_certainty))
    new = phrase(figure, Reading(each.new, each.new_certainty))
    if each.old is None or each.new is None:
        return f"{figure.label} {old if each.new is None else new}"
    if each.change is None:
        return f"{figure.label} {old} to {new}"
    return f"{figure.label} {growth(each.figure, each.old, each.change)}"


def figures_text(change: ModelChange) -> str:
    is_paired = change.change not in ("added", "removed")
    shown = [each for each in change.figures if is_paired or each.figure in _HEADLINES]
    text = ", ".join(map(_moved, shown))
    return text or change.error or ("no figure moved" if change.change == "changed" else "")


def _change_text(change: ModelChange) -> str:
    if change.error:
        return "unreadable"
    return f"renamed from {change.old_model}" if change.old_model else change.change


def described(change: ModelChange) -> str:
    return ": ".join(filter(None, (_change_text(change), figures_text(change))))


def tally(changes: Iterable[ModelChange]) -> str:
    """How many models changed in each way. Several signatures of one count once."""
    ranked = sorted(changes, key=lambda each: each.change != "unchanged")
    counts = Counter[str]({each.model: each.change for each in ranked}.values())
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in _CHANGES if counts[kind])


def _headline(row: ModelChange, name: str) -> str:
    """A figure before and after, if it moved."""
    each = next((each for each in row.figures if each.figure == name), None)
    readings = (
        [Reading(each.old, each.old_certainty), Reading(each.new, each.new_certainty)]
        if each
        else []
    )
    return " -> ".join(phrase(FIGURES[name], one) for one in readings if one.value is not None)


def parts(diff: FolderDiff, top: int | None, style: Style) -> Iterator[Part]:
    """With `top`, only the rows whose FLOPs changed most."""

    def of_flops(row: ModelChange) -> int:
        flops = next((each for each in row.figures if each.figure == "flops"), None)
        return abs((flops.new or 0) - (flops.old or 0)) if flops else 0

    rows = sorted(diff.models, key=lambda row: (row.change == "unchanged", -of_flops(row)))[:top]
    yield Line(f"old: {diff.old}", "strong"), Line(f"new: {diff.new}", "strong")
    yield [
        Column("Model", [row.title for row in rows], numeric=False),
        Column("Change", list(map(_change_text, rows)), numeric=False),
        *(
            Column(FIGURES[name].title, [_headline(row, name) for row in rows])
            for name in ("flops", "file_bytes")
        ),
        Column("Figures", [figures_text(row) for row in rows], numeric=False),
    ]
    yield summary.notes(diff.notes, style)
    yield (Line(tally(diff.models) or "No model has changed.", "strong"),)
