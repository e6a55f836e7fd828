"""The differences between two reports: in totals, in groups and in operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tflops.base.units import format_shape
from tflops.compare.alignment import changed_pairs
from tflops.results.figures import FIGURES, Figure
from tflops.results.groups import By, Group, leaves, summed
from tflops.results.report import Input, Report
from tflops.results.row import Row


@dataclass(frozen=True, slots=True)
class Change:
    """A figure before and after. None: it is not known."""

    old: int | None
    new: int | None
    change: int | None


@dataclass(frozen=True, slots=True)
class TraitChange:
    """A change in how a model computes, or in what an app needs in order to run it."""

    name: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class GroupChange:
    """How one group of operators changed."""

    name: str
    layers: Change
    params: Change
    macs: Change
    flops: Change
    moved_bytes: Change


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
    moved_bytes: Change


def _change(old: int | None, new: int | None) -> Change:
    return Change(old, new, None if old is None or new is None else new - old)


def comparable_figures(*sides: Report) -> list[Figure]:
    """Those that apply to any side, but not the arenas of different targets."""
    are_alike = len({side.settings.target for side in sides}) == 1
    return [
        each
        for each in FIGURES.values()
        if any(each.applies_with(side.settings) for side in sides)
        if are_alike or each.needs != "target"
    ]


def total_changes(old: Report, new: Report) -> dict[str, Change]:
    names = [figure.name for figure in comparable_figures(old, new)]
    return {name: _change(old.figure(name).value, new.figure(name).value) for name in names}


def trait_changes(old: Report, new: Report) -> tuple[TraitChange, ...]:
    """Only the traits that both sides state."""
    before, after = _traits(old), _traits(new)
    return tuple(
        TraitChange(name, was, now)
        for name, was in before.items()
        if was and (now := after[name]) and was != now
    )


def _traits(report: Report) -> dict[str, str | None]:
    def tensors(listed: Sequence[Input]) -> str:
        return ", ".join(f"{format_shape(each.shape)} {each.dtype}" for each in listed)

    def names(listed: Sequence[str] | None) -> str | None:
        return None if listed is None else ", ".join(listed) or "none"

    litert = report.litert
    return {
        "precision": report.precision,
        "inputs": tensors(report.inputs),
        "outputs": tensors(report.outputs),
        "oldest runtime": litert.min_version or (litert.version_reason and "none"),
        "Flex operators": names(litert.flex_ops),
        "custom operators": names(litert.custom_ops),
        "XNNPACK partitions": None if litert.partitions is None else str(litert.partitions),
    }


def _changes(old: Group, new: Group) -> list[Change]:
    names = ("params", "macs", "flops", "moved_bytes")
    return [_change(old.figure(name).value, new.figure(name).value) for name in names]


def _largest_first(item: GroupChange | OpChange) -> tuple[bool, int, int]:
    flops = item.flops.change
    return flops is not None, -abs(flops or 0), -abs(item.params.change or 0)


def group_changes(old: Report, new: Report, by: By, depth: int | None) -> tuple[GroupChange, ...]:
    before, after = ({g.name: g for g in leaves(side.groups(by, depth))} for side in (old, new))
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
