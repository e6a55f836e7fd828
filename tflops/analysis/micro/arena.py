"""The whole arena of TFLite Micro: its head, its tail, and the room that it needs on the way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tflops.analysis.micro.head import offline_offsets, planned_buffers
from tflops.analysis.micro.kernel import (
    Kernel,
    KernelCall,
    Refused,
    bytes_of,
    described,
    rounded_up,
)
from tflops.analysis.micro.kernels import KERNELS
from tflops.analysis.micro.planner import planned_size
from tflops.analysis.micro.prepare import Prepared, prepare
from tflops.analysis.walk.handles import Variable, handles_in
from tflops.cost import Unknown
from tflops.graph import Model
from tflops.targets import Build

_HOST_POINTER_BYTES = 8
_REQUEST_BYTES, _SPARE_REQUESTS = (
    12,
    12,
)  # while it prepares, scratch requests are listed in the head


class Arena(NamedTuple):
    total: int  # the smallest in which allocation succeeds
    head: int
    tail: int


def arena_head(model: Model) -> int | Unknown:
    """With the reference kernels, as a build for a 64-bit host plans it."""
    try:
        return planned_size(
            planned_buffers(model, prepare(model, Build.REFERENCE, _HOST_POINTER_BYTES))
        )
    except Unknown as why:
        return why.as_result()


def arena_for(model: Model, build: Build) -> Arena | Unknown:
    try:
        return _arena(model, build)
    except Refused as why:
        return Unknown(f"an operator is refused ({why})")
    except Unknown as why:
        return why.as_result()


def _arena(model: Model, build: Build) -> Arena:
    prepared, graphs = prepare(model, build, pointer_bytes=4), model.subgraphs
    if model.is_compressed or any(op.type == "TFLM_DECODE" for graph in graphs for op in graph.ops):
        raise Unknown("tflops does not model the buffers for compressed weights")
    buffers = planned_buffers(model, prepared)
    operators = [
        (KERNELS[op.type], KernelCall(each.tensors, op, build), needs)
        for graph, each in zip(graphs, prepared, strict=True)
        for op, needs in zip(graph.ops, each.needs, strict=True)
    ]
    tensors = sum(len(graph.tensors) for graph in graphs)

    tail = _Tail()
    tail.take([124 + 8 * len(graphs) + 12 * tensors + 32 * len(operators)], alignment=4)
    for kernel, _, _ in operators:
        tail.take([kernel.options[0]], alignment=kernel.options[1])
    for kernel, k, _ in operators:
        tail.take(_init_blocks(kernel, k))
    requests = preparing = 0
    for (kernel, k, needs), value in zip(operators, _variable_blocks(model, prepared), strict=True):
        before = tail.size
        tail.take([*needs.blocks, *value])
        if kernel.preparing:
            listed = _REQUEST_BYTES * (requests + _SPARE_REQUESTS)
            preparing = max(preparing, listed + kernel.preparing(k, before, tail.size))
        requests += len(needs.scratch)
    tail.take([4 * requests], alignment=4)
    for each, offsets in zip(prepared, offline_offsets(model), strict=True):
        tail.take(
            [
                bytes_of(t)
                for t, at in zip(each.tensors, offsets, strict=True)
                if t.is_variable and at < 0
            ]
        )

    lists = (
        _REQUEST_BYTES * (requests + _SPARE_REQUESTS) + 4 * len(graphs) + 24 * (tensors + requests)
    )
    planning = rounded_up(lists) + 40 * len(buffers) + rounded_up(tail.size)
    for border in (graphs[0].inputs, graphs[0].outputs):
        tail.take([4 * len(border)])
        tail.take([described(prepared[0].tensors[i]) for i in border], alignment=4)
    head = planned_size(buffers)
    if not tensors and len(graphs) == 1:
        planning -= 16  # as measured
    return Arena(rounded_up(max(head + tail.size, planning, preparing)), head, tail.size)


class _Tail:
    def __init__(self) -> None:
        self.size = 0

    def take(self, blocks: Iterable[int], alignment: int = 16) -> None:
        for size in blocks:
            self.size = rounded_up(self.size + size, alignment)


def _init_blocks(kernel: Kernel, k: KernelCall) -> list[int]:
    state = kernel.init if isinstance(kernel.init, int) else kernel.init[k.has_cmsis_nn]
    return [state, *(kernel.more_init(k) if kernel.more_init else ())] if state else []


def _variable_blocks(model: Model, prepared: Sequence[Prepared]) -> Iterator[list[int]]:
    """For each operator, the value of the resource variable that it is the first to write."""
    seen: set[Variable] = set()
    for graph, (tensors, _) in zip(model.subgraphs, prepared, strict=True):
        handles = handles_in(graph)
        for op in graph.ops:
            # A handle from another subgraph has no value yet, so its variable is sized later.
            variable = handles.get(op.inputs[0]) if op.type == "ASSIGN_VARIABLE" else None
            yield [bytes_of(tensors[op.inputs[1]])] if variable and variable not in seen else []
            seen.update([variable] if variable else [])
