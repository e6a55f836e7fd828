"""What changed between two folders, saved scans or revisions, with a row for each model."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tflops.compare.baselines import Surroundings, open_baseline
from tflops.compare.models import FigureChange, ModelChange, change_of, former_of, removal
from tflops.compare.old_models import Old
from tflops.compare.pairing import counted_like, differences, partner_of
from tflops.compare.partners import Partners, Scope, scope_of
from tflops.compare.placement import Tree
from tflops.compare.sides import Side, Uncounted, open_side, side_of
from tflops.displayed import Displayed
from tflops.errors import TflopsError
from tflops.results.records import SCHEMA, plain
from tflops.results.report import Note, Report
from tflops.results.scan_row import ScanRow
from tflops.saved.scans import rows_in
from tflops.settings import Settings
from tflops.sources.keys import absolute_key, file_of
from tflops.sources.members import Source, open_source, split_address
from tflops.sources.paths import expand, no_model_in, root_of
from tflops.sources.search import main_model
from tflops.text import shared_start
from tflops.urls import git_ref_in, is_url, without_secrets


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
) -> tuple[Side, Side] | None:
    """Both sides if each is one model, and else None. `git:REF` takes the other side's path."""
    if git_ref_in(old) is not None and git_ref_in(new) is not None:
        raise TflopsError("one side must be a path, as in `tflops diff git:main models/`")
    if any(_is_searched(side) for side in (old, new) if git_ref_in(side) is None):
        return None
    if git_ref_in(new) is not None:
        sides = the_two_sides(new, old, settings)
        return sides and (sides[1], sides[0])
    if git_ref_in(old) is None:
        before, after = open_side(old, settings), open_side(new, settings)
        return (before, after) if before and after else None
    return _in_git_and_now(str(old), _path_of(new))


def _in_git_and_now(ref: str, path: str) -> tuple[Side, Side] | None:
    today = Tree(on_disk=True)
    try:
        model, _ = main_model(*open_source(path))
        after = side_of(model, Settings())
    except TflopsError:
        return None  # it is gone, or holds several; the rows say which
    partners = Partners(open_baseline(ref, Surroundings(today)), today)
    partner = partners.of(model, model.name, scope_of(path, today), lambda _: False)
    return partner and (side_of(partner.old, Settings()), after)


def diff_of_many(old: Source | Report, new: Source | Report, settings: Settings) -> FolderDiff:
    if git_ref_in(new) is not None or (
        _is_searched(old) and not _is_searched(new) and _scan_in(new)
    ):
        turned = diff_of_many(new, old, settings)  # only models on disk can be counted at will
        return FolderDiff(turned.new, turned.old, tuple(map(_inverse, turned.models)), turned.notes)
    today, scope, models = _the_new_side(path := _path_of(new), in_git=git_ref_in(old) is not None)
    partners = Partners(open_baseline(old, Surroundings(today)), today)
    rows, notes = list[ModelChange](), dict[Note, None]()
    if git_ref_in(old) is not None:
        partners.placements(scope)  # a wrong revision is one error, and not one for each model
    for name, model in models:
        try:
            for row, remarks in _rows(model, name, partners, scope, settings):
                rows.append(row)
                notes |= dict.fromkeys(remarks)
        except TflopsError as error:
            rows.append(
                ModelChange(name, None, "changed", error=str(error).removeprefix(f"{name}: "))
            )
    rows += [removal(name, model, settings) for name, model in partners.removed(scope, like=path)]
    if not rows:
        raise no_model_in([path])
    skips = [] if is_url(path) else [each.why_skipped() for each in expand([path])]
    notes |= {Note("skipped-firmware", why): None for why in skips if why}
    old_name = (
        old.model
        if isinstance(old, Report)
        else "<bytes>"
        if isinstance(old, bytes)
        else _path_of(old)
    )
    return FolderDiff(without_secrets(old_name), without_secrets(path), tuple(rows), tuple(notes))


def _the_new_side(path: str, *, in_git: bool) -> tuple[Tree, Scope, Iterator[tuple[str, Old]]]:
    if not in_git and not _is_searched(path) and (rows := _scan_in(path)):
        by_model = defaultdict[str, list[ScanRow]](list)
        for row in rows:
            by_model[row.model].append(row)
        files = [file_of(absolute_key(name)) for name in by_model]
        top = tuple(shared_start(file[:-1] for file in files))
        return Tree(files), Scope(top, True, lambda _: True), iter(by_model.items())
    today = Tree(on_disk=True)
    scope = scope_of(path, today)
    if in_git and not _is_searched(path) and not os.path.lexists(split_address(path)[0]):
        return today, scope._replace(file=None), iter(())  # it may have been removed
    return today, scope, ((each.name, each) for file in expand([path]) for each in file.members())


def _rows(
    model: Old, name: str, partners: Partners, scope: Scope, settings: Settings
) -> Iterator[tuple[ModelChange, list[Note]]]:
    if isinstance(model, list) and model[0].error:
        raise TflopsError(model[0].error)
    new = side_of(model, settings)
    former = former_of(model, new, partners, scope, settings)
    for signature in new.chosen(settings) if isinstance(new, Uncounted) else new.signatures:
        paired = partner_of(signature, new, former.side) if former else []
        old = former.side.counted(paired[0], settings) if former and paired else None
        now = (
            counted_like(new, signature, settings, old) if old else new.counted(signature, settings)
        )
        remarks = differences(old, now) if old else ()
        named = [replace(each, message=f"{name}: {each.message}") for each in remarks]
        yield change_of(old, now, former), named


def _inverse(row: ModelChange) -> ModelChange:
    figures = tuple(
        FigureChange(
            e.figure, e.new, e.old, e.change and -e.change, e.new_certainty, e.old_certainty
        )
        for e in row.figures
    )
    if row.old_model:
        row = replace(row, model=row.old_model, old_model=row.model)
    change: Any = {"added": "removed", "removed": "added"}.get(row.change, row.change)
    return replace(row, change=change, figures=figures)


def _is_searched(side: Source | Report) -> bool:
    return isinstance(side, str | os.PathLike) and root_of(os.fspath(side))[1]


def _scan_in(side: Source | Report) -> list[ScanRow] | None:
    whole = None if isinstance(side, Report) else open_source(side)[0]
    return rows_in(whole.data) if whole and not isinstance(whole.content, TflopsError) else None


def _path_of(side: Source | Report) -> str:
    if not isinstance(side, str | os.PathLike):
        raise TflopsError(
            "a folder, a scan or a revision is compared with a path, and not with bytes"
        )
    return os.fspath(side)
