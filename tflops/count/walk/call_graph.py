"""Find which subgraphs call which, and which resource variables each of them uses.

Everything here is read from the structure of the file, without a walk.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Op, Subgraph
from tflops.ops import RuleTable
from tflops.ops.rule import Access, Flow

FLOWS_OF_AN_INFERENCE = frozenset(Flow) - {Flow.ONCE}
Variable = tuple[str, str]  # container, shared name
_TensorId = tuple[int, int]  # the index of a subgraph, and that of a tensor in it
# A handle that may refer to more variables than this is taken to refer to any variable.
_MAX_VARIABLES_PER_HANDLE = 256


def callees_of(model: Model, rules: RuleTable, op: Op, flows: Container[Flow]) -> list[int]:
    """Return the subgraphs that an operator calls by one of `flows`, if the file has them."""
    calls = rules[op.type].calls
    named = calls.subgraphs(op.options) if calls and calls.flow in flows else ()
    return [index for index in named if 0 <= index < len(model.subgraphs)]


def called_by(
    model: Model, rules: RuleTable, callers: Iterable[int], flows: Container[Flow]
) -> set[int]:
    """Return the subgraphs that these subgraphs call directly."""
    calling_ops = (
        op for index in callers for op in model.subgraphs[index].ops if rules[op.type].calls
    )
    return {index for op in calling_ops for index in callees_of(model, rules, op, flows)}


def reachable(
    model: Model,
    rules: RuleTable,
    entries: Iterable[int],
    flows: Container[Flow] = FLOWS_OF_AN_INFERENCE,
) -> set[int]:
    """Return the entry subgraphs, and all that they call directly or indirectly."""
    reached: set[int] = set()
    new = set(entries)
    while new:
        reached |= new
        new = called_by(model, rules, new, flows) - reached
    return reached


def composite_subgraph(model: Model, rules: RuleTable, op: Op) -> int | None:
    """Return the subgraph that implements a composite, or None for another operator."""
    return next(iter(callees_of(model, rules, op, [Flow.INLINE])), None)


def arguments_of(op: Op, flow: Flow) -> tuple[int, ...]:
    """Return the tensors that an operator passes to its callee. A branch keeps its condition."""
    return op.inputs[1:] if flow is Flow.BRANCH else op.inputs


class VariableUse(NamedTuple):
    """An operator that reads or writes a variable."""

    access: Access
    variable: Variable | None  # None: it may be any of them
    tensor: int  # the output of a read, or the value of a write


def variable_of(op: Op) -> Variable:
    """Return the variable that a VAR_HANDLE operator names."""
    return op.options.text("container"), op.options.text("shared_name")


def variable_handles(graph: Subgraph) -> dict[int, Variable]:
    """Return the variable of each handle that a subgraph creates, by the handle's tensor."""
    return {i: variable_of(op) for op in graph.ops if op.type == "VAR_HANDLE" for i in op.outputs}


def variable_uses(
    model: Model, rules: RuleTable, subgraphs: Collection[int]
) -> dict[int, list[VariableUse]]:
    """Return the reads and writes of variables in each subgraph.

    If a handle may refer to several variables, its operator gives a use for each of them.
    """
    variables_by_handle = _trace_handles(model, rules, subgraphs)
    uses: dict[int, list[VariableUse]] = {index: [] for index in subgraphs}
    for index in subgraphs:
        for op in model.subgraphs[index].ops:
            access = rules[op.type].access
            if access in (Access.READ, Access.WRITE) and op.inputs:
                contents = op.outputs[:1] if access is Access.READ else op.inputs[1:2]
                variables = variables_by_handle.get((index, op.inputs[0])) or {None: None}
                uses[index] += [
                    VariableUse(access, variable, tensor)
                    for variable in variables
                    for tensor in contents
                    if tensor != ABSENT
                ]
    return uses


def _trace_handles(
    model: Model, rules: RuleTable, subgraphs: Collection[int]
) -> dict[_TensorId, dict[Variable | None, None]]:
    """Return the variables that each handle may refer to, following handles through calls.

    Each inner dict serves as an ordered set. None in it stands for any variable.
    """
    passed_to = defaultdict[_TensorId, list[_TensorId]](list)
    for index in subgraphs:
        for source, target in _tensors_passed_by_calls(model, rules, index):
            target_graph, target_tensor = target
            if model.subgraphs[target_graph].tensors[target_tensor].dtype == "resource":
                passed_to[source].append(target)

    created: dict[_TensorId, Variable] = {}
    for index in subgraphs:
        for tensor, name in variable_handles(model.subgraphs[index]).items():
            created[index, tensor] = name
    received = {target for targets in passed_to.values() for target in targets}
    of_unknown_origin = [each for each in passed_to if each not in created and each not in received]

    pending = [*created.items(), *((handle, None) for handle in of_unknown_origin)]
    variables = defaultdict[_TensorId, dict[Variable | None, None]](dict)
    while pending:
        handle, variable = pending.pop()
        if len(variables[handle]) >= _MAX_VARIABLES_PER_HANDLE:
            variable = None
        if variable not in variables[handle]:
            variables[handle][variable] = None
            pending += [(target, variable) for target in passed_to.get(handle, ())]
    return variables


def _tensors_passed_by_calls(
    model: Model, rules: RuleTable, index: int
) -> Iterator[tuple[_TensorId, _TensorId]]:
    """Yield a source and a target for each argument and result of a subgraph's calls."""
    for op in model.subgraphs[index].ops:
        if not (calls := rules[op.type].calls):
            continue
        callees = callees_of(model, rules, op, FLOWS_OF_AN_INFERENCE)
        graphs = {callee: model.subgraphs[callee] for callee in callees}
        arguments = [(index, arguments_of(op, calls.flow))]
        callee_inputs = [(callee, graph.inputs) for callee, graph in graphs.items()]
        results = [(callee, graph.outputs) for callee, graph in graphs.items()]
        if calls.flow is Flow.LOOP:
            # The body's results feed the next iteration. If there is no iteration at all, the
            # loop's arguments become its results.
            arguments = results = arguments + results[-1:]
        edges = [*product(arguments, callee_inputs), *product(results, [(index, op.outputs)])]
        for (source_graph, sources), (target_graph, targets) in edges:
            for source, target in zip(sources, targets, strict=False):
                yield (source_graph, source), (target_graph, target)
