"""Which subgraphs call which, and what they hand to each other, such as a variable's handle."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Op, Subgraph
from tflops.ops import RuleTable
from tflops.ops.rule import Access, Flow

IN_EACH_INFERENCE = frozenset(Flow) - {Flow.ONCE}
Variable = tuple[str, str]  # container, shared name
_Handle = tuple[int, int]  # a subgraph, and a tensor in it
_MOST_VARIABLES = 256  # that one handle is followed for; past that, it may name any


def callees_of(model: Model, rules: RuleTable, op: Op, flows: Container[Flow]) -> list[int]:
    """The subgraphs that an operator calls, without any that the file lacks."""
    calls = rules[op.type].calls
    named = calls.subgraphs(op.options) if calls and calls.flow in flows else ()
    return [index for index in named if 0 <= index < len(model.subgraphs)]


def called_by(
    model: Model, rules: RuleTable, callers: Iterable[int], flows: Container[Flow]
) -> set[int]:
    calling = (op for index in callers for op in model.subgraphs[index].ops if rules[op.type].calls)
    return {index for op in calling for index in callees_of(model, rules, op, flows)}


def reachable(
    model: Model,
    rules: RuleTable,
    entries: Iterable[int],
    flows: Container[Flow] = IN_EACH_INFERENCE,
) -> set[int]:
    reached, new = set[int](), set(entries)
    while new:
        reached |= new
        new = called_by(model, rules, new, flows) - reached
    return reached


def decomposition_of(model: Model, rules: RuleTable, op: Op) -> int | None:
    """The subgraph of a composite."""
    return next(iter(callees_of(model, rules, op, [Flow.INLINE])), None)


def arguments_of(op: Op, flow: Flow) -> tuple[int, ...]:
    """The tensors that become a called subgraph's inputs."""
    return op.inputs[1:] if flow is Flow.BRANCH else op.inputs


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
    for op in model.subgraphs[index].ops:
        if not (calls := rules[op.type].calls):
            continue
        callees = {i: model.subgraphs[i] for i in callees_of(model, rules, op, IN_EACH_INFERENCE)}
        arguments = [(index, arguments_of(op, calls.flow))]
        results = [(i, callee.outputs) for i, callee in callees.items()]
        if calls.flow is Flow.LOOP:  # it may run again, or not at all
            arguments = results = arguments + results[-1:]
        ways = [
            *product(arguments, [(i, callee.inputs) for i, callee in callees.items()]),
            *product(results, [(index, op.outputs)]),
        ]
        for (a, sources), (b, targets) in ways:
            yield from (((a, i), (b, j)) for i, j in zip(sources, targets, strict=False))
