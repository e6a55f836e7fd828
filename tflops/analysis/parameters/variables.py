"""Resource variables that hold weights: those that are trained, or set once and then only read."""

from math import prod

from tflops.analysis.parameters.found import User, Weight
from tflops.analysis.parameters.search import Search, stored_bytes
from tflops.analysis.walk.handles import Variable, handles_in, uses_in
from tflops.graph import ABSENT, Subgraph
from tflops.ops import RuleTable
from tflops.ops.rule import Access, data_inputs


def add_variables(search: Search, trained: set[Variable]) -> None:
    """Their values are what the initializers write, which may be unpacked from other constants."""
    users = _users(search, trained)
    for index, uses in uses_in(search.model, search.rules, sorted(search.initializers)).items():
        graph, untrained = search.model.subgraphs[index], dict[int, User]()
        makers = {tensor: i for i, op in enumerate(graph.ops) for tensor in op.outputs}
        made_from: dict[int, list[int]] = {}
        for access, variable, tensor in uses:
            if access is not Access.WRITE or variable not in users:
                continue
            if tensor not in made_from:
                made_from[tensor] = _sources(graph, search.rules, makers, tensor)
            sources = made_from[tensor]
            if variable in trained:  # several may start from one buffer, and go on to differ
                search.weights[variable] = _trained(graph, tensor, sources, users[variable])
            else:
                untrained |= dict.fromkeys(sources, users[variable])
        search.collect(index, untrained)


def _users(search: Search, trained: set[Variable]) -> dict[Variable | None, User]:
    """The first to compute with each variable that is no state."""
    users: dict[Variable | None, User] = {}
    for index, searches in search.searched.items():
        handles = handles_in(search.model.subgraphs[index])
        for uses in searches.values():
            for handle in handles.keys() & uses.keys():
                variable, user = handles[handle], uses[handle]
                users[variable] = min(user, users.get(variable, user))
    accesses = uses_in(search.model, search.rules, search.searched).values()
    written = {use.variable for uses in accesses for use in uses if use.access is Access.WRITE}
    return {
        variable: user
        for variable, user in users.items()
        if variable in trained or written.isdisjoint((variable, None))
    }


def _sources(graph: Subgraph, rules: RuleTable, makers: dict[int, int], tensor: int) -> list[int]:
    """A tensor, and all that its values are made from. Each maker is taken only once."""
    found = [tensor]
    for each in found:
        if (maker := makers.pop(each, None)) is not None:
            op = graph.ops[maker]
            found += [i for i in data_inputs(op, rules[op.type]) if i != ABSENT]
    return list(dict.fromkeys(found))


def _trained(graph: Subgraph, tensor: int, sources: list[int], user: User) -> Weight:
    stored = [graph.tensors[i] for i in sources if graph.tensors[i].constant]
    value, size = graph.tensors[tensor], sum(stored_bytes(graph, each) for each in stored)
    return Weight(abs(prod(value.shape)), size, [*stored, value][0].dtype, user)
