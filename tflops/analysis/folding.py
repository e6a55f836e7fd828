"""Find constant scales and shifts that could fold into the layer before them."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from tflops.analysis.trace import Run
from tflops.analysis.wiring import Wiring
from tflops.graph import ABSENT, Op, is_known
from tflops.ops import rule_for
from tflops.ops.rule import Status

_BIAS_POSITIONS = {
    "CONV_2D": 2,
    "DEPTHWISE_CONV_2D": 2,
    "CONV_3D": 2,
    "FULLY_CONNECTED": 2,
    "TRANSPOSE_CONV": 3,
    "CONV_3D_TRANSPOSE": 3,
}
_SHIFTS = ("ADD", "SUB")
_AFFINE = ("MUL", "DIV", *_SHIFTS)
_LOWEST = {"int8": -128, "uint8": 0}


class Fold(NamedTuple):
    layer: int
    ops: tuple[int, ...]
    saved_ops: int
    saved_params: int


def find_folds(run: Run) -> list[Fold]:
    ops, operands = run.graph.ops, run.operands
    layers = [i for i, op in enumerate(ops) if op.type in _BIAS_POSITIONS and op.outputs]
    affine = (op for op in ops if op.type in _AFFINE) if layers else ()
    if not any(operands[t].constant for op in affine for t in op.inputs if t != ABSENT):
        return []
    wiring = Wiring(run)
    uses = Counter(_buffer(wiring, t) for op in ops for t in _constants(wiring, op))
    return [fold for i in layers if (fold := _fold_after(wiring, i, uses))]


def _constants(wiring: Wiring, op: Op) -> list[int]:
    relayed = op.outputs and rule_for(op.type).relays and wiring.is_constant(op.outputs[0])
    return [] if relayed else [tensor for tensor in wiring.inputs(op) if wiring.is_constant(tensor)]


def _buffer(wiring: Wiring, tensor: int) -> Hashable:
    """Where a constant is stored, behind any dequantizing."""
    for _ in range(4):
        maker = wiring.maker.get(tensor)
        if maker is not None and (inputs := wiring.inputs(wiring.ops[maker])):
            tensor = inputs[0]
    stored = wiring.run.graph.tensors[tensor].constant
    return stored.place if stored else ("tensor", tensor)


def _fold_after(wiring: Wiring, layer: int, uses: Counter[Hashable]) -> Fold | None:
    op, outcome = wiring.ops[layer], wiring.run.outcomes[layer]
    shape = wiring.shape(op.outputs[0])
    if outcome.status is not Status.COUNTED or not shape or not is_known(shape):
        return None
    position = _BIAS_POSITIONS[op.type]
    weights, bias = ([t for t in op.inputs[i : i + 1] if t != ABSENT] for i in (1, position))
    if not weights or not all(map(wiring.is_constant, weights + bias)):
        return None
    # Scaling weights that another layer shares would change that layer too.
    allowed = _AFFINE if uses[_buffer(wiring, weights[0])] == 1 else _SHIFTS

    chain, constants = list[int](), list[int]()
    while not _ends_in_activation(wiring, op):
        reader = wiring.sole_reader(op.outputs[0])
        constant = wiring.constant_operand(reader, *allowed)
        if reader is None or constant is None or reader <= (chain or [layer])[-1]:
            break
        op = wiring.ops[reader]
        per_channel = (
            wiring.size(constant) == 1
            or wiring.shape(constant)[-1:] == (wiring.size(constant),) == shape[-1:]
        )
        negates = op.type == "SUB" and op.inputs[0] == constant and allowed is _SHIFTS
        if not per_channel or negates or wiring.shape(op.outputs[0]) != shape:
            break
        chain.append(reader)
        constants.append(constant)

    elements = wiring.size(wiring.ops[layer].outputs[0])
    gains_bias = not bias and any(wiring.ops[i].type in _SHIFTS for i in chain)
    freed = sum(wiring.size(each) for each in constants if uses[_buffer(wiring, each)] == 1)
    saved = elements * (len(chain) - gains_bias), freed - shape[-1] * gains_bias
    return Fold(layer, tuple(chain), *saved) if saved[0] > 0 else None


def _ends_in_activation(wiring: Wiring, op: Op) -> bool:
    """A quantized output with no room below zero is a ReLU, though no option says so."""
    output = wiring.run.graph.tensors[op.outputs[0]]
    clips = output.zero_point is not None and output.zero_point == _LOWEST.get(output.dtype)
    return bool(op.options.activation) or clips
