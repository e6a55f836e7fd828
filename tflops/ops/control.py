"""Operators that call subgraphs, and those that keep state. The walk follows the calls."""

from tflops.base.cost import Kind, Status
from tflops.ops.axes import slices
from tflops.ops.rule import (
    Access,
    Calls,
    Flow,
    Rule,
    ShapeRule,
    Traffic,
    moves,
    subgraphs_in_options,
)


def caller(formula: str, calls: Calls) -> Rule:
    return Rule(
        Kind.CONTROL, formula, status=Status.FREE, data=(), traffic=Traffic.NONE, calls=calls
    )


def state(shape: ShapeRule | None = None, access: Access | None = None) -> Rule:
    return Rule(Kind.STATE, "free", shape, status=Status.FREE, data=(), pure=False, access=access)


_LOOP = caller(
    "k · body + (k + 1) · condition",
    Calls(Flow.LOOP, subgraphs_in_options("cond_subgraph_index", "body_subgraph_index")),
)
_BRANCH = "the branch that runs, or else the costliest"

RULES = {
    "WHILE": _LOOP,
    "STABLEHLO_WHILE": _LOOP,
    # Branches are listed so that the selector is their index: false, then true.
    "IF": caller(
        _BRANCH,
        Calls(Flow.BRANCH, subgraphs_in_options("else_subgraph_index", "then_subgraph_index")),
    ),
    "STABLEHLO_CASE": caller(
        _BRANCH, Calls(Flow.BRANCH, lambda options: options.numbers("branch_subgraph_indices"))
    ),
    "STABLEHLO_COMPOSITE": caller(
        "its decomposition",
        Calls(Flow.INLINE, subgraphs_in_options("decomposition_subgraph_index")),
    ),
    "CALL_ONCE": caller(
        "nothing: it runs before the first inference only",
        Calls(Flow.ONCE, subgraphs_in_options("init_subgraph_index")),
    )._replace(status=Status.SETUP),
    "VAR_HANDLE": state(lambda _: (), Access.HANDLE),
    "READ_VARIABLE": state(access=Access.READ),
    "ASSIGN_VARIABLE": state(access=Access.WRITE),
    "HASHTABLE": state(lambda _: (1,)),
    "HASHTABLE_IMPORT": state(),
    "HASHTABLE_SIZE": state(lambda _: (1,)),
    "HASHTABLE_FIND": state(lambda node: node.shape(1)),
    "odml.update_kv_cache": moves(None, data=())._replace(pure=False),
    "odml.update_external_kv_cache": moves(
        lambda node: [node.shape(0), node.shape(1)], data=()
    ).along(slices.cache_update),
}
