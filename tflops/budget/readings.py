"""Read the figure that a limit is on from a report, and compare the two."""

from typing import NamedTuple

from tflops.budget.figures import FIGURES, Figure
from tflops.budget.results import LimitCheck, Verdict
from tflops.cost import Certainty
from tflops.report import Report


class Reading(NamedTuple):
    """The figure that a limit is on."""

    figure: Figure
    value: int | None
    certainty: Certainty = Certainty.EXACT
    doubt: str | None = None  # why it is not exact


def reading_of(limit: str, report: Report, target: str | None) -> Reading:
    figure = FIGURES[limit]
    if limit == "max_arena" and target:
        figure = figure._replace(label=f"arena on {target}", total="arena_bytes")
    value, certainty = report.figure(figure.total)
    if figure.total == "arena_bytes" and report.micro.target != target:
        value, certainty = None, Certainty.UNKNOWN
    doubt = None if certainty is Certainty.EXACT else _why_unsure(figure.total, report)
    return Reading(figure, value, certainty, doubt)


def _why_unsure(name: str, report: Report) -> str:
    if name == "arena_bytes":
        return report.micro.reason or "an input has an open size"
    if getattr(report.totals, name) is None:
        reason = (
            report.memory.arena_reason if name == "arena_head_bytes" else report.memory.peak_reason
        )
        return reason or "it is not known"
    if name == "params" and report.hides_weights:
        return "compiled operators hide their parameters"
    if not report.totals.complete:
        return "the count is incomplete"
    return "an unknown operator may hold more" if name == "params" else "some work is estimated"


def compared(name: str, reading: Reading, limit: int | None, allow: bool) -> LimitCheck:
    figure, value, certainty, doubt = reading
    headroom = None if value is None or limit is None else limit - value
    if headroom is not None and headroom < 0:
        verdict = Verdict.OVER
    else:
        verdict = Verdict.UNDECIDED if headroom is None or (doubt and not allow) else Verdict.PASS
    return LimitCheck(
        name=name,
        label=figure.label,
        unit=figure.unit,
        verdict=verdict,
        value=value,
        limit=limit,
        headroom=headroom,
        exact=not doubt,
        reason=doubt if verdict is Verdict.UNDECIDED else None,
        figure=figure.total,
        certainty=certainty,
    )
