"""What a model keeps from one inference to the next: variable tensors and resources."""

from collections.abc import Hashable

from tflops.analysis.trace import Run
from tflops.graph import ABSENT, Model, Op, Shape, Subgraph, byte_size

Variable = tuple[str, str]  # container, shared name
_ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")


def handles_of(graph: Subgraph) -> dict[int, Variable]:
    return {
        tensor: (op.options.text("container"), op.options.text("shared_name"))
        for op in graph.ops
        if op.type == "VAR_HANDLE"
        for tensor in op.outputs
    }


def variables_of(graph: Subgraph) -> list[tuple[Op, Variable | None]]:
    """Each read or write, with its variable. None: the handle comes from another subgraph."""
    accesses = [op for op in graph.ops if op.type in _ACCESSES and op.inputs]
    handles = handles_of(graph) if accesses else {}
    return [(op, handles.get(op.inputs[0])) for op in accesses]


def initial_shapes(model: Model) -> dict[Variable, Shape]:
    """The shape of the constant that each variable starts as."""
    return {
        variable: graph.tensors[value].shape
        for graph in model.subgraphs
        for op, variable in variables_of(graph)
        for value in op.inputs[1:]
        if variable and value != ABSENT and graph.tensors[value].constant
    }


def state_bytes(entry: Run) -> int | None:
    sizes: dict[Hashable, int | None] = {}
    passed: dict[tuple[int, int], Variable | None] = {}  # handles that callers hand down
    for run in entry.with_callees():
        graph = run.graph
        own = handles_of(graph) if run.calls else {}
        for i, calls in run.calls.items():
            for callee in {call.run.index: call.run for call in calls}.values():
                # Counted from the end, because a branch's first operand is its condition.
                for outer, inner in zip(
                    graph.ops[i].inputs[::-1], callee.graph.inputs[::-1], strict=False
                ):
                    passed[callee.index, inner] = own.get(outer) or passed.get((run.index, outer))
        for i, tensor in enumerate(graph.tensors):
            if tensor.is_variable:
                sizes[run.index, i] = byte_size(tensor.shape, tensor.dtype)
        for op, variable in variables_of(graph):
            contents = [t for t in (*op.outputs, *op.inputs[1:]) if t != ABSENT]
            variable = variable or passed.get((run.index, op.inputs[0]))
            if contents and sizes.get(variable) is None:
                operand = run.operands[contents[0]]
                sizes[variable] = byte_size(operand.shape, operand.dtype)
    known = [size for size in sizes.values() if size is not None]
    return sum(known) if len(known) == len(sizes) else None
