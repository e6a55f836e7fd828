"""Branches, composites, and the subgraphs that run once for each element."""

from tflops.base.cost import Convention
from tflops.base.errors import damaged
from tflops.base.graph import Subgraph
from tflops.count.walk.operator import for_one_sample
from tflops.count.walk.trace import Call, Called, Operands, Run, Walk
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Calls
from tflops.ops.symbolic import Undetermined, is_plain, unknown
from tflops.results.certainty import UNSIZED, Cause


def inline(walk: Walk, callee: int, inputs: Operands) -> Called:
    run = walk(callee, inputs)
    return Called((Call(run, 1),), run.outputs)


def branch(
    walk: Walk, callees: tuple[int, ...], inputs: Operands, convention: Convention
) -> Called:
    selector, arguments = inputs[0].scalar, inputs[1:]
    if selector is not None:
        # An index out of range selects the last branch, and so does any true condition.
        return inline(
            walk, callees[int(selector) if 0 <= selector < len(callees) else -1], arguments
        )

    def weight(run: Run) -> tuple[int, bool, int, int]:
        return convention.flops(run.cost), not run.complete, run.cost.macs, run.cost.other_ops

    runs = [walk(callee, arguments) for callee in dict.fromkeys(callees)]
    if len({len(run.outputs) for run in runs}) > 1:
        raise damaged("the branches of an operator differ in their number of results")
    costliest = max(runs, key=weight)
    outputs = tuple(map(join, zip(*(run.outputs for run in runs), strict=True)))
    calls = tuple(Call(run, int(run is costliest)) for run in runs)
    return Called(calls, outputs, Cause.COSTLIEST_BRANCH, "counted as its costliest branch")


def per_element(
    walk: Walk, callee: int, graph: Subgraph, calls: Calls, node: Node, variables: Operands
) -> Called:
    assert calls.times
    outputs = node.outputs + variables
    try:
        times = for_one_sample(calls.times(node))
    except ShapeMismatch as problem:
        return Called((), outputs, Cause.BAD_OPERANDS, str(problem))
    except Undetermined:
        times = unknown()
    scalars = tuple(Operand((), graph.tensors[i].dtype) for i in graph.inputs)
    run = walk(callee, scalars + variables)
    if is_plain(times):
        return Called((Call(run, times),), outputs)
    cause = Cause.UNKNOWN_SHAPE if run.cost.macs else Cause.UNSIZED_WORK
    return Called((Call(run, 0),), outputs, cause, UNSIZED)
