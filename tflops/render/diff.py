"""A diff for people: the totals side by side, then the groups, then the operators."""

from collections.abc import Callable, Iterator, Sequence

from tflops.base.units import format_shape, format_share
from tflops.compare.changes import Change, GroupChange, OpChange
from tflops.compare.many_models import FolderDiff
from tflops.compare.two_models import Diff
from tflops.render import changes, summary
from tflops.render.columns import intensity, total_phrase
from tflops.render.layout import Column, Line, Part, Style, Table
from tflops.render.names import with_names
from tflops.results.figures import FIGURES, Shown
from tflops.results.row import Row, number_of

# The columns that are dropped, in this order, if the names need their room.
SPARE = ("Old MFLOPs", "Moved", "New MFLOPs", "Params")


def parts(diff: Diff | FolderDiff, top: int | None, style: Style) -> Iterator[Part]:
    if isinstance(diff, FolderDiff):
        yield from changes.parts(diff, top, style)
        return
    for each in (diff, *diff.other_signatures):
        yield from _one_signature(each, top, style)


def _one_signature(diff: Diff, top: int | None, style: Style) -> Iterator[Part]:
    sides = {"old": diff.old, "new": diff.new}
    yield tuple(Line(f"{k}: {summary.heading(side).text}", "strong") for k, side in sides.items())
    yield _totals(diff, style)
    count = style.counts(max(side.figure("flops").counted for side in sides.values()))
    if groups := list(filter(_has_changed, diff.groups))[:top]:
        names = Column(diff.by.title(), [group.name for group in groups], numeric=False)
        layers = Column(
            "Layers", [_transition(str(g.layers.old), str(g.layers.new)) for g in groups]
        )
        yield [names, layers, *_figures(groups, count, style), _moved(groups, style)]
    if shown := diff.ops[:top]:
        table = [*changed_operators(shown, count, style), _moved(shown, style)]
        yield with_names(table, named_rows(shown), style, at=1, spare=SPARE)
    if len(diff.ops) > len(shown):
        yield (Line(f"{len(diff.ops) - len(shown):,} smaller changes are not shown."),)
    if not diff.ops and diff.groups:
        yield (Line("No operator was added, removed or changed."),)
    yield summary.notes(diff.notes, style)


def _has_changed(group: GroupChange) -> bool:
    counts = (group.layers, group.params, group.macs, group.flops)
    return bool(group.moved_bytes.change) or any(each.change != 0 for each in counts)


def changed_operators(
    ops: Sequence[OpChange], count: Callable[[int | None], str], style: Style
) -> Table:
    return [*_operators(ops), *_figures(ops, count, style)]


def named_rows(ops: Sequence[OpChange]) -> tuple[Row, ...]:
    return tuple(row for op in ops if (row := op.new or op.old))


def _signed(text: str, change: int | None) -> str:
    return "+" + text if change and change > 0 else text


def _totals(diff: Diff, style: Style) -> Table:
    """Make a table of the FLOPs and the main figures that differ, or with --wide of all figures."""
    rows: list[tuple[str, ...]] = [
        (each.name[0].upper() + each.name[1:], each.old, each.new, "", "")
        for each in diff.traits
        if each.name not in ("inputs", "outputs")  # the lines above show them
    ]
    for name, change in diff.totals.items():
        figure = FIGURES[name]
        differs = diff.old.figure(name) != diff.new.figure(name)
        if style.wide or name == "flops" or (differs and Shown.IN_A_DIFF in figure.shown):
            old, new = (total_phrase(side, name) for side in (diff.old, diff.new))
            difference = "unknown" if change.change is None else figure.unit.spell(change.change)
            share = format_share(change.change or None, change.old, signed=True)
            rows.append((figure.title, old, new, _signed(difference, change.change), share))
    if style.wide:
        ratios = (intensity(side.flops, side.moved_bytes) for side in (diff.old, diff.new))
        rows.append(("FLOPs per byte", *ratios, "", ""))
    titles = ("Total", "Old", "New", "Change", "%")
    return [
        Column(title, [row[i] for row in rows], numeric=i > 0) for i, title in enumerate(titles)
    ]


def _figures(
    items: Sequence[GroupChange] | Sequence[OpChange],
    count: Callable[[int | None], str],
    style: Style,
) -> Table:
    def signed(listed: list[Change], text: Callable[[int | None], str]) -> list[str]:
        return [_signed(text(each.change), each.change) for each in listed]

    flops = [item.flops for item in items]
    return [
        Column("Params", signed([item.params for item in items], style.integers())),
        Column(f"Old {style.unit('FLOPs')}", [count(each.old) for each in flops]),
        Column(f"New {style.unit('FLOPs')}", [count(each.new) for each in flops]),
        Column("Change", signed(flops, count)),
    ]


def _moved(items: Sequence[GroupChange] | Sequence[OpChange], style: Style) -> Column:
    moved = [item.moved_bytes.change for item in items]
    return Column("Moved", [_signed(style.bytes(change), change) for change in moved])


def _operators(ops: Sequence[OpChange]) -> Table:
    def column(title: str, text: Callable[[Row], str]) -> Column:
        cells = [_transition(*(text(row) for row in (op.old, op.new) if row)) for op in ops]
        return Column(title, cells, numeric=False)

    columns = [
        Column("Operator", [f"{op.change:7} {op.type}" for op in ops], numeric=False),
        column("#", number_of),
        column("Output", lambda row: " ".join(map(format_shape, row.outputs[:1]))),
    ]
    requantized = any(op.old and op.new and op.old.precision != op.new.precision for op in ops)
    return [*columns, column("Precision", lambda row: row.precision)] if requantized else columns


def _transition(*states: str) -> str:
    """Write `old -> new`, or only one of them if they are equal."""
    return " -> ".join(dict.fromkeys(states))
