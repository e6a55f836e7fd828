"""What changed between two models, or two saved reports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tflops.compare.changes import (
    Change,
    GroupChange,
    OpChange,
    group_changes,
    op_changes,
    total_changes,
)
from tflops.compare.pairing import counted_like, differences, partner_of
from tflops.compare.sides import Saved, Side, Uncounted
from tflops.displayed import Displayed
from tflops.results.records import SCHEMA, plain
from tflops.results.report import Note, Report
from tflops.results.rollup import By
from tflops.results.summary import Counted
from tflops.settings import Settings


@dataclass(frozen=True, slots=True)
class Diff(Displayed):
    """Groups and operators come largest change first."""

    old: Counted  # a summary for a signature that a saved report only lists
    new: Counted
    totals: dict[str, Change]  # by the names in `Report.totals`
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
    saved = [side for side in (before, after) if isinstance(side, Saved)]
    if saved and keeps_convention:
        settings = settings._replace(convention=saved[0].settings.convention)
    pairs = _signature_pairs(before, after, settings)
    first, *others = (
        _compared(*_alike(before, after, pair, settings), by, depth) for pair in pairs
    )
    paired = {name for pair in pairs for name in pair}
    unpaired = dict.fromkeys(
        str(n) for n in before.signatures + after.signatures if n not in paired
    )
    notes = [*first.notes, *(note for side in saved for note in _unapplied(side, settings))]
    if unpaired:
        notes.append(Note("other-signatures", f"Not compared: {', '.join(unpaired)}."))
    return replace(first, notes=tuple(notes), other_signatures=tuple(others))


def _signature_pairs(
    old: Side, new: Side, settings: Settings
) -> list[tuple[str | None, str | None]]:
    """The signatures to compare. A saved report's own leads, or else the old model's default."""
    if isinstance(new, Saved) and isinstance(old, Uncounted):
        return [(a, b) for b, a in _signature_pairs(new, old, settings)]
    is_picked = isinstance(new, Saved) and settings.signature is None
    if is_picked and old.signatures[0] != new.signatures[0]:
        return [(old.signatures[0], new.signatures[0])]  # each was saved for its own
    names = old.chosen(settings) if isinstance(old, Uncounted) else old.signatures
    if settings.signature in names:
        names = [settings.signature]
    elif any(name is None for name, _ in settings.input_shapes):
        names = names[:1]  # a shape that names no input is meant for one signature
    pairs = [(name, partner) for name in names for partner in partner_of(name, old, new)]
    if isinstance(new, Uncounted):
        wanted = new.chosen(settings)  # this refuses a signature or an input that it lacks
        return pairs or [(names[0], wanted[0])]
    return pairs or [(names[0], new.signatures[0])]


def _alike(
    old: Side, new: Side, pair: tuple[str | None, str | None], settings: Settings
) -> tuple[Counted, Counted]:
    if isinstance(new, Saved):
        after = new.counted(pair[1], settings)
        return counted_like(old, pair[0], settings, after, rows=True), after
    before = old.counted(pair[0], settings, rows=True)
    return before, counted_like(new, pair[1], settings, before, rows=True)


def _compared(old: Counted, new: Counted, by: By, depth: int | None) -> Diff:
    notes = list(differences(old, new))
    notes += [
        Note("incomplete", f"{side.model}: {doubt}", True)
        for side in (old, new)
        for doubt in side.doubts
    ]
    totals = total_changes(old, new)
    if not (isinstance(old, Report) and isinstance(new, Report)):
        notes.append(Note("totals-only", "The saved report has no rows for this signature."))
        return Diff(old, new, totals, by, (), (), tuple(notes))
    return Diff(
        old,
        new,
        totals,
        by,
        group_changes(old, new, by, depth),
        op_changes(old.ops, new.ops),
        tuple(notes),
    )


def _unapplied(saved: Saved, settings: Settings) -> Iterator[Note]:
    sizes = [(each.input_shapes, each.batch) for each in (settings, saved.settings)]
    other_size = settings.has_sizes and sizes[0] != sizes[1]
    if other_size or settings.signature not in (None, *saved.signatures):
        message = (
            f"The report of {saved.name} keeps the signature and sizes that it was saved with."
        )
        yield Note("saved-settings", message)
