"""The head of TFLite Micro's arena: the buffers that its allocator plans, and when they live."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import Unknown
from tflops.base.graph import Model, Tensor, busiest
from tflops.base.units import rounded_up
from tflops.count.walk.call_graph import variable_handles
from tflops.micro.kernel import bytes_of, is_inline
from tflops.micro.planner import ONLINE, Buffer
from tflops.micro.prepare import PreparedGraph
from tflops.ops import RULES
from tflops.ops.rule import Flow

_CALLS = {name: rule.calls for name, rule in RULES.items() if rule.calls}
_NEVER = 0  # the tick of a tensor that no operator reaches; the first real one is 1


class Peak(NamedTuple):
    """The buffers that are in use at the fullest moment."""

    tensors: list[tuple[Tensor, int]]  # each with its bytes, largest first
    scratch: int


class Head(NamedTuple):
    buffers: list[Buffer]  # the tensors in file order, and then the scratch requests
    tensors: list[Tensor]  # of those first buffers

    def peak(self) -> Peak:
        _, tick = busiest(each[:3] for each in self.buffers)
        sizes = [each.size if each.first <= tick <= each.last else 0 for each in self.buffers]
        alive = [pair for pair in zip(self.tensors, sizes, strict=False) if pair[1]]
        return Peak(sorted(alive, key=lambda pair: -pair[1]), sum(sizes[len(self.tensors) :]))


def offline_offsets(model: Model) -> list[Sequence[int]]:
    """For each subgraph, each tensor's offset or ONLINE."""
    counts = [len(graph.tensors) for graph in model.subgraphs]
    if model.offline_plan is None:
        return [[ONLINE] * count for count in counts]
    if len(model.offline_plan) != sum(counts):
        raise Unknown("its offline memory plan does not match its tensors")
    return [model.offline_plan[start:end] for start, end in pairwise([0, *accumulate(counts)])]


def head_of(model: Model, prepared: Sequence[PreparedGraph]) -> Head:
    clock = _Clock(model)
    clock.walk(0, depth=0)
    buffers, owners, scratch = [], [], []
    for index, offsets in enumerate(offline_offsets(model)):
        tensors, needs = prepared[index]
        handles = variable_handles(model.subgraphs[index])
        firsts, lasts = clock.first[index], clock.last[index]
        for i, tensor in enumerate(tensors):
            is_in_the_tail = tensor.is_variable and offsets[i] < 0
            if (tensor.constant and is_inline(tensor)) or is_in_the_tail or i in handles:
                continue
            if size := rounded_up(bytes_of(tensor)):
                first = _NEVER if tensor.is_variable else firsts[i]
                last = lasts[i] if lasts[i] > first else first
                buffers.append(Buffer(size, first, last, offsets[i]))
                owners.append(tensor)
        for tick, each in zip(clock.ticks[index], needs, strict=True):
            for size in each.scratch:
                if tick == _NEVER:
                    raise Unknown("scratch in a subgraph that never runs has an undefined size")
                scratch.append(Buffer(rounded_up(size), tick, tick, ONLINE))
    return Head(buffers + scratch, owners)


class _Clock:
    """Ticks before each operator and each called subgraph, and notes when tensors are in use."""

    def __init__(self, model: Model) -> None:
        self._graphs = model.subgraphs
        self._now = _NEVER + 1
        self._latest = bounds.VISITS + bounds.VISITS_PER_OPERATOR * sum(
            len(graph.ops) for graph in model.subgraphs
        )
        # One spare place at the end takes the marks for absent operands.
        self.first = [[_NEVER] * (len(graph.tensors) + 1) for graph in model.subgraphs]
        self.last = [[_NEVER] * (len(graph.tensors) + 1) for graph in model.subgraphs]
        self.ticks = [[_NEVER] * len(graph.ops) for graph in model.subgraphs]

    def walk(self, index: int, depth: int) -> None:
        is_endless = depth > bounds.CALL_DEPTH or self._now > self._latest
        if is_endless or not 0 <= index < len(self._graphs):
            raise Unknown("its subgraphs cannot be followed")
        graph, first, last = self._graphs[index], self.first[index], self.last[index]
        for tensor in graph.inputs:
            first[tensor], last[tensor] = first[tensor] or self._now, self._now
        for i, op in enumerate(graph.ops):
            self._now += 1
            for tensor in op.outputs:
                first[tensor] = first[tensor] or self._now
            self.ticks[index][i] = self._now
            if calls := _CALLS.get(op.type):
                callees = calls.subgraphs(op.options)
                for callee in callees[::-1] if calls.flow is Flow.BRANCH else callees:
                    self._now += 1
                    self.walk(callee, depth + 1)
            for tensor in op.inputs + op.outputs:
                last[tensor] = self._now
        for tensor in graph.outputs:
            first[tensor], last[tensor] = first[tensor] or self._now, self._now
