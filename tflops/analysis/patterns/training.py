"""Tell trained variables from other state, such as a stream's history or an optimizer's moments."""

from tflops.analysis.walk.handles import Use, Variable, uses_in
from tflops.graph import Model, Subgraph
from tflops.ops import RuleTable
from tflops.ops.rule import Access

_UPDATES = ("ADD", "SUB", "FlexAddV2", "FlexSub")


def trained_variables(model: Model, rules: RuleTable) -> set[Variable]:
    """The variables that a subgraph uses for its results, and then updates by a step.

    A running sum looks the same, so at least one of them must be the weights of a layer.
    """
    trained = set()
    for index, uses in uses_in(model, rules, range(len(model.subgraphs))).items():
        graph = model.subgraphs[index]
        read = {use.tensor: use.variable for use in uses if use.access is Access.READ}
        stepped = _stepped(graph, uses, read)
        if stepped and stepped & _used_as_weights(graph, rules, read):
            trained |= stepped & {read[i] for i in _needed_for_results(graph, rules) if i in read}
    return {variable for variable in trained if variable}


def _stepped(
    graph: Subgraph, uses: list[Use], read: dict[int, Variable | None]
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
