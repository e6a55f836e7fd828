"""Change the limits of one model in a budget file, without changing those of any other."""

from collections.abc import Iterator
from math import ceil

from tflops.base.errors import TflopsError
from tflops.base.units import exact_rate
from tflops.budget.drafts import (
    figures_today,
    limit_text,
    precisions_of,
    why_no_limit_on,
    with_headroom,
)
from tflops.budget.keywords import MODEL_LIMITS, Budget, flag
from tflops.budget.limits import LIMITS, TOTAL_SIZE
from tflops.budget.one_model import without_unusable_context
from tflops.budget.requirements import missing_operators
from tflops.budget.upkeep.document import BudgetDocument, Section
from tflops.results.certainty import Reading
from tflops.results.report import Report
from tflops.sources.keys import absolute_key
from tflops.sources.members import Member


def take_out_total(document: BudgetDocument, shared: Section) -> Section | None:
    """Move `max-total-size` to a budget of its own, so that a model that is split off still counts.

    Return that budget, or None if there is no such limit.
    """
    if document.value(shared, TOTAL_SIZE) is None:
        return None
    total = document.copy(shared)
    for key in MODEL_LIMITS:
        document.drop(total, key)
    document.drop(shared, TOTAL_SIZE)
    return total


def split_off(document: BudgetDocument, shared: Section, name: str) -> Section:
    """Give a model a copy of a budget that it shares with others, and take it out of that one."""
    own = document.copy(shared, without=("exclude", "accept"))
    document.set(own, "path", document.written(name))
    if document.shared.get("exclude") and "exclude" in shared.table:
        document.set(own, "exclude", [])  # the shared list did not apply before either
    paths = shared.table.get("path")
    if isinstance(paths, list) and len(paths) > 1:
        document.replace_in(shared.table, "path", {absolute_key(name): []})
    if document.could_cover(shared, name):
        document.exclude(shared, name)
    return own


def lower_limits(document: BudgetDocument, own: Section, member: Member, budget: Budget) -> None:
    """Lower each limit to a little above the model's figure. One that is lower already stays."""
    figures, _ = figures_today(
        member, without_unusable_context(budget, member).settings, budget.limits
    )
    for key, today in figures.items():
        if today.is_exact and _limit_above(today, key, budget) < budget.limits[key]:
            _set_limit(document, own, key, today, budget)


def set_limits(
    document: BudgetDocument, own: Section, member: Member, budget: Budget
) -> Iterator[str]:
    """Set a model's limits, upward or downward, so that it passes. Yield each change in words."""
    settings = without_unusable_context(budget, member).settings
    figures, reports = figures_today(member, settings, {*budget.limits, "max_size"})
    for report in reports:
        _require_that_it_runs(report, budget)
    dropped = []
    for key in budget.limits:
        today = figures[key]
        before = document.value(own, key)
        if not (today.is_exact or (budget.allow_incomplete and today.at_least)):
            document.drop(own, key, why_no_limit_on(key, today))
            dropped.append(key)
            yield f"{flag(key)} {before} is dropped, because {today.reason}".removesuffix(".")
        elif (after := _set_limit(document, own, key, today, budget)) != before:
            yield f"{flag(key)} {before} -> {after}"
    if dropped and len(dropped) == len(budget.limits):  # a budget needs some limit
        if not figures["max_size"].is_exact:
            raise TflopsError(f"no limit can be set, because {figures['max_size'].reason}")
        yield f"max-size is {_set_limit(document, own, 'max_size', figures['max_size'], budget)}"
    yield from _allow_operators(document, own, reports[0], budget)
    yield from _allow_precision(document, own, reports, budget)


def _require_that_it_runs(report: Report, budget: Budget) -> None:
    micro = report.micro
    is_in_doubt = micro.runs is None and not budget.allow_incomplete
    if micro.target and not micro.builds and (micro.runs is False or is_in_doubt):
        raise TflopsError(
            f"it cannot be approved for {micro.target}, since {micro.why_it_may_not_run}"
        )


def _limit_above(today: Reading, key: str, budget: Budget) -> int:
    if key in budget.per_second:
        return with_headroom(ceil(today.counted * exact_rate(budget.settings.rate or 0)))
    return with_headroom(today.counted)


def _set_limit(
    document: BudgetDocument, own: Section, key: str, today: Reading, budget: Budget
) -> str:
    unit = LIMITS[key].unit
    text = limit_text(_limit_above(today, key, budget), unit)
    if key in budget.per_second:
        text += "/s"
    document.set(own, key, text, today=unit.spell(today.counted))
    return text


def _allow_operators(
    document: BudgetDocument, own: Section, report: Report, budget: Budget
) -> Iterator[str]:
    """Add the operators that a model needs. None is removed, since the firmware still has it."""
    if budget.operators is None or not (added := missing_operators(report, budget.operators)):
        return
    if isinstance(own.table.get("operators"), list):
        own.table["operators"].extend(added)
    else:
        document.set(own, "operators", [*budget.operators, *added])
    yield f"operators gains {', '.join(added)}, which the firmware must register"


def _allow_precision(
    document: BudgetDocument, own: Section, reports: list[Report], budget: Budget
) -> Iterator[str]:
    today = precisions_of(reports)
    if budget.precision is None or (today and set(today) <= set(budget.precision)):
        return
    before = ",".join(budget.precision)
    if today:
        document.set(own, "precision", ",".join(today))
        yield f"precision {before} -> {','.join(today)}"
    else:
        document.drop(own, "precision", "No precision: it is not known for this model.")
        yield f"precision {before} is dropped, because it is not known"
