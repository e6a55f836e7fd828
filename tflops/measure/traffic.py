"""The bytes that operators read and write, which bound those with few FLOPs."""

from tflops.base.cost import Kind, Status
from tflops.base.graph import Op, byte_size
from tflops.count.walk.trace import Inputs, Outcome, Run
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule, Traffic
from tflops.results.certainty import PINNED, Reading


def moved_by(op: Op, rule: Rule, outcome: Outcome) -> int | None:
    """The bytes that one run moves, without its callees'. None if that cannot be known."""
    if rule.kind is Kind.COMPILED or outcome.reason == PINNED:
        return None  # the file does not show the tensors that it works on
    if rule.traffic is Traffic.NONE or outcome.status is Status.SETUP:
        return 0
    inputs = outcome.inputs if rule.traffic is Traffic.ALL else _read_by(rule, outcome)
    sizes = [byte_size(each.shape, each.dtype) for each in inputs + outcome.outputs if each]
    if None in sizes:
        return None
    moved = sum(filter(None, sizes))
    if rule.routed and rule.roles and (share := rule.routed(Node(inputs, op.options, ()))) < 1:
        experts = filter(None, inputs[rule.roles.weights :])
        moved -= int(sum(byte_size(each.shape, each.dtype) or 0 for each in experts) * (1 - share))
    return moved


def _read_by(rule: Rule, outcome: Outcome) -> Inputs:
    if rule.traffic is Traffic.WRITES:
        return ()
    return tuple(
        Operand(outcome.outputs[0].shape, each.dtype)
        if each and outcome.outputs and i in (rule.data or ())
        else each
        for i, each in enumerate(outcome.inputs)
    )


def moved_in(run: Run, rules: RuleTable, known: dict[Run, Reading]) -> Reading:
    """The bytes that one run of a subgraph moves, with all that it calls."""
    if run in known:
        return known[run]
    distinct = dict(zip(map(id, run.outcomes), enumerate(run.graph.ops), strict=True))
    sizes = {
        key: moved_by(op, rules[op.type], run.outcomes[i]) for key, (i, op) in distinct.items()
    }
    moved = sum([sizes[id(outcome)] or 0 for outcome in run.outcomes])
    is_whole = None not in sizes.values()
    for calls in run.calls.values():
        callees = [(moved_in(callee, rules, known), times) for callee, times in calls]
        moved += (counted := sum([times * each.counted for each, times in callees]))
        # The branch with the most FLOPs is counted, but another may move more.
        is_whole = is_whole and all(e.is_exact and e.counted <= counted for e, _ in callees)
    return known.setdefault(run, Reading.of(moved, is_exact=is_whole))
