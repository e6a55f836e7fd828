"""Check models against budgets, from keywords, from a budget file, or from both."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Unpack

from tflops.budget.baselines import Baseline, Partners, open_baseline
from tflops.budget.config import Budget, find_config, read_config, shadowed_by
from tflops.budget.judge import Judge, bundle_check
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.budget.terms import Terms, overridden, terms_from, whole
from tflops.compare.sides import Side, Uncounted
from tflops.errors import NoContext, TflopsError, about
from tflops.results.figures import Limits, Quantity
from tflops.results.report import Note, Report
from tflops.settings import Counting, given_only
from tflops.sources.members import SEPARATOR, Bundle, Member, Source, each_model, split_address
from tflops.sources.paths import expand, no_model_in, patterns_from
from tflops.urls import is_url, without_secrets


class Keywords(Limits, Counting, total=False):
    baseline: Source | Report | None
    max_increase: Quantity | Sequence[str] | Mapping[str, Quantity] | None
    allow_incomplete: bool | None


def check(
    *models: Source | Iterable[str | os.PathLike[str]],
    config: str | os.PathLike[str] | None = None,
    **keywords: Unpack[Keywords],
) -> CheckResult:
    """Check every signature of every model in these files, folders, globs or bytes.

    With no models, check those that the budget file names. The keywords are the command line's
    flags, and override the file. A model that cannot be read is a result, not an exception.
    """
    flags = given_only(keywords)
    terms_from(flags)
    path = find_config() if config is None else patterns_from(config)[0]
    budgets = read_config(path) if path else []
    if not models and not budgets:
        raise TflopsError("name a model to check, or write its budget in tflops.toml")
    checker = _Checker(flags, path)
    if models:
        found = list(checker.named(models, budgets))
    else:
        found = [each for budget in budgets for each in checker.listed(budget)]
    notes = checker.notes(found)
    if path and config is None and (shadowed := shadowed_by(path)):
        notes.append(
            Note(
                "shadowed-budgets",
                f"The budgets in {shadowed} do not apply, because {path} exists.",
            )
        )
    return CheckResult(tuple(found), path if checker.used_config else None, tuple(notes))


class _Checker:
    def __init__(self, flags: dict[str, Any], config: str | None) -> None:
        self._flags = flags
        self._config = config
        self._baselines: dict[Hashable, Baseline | TflopsError] = {}
        self._unmatched: list[str] = []
        self.used_config = False

    def listed(self, budget: Budget) -> Iterator[ModelCheck]:
        terms = self._terms(budget)
        for pattern in budget.patterns:
            yield from self._check_all(pattern, lambda _: [terms])

    def named(self, models: Iterable[Any], budgets: list[Budget]) -> Iterator[ModelCheck]:
        """Each model under the budgets that cover it, or else under the flags alone."""
        if not budgets:
            self._terms(None)
        covered = [self._covered_by(budget) for budget in budgets]

        def terms_for(name: str) -> list[Terms]:
            mine = _identity(name)
            forms = {mine[:length] for length in range(1, len(mine) + 1)}
            applying = [budget for budget, its in zip(budgets, covered, strict=True) if its & forms]
            try:
                return [self._terms(budget) for budget in applying] or [self._terms(None)]
            except TflopsError as error:
                where = "" if applying else f"no budget in {self._config} covers it, and "
                raise TflopsError(f"{where}{error}") from None

        for given in models:
            is_bytes = isinstance(given, bytes | bytearray | memoryview)
            if not (sources := [given] if is_bytes else patterns_from(given)):
                raise TflopsError("the list of models to check is empty")
            for source in sources:
                yield from self._check_all(source, terms_for)

    def notes(self, found: Sequence[ModelCheck]) -> list[Note]:
        checked = {split_address(each.model)[0] for each in found}
        baselines = [each for each in self._baselines.values() if isinstance(each, Baseline)]
        return [
            *(
                Note(
                    "unmatched-budget",
                    f"The budget for {pattern} in {self._config} matches no file.",
                )
                for pattern in self._unmatched
            ),
            *(
                Note("vanished-model", f"{name} is in the baseline, but is gone now.")
                for each in baselines
                for name in each.vanished(checked)
            ),
        ]

    def _covered_by(self, budget: Budget) -> set[tuple[str, ...]]:
        covered = set()
        for pattern in budget.patterns:
            found = [each.address for each in expand([pattern]) if not each.error]
            if not any(is_url(each) or os.path.lexists(split_address(each)[0]) for each in found):
                self._unmatched.append(without_secrets(pattern))
            covered |= set(map(_identity, found))
        return covered

    def _terms(self, budget: Budget | None) -> Terms:
        if budget is None:
            return whole(terms_from(self._flags))
        self.used_config = True
        with about(f"{self._config}: the budget for {budget.patterns[0]}"):
            return whole(terms_from(overridden(budget.keywords, self._flags)))

    def _check_all(
        self, source: Source, terms_for: Callable[[str], list[Terms]]
    ) -> Iterator[ModelCheck]:
        partners: dict[Baseline, Partners] = {}
        bundles: set[tuple[Bundle, int]] = set()
        for member in _members(source):
            try:
                for terms in terms_for(member.name):
                    model, baseline = Uncounted(member.name, member.read()), self._baseline(terms)
                    if baseline and baseline not in partners:
                        partners[baseline] = baseline.partners_for(source)
                    with about("baseline"):
                        old = partners[baseline](member.name) if baseline else None
                    limit = terms.limits.get("max_size")
                    if (
                        member.bundle
                        and limit is not None
                        and (member.bundle, limit) not in bundles
                    ):
                        bundles.add((member.bundle, limit))
                        yield bundle_check(member.bundle, limit)
                    yield from _judged(member, model, terms, old)
            except TflopsError as error:
                yield ModelCheck(
                    member.name, Verdict.ERROR, str(error).removeprefix(f"{member.name}: ")
                )

    def _baseline(self, terms: Terms) -> Baseline | None:
        """Read once: it may be large, or come from a pipe."""
        if terms.baseline is None:
            return None
        given = terms.baseline
        key = os.fspath(given) if isinstance(given, str | os.PathLike) else id(given)
        if key not in self._baselines:
            try:
                with about("baseline"):
                    self._baselines[key] = open_baseline(terms.baseline)
            except TflopsError as error:
                self._baselines[key] = error
        if isinstance(baseline := self._baselines[key], TflopsError):
            raise baseline
        return baseline


def _judged(
    member: Member, model: Uncounted, terms: Terms, baseline: Side | None
) -> list[ModelCheck]:
    """A context is for a bundle's language model, and leaves its embedder and the like alone."""
    if member.bundle and "tf_lite_" in member.name.lower() and not member.is_prefill_decode:
        with suppress(NoContext):
            return Judge(model, terms, baseline).checks()
        terms = terms._replace(settings=terms.settings._replace(context=None))
    return Judge(model, terms, baseline).checks()


def _members(source: Source) -> Iterator[Member]:
    """A pattern that finds no model is an error, even if others do: it may be a typing mistake."""
    if not isinstance(source, str):
        yield from each_model(source)
        return
    found = False
    for member in (member for candidate in expand([source]) for member in candidate.members()):
        found = True
        yield member
    if not found:
        yield Member(without_secrets(source), no_model_in([source]))


def _identity(address: str) -> tuple[str, ...]:
    path, inner = split_address(without_secrets(address))
    return os.path.realpath(path.replace("\0", "")), *filter(None, inner.split(SEPARATOR))
