"""Measure the bytes that operators read and write.

For an operator with few FLOPs, this memory traffic is what limits its speed.
"""

from tflops.base.cost import Kind, Status
from tflops.base.graph import Op, byte_size
from tflops.count.walk.trace import Inputs, Outcome, Run
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule, Traffic
from tflops.results.certainty import PINNED, Reading


def operator_traffic(op: Op, rule: Rule, outcome: Outcome) -> int | None:
    """Return the bytes that one run of an operator moves, or None if they are not known.

    The subgraphs that it calls are not included.
    """
    if rule.kind is Kind.COMPILED or outcome.reason == PINNED:
        return None  # the file does not show the tensors that it works on
    if rule.traffic is Traffic.NONE or outcome.status is Status.SETUP:
        return 0
    inputs = outcome.inputs if rule.traffic is Traffic.ALL else _inputs_as_read(rule, outcome)
    sizes = [byte_size(each.shape, each.dtype) for each in inputs + outcome.outputs if each]
    if None in sizes:
        return None
    moved = sum(filter(None, sizes))
    if (
        rule.expert_share
        and rule.roles
        and (share := rule.expert_share(Node(inputs, op.options, ()))) < 1
    ):
        # A mixture of experts reads only the weights of the experts that it picks.
        experts = filter(None, inputs[rule.roles.weights :])
        moved -= int(sum(byte_size(each.shape, each.dtype) or 0 for each in experts) * (1 - share))
    return moved


def _inputs_as_read(rule: Rule, outcome: Outcome) -> Inputs:
    """Return what an operator reads if that is not all of its inputs.

    A slice or a lookup reads only as many elements of its data as it returns.
    """
    if rule.traffic is Traffic.WRITES:
        return ()
    return tuple(
        Operand(outcome.outputs[0].shape, each.dtype)
        if each and outcome.outputs and i in (rule.data or ())
        else each
        for i, each in enumerate(outcome.inputs)
    )


def subgraph_traffic(run: Run, rules: RuleTable, cache: dict[Run, Reading]) -> Reading:
    """Return the bytes that one run of a subgraph moves, with all that it calls."""
    if run in cache:
        return cache[run]
    # Equal operators share one outcome, so each distinct outcome is measured once.
    distinct = dict(zip(map(id, run.outcomes), enumerate(run.graph.ops), strict=True))
    sizes = {
        key: operator_traffic(op, rules[op.type], run.outcomes[i])
        for key, (i, op) in distinct.items()
    }
    moved = sum([sizes[id(outcome)] or 0 for outcome in run.outcomes])
    is_exact = None not in sizes.values()
    for calls in run.calls.values():
        callees = [(subgraph_traffic(callee, rules, cache), times) for callee, times in calls]
        counted = sum([times * each.counted for each, times in callees])
        moved += counted
        # The branch with the most FLOPs is counted, but another may move more.
        is_exact = is_exact and all(
            each.is_exact and each.counted <= counted for each, _ in callees
        )
    return cache.setdefault(run, Reading.of(moved, is_exact=is_exact))
