"""What a model needs of LiteRT, which runs it on phones and desktops."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tflops.base.cost import Status, Unknown
from tflops.base.text import some_of
from tflops.count.walk.trace import Run
from tflops.litert.delegate import OWN_CUSTOM
from tflops.litert.heap import Heap, ways_in
from tflops.litert.kernels import summed
from tflops.results.heap import PARTS, LiteRT, Range
from tflops.results.records import ReadOnly
from tflops.results.row import Row

_DOMINANT = 1 / 3  # of the high end


def with_heap(needs: LiteRT, heap: Callable[[], Heap | Unknown], run: Run, state: int) -> LiteRT:
    """Add the range to what the model needs in order to load, or else why there is none."""
    if needs.version_reason:
        return replace(needs, reason=needs.version_reason)
    added = (*(needs.flex_ops or ()), *(needs.custom_ops or ()))
    if unseen := [name for name in added if name not in OWN_CUSTOM]:
        return replace(needs, reason=f"the stock runtime has no kernel for {some_of(unseen, 3)}")
    statuses = (outcome.status for each in run.with_callees() for outcome in each.outcomes)
    if not run.complete and Status.UNKNOWN in statuses:
        return replace(needs, reason="not every operator could be sized")
    if isinstance(found := heap(), Unknown):
        return replace(needs, reason=str(found))
    try:
        parts = found.parts_for(run)
    except Unknown as why:
        return replace(needs, reason=str(why))
    parts["state"] = state, state
    low, high = summed(parts.values())
    named = ReadOnly((name, Range(*parts[name])) for name in PARTS)
    return replace(needs, ram_low_bytes=low, ram_high_bytes=high, parts=named)


def costliest_row(litert: LiteRT, run: Run, rows: Sequence[Row]) -> int | None:
    """The position of the operator whose own weights, pointers and scratch dominate the heap."""
    if not litert.ram_high_bytes:
        return None
    costs = {
        (each.index, i): summed(way.needs)[1]
        for each in run.with_callees()
        for i, way in enumerate(ways_in(each)[0])
    }
    of_rows = [costs.get((row.subgraph, row.index), 0) for row in rows]
    most = max(of_rows, default=0)
    return of_rows.index(most) if most >= _DOMINANT * litert.ram_high_bytes else None
