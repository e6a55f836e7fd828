"""Times by their place in a model, whatever measured them, and how they reach a report's rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.errors import TflopsError
from tflops.results.report import Profile, Report, Unassigned
from tflops.results.row import Row

Step = tuple[int, int]  # a subgraph, and an operator in it
Place = tuple[Step, ...]  # an operator, after those that call it


class Timed(NamedTuple):
    """A mean for one inference, without the subgraphs that it calls."""

    name: str
    time: float
    place: Place | None = None  # only if the log proves it


class Timing(NamedTuple):
    unit: str
    times: Sequence[Timed]
    delegated: Mapping[Step, bool]  # empty for a run with no delegate


def of_another_model(evidence: str) -> TflopsError:
    return TflopsError(
        f"this is the log of another model or signature: {evidence}; "
        "give the model that was run, or profile this one"
    )


def cut_short(evidence: str) -> TflopsError:
    return TflopsError(f"the log is cut short: {evidence}; give all of it, saved to a file")


def with_times(report: Report, timing: Timing) -> Report:
    places = list(_places(report.ops))
    shown = set(places)
    own, unassigned = defaultdict[Place, float](float), defaultdict[str, float](float)
    for name, time, place in timing.times:
        if place and place in shown:  # a branch that ran may not be the one that is counted
            own[place] += time
        else:
            unassigned[name] += time
    rows = tuple(
        row._replace(
            time=round(own[place], 3) if place in own else None,
            delegated=timing.delegated.get(place[-1]) if place else None,
        )
        for row, place in zip(report.ops, places, strict=True)
    )
    slowest = sorted(unassigned.items(), key=lambda each: -each[1])
    rest = tuple(Unassigned(name, round(time, 3)) for name, time in slowest)
    total = sum([row.time or 0.0 for row in rows]) + sum([each.time for each in rest])
    return replace(report, ops=rows, profile=Profile(timing.unit, round(total, 3), rest))


def _places(rows: Sequence[Row]) -> Iterator[Place]:
    place: Place = ()
    for row in rows:
        place = (*place[: row.depth], (row.subgraph, row.index))
        yield () if row.is_npu_layer else place
