"""Measure the bytes of the activations that are live while each operator runs, and their peak.

A tensor is live from the operator that writes it to the last one that reads it, and nothing is
computed in place. With tensors of 100 bytes each:

    a = CONV_2D(x)      x and a are live: 200 bytes
    b = RELU(a)         a and b: 200 bytes
    c = ADD(a, b)       a, b and c: 300 bytes, which is the peak

The inputs and outputs of a called subgraph are counted in its caller, so the subgraph adds only its
inner tensors. A loop is the exception. Its variables can be larger in some iteration than the
loop's own inputs and outputs are, and that iteration then adds the excess.
"""

from collections.abc import Hashable, Sequence
from itertools import accumulate, takewhile
from operator import attrgetter
from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import BITS, Subgraph, byte_size
from tflops.count.walk.trace import Run
from tflops.ops import RuleTable
from tflops.ops.rule import Flow
from tflops.results.report import LiveTensor
from tflops.results.row import Row

Lifetimes = dict[int, tuple[int, int]]  # by tensor, the operators of its first and last use


class Frame(NamedTuple):
    """A run of a subgraph, with what its live bytes depend on in the caller."""

    run: Run
    loop_bytes: int | None = None  # in a loop: the bytes that the caller counts for its variables
    keeps_inputs: bool = False  # a loop's condition leaves all its inputs to the body


class Liveness:
    """The live bytes during one inference. Raises `Unknown` if a tensor's size is not known."""

    def __init__(self, entry: Run, rules: RuleTable) -> None:
        self.entry = Frame(entry)
        self._rules = rules
        self._lifetimes: dict[int, tuple[Lifetimes, Lifetimes]] = {}
        self._own_bytes: dict[Frame, list[int]] = {}
        self._peaks: dict[Frame, int] = {}
        self.peak = self._peak(self.entry)

    def own_bytes(self, frame: Frame) -> list[int]:
        """Return, for each operator, the live bytes that a run adds to its caller's."""
        if frame not in self._own_bytes:
            live = _bytes_over_time(frame.run, self._inner_lifetimes(frame.run))
            if frame.loop_bytes is not None:
                carried = _bytes_over_time(frame.run, self._carried_lifetimes(frame))
                excess = [max(0, size - frame.loop_bytes) for size in carried]
                live = [inner + extra for inner, extra in zip(live, excess, strict=True)]
            self._own_bytes[frame] = live
        return self._own_bytes[frame]

    def with_callees(self, frame: Frame) -> list[int]:
        """Return `own_bytes`, with the peak of the callees added at each calling operator."""
        live = self.own_bytes(frame).copy()
        for i in frame.run.calls:
            live[i] += max(map(self._peak, self.callees(frame, i)))
        return live

    def callees(self, frame: Frame, i: int) -> list[Frame]:
        """Return the frames of the runs that operator `i` calls."""
        run = frame.run
        op = run.graph.ops[i]
        calls = self._rules[op.type].calls
        if not (calls and calls.flow is Flow.LOOP):
            return [Frame(call.run) for call in run.calls[i]]
        loop_bytes = sum([_bytes_of(run, tensor) for tensor in self._loop_tensors(frame, i)])
        condition, _ = calls.subgraphs(op.options)
        return [Frame(call.run, loop_bytes, call.run.index == condition) for call in run.calls[i]]

    def tensors_at_peak(self) -> tuple[LiveTensor, ...]:
        """Return the tensors that are live at the peak, largest first."""
        alive: dict[Hashable, LiveTensor] = {}
        frame = self.entry
        loop_tensors: set[Hashable] = set()
        while True:  # go down the chain of calls that leads to the peak
            run = frame.run
            at = self.with_callees(frame).index(self._peak(frame))
            tensors = _alive_at(at, self._inner_lifetimes(run))
            if excess := self.own_bytes(frame)[at] - sum(_bytes_of(run, i) for i in tensors):
                # The loop's variables have grown, so list them as they are in this iteration.
                if loop_tensors <= alive.keys():
                    alive = {key: each for key, each in alive.items() if key not in loop_tensors}
                    tensors += _alive_at(at, self._carried_lifetimes(frame))
                else:  # a caller further out holds the rest, under its own names
                    alive[frame] = LiveTensor("(carried by a loop)", (excess,), "uint8", excess)
            alive |= {(run, i): _live_tensor(run, i) for i in tensors}
            if at not in run.calls:
                break
            loop_tensors = {(run, i) for i in self._loop_tensors(frame, at)}
            frame = max(self.callees(frame, at), key=self._peak)
        return tuple(sorted(filter(attrgetter("bytes"), alive.values()), key=lambda t: -t.bytes))

    def _peak(self, frame: Frame) -> int:
        if frame not in self._peaks:
            self._peaks[frame] = max(self.with_callees(frame))
        return self._peaks[frame]

    def _loop_tensors(self, frame: Frame, i: int) -> set[int]:
        """Return the outputs of the loop at `i`, and its inputs that are not needed after it."""
        graph = frame.run.graph
        op = graph.ops[i]
        inner = self._inner_lifetimes(frame.run)
        carried = {} if frame.loop_bytes is None else self._carried_lifetimes(frame)
        needed_later = graph.outputs + graph.inputs if frame.keeps_inputs else graph.outputs
        last_used_here = set()
        for tensor in op.inputs:
            if lifetime := inner.get(tensor) or carried.get(tensor):
                _, last_use = lifetime
                if last_use == i:
                    last_used_here.add(tensor)
        return last_used_here.difference(needed_later) | set(op.outputs)

    def _inner_lifetimes(self, run: Run) -> Lifetimes:
        return self._lifetimes_in(run)[0]

    def _carried_lifetimes(self, frame: Frame) -> Lifetimes:
        """Return the lifetimes of the loop variables, in a loop's body or condition."""
        graph = frame.run.graph
        if frame.keeps_inputs:
            return dict.fromkeys(graph.inputs, (0, max(0, len(graph.ops) - 1)))
        return self._lifetimes_in(frame.run)[1]

    def _lifetimes_in(self, run: Run) -> tuple[Lifetimes, Lifetimes]:
        """Return the lifetimes of a run's inner tensors, and of those that its caller counts."""
        if run.index not in self._lifetimes:
            inner = _lifetimes_of(run.graph)
            of_caller = () if run is self.entry.run else run.graph.inputs + run.graph.outputs
            shared = {tensor: inner.pop(tensor) for tensor in of_caller if tensor in inner}
            self._lifetimes[run.index] = inner, shared
        return self._lifetimes[run.index]


def _lifetimes_of(graph: Subgraph) -> Lifetimes:
    """Return the lifetime of each input and each computed tensor, except for variables."""
    first_uses = dict.fromkeys(graph.inputs, 0)
    last_uses = {}
    for i, op in enumerate(graph.ops):
        for tensor in op.outputs:
            first_uses[tensor] = i
        for tensor in op.inputs:
            last_uses[tensor] = i
    last_uses.update(dict.fromkeys(graph.outputs, len(graph.ops) - 1))
    lifetimes = {}
    for tensor, first in first_uses.items():
        if not graph.tensors[tensor].is_variable:
            last = last_uses.get(tensor, first)
            lifetimes[tensor] = (first, last if last > first else first)
    return lifetimes


def _bytes_over_time(run: Run, lifetimes: Lifetimes) -> list[int]:
    """Return the live bytes of these tensors at each operator."""
    changes = [0] * (len(run.outcomes) + 2)
    for tensor, (first, last) in lifetimes.items():
        size = _bytes_of(run, tensor)
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes[: len(run.outcomes) or 1]))


def _alive_at(at: int, lifetimes: Lifetimes) -> list[int]:
    return [tensor for tensor, (first, last) in lifetimes.items() if first <= at <= last]


def _bytes_of(run: Run, tensor: int) -> int:
    """Return a tensor's bytes as an activation, which are 0 for a constant."""
    operand = run.operands[tensor]
    if operand.constant:
        return 0
    if (size := byte_size(operand.shape, operand.dtype)) is None:
        what = "has no known shape" if BITS.get(operand.dtype) else f"is of type {operand.dtype}"
        raise Unknown(f"tensor {run.graph.tensors[tensor].name[:80]!r} {what}")
    return size


def _live_tensor(run: Run, i: int) -> LiveTensor:
    operand = run.operands[i]
    return LiveTensor(run.graph.tensors[i].name, operand.shape, operand.dtype, _bytes_of(run, i))


def peak_row(rows: Sequence[Row], peak: int) -> int | None:
    """Return the position of the innermost row that reaches the peak."""
    at = next((i for i, row in enumerate(rows) if row.live_bytes == peak), None)
    while at is not None and (inner := _inner_peak(rows, at)):
        at = inner
    return at


def _inner_peak(rows: Sequence[Row], caller: int) -> int | None:
    """Return the first row called by `caller` that has as many live bytes as it has."""
    called = takewhile(lambda i: rows[i].depth > rows[caller].depth, range(caller + 1, len(rows)))
    return next((i for i in called if rows[i].live_bytes == rows[caller].live_bytes), None)
