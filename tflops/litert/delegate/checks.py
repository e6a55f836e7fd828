"""The checks that the delegate's rules are made of.

Each check returns the reason why XNNPACK refuses an operator, or None if it has no objection. So
a rule is a chain such as `check_types(...) or check_rank(...)`, which gives the first reason.
"""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from tflops.base.graph import ABSENT, Op, Options, Tensor

LACKS_AN_OPERAND = "it lacks an operand"
MAX_RANK = 6
FLOAT32 = ("float32",)
FLOAT = ("float32", "float16")
EIGHT_BIT = ("int8", "uint8")
FLOAT_OR_8_BIT = (*FLOAT, *EIGHT_BIT)
FLOAT32_OR_8_BIT = (*FLOAT32, *EIGHT_BIT)
_CLAMPING_ACTIVATIONS = (None, "RELU", "RELU6", "RELU_N1_TO_1")


class Constants(NamedTuple):
    """The tensors of a subgraph whose values the delegate has when the model is loaded."""

    stored: Container[int]  # they are in the file
    expanded: Container[int]  # a DEQUANTIZE or DENSIFY makes them from stored ones
    kept_as_float16: Container[int]  # expanded ones that XNNPACK reads in their float16 form


class Candidate(NamedTuple):
    """An operator as the delegate sees it, with the types and shapes that the file stores."""

    op: Op
    tensors: Sequence[Tensor]  # of its subgraph
    constants: Constants

    @property
    def options(self) -> Options:
        return self.op.options

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.op.inputs if index != ABSENT]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.op.outputs]

    @property
    def output(self) -> Tensor:
        return self.tensors[self.op.outputs[0]]

    def input(self, position: int) -> Tensor:
        return self.tensors[self.op.inputs[position]]

    def has_input(self, position: int) -> bool:
        return self.op.input(position) is not None

    def values(self, position: int) -> tuple[float, ...]:
        """Return the values of a small constant input, or nothing if they were not read."""
        constant = self.input(position).constant
        return (constant and constant.value) or ()


def check_types(tensors: Iterable[Tensor], allowed: Sequence[str]) -> str | None:
    """Check that each tensor has an allowed type, and that an 8-bit tensor has one scale."""
    for tensor in tensors:
        if tensor.dtype not in allowed:
            return f"{tensor.dtype} data is not delegated for this operator"
        if tensor.dtype in EIGHT_BIT:
            quantization = tensor.quantization
            if not quantization or quantization.scales != 1 or quantization.axis != 0:
                return f"its {tensor.dtype} data needs exactly one scale"
    return None


def check_same_type(tensors: Iterable[Tensor]) -> str | None:
    types = {tensor.dtype for tensor in tensors}
    if len(types) > 1:
        return f"it mixes {' and '.join(sorted(types))}"
    return None


def check_rank(tensors: Iterable[Tensor], lowest: int, highest: int) -> str | None:
    """Check that each stored shape has a rank in this range, and no empty axis."""
    for tensor in tensors:
        shape = tensor.shape
        if not lowest <= len(shape) <= highest:
            needed = lowest if lowest == highest else f"{lowest} to {highest}"
            return f"a stored shape has rank {len(shape)}, and it needs rank {needed}"
        if shape and min(shape) <= 0:
            return "a stored shape has an empty axis"
    return None


def check_constant(
    node: Candidate, position: int, what: str, types: Sequence[str] = ("int32",)
) -> str | None:
    """Check an input that steers the operator, such as a shape. It must be stored in the file."""
    if node.op.inputs[position] not in node.constants.stored:
        return f"its {what} must be stored in the file, not computed"
    if node.input(position).dtype not in types:
        return f"its {what} must be {' or '.join(types)}"
    return None


def check_weights_are_stored(node: Candidate, position: int, what: str) -> str | None:
    """Check that only a DEQUANTIZE or a DENSIFY stands between the file and a layer's weights."""
    index = node.op.inputs[position]
    if index in node.constants.stored or index in node.constants.expanded:
        return None
    return f"its {what} must be stored in the file, not computed"


def check_activation(node: Candidate) -> str | None:
    """Check that a fused activation only clamps the result."""
    if node.options.activation in _CLAMPING_ACTIVATIONS:
        return None
    return f"a fused {node.options.activation} is not delegated"


def check_scale_ratio(ratio: float, lowest: float, limit: float) -> str | None:
    """Check that XNNPACK's fixed-point arithmetic can convert input scales to the output's."""
    if lowest <= ratio < limit:
        return None
    return "the scales of its input and its output are too far apart"


def scale_ratio(source: Tensor, result: Tensor) -> float:
    """Return the scale of one quantized tensor divided by the scale of another."""
    if not (source.quantization and result.quantization and result.quantization.scale):
        return 0.0
    return source.quantization.scale / result.quantization.scale


def check_same_quantization(tensors: Iterable[Tensor]) -> str | None:
    found = {each.quantization and each.quantization.scale for each in tensors}
    zero_points = {each.quantization and each.quantization.zero_point for each in tensors}
    if len(found) > 1 or len(zero_points) > 1:
        return "its inputs and its output must have the same scale and zero point"
    return None
