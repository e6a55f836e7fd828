"""Resource variables that hold weights: those that are trained, or set once and then only read."""

from math import prod
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Subgraph
from tflops.count.walk.call_graph import Variable, VariableUse, variable_handles, variable_uses
from tflops.measure.parameters.found import User, Weight
from tflops.measure.parameters.search import Search, stored_bytes
from tflops.ops import RuleTable
from tflops.ops.rule import Access, data_inputs

_UPDATES = ("ADD", "SUB", "FlexAddV2", "FlexSub")


class Initializer(NamedTuple):
    """A subgraph that gives variables their first values. Many signatures can share it."""

    written: dict[Variable | None, list[int]]  # the tensors, by variable
    makers: dict[int, int]  # the operator, by tensor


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
    search: Search, initializers: dict[int, Initializer], trained: set[Variable]
) -> None:
    """Add the variables that hold weights, by the constants that their initializers write."""
    users = _users(search, trained)
    for index, (written, makers) in initializers.items():
        graph, untrained = search.model.subgraphs[index], dict[int, User]()
        made_from, taken = dict[int, list[int]](), set[int]()
        for variable, user in users.items():
            for tensor in written.get(variable, ()):
                if tensor not in made_from:
                    made_from[tensor] = _sources(graph, search.rules, makers, taken, tensor)
                if variable in trained:  # several may start from one buffer, and go on to differ
                    search.weights[variable] = _trained(graph, tensor, made_from[tensor], user)
                else:
                    untrained |= dict.fromkeys(made_from[tensor], user)
        search.collect(index, untrained)


def _users(search: Search, trained: set[Variable]) -> dict[Variable | None, User]:
    """For each variable that holds weights, the first operator that computes with it."""
    users: dict[Variable | None, User] = {}
    for index, searches in search.searched.items():
        handles = variable_handles(search.model.subgraphs[index])
        for uses in searches.values():
            for handle in handles.keys() & uses.keys():
                variable, user = handles[handle], uses[handle]
                users[variable] = min(user, users.get(variable, user))
    accesses = variable_uses(search.model, search.rules, search.searched).values()
    written = {use.variable for uses in accesses for use in uses if use.access is Access.WRITE}
    return {
        variable: user
        for variable, user in users.items()
        if variable in trained or written.isdisjoint((variable, None))
    }


def _sources(
    graph: Subgraph, rules: RuleTable, makers: dict[int, int], taken: set[int], tensor: int
) -> list[int]:
    """A tensor, and all that its values are made from. Each maker is taken only once."""
    found = [tensor]
    for each in found:
        if each in makers and each not in taken:
            taken.add(each)
            op = graph.ops[makers[each]]
            found += [i for i in data_inputs(op, rules[op.type]) if i != ABSENT]
    return list(dict.fromkeys(found))


def _trained(graph: Subgraph, tensor: int, sources: list[int], user: User) -> Weight:
    stored = [graph.tensors[i] for i in sources if graph.tensors[i].constant]
    value, size = graph.tensors[tensor], sum(stored_bytes(graph, each) for each in stored)
    return Weight(abs(prod(value.shape)), size, [*stored, value][0].dtype, user)


def trained_variables(model: Model, rules: RuleTable) -> set[Variable]:
    """The variables that a subgraph uses for its results, and then updates by a step.

    A running sum looks the same, so at least one of them must be the weights of a layer.
    """
    trained = set()
    for index, uses in variable_uses(model, rules, range(len(model.subgraphs))).items():
        graph = model.subgraphs[index]
        read = {use.tensor: use.variable for use in uses if use.access is Access.READ}
        stepped = _stepped(graph, uses, read)
        if stepped and stepped & _used_as_weights(graph, rules, read):
            trained |= stepped & {read[i] for i in _needed_for_results(graph, rules) if i in read}
    return {variable for variable in trained if variable}


def _stepped(
    graph: Subgraph, uses: list[VariableUse], read: dict[int, Variable | None]
) -> set[Variable | None]:
    """The variables that are written with their own value plus or minus something."""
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
    sources, found = dict(read), set()
    for op in graph.ops:
        rule = rules[op.type]
        if rule.relays and op.inputs and op.inputs[0] in sources:
            sources.update(dict.fromkeys(op.outputs, sources[op.inputs[0]]))
        elif rule.roles and (weights := op.input(rule.roles.weights)) in sources:
            found.add(sources[weights])
    return found


def _needed_for_results(graph: Subgraph, rules: RuleTable) -> set[int]:
    """The tensors that feed a result or a layer. A training step may return nothing."""
    needed = set(graph.outputs)
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs) or rules[op.type].roles:
            needed.update(op.inputs)
    return needed
