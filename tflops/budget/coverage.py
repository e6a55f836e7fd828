"""Which models a check covers, and under which terms."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tflops.budget.config import Budget
from tflops.budget.terms import Terms, overridden, terms_from, whole
from tflops.errors import TflopsError, about
from tflops.results.report import Note
from tflops.sources.keys import Key, absolute_key, file_of
from tflops.sources.members import Member, Source, split_address
from tflops.sources.names import may_hold_a_model
from tflops.sources.paths import expand, matcher, no_model_in, patterns_from
from tflops.sources.search import each_model
from tflops.text import plural, some_of
from tflops.urls import SEPARATOR, is_url, without_secrets

if TYPE_CHECKING:
    from tflops.sources.git import Repository


class Applied(NamedTuple):
    """A budget with the flags applied, or the flags alone."""

    terms: Terms
    excludes: Callable[[str], bool] = lambda _: False


class Job(NamedTuple):
    source: Source  # what led to the model
    member: Member
    budgets: list[Applied] | TflopsError


class Coverage:
    def __init__(
        self, budgets: Sequence[Budget], config: str | None, flags: dict[str, Any], *, judges: bool
    ) -> None:
        """With `judges` false, the models are only counted, so a budget needs no limit."""
        self._budgets = budgets
        self._config = config
        self._flags = flags
        self._judges = judges
        self._terms_by_text: dict[str, Terms] = {}
        self._sources: list[Source] = []
        self._repositories: dict[str, Repository] = {}
        self._real_folder = cache(os.path.realpath)
        self._untracked: dict[str, None] = {}
        self._unmatched: list[str] = []
        self._skipped: dict[str | None, None] = {}
        self.used_config = False
        self._applied = [self._apply(number, budget) for number, budget in enumerate(budgets, 1)]

    def jobs(self, models: Iterable[Any]) -> Iterator[Job]:
        """The models that are named, or else those that the budgets name."""
        for given in models:
            is_bytes = isinstance(given, bytes | bytearray | memoryview)
            if not (sources := [given] if is_bytes else patterns_from(given)):
                raise TflopsError("the list of models to check is empty")
            self._sources += sources
        return self._named() if self._sources else self._listed()

    def covers(self, file: Key) -> bool:
        return file in self._files

    @property
    def notes(self) -> list[Note]:
        notes = [
            Note("unmatched-budget", f"The budget for {pattern} in {self._config} matches no file.")
            for pattern in self._unmatched
        ]
        notes += [Note("skipped-firmware", why) for why in self._skipped if why]
        if names := list(self._untracked):
            count = plural(len(names), "model file")
            notes.append(
                Note("untracked", f"Git does not track {count}, not checked: {some_of(names)}.")
            )
        return notes

    def _listed(self) -> Iterator[Job]:
        self.used_config = True
        for budget, applied in zip(self._budgets, self._applied, strict=True):
            self._require_limits(budget, applied)
            for pattern in budget.patterns:
                for member in self._members(pattern, applied.terms.tracked, applied.excludes):
                    yield Job(pattern, member, [applied])

    def _named(self) -> Iterator[Job]:
        """Each model under the budgets that cover it, or else under the flags alone."""
        alone = Applied(terms_from(self._flags))
        if self._judges and not self._budgets:
            whole(alone.terms)
        for source in self._sources:
            for member in self._members(source, alone.terms.tracked, alone.excludes):
                try:
                    applying = self._applying_to(member.name, alone)
                    kept = [
                        e for e in applying if not e.terms.tracked or self._is_tracked(member.name)
                    ]
                    yield Job(source, member, kept)
                except TflopsError as error:
                    yield Job(source, member, error)

    def _applying_to(self, name: str, alone: Applied) -> list[Applied]:
        if not self._budgets:
            return [alone]
        mine = self._identity(name)
        numbers = {i for end in range(1, len(mine) + 1) for i in self._covering.get(mine[:end], ())}
        applying = [i for i in sorted(numbers) if not self._applied[i].excludes(name)]
        for i in applying:
            self.used_config = True
            self._require_limits(self._budgets[i], self._applied[i])
        if self._judges and not applying:
            try:
                whole(alone.terms)
            except TflopsError as error:
                raise TflopsError(f"no budget in {self._config} covers it, and {error}") from None
        return [self._applied[i] for i in applying] or [alone]

    def _apply(self, number: int, budget: Budget) -> Applied:
        """Budgets often differ only in their paths, and then share their terms."""
        if (text := repr(budget.keywords)) not in self._terms_by_text:
            with about(f"{self._config}: budget {number}"):
                if hidden := budget.keywords.keys() & self._flags.keys():
                    terms_from({key: budget.keywords[key] for key in hidden})  # for its mistakes
                self._terms_by_text[text] = terms_from(overridden(budget.keywords, self._flags))
        excluded = list(map(matcher, budget.excluded))
        applied = Applied(
            self._terms_by_text[text], lambda name: any(each(name) for each in excluded)
        )
        baseline = budget.keywords.get("baseline")
        if isinstance(baseline, str) and "baseline" not in self._flags and self._judges:
            mine = self._identity(baseline)
            if any(self._identity(pattern) == mine for pattern in budget.patterns):
                raise TflopsError(
                    f"{self._config}: budget {number}: its baseline is its own path, so each model "
                    'would be compared with itself; use a copy, or baseline = "git:REF"'
                )
        return applied

    def _require_limits(self, budget: Budget, applied: Applied) -> None:
        if self._judges:
            with about(f"{self._config}: the budget for {budget.patterns[0]}"):
                whole(applied.terms)

    @cached_property
    def _covering(self) -> dict[tuple[str, ...], list[int]]:
        """The budgets for each file, or for each member that one names."""
        covering = defaultdict[tuple[str, ...], list[int]](list)
        for i, budget in enumerate(self._budgets):
            for pattern in budget.patterns:
                found = [each.address for each in expand([pattern]) if not each.error]
                if not any(
                    is_url(each) or os.path.lexists(split_address(each)[0]) for each in found
                ):
                    self._unmatched.append(without_secrets(pattern))
                for address in found:
                    covering[self._identity(address)].append(i)
        return covering

    @cached_property
    def _files(self) -> set[Key]:
        patterns = [each for each in self._sources if isinstance(each, str)]
        patterns += [pattern for budget in self._budgets for pattern in budget.patterns]
        return {file_of(absolute_key(each.address)) for each in expand(patterns)}

    def _identity(self, address: str) -> tuple[str, ...]:
        path, inner = split_address(without_secrets(address).replace("\0", ""))
        folder, name = os.path.split(path)
        is_plain = name not in ("", ".", "..") and not os.path.islink(path)
        real = os.path.join(self._real_folder(folder), name) if is_plain else os.path.realpath(path)
        return real, *filter(None, inner.split(SEPARATOR))

    def _members(
        self, source: Source, only_tracked: bool, excludes: Callable[[str], bool]
    ) -> Iterator[Member]:
        """The models of a source. One with none is an error, because it may be a typing mistake."""
        if not isinstance(source, str):
            yield from each_model(source)
            return
        found = False
        for candidate in expand([source]):
            if not candidate.error and excludes(candidate.address):
                found = True
            elif only_tracked and not candidate.error and not self._is_tracked(candidate.address):
                found = found or candidate.name in self._untracked
            else:
                self._skipped[candidate.why_skipped()] = None
                for member in candidate.members():
                    found = True
                    yield from () if excludes(member.name) else [member]
        if not found:
            yield Member(without_secrets(source), no_model_in([source]))

    def _is_tracked(self, address: str) -> bool:
        """Whether git tracks a file. A URL or a missing file counts as tracked."""
        from tflops.sources.git import Repository

        path = split_address(address)[0]
        if is_url(path) or not os.path.lexists(path):
            return True
        if (folder := os.path.dirname(path)) not in self._repositories:
            found = Repository(folder, purpose="--tracked")
            self._repositories[folder] = self._repositories.setdefault(found.root, found)
        if not (is_tracked := self._repositories[folder].tracks(path)) and may_hold_a_model(path):
            self._untracked[path] = None
        return is_tracked
