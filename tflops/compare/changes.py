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
    """A figure before and after. A value is None if it is not exact.

    Attributes:
        old: The old figure, if it is exact.
        new: The new figure, if it is exact.
        change: The new figure minus the old one.
    """

    old: int | None
    new: int | None
    change: int | None


@dataclass(frozen=True, slots=True)
class TraitChange:
    """A change in how a model computes, or in what an app needs in order to run it.

    Attributes:
        name: What changed, such as `precision` or `inputs`.
        old: What it was.
        new: What it is now.
    """

    name: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class GroupChange:
    """How one group of operators changed.

    Attributes:
        name: The group's name.
        layers: The number of its operators.
    """

    name: str
    layers: Change
    params: Change
    macs: Change
    flops: Change
    moved_bytes: Change


@dataclass(frozen=True, slots=True)
class OpChange:
    """An operator that was added, removed or changed.

    Attributes:
        change: `added`, `removed` or `changed`.
        type: The operator's name.
        old: Its row in the old report.
        new: Its row in the new report.
    """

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
    """Return the figures that apply to any of these reports, but not arenas of different chips."""
    have_same_target = len({side.settings.target for side in sides}) == 1
    found = []
    for figure in FIGURES.values():
        applies = any(figure.applies_with(side.settings) for side in sides)
        if applies and (have_same_target or figure.needs != "target"):
            found.append(figure)
    return found


def total_changes(old: Report, new: Report) -> dict[str, Change]:
    names = [figure.name for figure in comparable_figures(old, new)]
    return {name: _change(old.figure(name).value, new.figure(name).value) for name in names}


def trait_changes(old: Report, new: Report) -> tuple[TraitChange, ...]:
    """Return the traits that differ. One that a side does not state is left out."""
    new_traits = _traits(new)
    changes = []
    for name, before in _traits(old).items():
        after = new_traits[name]
        if before and after and before != after:
            changes.append(TraitChange(name, before, after))
    return tuple(changes)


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


def _figure_changes(old: Group, new: Group) -> dict[str, Change]:
    names = ("params", "macs", "flops", "moved_bytes")
    return {name: _change(old.figure(name).value, new.figure(name).value) for name in names}


def _largest_first(item: GroupChange | OpChange) -> tuple[bool, int, int]:
    """Return a key that sorts unknown changes first, and then the largest in FLOPs."""
    flops = item.flops.change
    return flops is not None, -abs(flops or 0), -abs(item.params.change or 0)


def group_changes(old: Report, new: Report, by: By, depth: int | None) -> tuple[GroupChange, ...]:
    old_groups = {group.name: group for group in leaves(old.groups(by, depth))}
    new_groups = {group.name: group for group in leaves(new.groups(by, depth))}
    empty = summed("", [])
    changes = []
    for name in old_groups | new_groups:
        before, after = old_groups.get(name, empty), new_groups.get(name, empty)
        layers = _change(before.layers, after.layers)
        changes.append(GroupChange(name, layers, **_figure_changes(before, after)))
    return tuple(sorted(changes, key=_largest_first))


def op_changes(old: Sequence[Row], new: Sequence[Row]) -> tuple[OpChange, ...]:
    changes = [_op_change(before, after) for before, after in changed_pairs(old, new)]
    return tuple(sorted(changes, key=_largest_first))


def _op_change(old: Row | None, new: Row | None) -> OpChange:
    figures = _figure_changes(summed("", [old] if old else []), summed("", [new] if new else []))
    if new is None:
        assert old
        return OpChange("removed", old.type, old, None, **figures)
    return OpChange("changed" if old else "added", new.type, old, new, **figures)
