"""Find the models that a check covers, and the budgets that apply to each.

With no model named, each entry of the budget file covers the models that its paths lead to. A model
that is named gets every entry that covers it, or else a budget of the flags alone.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, cached_property
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.text import plural, shared_start, some_of
from tflops.base.urls import SEPARATOR, is_url, split_query, without_secrets
from tflops.budget.config import BudgetEntry
from tflops.budget.keywords import Budget, budget_from, overridden, require_a_limit
from tflops.compare.baselines import Baseline
from tflops.compare.current_files import CurrentFiles
from tflops.results.notes import Note, note
from tflops.results.report import Report
from tflops.sources.checkout import Checkout, files_in
from tflops.sources.keys import Key, absolute_key, address_of, file_of, is_below, relative
from tflops.sources.members import Member, Source, open_source, place_of, split_address
from tflops.sources.paths import any_of, no_model_in, patterns_from, root_of
from tflops.sources.search import each_model, shipped_in
from tflops.sources.sniff import may_hold_a_model

_RealPath = tuple[str, ...]  # a file's path without links, followed by any names inside that file


@dataclass(frozen=True, eq=False)
class ScopedBudget:
    """A budget, with the flags applied, and the paths that it is for."""

    budget: Budget
    patterns: Sequence[str]
    excludes: Callable[[str], bool] = lambda _: False

    @cached_property
    def covers(self) -> Callable[[str], bool]:
        """A test for whether the budget would cover a model at a path, which need not exist."""
        matches = any_of(self.patterns)
        return lambda name: matches(name) and not self.excludes(name)

    @property
    def title(self) -> str:
        return some_of(list(map(without_secrets, self.patterns))) or "the models"


class CoveredModel(NamedTuple):
    member: Member | Report  # it is a report only if a program gave one
    budgets: list[ScopedBudget] | TflopsError


class Coverage:
    """The models and budgets of one check.

    `in_memory` is a model that is checked as if it were at the one path in `models`.
    """

    def __init__(
        self,
        models: Iterable[Any],
        entries: Sequence[BudgetEntry],
        config: str | None,
        flags: dict[str, Any],
        *,
        is_config_named: bool = False,
        in_memory: Member | Report | None = None,
    ) -> None:
        self.is_config_named = is_config_named
        self.in_memory = in_memory
        self.config = config
        self.config_folder = os.path.dirname(config or "") or os.curdir
        self.entries = entries
        self.named_models = _sources_in(models)
        self.named_paths = [each for each in self.named_models if isinstance(each, str)]
        self.has_used_config = not self.named_models
        self.flags = flags
        self._checkout = Checkout()
        self._files_matching = cache(self._checkout.expand)
        self._any_of = cache(any_of)  # budgets can share one long list of exclusions
        self._real_folder = cache(os.path.realpath)
        self._budgets_by_keywords: dict[str, Budget] = {}
        self._untracked_models: dict[str, None] = {}
        self.flags_alone = ScopedBudget(budget_from(flags), self.named_paths)
        self.budgets = [self._with_flags(entry, number) for number, entry in enumerate(entries, 1)]

    def models(self, *, needs_limits: bool) -> Iterator[CoveredModel]:
        """Yield the models that are named, or else those that the budget file names."""
        if needs_limits and not self.entries:
            require_a_limit(self.flags_alone.budget)
        if self.in_memory:
            yield CoveredModel(self.in_memory, self._budgets_for_memory(needs_limits))
            return
        if not self.named_models:
            for scoped in self.budgets:
                if needs_limits:
                    self._validate(scoped)
                yield from (CoveredModel(member, [scoped]) for member in self.members_of(scoped))
        for member in self.members_of(self.flags_alone):
            try:
                yield CoveredModel(member, self._budgets_for_named(member.name, needs_limits))
            except TflopsError as error:
                yield CoveredModel(member, error)

    def members_of(self, scoped: ScopedBudget) -> Iterator[Member]:
        """Yield a budget's models. One that several of its paths lead to comes only once."""
        sources = self.named_models if scoped is self.flags_alone else scoped.patterns
        earlier_places: set[tuple[str, ...]] = set()
        for source in sources:
            if len(sources) == 1 or not isinstance(source, str):
                yield from self._members_in(source, scoped)
                continue
            # A model's name leaves out a URL's query, which may be all that tells two files apart.
            query = split_query(source)[1] if is_url(source) else ""
            places = set()
            for member in self._members_in(source, scoped):
                place = (query, *place_of(member.name))
                places.add(place)
                if place not in earlier_places:
                    yield member
            earlier_places |= places

    def models_in_total(self, scoped: ScopedBudget) -> Iterator[Member | Report]:
        """Yield a budget's models, with a model in memory in the place of the file at its path."""
        if not self.in_memory:
            yield from self.members_of(scoped)
            return
        yield self.in_memory
        replaced = place_of(self.named_paths[0])
        for member in self.members_of(scoped):
            if place_of(member.name) != replaced and self.leads_to_a_file(member.name):
                yield member

    def patterns(self, budgets: Iterable[ScopedBudget]) -> list[str]:
        """Return the paths that are checked: the named ones, or else those of these budgets."""
        if self.named_models:
            return self.named_paths
        return [pattern for scoped in budgets for pattern in scoped.patterns]

    def current_files(self, budgets: Iterable[ScopedBudget]) -> CurrentFiles:
        """Describe the files that are checked under these budgets, for pairing with a baseline."""
        patterns = self.patterns(budgets)
        hosted = [file for each in patterns if is_url(each) for file in self._files_matching(each)]
        of_all_budgets = [each for scoped in self.budgets for each in scoped.patterns]
        return CurrentFiles(
            folders=_starting_folders(patterns or [os.curdir]),
            checkout=self._checkout,
            listed={file_of(absolute_key(file.address)) for file in hosted},
            other_folders=_starting_folders([each for each in of_all_budgets if not is_url(each)]),
            budget_folder=self.config_folder,
        )

    @property
    def project_folder(self) -> str:
        """The folder that holds the budget file and all of its models."""
        local = [each for entry in self.entries for each in entry.patterns if not is_url(each)]
        shared = shared_start([absolute_key(self.config_folder), *_starting_folders(local)])
        return relative(address_of(tuple(shared)) + "/")

    @cached_property
    def lost_paths(self) -> list[str]:
        """The local paths in the budget file that lead to no model."""

        @cache
        def names_in(file: str) -> list[str]:
            found = [each for one in self._files_matching(file) for each in one.members()]
            is_unreadable = any(isinstance(each.content, TflopsError) for each in found)
            return [] if is_unreadable else [each.name for each in found]

        def is_lost(pattern: str) -> bool:
            file, member = split_address(pattern)
            if not os.path.isfile(file):
                files = self._files_matching(pattern)
                has_a_model = any(True for each in files for _ in each.members())
                is_refused = any(each.error and os.path.lexists(each.address) for each in files)
                return not (is_refused or (has_a_model and self.leads_to_a_file(pattern)))
            if not member or not names_in(file) or pattern in names_in(file):
                return False
            return all(isinstance(each.content, TflopsError) for each in each_model(pattern))

        patterns = dict.fromkeys(each for entry in self.entries for each in entry.patterns)
        return [each for each in patterns if not is_url(each) and is_lost(each)]

    def has_file(self, address: str) -> bool:
        return self._checkout.has(split_address(address)[0])

    def budgets_for(self, name: str) -> list[ScopedBudget]:
        """Return the budgets that cover a model, and do not exclude it."""
        return [each for each in self._budgets_covering(name) if not each.excludes(name)]

    def uncovered(self, baseline: Baseline, *, tracked: bool) -> Iterator[str]:
        """Yield the models that a repository has gained, and that the budget file does not name."""
        project = absolute_key(self.project_folder)
        is_excluded = any_of(self.excluded)

        def is_accounted_for(name: str) -> bool:
            return bool(self._budgets_covering(name)) or is_excluded(name)

        for revision in baseline.revisions:
            for path in files_in(revision.repository, untracked=not tracked):
                key, name = absolute_key(path), relative(path)
                is_new = key not in baseline.files and os.path.isfile(path)
                if is_new and is_below(key, project) and not is_accounted_for(name):
                    file, _ = open_source(name)
                    models = [member.name for member in shipped_in(file)]
                    yield from (model for model in models if not is_accounted_for(model))

    @property
    def excluded(self) -> set[str]:
        """The patterns that any part of the budget file excludes."""
        # Many entries share one long list, which is gone through only once.
        lists = {id(entry.all_excluded): entry.all_excluded for entry in self.entries}
        return {pattern for patterns in lists.values() for pattern in patterns}

    @property
    def inputs(self) -> list[str]:
        """The budget file, and every path that it or a flag names, even if it is not used today."""
        keywords = [self.flags, *(entry.keywords for entry in self.entries)]
        paths = [self.config, *self.named_paths, *(each.get("baseline") for each in keywords)]
        paths += [pattern for entry in self.entries for pattern in entry.patterns]
        return [each for each in paths if isinstance(each, str)]

    @property
    def notes(self) -> list[Note]:
        names = list(self._untracked_models)
        if not names:
            return []
        return [note("untracked", count=plural(len(names), "model file"), names=some_of(names))]

    def _with_flags(self, entry: BudgetEntry, number: int) -> ScopedBudget:
        """Read an entry's keywords, with the flags over them."""
        # Entries often differ only in their paths, and then share one budget.
        text = repr(entry.keywords)
        if text not in self._budgets_by_keywords:
            with about(f"{self.config}: budget {number}"):
                # A mistake in the file is reported even where a flag overrides it.
                budget_from(
                    {key: entry.keywords[key] for key in entry.keywords.keys() & self.flags}
                )
                budget = budget_from(overridden(entry.keywords, self.flags))
            self._budgets_by_keywords[text] = budget
        excludes = self._any_of(entry.excluded)
        return ScopedBudget(self._budgets_by_keywords[text], entry.patterns, excludes)

    def _budgets_for_named(self, name: str, needs_limits: bool) -> list[ScopedBudget]:
        """Return the budgets that cover a named model, or else the flags alone."""
        budgets = self.budgets_for(name)
        if budgets:
            self.has_used_config = True
        if needs_limits and self.entries:
            self._refuse_mistyped_paths(name, is_covered=bool(budgets))
            for scoped in budgets or [self.flags_alone]:
                self._validate(scoped)
        if not budgets:
            return [self.flags_alone]
        return [each for each in budgets if not each.budget.tracked or self.is_tracked(name)]

    def _budgets_for_memory(self, needs_limits: bool) -> list[ScopedBudget]:
        """Return the budgets that would cover the model in memory if it were saved at its path."""
        budgets = [each for each in self.budgets if each.covers(self.named_paths[0])]
        self.has_used_config = bool(budgets)
        for scoped in (budgets or [self.flags_alone]) if needs_limits and self.entries else ():
            self._validate(scoped)
        return budgets or [self.flags_alone]

    def _refuse_mistyped_paths(self, name: str, *, is_covered: bool) -> None:
        """Raise if a path in the budget file matches nothing, and may be meant for this model."""
        for pattern in self._patterns_without_files:
            if not is_covered or fnmatch(os.path.basename(name), os.path.basename(pattern)):
                raise TflopsError(
                    f"the budget for {without_secrets(pattern)} in {self.config} matches no "
                    "file, and may be meant for this one; correct its path"
                )

    def _validate(self, scoped: ScopedBudget) -> None:
        if scoped is self.flags_alone:
            with about(f"no budget in {self.config} covers it"):
                return require_a_limit(scoped.budget)
        with about(f"{self.config}: the budget for {scoped.patterns[0]}"):
            baseline = scoped.budget.baseline
            is_from_the_file = isinstance(baseline, str) and "baseline" not in self.flags
            own_paths = map(self._real_path, scoped.patterns)
            if is_from_the_file and self._real_path(str(baseline)) in own_paths:
                raise TflopsError(
                    "its baseline is its own path, so each model would be compared with itself; "
                    'use a copy, or baseline = "git:REF"'
                )
            return require_a_limit(scoped.budget)

    def _budgets_covering(self, name: str) -> list[ScopedBudget]:
        """Return the budgets whose paths lead to a model, or to a container that it is in."""
        if not self.entries:
            return []
        path = self._real_path(name)
        numbers: set[int] = set()
        for length in range(1, len(path) + 1):
            numbers.update(self._budget_numbers_by_path.get(path[:length], ()))
        return [self.budgets[number] for number in sorted(numbers)]

    @cached_property
    def _budget_numbers_by_path(self) -> dict[_RealPath, list[int]]:
        numbers = defaultdict[_RealPath, list[int]](list)
        for number, entry in enumerate(self.entries):
            for pattern in entry.patterns:
                for file in self._files_matching(pattern):
                    if not file.error:
                        numbers[self._real_path(file.address)].append(number)
        return numbers

    @cached_property
    def _patterns_without_files(self) -> list[str]:
        patterns = [pattern for entry in self.entries for pattern in entry.patterns]
        return [pattern for pattern in patterns if not self.leads_to_a_file(pattern)]

    def leads_to_a_file(self, pattern: str) -> bool:
        for file in self._files_matching(pattern):
            path, _ = split_address(file.address)
            if not file.error and (is_url(path) or self._checkout.has(path)):
                return True
        return False

    def _real_path(self, address: str) -> _RealPath:
        path, inner = split_address(without_secrets(address).replace("\0", ""))
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            real = os.path.realpath(path)
        else:  # the files of one folder share the work of resolving it
            real = os.path.join(self._real_folder(folder), name)
        return real, *filter(None, inner.split(SEPARATOR))

    def _members_in(self, source: Source, scoped: ScopedBudget) -> Iterator[Member]:
        """Yield the models of one path. A path with none yields an error, as it may be mistyped."""
        if not isinstance(source, str):
            yield from each_model(source)
            return
        has_found_any = False
        for file in self._files_matching(source):
            if not file.error and scoped.excludes(file.address):
                has_found_any = True
            elif not file.error and scoped.budget.tracked and not self.is_tracked(file.address):
                has_found_any = has_found_any or file.address in self._untracked_models
            else:
                for member in file.members():
                    has_found_any = True
                    if not scoped.excludes(member.name):
                        yield member
        if not has_found_any:
            yield Member(without_secrets(source), no_model_in([source]))

    def is_tracked(self, address: str) -> bool:
        """Whether git tracks a file. A URL or a missing file counts as tracked."""
        path, _ = split_address(address)
        if is_url(path) or not os.path.isfile(path) or self._checkout.tracks(path):
            return True
        if may_hold_a_model(path):
            self._untracked_models[path] = None
        return False


def _starting_folders(patterns: Iterable[str]) -> list[Key]:
    return list(dict.fromkeys(absolute_key(root_of(pattern)[0]) for pattern in patterns))


def _sources_in(models: Iterable[Any]) -> list[Source]:
    """Flatten the models that a caller gave, of which each is bytes, a path or a list of paths."""
    sources: list[Source] = []
    for given in models:
        if isinstance(given, bytes | bytearray | memoryview):
            sources.append(given)
        elif paths := patterns_from(given):
            sources += paths
        else:
            raise TflopsError("the list of models to check is empty")
    return sources
