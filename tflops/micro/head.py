"""List the buffers in the head of TFLite Micro's arena, with the lifetime of each.

The head holds the activations and the kernels' scratch. Buffers that are never in use together can
share memory there, and `planner.py` works out how. Lifetimes are counted in steps, as TFLite
Micro's allocator counts them: one for each operator, and one for each call of a subgraph.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import Unknown
from tflops.base.graph import Model, Tensor, busiest
from tflops.base.units import rounded_up
from tflops.count.walk.call_graph import variable_handles
from tflops.micro.kernel import is_inline, tensor_bytes
from tflops.micro.planner import ONLINE, Buffer
from tflops.micro.prepare import PreparedGraph
from tflops.ops import RULES
from tflops.ops.rule import Flow

_CALLS = {name: rule.calls for name, rule in RULES.items() if rule.calls}
_NEVER = 0  # the step of a tensor that no operator reaches; the first real step is 1


class Peak(NamedTuple):
    """The buffers that are in use at the fullest moment."""

    tensors: list[tuple[Tensor, int]]  # each with its bytes, largest first
    scratch: int


class Head(NamedTuple):
    buffers: list[Buffer]  # the tensors in file order, and then the scratch requests
    tensors: list[Tensor]  # the tensor of each buffer that is not scratch

    def peak(self) -> Peak:
        _, step = busiest(each[:3] for each in self.buffers)
        sizes = [
            each.size if each.first_use <= step <= each.last_use else 0 for each in self.buffers
        ]
        alive = [pair for pair in zip(self.tensors, sizes, strict=False) if pair[1]]
        return Peak(sorted(alive, key=lambda pair: -pair[1]), sum(sizes[len(self.tensors) :]))


def offline_offsets(model: Model) -> list[Sequence[int]]:
    """Return, for each subgraph, each tensor's offset in the offline plan, or ONLINE."""
    counts = [len(graph.tensors) for graph in model.subgraphs]
    if model.offline_plan is None:
        return [[ONLINE] * count for count in counts]
    if len(model.offline_plan) != sum(counts):
        raise Unknown("its offline memory plan does not match its tensors")
    return [model.offline_plan[start:end] for start, end in pairwise([0, *accumulate(counts)])]


def head_buffers(model: Model, prepared: Sequence[PreparedGraph]) -> Head:
    """Return every buffer that the planner must place.

    Constants stay in flash, and variable tensors go in the tail unless an offline plan places them.
    """
    lifetimes = _Lifetimes(model)
    lifetimes.walk(0, depth=0)
    buffers = []
    planned_tensors = []
    scratch = []
    for index, offsets in enumerate(offline_offsets(model)):
        tensors, needs = prepared[index]
        handles = variable_handles(model.subgraphs[index])
        first_uses, last_uses = lifetimes.first_use[index], lifetimes.last_use[index]
        for i, tensor in enumerate(tensors):
            is_in_the_tail = tensor.is_variable and offsets[i] < 0
            if (tensor.constant and is_inline(tensor)) or is_in_the_tail or i in handles:
                continue
            if size := rounded_up(tensor_bytes(tensor)):
                first_use = _NEVER if tensor.is_variable else first_uses[i]
                last_use = last_uses[i] if last_uses[i] > first_use else first_use
                buffers.append(Buffer(size, first_use, last_use, offsets[i]))
                planned_tensors.append(tensor)
        for step, each in zip(lifetimes.operator_steps[index], needs, strict=True):
            for size in each.scratch:
                if step == _NEVER:
                    raise Unknown("scratch in a subgraph that never runs has an undefined size")
                scratch.append(Buffer(rounded_up(size), step, step, ONLINE))
    return Head(buffers + scratch, planned_tensors)


class _Lifetimes:
    """The steps at which each tensor is first and last used, and at which each operator runs.

    Each list is indexed by subgraph, and then by tensor or operator.
    """

    def __init__(self, model: Model) -> None:
        self._graphs = model.subgraphs
        self._now = _NEVER + 1
        self._max_steps = bounds.VISITS + bounds.VISITS_PER_OPERATOR * sum(
            len(graph.ops) for graph in model.subgraphs
        )
        # An absent operand has the index -1, so each list has a spare entry at its end.
        self.first_use = [[_NEVER] * (len(graph.tensors) + 1) for graph in model.subgraphs]
        self.last_use = [[_NEVER] * (len(graph.tensors) + 1) for graph in model.subgraphs]
        self.operator_steps = [[_NEVER] * len(graph.ops) for graph in model.subgraphs]

    def walk(self, index: int, depth: int) -> None:
        """Record the uses in one subgraph, and in the subgraphs that it calls."""
        is_endless = depth > bounds.CALL_DEPTH or self._now > self._max_steps
        if is_endless or not 0 <= index < len(self._graphs):
            raise Unknown("its subgraphs cannot be followed")
        graph = self._graphs[index]
        first_use = self.first_use[index]
        last_use = self.last_use[index]
        for tensor in graph.inputs:
            first_use[tensor] = first_use[tensor] or self._now
            last_use[tensor] = self._now
        for i, op in enumerate(graph.ops):
            self._now += 1
            for tensor in op.outputs:
                first_use[tensor] = first_use[tensor] or self._now
            self.operator_steps[index][i] = self._now
            if calls := _CALLS.get(op.type):
                callees = calls.subgraphs(op.options)
                for callee in callees[::-1] if calls.flow is Flow.BRANCH else callees:
                    self._now += 1
                    self.walk(callee, depth + 1)
            for tensor in op.inputs + op.outputs:
                last_use[tensor] = self._now
        for tensor in graph.outputs:
            first_use[tensor] = first_use[tensor] or self._now
            last_use[tensor] = self._now
