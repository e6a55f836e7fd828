"""What changed between two folders, saved scans or revisions, with a row for each model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.urls import git_ref_in, is_url, without_secrets
from tflops.compare.baselines import BaselineEntry, Today, open_baseline
from tflops.compare.changes import TraitChange
from tflops.compare.matching import Matcher
from tflops.compare.models import (
    FigureChange,
    ModelChange,
    change_of,
    partner_in,
    removal,
    removed_signatures,
)
from tflops.compare.sides import Side, counted_like, differences, open_side, partner_of, side_of
from tflops.results.notes import Note
from tflops.results.records import SCHEMA, Displayed, plain
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.saved.scans import rows_in
from tflops.sources.checkout import Checkout
from tflops.sources.keys import absolute_key, file_of, spelt_like
from tflops.sources.members import Source, open_source, split_address
from tflops.sources.paths import any_of, matcher, no_model_in, root_of
from tflops.sources.search import main_model


@dataclass(frozen=True, slots=True)
class FolderDiff(Displayed):
    """A row for each model and signature on either side."""

    old: str
    new: str
    models: tuple[ModelChange, ...]
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        changed = sum(each.change != "unchanged" for each in self.models)
        return f"FolderDiff({self.old!r}, {self.new!r}, {changed} of {len(self.models)} changed)"

    def to_dict(self) -> dict[str, Any]:
        """What `tflops diff --format json` prints."""
        return {"schema": SCHEMA, **plain(self)}


def the_two_sides(
    old: Source | Report, new: Source | Report, settings: Settings
) -> tuple[Side, Side, Iterable[Note]] | None:
    """Both sides if each is one model, and else None. `git:REF` takes the other side's path."""
    if git_ref_in(old) is not None and git_ref_in(new) is not None:
        raise TflopsError("one side must be a path, as in `tflops diff git:main models/`")
    if any(_is_searched(side) for side in (old, new) if git_ref_in(side) is None):
        return None
    if git_ref_in(new) is not None:
        sides = the_two_sides(new, old, settings)
        return sides and (sides[1], sides[0], sides[2])
    if git_ref_in(old) is None:
        before, after = open_side(old, settings), open_side(new, settings)
        return (before, after, ()) if before and after else None
    try:
        model, _ = main_model(*open_source(path := _path_of(new)))
        after = side_of(model, settings)
    except TflopsError:
        return None  # it is gone, or holds several; the rows say which
    today = Today([absolute_key(root_of(path)[0])], Checkout())
    baseline = open_baseline(old, today)
    match = Matcher(baseline, today).match(model, model.name, lambda _: False)
    return match and (side_of(match.old, settings), after, baseline.notes)


def diff_of_many(old: Source | Report, new: Source | Report, settings: Settings) -> FolderDiff:
    if git_ref_in(new) is not None or (
        _is_searched(old) and not _is_searched(new) and _scan_in(new)
    ):
        turned = diff_of_many(new, old, settings)  # only models on disk can be counted at will
        return FolderDiff(turned.new, turned.old, tuple(map(_inverse, turned.models)), turned.notes)
    today, covers, models = _new_side(path := _path_of(new), in_git=git_ref_in(old) is not None)
    pairs = Matcher(open_baseline(old, today), today)
    rows, notes = list[ModelChange](), dict.fromkeys(pairs.baseline.notes)
    for name, model in models:
        try:
            with faults_as_errors():
                for row, remarks in _rows(model, name, pairs, settings):
                    rows.append(row)
                    notes |= dict.fromkeys(remarks)
        except TflopsError as error:
            why = str(error).removeprefix(f"{name}: ")
            rows.append(ModelChange(name, None, "changed", error=why))
    is_unread = any_of(row.model for row in rows if row.error)
    for name, model in pairs.lost(lambda each: covers(each) and not is_unread(each)):
        rows.append(removal(spelt_like(path, name), model, settings))
    if not rows:
        raise no_model_in([path])
    return FolderDiff(_name_of(old), without_secrets(path), tuple(rows), tuple(notes))


def _new_side(
    path: str, *, in_git: bool
) -> tuple[Today, Callable[[str], bool], Iterable[tuple[str, BaselineEntry]]]:
    """Where today's models are, which old ones they could have been, and the models."""
    if not in_git and not _is_searched(path) and (rows := _scan_in(path)):
        by_model = defaultdict[str, list[ScanRow]](list)
        for row in rows:
            by_model[row.model].append(row)
        listed = {file_of(absolute_key(name)) for name in by_model}
        return Today([file[:-1] for file in listed], None, listed), lambda _: True, by_model.items()
    files = (checkout := Checkout()).expand(path)
    if in_git and not _is_searched(path):  # it may have been removed
        files = [each for each in files if checkout.has(split_address(each.address)[0])]
    hosted = {file_of(absolute_key(each.address)) for each in files if is_url(each.address)}
    today = Today([absolute_key(root_of(path)[0])], checkout, hosted)
    return today, matcher(path), ((each.name, each) for file in files for each in file.members())


def _rows(
    model: BaselineEntry, name: str, pairs: Matcher, settings: Settings
) -> Iterator[tuple[ModelChange, list[Note]]]:
    if isinstance(model, list) and model[0].error:
        raise TflopsError(model[0].error)
    new = side_of(model, settings)
    partner = partner_in(pairs, model, new, settings)
    for signature in new.chosen(settings):
        paired = partner_of(signature, new, partner.side) if partner else []
        old = partner.side.counted(paired[0], settings) if partner and paired else None
        now = (
            counted_like(new, signature, settings, old) if old else new.counted(signature, settings)
        )
        remarks = differences(old, now) if old else ()
        named = [replace(each, message=f"{name}: {each.message}") for each in remarks]
        yield change_of(old, now, partner), named
    if partner:
        yield from ((row, []) for row in removed_signatures(partner.side, new, settings))


def _inverse(row: ModelChange) -> ModelChange:
    figures = tuple(FigureChange.between(e.figure, *reversed(e.readings)) for e in row.figures)
    traits = tuple(TraitChange(each.name, each.new, each.old) for each in row.traits)
    if row.old_model:
        row = replace(row, model=row.old_model, old_model=row.model)
    change: Any = {"added": "removed", "removed": "added"}.get(row.change, row.change)
    return replace(row, change=change, figures=figures, traits=traits)


def _is_searched(side: Source | Report) -> bool:
    return isinstance(side, str | os.PathLike) and root_of(os.fspath(side))[1]


def _scan_in(side: Source | Report) -> list[ScanRow] | None:
    whole = None if isinstance(side, Report) else open_source(side)[0]
    return rows_in(whole.data) if whole and not isinstance(whole.content, TflopsError) else None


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
