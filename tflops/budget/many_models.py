"""Check all the models that a check covers, and compare the added ones with the removed ones."""

import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tflops.base.errors import NotCheckedOut, TflopsError, about, faults_as_errors
from tflops.base.urls import git_ref_in
from tflops.budget.absolute import figures_needed_by
from tflops.budget.coverage import Coverage, CoveredModel, ScopedBudget
from tflops.budget.growth import Costs, check_replacement, costs_of_model
from tflops.budget.in_memory import side_of_report
from tflops.budget.keywords import ACCEPT_DIGITS, Budget
from tflops.budget.one_model import ModelChecker, without_unusable_context
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict, verdict_of
from tflops.budget.sizes import check_bundle_size, check_total_size
from tflops.budget.verdicts import as_passed
from tflops.compare.baselines import open_baseline
from tflops.compare.entries import BaselineEntry, sha256_of
from tflops.compare.matching import BaselineMatcher
from tflops.compare.models import (
    ModelChange,
    PreviousVersion,
    find_previous_version,
    removed_model,
    removed_signatures,
)
from tflops.compare.sides import ModelSide, Side, side_of
from tflops.compare.successors import folder_of, name_in_folder, predecessors
from tflops.results.figures import FIGURES
from tflops.results.notes import note
from tflops.results.report import Report
from tflops.sources.git import Revision
from tflops.sources.keys import absolute_key, relative, relative_unless_absolute
from tflops.sources.members import Bundle, Member, Source, split_address
from tflops.sources.paths import any_of
from tflops.sources.search import each_model

_MOST_ADVISED_MODELS = 5  # since the advice counts a model several times
_NOTHING_PAIRS = (
    "baseline: none of its models pairs with one that is checked; "
    "name the folder that it was made of, or save it again"
)


class _AddedModel(NamedTuple):
    """A model that the baseline lacks."""

    positions: range  # of its signatures' checks, among all checks
    costs: Costs
    sha256: str | None
    name: str
    is_accepted: bool


class Checker:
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
        self._advised_models = 0
        self._checked_again: dict[int, list[ModelCheck]] = {}  # what replaces each of some checks

    @cached_property
    def _git_baselines(self) -> dict[BaselineMatcher, list[ScopedBudget]]:
        coverage = self._coverage
        found = defaultdict[BaselineMatcher, list[ScopedBudget]](list)
        for scoped in coverage.budgets or [coverage.flags_alone]:
            baseline = scoped.budget.baseline
            if baseline is not None and git_ref_in(baseline) is not None:
                with suppress(TflopsError):  # each model that needs this baseline will report it
                    found[self._open_baseline(baseline)].append(scoped)
        return found

    def revision_of_budget_file(self) -> Revision | None:
        """Return the git baseline of the repository that holds the budget file, if there is one."""
        revisions = (each for one in self._git_baselines for each in one.baseline.revisions)
        folder = self._coverage.config_folder
        return next((e for e in revisions if e.repository.inside(folder) is not None), None)

    def uncovered_models(self) -> list[str]:
        """Return the models that are new since a git baseline, and that no budget covers."""
        names: dict[str, None] = {}
        for matcher, budgets in self._git_baselines.items():
            tracked = any(each.budget.tracked for each in budgets)
            names |= dict.fromkeys(self._coverage.uncovered(matcher.baseline, tracked=tracked))
        return list(names)

    def run(self) -> CheckResult:
        for covered in self._coverage.models(needs_limits=True):
            self._check_under_each_budget(covered)

        budgets_by_baseline = defaultdict[BaselineMatcher, list[ScopedBudget]](list)
        for scoped, matcher in self._used_budgets.items():
            if matcher:
                budgets_by_baseline[matcher].append(scoped)
        removed: list[ModelChange] = []
        for matcher, budgets in budgets_by_baseline.items():
            changes = self._compare_added_with_removed(matcher, budgets)
            replaced = self._compare_successors(matcher, budgets)
            removed += [each for each in changes if relative(each.model) not in replaced]
        removed += self._removed_signatures.values()
        checks = [each for at in range(len(self._checks)) for each in self._final_checks(at)]
        checks += self._check_total_sizes()

        notes = [each for matcher in budgets_by_baseline for each in matcher.baseline.notes]
        notes += [note("vanished-model", model=each.title) for each in removed]
        return CheckResult(tuple(checks), None, tuple(notes), tuple(removed))

    def _final_checks(self, position: int) -> list[ModelCheck]:
        return self._checked_again.get(position, [self._checks[position]])

    def _check_under_each_budget(self, covered: CoveredModel) -> None:
        """Check one model. Whatever goes wrong becomes that model's result."""
        member, budgets = covered
        name = member.model if isinstance(member, Report) else member.name
        try:
            if isinstance(budgets, TflopsError):
                raise budgets
            for scoped in budgets:
                self._used_budgets.setdefault(scoped, None)
                with faults_as_errors():
                    self._check_under(name, member, scoped)
        except NotCheckedOut as why:
            self._checks.append(ModelCheck.undecided(name, "checkout", str(why)))
            self._unread_files.append(name)
        except TflopsError as error:
            message = str(error).removeprefix(f"{name}: ")
            self._checks.append(ModelCheck(name, Verdict.ERROR, message))
            self._unread_files.append(name)

    def _check_under(self, name: str, member: Member | Report, scoped: ScopedBudget) -> None:
        model, budget = _open_model(member, scoped.budget)
        previous = self._previous_version(member, model, scoped, budget)
        if isinstance(member, Member):
            self._check_bundle(member, budget)
        is_added = bool(budget.increases) and not previous
        checks = self._check_signatures(model, budget, previous)
        sha256 = _digest(member, budget) if is_added or any(map(_has_grown, checks)) else None
        is_accepted = sha256 is not None and sha256.startswith(budget.accept)
        if is_added:
            positions = range(len(self._checks), len(self._checks) + len(checks))
            costs = costs_of_model(model, budget)
            self._added[scoped].append(_AddedModel(positions, costs, sha256, name, is_accepted))
        self._checks += [_with_approval(each, sha256, is_accepted) for each in checks]

    def _check_signatures(
        self, model: Side, budget: Budget, previous: PreviousVersion | None
    ) -> list[ModelCheck]:
        gives_advice = self._advised_models < _MOST_ADVISED_MODELS
        checks = ModelChecker(model, budget, previous, gives_advice=gives_advice).check_signatures()
        if any(each.code == "would-fit" for check in checks for each in check.notes):
            self._advised_models += 1
        if previous:
            for removed in removed_signatures(previous.side, model, budget.settings):
                self._removed_signatures[removed.title] = removed
        return checks

    def _previous_version(
        self, member: Member | Report, model: Side, scoped: ScopedBudget, budget: Budget
    ) -> PreviousVersion | None:
        if budget.baseline is None:
            return None
        with about("baseline"):
            matcher = self._open_baseline(budget.baseline)
            self._used_budgets[scoped] = matcher
            has_no_path = model.name.startswith("<")  # it is "<bytes>" or "<stdin>"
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
            self._checks.append(check_bundle_size(member.bundle, budget))

    def _compare_added_with_removed(
        self, matcher: BaselineMatcher, budgets: list[ScopedBudget]
    ) -> list[ModelChange]:
        """Compare each budget's added models with its removed ones. Return the removed models."""
        if not matcher.is_for_these_models:
            self._fail_added_models(budgets)
            return []
        patterns = self._coverage.patterns(budgets)
        is_checked = any_of(patterns)
        is_unread = any_of(self._unread_files)
        gone = list(matcher.removed_models(lambda name: is_checked(name) and not is_unread(name)))
        if not gone:
            return []
        changes: dict[str, ModelChange] = {}
        for scoped in budgets:
            removed = [
                (relative_unless_absolute(patterns[0], name), old)
                for name, old in gone
                if scoped.covers(name)
            ]
            for name, old in removed:
                if name not in changes:
                    changes[name] = removed_model(name, old, scoped.budget.settings)
            added = [each for each in self._added[scoped] if not each.is_accepted]
            if removed and added:
                growth = check_replacement(removed, [each.costs for each in added], scoped.budget)
                self._give_growth_checks(added, growth)
        return list(changes.values())

    def _compare_successors(
        self, matcher: BaselineMatcher, budgets: list[ScopedBudget]
    ) -> set[str]:
        """Compare each added model that has a budget of its own with the model that it replaces.

        That budget no longer covers the old path, as after `tflops update` has followed `wake_v1`
        to `wake_v2`. Return the paths of the replaced models.
        """
        added = defaultdict[str, list[tuple[ScopedBudget, _AddedModel]]](list)
        for scoped in (
            budgets if matcher.is_for_these_models and not self._coverage.in_memory else ()
        ):
            paths = set(map(absolute_key, scoped.patterns))
            for model in self._added[scoped] if scoped is not self._coverage.flags_alone else ():
                if absolute_key(model.name) in paths:
                    added[relative(model.name)].append((scoped, model))
        if not added:
            return set()
        renames = {
            relative(new): relative(old)
            for revision in matcher.baseline.revisions
            for new, old in revision.renames().items()
        }
        gone = self._possible_predecessors(matcher, added, set(renames.values()))
        pairs = predecessors(gone, added, {}, renames)
        for new, old in pairs.items():
            for scoped, model in added[new]:
                self._check_again(model, scoped.budget, old, gone[old])
        return set(pairs.values())

    def _possible_predecessors(
        self, matcher: BaselineMatcher, added: Collection[str], renamed: Collection[str]
    ) -> dict[str, BaselineEntry]:
        """Return the baseline's models that are gone, and that an added one could replace."""
        files = [split_address(name)[0] for name in added]
        folders, names = set(map(folder_of, files)), set(map(name_in_folder, files))
        is_excluded = any_of(self._coverage.excluded)

        def is_related(address: str) -> bool:
            file = split_address(relative(address))[0]
            is_near = folder_of(file) in folders or name_in_folder(file) in names
            return (is_near or file in renamed) and not is_excluded(address)

        found = {relative(name): entry for name, entry in matcher.removed_models(is_related)}
        return {name: entry for name, entry in found.items() if _is_gone(name)}

    def _check_again(
        self, added: _AddedModel, budget: Budget, old_name: str, old: BaselineEntry
    ) -> None:
        """Check a model that seemed new, now against the model that it replaces."""
        try:
            with faults_as_errors():
                model, budget = _open_model(next(each_model(added.name)), budget)
                with about("baseline"):
                    previous = PreviousVersion(side_of(old, budget.settings), old_name)
                checks = self._check_signatures(model, budget, previous)
            checks = [_with_approval(each, added.sha256, added.is_accepted) for each in checks]
        except TflopsError as error:
            if added.is_accepted:
                return
            checks = [ModelCheck(added.name, Verdict.ERROR, str(error))]
        for position in added.positions:
            self._checked_again[position] = []
        self._checked_again[added.positions[0]] = checks

    def _fail_added_models(self, budgets: list[ScopedBudget]) -> None:
        """Report an error for models that only seem new, because the baseline is of other files."""
        for scoped in budgets:
            for added in self._added[scoped]:
                for position in () if added.is_accepted else added.positions:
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
                yield check_total_size(
                    scoped.title, coverage.models_in_total(scoped), scoped.budget
                )


def _open_model(member: Member | Report, budget: Budget) -> tuple[Side, Budget]:
    """Return a model, ready to be counted, and the budget as it applies to that model."""
    if isinstance(member, Report):
        return side_of_report(member, budget.settings), budget
    wanted = FIGURES if budget.increases else figures_needed_by(budget)
    model = ModelSide(member.name, member.read(zeros=budget.settings.zeros), wanted)
    return model, without_unusable_context(budget, member, model)


def _digest(member: Member | Report, budget: Budget) -> str | None:
    """Return a model's SHA-256. A hosted model is downloaded for it only if it may be accepted."""
    if isinstance(member, Member) and budget.accept:
        return member.data.digest().hex()
    return sha256_of(member)


def _identity_of(baseline: object) -> Hashable:
    return os.fspath(baseline) if isinstance(baseline, str | os.PathLike) else id(baseline)


def _is_gone(name: str) -> bool:
    file, member = split_address(name)
    if not os.path.lexists(file):
        return True
    return bool(member) and all(each.name != name for each in each_model(file))


def _has_grown(check: ModelCheck) -> bool:
    return any(each.is_on_growth and each.verdict is not Verdict.PASS for each in check.limits)


def _with_approval(check: ModelCheck, sha256: str | None, is_accepted: bool) -> ModelCheck:
    """Say which `accept` would approve a model's growth, and pass that growth if it is accepted."""
    accept = sha256[:ACCEPT_DIGITS] if sha256 and _has_grown(check) else None
    if accept and is_accepted:
        limits = tuple(as_passed(each) if each.is_on_growth else each for each in check.limits)
        check = replace(check, limits=limits, notes=(*check.notes, note("accepted", digits=accept)))
    return replace(check, verdict=verdict_of(check.limits), accept=accept)
