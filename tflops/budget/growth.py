"""Check how much models have grown since a baseline.

A model is compared with its previous version. If a change removes some models and adds others, as
when `wake_v1` gives way to `wake_v2`, the total of the added ones is compared with the total of the
removed ones.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tflops.base.errors import TflopsError, faults_as_errors
from tflops.base.text import some_of
from tflops.budget.absolute import measure_for_limit
from tflops.budget.keywords import Budget
from tflops.budget.limits import WEIGHTS, Cases, Limit, limit_for
from tflops.budget.results import LimitCheck
from tflops.budget.verdicts import as_undecided, check_growth
from tflops.compare.entries import BaselineEntry
from tflops.compare.sides import SavedSide, Side, side_of
from tflops.results.certainty import UNKNOWN, Reading
from tflops.results.report import Report
from tflops.results.settings import Settings

Costs = dict[str, Cases]  # the figures that a budget limits the growth of, by the limit's label


def costs_of_signature(side: Side, report: Report, budget: Budget) -> Costs:
    target = report.settings.target
    keys = [*budget.increases, "max_arena"] if target else list(budget.increases)
    limits = [limit_for(key, target) for key in keys]
    return {
        limit.label: measure_for_limit(side, report, limit, budget.settings)
        for limit in (*limits, WEIGHTS)
    }


def costs_of_model(side: Side, budget: Budget) -> Costs:
    """Return each figure of the signature that has the most of it."""
    settings = budget.settings
    reports = [side.report(name, settings) for name in side.selected_signatures(settings)]
    return _combined([costs_of_signature(side, report, budget) for report in reports], max)


def check_increases(old: Costs, new: Costs, budget: Budget, target: str | None) -> list[LimitCheck]:
    """Check each of a budget's limits on growth."""
    checks = []
    for key, increase in budget.increases.items():
        limit = limit_for(key, target)
        # What must fit on a microcontroller is the arena, so a bare percentage limits that and not
        # the peak, wherever the arena is known.
        arena = limit_for("max_arena", target)
        if key == "max_peak" and increase.is_implied and target and not _is_unknown(arena, old):
            if not budget.increases.keys().isdisjoint(("max_arena", "max_memory")):
                continue
            limit = arena
        # A bare percentage covers several figures, and should not fail on one that nobody knows.
        if increase.is_implied and _is_unknown(limit, old) and _is_unknown(limit, new):
            if key == "max_peak":
                continue
            if key == "max_size":
                limit = WEIGHTS
        before, after = old.get(limit.label, {}), new.get(limit.label, {})
        check = check_growth(limit, before, after, increase, budget.allow_incomplete)
        checks.append(replace(check, written=increase.written))
    return checks


def _is_unknown(limit: Limit, costs: Costs) -> bool:
    return not any(reading.is_exact for reading in costs.get(limit.label, {}).values())


def check_replacement(
    removed: Sequence[tuple[str, BaselineEntry]], added: Sequence[Costs], budget: Budget
) -> list[LimitCheck]:
    """Compare the total of the added models with the total of the removed ones."""
    removed_costs: list[Costs] = []
    doubt = None
    for name, entry in removed:
        try:
            with faults_as_errors():
                side = side_of(entry, budget.settings)
                removed_costs.append(costs_of_model(side, budget))
            if isinstance(side, SavedSide) and not _count_alike(side.settings, budget.settings):
                doubt = f"{name} was saved with other flags"
        except TflopsError:
            removed_costs.append({})

    old, new = _combined(removed_costs, sum), _combined(added, sum)
    subject = f" of {len(added):,} new models" if len(added) > 1 else ""
    against = f"{subject} against {some_of([name for name, _ in removed])}"
    checks = [
        replace(check, label=check.label.replace(" against the baseline", against))
        for check in check_increases(old, new, budget, budget.settings.target)
    ]
    return [as_undecided(check, doubt) for check in checks] if doubt else checks


def _count_alike(saved: Settings | None, given: Settings) -> bool:
    """Whether two settings agree in everything that changes what is counted."""

    def sizes(settings: Settings) -> tuple[object, ...]:
        shapes = settings.input_shapes, settings.batch, settings.context, settings.rescale
        return shapes, settings.quantize, settings.loop_iterations, dict(settings.assume)

    return saved is not None and sizes(saved) == sizes(given)


def _combined(all_costs: Sequence[Costs], combine: Callable[[Iterable[int]], int]) -> Costs:
    """Combine each figure with `sum` or `max`. The result is exact only if every part is."""
    cases_by_label = {label: cases for costs in all_costs for label, cases in costs.items()}
    combined: Costs = {label: {} for label in cases_by_label}
    for label, cases in cases_by_label.items():
        for case in cases:
            parts = [costs.get(label, {}).get(case, UNKNOWN) for costs in all_costs]
            whole = sum(parts, Reading(0))
            amount = combine([part.counted for part in parts])
            combined[label][case] = Reading.of(amount, is_exact=whole.is_exact, reason=whole.reason)
    return combined
