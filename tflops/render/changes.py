"""What became of each model, in words that a reviewer reads at a glance."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from tflops.base.units import format_share
from tflops.compare.many_models import FolderDiff
from tflops.compare.models import FigureChange, ModelChange
from tflops.render import summary
from tflops.render.columns import phrase
from tflops.render.layout import Column, Line, Part, Style
from tflops.results.certainty import UNKNOWN
from tflops.results.figures import FIGURES, Shown

_CHANGES = ("changed", "added", "removed", "renamed")
_HEADLINES = ("flops", "params", "file_bytes")  # of a model that was added or removed


def growth(figure: str, before: int, change: int) -> str:
    """Write a change as a percentage, or as an amount if that would round to 0.0%."""
    share = format_share(change, before, signed=True)
    if share and (share[1:] != "0.0%" or not change):
        return share
    return "+" * (change >= 0) + FIGURES[figure].unit.spell(change)


def _moved(each: FigureChange, *, is_paired: bool) -> str:
    figure = FIGURES[each.figure]
    old, new = (phrase(reading, figure.unit.spell) for reading in each.readings)
    if not is_paired:
        return f"{figure.label} {old if each.readings[1] == UNKNOWN else new}"
    if each.old is None or each.change is None:
        return f"{figure.label} {old} to {new}"
    return f"{figure.label} {growth(each.figure, each.old, each.change)}"


def figures_text(change: ModelChange, style: Style) -> str:
    is_paired = change.change not in ("added", "removed")
    shown = [each for each in change.figures if is_paired or each.figure in _HEADLINES]
    if not style.wide:
        shown = [each for each in shown if Shown.IN_A_DIFF in FIGURES[each.figure].shown] or shown
    traits = [f"{each.name} {each.old} to {each.new}" for each in change.traits]
    text = ", ".join([*traits, *(_moved(each, is_paired=is_paired) for each in shown)])
    return text or change.error or ("no figure moved" if change.change == "changed" else "")


def _change_text(change: ModelChange) -> str:
    if change.error:
        return "unreadable"
    if change.old_model:
        return f"{'put in place of' if change.figures else 'renamed from'} {change.old_model}"
    return change.change


def described(change: ModelChange, style: Style) -> str:
    return ": ".join(filter(None, (_change_text(change), figures_text(change, style))))


def tally(changes: Iterable[ModelChange]) -> str:
    """Say how many models changed in each way. A model with several signatures counts once."""
    kinds = defaultdict[str, set[str]](set)
    for each in changes:
        kinds[each.model].add(each.change)
    # A model that has gained or lost only some of its signatures has changed.
    counts = Counter(its.pop() if len(its) == 1 else "changed" for its in kinds.values())
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in _CHANGES if counts[kind])


def _headline(row: ModelChange, name: str) -> str:
    """Write a figure before and after, or nothing if it has not changed."""
    readings = [one for each in row.figures if each.figure == name for one in each.readings]
    shown = {"added": readings[1:], "removed": readings[:1]}.get(row.change, readings)
    return " -> ".join(phrase(each, FIGURES[name].unit.spell) for each in shown)


def parts(diff: FolderDiff, top: int | None, style: Style) -> Iterator[Part]:
    """Lay out a diff of many models. `top` keeps only the rows whose FLOPs changed most."""

    def of_flops(row: ModelChange) -> int:
        flops = next((each for each in row.figures if each.figure == "flops"), None)
        return abs(flops.readings[1].counted - flops.readings[0].counted) if flops else 0

    rows = [row for row in diff.models if style.wide or row.change != "unchanged"]
    rows = sorted(rows, key=lambda row: (row.change == "unchanged", -of_flops(row)))
    left_out = 0 if top is None else len(rows[top:])
    rows = rows[:top]
    yield Line(f"old: {diff.old}", "strong"), Line(f"new: {diff.new}", "strong")
    table = [
        Column("Model", [row.title for row in rows], numeric=False),
        Column("Change", list(map(_change_text, rows)), numeric=False),
        *(
            Column(FIGURES[name].title, [_headline(row, name) for row in rows])
            for name in ("flops", "file_bytes")
        ),
        Column("Figures", [figures_text(row, style) for row in rows], numeric=False),
    ]
    yield table if rows else []
    yield (Line(f"{left_out:,} smaller changes are not shown."),) if left_out else ()
    yield summary.notes(diff.notes[:top], style)
    unchanged = {row.model for row in diff.models}
    unchanged -= {row.model for row in diff.models if row.change != "unchanged"}
    rest = f", {len(unchanged):,} unchanged" if unchanged else ""
    yield (
        Line(text + rest if (text := tally(diff.models)) else "No model has changed.", "strong"),
    )
