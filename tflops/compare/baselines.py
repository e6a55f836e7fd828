"""Open a baseline: the earlier state of the models, which today's are compared with.

A baseline can be a git revision, a folder, a glob, an archive, a saved scan, a saved report or a
single model. Each is turned into the same form, a `Baseline`. That lists the earlier files under
the paths that they would have today, and opens the models in one file at a time.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.urls import SEPARATOR, git_ref_in, without_secrets
from tflops.compare.baseline_root import find_baseline_root
from tflops.compare.current_files import CurrentFiles
from tflops.compare.entries import BaselineEntry
from tflops.reading.data import Bytes
from tflops.results.notes import Note, note
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.saved.reports import report_in
from tflops.saved.scans import is_json, rows_in
from tflops.sources.checkout import Checkout, File
from tflops.sources.files import load
from tflops.sources.git import Repository, Revision, commit_of, work_tree_of
from tflops.sources.keys import Key, absolute_key, address_of, file_of, is_below, is_hosted, key_of
from tflops.sources.members import Member, Source, open_source
from tflops.sources.paths import no_model_in, root_of
from tflops.sources.search import each_model, linked_in, members, shipped_in

# The models in one file, by their names inside it. A plain model's name inside its file is ().
ModelsInFile = Mapping[Key, BaselineEntry]


class Baseline(NamedTuple):
    files: Collection[Key]  # each under the path that it would have today
    models_in: Callable[[Key], ModelsInFile]
    is_placed: bool = True  # False if nothing shows that it is a baseline of today's models
    single_model: Member | Report | None = None  # if it is one model, which stands for every model
    revisions: Sequence[Revision] = ()  # if it is in git, one for each repository
    notes: Sequence[Note] = ()


def open_baseline(source: Source | Report, current: CurrentFiles) -> Baseline:
    if isinstance(source, Report):
        return _baseline_of_one_model(source)
    if (ref := git_ref_in(source)) is not None:
        return _GitBaseline(ref, current).open()
    if is_folder_or_glob(source):
        return _baseline_of_folder(os.fspath(source), current)  # type: ignore[arg-type]
    file, wanted_member = open_source(source)
    with about(file.name):
        if rows := rows_in(file.data):
            return baseline_of_scan(rows, current)
        if is_json(file.data):
            return _baseline_of_one_model(report_in(file.data))
    found = list(members(file, wanted_member))
    if len(found) == 1:
        return _baseline_of_one_model(found[0])
    return _baseline_of_archive(file.name, found, current)


def is_folder_or_glob(source: Source | Report) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    _, is_searched = root_of(os.fspath(source))
    return is_searched


def by_name_in_file(file: str, found: Iterable[Member]) -> dict[Key, Member]:
    """Return a file's models by their names inside it, such as `("::assets/net.tflite",)`."""
    return {key_of(f"file{each.name.removeprefix(file)}")[1:]: each for each in found}


def _baseline_of_one_model(model: Member | Report) -> Baseline:
    return Baseline((), lambda _: {}, single_model=model)


def _baseline_of_folder(pattern: str, current: CurrentFiles) -> Baseline:
    """Open a folder or a glob. Only names are kept, so that one file at a time is in memory."""

    def open_file(file: File) -> ModelsInFile:
        return by_name_in_file(without_secrets(file.address), file.members())

    candidates = (current.checkout or Checkout()).expand(pattern)
    with_models = [file for file in candidates if any(True for _ in file.members())]
    if not with_models:
        raise no_model_in([pattern])
    for file in with_models:
        if file.error:  # its models would seem to be new
            raise TflopsError(f"{without_secrets(file.address)}: {file.error}")
    depth = len(absolute_key(root_of(pattern)[0]))
    openers = {absolute_key(each.address)[depth:]: partial(open_file, each) for each in with_models}
    return _placed_baseline(openers, current, is_a_scan=False)


def _baseline_of_archive(name: str, found: list[Member], current: CurrentFiles) -> Baseline:
    """Open an archive. It stands for an unpacked folder, or else for an archive of any name."""
    as_archive = by_name_in_file(name, found)
    files = defaultdict[Key, dict[Key, BaselineEntry]](dict)
    for key, member in as_archive.items():
        files[key_of(key[0].removeprefix(SEPARATOR))][key[1:]] = member
    openers = {file: models.copy for file, models in files.items()}
    as_folder = _placed_baseline(openers, current, is_a_scan=False)

    def models_in(file: Key) -> ModelsInFile:
        if as_folder.is_placed and file in as_folder.files:
            return as_folder.models_in(file)
        return {} if _is_a_plain_model(address_of(file)) else as_archive

    return Baseline(as_folder.files if as_folder.is_placed else (), models_in, as_folder.is_placed)


def _is_a_plain_model(path: str) -> bool:
    """Whether a file of today's is readable, and is not a container of models."""
    found = each_model(path, required=False)
    return all(each.name == path and isinstance(each.content, Bytes) for each in found)


def baseline_of_scan(rows: Iterable[ScanRow], current: CurrentFiles) -> Baseline:
    project = absolute_key(work_tree_of(os.curdir) or os.curdir)
    files = defaultdict[Key, dict[Key, list[ScanRow]]](lambda: defaultdict(list))
    for row in rows:
        key = key_of(row.model)
        if len(project) > 1 and is_below(key, project):  # make an absolute path relative
            key = key[len(project) :]
        file = file_of(key)
        files[file][key[len(file) :]].append(row)
    openers = {file: models.copy for file, models in files.items()}
    return _placed_baseline(openers, current, is_a_scan=True)


def _placed_baseline(
    openers: Mapping[Key, Callable[[], ModelsInFile]], current: CurrentFiles, *, is_a_scan: bool
) -> Baseline:
    """Make a baseline from a function that opens each file, by the file's relative path."""
    root = find_baseline_root(openers, current, is_a_scan=is_a_scan)
    by_current_path = {root.current_path(path): opener for path, opener in openers.items()}

    def models_in(file: Key) -> ModelsInFile:
        return by_current_path[file]() if file in by_current_path else {}

    return Baseline(by_current_path, models_in, root.is_confirmed)


class _GitBaseline:
    """The files of a git revision, in each repository that holds a checked folder."""

    def __init__(self, ref: str, current: CurrentFiles) -> None:
        self._ref = ref
        self._name = f"git:{ref}"
        self._current = current
        self._checkout = current.checkout or Checkout()
        self._revisions: dict[Repository, Revision] = {}
        self._notes: list[Note] = []

    def open(self) -> Baseline:
        local_folders = [folder for folder in self._current.folders if not is_hosted(folder)]
        repository_of = {folder: self._repository_of(folder) for folder in local_folders}
        repositories = list(dict.fromkeys(repository_of.values()))
        files: dict[Key, None] = {}
        for repository in repositories:
            files |= self._files_under(repository, absolute_key(repository.root), prefix="")
        for folder, repository in repository_of.items():
            if not is_below(folder, absolute_key(repository.root)):  # a link leads into it
                inside = repository.inside(address_of(folder))
                files |= self._files_under(repository, folder, f"{inside}/" if inside else "")
        revisions = list(map(self._revision, repositories))
        return Baseline(files, self._models_in, revisions=revisions, notes=tuple(self._notes))

    def _files_under(self, repository: Repository, folder: Key, prefix: str) -> dict[Key, None]:
        """List the revision's files that start with `prefix`, as if that prefix were `folder`."""
        paths = [path for path in self._revision(repository).paths() if path.startswith(prefix)]
        return dict.fromkeys((*folder, *path.removeprefix(prefix).split("/")) for path in paths)

    def _repository_of(self, folder: Key) -> Repository:
        if is_hosted(folder):
            raise TflopsError(f"{self._name} is for the files in a repository, and not for a URL")
        budget_folder = self._current.budget_folder
        return self._checkout.outermost(address_of(folder) + "/", budget_folder, self._name)

    def _revision(self, repository: Repository) -> Revision:
        if repository not in self._revisions:
            commit, is_a_merge_base = commit_of(repository, self._ref)
            if is_a_merge_base:
                self._notes.append(note("merge-base", baseline=self._name, commit=commit[:12]))
            self._revisions[repository] = Revision(repository, commit)
        return self._revisions[repository]

    def _models_in(self, file: Key) -> ModelsInFile:
        repository = self._repository_of(file[:-1])
        path = address_of(file)
        blob = self._revision(repository).blob_at(repository.inside(path) or "")
        if not blob:
            return {}
        current_data = None
        with suppress(OSError, TflopsError):  # the file may be gone
            current_data = load(path)
        # An unchanged file is read from the disk, so that Git LFS has nothing to fetch.
        data = current_data if current_data and blob.holds(current_data) else blob.load()
        name = f"{self._name}:{repository.inside(path)}"
        found = shipped_in(Member(name, data))
        if not found and current_data:  # a file that is being checked may have any name
            found = linked_in(name, data)
        return by_name_in_file(name, found)
