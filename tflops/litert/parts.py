"""The parts of the RAM, under the names that a report gives them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tflops.litert.kernels.builtin import ruy_buffer_bytes
from tflops.litert.sizes import NO_BYTES, ByteRange, exactly, largest, total
from tflops.litert.subgraph import SubgraphMemory

Parts = dict[str, ByteRange]


def held_once_loaded(memory: SubgraphMemory) -> Parts:
    """Return what a subgraph holds from the start, whether or not it ever runs."""
    packed = [kernel.weights for kernel in memory.xnnpack_kernels.values()]
    return {
        "weights": total([*packed, exactly(memory.expanded_weights)]),
        "bookkeeping": memory.bookkeeping,
    }


def held_once_prepared(memory: SubgraphMemory) -> Parts:
    """Return what a subgraph holds in addition once it has run."""
    builtin = memory.builtin_kernels.values()
    tensors = memory.tensors
    return {
        "weights": total([*(each.weights for each in builtin), exactly(tensors.computed_once)]),
        "activations": total([tensors.in_arena, tensors.dynamic]),
        "indirection": total(each.indirection for each in memory.xnnpack_kernels.values()),
        "scratch": total(each.own_scratch for each in builtin),
    }


def held_in_common(memories: Sequence[SubgraphMemory]) -> Parts:
    """Return the two buffers that all subgraphs share: XNNPACK's workspace, and Ruy's."""
    kernels = [kernel for memory in memories for kernel in memory.builtin_kernels.values()]
    return {
        "activations": largest(memory.workspace for memory in memories),
        "scratch": ruy_buffer_bytes(kernel.packed_factors for kernel in kernels),
    }


def added(all_parts: Iterable[Parts]) -> Parts:
    by_name = defaultdict[str, list[ByteRange]](list)
    for parts in all_parts:
        for name, size in parts.items():
            by_name[name].append(size)
    return {name: total(sizes) for name, sizes in by_name.items()}


def between(least: Parts, most: Parts) -> Parts:
    """Return parts that have the low ends of one case, and the high ends of a larger case."""
    return {
        name: ByteRange(least.get(name, NO_BYTES).low, size.high) for name, size in most.items()
    }


def either(cases: Sequence[Parts]) -> Parts:
    """Return parts that cover each of these cases."""
    return {
        name: ByteRange(
            min(parts[name].low for parts in cases), max(parts[name].high for parts in cases)
        )
        for name in cases[0]
    }
