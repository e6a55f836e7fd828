"""What changed between two models, or two saved reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from tflops.compare.alignment import changed_pairs
from tflops.compare.sides import (
    Side,
    Uncounted,
    counted_like,
    differences,
    entry_of,
    open_side,
    under,
)
from tflops.cost import Certainty
from tflops.errors import TflopsError
from tflops.report import SCHEMA, Certainties, Note, Report, Row, field_names, plain
from tflops.rollup import By, Group, grouping, leaves, rollup, summed
from tflops.settings import Counting, Settings, settings_from, whole_number
from tflops.sources.members import Source


@dataclass(frozen=True, slots=True)
class Change:
    """A figure before and after. None: it is not known."""

    old: int | None
    new: int | None
    change: int | None


@dataclass(frozen=True, slots=True)
class GroupChange:
    name: str
    layers: Change
    params: Change
    macs: Change
    flops: Change


@dataclass(frozen=True, slots=True)
class OpChange:
    change: Literal["added", "removed", "changed"]
    type: str
    old: Row | None
    new: Row | None
    params: Change
    macs: Change
    flops: Change


@dataclass(frozen=True, slots=True)
class Diff:
    """Groups and operators come largest change first."""

    old: Report
    new: Report
    totals: dict[str, Change]  # by the names in `Report.totals`
    by: By
    groups: tuple[GroupChange, ...]
    ops: tuple[OpChange, ...]
    notes: tuple[Note, ...]

    @property
    def complete(self) -> bool:
        return self.old.totals.complete and self.new.totals.complete

    def to_dict(self) -> dict[str, Any]:
        """What `tflops diff --format json` prints."""
        summary = ("model", "signature", "inputs", "totals", "certainty")
        old, new = (
            {key: plain(getattr(side, key)) for key in summary} for side in (self.old, self.new)
        )
        return {
            "schema": SCHEMA,
            "convention": self.new.convention.value,
            "complete": self.complete,
            "old": old,
            "new": new,
            "totals": plain(self.totals),
            **{key: plain(getattr(self, key)) for key in ("by", "groups", "ops", "notes")},
        }


def diff(
    old: Source | Report,
    new: Source | Report,
    *,
    by: str = "type",
    depth: int | None = None,
    **counting: Unpack[Counting],
) -> Diff:
    """Compare two models or saved reports. A model is counted as a saved report was."""
    settings, groups = settings_from(counting), grouping(by)
    if groups is By.OP:
        raise TflopsError("a diff always lists operators; group by type, kind, scope or precision")
    sides = open_side(old), open_side(new)
    saved = [side for side in sides if isinstance(side, Report)]
    if saved and counting.get("convention") is None:
        settings = settings._replace(convention=saved[0].convention)
    before, after = _alike(*sides, settings)
    notes = (
        *differences(entry_of(before), before.settings, after),
        *(note for report in saved for note in _unapplied(report, settings)),
        *(
            Note("incomplete", f"{side.model}: {doubt}", True)
            for side in (before, after)
            for doubt in side.doubts
        ),
        *_other_signatures(before, after),
    )
    depth = whole_number("the depth", depth, 1, 1000)
    return Diff(
        before,
        after,
        _total_changes(before, after),
        groups,
        _group_changes(before, after, groups, depth),
        _op_changes(before, after),
        notes,
    )


def _alike(old: Side, new: Side, settings: Settings) -> tuple[Report, Report]:
    if isinstance(new, Report) and isinstance(old, Uncounted):
        after, before = _alike(new, old, settings)
        return before, after
    before = old.report(settings) if isinstance(old, Uncounted) else under(settings.convention, old)
    if isinstance(new, Report):
        return before, under(settings.convention, new)
    if settings.signature is None and before.signature in [s.name for s in new.signatures]:
        settings = settings._replace(signature=before.signature)
    return before, counted_like(new, settings, before.settings, entry_of(before))


def _unapplied(saved: Report, settings: Settings) -> Iterator[Note]:
    sizes = [(each.input_shapes, each.batch) for each in (settings, saved.settings)]
    other_size = settings.has_sizes and sizes[0] != sizes[1]
    if other_size or settings.signature not in (None, saved.signature):
        message = (
            f"The report of {saved.model} keeps the signature and sizes that it was saved with."
        )
        yield Note("saved-settings", message)


def _other_signatures(old: Report, new: Report) -> Iterator[Note]:
    names = [each.name for side in (old, new) for each in side.signatures]
    others = dict.fromkeys(
        str(name) for name in names if name not in (old.signature, new.signature)
    )
    if others:
        yield Note("other-signatures", f"Not compared: {', '.join(others)}. --signature picks one.")


def _change(old: int | None, new: int | None) -> Change:
    return Change(old, new, None if old is None or new is None else new - old)


def _exact(figure: int | None, certainty: Certainty) -> int | None:
    return figure if certainty is Certainty.EXACT else None


def _total_changes(old: Report, new: Report) -> dict[str, Change]:
    return {
        name: _change(
            *(_exact(getattr(side.totals, name), side.certainty[name]) for side in (old, new))
        )
        for name in field_names(Certainties)
    }


def _changes(old: Group, new: Group) -> tuple[Change, Change, Change]:
    params = _change(*(_exact(side.params, side.params_certainty) for side in (old, new)))
    macs = _change(*(_exact(side.macs, side.certainty) for side in (old, new)))
    return params, macs, _change(*(_exact(side.flops, side.certainty) for side in (old, new)))


def _largest_first(item: GroupChange | OpChange) -> tuple[bool, int, int]:
    flops = item.flops.change
    return flops is not None, -abs(flops or 0), -abs(item.params.change or 0)


def _group_changes(old: Report, new: Report, by: By, depth: int | None) -> tuple[GroupChange, ...]:
    before, after = ({g.name: g for g in leaves(rollup(side, by, depth))} for side in (old, new))
    nothing, changes = summed("", []), []
    for name in before | after:
        a, b = before.get(name, nothing), after.get(name, nothing)
        changes.append(GroupChange(name, _change(a.layers, b.layers), *_changes(a, b)))
    return tuple(sorted(changes, key=_largest_first))


def _op_changes(old: Report, new: Report) -> tuple[OpChange, ...]:
    changes = [
        OpChange(
            "changed" if a and b else "removed" if a else "added",
            next(row.type for row in (b, a) if row),
            a,
            b,
            *_changes(summed("", [a] if a else []), summed("", [b] if b else [])),
        )
        for a, b in changed_pairs(old.ops, new.ops)
    ]
    return tuple(sorted(changes, key=_largest_first))
