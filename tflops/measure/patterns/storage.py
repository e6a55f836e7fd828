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
    """The stored tensor that a constant is made from, such as the input of a DEQUANTIZE."""

    tensor: Tensor
    has_same_values: bool = True  # the constant has each stored value once, and no others


StoredForms = Mapping[int, StoredForm]  # by tensor


def stored_forms_in(graph: Subgraph, rules: RuleTable, passed: StoredForms) -> StoredForms:
    """Trace each constant back through dequantizing and layout operators to its stored tensor.

    `passed` has the stored tensors behind the subgraph's inputs.
    """
    forms = {i: StoredForm(tensor) for i, tensor in enumerate(graph.tensors) if tensor.constant}
    forms.update(passed)
    for op in graph.ops:
        rule = rules[op.type]
        if (
            rule.passes_through
            and (data := data_inputs(op, rule))
            and all(i in forms for i in data)
        ):
            tensor, has_same_values = forms[data[0]]
            form = StoredForm(tensor, has_same_values and op.type in _KEEP_EACH_VALUE)
            forms.update(dict.fromkeys(op.outputs, form))
    return forms


def passed_to(callee: Subgraph, op: Op, forms: StoredForms) -> StoredForms:
    """Return the stored tensors behind a callee's inputs.

    Inputs and arguments are paired from the end, because a branch's first input is its condition.
    """
    pairs = zip(reversed(callee.inputs), reversed(op.inputs), strict=False)
    passed = {inner: forms[outer] for inner, outer in pairs if outer in forms}
    if "WHILE" in op.type:  # a body may hand other values to its next iteration
        for i, result in zip(callee.inputs, callee.outputs, strict=False):
            if i in passed and result != i:
                passed[i] = passed[i]._replace(has_same_values=False)
    return passed


def stored_weights(op: Op, rule: Rule, forms: StoredForms) -> Tensor | None:
    """Return the stored tensor behind a layer's weights or a lookup's table, if any."""
    if rule.roles:
        positions: Sequence[int] = (rule.roles.weights, rule.roles.activation)
    elif rule.kind is Kind.LOOKUP:
        positions = rule.data or ()
    else:
        return None
    found = [forms[op.inputs[i]] for i in positions if i < len(op.inputs) and op.inputs[i] in forms]
    return found[0].tensor if found else None


def nonzero_macs(
    macs: int, op: Op, rule: Rule, outcome: Outcome, forms: StoredForms, *, has_variables: bool
) -> int | None:
    """Return how many of an operator's MACs have a nonzero weight, or None if not known.

    A layer uses each of its weights equally often, so this follows from the share of zeros.
    """
    if not macs:
        return 0
    if not rule.roles or rule.expert_share or outcome.reason:
        return None
    given = {i: each for i, each in enumerate(outcome.inputs) if each}
    factors = [i for i in reversed(rule.roles.factors) if i in given]
    if rule.kind is Kind.RECURRENT:
        factors = [i for i in rule.data or () if i and i in given and len(given[i].shape) == 2]
    weights = [i for i in factors if given[i].constant or op.inputs[i] in forms]
    if not weights:  # it multiplies activations, unless a variable holds its weights
        return None if has_variables else macs
    if rule.kind is Kind.ATTENTION or (rule.kind is Kind.RECURRENT and weights != factors):
        return None
    nonzero = elements = 0
    for i in weights if rule.kind is Kind.RECURRENT else weights[:1]:
        form = forms.get(op.inputs[i])
        stored = form.tensor.constant if form and form.has_same_values else None
        if not form or not stored or stored.nonzero is None or form.tensor.is_variable:
            return None
        nonzero += stored.nonzero
        elements += prod(form.tensor.shape)
    return macs // elements * nonzero if elements and macs % elements == 0 else None
