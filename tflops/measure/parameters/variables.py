"""Find the resource variables that contain weights.

A variable counts as weights if it is initialized once and then only read, or if the model trains
it. Any other variable that is written is state, such as the hidden state of an RNN.
"""

from math import prod
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Subgraph
from tflops.count.walk.call_graph import Variable, VariableUse, variable_handles, variable_uses
from tflops.measure.parameters.records import User, Weight
from tflops.measure.parameters.search import BackwardSearch, stored_bytes
from tflops.ops import RuleTable
from tflops.ops.rule import Access, data_inputs

_UPDATES = ("ADD", "SUB", "FlexAddV2", "FlexSub")


class Initializer(NamedTuple):
    """A subgraph that gives variables their first values. Many signatures can share it."""

    written: dict[Variable | None, list[int]]  # the tensors that it writes to each variable
    producers: dict[int, int]  # the operator that produces each tensor


def initializers_of(model: Model, rules: RuleTable, indices: set[int]) -> dict[int, Initializer]:
    found = {}
    for index, uses in variable_uses(model, rules, indices).items():
        ops = enumerate(model.subgraphs[index].ops)
        found[index] = Initializer({}, {tensor: i for i, op in ops for tensor in op.outputs})
        for access, variable, tensor in uses:
            if access is Access.WRITE:
                found[index].written.setdefault(variable, []).append(tensor)
    return found


def add_variables(
    search: BackwardSearch, initializers: dict[int, Initializer], trained: set[Variable]
) -> None:
    """Add the variables that hold weights, by the constants that their initializers write."""
    users = _weight_users(search, trained)
    for index, (written, producers) in initializers.items():
        graph = search.model.subgraphs[index]
        untrained: dict[int, User] = {}
        made_from: dict[int, list[int]] = {}
        visited: set[int] = set()
        for variable, user in users.items():
            for tensor in written.get(variable, ()):
                if tensor not in made_from:
                    made_from[tensor] = _source_tensors(
                        graph, search.rules, producers, visited, tensor
                    )
                if variable in trained:  # several may start from one buffer, and go on to differ
                    search.weights[variable] = _trained_weight(
                        graph, tensor, made_from[tensor], user
                    )
                else:
                    untrained |= dict.fromkeys(made_from[tensor], user)
        search.add_weights(index, untrained)


def _weight_users(search: BackwardSearch, trained: set[Variable]) -> dict[Variable | None, User]:
    """Return, for each variable with weights, the first operator that computes with it."""
    users: dict[Variable | None, User] = {}
    for index, searches in search.searched.items():
        handles = variable_handles(search.model.subgraphs[index])
        for uses in searches.values():
            for handle in handles.keys() & uses.keys():
                variable = handles[handle]
                user = uses[handle]
                users[variable] = min(user, users.get(variable, user))
    accesses = variable_uses(search.model, search.rules, search.searched).values()
    written = {use.variable for uses in accesses for use in uses if use.access is Access.WRITE}
    return {
        variable: user
        for variable, user in users.items()
        if variable in trained or written.isdisjoint((variable, None))
    }


def _source_tensors(
    graph: Subgraph, rules: RuleTable, producers: dict[int, int], visited: set[int], tensor: int
) -> list[int]:
    """Return a tensor and all that it is computed from, not going past `visited` ones."""
    found = [tensor]
    for each in found:  # the list grows as it is read
        if each in producers and each not in visited:
            visited.add(each)
            op = graph.ops[producers[each]]
            found += [i for i in data_inputs(op, rules[op.type]) if i != ABSENT]
    return list(dict.fromkeys(found))


def _trained_weight(graph: Subgraph, tensor: int, sources: list[int], user: User) -> Weight:
    """Return the weight of a trained variable, whose first value is `tensor`."""
    value = graph.tensors[tensor]
    stored = [graph.tensors[i] for i in sources if graph.tensors[i].constant]
    size = sum(stored_bytes(graph, each) for each in stored)
    dtype = stored[0].dtype if stored else value.dtype
    return Weight(abs(prod(value.shape)), size, dtype, user)


def trained_variables(model: Model, rules: RuleTable) -> set[Variable]:
    """Return the variables that a subgraph computes with, and then updates by a step.

    A running sum looks the same, so at least one of them must be the weights of a layer.
    """
    trained = set()
    for index, uses in variable_uses(model, rules, range(len(model.subgraphs))).items():
        graph = model.subgraphs[index]
        read = {use.tensor: use.variable for use in uses if use.access is Access.READ}
        updated = _updated_by_a_step(graph, uses, read)
        if updated and updated & _used_as_weights(graph, rules, read):
            trained |= updated & {read[i] for i in _needed_for_results(graph, rules) if i in read}
    return {variable for variable in trained if variable}


def _updated_by_a_step(
    graph: Subgraph, uses: list[VariableUse], read: dict[int, Variable | None]
) -> set[Variable | None]:
    """Return the variables that are written with their own value plus or minus something."""
    updates = {i: op.inputs for op in graph.ops if op.type in _UPDATES for i in op.outputs}
    return {
        use.variable
        for use in uses
        if use.access is Access.WRITE
        and any(i in read and read[i] == use.variable for i in updates.get(use.tensor, ()))
    }


def _used_as_weights(
    graph: Subgraph, rules: RuleTable, read: dict[int, Variable | None]
) -> set[Variable | None]:
    """Return the variables that become the weights of a layer."""
    sources = dict(read)
    found = set()
    for op in graph.ops:
        rule = rules[op.type]
        if rule.passes_through and op.inputs and op.inputs[0] in sources:
            sources.update(dict.fromkeys(op.outputs, sources[op.inputs[0]]))
        elif rule.roles and (weights := op.input(rule.roles.weights)) in sources:
            found.add(sources[weights])
    return found


def _needed_for_results(graph: Subgraph, rules: RuleTable) -> set[int]:
    """Return the tensors that feed an output or a layer. A training step may have no output."""
    needed = set(graph.outputs)
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs) or rules[op.type].roles:
            needed.update(op.inputs)
    return needed
