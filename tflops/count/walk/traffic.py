"""The bytes that operators read and write, which bound those with few FLOPs."""

from collections.abc import Iterable

from tflops.base.cost import Kind, Status
from tflops.base.graph import NO_OPTIONS, Options, byte_size
from tflops.count.walk.trace import Call, Inputs, Operands, Outcome, Sum
from tflops.ops.node import Node
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule, Traffic


def moved_by(rule: Rule, outcome: Outcome, options: Options = NO_OPTIONS) -> int | None:
    """The bytes that one run moves, without its callees'. None if that cannot be known."""
    if rule.traffic is Traffic.NONE or outcome.status is Status.SETUP:
        return 0
    if rule.kind is Kind.COMPILED:
        return None  # its layers pass tensors that the file does not show
    inputs = outcome.inputs if rule.traffic is Traffic.ALL else _read_by(rule, outcome)
    moved = 0
    for operand in inputs + outcome.outputs:
        if operand:
            if (size := byte_size(operand.shape, operand.dtype)) is None:
                return None
            moved += size
    if rule.routed and rule.roles and (share := rule.routed(Node(inputs, options, ()))) < 1:
        experts = [
            byte_size(each.shape, each.dtype) or 0 for each in inputs[rule.roles.weights :] if each
        ]
        moved -= int(sum(experts) * (1 - share))
    return moved


def with_outputs(rule: Rule, outcome: Outcome, outputs: Operands) -> Outcome:
    """The outcome with the outputs that a variable or a subgraph gave it."""
    if outputs == outcome.outputs:
        return outcome
    changed = outcome._replace(outputs=outputs)
    return changed._replace(moved=moved_by(rule, changed))


def _read_by(rule: Rule, outcome: Outcome) -> Inputs:
    if rule.traffic is Traffic.WRITES:
        return ()
    return tuple(
        Operand(outcome.outputs[0].shape, each.dtype)
        if each and outcome.outputs and i in (rule.data or ())
        else each
        for i, each in enumerate(outcome.inputs)
    )


def moved_in(outcomes: list[Outcome], calls: Iterable[tuple[Call, ...]]) -> Sum:
    """The bytes that one run of a subgraph moves, with all that it calls."""
    own = [outcome.moved for outcome in outcomes]
    moved, is_whole = sum(filter(None, own)), None not in own
    for alternatives in calls:
        counted = sum([times * run.moved.bytes for run, times in alternatives])
        moved += counted
        # The branch with the most FLOPs is counted, but another may move more.
        is_whole = is_whole and all(
            run.moved.is_whole and run.moved.bytes <= counted for run, _ in alternatives
        )
    return Sum(moved, is_whole)
