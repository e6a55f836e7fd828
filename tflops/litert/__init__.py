"""What a model needs of LiteRT, which runs it on phones and desktops."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tflops.base.cost import Status
from tflops.base.errors import Unknown
from tflops.base.text import some_of
from tflops.count.walk.trace import Run
from tflops.litert.delegate import OWN_CUSTOM
from tflops.litert.heap import Heap, ways_in
from tflops.litert.kernels import summed
from tflops.results.records import ReadOnly
from tflops.results.report import LiteRT, Range
from tflops.results.row import Row

_PARTS = ("weights", "activations", "indirection", "scratch", "state", "bookkeeping")
_DOMINANT = 1 / 3  # of the high end


def with_heap(needs: LiteRT, heap: Callable[[], Heap | Unknown], run: Run, state: int) -> LiteRT:
    """Add the range to what the model needs in order to load. Raises `Unknown` if it has none."""
    if needs.version_reason:
        raise Unknown(needs.version_reason)
    added = (*(needs.flex_ops or ()), *(needs.custom_ops or ()))
    if unseen := [name for name in added if name not in OWN_CUSTOM]:
        raise Unknown(f"the stock runtime has no kernel for {some_of(unseen, 3)}")
    statuses = (outcome.status for each in run.with_callees() for outcome in each.outcomes)
    if not run.complete and Status.UNKNOWN in statuses:
        raise Unknown("not every operator could be sized")
    if isinstance(found := heap(), Unknown):
        raise Unknown(*found.args)
    parts = found.parts_for(run) | {"state": (state, state)}
    low, high = summed(parts.values())
    named = ReadOnly({name: Range(*parts[name]) for name in _PARTS})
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
