"""Trace the weights that an operator reads back to how the file stores them."""

from collections.abc import Mapping, Sequence

from tflops.cost import Kind
from tflops.graph import Op, Subgraph, Tensor
from tflops.ops import RuleTable
from tflops.ops.rule import Rule, data_inputs

Origins = Mapping[int, Tensor]  # for each constant of a run, the stored tensor that it comes from


def origins_in(graph: Subgraph, rules: RuleTable, passed: Origins) -> Origins:
    """Through dequantizing and layout operators. `passed` has those of the subgraph's inputs."""
    origins = {i: tensor for i, tensor in enumerate(graph.tensors) if tensor.constant} | dict(
        passed
    )
    for op in graph.ops:
        rule = rules[op.type]
        if rule.relays and (data := data_inputs(op, rule)) and all(i in origins for i in data):
            origins.update(dict.fromkeys(op.outputs, origins[data[0]]))
    return origins


def passed_to(callee: Subgraph, op: Op, origins: Origins) -> Origins:
    """Counted from the end, because a branch's first operand is its condition."""
    pairs = zip(reversed(callee.inputs), reversed(op.inputs), strict=False)
    return {inner: origins[outer] for inner, outer in pairs if outer in origins}


def stored_weights(op: Op, rule: Rule, origins: Origins) -> Tensor | None:
    """A layer's weights, or a lookup's table."""
    if rule.roles:
        positions: Sequence[int] = (rule.roles.weights, rule.roles.activation)
    elif rule.kind is Kind.LOOKUP:
        positions = rule.data or ()
    else:
        return None
    found = [
        origins[op.inputs[i]] for i in positions if i < len(op.inputs) and op.inputs[i] in origins
    ]
    return found[0] if found else None
