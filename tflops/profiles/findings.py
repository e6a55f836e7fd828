"""What a profile says that the FLOPs do not."""

from collections.abc import Iterator, Sequence

from tflops.cost import Kind
from tflops.results.report import Note, Report
from tflops.results.row import Row, label_of
from tflops.text import plural, some_of
from tflops.units import format_share, format_time

_MOST_NAMED = 3
_LEAST_SHARE = 0.05  # of the time, for an operator to be worth a look
_FAR_ABOVE = 3  # times its share of the FLOPs


def notes_on(report: Report) -> Iterator[Note]:
    profile = report.profile
    if not (profile and profile.total):
        return
    timed = sorted((row for row in report.ops if row.time is not None), key=_time, reverse=True)

    def share(rows: Sequence[Row]) -> str:
        return format_share(sum(map(_time, rows)), profile.total)

    if off := [row for row in timed if row.fell_off]:
        listed = some_of([f"{label_of(row)} ({share([row])})" for row in off])
        time = format_time(sum(map(_time, off)), profile.unit)
        yield Note(
            "off-delegate",
            f"{plural(len(off), 'operator')} fell off the delegate, for {time} or {share(off)} "
            f"of the time: {listed}.",
        )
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
        yield Note("slow-operator", f"{label_of(row)} takes {share([row])} of the time, {why}.")


def _time(row: Row) -> float:
    return row.time or 0
