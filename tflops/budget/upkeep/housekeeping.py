"""Bring a budget file in line with the models that exist, and loosen no limit.

1. Find the models that are gone, and those that have no budget of their own.
2. Pair them. A model that was renamed or replaced hands its budget on.
3. Remove the budgets of the other models that are gone.
4. Give each of the other new models a budget, as `init` would.
"""

import os
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.urls import is_url
from tflops.budget.config import key_for
from tflops.budget.coverage import Coverage
from tflops.budget.drafts import FOR_NEW_MODELS, draft_for, entry_lines
from tflops.budget.keywords import KEYS, budget_from
from tflops.budget.limits import TOTAL_SIZE
from tflops.budget.upkeep.document import BudgetDocument, Section
from tflops.budget.upkeep.history import History
from tflops.budget.upkeep.limits import lower_limits, split_off, take_out_total
from tflops.compare.successors import folder_of, predecessors
from tflops.sources.keys import Key, absolute_key, file_of, relative
from tflops.sources.members import Member, split_address
from tflops.sources.paths import any_of, is_glob, matcher, root_of
from tflops.sources.search import each_model
from tflops.sources.shipped import models_in_project, project_files
from tflops.sources.sniff import may_hold_a_model


class Chore(NamedTuple):
    """One way in which the budget file was out of date."""

    model: str  # its path today, or its old path if it is gone
    finding: str  # such as "a.tflite was renamed to b.tflite"
    remedy: str | None  # what was done about it, or None if nothing could be
    is_a_guess: bool = False  # git never had the old path, so that may only be mistyped
    must_be_named: bool = False  # `update` would not find it by itself


class _Gone(NamedTuple):
    """The models that no longer exist, by how the budget file refers to them."""

    named: list[str]  # in a `path`
    in_folders: list[str]  # only through a folder or a glob
    excluded: set[str]  # only in an `exclude`


class Housekeeper:
    """Edits one document. `chores` lists what was found and done."""

    def __init__(self, document: BudgetDocument) -> None:
        self._document = document
        self._coverage = Coverage([], document.entries, document.path, {})
        self._history = History(document.path)
        self._is_excluded = any_of(self._coverage.excluded)
        self._own_paths = {
            absolute_key(pattern) for entry in document.entries for pattern in entry.patterns
        }
        # The archives and source files whose models have budgets one by one.
        self._containers = {file_of(key) for key in self._own_paths if file_of(key) != key}
        self._section_of = dict(zip(self._coverage.budgets, document.sections, strict=True))
        self.chores: list[Chore] = []

    def run(self, also_new: Collection[str] = ()) -> list[Chore]:
        """Do the housekeeping.

        `also_new` are models that must get a budget, even if they have been here for long. If there
        are any, and git cannot tell which others are new, then no other gets one.
        """
        lost = [each for each in self._coverage.lost_paths if not self._history.is_ignored(each)]
        finds_new_models = not also_new or self._history.at_creation is not None
        present = self._models_without_own_budget(bool(lost)) if lost or finds_new_models else {}
        heirs = self._hand_budgets_on(lost, present)
        for name in dict.fromkeys([*present, *also_new]):
            if name not in heirs:
                is_found = finds_new_models and name in present
                self._give_a_budget_if_new(name, is_found, is_forced=name in also_new)
        return self.chores

    # Finding

    def _models_without_own_budget(self, has_lost_paths: bool) -> dict[str, None]:
        history = self._history
        folder = self._coverage.project_folder
        baselines = (entry.keywords.get("baseline") for entry in self._document.entries)
        is_a_baseline = any_of({each for each in baselines if isinstance(each, str)})

        def is_worth_opening(file: str) -> bool:
            if (
                absolute_key(file) in self._own_paths
                or is_a_baseline(file)
                or self._is_untracked(file)
            ):
                return False
            is_old = all(
                history.is_in(e, file) for e in (history.at_creation, history.at_last_edit)
            )
            return has_lost_paths or not is_old or absolute_key(file) in self._containers

        files = list(filter(is_worth_opening, project_files(folder)))
        names = (member.name for member in models_in_project(folder, files))
        return {name: None for name in names if absolute_key(name) not in self._own_paths}

    def _is_untracked(self, file: str) -> bool:
        wants_tracked = self._document.shared.get("tracked", False)
        return bool(wants_tracked) and not self._coverage.is_tracked(file)

    def _sections_covering(self, name: str) -> list[Section]:
        return [self._section_of[each] for each in self._coverage.budgets_for(name)]

    def _is_uncovered(self, name: str) -> bool:
        """Whether a model has no budget, or only the one that `init` writes for new models."""
        if sections := self._sections_covering(name):
            return all(map(_is_for_new_models, sections))
        return not self._is_excluded(name)

    def _gone_from_folders(self) -> Iterator[str]:
        """Yield the files that folders and globs have lost since the budget file's last edit."""
        for file in filter(may_hold_a_model, self._history.files_at_last_edit()):
            if absolute_key(file) in self._own_paths or self._coverage.has_file(file):
                continue
            if any(scoped.covers(file) for scoped in self._coverage.budgets):
                yield file

    def _names_one_model(self, pattern: str) -> bool:
        file, member = split_address(pattern)
        if is_glob(file):
            return False
        return bool(member or may_hold_a_model(file) or self._history.last_version(file))

    # Models that are gone

    def _hand_budgets_on(self, lost: list[str], present: Collection[str]) -> set[str]:
        """Move or remove the budgets of the models that are gone. Return those that got one."""
        gone = self._find_gone(lost)
        gone_files = {_file_of(each) for each in (*gone.named, *gone.in_folders, *gone.excluded)}
        same_bytes = self._history.same_bytes(gone_files, dict.fromkeys(map(_file_of, present)))
        renames = (self._history.renames() if gone_files else {}) | same_bytes
        still_excluded = {new: old for new, old in same_bytes.items() if old in gone.excluded}
        candidates = [name for name in present if _file_of(name) not in still_excluded]
        successors = self._find_successors(gone, candidates, same_bytes, renames)

        new_paths: dict[Key, list[str]] = {}
        for old in gone.named:
            new_paths[absolute_key(old)] = successors.get(old, [])
            self._report_gone(old, successors.get(old, []), renames)
        for pattern in lost:
            if absolute_key(pattern) not in new_paths:
                new_paths |= self._follow_folder(pattern, successors)
        is_followed = any_of(path for paths in new_paths.values() for path in paths)
        for old, names in successors.items():
            for new in names:
                if not is_followed(new):
                    self._follow_out_of_a_folder(old, new, renames)
        for new, old in still_excluded.items():
            new_paths[absolute_key(old)] = [new]
            self.chores.append(Chore(new, f"{old} was renamed to {new}", "it stays excluded"))
        self._document.replace_paths(new_paths)

        for name in (new for old in gone.named for new in successors.get(old, [])):
            for section in filter(_is_for_new_models, self._sections_covering(name)):
                self._document.exclude(section, name)
        heirs = {chore.model for chore in self.chores} | set(filter(is_followed, present))
        return heirs | set(present).difference(candidates)

    def _find_gone(self, lost: list[str]) -> _Gone:
        named = [relative(each) for each in lost if self._names_one_model(each)]
        in_folders = list(self._gone_from_folders())
        excluded = {
            relative(each)
            for each in self._coverage.excluded
            if not (is_url(each) or is_glob(each) or self._coverage.has_file(each))
        }
        return _Gone(named, in_folders, excluded.difference(named, in_folders))

    def _find_successors(
        self, gone: _Gone, present: list[str], same_bytes: dict[str, str], renames: dict[str, str]
    ) -> dict[str, list[str]]:
        """Return the models that take the place of each gone one, for those that have any."""

        def may_inherit(name: str) -> bool:
            if _file_of(name) in renames or self._is_uncovered(name):
                return True
            last_edit = self._history.at_last_edit
            is_new = last_edit is not None and not self._history.is_in(last_edit, name)
            return is_new and not self._is_excluded(name)

        # Git knows only files. Assume that a renamed archive held the models that it holds now.
        in_archives = [
            renames[file] + name.removeprefix(file)
            for name in present
            if (file := _file_of(name)) != name and renames.get(file) in gone.in_folders
        ]
        removed = [*gone.named, *gone.in_folders, *in_archives]
        successors: dict[str, list[str]] = {}
        pairs = predecessors(removed, filter(may_inherit, present), same_bytes, renames)
        for new, old in pairs.items():
            successors.setdefault(old, []).append(new)
        return successors

    def _report_gone(self, old: str, successors: list[str], renames: dict[str, str]) -> None:
        is_a_guess = self._history.last_version(old) is None
        if not successors:
            finding = f"{old} does not exist" if is_a_guess else f"{old} was deleted"
            self.chores.append(Chore(old, finding, "its budget is removed", is_a_guess))
        for new in successors:
            if renames.get(_file_of(new)) == _file_of(old):
                self.chores.append(Chore(new, f"{old} was renamed to {new}", "it keeps its budget"))
            else:
                finding = f"{old} was replaced by {new}"
                self.chores.append(Chore(new, finding, "it inherits the limits", is_a_guess))

    def _follow_folder(
        self, pattern: str, successors: dict[str, list[str]]
    ) -> dict[Key, list[str]]:
        """Return what replaces a folder or a glob that has lost all its models."""
        is_in_it = matcher(pattern)
        earlier_files = list(self._history.files_at_last_edit())
        if not any(map(is_in_it, earlier_files)):
            self.chores.append(Chore(pattern, f"no model matches {pattern}", None, True))
            return {}
        top = relative(root_of(pattern)[0] or os.curdir) if is_glob(pattern) else relative(pattern)
        moves = [
            (old.removeprefix(top), new)
            for old, names in successors.items()
            for new in names
            if is_in_it(old)
        ]
        new_tops = {new.removesuffix(rest) if new.endswith(rest) else None for rest, new in moves}
        new_top = new_tops.pop() if len(new_tops) == 1 and top != os.curdir else None
        if new_top and not any(map(matcher(new_top), earlier_files)):
            moved = new_top + relative(pattern).removeprefix(top)
            self.chores.append(Chore(moved, f"{top} was moved to {new_top}", "its budget follows"))
            return {absolute_key(pattern): [moved]}
        finding = f"{pattern} has no models any more"
        self.chores.append(Chore(pattern, finding, "its budget is removed"))
        return {absolute_key(pattern): []}

    def _follow_out_of_a_folder(self, old: str, new: str, renames: dict[str, str]) -> None:
        """Give a model that has left a folder or a glob a copy of that budget."""
        if self._sections_covering(new):  # it has moved to where another budget applies
            return
        budgets = [each for each in self._coverage.budgets if each.covers(old)]
        for scoped in budgets:
            copy = self._document.copy(self._section_of[scoped], without=("exclude", TOTAL_SIZE))
            self._document.set(copy, "path", self._document.written(new))
        if budgets:
            self._report_gone(old, [new], renames)

    # Models that are new

    def _give_a_budget_if_new(self, name: str, is_found: bool, *, is_forced: bool) -> None:
        history = self._history
        is_in_a_container = absolute_key(_file_of(name)) in self._containers
        is_new = is_found and (is_in_a_container or not history.is_in(history.at_creation, name))
        if not (is_forced or is_new) or absolute_key(name) in self._own_paths:
            return
        if not self._is_uncovered(name):
            return
        finding = f"{name} is new, and has no budget of its own"
        try:
            with faults_as_errors():
                self._add_budget(next(each_model(name)))
            self.chores.append(Chore(name, finding, "it now has one", must_be_named=not is_new))
        except TflopsError as error:
            why = f"{name} is new, and no budget can be written for it: {error}"
            self.chores.append(Chore(name, why, None))

    def _add_budget(self, member: Member) -> None:
        document = self._document
        if budgets := self._coverage.budgets_for(member.name):
            for scoped in budgets:  # the folder's limits stay, but only where they are tighter
                folder = self._section_of[scoped]
                take_out_total(document, folder)
                own = split_off(document, folder, member.name)
                lower_limits(document, own, member, scoped.budget)
            return
        shared: dict[str, Any] = {
            key_for(key): value for key, value in document.shared.unwrap().items()
        }
        shared = {key: value for key, value in shared.items() if key in KEYS}
        if not isinstance(document.shared.get("budget"), list | dict):  # those are one model's
            shared = {key: shared[key] for key in ("target", "convention") if key in shared}
        settings = budget_from({"target": self._usual_target(member.name)} | shared).settings
        draft = draft_for(member, relative(member.name, document.folder or os.curdir), settings)
        if not draft.has_a_limit:
            raise TflopsError(draft.why_no_limit)
        section = document.add(entry_lines(draft))
        for key in list(section.table):
            if key_for(key) in shared:  # a value of its own could be looser than the shared one
                del section.table[key]

    def _usual_target(self, name: str) -> str | None:
        """Return the target that the budgets in a model's folder agree on, or else all budgets."""
        budgets = self._coverage.budgets
        nearby = [e for e in budgets if folder_of(relative(e.patterns[0])) == folder_of(name)]
        targets = {each.budget.settings.target for each in nearby or budgets} - {None}
        return targets.pop() if len(targets) == 1 else None


def _file_of(address: str) -> str:
    return split_address(address)[0]


def _is_for_new_models(section: Section) -> bool:
    return FOR_NEW_MODELS in section.lead
