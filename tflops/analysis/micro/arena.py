"""The head of TFLite Micro's arena: the buffers that its allocator plans, and when they live."""

from functools import lru_cache
from math import prod

from tflops import bounds
from tflops.analysis.micro.kernels import KERNELS, scratch_sizes
from tflops.analysis.micro.planner import ONLINE, Buffer, arena_size
from tflops.cost import Unknown
from tflops.graph import BITS, Model, Shape, Subgraph, is_known
from tflops.ops import RULES
from tflops.ops.node import ShapeMismatch
from tflops.ops.rule import Flow

_CALLS = {name: rule.calls for name, rule in RULES.items() if rule.calls}
_ALIGNMENT = 16
_NEVER = 0  # the tick of a tensor that no operator reaches; the first real one is 1


NOT_THE_STORED_SIZE = Unknown(
    "it takes only the stored input size; convert the model at a fixed one"
)


def arena_head(model: Model) -> int | Unknown:
    try:
        return _head(model)
    except Unknown as why:
        return why


def _head(model: Model) -> int:
    """By the stored shapes, which are all that TFLite Micro knows."""
    graphs = model.subgraphs
    if any(graph.damage for graph in graphs):
        raise Unknown("one of its subgraphs is damaged")
    if missing := {op.type for graph in graphs for op in graph.ops} - KERNELS:
        raise Unknown(f"there is no reference kernel for {min(missing)}")
    tensor_count = sum(len(graph.tensors) for graph in graphs)
    if model.offline_plan is not None and len(model.offline_plan) != tensor_count:
        raise Unknown("its offline memory plan does not match its tensors")

    clock = _Clock(model)
    clock.walk(0, depth=0)
    offsets = iter(model.offline_plan or [ONLINE] * tensor_count)
    buffers, scratch = [], []
    for index, graph in enumerate(graphs):
        handles = {i for op in graph.ops if op.type == "VAR_HANDLE" for i in op.outputs}
        columns = zip(graph.tensors, clock.first[index], clock.last[index], offsets, strict=False)
        for i, (tensor, first, last, offset) in enumerate(columns):
            name, shape, _, dtype, constant, is_variable, _ = tensor
            if (constant and constant.inline) or i in handles:
                continue
            if is_variable:
                if offset < 0:
                    continue  # it lives in the tail
                first = _NEVER
            if (size := _size(shape, dtype)) is None:
                raise Unknown(f"tensor {name[:80]!r} has no fixed size")
            if size:
                buffers.append((size, first, last if last > first else first, offset))
        scratch += _scratch(graph, clock.ticks[index])
    return arena_size(buffers + scratch)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


@lru_cache(maxsize=4096)
def _size(shape: Shape, dtype: str) -> int | None:
    bits = 32 if dtype == "resource" else BITS.get(dtype)
    return _aligned(prod(shape) * max(1, bits // 8)) if bits and is_known(shape) else None


def _scratch(graph: Subgraph, ticks: list[int]) -> list[Buffer]:
    try:
        return [
            (_aligned(size), tick, tick, ONLINE)
            for op, tick in zip(graph.ops, ticks, strict=True)
            for size in scratch_sizes(graph, op)
            if size > 0
        ]
    except ShapeMismatch as problem:
        raise Unknown(f"the reference kernels refuse it ({problem})") from None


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
        if (
            not 0 <= index < len(self._graphs)
            or depth > bounds.CALL_DEPTH
            or self._now > self._latest
        ):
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
