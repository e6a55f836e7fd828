"""What changed between two models, or two saved reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
from tflops.compare.same_settings import notes_on_differences, report_to_match
from tflops.compare.sides import ModelSide, SavedSide, Side, SignatureName, matching_signatures
from tflops.results.groups import By
from tflops.results.notes import Note, note
from tflops.results.records import SCHEMA, Displayed, ReadOnly, picked
from tflops.results.report import Report
from tflops.results.settings import Settings


@dataclass(frozen=True, slots=True)
class Diff(Displayed):
    """The differences between two models. Groups and operators come largest change first.

    Attributes:
        schema: The version of this format.
        convention: What the FLOPs include.
        complete: Whether the MACs of both models are exact.
        old: The old model's report. In JSON it has only the main keys.
        new: The new model's report, likewise.
        totals: The change in each figure, by its name.
        traits: The changes in how the model computes, and in what it needs in order to run.
        by: How the operators are grouped.
        groups: The change in each group.
        ops: The operators that were added, removed or changed.
        notes: How the two counts differ, and what they lack.
        other_signatures: A diff for each other signature that both models have.
    """

    old: Report
    new: Report
    totals: Mapping[str, Change]
    traits: tuple[TraitChange, ...]
    by: By
    groups: tuple[GroupChange, ...]
    ops: tuple[OpChange, ...]
    notes: tuple[Note, ...]
    other_signatures: tuple["Diff", ...] = ()

    def __repr__(self) -> str:
        sides = f"{self.old.model!r}, {self.new.model!r}"
        return f"Diff({sides}, flops={self.totals['flops']}, {len(self.ops)} operators changed)"

    @property
    def complete(self) -> bool:
        return self.old.totals.complete and self.new.totals.complete

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops diff --format json` prints."""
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


class _SignaturePair(NamedTuple):
    old: SignatureName
    new: SignatureName


def diff_of_two(
    old: Side,
    new: Side,
    settings: Settings,
    by: By,
    depth: int | None,
    *,
    keeps_convention: bool,
) -> Diff:
    """Compare two sides. With `keeps_convention`, a saved report's convention applies to both."""
    saved = [side.reports[side.signatures[0]] for side in (old, new) if isinstance(side, SavedSide)]
    if saved and keeps_convention:
        settings = settings._replace(convention=saved[0].convention)
    pairs = _signature_pairs(old, new, settings)
    diffs = [_compare(*_reports_of(old, new, pair, settings), by, depth) for pair in pairs]

    notes = list(diffs[0].notes)
    for report in saved:
        if _ignores_given_settings(report, settings):
            notes.append(note("saved-settings", model=report.model))
    paired = {name for pair in pairs for name in pair}
    unpaired = [str(name) for name in old.signatures + new.signatures if name not in paired]
    if unpaired:
        notes.append(note("other-signatures", names=", ".join(dict.fromkeys(unpaired))))
    return replace(diffs[0], notes=tuple(notes), other_signatures=tuple(diffs[1:]))


def _signature_pairs(old: Side, new: Side, settings: Settings) -> list[_SignaturePair]:
    """Return the signatures to compare. A saved report's own is first, or else the old default."""
    if isinstance(new, SavedSide) and isinstance(old, ModelSide):
        swapped = _signature_pairs(new, old, settings)
        return [_SignaturePair(old=pair.new, new=pair.old) for pair in swapped]
    if isinstance(new, SavedSide) and settings.signature is None:
        saved_for = _SignaturePair(old.signatures[0], new.signatures[0])
        if saved_for.old != saved_for.new:  # the user chose these two when saving the reports
            return [saved_for]

    names = old.selected_signatures(settings)
    if settings.signature in names:
        names = [settings.signature]
    elif any(name is None for name, _ in settings.input_shapes):
        names = names[:1]  # a shape that names no input is meant for one signature
    pairs = [
        _SignaturePair(name, counterpart)
        for name in names
        for counterpart in matching_signatures(name, old, new)
    ]
    new_names = new.selected_signatures(settings)  # this refuses a signature or input that it lacks
    return pairs or [_SignaturePair(names[0], new_names[0])]


def _reports_of(
    old: Side, new: Side, pair: _SignaturePair, settings: Settings
) -> tuple[Report, Report]:
    """Return the old and the new report. A model is counted to match a saved side."""
    if isinstance(new, SavedSide):
        after = new.report(pair.new, settings)
        return report_to_match(old, pair.old, settings, after, rows=True), after
    before = old.report(pair.old, settings, rows=True)
    return before, report_to_match(new, pair.new, settings, before, rows=True)


def _compare(old: Report, new: Report, by: By, depth: int | None) -> Diff:
    notes = [*notes_on_differences(old, new), *_notes_on_doubts(old), *_notes_on_doubts(new)]
    totals = ReadOnly(total_changes(old, new))
    traits = trait_changes(old, new)
    if _has_only_totals(old) or _has_only_totals(new):
        return Diff(old, new, totals, traits, by, (), (), (*notes, note("totals-only")))
    groups = group_changes(old, new, by, depth)
    return Diff(old, new, totals, traits, by, groups, op_changes(old.ops, new.ops), tuple(notes))


def _notes_on_doubts(report: Report) -> Iterator[Note]:
    for doubt in report.doubts:
        yield note("incomplete", doubt=f"{report.model}: {doubt}")


def _has_only_totals(report: Report) -> bool:
    return not (report.outputs or report.ops)


def _ignores_given_settings(saved: Report, given: Settings) -> bool:
    """Whether the user asked for a size or a signature that a saved report cannot give."""
    given_sizes = given.input_shapes, given.batch
    saved_sizes = saved.settings.input_shapes, saved.settings.batch
    if given.has_sizes and given_sizes != saved_sizes:
        return True
    return given.signature not in (None, *(each.name for each in saved.signatures))
