"""Check models against budgets, from keywords, from a budget file, or from both."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from tflops.analysis import Analysis
from tflops.budget.config import Budget, find_config, read_config
from tflops.budget.figures import Limits, Quantity
from tflops.budget.judge import judge
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.budget.terms import Terms, terms_from, whole
from tflops.compare.sides import Side, Uncounted, open_side
from tflops.errors import TflopsError, about
from tflops.report import Report
from tflops.settings import Counting, given_only
from tflops.sources.members import SEPARATOR, Member, Source, each_model, split_address
from tflops.sources.paths import expand, no_model_in, patterns_from


class Keywords(Limits, Counting, total=False):
    baseline: Source | Report | None
    max_increase: Quantity | None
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
    return CheckResult(tuple(found), path if checker.used_config else None)


class _Checker:
    def __init__(self, flags: dict[str, Any], config: str | None) -> None:
        self._flags = flags
        self._config = config
        self._baselines: dict[int, Side] = {}
        self.used_config = False

    def listed(self, budget: Budget) -> Iterator[ModelCheck]:
        terms = self._terms(budget)
        for member in _members(budget.patterns):
            yield from self._check(member, terms)

    def named(self, models: Iterable[Any], budgets: list[Budget]) -> Iterator[ModelCheck]:
        """Each model under the budgets that cover it, or else under the flags alone."""
        if not budgets:
            self._terms(None)
        covered = [{_identity(each.address) for each in expand(b.patterns)} for b in budgets]
        for member in (member for given in models for member in _members(given)):
            mine = _identity(member.name)
            forms = {mine[:length] for length in range(1, len(mine) + 1)}
            applying = [budget for budget, its in zip(budgets, covered, strict=True) if its & forms]
            try:
                all_terms = [self._terms(budget) for budget in applying] or [self._terms(None)]
            except TflopsError as error:
                where = "" if applying else f"no budget in {self._config} covers it, and "
                yield ModelCheck(member.name, Verdict.ERROR, f"{where}{error}")
            else:
                yield from (each for terms in all_terms for each in self._check(member, terms))

    def _terms(self, budget: Budget | None) -> Terms:
        if budget is None:
            return whole(terms_from(self._flags))
        self.used_config = True
        with about(f"{self._config}: the budget for {budget.patterns[0]}"):
            return whole(terms_from(budget.keywords | self._flags))

    def _check(self, member: Member, terms: Terms) -> list[ModelCheck]:
        try:
            model = Uncounted(member.name, member.read())
            analysis = Analysis(*model, terms.settings)
            reports = map(analysis.report, analysis.signatures)
            return [judge(model, report, terms, self._baseline(terms)) for report in reports]
        except TflopsError as error:
            return [
                ModelCheck(member.name, Verdict.ERROR, str(error).removeprefix(f"{member.name}: "))
            ]

    def _baseline(self, terms: Terms) -> Side | None:
        """Read once: it may come from a pipe."""
        if terms.baseline is None:
            return None
        if id(terms.baseline) not in self._baselines:
            with about("baseline"):
                self._baselines[id(terms.baseline)] = open_side(terms.baseline)
        return self._baselines[id(terms.baseline)]


def _members(given: Any) -> Iterator[Member]:
    """A pattern that finds no model is an error, even if others do: it may be a typing mistake."""
    if isinstance(given, bytes | bytearray | memoryview):
        yield from each_model(given)
        return
    patterns = patterns_from(given)
    if not patterns:
        raise TflopsError("the list of models to check is empty")
    for pattern in patterns:
        found = False
        for member in (member for candidate in expand([pattern]) for member in candidate.members()):
            found = True
            yield member
        if not found:
            yield Member(pattern, no_model_in([pattern]))


def _identity(address: str) -> tuple[str, ...]:
    path, inner = split_address(address)
    return os.path.realpath(path.replace("\0", "")), *filter(None, inner.split(SEPARATOR))
