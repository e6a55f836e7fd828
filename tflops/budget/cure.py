"""Find the one command that would make a failed check pass, if there is such a command.

`tflops update` changes only the budget file. So it is no cure for a limit that was given as a flag,
for a model that cannot be read, or for one that the target does not run.
"""

import os
import shlex
from collections.abc import Collection, Iterable, Sequence

from tflops.budget.coverage import Coverage
from tflops.budget.limits import ARENA, TOTAL_SIZE
from tflops.budget.results import OUT_OF_DATE, LimitCheck, ModelCheck, Verdict
from tflops.results.settings import OPTIONS
from tflops.sources.members import split_address


def cure_for(
    checks: Sequence[ModelCheck], coverage: Coverage, also_name: Collection[str]
) -> str | None:
    """Return a `tflops update` command, or else the `--accept` flags to add to the check."""
    failed = [each for each in checks if each.verdict is not Verdict.PASS]
    if not failed or any(each.error and not each.is_out_of_date for each in failed):
        return None
    names = _models_to_approve(failed, checks, coverage)
    if names is None:
        return _accept_flags(checks)
    words = ["tflops", "update", *map(_as_argument, dict.fromkeys([*names, *also_name]))]
    if coverage.is_config_named:
        words += ["--config", str(coverage.config)]
    command = shlex.join(words)
    return command if command.isprintable() else None


def _models_to_approve(
    failed: Iterable[ModelCheck], checks: Sequence[ModelCheck], coverage: Coverage
) -> list[str] | None:
    """Return the models that `update` must be given, or None if it would not help."""
    if not coverage.has_used_config or (coverage.named_models and coverage.lost_paths):
        return None
    names: list[str] = []
    for model in failed:
        for limit in model.failures:
            if not _can_be_updated(limit, coverage):
                return None
            if limit.name == TOTAL_SIZE:
                grown = _changed_models_in_total(model, checks, coverage)
                if not grown:
                    return None
                names += grown
            elif limit.name != OUT_OF_DATE:
                names.append(model.model)
    # A model that is hosted, piped or in memory may be another by the time that `update` reads it.
    are_files = all(os.path.isfile(split_address(name)[0]) for name in names)
    are_covered = all(coverage.budgets_for(name) or _is_a_bundle(name, checks) for name in names)
    return names if are_files and are_covered and not coverage.in_memory else None


def _can_be_updated(limit: LimitCheck, coverage: Coverage) -> bool:
    if limit.name == OUT_OF_DATE:
        return limit.advice is None
    if not coverage.flags.keys().isdisjoint(OPTIONS):  # `update` would count in another way
        return False
    runs_nowhere = limit.figure in ARENA.figures and not limit.reading.counted
    if limit.is_on_growth:
        return True
    return limit.name not in (*coverage.flags, "target", "checkout") and not runs_nowhere


def _changed_models_in_total(
    total: ModelCheck, checks: Sequence[ModelCheck], coverage: Coverage
) -> list[str]:
    """Return the models under a limit on the total size that are new or have changed."""
    if total.limits[0].verdict is not Verdict.OVER:
        return []
    changed = [e.model for e in checks if e.change and e.change.change != "unchanged"]
    return [
        name
        for name in changed
        if any(each.title == total.model for each in coverage.budgets_for(name))
    ]


def _is_a_bundle(name: str, checks: Sequence[ModelCheck]) -> bool:
    return any(split_address(each.model)[0] == name != each.model for each in checks)


def _accept_flags(checks: Sequence[ModelCheck]) -> str | None:
    """Return the flags that approve growth, if nothing else fails. Those in use are repeated."""
    for model in checks:
        if model.failures and not (model.accept and all(e.is_on_growth for e in model.failures)):
            return None
    digests = dict.fromkeys(model.accept for model in checks if model.accept)
    return " ".join(f"--accept {each}" for each in digests)


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
