"""The model that savings are looked for in, and how a changed version of it is counted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.graph import Model
from tflops.budget.absolute import check_absolute_limits
from tflops.budget.keywords import Budget
from tflops.budget.results import LimitCheck, Verdict, verdict_of
from tflops.compare.sides import ModelSide
from tflops.results.certainty import Reading
from tflops.results.records import ReadOnly
from tflops.results.report import Report
from tflops.results.settings import Settings

ALIGNMENT = 16  # of each buffer in a file
# The figures that the search for savings compares, besides those that are limited or shown.
FIGURES_OF_A_SAVING = ("file_bytes", "params", "peak_activation_bytes", "arena_bytes")
MEMORY = ("ram_low_bytes", "ram_high_bytes", "arena_bytes")


class Candidate(NamedTuple):
    """A change, and the model as it would be after it."""

    change: str
    how: str
    side: ModelSide
    report: Report
    saved_file_bytes: int | None = None
    estimates: tuple[str, ...] = ()
    other_saving: float = 0.0  # the share that it saves of something that has no column


@dataclass(frozen=True)
class Subject:
    side: ModelSide
    report: Report  # of the model as it is
    budget: Budget

    def counted(self, settings: Settings, model: Model | None = None) -> tuple[ModelSide, Report]:
        """Count the model with other settings, or count another graph in its place."""
        side = self.side if model is None else self.side.with_model(model)
        return side, side.report(self.report.signature, settings)

    def checks(self, candidate: Candidate) -> list[LimitCheck]:
        """Check a changed model against the limits, in each signature that `check` would check."""
        if not self.budget.has_model_limits:
            return []
        side, report = candidate.side, candidate.report
        settings = report.settings._replace(rules=self.budget.settings.rules)
        budget = self.budget._replace(settings=settings)
        checks = check_absolute_limits(side, report, budget)
        for name in side.selected_signatures(settings):
            if name != report.signature:
                other = _with_size_of(report, side.report(name, settings))
                checks += check_absolute_limits(side, other, budget)
        return checks

    def verdict(self, candidate: Candidate) -> Verdict | None:
        if not self.budget.has_model_limits:
            return None
        try:
            return verdict_of(self.checks(candidate))
        except TflopsError:  # another signature does not take the change
            return Verdict.UNDECIDED


def with_estimated_size(report: Report, size: int, slack: int) -> Report:
    """Return a report whose file size is `size`, give or take `slack`."""
    readings = {
        "file_bytes": Reading(reason="the changed model has not been written yet"),
        "estimated_low_bytes": Reading(max(0, size - slack)),
        "estimated_high_bytes": Reading(size + slack),
    }
    return _with_readings(report, readings)


def _with_size_of(source: Report, report: Report) -> Report:
    names = ("file_bytes", "estimated_low_bytes", "estimated_high_bytes")
    return _with_readings(report, {name: source.figure(name) for name in names})


def _with_readings(report: Report, readings: dict[str, Reading]) -> Report:
    totals = replace(report.totals, readings=ReadOnly({**report.totals.readings, **readings}))
    return replace(report, totals=totals)
