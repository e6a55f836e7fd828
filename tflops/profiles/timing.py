"""The times of a model's operators, whatever measured them, and how they are put into a report."""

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

OperatorId = tuple[int, int]  # the index of a subgraph, and of an operator in it
# An operator with its callers, outermost first. For example, ((0, 3), (2, 1)) is operator 1 of
# subgraph 2, when that subgraph is called by operator 3 of subgraph 0.
CallPath = tuple[OperatorId, ...]

# An operator gets a note for being slow if it takes at least this share of the time, and this many
# times its share of the FLOPs.
_MIN_SLOW_SHARE = 0.05
_SLOW_FACTOR = 3
_MAX_SLOW_NOTES = 3


class OperatorTime(NamedTuple):
    """An operator's mean time in one inference, without the subgraphs that it calls."""

    name: str
    time: float
    path: CallPath | None = None  # None unless the log proves which operator this is
    calls: int | None = None  # in one inference, if the log counts them


class Timing(NamedTuple):
    unit: str
    times: Sequence[OperatorTime]
    delegated: Mapping[OperatorId, bool]  # empty for a run with no delegate
    xnnpack_partitions: int | None = None  # if the delegate was XNNPACK


def wrong_model_error(evidence: str) -> TflopsError:
    return TflopsError(
        f"this is the log of another model or signature: {evidence}; "
        "give the model that was run, or profile this one"
    )


def truncated_log_error(evidence: str) -> TflopsError:
    return TflopsError(f"the log is cut short: {evidence}; give all of it, saved to a file")


def lost_events_error(evidence: str) -> TflopsError:
    return TflopsError(
        f"{evidence}, so its times are not those of a whole inference; profile again with "
        "--allow_dynamic_profiling_buffer_increase=true"
    )


def with_times(report: Report, timing: Timing) -> Report:
    """Return the report with a time on each row that has one.

    A time that cannot be tied to a row is listed as unassigned, so that the total is still right.
    """
    paths = list(_call_paths(report.ops))
    row_at = dict(zip(paths, report.ops, strict=True))
    causes = {cause for each in report.signatures for cause in each.causes}
    runs_are_exact = causes.isdisjoint((Cause.COSTLIEST_BRANCH, Cause.ASSUMED_LOOP, *OPEN_ENDED))
    assigned = defaultdict[CallPath, float](float)
    unassigned = defaultdict[str, float](float)
    for name, time, path, calls in timing.times:
        row = row_at.get(path) if path else None
        if row and runs_are_exact and calls not in (None, row.runs):
            raise lost_events_error(
                f"it has {calls:,} calls of {name}, which runs {row.runs:,} times"
            )
        if path and path in row_at:  # a branch that ran may not be the one that is counted
            assigned[path] += time
        else:
            unassigned[name] += time
    rows = tuple(
        _with_delegation(row, path, timing)._replace(
            time=round(assigned[path], 3) if path in assigned else None
        )
        for row, path in zip(report.ops, paths, strict=True)
    )
    slowest = sorted(unassigned.items(), key=lambda each: -each[1])
    unassigned_times = tuple(Unassigned(name, round(time, 3)) for name, time in slowest)
    total = sum([row.time or 0.0 for row in rows]) + sum([each.time for each in unassigned_times])
    litert = report.litert
    if timing.xnnpack_partitions is not None:
        litert = replace(litert, partitions=timing.xnnpack_partitions)
    profile = Profile(
        timing.unit, round(total, 3), unassigned_times, timing.xnnpack_partitions is not None
    )
    return replace(report, ops=rows, profile=profile, litert=litert)


def _with_delegation(row: Row, path: CallPath, timing: Timing) -> Row:
    """Record whether the row was delegated. A run with XNNPACK overrules the prediction."""
    delegated = timing.delegated.get(path[-1]) if path else None
    if delegated is None or timing.xnnpack_partitions is None or delegated == row.xnnpack:
        return row._replace(delegated=delegated)
    reason = None if delegated else "the profiled runtime did not delegate it"
    return row._replace(delegated=delegated, xnnpack=delegated, xnnpack_reason=reason)


def _call_paths(rows: Sequence[Row]) -> Iterator[CallPath]:
    """Yield each row's call path. A layer inside an NPU operator gets an empty path."""
    path: CallPath = ()
    for row in rows:
        path = (*path[: row.depth], (row.subgraph, row.index))
        yield () if row.is_npu_layer else path


def timing_notes(report: Report) -> Iterator[Note]:
    """Yield notes on the operators that ran off the delegate, or are slow for their FLOPs."""
    profile = report.profile
    if not (profile and profile.total):
        return
    timed = sorted((row for row in report.ops if row.time is not None), key=_time, reverse=True)

    def share(rows: Sequence[Row]) -> str:
        return format_share(sum(map(_time, rows)), profile.total)

    if off_delegate := [row for row in timed if report.is_off_delegate(row)]:
        listed = some_of([f"{label_of(row)} ({share([row])})" for row in off_delegate])
        time = format_time(sum(map(_time, off_delegate)), profile.unit)
        count = plural(len(off_delegate), "operator")
        yield note(
            "off-delegate", count=count, time=time, share=share(off_delegate), operators=listed
        )
    flops = report.totals.flops
    slow = [
        row
        for row in timed
        if row.flops is not None and flops
        if _time(row) / profile.total >= max(_MIN_SLOW_SHARE, _SLOW_FACTOR * row.flops / flops)
    ]
    for row in slow[:_MAX_SLOW_NOTES]:
        why = f"for {format_share(row.flops, flops)} of the FLOPs"
        if row.kind is Kind.CONTROL:
            why = "outside the operators that it calls; much of that is the profiler's own work"
        yield note("slow-operator", operator=label_of(row), share=share([row]), why=why)


def _time(row: Row) -> float:
    return row.time or 0
