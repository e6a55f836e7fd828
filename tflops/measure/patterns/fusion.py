"""Find constant scales and shifts that could be fused into the layer before them."""

from collections import Counter
from collections.abc import Hashable

from tflops.base.cost import Kind, Status
from tflops.base.graph import ABSENT, Op, is_known
from tflops.count.walk.trace import Run
from tflops.measure.patterns.wiring import Wiring
from tflops.ops import RuleTable
from tflops.ops.rule import Roles, Rule
from tflops.results.report import Hint

_SHIFTS = ("ADD", "SUB")
_AFFINE = ("MUL", "DIV", *_SHIFTS)
_LOWEST = {"int8": -128, "uint8": 0}


def find_fusions(run: Run, rules: RuleTable) -> list[Hint]:
    """The hints for one run, with positions in its own subgraph."""
    ops, operands = run.graph.ops, run.operands
    affine = (op for op in ops if op.type in _AFFINE)
    if not any(operands[t].constant for op in affine for t in op.inputs if t != ABSENT):
        return []
    wiring = Wiring(run)
    uses = Counter(_buffer(wiring, t) for op in ops for t in _constants(wiring, op, rules[op.type]))
    layers = [
        (i, roles)
        for i, op in enumerate(ops)
        if op.outputs and (roles := _linear_layer(rules[op.type]))
    ]
    return [found for i, roles in layers if (found := _fusion_after(wiring, i, roles, uses))]


def _linear_layer(rule: Rule) -> Roles | None:
    has_bias = rule.roles and rule.roles.bias is not None
    return rule.roles if has_bias and rule.kind is not Kind.RECURRENT else None


def _constants(wiring: Wiring, op: Op, rule: Rule) -> list[int]:
    relayed = op.outputs and rule.relays and wiring.is_constant(op.outputs[0])
    return [] if relayed else [tensor for tensor in wiring.inputs(op) if wiring.is_constant(tensor)]


def _buffer(wiring: Wiring, tensor: int) -> Hashable:
    """Where a constant is stored, behind any dequantizing."""
    for _ in range(4):
        maker = wiring.maker.get(tensor)
        if maker is not None and (inputs := wiring.inputs(wiring.ops[maker])):
            tensor = inputs[0]
    stored = wiring.run.graph.tensors[tensor].constant
    return stored.location if stored else ("tensor", tensor)


def _fusion_after(wiring: Wiring, layer: int, roles: Roles, uses: Counter[Hashable]) -> Hint | None:
    op, outcome = wiring.ops[layer], wiring.run.outcomes[layer]
    shape = wiring.shape(op.outputs[0])
    if outcome.status is not Status.COUNTED or not shape or not is_known(shape):
        return None
    weights, bias = op.input(roles.weights), None if roles.bias is None else op.input(roles.bias)
    if weights is None or not all(wiring.is_constant(t) for t in (weights, bias) if t is not None):
        return None
    # Scaling weights that another layer shares would change that layer too.
    allowed = _AFFINE if uses[_buffer(wiring, weights)] == 1 else _SHIFTS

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
    gains_bias = bias is None and any(wiring.ops[i].type in _SHIFTS for i in chain)
    freed = sum(wiring.size(each) for each in constants if uses[_buffer(wiring, each)] == 1)
    saved = elements * (len(chain) - gains_bias), freed - shape[-1] * gains_bias
    return Hint(layer, tuple(chain), *saved) if saved[0] > 0 else None


def _ends_in_activation(wiring: Wiring, op: Op) -> bool:
    """A quantized output with no room below zero is a ReLU, though no option says so."""
    output = wiring.run.graph.tensors[op.outputs[0]]
    lowest = _LOWEST.get(output.dtype)
    clips = output.quantization is not None and (output.quantization.zero_point or 0) == lowest
    return bool(op.options.activation) or clips
