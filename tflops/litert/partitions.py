"""What are the partitions?

LiteRT groups the delegated operators into as few partitions as their dependencies allow, and
replaces each partition with a single step of its execution plan. It takes all operators of one
kind that are ready, then all of the other kind, and so on, starting with the first operator's
kind. In this example, only TILE is not delegated:

    a = CONV_2D(x)      partition 1
    b = TILE(a)         builtin kernel
    c = RELU(a)         partition 1, because it does not have to wait for TILE
    d = ADD(b, c)       partition 2

This follows `PartitionGraphIntoIndependentNodeSubsets` in LiteRT's `graph_info.cc`.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tflops.base.graph import ABSENT, Op, Subgraph

_CONTROL_FLOW = ("IF", "WHILE", "CALL_ONCE")
_RUNS_ALONE = "moe"  # the delegate gives each mixture of experts a partition of its own


class Step(NamedTuple):
    """One entry of the execution plan: an XNNPACK partition, or one operator's builtin kernel."""

    is_partition: bool
    ops: Sequence[int]
    inputs: Sequence[int]  # for a partition, the tensors that it does not make itself
    outputs: Sequence[int]  # for a partition, the tensors that are needed outside it


def execution_plan(graph: Subgraph, is_delegated: Sequence[bool]) -> list[Step]:
    """Return a subgraph's steps in the order in which they run."""
    can_join = [
        is_taken and op.type != _RUNS_ALONE
        for op, is_taken in zip(graph.ops, is_delegated, strict=True)
    ]
    groups = _group_operators(graph, can_join)
    steps: list[Step] = []
    read_later = set(graph.outputs)
    for group in reversed(groups):
        ops = [graph.ops[index] for index in group]
        read = {tensor for op in ops for tensor in op.inputs}
        if can_join[group[0]]:
            written = {tensor for op in ops for tensor in op.outputs}
            inputs = sorted(read - written - {ABSENT})
            steps.append(Step(True, group, inputs, sorted(written & read_later)))
        else:
            for index, op in zip(reversed(group), reversed(ops), strict=True):
                steps.append(Step(is_delegated[index], [index], op.inputs, op.outputs))
        read_later |= read
    return steps[::-1]


def count_partitions(plan: Sequence[Step]) -> int:
    return len([step for step in plan if step.is_partition])


def _group_operators(graph: Subgraph, is_delegated: Sequence[bool]) -> list[list[int]]:
    """Put each operator into the earliest group of its kind that all of its inputs can reach."""
    if all(is_delegated):
        return [list(range(len(graph.ops)))] if graph.ops else []
    resources = {index for index, tensor in enumerate(graph.tensors) if tensor.dtype == "resource"}
    groups = defaultdict[int, list[int]](list)
    group_of_tensor: dict[int, int] = {}
    group_of_last_side_effect = 0
    for index, op in enumerate(graph.ops):
        number = max([group_of_tensor.get(tensor, 0) for tensor in op.inputs], default=0)
        has_side_effect = _has_side_effect(op, resources)
        if has_side_effect:  # these keep their order
            number = max(number, group_of_last_side_effect)
        # The even groups are of the first operator's kind, and the odd groups of the other.
        is_of_first_kind = is_delegated[index] == is_delegated[0]
        if is_of_first_kind != (number % 2 == 0):
            number += 1
        groups[number].append(index)
        for tensor in op.outputs:
            group_of_tensor[tensor] = number
        if has_side_effect:
            group_of_last_side_effect = number
    return [groups[number] for number in sorted(groups)]


def _has_side_effect(op: Op, resources: set[int]) -> bool:
    if op.type in _CONTROL_FLOW:
        return True
    return bool(resources) and not resources.isdisjoint(op.inputs + op.outputs)
