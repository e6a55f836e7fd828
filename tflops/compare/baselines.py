"""A baseline is a mapping from the place of each of today's files to the models that it had."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.text import shared_start
from tflops.base.urls import SEPARATOR, git_ref_in, without_secrets
from tflops.reading.data import Bytes
from tflops.results.notes import Note, note
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.saved.reports import report_in
from tflops.saved.scans import is_json, rows_in
from tflops.sources.checkout import Checkout, File
from tflops.sources.files import load
from tflops.sources.git import Repository, Revision, commit_of, work_tree_of
from tflops.sources.keys import (
    Key,
    absolute_key,
    address_of,
    are_nested,
    file_of,
    is_below,
    is_hosted,
    key_of,
)
from tflops.sources.members import Member, Source, open_source
from tflops.sources.paths import no_model_in, root_of
from tflops.sources.search import each_model, linked_in, members, shipped_in

BaselineEntry = Member | Report | list[ScanRow]  # one model, in the form that the baseline has it
Models = Mapping[Key, BaselineEntry]  # of one file, by their members' names; a plain model has none


class Today(NamedTuple):
    """The files that a baseline is laid over."""

    folders: Sequence[Key]  # where the patterns for the checked models start
    checkout: Checkout | None  # None if they are the rows of a scan
    listed: Collection[Key] = ()  # those that are hosted, or in that scan
    nearby: Sequence[Key] = ()  # the folders of the other budgets
    home: str = os.curdir  # the budget file's folder

    def has(self, file: Key) -> bool:
        if file in self.listed or not self.checkout or is_hosted(file):
            return file in self.listed
        return self.checkout.has(address_of(file))


class Baseline(NamedTuple):
    files: Collection[Key]  # each at the place where it would lie today
    models_in: Callable[[Key], Models]
    is_placed: bool = True  # if not, nothing shows that it is a baseline of these models
    only: Member | Report | None = None  # one model, which stands for every model
    repositories: Sequence[Repository] = ()
    notes: Sequence[Note] = ()


def open_baseline(source: Source | Report, today: Today) -> Baseline:
    if isinstance(source, Report):
        return _of_one(source)
    if (ref := git_ref_in(source)) is not None:
        return _of_a_revision(ref, today)
    if isinstance(source, str | os.PathLike) and root_of(pattern := os.fspath(source))[1]:
        return _of_a_folder(pattern, today)
    whole, wanted = open_source(source)
    with about(whole.name):
        if rows := rows_in(whole.data):
            return of_a_scan(rows, today)
        if is_json(whole.data):
            return _of_one(report_in(whole.data))
    found = list(members(whole, wanted))
    return _of_one(found[0]) if len(found) == 1 else _of_an_archive(whole.name, found, today)


def by_member(file: str, found: Iterable[Member]) -> dict[Key, Member]:
    return {key_of(f"file{each.name.removeprefix(file)}")[1:]: each for each in found}


def _of_one(model: Member | Report) -> Baseline:
    return Baseline((), lambda _: {}, only=model)


def _of_a_folder(pattern: str, today: Today) -> Baseline:
    """A folder or a glob. It keeps only names, so that one file at a time is in memory."""

    def opened(file: File) -> Models:
        return by_member(without_secrets(file.address), file.members())

    every = (today.checkout or Checkout()).expand(pattern)
    if not (found := [each for each in every if any(True for _ in each.members())]):
        raise no_model_in([pattern])
    if unread := next((each for each in found if each.error), None):
        # Its models would seem to be new.
        raise TflopsError(f"{without_secrets(unread.address)}: {unread.error}")
    depth = len(absolute_key(root_of(pattern)[0]))
    files = {absolute_key(each.address)[depth:]: partial(opened, each) for each in found}
    return _placed(files, today, is_a_scan=False)


def _of_an_archive(name: str, found: list[Member], today: Today) -> Baseline:
    """It stands for an archive of any name, or else for a folder."""
    whole, files = by_member(name, found), defaultdict[Key, dict[Key, BaselineEntry]](dict)
    for key, member in whole.items():
        files[key_of(key[0].removeprefix(SEPARATOR))][key[1:]] = member
    unpacked = _placed({file: its.copy for file, its in files.items()}, today, is_a_scan=False)

    def models_in(file: Key) -> Models:
        if file in unpacked.files and unpacked.is_placed:
            return unpacked.models_in(file)
        found = each_model(path := address_of(file), required=False)
        is_plain = all(each.name == path and isinstance(each.content, Bytes) for each in found)
        return {} if is_plain else whole

    return Baseline(unpacked.files if unpacked.is_placed else (), models_in, unpacked.is_placed)


def of_a_scan(rows: Iterable[ScanRow], today: Today) -> Baseline:
    project = absolute_key(work_tree_of(os.curdir) or os.curdir)
    files = defaultdict[Key, dict[Key, list[ScanRow]]](lambda: defaultdict(list))
    for row in rows:
        key = key_of(row.model)
        key = key[len(project) :] if is_below(key, project) and len(project) > 1 else key
        files[file_of(key)][key[len(file_of(key)) :]].append(row)
    return _placed({file: partial(dict, its) for file, its in files.items()}, today, is_a_scan=True)


def _placed(files: Mapping[Key, Callable[[], Models]], today: Today, is_a_scan: bool) -> Baseline:
    """Start the paths at the folder, at or above the checked ones, that has most of them today.

    If none has any, a scan was made of another folder. The folders that all its paths start with
    are then dropped, one by one.
    """
    top = tuple(shared_start(today.folders))
    shared = tuple(shared_start(key[:-1] for key in files)) if is_a_scan else ()
    roots = [top[:end] for end in range(len(top), 0, -1)]
    root, dropped, is_placed = top, len(shared), False
    for count in range(len(shared) + 1):
        is_as_written = is_a_scan and not count
        tried = [*roots, absolute_key(today.home), ()] if is_as_written else roots
        found = _root_among(tried, [key[count:] for key in files], shared[count:], today)
        if found is not None:
            root, dropped = found, count
            is_placed = are_nested(_joined(root, shared[count:]), top)
            break
    opened = {_joined(root, key[dropped:]): models for key, models in files.items()}
    return Baseline(opened, lambda file: opened[file]() if file in opened else {}, is_placed)


def _root_among(roots: list[Key], paths: list[Key], shared: Key, today: Today) -> Key | None:
    # Among relative paths, an absolute one stands for itself and says nothing of the root.
    paths = [path for path in paths if not _is_absolute(path)] or paths
    is_absolute = any(map(_is_absolute, paths))
    scores = {}
    for root in roots:
        # Another project's folder may well have the same files, and stands for the checked one.
        project = _joined(root, shared if is_absolute else shared[:1])
        if is_absolute == (not root) and any(
            are_nested(project, each) for each in (*today.folders, *today.nearby)
        ):
            has_its_folder = bool(shared) and today.has(_joined(root, shared))
            scores[root] = sum(today.has(_joined(root, path)) for path in paths) + has_its_folder
    best = [root for root, score in scores.items() if score == max(scores.values()) > 0]
    if len({_joined(root, paths[0]) for root in best}) > 1:
        raise TflopsError(
            f"it could stand for {address_of(best[0])} or {address_of(best[1])}; "
            "name the whole folder that it was made of, or use git:REF"
        )
    return best[0] if best else None


def _is_absolute(path: Key) -> bool:
    return path[0] == "" or path[0].endswith(":")


def _joined(root: Key, path: Key) -> Key:
    if path and _is_absolute(path):
        return path
    return key_of(address_of(root + path)) if ".." in path else root + path


def _of_a_revision(ref: str, today: Today) -> Baseline:
    name, checkout = f"git:{ref}", today.checkout or Checkout()
    commits = cache(partial(commit_of, ref=ref))
    revisions = cache(lambda repository: Revision(repository, commits(repository)[0]))

    def repository_of(folder: Key) -> Repository:
        if is_hosted(folder):
            raise TflopsError(f"{name} is for the files in a repository, and not for a URL")
        return checkout.outermost(address_of(folder) + "/", today.home, purpose=name)

    def models_in(file: Key) -> Models:
        repository, path = repository_of(file[:-1]), address_of(file)
        if not (blob := revisions(repository).blob_at(repository.inside(path) or "")):
            return {}
        data, old_name = None, f"{name}:{repository.inside(path)}"
        with suppress(OSError, TflopsError):  # it may be gone
            data = load(path)
        old = Member(old_name, data if data and blob.holds(data) else blob.load())
        # A file that is still there is opened only as a partner, so it may have any name.
        found = shipped_in(old) or (linked_in(old_name, old.data) if data else [])
        return by_member(old_name, found)

    local = {folder: repository_of(folder) for folder in today.folders if not is_hosted(folder)}
    places = dict.fromkeys((each, absolute_key(each.root), "") for each in local.values())
    for folder, repository in local.items():
        if not is_below(folder, absolute_key(repository.root)):  # a link leads into it
            inside = repository.inside(address_of(folder))
            places[repository, folder, f"{inside}/" if inside else ""] = None
    files = {
        (*folder, *path.removeprefix(start).split("/")): None
        for repository, folder, start in places
        for path in revisions(repository).paths()
        if path.startswith(start)
    }
    repositories = list(dict.fromkeys(local.values()))
    notes = [
        note("merge-base", baseline=name, commit=commit[:12])
        for commit, is_a_merge_base in map(commits, repositories)
        if is_a_merge_base
    ]
    return Baseline(files, models_in, repositories=repositories, notes=notes)
