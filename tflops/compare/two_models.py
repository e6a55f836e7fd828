"""What changed between two models, or two saved reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tflops.compare.changes import (
    Change,
    GroupChange,
    OpChange,
    TraitChange,
    group_changes,
    op_changes,
    total_changes,
    trait_changes,
)
from tflops.compare.sides import Countable, Saved, Side, counted_like, differences, partner_of
from tflops.results.groups import By
from tflops.results.notes import Note, note
from tflops.results.records import SCHEMA, Displayed, ReadOnly, picked
from tflops.results.report import Report
from tflops.results.settings import Settings


@dataclass(frozen=True, slots=True)
class Diff(Displayed):
    """Groups and operators come largest change first."""

    old: Report  # it has no rows for a signature that a saved report only lists
    new: Report
    totals: Mapping[str, Change]  # by the names in `Report.totals`
    traits: tuple[TraitChange, ...]
    by: By
    groups: tuple[GroupChange, ...]
    ops: tuple[OpChange, ...]
    notes: tuple[Note, ...]
    other_signatures: tuple["Diff", ...] = ()  # those that both sides have besides this one

    def __repr__(self) -> str:
        sides = f"{self.old.model!r}, {self.new.model!r}"
        return f"Diff({sides}, flops={self.totals['flops']}, {len(self.ops)} operators changed)"

    @property
    def complete(self) -> bool:
        return self.old.totals.complete and self.new.totals.complete

    def to_dict(self) -> dict[str, Any]:
        """What `tflops diff --format json` prints."""
        summary = ("model", "signature", "inputs", "totals", "at_least", "certainty", "precision")
        return {
            "schema": SCHEMA,
            "convention": self.new.convention.value,
            "complete": self.complete,
            "old": picked(self.old, summary),
            "new": picked(self.new, summary),
            **picked(self, ("totals", "traits", "by", "groups", "ops", "notes")),
            "other_signatures": [each.to_dict() for each in self.other_signatures],
        }


def diff_of_two(
    before: Side,
    after: Side,
    settings: Settings,
    by: By,
    depth: int | None,
    *,
    keeps_convention: bool,
) -> Diff:
    """Compare two sides. With `keeps_convention`, a saved report's convention holds for both."""
    saved = [e.reports[e.signatures[0]] for e in (before, after) if isinstance(e, Saved)]
    if saved and keeps_convention:
        settings = settings._replace(convention=saved[0].convention)
    pairs = _signature_pairs(before, after, settings)
    first, *others = (
        _compared(*_alike(before, after, pair, settings), by, depth) for pair in pairs
    )
    paired = {name for pair in pairs for name in pair}
    unpaired = dict.fromkeys(
        str(n) for n in before.signatures + after.signatures if n not in paired
    )
    notes = [*first.notes, *(each for report in saved for each in _unapplied(report, settings))]
    if unpaired:
        notes.append(note("other-signatures", names=", ".join(unpaired)))
    return replace(first, notes=tuple(notes), other_signatures=tuple(others))


def _signature_pairs(
    old: Side, new: Side, settings: Settings
) -> list[tuple[str | None, str | None]]:
    """The signatures to compare. A saved report's own leads, or else the old model's default."""
    if isinstance(new, Saved) and isinstance(old, Countable):
        return [(a, b) for b, a in _signature_pairs(new, old, settings)]
    is_picked = isinstance(new, Saved) and settings.signature is None
    if is_picked and old.signatures[0] != new.signatures[0]:
        return [(old.signatures[0], new.signatures[0])]  # each was saved for its own
    names = old.chosen(settings)
    if settings.signature in names:
        names = [settings.signature]
    elif any(name is None for name, _ in settings.input_shapes):
        names = names[:1]  # a shape that names no input is meant for one signature
    pairs = [(name, partner) for name in names for partner in partner_of(name, old, new)]
    wanted = new.chosen(settings)  # this refuses a signature or an input that it lacks
    return pairs or [(names[0], wanted[0])]


def _alike(
    old: Side, new: Side, pair: tuple[str | None, str | None], settings: Settings
) -> tuple[Report, Report]:
    if isinstance(new, Saved):
        after = new.counted(pair[1], settings)
        return counted_like(old, pair[0], settings, after, rows=True), after
    before = old.counted(pair[0], settings, rows=True)
    return before, counted_like(new, pair[1], settings, before, rows=True)


def _compared(old: Report, new: Report, by: By, depth: int | None) -> Diff:
    notes = list(differences(old, new))
    notes += [
        note("incomplete", doubt=f"{side.model}: {doubt}")
        for side in (old, new)
        for doubt in side.doubts
    ]
    totals, traits = ReadOnly(total_changes(old, new)), trait_changes(old, new)
    if not (old.outputs or old.ops) or not (new.outputs or new.ops):
        return Diff(old, new, totals, traits, by, (), (), (*notes, note("totals-only")))
    groups, ops = group_changes(old, new, by, depth), op_changes(old.ops, new.ops)
    return Diff(old, new, totals, traits, by, groups, ops, tuple(notes))


def _unapplied(saved: Report, settings: Settings) -> Iterator[Note]:
    sizes = [(each.input_shapes, each.batch) for each in (settings, saved.settings)]
    other_size = settings.has_sizes and sizes[0] != sizes[1]
    if other_size or settings.signature not in (None, *(each.name for each in saved.signatures)):
        yield note("saved-settings", model=saved.model)
