"""Trace the weights that an operator reads back to how the file stores them."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph, Tensor
from tflops.count.walk.trace import Outcome
from tflops.ops import RuleTable
from tflops.ops.rule import Rule, data_inputs

_KEEP_EACH_VALUE = ("DEQUANTIZE", "DENSIFY", "RESHAPE", "TRANSPOSE", "SQUEEZE", "EXPAND_DIMS")


class StoredForm(NamedTuple):
    """The stored tensor that a constant of a run comes from."""

    tensor: Tensor
    is_whole: bool = True  # the constant has each of its values once, and no others


Origins = Mapping[int, StoredForm]


def origins_in(graph: Subgraph, rules: RuleTable, passed: Origins) -> Origins:
    """Trace each constant back through dequantizing and layout operators to its stored tensor.

    `passed` has the stored tensors behind the subgraph's inputs.
    """
    origins = {i: StoredForm(tensor) for i, tensor in enumerate(graph.tensors) if tensor.constant}
    origins.update(passed)
    for op in graph.ops:
        rule = rules[op.type]
        if rule.relays and (data := data_inputs(op, rule)) and all(i in origins for i in data):
            tensor, is_whole = origins[data[0]]
            origin = StoredForm(tensor, is_whole and op.type in _KEEP_EACH_VALUE)
            origins.update(dict.fromkeys(op.outputs, origin))
    return origins


def passed_to(callee: Subgraph, op: Op, origins: Origins) -> Origins:
    """The stored tensors behind a callee's inputs.

    They pair from the end, because a branch's first operand is its condition.
    """
    pairs = zip(reversed(callee.inputs), reversed(op.inputs), strict=False)
    passed = {inner: origins[outer] for inner, outer in pairs if outer in origins}
    if "WHILE" in op.type:  # a body may hand other values to its next iteration
        for i, result in zip(callee.inputs, callee.outputs, strict=False):
            if i in passed and result != i:
                passed[i] = passed[i]._replace(is_whole=False)
    return passed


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
    return found[0].tensor if found else None


def nonzero_macs(
    macs: int, op: Op, rule: Rule, outcome: Outcome, origins: Origins, *, has_variables: bool
) -> int | None:
    """The MACs whose weight is not zero. A layer uses each of its weights equally often."""
    if not macs:
        return 0
    if not rule.roles or rule.routed or outcome.reason:
        return None
    given = {i: each for i, each in enumerate(outcome.inputs) if each}
    factors = [i for i in reversed(rule.roles.factors) if i in given]
    if rule.kind is Kind.RECURRENT:
        factors = [i for i in rule.data or () if i and i in given and len(given[i].shape) == 2]
    weights = [i for i in factors if given[i].constant or op.inputs[i] in origins]
    if not weights:  # it multiplies activations, unless a variable holds its weights
        return None if has_variables else macs
    if rule.kind is Kind.ATTENTION or (rule.kind is Kind.RECURRENT and weights != factors):
        return None
    nonzero = elements = 0
    for i in weights if rule.kind is Kind.RECURRENT else weights[:1]:
        origin = origins.get(op.inputs[i])
        stored = origin.tensor.constant if origin and origin.is_whole else None
        if not origin or not stored or stored.nonzero is None or origin.tensor.is_variable:
            return None
        nonzero, elements = nonzero + stored.nonzero, elements + prod(origin.tensor.shape)
    return macs // elements * nonzero if elements and macs % elements == 0 else None
