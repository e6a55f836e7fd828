"""Work out the smallest tensor arena in which TFLite Micro's `AllocateTensors` succeeds.

The arena has two parts. The head holds activations and scratch, which share memory. The tail holds
everything that persists: the interpreter's structs, the kernels' state, and variables.

This module repeats the allocator's steps in their order, because the padding between blocks depends
on that order. The allocator also needs temporary memory while the kernels prepare and while it
plans the head. In a small model, either can be more than the head and the tail together, so the
arena is the largest of the three.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import Model
from tflops.base.targets import HOST, Build
from tflops.base.units import rounded_up
from tflops.count.walk.call_graph import Variable, variable_handles
from tflops.micro.head import Peak, head_buffers, offline_offsets
from tflops.micro.kernel import Kernel, KernelCall, Needs, Refused, struct_bytes, tensor_bytes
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

_OperatorList = Sequence[tuple[Kernel, KernelCall, Needs]]


class Arena(NamedTuple):
    total: int  # the smallest in which allocation succeeds
    head: int
    tail: int
    parts: dict[ArenaPart, int]  # which sum to the total
    peak: Peak


def arena_head(model: Model) -> int:
    """Return the head's size with the reference kernels, in a build for a 64-bit host."""
    return planned_size(head_buffers(model, prepare(model, HOST)).buffers)


def arena_for(model: Model, build: Build) -> Arena:
    """Return the arena on this build, or raise `Unknown` with the reason why there is none."""
    try:
        return _arena(model, build, prepare(model, build))
    except Refused as why:
        raise Unknown(f"an operator is refused ({why})") from None


def _arena(model: Model, build: Build, prepared: Sequence[PreparedGraph]) -> Arena:
    if model.is_compressed or "TFLM_DECODE" in model.op_types:
        raise Unknown("tflops does not model the buffers for compressed weights")
    graphs = model.subgraphs
    head = head_buffers(model, prepared)
    tail = _Tail()
    operators = [
        (KERNELS[op.type], KernelCall(each.tensors, op, build), needs)
        for graph, each in zip(graphs, prepared, strict=True)
        for op, needs in zip(graph.ops, each.needs, strict=True)
    ]
    tensors = sum(len(graph.tensors) for graph in graphs)
    requests = sum(len(needs.scratch) for _, _, needs in operators)

    graph_structs = (
        _SUBGRAPH_ALLOCATIONS * len(graphs)
        + _EVAL_TENSOR * tensors
        + _NODE_AND_REGISTRATION * len(operators)
    )
    tail.allocate(ArenaPart.BOOKKEEPING, [_ALLOCATORS + graph_structs], alignment=4)
    _run_init(tail, operators, build)
    peak_in_prepare = _run_prepare(tail, operators, _variable_blocks(model, prepared))
    tail.allocate(ArenaPart.BOOKKEEPING, [_POINTER * requests], alignment=4)
    for each, offsets in zip(prepared, offline_offsets(model), strict=True):
        # A variable tensor goes in the tail, unless an offline plan puts it in the head.
        placed = zip(each.tensors, offsets, strict=True)
        variables = [tensor for tensor, at in placed if tensor.is_variable and at < 0]
        tail.allocate(ArenaPart.VARIABLES, map(tensor_bytes, variables))

    allocation_infos = _POINTER * len(graphs) + _ALLOCATION_INFO * (tensors + requests)
    peak_in_planning = (
        rounded_up(_request_list_bytes(requests) + allocation_infos)
        + _PLANNER_ENTRY * len(head.buffers)
        + rounded_up(tail.size)
    )
    if not tensors and len(graphs) == 1:
        peak_in_planning -= 16  # as measured
    # The application gets a list of the inputs and a list of the outputs, with a struct for each.
    for indices in (graphs[0].inputs, graphs[0].outputs):
        tail.allocate(ArenaPart.BOOKKEEPING, [_POINTER * len(indices)])
        structs = [struct_bytes(build, [prepared[0].tensors[i]]) for i in indices]
        tail.allocate(ArenaPart.BOOKKEEPING, structs, alignment=4)

    size = planned_size(head.buffers)
    peak = head.peak()
    total = rounded_up(max(size + tail.size, peak_in_planning, peak_in_prepare))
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
    """The size of the arena's tail so far, in total and by what the bytes are used for."""

    def __init__(self) -> None:
        self.size = 0
        self.parts = dict.fromkeys(ArenaPart, 0)

    def allocate(self, part: ArenaPart, blocks: Iterable[int], alignment: int = 16) -> None:
        before = self.size
        for size in blocks:
            self.size = rounded_up(self.size + size, alignment)
        self.parts[part] += self.size - before


def _request_list_bytes(requests: int) -> int:
    """Return the size of the list of scratch requests, which is in the head until planning."""
    return _SCRATCH_REQUEST * (requests + _SPARE_REQUESTS)


def _run_init(tail: _Tail, operators: _OperatorList, build: Build) -> None:
    """Allocate every operator's parsed options, and then what each kernel's Init allocates."""
    for kernel, _, _ in operators:
        options = kernel.options.for_build(build)
        tail.allocate(ArenaPart.KERNELS, [options.size], alignment=options.align)
    for kernel, call, _ in operators:
        state = kernel.state if isinstance(kernel.state, int) else kernel.state.for_build(build)
        if state:
            blocks = kernel.init_blocks(call) if kernel.init_blocks else []
            tail.allocate(ArenaPart.KERNELS, [state, *blocks])


def _run_prepare(
    tail: _Tail, operators: _OperatorList, variable_blocks: Iterable[list[int]]
) -> int:
    """Allocate what each kernel's Prepare keeps. Return the most arena in use meanwhile.

    `variable_blocks` has, for each operator, the sizes of the resource variables that it allocates.
    """
    requests = peak = 0
    for (kernel, call, needs), variables in zip(operators, variable_blocks, strict=True):
        before = tail.size
        tail.allocate(ArenaPart.QUANTIZATION, [4 * needs.channels] * 2 if needs.channels else [])
        tail.allocate(ArenaPart.KERNELS, needs.blocks)
        tail.allocate(ArenaPart.VARIABLES, variables)
        if kernel.prepare_peak:
            peak = max(
                peak, _request_list_bytes(requests) + kernel.prepare_peak(call, before, tail.size)
            )
        requests += len(needs.scratch)
    return peak


def _variable_blocks(model: Model, prepared: Sequence[PreparedGraph]) -> Iterator[list[int]]:
    """Yield, for each operator, the size of any resource variable that it is first to write."""
    seen: set[Variable] = set()
    for graph, (tensors, _) in zip(model.subgraphs, prepared, strict=True):
        handles = variable_handles(graph)
        for op in graph.ops:
            # A handle from another subgraph has no value yet, so its variable is sized later.
            variable = handles.get(op.inputs[0]) if op.type == "ASSIGN_VARIABLE" else None
            if variable and variable not in seen:
                seen.add(variable)
                yield [tensor_bytes(tensors[op.inputs[1]])]
            else:
                yield []
