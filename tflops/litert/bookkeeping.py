"""The small records that LiteRT and XNNPACK keep about a model.

Each is a range, because vectors double as they grow, and because the allocator adds a header and
padding to each block. The figures are for a 64-bit build.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tflops.base.graph import Subgraph
from tflops.litert.kernels.memory import KernelMemory
from tflops.litert.sizes import ByteRange, total

# The table of all kernels and their versions, the delegate, and the context of the CPU backend.
INTERPRETER = ByteRange(45_000, 80_000)
# A subgraph starts with room for 128 tensors and 128 operators.
_SUBGRAPH = ByteRange(35_000, 40_000)
_RESERVED_RECORDS = 128
# The sizes of a `TfLiteTensor`, and of a `TfLiteNode` with its registration.
_TENSOR_RECORD_BYTES = 112
_OPERATOR_RECORD_BYTES = 168
# A tensor's shapes and its entries in the planner, XNNPACK's value, and perhaps its record.
_TENSOR = ByteRange(80, 650)
# An operator's operands, its options, the state of its kernel, and perhaps its record.
_OPERATOR = ByteRange(120, 900)
# The scale and the zero point of a channel are copied out of the file.
_SCALE = ByteRange(4, 9)
_QUANTIZED_TENSOR = ByteRange(100, 500)
# An XNNPACK runtime, and the delegate's maps from tensors to values.
_PARTITION = ByteRange(500, 3000)
# An `xnn_operator`, its entry in the runtime, and perhaps a lookup table.
_NODE = ByteRange(950, 1500)
# A kernel with weights or a window also has a table of microkernels, and a row of zeros.
_KERNEL = ByteRange(900, 3000)
# Every partition gets a value for each float16 weight of the whole subgraph.
_VALUE = ByteRange(128, 230)
# glibc maps a block of this size or more by itself, and so rounds it up to whole pages.
_MAPPED_BLOCK = 128 * 1024
_PAGE = ByteRange(0, 4096)


class Records(NamedTuple):
    """What the delegate adds to a subgraph."""

    partitions: int
    nodes: int
    kernels: Sequence[KernelMemory]
    float16_weights: int


def bookkeeping_bytes(graph: Subgraph, records: Records) -> ByteRange:
    scales = [tensor.quantization.scales for tensor in graph.tensors if tensor.quantization]
    blocks = [size for each in records.kernels for size in (each.weights, each.indirection)]
    mapped_blocks = len([size for size in blocks if size.high >= _MAPPED_BLOCK])
    allowances = total(
        [
            _SUBGRAPH,
            _TENSOR.times(len(graph.tensors)),
            _OPERATOR.times(len(graph.ops)),
            _QUANTIZED_TENSOR.times(len(scales)),
            _SCALE.times(sum(scales)),
            _PARTITION.times(records.partitions),
            _NODE.times(records.nodes),
            _KERNEL.times(len(records.kernels)),
            _VALUE.times(records.partitions * records.float16_weights),
            _PAGE.times(mapped_blocks),
        ]
    )
    # Each tensor and operator after the first 128 needs a record of its own. That raises only the
    # low end, because the high ends of `_TENSOR` and `_OPERATOR` already include a record.
    tensor_records = _TENSOR_RECORD_BYTES * max(0, len(graph.tensors) - _RESERVED_RECORDS)
    operator_records = _OPERATOR_RECORD_BYTES * max(0, len(graph.ops) - _RESERVED_RECORDS)
    return ByteRange(allowances.low + tensor_records + operator_records, allowances.high)
