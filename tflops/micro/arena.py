"""The whole arena of TFLite Micro: its head, its tail, and the room that it needs on the way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import Model
from tflops.base.targets import HOST, Build
from tflops.base.units import rounded_up
from tflops.count.walk.call_graph import Variable, variable_handles
from tflops.micro.head import Peak, head_of, offline_offsets
from tflops.micro.kernel import Kernel, KernelCall, Needs, Refused, bytes_of, described
from tflops.micro.kernels import KERNELS
from tflops.micro.planner import planned_size
from tflops.micro.prepare import PreparedGraph, prepare
from tflops.results.arena import ArenaPart

# The bytes of the allocator's C structures, on a 32-bit core.
_ALLOCATORS = 124
_SUBGRAPH_ALLOCATIONS = 8
_EVAL_TENSOR = 12
_NODE_AND_REGISTRATION = 32
_POINTER = 4
_SCRATCH_REQUEST = 12
_SPARE_REQUESTS = 12  # it keeps room for those of one more operator
_ALLOCATION_INFO = 24
_PLANNER_ENTRY = 40

_Operators = Sequence[tuple[Kernel, KernelCall, Needs]]


class Arena(NamedTuple):
    total: int  # the smallest in which allocation succeeds
    head: int
    tail: int
    parts: dict[ArenaPart, int]  # which sum to the total
    peak: Peak


def arena_head(model: Model) -> int:
    """The head with the reference kernels, as a build for a 64-bit host plans it."""
    return planned_size(head_of(model, prepare(model, HOST)).buffers)


def arena_for(model: Model, build: Build) -> Arena:
    try:
        return _arena(model, build, prepare(model, build))
    except Refused as why:
        raise Unknown(f"an operator is refused ({why})") from None


def _arena(model: Model, build: Build, prepared: Sequence[PreparedGraph]) -> Arena:
    if model.is_compressed or "TFLM_DECODE" in model.op_types:
        raise Unknown("tflops does not model the buffers for compressed weights")
    graphs, head, tail = model.subgraphs, head_of(model, prepared), _Tail()
    operators = [
        (KERNELS[op.type], KernelCall(each.tensors, op, build), needs)
        for graph, each in zip(graphs, prepared, strict=True)
        for op, needs in zip(graph.ops, each.needs, strict=True)
    ]
    tensors = sum(len(graph.tensors) for graph in graphs)
    requests = sum(len(needs.scratch) for _, _, needs in operators)

    lists = (
        _SUBGRAPH_ALLOCATIONS * len(graphs)
        + _EVAL_TENSOR * tensors
        + _NODE_AND_REGISTRATION * len(operators)
    )
    tail.take(ArenaPart.BOOKKEEPING, [_ALLOCATORS + lists], alignment=4)
    _initialize(tail, operators, build)
    preparing = _prepare(tail, operators, _variable_blocks(model, prepared))
    tail.take(ArenaPart.BOOKKEEPING, [_POINTER * requests], alignment=4)
    for each, offsets in zip(prepared, offline_offsets(model), strict=True):
        placed = zip(each.tensors, offsets, strict=True)
        variables = [tensor for tensor, at in placed if tensor.is_variable and at < 0]
        tail.take(ArenaPart.VARIABLES, map(bytes_of, variables))

    infos = _POINTER * len(graphs) + _ALLOCATION_INFO * (tensors + requests)
    planning = (
        rounded_up(_listed(requests) + infos)
        + _PLANNER_ENTRY * len(head.buffers)
        + rounded_up(tail.size)
    )
    if not tensors and len(graphs) == 1:
        planning -= 16  # as measured
    for border in (graphs[0].inputs, graphs[0].outputs):
        tail.take(ArenaPart.BOOKKEEPING, [_POINTER * len(border)])
        structs = [described(build, [prepared[0].tensors[i]]) for i in border]
        tail.take(ArenaPart.BOOKKEEPING, structs, alignment=4)

    size, peak = planned_size(head.buffers), head.peak()
    total = rounded_up(max(size + tail.size, planning, preparing))
    # An offline plan can overlap live tensors, so their part is capped.
    live = min(sum(each for _, each in peak.tensors), size - peak.scratch)
    parts = tail.parts | {
        ArenaPart.TENSORS: live,
        ArenaPart.SCRATCH: peak.scratch,
        ArenaPart.GAPS: size - live - peak.scratch,
        ArenaPart.ALLOCATION: total - size - tail.size,
    }
    return Arena(total, size, tail.size, {part: parts[part] for part in ArenaPart}, peak)


class _Tail:
    def __init__(self) -> None:
        self.size = 0
        self.parts = dict.fromkeys(ArenaPart, 0)

    def take(self, part: ArenaPart, blocks: Iterable[int], alignment: int = 16) -> None:
        before = self.size
        for size in blocks:
            self.size = rounded_up(self.size + size, alignment)
        self.parts[part] += self.size - before


def _listed(requests: int) -> int:
    """The bytes of the list of scratch requests, which lies in the head until planning."""
    return _SCRATCH_REQUEST * (requests + _SPARE_REQUESTS)


def _initialize(tail: _Tail, operators: _Operators, build: Build) -> None:
    for kernel, _, _ in operators:
        options = kernel.options.on(build)
        tail.take(ArenaPart.KERNELS, [options.size], alignment=options.align)
    for kernel, k, _ in operators:
        if state := kernel.state if isinstance(kernel.state, int) else kernel.state.on(build):
            tail.take(ArenaPart.KERNELS, [state, *(kernel.tables(k) if kernel.tables else ())])


def _prepare(tail: _Tail, operators: _Operators, values: Iterable[list[int]]) -> int:
    """Add what each kernel's Prepare keeps, and return the most arena that one holds meanwhile."""
    requests = most = 0
    for (kernel, k, needs), value in zip(operators, values, strict=True):
        before = tail.size
        tail.take(ArenaPart.QUANTIZATION, [4 * needs.channels] * 2 if needs.channels else [])
        tail.take(ArenaPart.KERNELS, needs.blocks)
        tail.take(ArenaPart.VARIABLES, value)
        if kernel.preparing:
            most = max(most, _listed(requests) + kernel.preparing(k, before, tail.size))
        requests += len(needs.scratch)
    return most


def _variable_blocks(model: Model, prepared: Sequence[PreparedGraph]) -> Iterator[list[int]]:
    """For each operator, the value of the resource variable that it is the first to write."""
    seen: set[Variable] = set()
    for graph, (tensors, _) in zip(model.subgraphs, prepared, strict=True):
        handles = variable_handles(graph)
        for op in graph.ops:
            # A handle from another subgraph has no value yet, so its variable is sized later.
            variable = handles.get(op.inputs[0]) if op.type == "ASSIGN_VARIABLE" else None
            yield [bytes_of(tensors[op.inputs[1]])] if variable and variable not in seen else []
            seen.update([variable] if variable else [])
