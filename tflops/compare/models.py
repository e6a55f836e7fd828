"""How one model of many has changed, as a row of a diff or of a check."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.compare.baselines import BaselineEntry
from tflops.compare.changes import TraitChange, comparable_figures, trait_changes
from tflops.compare.matching import Matcher, sha256_of, size_of
from tflops.compare.sides import Side, counted_like, partner_of, side_of
from tflops.results.certainty import UNKNOWN, Certainty, Reading
from tflops.results.report import Report
from tflops.results.settings import Settings
from tflops.sources.members import Member


@dataclass(frozen=True, slots=True)
class FigureChange:
    """A figure that moved. An added model has no `old`, and a removed one no `new`."""

    figure: str
    old: int | None  # None unless it is exact
    new: int | None
    change: int | None
    old_certainty: Certainty
    new_certainty: Certainty
    old_at_least: int | None = None
    new_at_least: int | None = None

    @classmethod
    def between(cls, figure: str, old: Reading, new: Reading) -> "FigureChange":
        change = None if old.value is None or new.value is None else new.value - old.value
        sureness = old.certainty, new.certainty, old.at_least, new.at_least
        return cls(figure, old.value, new.value, change, *sureness)

    @property
    def readings(self) -> tuple[Reading, Reading]:
        return Reading(self.old, self.old_at_least), Reading(self.new, self.new_at_least)


@dataclass(frozen=True, slots=True)
class ModelChange:
    """What became of one signature of one model."""

    model: str
    signature: str | None
    change: Literal["added", "removed", "renamed", "changed", "unchanged"]
    figures: tuple[FigureChange, ...] = ()
    old_model: str | None = None  # the name that it had, if it was renamed
    error: str | None = None  # why it could not be counted
    traits: tuple[TraitChange, ...] = ()

    @property
    def title(self) -> str:
        if self.change == "removed" and self.signature:  # or the whole model would seem gone
            return f"{self.model} ({self.signature})"
        return titled(self.model, self.signature)


def titled(model: str, signature: str | None) -> str:
    return model if signature in (None, DEFAULT_SIGNATURE) else f"{model} ({signature})"


class Partner(NamedTuple):
    """A model's old self, ready to be counted."""

    side: Side
    moved_from: str | None = None
    has_equal_bytes: bool | None = None  # None if that is not known


def partner_in(
    matcher: Matcher, model: BaselineEntry, new: Side, settings: Settings
) -> Partner | None:
    """A model whose bytes are unchanged is its own old self, and so is counted once."""
    match = matcher.match(model, new.name, lambda old: _has_same_figures(old, new, settings))
    if match is None:
        return None
    is_equal = _has_equal_bytes(match.old, model)
    side = new if is_equal and isinstance(match.old, Member) else side_of(match.old, settings)
    return Partner(side, match.moved_from, is_equal)


def _has_equal_bytes(old: BaselineEntry, new: BaselineEntry) -> bool | None:
    sizes = size_of(old), size_of(new)
    if None not in sizes and sizes[0] != sizes[1]:
        return False
    before = sha256_of(old)
    after = before and sha256_of(new)
    return before == after if after else None


def _has_same_figures(model: BaselineEntry, new: Side, settings: Settings) -> bool:
    with suppress(TflopsError):
        old = side_of(model, settings)
        return set(old.signatures) <= set(new.signatures) and not any(
            moved_figures(
                before := old.counted(name, settings), counted_like(new, name, settings, before)
            )
            for name in old.signatures
        )
    return False


def moved_figures(old: Report | None, new: Report | None) -> tuple[FigureChange, ...]:
    """A figure that one side does not know may only not have been saved, unless it has no count."""
    found = []
    for figure in comparable_figures(*filter(None, (old, new))):
        a, b = (side.figure(figure.name) if side else UNKNOWN for side in (old, new))
        is_unsaved = old and new and UNKNOWN in (a, b) and old.complete == new.complete
        if a != b and not is_unsaved:
            found.append(FigureChange.between(figure.name, a, b))
    return tuple(found)


def change_of(old: Report | None, new: Report, partner: Partner | None) -> ModelChange:
    figures = moved_figures(old, new)
    if not (old and partner):
        return ModelChange(new.model, new.signature, "added", figures)
    traits = trait_changes(old, new)
    if partner.moved_from:
        return ModelChange(new.model, new.signature, "renamed", figures, partner.moved_from)
    has_changed = figures or traits or partner.has_equal_bytes is False
    change: Literal["changed", "unchanged"] = "changed" if has_changed else "unchanged"
    return ModelChange(new.model, new.signature, change, figures, traits=traits)


def removal(name: str, model: BaselineEntry, settings: Settings) -> ModelChange:
    """With the figures of its default signature, if that can be counted."""
    with suppress(TflopsError), faults_as_errors():
        side = side_of(model, settings)
        figures = moved_figures(side.counted(side.chosen(settings)[0], settings), None)
        return ModelChange(name, None, "removed", figures)
    return ModelChange(name, None, "removed")


def removed_signatures(old: Side, new: Side, settings: Settings) -> Iterator[ModelChange]:
    """A row for each signature that a model has lost, with its figures if it can be counted."""
    for name in old.signatures:
        if settings.signature in (None, name) and not partner_of(name, old, new):
            figures: tuple[FigureChange, ...] = ()
            with suppress(TflopsError), faults_as_errors():
                figures = moved_figures(old.counted(name, settings), None)
            yield ModelChange(new.name, name, "removed", figures)
