"""Operators that work on each element alone: arithmetic, activations and type conversion."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflops.ops.movement import same_values
from tflops.ops.node import Array, Node, Undetermined
from tflops.ops.rule import Cost, Kind, Rule, fused, per_output
from tflops.ops.shapes import broadcast_inputs, same


def elementwise(
    arity: int,
    function: Callable[..., Any] | None = None,
    *,
    ops: int = 1,
    logged: int = 0,
    kind: Kind = Kind.ELEMENTWISE,
) -> Rule:
    """`ops` operations for each output element, which the converter logs as `logged`."""

    def cost(node: Node) -> Cost:
        return Cost(rest=ops * node.out + fused(node), converter=logged * node.out)

    def fold(node: Node) -> Any:
        if function is None or node.options.activation:
            raise Undetermined
        return function(*(node.array(i) for i in range(arity)))

    formula = "out" if ops == 1 else f"{ops} · out"
    return Rule(kind, formula, same if arity == 1 else broadcast_inputs, cost, fold)


def activation(function: Callable[..., Any] | None = None, *, logged: int = 0) -> Rule:
    return elementwise(1, function, logged=logged, kind=Kind.ACTIVATION)


def divide(a: Array, b: Array) -> Any:
    """Integer division rounds towards zero, as in C."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def logical(function: Callable[..., Any], decisive: bool) -> Rule:
    """AND and OR, where one known operand can settle the result."""

    def fold(node: Node) -> Any:
        if (decisive,) in (node.operand(0).value, node.operand(1).value):
            return np.full(node.out, decisive)
        return function(node.array(0), node.array(1))

    return elementwise(2)._replace(fold=fold)


def select_shape(node: Node) -> tuple[int, ...]:
    return node.shape(1)  # a rank-1 condition picks rows, so it does not broadcast


def select_fold(node: Node) -> Any:
    condition, chosen = node.array(0), node.array(1)
    rows = condition.reshape(condition.shape + (1,) * (chosen.ndim - condition.ndim))
    return np.where(rows, chosen, node.array(2))


def add_n_cost(node: Node) -> Cost:
    additions = (len(node.shapes()) - 1) * node.out
    return Cost(rest=additions, converter=additions)


def dequantize_cost(node: Node) -> Cost:
    return Cost(rest=node.out * (1 if "float" in node.operand(0).dtype else 2))


_QUANTIZE = elementwise(1, ops=2, kind=Kind.QUANTIZATION)._replace(relays=True)

RULES = {
    "ADD": elementwise(2, np.add, logged=1),
    "SUB": elementwise(2, np.subtract, logged=1),
    "MUL": elementwise(2, np.multiply, logged=1),
    "DIV": elementwise(2, divide, logged=1),
    "ADD_N": Rule(
        Kind.ELEMENTWISE,
        "(inputs - 1) · out",
        broadcast_inputs,
        add_n_cost,
        lambda node: sum(node.array(i) for i in range(len(node.inputs))),
    ),
    "FLOOR_DIV": elementwise(2, np.floor_divide),
    "FLOOR_MOD": elementwise(2, np.mod),
    "POW": elementwise(2, np.power),
    "MAXIMUM": elementwise(2, np.maximum),
    "MINIMUM": elementwise(2, np.minimum),
    "SQUARED_DIFFERENCE": elementwise(2, lambda a, b: (a - b) ** 2, ops=2),
    "ATAN2": elementwise(2),
    "BITWISE_XOR": elementwise(2, np.bitwise_xor),
    "RIGHT_SHIFT": elementwise(2, np.right_shift),
    "EQUAL": elementwise(2, np.equal),
    "NOT_EQUAL": elementwise(2, np.not_equal),
    "LESS": elementwise(2, np.less),
    "LESS_EQUAL": elementwise(2, np.less_equal),
    "GREATER": elementwise(2, np.greater),
    "GREATER_EQUAL": elementwise(2, np.greater_equal),
    "LOGICAL_AND": logical(np.logical_and, decisive=False),
    "LOGICAL_OR": logical(np.logical_or, decisive=True),
    "LOGICAL_NOT": elementwise(1, np.logical_not),
    "SELECT": elementwise(3)._replace(shape=select_shape, fold=select_fold, data=(1, 2)),
    "SELECT_V2": elementwise(3, np.where)._replace(data=(1, 2)),
    "ABS": elementwise(1, np.abs),
    "NEG": elementwise(1, np.negative),
    "SIGN": elementwise(1, np.sign),
    "FLOOR": elementwise(1, np.floor),
    "CEIL": elementwise(1, np.ceil),
    "ROUND": elementwise(1, np.rint),
    "SQUARE": elementwise(1, np.square),
    "SQRT": elementwise(1, np.sqrt),
    "RSQRT": elementwise(1),
    "EXP": elementwise(1, np.exp),
    "LOG": elementwise(1, np.log),
    "SIN": elementwise(1),
    "COS": elementwise(1),
    "COMPLEX_ABS": elementwise(1, ops=4),
    "RELU": activation(lambda x: np.maximum(x, 0)),
    "RELU6": activation(),
    "RELU_N1_TO_1": activation(),
    "RELU_0_TO_1": activation(),
    "LEAKY_RELU": activation(),
    "PRELU": elementwise(2, kind=Kind.ACTIVATION),
    "ELU": activation(),
    "GELU": activation(),
    "HARD_SWISH": activation(),
    "LOGISTIC": activation(logged=64),
    "TANH": activation(logged=64),
    "CAST": Rule(Kind.ELEMENTWISE, "out", same, per_output(1), same_values, relays=True),
    "QUANTIZE": _QUANTIZE,
    "DEQUANTIZE": _QUANTIZE._replace(
        formula="2 · out, or out from float16", cost=dequantize_cost, fold=same_values
    ),
    "FAKE_QUANT": _QUANTIZE._replace(formula="4 · out", cost=per_output(4)),
}
