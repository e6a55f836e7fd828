"""Check models against their budgets, which come from keywords, a budget file, or both."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tflops.base.errors import TflopsError
from tflops.budget.config import find_config, parse_config, read_config
from tflops.budget.coverage import Coverage
from tflops.budget.cure import cure_for
from tflops.budget.file_changes import budget_changes
from tflops.budget.in_memory import model_in_memory
from tflops.budget.keywords import budget_from
from tflops.budget.limits import Limits, Quantity
from tflops.budget.many_models import Checker
from tflops.budget.results import (
    OUT_OF_DATE,
    BudgetChange,
    CheckResult,
    LimitCheck,
    ModelCheck,
    Verdict,
    verdict_of,
)
from tflops.budget.saving import save_counts
from tflops.results.report import Report
from tflops.results.settings import Counting, given_only
from tflops.sources.keys import relative
from tflops.sources.members import Source
from tflops.sources.paths import any_of, patterns_from

if TYPE_CHECKING:
    from tflops.budget.upkeep.housekeeping import Chore

_BY_HAND = "correct the budget file by hand"


class Keywords(Limits, Counting, total=False):
    max_total_size: Quantity | None
    baseline: Source | Report | None
    max_increase: Quantity | Sequence[str] | Mapping[str, Quantity] | None
    accept: str | Sequence[str] | None
    allow_incomplete: bool | None
    allow_new: bool | None
    tracked: bool | None


def check(
    *models: Source | Report | Iterable[str | os.PathLike[str]],
    path: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    **keywords: Unpack[Keywords],
) -> CheckResult:
    """Check every signature of some models against a budget.

    Args:
        *models: Files, folders, globs, bytes, or one `Report`. By default, the models that the
            budget file names.
        path: For bytes or a `Report`, the path whose budget and baseline apply. It need not exist.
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
    return check_covered(coverage_of(models, config, keywords, path), save_baseline)


def coverage_of(
    models: Sequence[object],
    config: str | os.PathLike[str] | None,
    keywords: Mapping[str, object],
    path: str | os.PathLike[str] | None = None,
) -> Coverage:
    """Read the flags and the budget file, and find what they cover. No model is read yet."""
    flags = given_only(keywords)
    budget_from(flags)  # a mistake in the flags is reported before one in the file
    file = find_config() if config is None else patterns_from(config)[0]
    entries = read_config(file) if file else []
    if not models and not entries:
        raise TflopsError("name a model to check, or write its budget with `tflops init`")
    in_memory = None
    if path is not None or any(isinstance(each, Report) for each in models):
        name, in_memory = model_in_memory(models, path)
        models = [name]
    is_named = config is not None
    return Coverage(models, entries, file, flags, is_config_named=is_named, in_memory=in_memory)


def check_covered(coverage: Coverage, save_baseline: str | os.PathLike[str] | None) -> CheckResult:
    """Check the covered models, or with `save_baseline` count them and save the counts."""
    if save_baseline is None:
        result = _check(coverage)
    else:
        result = save_counts(coverage, patterns_from(save_baseline)[0])
        result = replace(result, notes=(*coverage.notes, *result.notes))
    if not result.models:
        why = " ".join(each.message for each in coverage.notes) or "every one is excluded"
        raise TflopsError(f"no model is left to check: {why}")
    return replace(result, config=coverage.config if coverage.has_used_config else None)


def _check(coverage: Coverage) -> CheckResult:
    """Check the models.

    If the budget file is out of date, they are checked against what `tflops update` would make of
    it. So a renamed or new model has figures, and one run shows all that must be done.
    """
    checker = Checker(coverage)
    checked = coverage
    chores: list[Chore] = []
    uncovered = [] if coverage.named_models else checker.uncovered_models()
    if not coverage.named_models and (uncovered or coverage.lost_paths):
        checked, chores = _after_housekeeping(coverage, uncovered)
    result = (checker if checked is coverage else Checker(checked)).run()
    checks = _with_findings(result.models, chores, uncovered, checked)

    changes: tuple[BudgetChange, ...] = ()
    if revision := checker.revision_of_budget_file():
        renamed = [each.change for each in checks if each.change and each.change.old_model]
        moved = {relative(each.model): relative(str(each.old_model)) for each in renamed}
        changes = budget_changes(revision, coverage, moved)
    also_name = [each.model for each in chores if each.must_be_named]
    cure = cure_for(checks, checked, also_name)
    if cure and cure.startswith("tflops") and checked is coverage:
        # That command would also give new models a budget, which the baseline may then fail.
        _, unseen = _after_housekeeping(coverage, [relative(checks[0].model)])
        added = [each.model for each in unseen if each.remedy and coverage.has_file(each.model)]
        cure = cure_for(checks, checked, added)
    return replace(
        result,
        models=checks,
        notes=(*checked.notes, *result.notes),
        budget_changes=changes,
        cure=cure,
    )


def _after_housekeeping(coverage: Coverage, uncovered: list[str]) -> tuple[Coverage, list["Chore"]]:
    """Return what a check would cover after `tflops update`, and what that would find."""
    from tflops.budget.upkeep import tidied  # tomlkit is slow to load, and rarely needed

    config = str(coverage.config)
    try:
        data, chores = tidied(Path(config).read_bytes(), config, uncovered)
        entries = parse_config(data, config)
    except TflopsError:  # the plain check then reports each path that leads nowhere
        return coverage, []
    after = Coverage([], entries, config, coverage.flags, is_config_named=coverage.is_config_named)
    return after, chores


def _with_findings(
    checks: Sequence[ModelCheck], chores: Sequence["Chore"], uncovered: list[str], after: Coverage
) -> tuple[ModelCheck, ...]:
    """Fail each model for which the budget file is out of date."""
    findings = {}
    for chore in chores:
        if chore.remedy or chore.model in uncovered:
            verdict = Verdict.ERROR if chore.is_a_guess else Verdict.UNDECIDED
            advice = None if chore.remedy else _BY_HAND
            findings[chore.model] = _finding(verdict, chore.finding, advice)
    for name in uncovered:
        if (
            name not in findings
            and not after.budgets_for(name)
            and not any_of(after.excluded)(name)
        ):
            why = f"{name} is new, and no budget covers it"
            findings[name] = _finding(Verdict.UNDECIDED, why, "give it one, or name it in exclude")

    found = []
    for check in checks:
        finding = None if check.error or not findings else findings.pop(relative(check.model), None)
        found.append(_with_finding(check, finding) if finding else check)
    found += [_with_finding(ModelCheck(name, Verdict.PASS), e) for name, e in findings.items()]
    return tuple(found)


def _finding(verdict: Verdict, why: str, advice: str | None) -> LimitCheck:
    return LimitCheck(OUT_OF_DATE, "budget", "", verdict, reason=why, advice=advice)


def _with_finding(check: ModelCheck, finding: LimitCheck) -> ModelCheck:
    limits = (finding, *check.limits)
    error = finding.reason if finding.verdict is Verdict.ERROR else None
    return replace(check, limits=limits, verdict=verdict_of(limits), error=error)
