"""Check models against budgets, from keywords, from a budget file, or from both."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Unpack

from tflops.base.errors import NoContext, NotCheckedOut, TflopsError, about, faults_as_errors
from tflops.base.text import some_of
from tflops.base.urls import without_secrets
from tflops.budget import together
from tflops.budget.config import find_config, read_config
from tflops.budget.coverage import Applied, Coverage, CoveredModel
from tflops.budget.judge import Amounts, Judge, figures_for
from tflops.budget.limits import Limits, Quantity
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict, worst
from tflops.budget.saving import save_counts
from tflops.budget.terms import Terms, terms_from
from tflops.budget.verdicts import passed
from tflops.compare.baselines import open_baseline
from tflops.compare.entries import BaselineEntry
from tflops.compare.matching import BaselineMatcher
from tflops.compare.models import (
    ModelChange,
    find_previous_version,
    removed_model,
    removed_signatures,
)
from tflops.compare.sides import ModelSide
from tflops.results.figures import FIGURES
from tflops.results.notes import note
from tflops.results.report import Report
from tflops.results.settings import Counting, given_only
from tflops.sources.keys import spelt_like
from tflops.sources.members import Bundle, Member, Source
from tflops.sources.paths import any_of, patterns_from

_ACCEPT_DIGITS = 12
_UNCOVERED = "it is new, and no budget covers it; give it one, or name it in exclude"
_NOTHING_PAIRS = (
    "baseline: none of its models pairs with one that is checked; "
    "name the folder that it was made of, or save it again"
)


class Keywords(Limits, Counting, total=False):
    baseline: Source | Report | None
    max_increase: Quantity | Sequence[str] | Mapping[str, Quantity] | None
    accept: str | Sequence[str] | None
    allow_incomplete: bool | None
    allow_new: bool | None
    tracked: bool | None


def check(
    *models: Source | Iterable[str | os.PathLike[str]],
    config: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    **keywords: Unpack[Keywords],
) -> CheckResult:
    """Check every signature of every model in these files, folders, globs or bytes.

    With no models, check those that the budget file names. The keywords are the command line's
    flags, and override the file. A model that cannot be read is a result, not an exception.
    """
    return check_covered(coverage_of(models, config, keywords), save_baseline)


def coverage_of(
    models: Sequence[object], config: str | os.PathLike[str] | None, keywords: Mapping[str, object]
) -> Coverage:
    """Read the flags and the budget file, and find what they cover. No model is read yet."""
    flags = given_only(keywords)
    terms_from(flags)
    path = find_config() if config is None else patterns_from(config)[0]
    budgets = read_config(path) if path else []
    if not models and not budgets:
        raise TflopsError("name a model to check, or write its budget with `tflops init`")
    return Coverage(models, budgets, path, flags)


def check_covered(coverage: Coverage, save_baseline: str | os.PathLike[str] | None) -> CheckResult:
    """Check the covered models, or with `save_baseline` count them and save the counts."""
    if save_baseline is None:
        result = _Checker(coverage).result()
    else:
        result = save_counts(coverage, patterns_from(save_baseline)[0])
    if not result.models:
        why = " ".join(each.message for each in coverage.notes) or "every one is excluded"
        raise TflopsError(f"no model is left to check: {why}")
    used = coverage.config if coverage.used_config else None
    return replace(result, config=used, notes=(*coverage.notes, *result.notes))


class _Gained(NamedTuple):
    """A model that the baseline lacks."""

    rows: range  # its checks
    amounts: Amounts
    sha256: str | None


class _Checker:
    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._found: list[ModelCheck] = []
        self._matchers: dict[Hashable, BaselineMatcher | TflopsError] = {}
        self._used: dict[Applied, BaselineMatcher | None] = {}
        self._gained = defaultdict[Applied, list[_Gained]](list)
        self._bundles: set[tuple[Bundle, int]] = set()
        self._unread: list[str] = []
        self._removed_signatures: dict[str, ModelChange] = {}  # by title

    def result(self) -> CheckResult:
        for covered in self._coverage.models(needs_limits=True):
            self._add(covered)
        by_matcher = defaultdict[BaselineMatcher, list[Applied]](list)
        for applied, matcher in self._used.items():
            if matcher:
                by_matcher[matcher].append(applied)
        removed = [e for item in by_matcher.items() for e in self._settle_new_and_lost(*item)]
        removed += self._removed_signatures.values()
        self._found += [*self._total_sizes(), *self._uncovered(by_matcher)]
        notes = [each for matcher in by_matcher for each in matcher.baseline.notes]
        notes += [note("vanished-model", model=each.title) for each in removed]
        return CheckResult(tuple(self._found), None, tuple(notes), tuple(removed))

    def _add(self, covered: CoveredModel) -> None:
        member, budgets = covered
        try:
            if isinstance(budgets, TflopsError):
                raise budgets
            for applied in budgets:
                self._used.setdefault(applied, None)
                with faults_as_errors():
                    self._add_under(member, applied)
        except NotCheckedOut as why:
            self._found.append(ModelCheck.undecided(member.name, "checkout", str(why)))
            self._unread.append(member.name)
        except TflopsError as error:
            why_not = str(error).removeprefix(f"{member.name}: ")
            self._found.append(ModelCheck(member.name, Verdict.ERROR, why_not))
            self._unread.append(member.name)

    def _add_under(self, member: Member, applied: Applied) -> None:
        terms, partner = applied.terms, None
        wanted = FIGURES if terms.increases else figures_for(terms)
        model = ModelSide(member.name, member.read(zeros=terms.settings.zeros), wanted)
        terms = _for_this_member(terms, member, model)
        if terms.baseline is not None:
            with about("baseline"):
                matcher = self._used[applied] = self._matcher(terms.baseline)
                if member.name.startswith("<") and matcher.baseline.files:
                    raise TflopsError("it pairs models by their paths, and this one has none")
                partner = find_previous_version(matcher, member, model, terms.settings)
        most = terms.limits.get("max_size")
        if member.bundle and most is not None and (member.bundle, most) not in self._bundles:
            self._bundles.add((member.bundle, most))
            self._found.append(together.bundle_size(member.bundle, most))
        checks = Judge(model, terms, partner).checks()
        for gone in removed_signatures(partner.side, model, terms.settings) if partner else ():
            self._removed_signatures[gone.title] = gone
        is_new = bool(terms.increases) and not partner
        sha256 = None
        if is_new or any(map(_has_failed_a_comparison, checks)):
            sha256 = member.data.digest().hex() if terms.accept else member.sha256()
        is_accepted = bool(sha256 and sha256.startswith(terms.accept))
        if is_new and not is_accepted:
            rows = range(len(self._found), len(self._found) + len(checks))
            self._gained[applied].append(_Gained(rows, together.amounts_of(model, terms), sha256))
        self._found += [_compared(each, None, sha256, is_accepted) for each in checks]

    def _matcher(self, baseline: Source | Report) -> BaselineMatcher:
        """Open a baseline only once, because it may be large or come from a pipe."""

        def key(each: object) -> Hashable:
            return os.fspath(each) if isinstance(each, str | os.PathLike) else id(each)

        if key(baseline) not in self._matchers:
            users = [e for e in self._coverage.applied if key(e.terms.baseline) == key(baseline)]
            try:
                today = self._coverage.today(users)
                self._matchers[key(baseline)] = BaselineMatcher(
                    open_baseline(baseline, today), today
                )
            except TflopsError as error:
                self._matchers[key(baseline)] = error
        if isinstance(matcher := self._matchers[key(baseline)], TflopsError):
            raise matcher
        return matcher

    def _settle_new_and_lost(
        self, matcher: BaselineMatcher, budgets: list[Applied]
    ) -> list[ModelChange]:
        """Hold what each budget has gained against what it has lost, and give the lost models."""
        found, patterns = self._found, self._coverage.patterns(budgets)
        if not matcher.is_for_these_models:
            for i in (i for each in budgets for gained in self._gained[each] for i in gained.rows):
                found[i] = ModelCheck(found[i].model, Verdict.ERROR, _NOTHING_PAIRS)
            return []
        is_checked, is_unread = any_of(patterns), any_of(self._unread)
        lost = list(matcher.removed_models(lambda name: is_checked(name) and not is_unread(name)))
        removed: dict[str, ModelChange] = {}
        for applied in budgets if lost else ():
            its = [
                (spelt_like(patterns[0], name), old) for name, old in lost if applied.covers(name)
            ]
            for name, old in its:
                removed[name] = removed.get(name) or removed_model(
                    name, old, applied.terms.settings
                )
            if its and self._gained[applied]:
                self._replace(its, self._gained[applied], applied.terms)
        return list(removed.values())

    def _replace(
        self, lost: list[tuple[str, BaselineEntry]], gained: list[_Gained], terms: Terms
    ) -> None:
        compared = together.in_place_of(lost, [each.amounts for each in gained], terms)
        for rows, _, sha256 in gained:
            for i in rows:
                self._found[i] = _compared(self._found[i], compared, sha256, is_accepted=False)

    def _total_sizes(self) -> Iterator[ModelCheck]:
        """A budget's limit is on all its models, and a flag's on those that are named."""
        coverage = self._coverage
        is_of_the_named = coverage.sources and coverage.alone.terms.total_size is not None
        for applied in [coverage.alone] if is_of_the_named else self._used:
            if (most := applied.terms.total_size) is not None:
                title = some_of(list(map(without_secrets, applied.patterns))) or "the models"
                yield together.total_size(title, coverage.members_of(applied), most)

    def _uncovered(self, by_matcher: Mapping[BaselineMatcher, list[Applied]]) -> list[ModelCheck]:
        names = {
            name: None
            for matcher, budgets in by_matcher.items()
            if matcher.baseline.repositories and not self._coverage.sources
            for name in self._coverage.uncovered(
                matcher.baseline, tracked=any(each.terms.tracked for each in budgets)
            )
        }
        return [ModelCheck.undecided(name, "path", _UNCOVERED) for name in names]


def _for_this_member(terms: Terms, member: Member, model: ModelSide) -> Terms:
    """`--context` applies to a bundle's language model, and not to its others."""
    if member.bundle and "tf_lite_" in member.name.lower() and not member.is_prefill_decode:
        with suppress(NoContext):
            model.selected_signatures(terms.settings)
            return terms
        return terms._replace(settings=terms.settings._replace(context=None))
    return terms


def _has_failed_a_comparison(check: ModelCheck) -> bool:
    return any(each.is_on_growth and each.verdict is not Verdict.PASS for each in check.limits)


def _compared(
    check: ModelCheck, growth: list[LimitCheck] | None, sha256: str | None, is_accepted: bool
) -> ModelCheck:
    """A check with other comparisons, if any are given, and with its approval."""
    if growth is not None:
        absolute = [each for each in check.limits if not each.is_on_growth]
        check = replace(check, limits=(*absolute, *growth))
    accept = sha256[:_ACCEPT_DIGITS] if sha256 and _has_failed_a_comparison(check) else None
    if accept and is_accepted:
        limits = tuple(passed(each) if each.is_on_growth else each for each in check.limits)
        check = replace(check, limits=limits, notes=(*check.notes, note("accepted", digits=accept)))
    verdict = worst([Verdict.PASS, *(each.verdict for each in check.limits)])
    return replace(check, verdict=verdict, accept=accept)
