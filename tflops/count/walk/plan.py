"""What every walk through one subgraph starts from."""

from functools import lru_cache
from typing import NamedTuple

from tflops.base.graph import UNRANKED, Shape, Subgraph
from tflops.count.walk.trace import Operands
from tflops.count.walk.work_limit import visits_in
from tflops.ops.operand import Operand


class Plan(NamedTuple):
    operands: list[Operand]  # constants as they are stored, and other tensors as they are declared
    outputs: list[Operands]  # of each operator, as they are declared
    visits: int


def plan_of(graph: Subgraph) -> Plan:
    tensors = graph.tensors
    declared = [_declared(tensor.declared, tensor.dtype) for tensor in tensors]
    operands = declared.copy()
    for i, tensor in enumerate(tensors):
        if tensor.is_variable:
            operands[i] = Operand(tensor.shape, tensor.dtype)
        elif constant := tensor.constant:
            operands[i] = _constant(tensor.shape, tensor.dtype, constant.value)
    for i in graph.stripped:
        operands[i] = _constant(tensors[i].shape, tensors[i].dtype, None)
    outputs = [tuple(map(declared.__getitem__, op.outputs)) for op in graph.ops]
    return Plan(operands, outputs, visits_in(graph))


@lru_cache(maxsize=4096)
def _declared(shape: Shape | None, dtype: str) -> Operand:
    return Operand(UNRANKED if shape is None else shape, dtype)


def _constant(shape: Shape, dtype: str, value: tuple[float, ...] | None) -> Operand:
    return _weights(shape, dtype) if value is None else Operand(shape, dtype, True, value)


@lru_cache(maxsize=4096)
def _weights(shape: Shape, dtype: str) -> Operand:
    return Operand(shape, dtype, constant=True)
