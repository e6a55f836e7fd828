"""Check a model against the limits that do not depend on a baseline."""

from dataclasses import replace

from tflops.base.cost import Convention
from tflops.base.targets import EVERY_BUILD
from tflops.budget.keywords import Budget
from tflops.budget.limits import ARENA, LIMITS, RAM, Cases, Limit, cases_in, limit_for
from tflops.budget.requirements import check_requirements
from tflops.budget.results import LimitCheck, Verdict
from tflops.budget.verdicts import as_undecided, check_every_case, check_limit
from tflops.compare.sides import Side
from tflops.results.certainty import UNKNOWN
from tflops.results.figures import ESTIMATED_SIZE
from tflops.results.report import Report
from tflops.results.settings import Settings


def figures_needed_by(budget: Budget) -> set[str]:
    """Return the names of the figures that a budget's absolute limits need."""
    limits = [limit_for(key, budget.settings.target) for key in budget.limits]
    return {*ESTIMATED_SIZE, *(name for limit in limits for name in limit.figures)}


def check_absolute_limits(model: Side, report: Report, budget: Budget) -> list[LimitCheck]:
    """Check one signature against each limit, and then whether the target runs the model."""
    checks = [
        replace(_check_one_limit(key, model, report, budget), written=budget.written.get(key))
        for key in budget.limits
    ]
    checks += check_requirements(report, budget.operators, budget.precision)
    runs = _check_that_it_runs(report, budget)
    if not runs:
        return checks
    is_said_already = any(
        check.figure in ARENA.figures and check.verdict is runs.verdict for check in checks
    )
    return checks if is_said_already else [*checks, runs]


def measure_for_limit(side: Side, report: Report, limit: Limit, given: Settings) -> Cases:
    """Return a limit's figure, and count the model again if the report cannot give it."""
    settings = report.settings._replace(rules=given.rules)  # a report does not keep the rules
    if limit is ARENA and not settings.target:
        report = side.report(report.signature, settings._replace(target=EVERY_BUILD))
    elif limit is LIMITS["max_macs"] and report.has_branches:
        # The report follows the branch with the most FLOPs, and another may have more MACs.
        report = side.report(report.signature, settings._replace(convention=Convention.MACS))
    return cases_in(report, limit)


def _check_one_limit(key: str, model: Side, report: Report, budget: Budget) -> LimitCheck:
    limit = limit_for(key, report.settings.target)
    maximum = budget.for_one_inference(key)
    cases = measure_for_limit(model, report, limit, budget.settings)
    if not cases:  # it is an arena, and no build runs the model
        check = check_limit(key, limit, UNKNOWN, maximum)
        return replace(
            check, verdict=Verdict.OVER, reason=_why_no_build_runs(model, report, budget)
        )
    check = check_every_case(key, limit, cases, maximum, budget.allow_incomplete)
    if limit is RAM and check.verdict is not Verdict.PASS and not report.language_model:
        return replace(check, advice="for a microcontroller, add --target")
    if key == "max_size" and report.lacks_weights and not budget.allow_incomplete:
        return as_undecided(check, "the file lacks some of its weights")
    return check


def _why_no_build_runs(model: Side, report: Report, budget: Budget) -> str:
    settings = budget.settings._replace(target=report.settings.target or EVERY_BUILD)
    micro = model.report(report.signature, settings).micro
    first_build = micro.builds[0] if micro.builds else micro
    return f"TFLite Micro does not run it, since {first_build.reason}"


def _check_that_it_runs(report: Report, budget: Budget) -> LimitCheck | None:
    """Return a failed check if the budget names one chip, and the model may not run on it."""
    micro = report.micro
    if not micro.target or micro.builds or micro.runs:
        return None
    if micro.runs is None and budget.allow_incomplete:
        return None
    verdict = Verdict.UNDECIDED if micro.runs is None else Verdict.OVER
    label = f"running on {micro.target}"
    return LimitCheck("target", label, "", verdict, reason=micro.why_it_may_not_run)
