"""Times by their place in a model, whatever measured them, and how they reach a report's rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.errors import TflopsError
from tflops.base.text import plural, some_of
from tflops.base.units import format_share, format_time
from tflops.results.certainty import OPEN_ENDED, Cause
from tflops.results.notes import Note, note
from tflops.results.report import Profile, Report, Unassigned
from tflops.results.row import Row, label_of

Step = tuple[int, int]  # a subgraph, and an operator in it
Place = tuple[Step, ...]  # an operator, after those that call it
_MOST_NAMED = 3
_LEAST_SHARE = 0.05  # of the time, for an operator to be worth a look
_FAR_ABOVE = 3  # times its share of the FLOPs


class Timed(NamedTuple):
    """A mean for one inference, without the subgraphs that it calls."""

    name: str
    time: float
    place: Place | None = None  # only if the log proves it
    calls: int | None = None  # in one inference, if the log counts them


class Timing(NamedTuple):
    unit: str
    times: Sequence[Timed]
    delegated: Mapping[Step, bool]  # empty for a run with no delegate
    xnnpack_partitions: int | None = None  # if the delegate was XNNPACK


def of_another_model(evidence: str) -> TflopsError:
    return TflopsError(
        f"this is the log of another model or signature: {evidence}; "
        "give the model that was run, or profile this one"
    )


def cut_short(evidence: str) -> TflopsError:
    return TflopsError(f"the log is cut short: {evidence}; give all of it, saved to a file")


def with_lost_events(evidence: str) -> TflopsError:
    return TflopsError(
        f"{evidence}, so its times are not those of a whole inference; profile again with "
        "--allow_dynamic_profiling_buffer_increase=true"
    )


def with_times(report: Report, timing: Timing) -> Report:
    places = list(_places(report.ops))
    shown = dict(zip(places, report.ops, strict=True))
    causes = {cause for each in report.signatures for cause in each.causes}
    has_proved_runs = causes.isdisjoint((Cause.COSTLIEST_BRANCH, Cause.ASSUMED_LOOP, *OPEN_ENDED))
    own, unassigned = defaultdict[Place, float](float), defaultdict[str, float](float)
    for name, time, place, calls in timing.times:
        row = shown.get(place) if place else None
        if row and has_proved_runs and calls not in (None, row.runs):
            raise with_lost_events(
                f"it has {calls:,} calls of {name}, which runs {row.runs:,} times"
            )
        if place and place in shown:  # a branch that ran may not be the one that is counted
            own[place] += time
        else:
            unassigned[name] += time
    rows = tuple(
        _as_measured(row, place, timing)._replace(
            time=round(own[place], 3) if place in own else None
        )
        for row, place in zip(report.ops, places, strict=True)
    )
    slowest = sorted(unassigned.items(), key=lambda each: -each[1])
    rest = tuple(Unassigned(name, round(time, 3)) for name, time in slowest)
    total = sum([row.time or 0.0 for row in rows]) + sum([each.time for each in rest])
    litert = report.litert
    if timing.xnnpack_partitions is not None:
        litert = replace(litert, partitions=timing.xnnpack_partitions)
    profile = Profile(timing.unit, round(total, 3), rest, timing.xnnpack_partitions is not None)
    return replace(report, ops=rows, profile=profile, litert=litert)


def _as_measured(row: Row, place: Place, timing: Timing) -> Row:
    """Record whether the row was delegated. A run with XNNPACK overrules the prediction."""
    delegated = timing.delegated.get(place[-1]) if place else None
    if delegated is None or timing.xnnpack_partitions is None or delegated == row.xnnpack:
        return row._replace(delegated=delegated)
    reason = None if delegated else "the profiled runtime did not delegate it"
    return row._replace(delegated=delegated, xnnpack=delegated, xnnpack_reason=reason)


def _places(rows: Sequence[Row]) -> Iterator[Place]:
    place: Place = ()
    for row in rows:
        place = (*place[: row.depth], (row.subgraph, row.index))
        yield () if row.is_npu_layer else place


def notes_on(report: Report) -> Iterator[Note]:
    profile = report.profile
    if not (profile and profile.total):
        return
    timed = sorted((row for row in report.ops if row.time is not None), key=_time, reverse=True)

    def share(rows: Sequence[Row]) -> str:
        return format_share(sum(map(_time, rows)), profile.total)

    if off := [row for row in timed if report.is_off_delegate(row)]:
        listed = some_of([f"{label_of(row)} ({share([row])})" for row in off])
        time = format_time(sum(map(_time, off)), profile.unit)
        count = plural(len(off), "operator")
        yield note("off-delegate", count=count, time=time, share=share(off), operators=listed)
    flops = report.totals.flops
    slow = [
        row
        for row in timed
        if row.flops is not None and flops
        if _time(row) / profile.total >= max(_LEAST_SHARE, _FAR_ABOVE * row.flops / flops)
    ]
    for row in slow[:_MOST_NAMED]:
        why = f"for {format_share(row.flops, flops)} of the FLOPs"
        if row.kind is Kind.CONTROL:
            why = "outside the operators that it calls; much of that is the profiler's own work"
        yield note("slow-operator", operator=label_of(row), share=share([row]), why=why)


def _time(row: Row) -> float:
    return row.time or 0
