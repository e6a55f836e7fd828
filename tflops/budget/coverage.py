"""Which models a check covers, and under which terms."""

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
from tflops.budget.config import Budget
from tflops.budget.terms import Terms, overridden, terms_from, validate_budget
from tflops.compare.baselines import Baseline
from tflops.compare.current_files import CurrentFiles
from tflops.results.notes import Note, note
from tflops.sources.checkout import Checkout, files_in
from tflops.sources.keys import absolute_key, file_of, is_below, relative
from tflops.sources.members import Member, Source, open_source, place_of, split_address
from tflops.sources.paths import any_of, no_model_in, patterns_from, root_of
from tflops.sources.search import each_model, shipped_in
from tflops.sources.sniff import may_hold_a_model


@dataclass(frozen=True, eq=False)
class Applied:
    """A budget with the flags applied, or the flags alone."""

    terms: Terms
    patterns: Sequence[str]
    excludes: Callable[[str], bool] = lambda _: False

    @cached_property
    def covers(self) -> Callable[[str], bool]:
        is_in = any_of(self.patterns)
        return lambda name: is_in(name) and not self.excludes(name)


class CoveredModel(NamedTuple):
    member: Member
    budgets: list[Applied] | TflopsError


class Coverage:
    def __init__(
        self,
        models: Iterable[Any],
        budgets: Sequence[Budget],
        config: str | None,
        flags: dict[str, Any],
    ) -> None:
        self.config = config
        self.home = os.path.dirname(config or "") or os.curdir
        self.sources = _sources_in(models)  # the named models; if there are none, the budgets'
        self.named = [each for each in self.sources if isinstance(each, str)]
        self.used_config = not self.sources
        self._budgets = budgets
        self._flags = flags
        self._checkout = Checkout()
        self._files = cache(self._checkout.expand)
        self._any_of = cache(any_of)  # budgets can share one long list of exclusions
        self._real_folder = cache(os.path.realpath)
        self._terms_by_text: dict[str, Terms] = {}
        self._untracked: dict[str, None] = {}
        self.alone = Applied(terms_from(flags), self.named)
        self.applied = [self._apply(number, each) for number, each in enumerate(budgets, 1)]

    def models(self, *, needs_limits: bool) -> Iterator[CoveredModel]:
        """The models that are named, or else those that the budgets name."""
        if needs_limits and not self._budgets:
            validate_budget(self.alone.terms)
        for applied in () if self.sources else self.applied:
            if needs_limits:
                self._validate(applied)
            yield from (CoveredModel(member, [applied]) for member in self.members_of(applied))
        for member in self.members_of(self.alone):
            try:
                yield CoveredModel(member, self._applying_to(member.name, needs_limits))
            except TflopsError as error:
                yield CoveredModel(member, error)

    def members_of(self, applied: Applied) -> Iterator[Member]:
        """A budget's models. One that several of its paths lead to comes only once."""
        earlier: set[tuple[str, ...]] = set()
        sources = self.sources if applied is self.alone else applied.patterns
        for source in sources:
            if len(sources) == 1 or not isinstance(source, str):
                yield from self._members(source, applied)
                continue
            # A name leaves out a URL's query, which may be all that tells two files apart.
            query, places = split_query(source)[1] if is_url(source) else "", set()
            for member in self._members(source, applied):
                places.add(place := (query, *place_of(member.name)))
                if place not in earlier:
                    yield member
            earlier |= places

    def patterns(self, among: Iterable[Applied]) -> list[str]:
        """What is checked: the named paths, or else those of these budgets."""
        return self.named if self.sources else [each for one in among for each in one.patterns]

    def today(self, among: Iterable[Applied]) -> CurrentFiles:
        """The checked files, as a baseline is laid over them."""
        patterns = self.patterns(among)
        hosted = (file for each in patterns if is_url(each) for file in self._files(each))
        others = [each for one in self.applied for each in one.patterns if not is_url(each)]
        folders, nearby = (
            list(dict.fromkeys(absolute_key(root_of(each)[0]) for each in listed))
            for listed in (patterns or [os.curdir], others)
        )
        listed = {file_of(absolute_key(each.address)) for each in hosted}
        return CurrentFiles(folders, self._checkout, listed, nearby, self.home)

    def uncovered(self, baseline: Baseline, *, tracked: bool) -> Iterator[str]:
        """The models that a repository has gained, and that the budget file says nothing of."""
        today = self.today(self.applied)
        top = tuple(shared_start([absolute_key(self.home), *today.other_folders]))
        is_set_aside = any_of(self.excluded)
        for repository in baseline.repositories:
            for path in files_in(repository, untracked=not tracked):
                key = absolute_key(path)
                if key in baseline.files or not is_below(key, top) or not os.path.isfile(path):
                    continue
                if self._budgets_for(name := relative(path)) or is_set_aside(name):
                    continue
                for each in shipped_in(open_source(name)[0]):
                    if not (self._budgets_for(each.name) or is_set_aside(each.name)):
                        yield each.name

    @property
    def excluded(self) -> set[str]:
        """The patterns that any part of the budget file excludes."""
        lists = {id(budget.set_aside): budget.set_aside for budget in self._budgets}  # often shared
        return {pattern for each in lists.values() for pattern in each}

    @property
    def inputs(self) -> list[str]:
        """The budget file, and every path that it or a flag names, even if it is not used today."""
        keywords = [self._flags, *(each.keywords for each in self._budgets)]
        paths = [self.config, *self.named, *(each.get("baseline") for each in keywords)]
        paths += [pattern for each in self._budgets for pattern in each.patterns]
        return [each for each in paths if isinstance(each, str)]

    @property
    def notes(self) -> list[Note]:
        if not (names := list(self._untracked)):
            return []
        return [note("untracked", count=plural(len(names), "model file"), names=some_of(names))]

    def _applying_to(self, name: str, needs_limits: bool) -> list[Applied]:
        """The budgets that cover a named model, or else the flags alone."""
        applying = [each for each in self._budgets_for(name) if not each.excludes(name)]
        self.used_config |= bool(applying)
        if needs_limits and self._budgets:
            for pattern in self._unmatched:  # a typing mistake may keep a budget from this model
                if not applying or fnmatch(os.path.basename(name), os.path.basename(pattern)):
                    raise TflopsError(
                        f"the budget for {without_secrets(pattern)} in {self.config} matches no "
                        "file, and may be meant for this one; correct its path"
                    )
            for each in applying or [self.alone]:
                self._validate(each)
        kept = [each for each in applying if not each.terms.tracked or self._is_tracked(name)]
        return kept if applying else [self.alone]

    def _budgets_for(self, name: str) -> list[Applied]:
        mine = self._identity(name) if self._budgets else ()
        found = (self._covering.get(mine[:end], ()) for end in range(1, len(mine) + 1))
        return [self.applied[i] for i in sorted({i for numbers in found for i in numbers})]

    def _apply(self, number: int, budget: Budget) -> Applied:
        """Budgets often differ only in their paths, and then share their terms."""
        if (text := repr(budget.keywords)) not in self._terms_by_text:
            with about(f"{self.config}: budget {number}"):
                if hidden := budget.keywords.keys() & self._flags.keys():
                    terms_from({key: budget.keywords[key] for key in hidden})  # for its mistakes
                self._terms_by_text[text] = terms_from(overridden(budget.keywords, self._flags))
        return Applied(self._terms_by_text[text], budget.patterns, self._any_of(budget.excluded))

    def _validate(self, applied: Applied) -> None:
        if applied is self.alone:
            with about(f"no budget in {self.config} covers it"):
                return validate_budget(applied.terms)
        with about(f"{self.config}: the budget for {applied.patterns[0]}"):
            baseline = applied.terms.baseline
            is_its_own = isinstance(baseline, str) and "baseline" not in self._flags
            paths = map(self._identity, applied.patterns)
            if is_its_own and self._identity(str(baseline)) in paths:
                raise TflopsError(
                    "its baseline is its own path, so each model would be compared with itself; "
                    'use a copy, or baseline = "git:REF"'
                )
            return validate_budget(applied.terms)

    @cached_property
    def _covering(self) -> dict[tuple[str, ...], list[int]]:
        """The budgets for each file, or for each member that one names."""
        covering = defaultdict[tuple[str, ...], list[int]](list)
        for i, budget in enumerate(self._budgets):
            for file in (each for pattern in budget.patterns for each in self._files(pattern)):
                if not file.error:
                    covering[self._identity(file.address)].append(i)
        return covering

    @cached_property
    def _unmatched(self) -> list[str]:
        def exists(address: str) -> bool:
            path = split_address(address)[0]
            return is_url(path) or self._checkout.has(path)

        return [
            pattern
            for budget in self._budgets
            for pattern in budget.patterns
            if not any(exists(each.address) for each in self._files(pattern) if not each.error)
        ]

    def _identity(self, address: str) -> tuple[str, ...]:
        path, inner = split_address(without_secrets(address).replace("\0", ""))
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        real = os.path.join(self._real_folder(folder), name) if is_plain else os.path.realpath(path)
        return real, *filter(None, inner.split(SEPARATOR))

    def _members(self, source: Source, applied: Applied) -> Iterator[Member]:
        """The models of a source. One with none is an error, because it may be a typing mistake."""
        if not isinstance(source, str):
            yield from each_model(source)
            return
        found = False
        for file in self._files(source):
            if not file.error and applied.excludes(file.address):
                found = True
            elif applied.terms.tracked and not file.error and not self._is_tracked(file.address):
                found = found or file.address in self._untracked
            else:
                for member in file.members():
                    found = True
                    yield from () if applied.excludes(member.name) else [member]
        if not found:
            yield Member(without_secrets(source), no_model_in([source]))

    def _is_tracked(self, address: str) -> bool:
        """Whether git tracks a file. A URL or a missing file counts as tracked."""
        path = split_address(address)[0]
        if is_url(path) or not os.path.isfile(path):
            return True
        if not (is_tracked := self._checkout.tracks(path)) and may_hold_a_model(path):
            self._untracked[path] = None
        return is_tracked


def _sources_in(models: Iterable[Any]) -> list[Source]:
    found: list[Source] = []
    for given in models:
        is_bytes = isinstance(given, bytes | bytearray | memoryview)
        if not (sources := [given] if is_bytes else patterns_from(given)):
            raise TflopsError("the list of models to check is empty")
        found += sources
    return found
