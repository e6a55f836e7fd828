"""Is this operator delegated?

XNNPACK decides when the model is loaded, from the types, shapes, scales and options that the file
stores. So the file is enough to predict it. `operators.py` has the rule for each operator. This
module adds the two cases that depend on an operator's neighbours, as `PrepareOpsToDelegate` does:

- An operator that expands stored weights is delegated only if all readers of its result are.
- A variable's handle is delegated if a read or a write of that variable is.
"""

from collections.abc import Container
from typing import NamedTuple

from tflops.base.graph import Op, Subgraph
from tflops.litert.delegate.checks import Candidate, Constants
from tflops.litert.delegate.operators import refusal_of

_LAYERS_THAT_READ_FLOAT16 = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_VARIABLE_OPS = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


class Delegation(NamedTuple):
    """What XNNPACK does with one subgraph."""

    refusals: list[str | None]  # for each operator, why it is not delegated, or None if it is
    expanded: dict[int, int]  # the operator that makes each tensor of expanded weights
    kept_as_float16: set[int]  # expanded weights that XNNPACK packs straight from float16
    has_sparse_weights: bool


def delegation_of(graph: Subgraph) -> Delegation:
    stored = {index for index, tensor in enumerate(graph.tensors) if tensor.constant}
    stored |= graph.stripped
    expanded = _find_expanded_weights(graph, stored)
    kept_as_float16 = _find_weights_kept_as_float16(graph, expanded) if expanded else set()
    constants = Constants(stored, expanded, kept_as_float16)

    expanding_ops = set(expanded.values())
    refusals = [
        None if index in expanding_ops else refusal_of(Candidate(op, graph.tensors, constants))
        for index, op in enumerate(graph.ops)
    ]
    if expanded:
        refusals = _refuse_expansions_for_builtin_kernels(graph, expanded, refusals)
    if any(op.type in _VARIABLE_OPS for op in graph.ops):
        refusals = _match_handles_with_their_uses(graph, refusals)
    has_sparse_weights = any(graph.ops[index].type == "DENSIFY" for index in expanding_ops)
    return Delegation(refusals, expanded, kept_as_float16, has_sparse_weights)


def _find_expanded_weights(graph: Subgraph, stored: Container[int]) -> dict[int, int]:
    """Find the tensors that XNNPACK can compute once, from float16, int8 or sparse weights."""
    expanded: dict[int, int] = {}
    for index, op in enumerate(graph.ops):
        if op.type in ("DEQUANTIZE", "DENSIFY") and len(op.inputs) == len(op.outputs) == 1:
            has_constant_input = op.inputs[0] in stored or op.inputs[0] in expanded
            if has_constant_input and _can_expand(graph, op):
                expanded[op.outputs[0]] = index
    return expanded


def _can_expand(graph: Subgraph, op: Op) -> bool:
    source, result = graph.tensors[op.inputs[0]], graph.tensors[op.outputs[0]]
    is_sparse = bool(source.constant and source.constant.is_sparse)
    if op.type == "DENSIFY":
        return is_sparse and source.dtype in ("float32", "float16", "int8")
    has_scales = source.dtype == "int8" and source.quantization is not None
    return not is_sparse and result.dtype == "float32" and (source.dtype == "float16" or has_scales)


def _find_weights_kept_as_float16(graph: Subgraph, expanded: dict[int, int]) -> set[int]:
    """Find the float16 weights that only layers read. XNNPACK makes no float32 copy of these."""
    kept = set()
    for tensor, index in expanded.items():
        op = graph.ops[index]
        if op.type == "DEQUANTIZE" and graph.tensors[op.inputs[0]].dtype == "float16":
            kept.add(tensor)
    for op in graph.ops:
        kept.difference_update(op.inputs[:1] if op.type in _LAYERS_THAT_READ_FLOAT16 else op.inputs)
    return kept


def _refuse_expansions_for_builtin_kernels(
    graph: Subgraph, expanded: dict[int, int], refusals: list[str | None]
) -> list[str | None]:
    updated = list(refusals)
    for op, refusal in zip(graph.ops, refusals, strict=True):
        if refusal:
            for tensor in expanded.keys() & op.inputs:
                updated[expanded[tensor]] = f"it feeds a {op.type} that is not delegated"
    return updated


def _match_handles_with_their_uses(graph: Subgraph, refusals: list[str | None]) -> list[str | None]:
    """Delegate each VAR_HANDLE that has a delegated use.

    XNNPACK keeps a variable in one buffer, so it takes only the uses that have the type and the
    stored shape of the first.
    """
    updated = list(refusals)
    handles: dict[int, int] = {}
    first_forms: dict[int, tuple[str, tuple[int, ...]]] = {}
    for index, op in enumerate(graph.ops):
        if op.type == "VAR_HANDLE" and op.outputs:
            handles[op.outputs[0]] = index
            updated[index] = "no use of its variable is delegated"
        elif op.type in ("READ_VARIABLE", "ASSIGN_VARIABLE") and not refusals[index]:
            handle = op.inputs[0]
            value = graph.tensors[op.outputs[0] if op.type == "READ_VARIABLE" else op.inputs[1]]
            form = value.dtype, value.shape
            if handle not in handles:
                updated[index] = "its variable comes from another subgraph"
            elif first_forms.setdefault(handle, form) != form:
                updated[index] = "its variable changes its shape"
            else:
                updated[handles[handle]] = None
    return updated
