"""Live activations: the bytes that are in use while each operator runs."""

from collections.abc import Sequence
from itertools import accumulate, takewhile

from tflops.analysis.walk.trace import Run
from tflops.cost import Unknown
from tflops.graph import BITS, Subgraph, byte_size
from tflops.report import LiveTensor, Memory, Row


class Liveness:
    """Nothing is computed in place. A tensor lives from its producer to its last consumer."""

    def __init__(self, entry: Run) -> None:
        self._entry = entry
        self._spans: dict[int, list[tuple[int, int, int]]] = {}
        self._own: dict[Run, list[int]] = {}
        self._peaks: dict[Run, int] = {}
        self.peak = self._peak(entry)

    def own(self, run: Run) -> list[int]:
        """The bytes of this run's own tensors at each operator."""
        if run not in self._own:
            changes = [0] * (len(run.outcomes) + 2)
            for tensor, first, last in self._spans_in(run):
                size = _bytes_of(run, tensor)
                changes[first] += size
                changes[last + 1] -= size
            self._own[run] = list(accumulate(changes[: len(run.outcomes) or 1]))
        return self._own[run]

    def with_callees(self, run: Run) -> list[int]:
        live = self.own(run).copy()
        for i, calls in run.calls.items():
            live[i] += max([self._peak(call.run) for call in calls])
        return live

    def tensors_at_peak(self) -> list[LiveTensor]:
        """Largest first."""
        found: list[LiveTensor] = []
        run: Run | None = self._entry
        while run:
            at = self.with_callees(run).index(self._peak(run))
            for i, first, last in self._spans_in(run):
                if first <= at <= last and (size := _bytes_of(run, i)):
                    operand = run.operands[i]
                    found.append(
                        LiveTensor(run.graph.tensors[i].name, operand.shape, operand.dtype, size)
                    )
            run = max((call.run for call in run.calls.get(at, ())), key=self._peak, default=None)
        return sorted(found, key=lambda tensor: -tensor.bytes)

    def _peak(self, run: Run) -> int:
        if run not in self._peaks:
            self._peaks[run] = max(self.with_callees(run))
        return self._peaks[run]

    def _spans_in(self, run: Run) -> list[tuple[int, int, int]]:
        if run.index not in self._spans:
            self._spans[run.index] = _spans(run.graph, is_entry=run is self._entry)
        return self._spans[run.index]


def _spans(graph: Subgraph, *, is_entry: bool) -> list[tuple[int, int, int]]:
    """Each activation, with the first and the last operator that it is alive for."""
    first, last = dict.fromkeys(graph.inputs, 0), {}
    for i, op in enumerate(graph.ops):
        for tensor in op.outputs:
            first[tensor] = i
        for tensor in op.inputs:
            last[tensor] = i
    last.update(dict.fromkeys(graph.outputs, len(graph.ops) - 1))
    if not is_entry:
        for tensor in graph.inputs + graph.outputs:  # these are the caller's
            first.pop(tensor, None)
    return [
        (tensor, born, dies if (dies := last.get(tensor, born)) > born else born)
        for tensor, born in first.items()
        if not graph.tensors[tensor].is_variable
    ]


def _bytes_of(run: Run, tensor: int) -> int:
    operand = run.operands[tensor]
    if operand.constant:
        return 0
    if (size := byte_size(operand.shape, operand.dtype)) is None:
        what = "has no known shape" if BITS.get(operand.dtype) else f"is of type {operand.dtype}"
        raise Unknown(f"tensor {run.graph.tensors[tensor].name[:80]!r} {what}")
    return size


def liveness_of(entry: Run, *, is_compiled: bool) -> Liveness | Unknown:
    if is_compiled:
        return Unknown("a compiled operator hides its tensors")
    try:
        return Liveness(entry)
    except Unknown as why:
        return why.as_result()


def memory_of(
    liveness: Liveness | Unknown, arena_head: int | Unknown, rows: Sequence[Row]
) -> Memory:
    arena_reason = str(arena_head) if isinstance(arena_head, Unknown) else None
    if isinstance(liveness, Unknown):
        return Memory(None, (), str(liveness), arena_reason)
    at = next((i for i, row in enumerate(rows) if row.live_bytes == liveness.peak), None)
    while at is not None and (inner := _inner_peak(rows, at)):
        at = inner
    return Memory(at, tuple(liveness.tensors_at_peak()), None, arena_reason)


def _inner_peak(rows: Sequence[Row], caller: int) -> int | None:
    called = takewhile(lambda i: rows[i].depth > rows[caller].depth, range(caller + 1, len(rows)))
    return next((i for i in called if rows[i].live_bytes == rows[caller].live_bytes), None)
