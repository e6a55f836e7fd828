"""Live activations: the bytes that are in use while each operator runs."""

from itertools import accumulate

from tflops.analysis.trace import Run
from tflops.graph import BITS, byte_size
from tflops.report import LiveTensor

Lifetime = tuple[int, int, int, int]  # a tensor, its first and last operator, and its bytes


class UnknownSize(Exception):
    """Says why a memory figure cannot be known."""


class Liveness:
    """Nothing is computed in place. A tensor lives from its producer to its last consumer."""

    def __init__(self, entry: Run) -> None:
        if entry.is_compiled:
            raise UnknownSize("a compiled operator hides its tensors")
        self._entry = entry
        self._own: dict[Run, list[int]] = {}
        self._lifetimes: dict[Run, list[Lifetime]] = {}
        self._peaks: dict[Run, int] = {}
        self.peak = self._peak(entry)

    def own(self, run: Run) -> list[int]:
        """The bytes of this run's own tensors at each operator."""
        if run not in self._own:
            changes = [0] * (len(run.outcomes) + 2)
            self._lifetimes[run] = _lifetimes(run, is_entry=run is self._entry)
            for _, first, last, size in self._lifetimes[run]:
                changes[first] += size
                changes[last + 1] -= size
            self._own[run] = list(accumulate(changes[: len(run.outcomes) or 1]))
        return self._own[run]

    def with_callees(self, run: Run) -> list[int]:
        live = self.own(run).copy()
        for i, calls in run.calls.items():
            live[i] += max(self._peak(call.run) for call in calls)
        return live

    def tensors_at_peak(self) -> list[LiveTensor]:
        """Largest first."""
        found: list[LiveTensor] = []
        run: Run | None = self._entry
        while run:
            at = self.with_callees(run).index(self._peak(run))
            found += [
                LiveTensor(run.graph.tensors[i].name, *run.operands[i][:2], size)
                for i, first, last, size in self._lifetimes[run]
                if first <= at <= last and size
            ]
            run = max((call.run for call in run.calls.get(at, ())), key=self._peak, default=None)
        return sorted(found, key=lambda tensor: -tensor.bytes)

    def _peak(self, run: Run) -> int:
        if run not in self._peaks:
            self._peaks[run] = max(self.with_callees(run))
        return self._peaks[run]


def _lifetimes(run: Run, is_entry: bool) -> list[Lifetime]:
    graph, operands = run.graph, run.operands
    first = dict.fromkeys(graph.inputs, 0)
    first.update({tensor: i for i, op in enumerate(graph.ops) for tensor in op.outputs})
    last = {tensor: i for i, op in enumerate(graph.ops) for tensor in op.inputs}
    last.update(dict.fromkeys(graph.outputs, len(graph.ops) - 1))
    if not is_entry:
        for tensor in graph.inputs + graph.outputs:  # these are the caller's
            first.pop(tensor, None)

    lifetimes = []
    for tensor, born in first.items():
        shape, dtype, constant, _ = operands[tensor]
        if constant or graph.tensors[tensor].is_variable:
            continue
        if (size := byte_size(shape, dtype)) is None:
            what = "has no known shape" if BITS.get(dtype) else f"is of type {dtype}"
            raise UnknownSize(f"tensor {graph.tensors[tensor].name[:80]!r} {what}")
        used = last.get(tensor, born)
        lifetimes.append((tensor, born, used if used > born else born, size))
    return lifetimes
