"""Hold a figure against a limit. Whatever is unsure does not pass."""

from tflops.budget.results import LimitCheck, Verdict
from tflops.results.certainty import Certainty
from tflops.results.figures import Figure, Reading, Unit
from tflops.results.summary import Counted


def why_unsure(figure: Figure, counted: Counted) -> str | None:
    value, certainty = counted.figure(figure.name)
    if certainty is Certainty.EXACT:
        return None
    if reason := figure.reason(counted):
        return reason
    if value is None:
        return "it is not known"
    if figure.unit is Unit.PARAMETERS and counted.hides_weights:
        return "compiled operators hide their parameters"
    if not counted.totals.complete:
        return "the count is incomplete"
    if figure.unit is Unit.PARAMETERS:
        return "an unknown operator may hold more"
    return "some work is estimated"


def compared(
    name: str, figure: Figure, reading: Reading, limit: int | None, doubt: str | None, allow: bool
) -> LimitCheck:
    """The verdict on one figure. With `allow`, it can pass in spite of a `doubt`."""
    headroom = None if reading.value is None or limit is None else limit - reading.value
    if headroom is not None and headroom < 0:
        verdict = Verdict.OVER
    else:
        verdict = Verdict.UNDECIDED if headroom is None or (doubt and not allow) else Verdict.PASS
    return LimitCheck(
        name=name,
        label=figure.label,
        unit=figure.unit.value,
        verdict=verdict,
        value=reading.value,
        limit=limit,
        headroom=headroom,
        exact=not doubt,
        reason=doubt if verdict is Verdict.UNDECIDED else None,
        figure=figure.name,
        certainty=reading.certainty,
    )
