"""Live activations: the bytes that are in use while each operator runs.

Nothing is computed in place. A tensor lives from its producer to its last consumer. The inputs and
results of a called subgraph are its caller's, except that an iteration of a loop may carry more
than the loop's own operands and results hold. The excess is then the iteration's.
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

Spans = dict[int, tuple[int, int]]  # for each tensor, the first and last operator it is alive for


class Frame(NamedTuple):
    """A run as one of its callers sees it."""

    run: Run
    room: int | None = None  # in a loop: the bytes of the loop's own operands and results
    keeps_inputs: bool = False  # a loop's condition leaves all its inputs to the body


class Liveness:
    def __init__(self, entry: Run, rules: RuleTable) -> None:
        self.entry = Frame(entry)
        self._rules = rules
        self._spans: dict[int, tuple[Spans, Spans]] = {}
        self._own: dict[Frame, list[int]] = {}
        self._peaks: dict[Frame, int] = {}
        self.peak = self._peak(self.entry)

    def own(self, frame: Frame) -> list[int]:
        """The bytes that a run adds to its caller's, at each operator."""
        if frame not in self._own:
            live = _bytes_over_time(frame.run, self._inner(frame.run))
            if frame.room is not None:
                carried = _bytes_over_time(frame.run, self._carried(frame))
                live = [a + max(0, b - frame.room) for a, b in zip(live, carried, strict=True)]
            self._own[frame] = live
        return self._own[frame]

    def with_callees(self, frame: Frame) -> list[int]:
        live = self.own(frame).copy()
        for i in frame.run.calls:
            live[i] += max(map(self._peak, self.callees(frame, i)))
        return live

    def callees(self, frame: Frame, i: int) -> list[Frame]:
        run, op = frame.run, frame.run.graph.ops[i]
        calls = self._rules[op.type].calls
        if not (calls and calls.flow is Flow.LOOP):
            return [Frame(call.run) for call in run.calls[i]]
        room = sum([_bytes_of(run, tensor) for tensor in self._of_the_loop(frame, i)])
        condition, _ = calls.subgraphs(op.options)
        return [Frame(call.run, room, call.run.index == condition) for call in run.calls[i]]

    def tensors_at_peak(self) -> tuple[LiveTensor, ...]:
        """The tensors that are alive at the peak, largest first."""
        alive: dict[Hashable, LiveTensor] = {}
        frame, of_the_loop = self.entry, set[Hashable]()
        while True:
            run, at = frame.run, self.with_callees(frame).index(self._peak(frame))
            tensors = _alive_at(at, self._inner(run))
            if excess := self.own(frame)[at] - sum(_bytes_of(run, i) for i in tensors):
                if of_the_loop <= alive.keys():
                    alive = {key: each for key, each in alive.items() if key not in of_the_loop}
                    tensors += _alive_at(at, self._carried(frame))
                else:  # a caller further out holds the rest, under its own names
                    alive[frame] = LiveTensor("(carried by a loop)", (excess,), "uint8", excess)
            alive |= {(run, i): _live_tensor(run, i) for i in tensors}
            if at not in run.calls:
                break
            of_the_loop = {(run, i) for i in self._of_the_loop(frame, at)}
            frame = max(self.callees(frame, at), key=self._peak)
        return tuple(sorted(filter(attrgetter("bytes"), alive.values()), key=lambda t: -t.bytes))

    def _peak(self, frame: Frame) -> int:
        if frame not in self._peaks:
            self._peaks[frame] = max(self.with_callees(frame))
        return self._peaks[frame]

    def _of_the_loop(self, frame: Frame, i: int) -> set[int]:
        """The tensors that a loop owns: its results, and operands that are not needed after it."""
        graph, inner = frame.run.graph, self._inner(frame.run)
        op, carried = graph.ops[i], {} if frame.room is None else self._carried(frame)
        ends = {t: span[1] for t in op.inputs if (span := inner.get(t) or carried.get(t))}
        kept = graph.outputs + graph.inputs * frame.keeps_inputs
        return {tensor for tensor, end in ends.items() if end == i}.difference(kept) | {*op.outputs}

    def _inner(self, run: Run) -> Spans:
        return self._spans_in(run)[0]

    def _carried(self, frame: Frame) -> Spans:
        graph = frame.run.graph
        if frame.keeps_inputs:
            return dict.fromkeys(graph.inputs, (0, max(0, len(graph.ops) - 1)))
        return self._spans_in(frame.run)[1]

    def _spans_in(self, run: Run) -> tuple[Spans, Spans]:
        """The lifetimes of a subgraph's inner tensors, and those of its inputs and results."""
        if run.index not in self._spans:
            spans = _spans(run.graph)
            border = () if run is self.entry.run else run.graph.inputs + run.graph.outputs
            shared = {tensor: spans.pop(tensor) for tensor in border if tensor in spans}
            self._spans[run.index] = spans, shared
        return self._spans[run.index]


def _spans(graph: Subgraph) -> Spans:
    first, last = dict.fromkeys(graph.inputs, 0), {}
    for i, op in enumerate(graph.ops):
        for tensor in op.outputs:
            first[tensor] = i
        for tensor in op.inputs:
            last[tensor] = i
    last.update(dict.fromkeys(graph.outputs, len(graph.ops) - 1))
    return {
        tensor: (born, dies if (dies := last.get(tensor, born)) > born else born)
        for tensor, born in first.items()
        if not graph.tensors[tensor].is_variable
    }


def _bytes_over_time(run: Run, spans: Spans) -> list[int]:
    changes = [0] * (len(run.outcomes) + 2)
    for tensor, (first, last) in spans.items():
        size = _bytes_of(run, tensor)
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes[: len(run.outcomes) or 1]))


def _alive_at(at: int, spans: Spans) -> list[int]:
    return [tensor for tensor, (first, last) in spans.items() if first <= at <= last]


def _bytes_of(run: Run, tensor: int) -> int:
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
    """The position of the innermost row that reaches the peak."""
    at = next((i for i, row in enumerate(rows) if row.live_bytes == peak), None)
    while at is not None and (inner := _inner_peak(rows, at)):
        at = inner
    return at


def _inner_peak(rows: Sequence[Row], caller: int) -> int | None:
    called = takewhile(lambda i: rows[i].depth > rows[caller].depth, range(caller + 1, len(rows)))
    return next((i for i in called if rows[i].live_bytes == rows[caller].live_bytes), None)
