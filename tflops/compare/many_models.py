"""What changed between two folders, saved scans or git revisions, with a row for each model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.urls import git_ref_in, is_url, without_secrets
from tflops.compare.baselines import is_folder_or_glob, open_baseline
from tflops.compare.changes import TraitChange
from tflops.compare.current_files import CurrentFiles
from tflops.compare.entries import BaselineEntry
from tflops.compare.matching import BaselineMatcher
from tflops.compare.models import (
    ChangeKind,
    FigureChange,
    ModelChange,
    change_of,
    find_previous_version,
    removed_model,
    removed_signatures,
)
from tflops.compare.same_settings import notes_on_differences, report_to_match
from tflops.compare.sides import Side, matching_signatures, open_side, side_of
from tflops.results.notes import Note
from tflops.results.records import SCHEMA, Displayed, plain
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.saved.scans import rows_in
from tflops.sources.checkout import Checkout
from tflops.sources.keys import absolute_key, file_of, relative_unless_absolute
from tflops.sources.members import Source, open_source, split_address
from tflops.sources.paths import any_of, matcher, no_model_in, root_of
from tflops.sources.search import main_model

_OPPOSITES: dict[ChangeKind, ChangeKind] = {"added": "removed", "removed": "added"}


@dataclass(frozen=True, slots=True)
class FolderDiff(Displayed):
    """A row for each model and signature on either side.

    Attributes:
        schema: The version of this format.
        old: The old side's path.
        new: The new side's path.
        models: What became of each model and signature.
        notes: How the counts differ, and what they lack.
    """

    old: str
    new: str
    models: tuple[ModelChange, ...]
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        changed = sum(each.change != "unchanged" for each in self.models)
        return f"FolderDiff({self.old!r}, {self.new!r}, {changed} of {len(self.models)} changed)"

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops diff --format json` prints."""
        return {"schema": SCHEMA, **plain(self)}


class TwoSides(NamedTuple):
    old: Side
    new: Side
    notes: Iterable[Note] = ()


def open_if_single_models(
    old: Source | Report, new: Source | Report, settings: Settings
) -> TwoSides | None:
    """Open both sides if each is one model, and return None if either may hold several.

    `git:REF` stands for the other side's path in that revision.
    """
    is_old_in_git, is_new_in_git = git_ref_in(old) is not None, git_ref_in(new) is not None
    if is_old_in_git and is_new_in_git:
        raise TflopsError("one side must be a path, as in `tflops diff git:main models/`")
    if is_new_in_git:
        swapped = open_if_single_models(new, old, settings)
        return swapped and TwoSides(swapped.new, swapped.old, swapped.notes)
    if is_folder_or_glob(new):
        return None
    if is_old_in_git:
        return _open_with_its_revision(old, new, settings)
    if is_folder_or_glob(old):
        return None
    before, after = open_side(old, settings), open_side(new, settings)
    return TwoSides(before, after) if before and after else None


def _open_with_its_revision(
    revision: Source | Report, new: Source | Report, settings: Settings
) -> TwoSides | None:
    try:
        path = _path_of(new)
        model, _ = main_model(*open_source(path))
        after = side_of(model, settings)
    except TflopsError:
        return None  # the file is gone, or holds several models, and the rows will say which
    current = CurrentFiles([absolute_key(root_of(path)[0])], Checkout())
    baseline = open_baseline(revision, current)
    match = BaselineMatcher(baseline, current).match(model, model.name, lambda _: False)
    return match and TwoSides(side_of(match.old, settings), after, baseline.notes)


def diff_of_many(old: Source | Report, new: Source | Report, settings: Settings) -> FolderDiff:
    """Compare two collections of models."""
    if _must_be_swapped(old, new):
        swapped = diff_of_many(new, old, settings)
        rows = tuple(map(_reversed, swapped.models))
        return FolderDiff(swapped.new, swapped.old, rows, swapped.notes)

    path = _path_of(new)
    new_side = _open_new_side(path, is_old_in_git=git_ref_in(old) is not None)
    baseline = BaselineMatcher(open_baseline(old, new_side.files), new_side.files)
    changes: list[ModelChange] = []
    notes = list(baseline.baseline.notes)
    for name, model in new_side.models:
        try:
            with faults_as_errors():
                for change, its_notes in _changes_of_model(model, name, baseline, settings):
                    changes.append(change)
                    notes += its_notes
        except TflopsError as error:
            why = str(error).removeprefix(f"{name}: ")
            changes.append(ModelChange(name, None, "changed", error=why))

    # The models of a file that cannot be read are unknown, and not gone.
    is_unread = any_of(change.model for change in changes if change.error)
    removed = baseline.removed_models(lambda name: new_side.covers(name) and not is_unread(name))
    changes += [
        removed_model(relative_unless_absolute(path, name), model, settings)
        for name, model in removed
    ]
    if not changes:
        raise no_model_in([path])
    distinct_notes = tuple(dict.fromkeys(notes))
    return FolderDiff(_name_of(old), without_secrets(path), tuple(changes), distinct_notes)


def _must_be_swapped(old: Source | Report, new: Source | Report) -> bool:
    """Whether the models on disk are on the old side.

    Only models on disk can be counted to match the other side, so they are always taken as new.
    """
    if git_ref_in(new) is not None:
        return True
    return is_folder_or_glob(old) and not is_folder_or_glob(new) and bool(_saved_scan_in(new))


class _NewSide(NamedTuple):
    files: CurrentFiles
    covers: Callable[[str], bool]  # whether a model at this path would be among them
    models: Iterable[tuple[str, BaselineEntry]]  # each with its path


def _open_new_side(path: str, *, is_old_in_git: bool) -> _NewSide:
    is_one_file = not is_folder_or_glob(path)
    if is_one_file and not is_old_in_git and (rows := _saved_scan_in(path)):
        return _new_side_of_scan(rows)
    checkout = Checkout()
    files = checkout.expand(path)
    if is_one_file and is_old_in_git:  # it is no mistake if the file has been removed
        files = [each for each in files if checkout.has(split_address(each.address)[0])]
    hosted = {file_of(absolute_key(each.address)) for each in files if is_url(each.address)}
    current = CurrentFiles([absolute_key(root_of(path)[0])], checkout, hosted)
    models = ((member.name, member) for file in files for member in file.members())
    return _NewSide(current, matcher(path), models)


def _new_side_of_scan(rows: list[ScanRow]) -> _NewSide:
    by_model = defaultdict[str, list[ScanRow]](list)
    for row in rows:
        by_model[row.model].append(row)
    files = {file_of(absolute_key(name)) for name in by_model}
    current = CurrentFiles([file[:-1] for file in files], None, files)
    return _NewSide(current, lambda _: True, by_model.items())


def _changes_of_model(
    model: BaselineEntry, name: str, baseline: BaselineMatcher, settings: Settings
) -> Iterator[tuple[ModelChange, list[Note]]]:
    """Yield a row for each signature that a model has or had, with the notes on that row."""
    if isinstance(model, list) and model[0].error:
        raise TflopsError(model[0].error)
    new = side_of(model, settings)
    previous = find_previous_version(baseline, model, new, settings)
    for signature in new.selected_signatures(settings):
        counterparts = matching_signatures(signature, new, previous.side) if previous else []
        if not (previous and counterparts):
            yield change_of(None, new.report(signature, settings), previous), []
            continue
        before = previous.side.report(counterparts[0], settings)
        after = report_to_match(new, signature, settings, before)
        notes = notes_on_differences(before, after)
        named_notes = [replace(each, message=f"{name}: {each.message}") for each in notes]
        yield change_of(before, after, previous), named_notes
    if previous:
        for change in removed_signatures(previous.side, new, settings):
            yield change, []


def _reversed(change: ModelChange) -> ModelChange:
    """Return the same change as it looks from the new side to the old."""
    figures = []
    for each in change.figures:
        old, new = each.readings
        figures.append(FigureChange.between(each.figure, old=new, new=old))
    traits = tuple(TraitChange(each.name, old=each.new, new=each.old) for each in change.traits)
    if change.old_model:
        change = replace(change, model=change.old_model, old_model=change.model)
    kind = _OPPOSITES.get(change.change, change.change)
    return replace(change, change=kind, figures=tuple(figures), traits=traits)


def _saved_scan_in(side: Source | Report) -> list[ScanRow] | None:
    if isinstance(side, Report):
        return None
    file, _ = open_source(side)
    return None if isinstance(file.content, TflopsError) else rows_in(file.data)


def _name_of(side: Source | Report) -> str:
    if isinstance(side, Report):
        return side.model
    return without_secrets(os.fspath(side)) if isinstance(side, str | os.PathLike) else "<bytes>"


def _path_of(side: Source | Report) -> str:
    if not isinstance(side, str | os.PathLike):
        raise TflopsError(
            "a folder, a scan or a revision is compared with a path, and not with bytes"
        )
    return os.fspath(side)
