"""Which resource variable a handle names, also after it has gone into a loop or a branch."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Op, Subgraph
from tflops.count.walk.calls import IN_EACH_INFERENCE, arguments_of, callees_of
from tflops.ops import RuleTable
from tflops.ops.rule import Access, Flow

Variable = tuple[str, str]  # container, shared name
_Handle = tuple[int, int]  # a subgraph, and a tensor in it
_MOST_VARIABLES = 256  # that one handle is followed for; past that, it may name any


class Use(NamedTuple):
    """An operator that reads or writes a variable."""

    access: Access
    variable: Variable | None  # None: it may be any of them
    tensor: int  # the one that is read out, or written


def variable_of(op: Op) -> Variable:
    return op.options.text("container"), op.options.text("shared_name")


def handles_in(graph: Subgraph) -> dict[int, Variable]:
    """The handles that a subgraph makes itself, by tensor."""
    return {i: variable_of(op) for op in graph.ops if op.type == "VAR_HANDLE" for i in op.outputs}


def uses_in(model: Model, rules: RuleTable, subgraphs: Collection[int]) -> dict[int, list[Use]]:
    """The reads and writes in each subgraph. A handle that varies gives a use for each variable."""
    named = _followed(model, rules, subgraphs)
    uses: dict[int, list[Use]] = {index: [] for index in subgraphs}
    for index in subgraphs:
        for op in model.subgraphs[index].ops:
            access = rules[op.type].access
            if access in (Access.READ, Access.WRITE) and op.inputs:
                contents = op.outputs[:1] if access is Access.READ else op.inputs[1:2]
                variables = named.get((index, op.inputs[0])) or {None: None}
                uses[index] += [
                    Use(access, variable, tensor)
                    for variable in variables
                    for tensor in contents
                    if tensor != ABSENT
                ]
    return uses


def _followed(
    model: Model, rules: RuleTable, subgraphs: Collection[int]
) -> dict[_Handle, dict[Variable | None, None]]:
    onward = defaultdict[_Handle, list[_Handle]](list)
    for index in subgraphs:
        for source, target in _handovers(model, rules, index):
            if model.subgraphs[target[0]].tensors[target[1]].dtype == "resource":
                onward[source].append(target)
    made = {(k, i): name for k in subgraphs for i, name in handles_in(model.subgraphs[k]).items()}
    accounted_for = made.keys() | {target for targets in onward.values() for target in targets}
    pending = [*made.items(), *((each, None) for each in onward if each not in accounted_for)]
    named = defaultdict[_Handle, dict[Variable | None, None]](dict)
    while pending:
        handle, variable = pending.pop()
        variable = variable if len(named[handle]) < _MOST_VARIABLES else None
        if variable not in named[handle]:
            named[handle][variable] = None
            pending += [(target, variable) for target in onward.get(handle, ())]
    return named


def _handovers(model: Model, rules: RuleTable, index: int) -> Iterator[tuple[_Handle, _Handle]]:
    """Each tensor that becomes another, at the calls that a subgraph makes."""

    def pairs(
        a: int, sources: tuple[int, ...], b: int, targets: tuple[int, ...]
    ) -> list[tuple[_Handle, _Handle]]:
        return [((a, i), (b, j)) for i, j in zip(sources, targets, strict=False)]

    for op in model.subgraphs[index].ops:
        if not (calls := rules[op.type].calls):
            continue
        callees = callees_of(model, rules, op, IN_EACH_INFERENCE)
        returning = callees[-1:] if calls.flow is Flow.LOOP else callees
        for callee in callees:
            inputs = model.subgraphs[callee].inputs
            yield from pairs(index, arguments_of(op, calls.flow), callee, inputs)
            if calls.flow is Flow.LOOP:
                yield from pairs(callees[-1], model.subgraphs[callees[-1]].outputs, callee, inputs)
        for callee in returning:
            yield from pairs(callee, model.subgraphs[callee].outputs, index, op.outputs)
        if calls.flow is Flow.LOOP:  # it may not run at all
            yield from pairs(index, op.inputs, index, op.outputs)
