"""Check models against their budgets, which come from keywords, a budget file, or both."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Unpack

from tflops.base.errors import NoContext, NotCheckedOut, TflopsError, about, faults_as_errors
from tflops.base.text import some_of
from tflops.base.urls import without_secrets
from tflops.budget.absolute import figures_needed_by
from tflops.budget.config import find_config, read_config
from tflops.budget.coverage import Coverage, CoveredModel, ScopedBudget
from tflops.budget.growth import Costs, check_replacement, costs_of_model
from tflops.budget.keywords import Budget, budget_from
from tflops.budget.limits import Limits, Quantity
from tflops.budget.one_model import ModelChecker
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict, verdict_of
from tflops.budget.saving import save_counts
from tflops.budget.sizes import check_bundle_size, check_total_size
from tflops.budget.verdicts import as_passed
from tflops.compare.baselines import open_baseline
from tflops.compare.matching import BaselineMatcher
from tflops.compare.models import (
    ModelChange,
    PreviousVersion,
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

ACCEPT_DIGITS = 12  # of a model's SHA-256, in the `accept` that a check suggests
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
    """Check every signature of some models against a budget.

    Args:
        *models: Files, folders, globs or bytes. By default, the models that the budget file names.
        config: The budget file. By default, the nearest `tflops.toml` or `pyproject.toml`.
        save_baseline: A file to save the models' figures to. No limit is then checked.
        **keywords: The command line's flags, such as `max_flops`, `baseline` and `max_increase`,
            and the counting flags of `analyze`. They override the budget file.

    Returns:
        A `CheckResult`, which is true only if every model passes. A model that cannot be read is
        part of the result, and raises nothing.

    Raises:
        TflopsError: If a keyword or the budget file is wrong.

    Example:
        >>> assert tflops.check("model.tflite", max_flops="250k")
        >>> tflops.check("model.tflite", max_flops="200k")
        <model.tflite: FLOPs over by 33.47 kFLOPs (233,472 > 200,000)>
    """
    return check_covered(coverage_of(models, config, keywords), save_baseline)


def coverage_of(
    models: Sequence[object], config: str | os.PathLike[str] | None, keywords: Mapping[str, object]
) -> Coverage:
    """Read the flags and the budget file, and find what they cover. No model is read yet."""
    flags = given_only(keywords)
    budget_from(flags)  # a mistake in the flags is reported before one in the file
    path = find_config() if config is None else patterns_from(config)[0]
    entries = read_config(path) if path else []
    if not models and not entries:
        raise TflopsError("name a model to check, or write its budget with `tflops init`")
    return Coverage(models, entries, path, flags)


def check_covered(coverage: Coverage, save_baseline: str | os.PathLike[str] | None) -> CheckResult:
    """Check the covered models, or with `save_baseline` count them and save the counts."""
    if save_baseline is None:
        result = _Checker(coverage).run()
    else:
        result = save_counts(coverage, patterns_from(save_baseline)[0])
    if not result.models:
        why = " ".join(each.message for each in coverage.notes) or "every one is excluded"
        raise TflopsError(f"no model is left to check: {why}")
    config = coverage.config if coverage.has_used_config else None
    return replace(result, config=config, notes=(*coverage.notes, *result.notes))


class _AddedModel(NamedTuple):
    """A model that the baseline lacks."""

    positions: range  # of its signatures' checks, among all checks
    costs: Costs
    sha256: str | None


class _Checker:
    """Checks the models one by one, and then compares the added ones with the removed ones."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._checks: list[ModelCheck] = []
        self._open_baselines: dict[Hashable, BaselineMatcher | TflopsError] = {}
        # Each budget that has covered a model, with its baseline if it has one.
        self._used_budgets: dict[ScopedBudget, BaselineMatcher | None] = {}
        self._added = defaultdict[ScopedBudget, list[_AddedModel]](list)
        self._checked_bundles: set[tuple[Bundle, int]] = set()  # each with the limit on its size
        self._unread_files: list[str] = []
        self._removed_signatures: dict[str, ModelChange] = {}  # by title

    def run(self) -> CheckResult:
        for covered in self._coverage.models(needs_limits=True):
            self._check_under_each_budget(covered)

        budgets_by_baseline = defaultdict[BaselineMatcher, list[ScopedBudget]](list)
        for scoped, matcher in self._used_budgets.items():
            if matcher:
                budgets_by_baseline[matcher].append(scoped)
        removed: list[ModelChange] = []
        for matcher, budgets in budgets_by_baseline.items():
            removed += self._compare_added_with_removed(matcher, budgets)
        removed += self._removed_signatures.values()
        self._checks += self._check_total_sizes()
        self._checks += self._check_for_uncovered_models(budgets_by_baseline)

        notes = [each for matcher in budgets_by_baseline for each in matcher.baseline.notes]
        notes += [note("vanished-model", model=each.title) for each in removed]
        return CheckResult(tuple(self._checks), None, tuple(notes), tuple(removed))

    def _check_under_each_budget(self, covered: CoveredModel) -> None:
        """Check one model. Whatever goes wrong becomes that model's result."""
        member, budgets = covered
        try:
            if isinstance(budgets, TflopsError):
                raise budgets
            for scoped in budgets:
                self._used_budgets.setdefault(scoped, None)
                with faults_as_errors():
                    self._check_under(member, scoped)
        except NotCheckedOut as why:
            self._checks.append(ModelCheck.undecided(member.name, "checkout", str(why)))
            self._unread_files.append(member.name)
        except TflopsError as error:
            message = str(error).removeprefix(f"{member.name}: ")
            self._checks.append(ModelCheck(member.name, Verdict.ERROR, message))
            self._unread_files.append(member.name)

    def _check_under(self, member: Member, scoped: ScopedBudget) -> None:
        budget = scoped.budget
        wanted = FIGURES if budget.increases else figures_needed_by(budget)
        model = ModelSide(member.name, member.read(zeros=budget.settings.zeros), wanted)
        budget = _without_context_if_unused(budget, member, model)
        previous = self._previous_version(member, model, scoped, budget)
        self._check_bundle(member, budget)
        checks = ModelChecker(model, budget, previous).check_signatures()
        if previous:
            for removed in removed_signatures(previous.side, model, budget.settings):
                self._removed_signatures[removed.title] = removed

        # The digest reads the whole model, so it is worked out only if it may be needed.
        is_added = bool(budget.increases) and not previous
        sha256 = None
        if is_added or any(map(_has_unapproved_growth, checks)):
            sha256 = member.data.digest().hex() if budget.accept else member.sha256()
        is_accepted = sha256 is not None and sha256.startswith(budget.accept)
        if is_added and not is_accepted:
            positions = range(len(self._checks), len(self._checks) + len(checks))
            self._added[scoped].append(
                _AddedModel(positions, costs_of_model(model, budget), sha256)
            )
        self._checks += [_with_approval(each, sha256, is_accepted) for each in checks]

    def _previous_version(
        self, member: Member, model: ModelSide, scoped: ScopedBudget, budget: Budget
    ) -> PreviousVersion | None:
        if budget.baseline is None:
            return None
        with about("baseline"):
            matcher = self._open_baseline(budget.baseline)
            self._used_budgets[scoped] = matcher
            has_no_path = member.name.startswith("<")  # it is "<bytes>" or "<stdin>"
            if has_no_path and matcher.baseline.files:
                raise TflopsError("it pairs models by their paths, and this one has none")
            return find_previous_version(matcher, member, model, budget.settings)

    def _open_baseline(self, baseline: Source | Report) -> BaselineMatcher:
        """Open a baseline. That is done only once, because it may be large or come from a pipe."""
        key = _identity_of(baseline)
        if key not in self._open_baselines:
            budgets = self._coverage.budgets
            users = [each for each in budgets if _identity_of(each.budget.baseline) == key]
            try:
                current = self._coverage.current_files(users)
                opened = open_baseline(baseline, current)
                self._open_baselines[key] = BaselineMatcher(opened, current)
            except TflopsError as error:
                self._open_baselines[key] = error
        matcher = self._open_baselines[key]
        if isinstance(matcher, TflopsError):
            raise matcher
        return matcher

    def _check_bundle(self, member: Member, budget: Budget) -> None:
        """Check the size of the bundle that a model is in, unless that has been done."""
        maximum = budget.limits.get("max_size")
        if member.bundle is None or maximum is None:
            return
        if (member.bundle, maximum) not in self._checked_bundles:
            self._checked_bundles.add((member.bundle, maximum))
            self._checks.append(check_bundle_size(member.bundle, maximum))

    def _compare_added_with_removed(
        self, matcher: BaselineMatcher, budgets: list[ScopedBudget]
    ) -> list[ModelChange]:
        """Compare each budget's added models with its removed ones. Return the removed models."""
        if not matcher.is_for_these_models:
            self._fail_added_models(budgets)
            return []
        patterns = self._coverage.patterns(budgets)
        is_checked, is_unread = any_of(patterns), any_of(self._unread_files)
        gone = list(matcher.removed_models(lambda name: is_checked(name) and not is_unread(name)))
        if not gone:
            return []
        changes: dict[str, ModelChange] = {}
        for scoped in budgets:
            removed = [
                (spelt_like(patterns[0], name), old) for name, old in gone if scoped.covers(name)
            ]
            for name, old in removed:
                if name not in changes:
                    changes[name] = removed_model(name, old, scoped.budget.settings)
            if removed and (added := self._added[scoped]):
                growth = check_replacement(removed, [each.costs for each in added], scoped.budget)
                self._give_growth_checks(added, growth)
        return list(changes.values())

    def _fail_added_models(self, budgets: list[ScopedBudget]) -> None:
        """Report an error for models that only seem new, because the baseline is of other files."""
        for scoped in budgets:
            for added in self._added[scoped]:
                for position in added.positions:
                    name = self._checks[position].model
                    self._checks[position] = ModelCheck(name, Verdict.ERROR, _NOTHING_PAIRS)

    def _give_growth_checks(self, models: list[_AddedModel], growth: list[LimitCheck]) -> None:
        """Replace the checks on the growth of these models."""
        for added in models:
            for position in added.positions:
                old = self._checks[position]
                absolute = [each for each in old.limits if not each.is_on_growth]
                new = replace(old, limits=(*absolute, *growth))
                self._checks[position] = _with_approval(new, added.sha256, is_accepted=False)

    def _check_total_sizes(self) -> Iterator[ModelCheck]:
        """Check `max-total-size`. A budget's is on all its models, and a flag's on those named."""
        coverage = self._coverage
        budgets = list(self._used_budgets)
        if coverage.named_models and coverage.flags_alone.budget.total_size is not None:
            budgets = [coverage.flags_alone]
        for scoped in budgets:
            if scoped.budget.total_size is not None:
                title = some_of(list(map(without_secrets, scoped.patterns))) or "the models"
                yield check_total_size(title, coverage.members_of(scoped), scoped.budget.total_size)

    def _check_for_uncovered_models(
        self, budgets_by_baseline: Mapping[BaselineMatcher, list[ScopedBudget]]
    ) -> list[ModelCheck]:
        """Fail each model that is new since a git baseline, and that no budget covers."""
        names: dict[str, None] = {}
        for matcher, budgets in budgets_by_baseline.items():
            if matcher.baseline.repositories and not self._coverage.named_models:
                tracked = any(each.budget.tracked for each in budgets)
                names |= dict.fromkeys(self._coverage.uncovered(matcher.baseline, tracked=tracked))
        return [ModelCheck.undecided(name, "path", _UNCOVERED) for name in names]


def _identity_of(baseline: object) -> Hashable:
    return os.fspath(baseline) if isinstance(baseline, str | os.PathLike) else id(baseline)


def _without_context_if_unused(budget: Budget, member: Member, model: ModelSide) -> Budget:
    """Drop `--context` for the other models of a bundle, such as its embedder."""
    if member.bundle and "tf_lite_" in member.name.lower() and not member.is_prefill_decode:
        with suppress(NoContext):
            model.selected_signatures(budget.settings)
            return budget
        return budget._replace(settings=budget.settings._replace(context=None))
    return budget


def _has_unapproved_growth(check: ModelCheck) -> bool:
    return any(each.is_on_growth and each.verdict is not Verdict.PASS for each in check.limits)


def _with_approval(check: ModelCheck, sha256: str | None, is_accepted: bool) -> ModelCheck:
    """Say which `accept` would approve a model's growth, and pass that growth if it is accepted."""
    accept = sha256[:ACCEPT_DIGITS] if sha256 and _has_unapproved_growth(check) else None
    if accept and is_accepted:
        limits = tuple(as_passed(each) if each.is_on_growth else each for each in check.limits)
        check = replace(check, limits=limits, notes=(*check.notes, note("accepted", digits=accept)))
    return replace(check, verdict=verdict_of(check.limits), accept=accept)
