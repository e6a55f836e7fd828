"""The NPU that a model is compiled for, and the memory that it asks for."""

from typing import NamedTuple

from tflops.graph import Model, byte_size
from tflops.reading.ethos_u import FAST_SCRATCH


class Npu(NamedTuple):
    npu: str | None = None
    npu_sram_bytes: int | None = None


def npu_of(model: Model) -> Npu:
    """Operators on the NPU run one after another, so the largest need is the model's."""
    names, sizes = set(), []
    for graph in model.subgraphs:
        for op in graph.ops:
            if op.options.program:
                names.add(op.options.program.npu)
                if scratch := graph.input_of(op, FAST_SCRATCH):
                    sizes.append(byte_size(scratch.shape, scratch.dtype) or 0)
    return Npu(names.pop() if len(names) == 1 else None, max(sizes, default=None))
