"""Operators that work on each element alone: arithmetic, activations and type conversion."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind
from tflops.ops.axes import broadcasting
from tflops.ops.movement import same_values
from tflops.ops.node import Array, Node
from tflops.ops.rule import Rule, fused_activation_ops, per_output
from tflops.ops.shapes import broadcast_inputs, same
from tflops.ops.symbolic import Undetermined, is_plain, unknown

# What loop counters go through in every iteration, and Python does far faster than numpy.
_ON_INTEGERS: dict[Any, Callable[..., int]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.less: operator.lt,
    np.greater: operator.gt,
    np.equal: operator.eq,
}
_CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def _apply_to_known_elements(function: Callable[..., Any], arrays: list[Array], node: Node) -> Any:
    """Apply a function to arrays in which some elements may be unknown."""
    if all(array.dtype != object for array in arrays):
        return function(*arrays)
    types = [np.dtype(node.operand(i).dtype) for i in range(len(arrays))]

    def one(*elements: Any) -> Any:
        with suppress(Undetermined, TypeError):
            if all(map(is_plain, elements)):
                return np.asarray(function(*map(np.array, elements, types))).item()
            if all(each.kind in "iub" for each in types):
                return np.asarray(function(*(np.array(each, object) for each in elements))).item()
        return unknown()

    return np.frompyfunc(one, len(arrays), 1)(*arrays)


def correctly_rounded(function: Callable[..., float]) -> Callable[..., Any]:
    """Return an array function that computes in doubles and then rounds, as the kernels do.

    The vectorised float32 functions of numpy differ in the last bit from CPU to CPU.
    """
    return lambda *arrays: np.vectorize(function, otypes=[float])(*arrays).astype(arrays[0].dtype)


def elementwise(
    arity: int,
    function: Callable[..., Any] | None = None,
    *,
    ops: int = 1,
    converter_ops: int = 0,
    kind: Kind = Kind.ELEMENTWISE,
) -> Rule:
    """Return the rule for an operator that takes `ops` operations per output element.

    `function` folds its values. `converter_ops` is what the converter's logged estimate counts per
    element.
    """

    def cost(node: Node) -> Cost:
        return Cost(
            rest=ops * node.out + fused_activation_ops(node), converter=converter_ops * node.out
        )

    def fold(node: Node) -> Any:
        assert function
        scalars = [each and each.scalar for each in node.inputs]
        are_integers = list(map(type, scalars)) == [int, int]
        if function in _ON_INTEGERS and are_integers and not node.options.activation:
            return (_ON_INTEGERS[function](*scalars),)
        if all(node.operand(i).value is None for i in range(arity)):
            raise Undetermined
        arrays = [node.array(i, partial=True) for i in range(arity)]
        if node.options.activation:
            low, high = _CLAMPS[node.options.activation]
            return _apply_to_known_elements(
                lambda *each: np.clip(function(*each), low, high), arrays, node
            )
        return _apply_to_known_elements(function, arrays, node)

    formula = "out" if ops == 1 else f"{ops} · out"
    return Rule(kind, formula, same if arity == 1 else broadcast_inputs, cost, function and fold)


def activation(function: Callable[..., Any] | None = None, *, converter_ops: int = 0) -> Rule:
    return elementwise(1, function, converter_ops=converter_ops, kind=Kind.ACTIVATION)


def divide(a: Array, b: Array) -> Any:
    """Integer division rounds towards zero, as in C."""
    if a.dtype.kind == "f":
        return a / b
    return np.where((a < 0) == (b < 0), a // nonzero(b), -(-a // b))


def floor_divide(a: Array, b: Array) -> Any:
    return np.floor(a.astype(float) / b) if a.dtype.kind == "f" else a // nonzero(b)


def nonzero(divisor: Array) -> Array:
    if not divisor.all():
        raise Undetermined  # the kernels refuse it
    return divisor


def power(a: Array, b: Array) -> Any:
    return correctly_rounded(math.pow)(a, b) if a.dtype.kind == "f" else np.power(a, b)


def shift_right(a: Array, b: Array) -> Any:
    return a >> np.clip(b, 0, 8 * a.dtype.itemsize - 1)


def logical(function: Callable[..., Any], decisive: bool) -> Rule:
    """Return the rule for AND or OR. One operand with the `decisive` value settles the result."""

    def fold(node: Node) -> Any:
        if decisive in (node.operand(0).scalar, node.operand(1).scalar):
            return np.full(node.out, decisive)
        return function(node.array(0), node.array(1))

    return elementwise(2)._replace(fold=fold)


def select_shape(node: Node) -> tuple[int, ...]:
    return node.shape(1)  # a rank-1 condition picks rows, so it does not broadcast


def select_fold(node: Node) -> Any:
    condition = node.array(0)
    chosen = node.array(1, partial=True)
    rows = condition.reshape(condition.shape + (1,) * (chosen.ndim - condition.ndim))
    return np.where(rows, chosen, node.array(2, partial=True))


def add_n_cost(node: Node) -> Cost:
    additions = (len(node.shapes()) - 1) * node.out
    return Cost(rest=additions, converter=additions)


def dequantize_cost(node: Node) -> Cost:
    return Cost(rest=node.out * (1 if "float" in node.operand(0).dtype else 2))


def dequantize_fold(node: Node) -> Any:
    if "float" not in node.operand(0).dtype:
        raise Undetermined
    return same_values(node)


def rotation_cost(node: Node) -> Cost:
    """Count a Hadamard transform: log2(size) butterflies and one scaling per element."""
    return Cost(rest=node.out * max(1, node.options.number("hadamard_size")).bit_length())


CAST = Rule(Kind.ELEMENTWISE, "out", same, per_output(1), same_values, passes_through=True)
_QUANTIZE = elementwise(1, ops=2, kind=Kind.QUANTIZATION)._replace(passes_through=True)

RULES = {
    "ADD": elementwise(2, np.add, converter_ops=1),
    "SUB": elementwise(2, np.subtract, converter_ops=1),
    "MUL": elementwise(2, np.multiply, converter_ops=1),
    "DIV": elementwise(2, divide, converter_ops=1),
    "ADD_N": Rule(
        Kind.ELEMENTWISE,
        "(inputs - 1) · out",
        broadcast_inputs,
        add_n_cost,
        lambda node: sum(node.array(i) for i in range(len(node.inputs))),
    ),
    "FLOOR_DIV": elementwise(2, floor_divide),
    "FLOOR_MOD": elementwise(2, lambda a, b: a % nonzero(b)),
    "POW": elementwise(2, power),
    "MAXIMUM": elementwise(2, np.maximum),
    "MINIMUM": elementwise(2, np.minimum),
    "SQUARED_DIFFERENCE": elementwise(2, lambda a, b: (a - b) ** 2, ops=2),
    "ATAN2": elementwise(2),
    "BITWISE_XOR": elementwise(2, np.bitwise_xor),
    "RIGHT_SHIFT": elementwise(2, shift_right),
    "EQUAL": elementwise(2, np.equal),
    "NOT_EQUAL": elementwise(2, np.not_equal),
    "LESS": elementwise(2, np.less),
    "LESS_EQUAL": elementwise(2, np.less_equal),
    "GREATER": elementwise(2, np.greater),
    "GREATER_EQUAL": elementwise(2, np.greater_equal),
    "LOGICAL_AND": logical(np.logical_and, decisive=False),
    "LOGICAL_OR": logical(np.logical_or, decisive=True),
    "LOGICAL_NOT": elementwise(1, np.logical_not),
    "SELECT": elementwise(3)
    ._replace(shape=select_shape, fold=select_fold, data=(1, 2))
    .along(broadcasting.select),
    "SELECT_V2": elementwise(3, np.where)._replace(data=(1, 2)),
    "ABS": elementwise(1, np.abs),
    "NEG": elementwise(1, np.negative),
    "SIGN": elementwise(1, np.sign),
    "FLOOR": elementwise(1, np.floor),
    "CEIL": elementwise(1, np.ceil),
    "ROUND": elementwise(1, np.rint),
    "SQUARE": elementwise(1, np.square),
    "SQRT": elementwise(1, np.sqrt),
    "RSQRT": elementwise(1, lambda x: np.reciprocal(np.sqrt(x))),
    "EXP": elementwise(1, correctly_rounded(math.exp)),
    "LOG": elementwise(1, correctly_rounded(math.log)),
    "SIN": elementwise(1, correctly_rounded(math.sin)),
    "COS": elementwise(1, correctly_rounded(math.cos)),
    "COMPLEX_ABS": elementwise(1, ops=4),
    "RELU": activation(lambda x: np.maximum(x, 0)),
    "RELU6": activation(lambda x: np.clip(x, 0, 6)),
    "RELU_N1_TO_1": activation(),
    "RELU_0_TO_1": activation(),
    "LEAKY_RELU": activation(),
    "PRELU": elementwise(2, kind=Kind.ACTIVATION),
    "ELU": activation(),
    "GELU": activation(),
    "HARD_SWISH": activation(),
    "LOGISTIC": activation(converter_ops=64),
    "TANH": activation(converter_ops=64),
    "CAST": CAST,
    "QUANTIZE": _QUANTIZE,
    "DEQUANTIZE": _QUANTIZE._replace(
        formula="2 · out, or out from float16", cost=dequantize_cost, fold=dequantize_fold
    ),
    "FAKE_QUANT": _QUANTIZE._replace(formula="4 · out", cost=per_output(4)),
    "NumericVerify": Rule(Kind.QUANTIZATION, "3 · out", same, per_output(3), data=()),
    "aeq.hadamard_rotation": Rule(
        Kind.QUANTIZATION, "out · (log2 size + 1)", same, rotation_cost, data=(0,)
    ),
}
