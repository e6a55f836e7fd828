"""What every walk through one subgraph starts from."""

from typing import NamedTuple

from tflops.base.graph import UNRANKED, Subgraph
from tflops.count.walk.trace import Operands
from tflops.count.walk.work_limit import visits_in
from tflops.ops.operand import Operand, plain_operand, stored_operand


class Plan(NamedTuple):
    operands: list[Operand]  # constants as they are stored, and other tensors as they are declared
    outputs: list[Operands]  # of each operator, as they are declared
    visits: int


def plan_of(graph: Subgraph) -> Plan:
    tensors = graph.tensors
    declared = [
        plain_operand(UNRANKED if each.declared is None else each.declared, each.dtype)
        for each in tensors
    ]
    operands = declared.copy()
    for i, tensor in enumerate(tensors):
        if tensor.is_variable:
            operands[i] = plain_operand(tensor.shape, tensor.dtype)
        elif tensor.constant:
            operands[i] = stored_operand(tensor.shape, tensor.dtype, tensor.constant)
    for i in graph.stripped:
        operands[i] = plain_operand(tensors[i].shape, tensors[i].dtype, True)
    outputs = [tuple(map(declared.__getitem__, op.outputs)) for op in graph.ops]
    return Plan(operands, outputs, visits_in(graph))
