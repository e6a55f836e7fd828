"""Open a baseline: one model or report, a folder, an archive, a saved scan or a revision."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from tflops.compare.old_models import Baseline, Models, Old, by_member
from tflops.compare.placement import Placement, Placer, Tree
from tflops.errors import TflopsError, about
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.saved.reports import is_json, report_in
from tflops.saved.scans import rows_in
from tflops.sources.folders import Candidate
from tflops.sources.keys import Key, absolute_key, address_of, file_of, key_of
from tflops.sources.members import Member, Source, open_source
from tflops.sources.paths import expand, is_folder, no_model_in
from tflops.sources.search import members
from tflops.urls import SEPARATOR, git_ref_in, is_url


class Surroundings(NamedTuple):
    """What tells where a baseline's paths lie."""

    today: Tree
    config: str | None = None  # the budget file
    is_checked: Callable[[Key], bool] = lambda _: False


class Lone(NamedTuple):
    """One model or report, which stands for every model."""

    model: Member | Report


class Listed:
    """A baseline whose files are known beforehand. Each is opened when it is asked for."""

    def __init__(
        self,
        files: Mapping[Key, Callable[[], Models]],
        around: Surroundings,
        folder: Key | None = None,
        saved_in: str = "",
    ) -> None:
        self._files = files
        homes = _homes(saved_in, around.config)
        self.placements = Placer(files, around.today, folder, homes, around.is_checked).placements

    def files(self, placement: Placement) -> Iterable[Key]:
        return self._files

    def models(self, placement: Placement, file: Key) -> Models:
        return self._files[file]() if file in self._files else {}


class Archive(Listed):
    """An archive as a baseline. It pairs with an archive of any name, or else with a folder."""

    def __init__(self, name: str, found: list[Member], around: Surroundings) -> None:
        self.members = by_member(name, found)
        files = defaultdict[Key, dict[Key, Old]](dict)
        for key, member in self.members.items():
            files[key_of(key[0].removeprefix(SEPARATOR))][key[1:]] = member
        super().__init__({file: its.copy for file, its in files.items()}, around)


def open_baseline(source: Source | Report, around: Surroundings) -> Baseline | Lone:
    if isinstance(source, Report):
        return Lone(source)
    if (ref := git_ref_in(source)) is not None:
        from tflops.compare.revisions import InGit

        return InGit(ref)
    if isinstance(source, str | os.PathLike) and is_folder(folder := os.fspath(source)):
        return _of_folder(folder, around)
    whole, wanted = open_source(source)
    with about(whole.name):
        if rows := rows_in(whole.data):
            return of_scan(rows, around, saved_in=whole.name)
        if is_json(whole.data):
            return Lone(report_in(whole.data))
    found = list(members(whole, wanted))
    return Lone(found[0]) if len(found) == 1 else Archive(whole.name, found, around)


def _of_folder(folder: str, around: Surroundings) -> Baseline:
    """A folder as a baseline. It keeps only names, so that one file at a time is in memory."""

    def opened(candidate: Candidate) -> Models:
        return by_member(candidate.name, candidate.members())

    candidates = [each for each in expand([folder]) if any(True for _ in each.members())]
    if not candidates:
        raise no_model_in([folder])
    if unread := next((each for each in candidates if each.error), None):
        raise TflopsError(f"{unread.name}: {unread.error}")  # its models would seem to be new
    files = {absolute_key(each.address): partial(opened, each) for each in candidates}
    return Listed(files, around, folder=absolute_key(folder))


def of_scan(rows: Iterable[ScanRow], around: Surroundings, saved_in: str) -> Baseline:
    files = defaultdict[Key, dict[Key, list[ScanRow]]](lambda: defaultdict(list))
    for row in rows:
        file = file_of(key := key_of(row.model))
        files[file][key[len(file) :]].append(row)
    return Listed({file: partial(dict, its) for file, its in files.items()}, around, None, saved_in)


def _homes(saved_in: str, config: str | None) -> list[Key]:
    """Where a scan may have been made: beside itself first, or up to the repository's root."""
    homes: dict[Key, None] = {}
    for start in (
        os.path.dirname(each) for each in (saved_in, config or "", "") if not is_url(each)
    ):
        folder = absolute_key(start)
        while folder:
            homes[folder] = None
            is_root = os.path.lexists(address_of((*folder, ".git")))
            folder = () if is_root else folder[:-1]
    return list(homes)
