"""Branches, composites, and the subgraphs that run once for each element."""

from tflops.analysis.inference import filled, in_common, probed
from tflops.analysis.trace import Call, Called, Cause, Operands, Outcome, Run, Walk
from tflops.errors import damaged
from tflops.graph import Op, Subgraph, is_known
from tflops.ops import rule_for
from tflops.ops.node import Misfit, Node, Operand


def scalar(operand: Operand) -> float | None:
    """The value of a condition or a selector, if it is known."""
    return operand.value[0] if operand.value and len(operand.value) == 1 else None


def inline(walk: Walk, callee: int, inputs: Operands) -> Called:
    run = walk(callee, inputs)
    return Called((Call(run, 1),), run.outputs)


def branch(walk: Walk, callees: tuple[int, ...], inputs: Operands) -> Called:
    if not inputs:
        raise damaged("a branch has no condition")
    selector = scalar(inputs[0])
    if selector is not None:
        # An index out of range selects the last branch, and so does any true condition.
        chosen = int(selector) if 0 <= selector < len(callees) else -1
        return inline(walk, callees[chosen], inputs[1:])
    runs = [walk(callee, inputs[1:]) for callee in dict.fromkeys(callees)]
    costliest = max(runs, key=_weight)
    outputs = tuple(map(in_common, zip(*(run.outputs for run in runs), strict=False)))
    calls = tuple(Call(run, int(run is costliest)) for run in runs)
    return Called(calls, outputs, Cause.COSTLIEST_BRANCH, "counted as its costliest branch")


def _weight(run: Run) -> tuple[bool, int, int]:
    """A branch that cannot be counted may cost anything, so it outweighs the others."""
    return not run.complete, run.cost.macs, run.cost.other_ops


def per_element(walk: Walk, callee: int, graph: Subgraph, op: Op, outcome: Outcome) -> Called:
    calls = rule_for(op.type).calls
    assert calls and calls.times
    outputs = tuple(filled(output.shape, 1) for output in outcome.outputs)
    try:
        times = calls.times(Node(probed(outcome.inputs, 1), op.options, outputs))
    except Misfit as problem:
        return Called((), outcome.outputs, Cause.BAD_OPERANDS, str(problem))
    run = walk(callee, tuple(Operand((), graph.tensors[i].dtype) for i in graph.inputs))
    called = Called((Call(run, times),), outcome.outputs)
    if all(is_known(each.shape) for each in outcome.inputs if each):
        return called
    cause = Cause.UNKNOWN_SHAPE if run.cost.macs else None
    return called._replace(cause=cause, reason="counted with 1 for each size that is not known")
