"""The differences between two reports: in totals, in groups and in operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tflops.compare.alignment import changed_pairs
from tflops.results.certainty import Certainty
from tflops.results.figures import figures_on, requested_of
from tflops.results.report import Report
from tflops.results.rollup import By, Group, leaves, rollup, summed
from tflops.results.row import Row
from tflops.results.summary import Counted


@dataclass(frozen=True, slots=True)
class Change:
    """A figure before and after. None: it is not known."""

    old: int | None
    new: int | None
    change: int | None


_UNKNOWN = Change(None, None, None)


@dataclass(frozen=True, slots=True)
class GroupChange:
    """How one group of operators changed."""

    name: str
    layers: Change
    params: Change
    macs: Change
    flops: Change
    moved_bytes: Change = _UNKNOWN


@dataclass(frozen=True, slots=True)
class OpChange:
    """An operator that was added, removed or changed."""

    change: Literal["added", "removed", "changed"]
    type: str
    old: Row | None
    new: Row | None
    params: Change
    macs: Change
    flops: Change
    moved_bytes: Change = _UNKNOWN


def _change(old: int | None, new: int | None) -> Change:
    return Change(old, new, None if old is None or new is None else new - old)


def _exact(figure: int | None, certainty: Certainty) -> int | None:
    return figure if certainty is Certainty.EXACT else None


def total_changes(old: Counted, new: Counted) -> dict[str, Change]:
    target = new.micro.target if old.micro.target == new.micro.target else None
    names = [figure.name for figure in figures_on(target, requested=requested_of([old, new]))]
    return {name: _change(old.figure(name).exact, new.figure(name).exact) for name in names}


def _changes(old: Group, new: Group) -> tuple[Change, Change, Change, Change]:
    params = _change(*(_exact(side.params, side.params_certainty) for side in (old, new)))
    macs = _change(*(_exact(side.macs, side.certainty) for side in (old, new)))
    flops = _change(*(_exact(side.flops, side.certainty) for side in (old, new)))
    moved = _change(*(_exact(side.moved_bytes, side.certainty) for side in (old, new)))
    return params, macs, flops, moved


def _largest_first(item: GroupChange | OpChange) -> tuple[bool, int, int]:
    flops = item.flops.change
    return flops is not None, -abs(flops or 0), -abs(item.params.change or 0)


def group_changes(old: Report, new: Report, by: By, depth: int | None) -> tuple[GroupChange, ...]:
    before, after = ({g.name: g for g in leaves(rollup(side, by, depth))} for side in (old, new))
    nothing, changes = summed("", []), []
    for name in before | after:
        a, b = before.get(name, nothing), after.get(name, nothing)
        changes.append(GroupChange(name, _change(a.layers, b.layers), *_changes(a, b)))
    return tuple(sorted(changes, key=_largest_first))


def op_changes(old: Sequence[Row], new: Sequence[Row]) -> tuple[OpChange, ...]:
    changes = [
        OpChange(
            "changed" if a and b else "removed" if a else "added",
            next(row.type for row in (b, a) if row),
            a,
            b,
            *_changes(summed("", [a] if a else []), summed("", [b] if b else [])),
        )
        for a, b in changed_pairs(old, new)
    ]
    return tuple(sorted(changes, key=_largest_first))
