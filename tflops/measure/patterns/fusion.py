"""Find constant scales and shifts that could be fused into the layer before them.

In `CONV_2D → MUL by a constant → ADD a constant`, the scale could go into the weights and the shift
into the bias. That needs constants with one value per channel, and no activation function in
between. Each such chain becomes a hint in the report.
"""

from collections import Counter
from collections.abc import Hashable

from tflops.base.cost import Kind, Status
from tflops.base.graph import ABSENT, Op, is_known
from tflops.count.walk.trace import Run
from tflops.measure.patterns.dataflow import Dataflow
from tflops.ops import RuleTable
from tflops.ops.rule import Roles, Rule
from tflops.results.report import Hint

_SHIFTS = ("ADD", "SUB")
_AFFINE = ("MUL", "DIV", *_SHIFTS)
_LOWEST_VALUE = {"int8": -128, "uint8": 0}


def find_fusions(run: Run, rules: RuleTable) -> list[Hint]:
    """Return the hints for one run. They name operators by their positions in its subgraph."""
    ops = run.graph.ops
    operands = run.operands
    affine = (op for op in ops if op.type in _AFFINE)
    if not any(operands[t].constant for op in affine for t in op.inputs if t != ABSENT):
        return []
    flow = Dataflow(run)
    constants = [t for op in ops for t in _constants_used_by(flow, op, rules[op.type])]
    buffer_uses = Counter(_buffer(flow, tensor) for tensor in constants)
    hints = []
    for i, op in enumerate(ops):
        roles = _roles_if_fusable(rules[op.type])
        if op.outputs and roles and (hint := _fusion_after(flow, i, roles, buffer_uses)):
            hints.append(hint)
    return hints


def _roles_if_fusable(rule: Rule) -> Roles | None:
    """Return the roles of a layer that is linear and can have a bias, or else None."""
    has_bias = rule.roles and rule.roles.bias is not None
    return rule.roles if has_bias and rule.kind is not Kind.RECURRENT else None


def _constants_used_by(flow: Dataflow, op: Op, rule: Rule) -> list[int]:
    """Return an operator's constant inputs, unless it only turns them into another constant."""
    relayed = op.outputs and rule.passes_through and flow.is_constant(op.outputs[0])
    return [] if relayed else [tensor for tensor in flow.inputs(op) if flow.is_constant(tensor)]


def _buffer(flow: Dataflow, tensor: int) -> Hashable:
    """Return where a constant is stored, looking back through up to four preparing operators."""
    for _ in range(4):
        producer = flow.producer.get(tensor)
        if producer is not None and (inputs := flow.inputs(flow.ops[producer])):
            tensor = inputs[0]
    stored = flow.run.graph.tensors[tensor].constant
    return stored.location if stored else ("tensor", tensor)


def _fusion_after(
    flow: Dataflow, layer: int, roles: Roles, buffer_uses: Counter[Hashable]
) -> Hint | None:
    """Return the hint for the chain of operators after a layer, if fusing it saves work."""
    op = flow.ops[layer]
    outcome = flow.run.outcomes[layer]
    shape = flow.shape(op.outputs[0])
    if outcome.status is not Status.COUNTED or not shape or not is_known(shape):
        return None
    weights = op.input(roles.weights)
    bias = None if roles.bias is None else op.input(roles.bias)
    if weights is None or not all(flow.is_constant(t) for t in (weights, bias) if t is not None):
        return None
    # Scaling weights that another layer shares would change that layer too.
    allowed = _AFFINE if buffer_uses[_buffer(flow, weights)] == 1 else _SHIFTS

    chain: list[int] = []
    constants: list[int] = []
    while not _ends_in_activation(flow, op):
        reader = flow.sole_reader(op.outputs[0])
        constant = flow.constant_operand(reader, *allowed)
        if reader is None or constant is None or reader <= (chain or [layer])[-1]:
            break
        op = flow.ops[reader]
        per_channel = (
            flow.size(constant) == 1
            or flow.shape(constant)[-1:] == (flow.size(constant),) == shape[-1:]
        )
        negates = op.type == "SUB" and op.inputs[0] == constant and allowed is _SHIFTS
        if not per_channel or negates or flow.shape(op.outputs[0]) != shape:
            break
        chain.append(reader)
        constants.append(constant)

    elements = flow.size(flow.ops[layer].outputs[0])
    saved_ops = elements * len(chain)
    saved_params = sum(
        flow.size(each) for each in constants if buffer_uses[_buffer(flow, each)] == 1
    )
    if bias is None and any(flow.ops[i].type in _SHIFTS for i in chain):  # it would gain a bias
        saved_ops -= elements
        saved_params -= shape[-1]
    return Hint(layer, tuple(chain), saved_ops, saved_params) if saved_ops > 0 else None


def _ends_in_activation(flow: Dataflow, op: Op) -> bool:
    """Whether an operator applies an activation function to its output.

    A quantized output whose zero point is its lowest value is a ReLU, though no option says so.
    """
    output = flow.run.graph.tensors[op.outputs[0]]
    lowest = _LOWEST_VALUE.get(output.dtype)
    clips = output.quantization is not None and (output.quantization.zero_point or 0) == lowest
    return bool(op.options.activation) or clips
