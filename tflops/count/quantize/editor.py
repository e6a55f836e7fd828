"""Change the types of a subgraph's tensors, and put conversions between its operators."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tflops.base.graph import (
    ABSENT,
    NO_OPTIONS,
    Model,
    Op,
    Options,
    Quantization,
    Subgraph,
    Tensor,
    byte_size,
)

BEFORE_ALL = -1  # stands for the producer of a subgraph's inputs and constants


class Use(NamedTuple):
    """One input of one operator."""

    operator: int
    position: int


class GraphEditor:
    """Edits a copy of a subgraph. Operators and tensors keep their indices until `finished`."""

    def __init__(self, graph: Subgraph) -> None:
        self.graph = graph
        self.tensors = list(graph.tensors)
        self.inputs = [list(op.inputs) for op in graph.ops]
        self.graph_inputs = list(graph.inputs)
        self.outputs = list(graph.outputs)
        self.producer = {i: at for at, op in enumerate(graph.ops) for i in op.outputs}
        self.uses = defaultdict[int, list[Use]](list)
        for at, op in enumerate(graph.ops):
            for position, i in enumerate(op.inputs):
                if i != ABSENT:
                    self.uses[i].append(Use(at, position))
        self.results = [list(op.outputs) for op in graph.ops]
        self.options: dict[int, Options] = {}  # for the operators whose options have changed
        self.removed_operators: set[int] = set()
        self._inserted = defaultdict[int, list[Op]](list)  # by the operator that they follow

    def is_float(self, tensor: int) -> bool:
        return tensor != ABSENT and self.graph.tensors[tensor].dtype == "float32"

    def float_constants(self) -> list[int]:
        """Return the float32 constants that some operator reads."""
        return [i for i in sorted(self.uses) if self.is_float(i) and self.graph.tensors[i].constant]

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def insert(self, op_type: str, source: int, result: int, after: int) -> None:
        self._inserted[after].append(Op(op_type, (source,), (result,), NO_OPTIONS))

    def redirect(self, use: Use, tensor: int) -> None:
        self.inputs[use.operator][use.position] = tensor

    def finished(self) -> tuple[Subgraph, dict[int, int]]:
        """Return the new subgraph, without the tensors that have become unused.

        Also return the new index of each old input and output, by which signatures name them.
        """
        graph = self.graph
        ops = list(self._inserted[BEFORE_ALL])
        for at, op in enumerate(graph.ops):
            if at not in self.removed_operators:
                inputs, results = tuple(self.inputs[at]), tuple(self.results[at])
                options = self.options.get(at, op.options)
                ops.append(op._replace(inputs=inputs, outputs=results, options=options))
            ops += self._inserted.get(at, ())
        used = {
            *self.graph_inputs,
            *self.outputs,
            *(i for op in ops for i in op.inputs + op.outputs),
        }
        was_used = self.uses.keys() | self.producer.keys()
        kept = [i for i in range(len(self.tensors)) if i in used or i not in was_used]
        # The converter lists results in the order of their operators. TFLite Micro's planner breaks
        # ties by that order, so it can change the arena.
        written_at = {i: position for position, op in enumerate(ops) for i in op.outputs}
        kept.sort(key=lambda i: written_at.get(i, BEFORE_ALL))
        index = {old: new for new, old in enumerate(kept)} | {ABSENT: ABSENT}

        def renumbered(tensors: Iterable[int]) -> tuple[int, ...]:
            return tuple(index[i] for i in tensors)

        result = graph._replace(
            tensors=tuple(self.tensors[i] for i in kept),
            ops=tuple(
                op._replace(inputs=renumbered(op.inputs), outputs=renumbered(op.outputs))
                for op in ops
            ),
            inputs=renumbered(self.graph_inputs),
            outputs=renumbered(self.outputs),
            stripped=frozenset(renumbered(graph.stripped & used)),
        )
        edges = zip((*graph.outputs, *graph.inputs), (*result.outputs, *result.inputs), strict=True)
        return result, dict(edges)


def edited(model: Model, edit: Callable[[GraphEditor, int], None]) -> Model:
    """Return a model in which `edit` has changed each subgraph. It also gets that one's index."""
    graphs, new_indices = [], []
    for index in range(len(model.subgraphs)):
        editor = GraphEditor(model.subgraph(index))
        edit(editor, index)
        graph, edges = editor.finished()
        graphs.append(graph)
        new_indices.append(edges)

    def renumbered(
        names: tuple[tuple[int, str], ...], subgraph: int
    ) -> tuple[tuple[int, str], ...]:
        edges = new_indices[subgraph] if 0 <= subgraph < len(graphs) else {}
        return tuple((edges[i], name) for i, name in names if i in edges)

    signatures = tuple(
        each._replace(
            input_names=renumbered(each.input_names, each.subgraph),
            output_names=renumbered(each.output_names, each.subgraph),
        )
        for each in model.signatures
    )
    return model._replace(
        subgraphs=tuple(graphs),
        signatures=signatures,
        op_types=frozenset(op.type for graph in graphs for op in graph.ops),
        offline_plan=None,
    )


def retyped(tensor: Tensor, dtype: str, quantization: Quantization | None = None) -> Tensor:
    """Return a tensor with another type. A constant keeps its location, which identifies it."""
    constant = tensor.constant
    if constant:
        constant = constant._replace(size=byte_size(tensor.shape, dtype) or 0, nonzero=None)
    if constant and quantization:
        constant = constant._replace(value=None)
    return tensor._replace(dtype=dtype, constant=constant, quantization=quantization)


def one_scale(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization(scales=1, zero_points=1, scale=scale, zero_point=zero_point, axis=0)


def scale_per_channel(tensor: Tensor, axis: int, scale: float) -> Quantization:
    channels = tensor.shape[axis] if axis < len(tensor.shape) else 1
    return Quantization(channels, channels, scale, zero_point=0, axis=axis)
