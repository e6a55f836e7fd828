"""How one model has changed since a baseline. Each `ModelChange` is a row of a diff or a check."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.compare.changes import TraitChange, comparable_figures, trait_changes
from tflops.compare.entries import BaselineEntry, sha256_of, size_of
from tflops.compare.matching import BaselineMatcher
from tflops.compare.same_settings import report_to_match
from tflops.compare.sides import Side, matching_signatures, side_of
from tflops.results.certainty import UNKNOWN, Certainty, Reading
from tflops.results.report import Report
from tflops.results.settings import Settings
from tflops.sources.members import Member

ChangeKind = Literal["added", "removed", "renamed", "changed", "unchanged"]


@dataclass(frozen=True, slots=True)
class FigureChange:
    """A figure that has changed. An added model has no `old`, and a removed one no `new`.

    Attributes:
        figure: The figure's name.
        old: The old figure, if it is exact.
        new: The new figure, if it is exact.
        change: The new figure minus the old one.
        old_certainty: The certainty of the old figure.
        new_certainty: The certainty of the new figure.
        old_at_least: The lower bound of an old figure that is not exact.
        new_at_least: The lower bound of a new figure that is not exact.
    """

    figure: str
    old: int | None
    new: int | None
    change: int | None
    old_certainty: Certainty
    new_certainty: Certainty
    old_at_least: int | None = None
    new_at_least: int | None = None

    @classmethod
    def between(cls, figure: str, old: Reading, new: Reading) -> "FigureChange":
        return cls(
            figure=figure,
            old=old.value,
            new=new.value,
            change=None if old.value is None or new.value is None else new.value - old.value,
            old_certainty=old.certainty,
            new_certainty=new.certainty,
            old_at_least=old.at_least,
            new_at_least=new.at_least,
        )

    @property
    def readings(self) -> tuple[Reading, Reading]:
        """The old and the new figure, each with its lower bound."""
        return Reading(self.old, self.old_at_least), Reading(self.new, self.new_at_least)


@dataclass(frozen=True, slots=True)
class ModelChange:
    """What became of one signature of one model.

    Attributes:
        model: The model's path.
        signature: The signature's key.
        change: `added`, `removed`, `renamed`, `changed` or `unchanged`.
        figures: The figures that differ.
        old_model: The path of the model that it was renamed from, or that it replaces.
        error: Why it could not be compared.
        traits: The changes in how it computes, and in what it needs in order to run.
    """

    model: str
    signature: str | None
    change: ChangeKind
    figures: tuple[FigureChange, ...] = ()
    old_model: str | None = None
    error: str | None = None
    traits: tuple[TraitChange, ...] = ()

    @property
    def title(self) -> str:
        if self.change == "removed" and self.signature:  # or the whole model would seem gone
            return f"{self.model} ({self.signature})"
        return title_of(self.model, self.signature)


def title_of(model: str, signature: str | None) -> str:
    """Return a model's name, followed by the signature's unless that is the default one."""
    return model if signature in (None, DEFAULT_SIGNATURE) else f"{model} ({signature})"


class PreviousVersion(NamedTuple):
    """A model as the baseline has it, ready to be counted."""

    side: Side
    moved_from: str | None = None
    has_equal_bytes: bool | None = None  # None if that is not known


def find_previous_version(
    matcher: BaselineMatcher, model: BaselineEntry, new: Side, settings: Settings
) -> PreviousVersion | None:
    """Return a model's previous version, or None if the model is new."""
    match = matcher.match(model, new.name, lambda old: _has_same_figures(old, new, settings))
    if match is None:
        return None
    has_equal_bytes = _has_equal_bytes(match.old, model)
    if has_equal_bytes and isinstance(match.old, Member):  # so it need be counted only once
        return PreviousVersion(new, match.moved_from, has_equal_bytes)
    return PreviousVersion(side_of(match.old, settings), match.moved_from, has_equal_bytes)


def _has_equal_bytes(old: BaselineEntry, new: BaselineEntry) -> bool | None:
    old_size, new_size = size_of(old), size_of(new)
    if old_size is not None and new_size is not None and old_size != new_size:
        return False
    old_digest = sha256_of(old)
    if not old_digest:
        return None
    new_digest = sha256_of(new)
    return old_digest == new_digest if new_digest else None


def _has_same_figures(model: BaselineEntry, new: Side, settings: Settings) -> bool:
    """Whether each signature of an old model is still there, with the same figures."""
    try:
        old = side_of(model, settings)
        if not set(old.signatures) <= set(new.signatures):
            return False
        for name in old.signatures:
            before = old.report(name, settings)
            if changed_figures(before, report_to_match(new, name, settings, before)):
                return False
    except TflopsError:
        return False
    return True


def changed_figures(old: Report | None, new: Report | None) -> tuple[FigureChange, ...]:
    """Return the figures that differ. With only one report, that is every figure that it knows."""
    found = []
    for figure in comparable_figures(*filter(None, (old, new))):
        before = old.figure(figure.name) if old else UNKNOWN
        after = new.figure(figure.name) if new else UNKNOWN
        # If one side lacks a figure though both are equally complete, it only was not saved.
        was_not_saved = old and new and UNKNOWN in (before, after) and old.complete == new.complete
        if before != after and not was_not_saved:
            found.append(FigureChange.between(figure.name, before, after))
    return tuple(found)


def change_of(old: Report | None, new: Report, previous: PreviousVersion | None) -> ModelChange:
    """Return the row for a signature that exists today."""
    figures = changed_figures(old, new)
    if not (old and previous):
        return ModelChange(new.model, new.signature, "added", figures)
    traits = trait_changes(old, new)
    if old_name := previous.moved_from:
        return ModelChange(new.model, new.signature, "renamed", figures, old_name, traits=traits)
    if figures or traits or previous.has_equal_bytes is False:
        return ModelChange(new.model, new.signature, "changed", figures, traits=traits)
    return ModelChange(new.model, new.signature, "unchanged")


def removed_model(name: str, model: BaselineEntry, settings: Settings) -> ModelChange:
    """Return the row for a model that is gone, with the figures of its default signature."""
    figures: tuple[FigureChange, ...] = ()
    with suppress(TflopsError), faults_as_errors():
        side = side_of(model, settings)
        figures = changed_figures(
            side.report(side.selected_signatures(settings)[0], settings), None
        )
    return ModelChange(name, None, "removed", figures)


def removed_signatures(old: Side, new: Side, settings: Settings) -> Iterator[ModelChange]:
    """Yield a row for each signature that a model has lost, with its figures if they are known."""
    for name in old.signatures:
        if settings.signature in (None, name) and not matching_signatures(name, old, new):
            figures: tuple[FigureChange, ...] = ()
            with suppress(TflopsError), faults_as_errors():
                figures = changed_figures(old.report(name, settings), None)
            yield ModelChange(new.name, name, "removed", figures)
