"""Estimate the size of the file that the converter would write for a quantized model.

The weights and their scales are known to the byte. The rest is not: the converter renames tensors,
and stores equal constants only once, which depends on their values. So the result is a range.
"""

from collections import Counter
from collections.abc import Iterator

from tflops.base.graph import Model, Tensor, byte_size
from tflops.count.quantize.operators import LAYERS
from tflops.results.report import Range

_SCALE_BYTES = 12  # a float32 scale and an int64 zero point
# Typical sizes of the flatbuffer's tables, measured on the converter's files.
_QUANTIZATION_TABLE_BYTES = 20
_TENSOR_TABLE_BYTES = 64
_OPERATOR_TABLE_BYTES = 32
_SHORTEST_NAME = 16  # such as "tfl.pseudo_qconst"
_SLACK_BYTES = 600  # for the metadata and the operator codes
_SLACK_PER_TENSOR = 8  # for alignment


def estimate_file_size(stored: Model, quantized: Model) -> Range:
    """Return a range for the quantized file, from the stored file and the differences."""
    rest = stored.file_bytes - _table_bytes(stored) - _constant_bytes(stored, is_shared=True)
    rest += _table_bytes(quantized)
    tensors = list(_tensors(quantized))
    slack = _SLACK_BYTES + _SLACK_PER_TENSOR * len(tensors)
    # A constant may keep its name, or get a short one. A converted copy gets one of either kind.
    names = [len(each.name) for each in tensors if each.constant and each.dtype != "float32"]
    shorter = sum(max(0, length - _SHORTEST_NAME) for length in names)
    longer = sum(max(0, _SHORTEST_NAME - length) for length in names)
    low = rest + _constant_bytes(quantized, is_shared=True) - shorter - slack
    high = (
        _bytes_of_shared_weights(quantized)
        + rest
        + _constant_bytes(quantized, is_shared=False)
        + longer
        + slack
    )
    return Range(max(low, 0), high)


def change_in_constants(before: Model, after: Model) -> int:
    """Return by how many bytes the constants have grown in a model that was rescaled."""
    return _constant_bytes(after, is_shared=True) - _constant_bytes(before, is_shared=True)


def _tensors(model: Model) -> Iterator[Tensor]:
    return (tensor for graph in model.subgraphs for tensor in graph.tensors)


def _constant_bytes(model: Model, *, is_shared: bool) -> int:
    """Add up the constants. Biases with equal float values are shared in int8 only if all zero."""
    sizes = {}
    for position, tensor in enumerate(_tensors(model)):
        if tensor.constant:
            is_apart = not is_shared and tensor.dtype == "int32" and tensor.quantization
            key = position if is_apart else (tensor.constant.location, tensor.dtype, tensor.shape)
            sizes[key] = byte_size(tensor.shape, tensor.dtype) or tensor.constant.size
    return sum(sizes.values())


def _bytes_of_shared_weights(model: Model) -> int:
    """Add up the int8 weights that several layers read. Calibration can give one layer a copy."""
    size = 0
    for graph in model.subgraphs:
        layers = [
            (op, graph.input_of(op, LAYERS[op.type].bias)) for op in graph.ops if op.type in LAYERS
        ]
        readers = Counter(op.input(1) for op, bias in layers if bias and bias.dtype == "int32")
        for i, count in readers.items():
            weights = None if i is None or count == 1 else graph.tensors[i]
            if weights and weights.constant and weights.dtype == "int8":
                size += weights.constant.size
    return size


def _table_bytes(model: Model) -> int:
    size = _OPERATOR_TABLE_BYTES * sum(len(graph.ops) for graph in model.subgraphs)
    for tensor in _tensors(model):
        size += _TENSOR_TABLE_BYTES + len(tensor.name)
        if tensor.quantization:
            size += _QUANTIZATION_TABLE_BYTES + _SCALE_BYTES * tensor.quantization.scales
    return size
