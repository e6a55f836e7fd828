"""Replace each composite operator with the operators of its subgraph, as LiteRT-LM does."""

from collections.abc import Mapping
from typing import NamedTuple

from tflops.base.graph import ABSENT, Op, Tensor
from tflops.count.walk.trace import Outcome, Run
from tflops.litert.sizes import SizedGraph
from tflops.ops.operand import Operand


class InlinedGraph(NamedTuple):
    sized: SizedGraph
    origins: list[tuple[int, int]]  # for each operator, its subgraph and its index in the file


def inline_composites(entry: Run) -> InlinedGraph:
    """Return one graph for a signature. Its own tensors keep their indices."""
    tensors: list[Tensor] = list(entry.graph.tensors)
    operands: list[Operand] = list(entry.operands)
    ops: list[Op] = []
    outcomes: list[Outcome] = []
    origins: list[tuple[int, int]] = []

    def add_operators(run: Run, new_index: Mapping[int, int]) -> None:
        for index, op in enumerate(run.graph.ops):
            inputs = tuple([new_index[tensor] for tensor in op.inputs])
            outputs = tuple([new_index[tensor] for tensor in op.outputs])
            if op.type == "STABLEHLO_COMPOSITE" and index in run.calls:
                callee = run.calls[index][0].run
                add_operators(callee, add_tensors(callee, inputs, outputs))
            else:
                ops.append(op._replace(inputs=inputs, outputs=outputs))
                outcomes.append(run.outcomes[index])
                origins.append((run.index, index))

    def add_tensors(run: Run, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> dict[int, int]:
        """Copy a composite's inner tensors. Return the new index of each of its tensors."""
        new_index = {ABSENT: ABSENT}
        new_index.update(zip(run.graph.outputs, outputs, strict=False))
        new_index.update(zip(run.graph.inputs, inputs, strict=False))
        for index, tensor in enumerate(run.graph.tensors):
            if index not in new_index:
                new_index[index] = len(tensors)
                tensors.append(tensor)
                operands.append(run.operands[index])
        return new_index

    add_operators(entry, {index: index for index in (ABSENT, *range(len(tensors)))})
    graph = entry.graph._replace(tensors=tuple(tensors), ops=tuple(ops))
    return InlinedGraph(SizedGraph(graph, operands, outcomes), origins)
