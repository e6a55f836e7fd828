"""Give each row of a scan the verdict that `check` would give it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.budget.absolute import check_absolute_limits, figures_needed_by
from tflops.budget.keywords import Budget
from tflops.budget.results import LimitCheck, Verdict, verdict_of
from tflops.budget.sizes import check_bundle_size
from tflops.compare.sides import ModelSide
from tflops.results.scan_row import Miss, ScanRow
from tflops.sources.members import Member


@dataclass(frozen=True)
class Judge:
    """Checks the rows of one model against a budget. It is sent to the worker processes."""

    budget: Budget

    def __call__(self, member: Member, rows: Iterable[ScanRow]) -> Iterator[ScanRow]:
        model = None
        for row in rows:
            try:
                if row.error:
                    raise TflopsError(row.error)
                with faults_as_errors():
                    model = model or ModelSide(
                        row.model, member.read(), figures_needed_by(self.budget)
                    )
                    checks = self._checks(member, model, row)
                yield _with_verdict(row, checks)
            except TflopsError as error:
                yield replace(row, verdict=str(Verdict.ERROR), reason=str(error))

    def _checks(self, member: Member, model: ModelSide, row: ScanRow) -> list[LimitCheck]:
        settings = self.budget.settings._replace(zeros=False)
        if "context" not in (row.settings or {}):  # a scan drops it for other than language models
            settings = settings._replace(context=None)
        budget = self.budget._replace(settings=settings)
        checks = check_absolute_limits(model, model.report(row.signature, settings), budget)
        if member.bundle and "max_size" in budget.limits:
            checks += check_bundle_size(member.bundle, budget).limits
        return checks


def _with_verdict(row: ScanRow, checks: list[LimitCheck]) -> ScanRow:
    verdict = verdict_of(checks)
    failures = [each for each in checks if each.verdict is not Verdict.PASS]
    if not failures:
        return replace(row, verdict=str(verdict))
    reasons = [*map(str, failures), *filter(None, [row.reason])]
    worst = max((each for each in failures if each.verdict is verdict), key=_excess)
    excess_by_limit = tuple((each.label, _excess(each)) for each in failures)
    miss = Miss(_kind_of(worst), excess_by_limit)
    return replace(row, verdict=str(verdict), reason="; ".join(reasons), miss=miss)


def _excess(check: LimitCheck) -> float:
    """Return by what share a figure is over its limit. A miss with no figure is infinitely far."""
    if check.verdict is not Verdict.OVER or check.reason or not check.limit:
        return float("inf")
    return check.reading.counted / check.limit - 1


def _kind_of(check: LimitCheck) -> str:
    """Word a failure without its particulars, so that equal failures can be counted."""
    if check.verdict is Verdict.UNDECIDED:
        return f"undecided on {check.label}"
    if check.name in ("operators", "precision"):
        return "other operators" if check.name == "operators" else "another precision"
    return "does not run" if check.reason else f"over on {check.label}"
