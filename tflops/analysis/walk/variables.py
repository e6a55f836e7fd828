"""Resource variables during a walk: which one a handle names, and what each holds."""

from collections import defaultdict
from collections.abc import Container, Iterable
from functools import cached_property
from typing import NamedTuple

from tflops.analysis.walk.trace import Operands, Outcome, Walk
from tflops.graph import ABSENT, UNRANKED, Model, Op, Shape, Subgraph
from tflops.ops import RuleTable
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Access, Flow

Variable = tuple[str, str]  # container, shared name
UNSET = Operand(UNRANKED, "unset")


class Use(NamedTuple):
    """An operator that reads or writes a variable."""

    access: Access
    variable: Variable | None  # None: its handle comes from another subgraph
    tensor: int  # the one that is read out, or written


def variable_of(op: Op) -> Variable:
    return op.options.text("container"), op.options.text("shared_name")


def uses_in(graph: Subgraph, rules: RuleTable) -> list[Use]:
    handles: dict[int, Variable] = {}
    uses = []
    for op in graph.ops:
        access = rules[op.type].access
        if access is Access.HANDLE:
            handles.update(dict.fromkeys(op.outputs, variable_of(op)))
        elif access and op.inputs:
            contents = op.outputs if access is Access.READ else op.inputs[1:]
            uses += [Use(access, handles.get(op.inputs[0]), t) for t in contents[:1] if t != ABSENT]
    return uses


def callees_of(graph: Subgraph, rules: RuleTable, flows: Container[Flow]) -> set[int]:
    calling = ((op, rules[op.type].calls) for op in graph.ops)
    return {
        i
        for op, calls in calling
        if calls and calls.flow in flows
        for i in calls.subgraphs(op.options)
    }


class Variables:
    """The variables of a model. A handle's value is its variable's place among them."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._graphs = model.subgraphs
        self._rules = rules
        self._places: dict[Variable, int] = {}
        for graph in self._graphs if "VAR_HANDLE" in model.op_types else ():
            for op in graph.ops:
                if op.type == "VAR_HANDLE":
                    self._places.setdefault(variable_of(op), len(self._places))

    def __len__(self) -> int:
        return len(self._places)

    def access(
        self, access: Access, op: Op, outcome: Outcome, variables: Operands
    ) -> tuple[Operands, Operands]:
        """The operator's outputs, and the variables after it."""
        outputs = outcome.outputs
        if access is Access.HANDLE:
            value = (self._places[variable_of(op)],)
            return tuple(each._replace(value=value) for each in outputs), variables
        handle, written, *_ = *outcome.inputs, None, None
        place = place_in(handle, variables)
        if access is Access.READ and place is not None and variables[place] != UNSET:
            return tuple(variables[place]._replace(dtype=each.dtype) for each in outputs), variables
        if access is Access.WRITE and written:
            written = written._replace(constant=False)
            if place is None:  # it may be any of them
                return outputs, tuple(join((each, written)) for each in variables)
            return outputs, (*variables[:place], written, *variables[place + 1 :])
        return outputs, variables

    def at_start(self, walk: Walk, entry: int) -> Operands:
        """What the variables hold before any inference from this entry point."""
        variables = (UNSET,) * len(self)
        reached = self._reached_from(entry)
        initializers = self._called_by(reached, [Flow.ONCE])
        for index in sorted(initializers):
            if not self._graphs[index].inputs:
                variables = walk(index, variables).variables
        held = dict(zip(self._places, variables, strict=True))
        once = self._called_by(range(len(self._graphs)), [Flow.ONCE])
        for index, use in self._uses:
            if use.access is Access.WRITE and index not in once:
                for name in [use.variable] if use.variable else held:
                    held[name] = held[name]._replace(value=None)
                    if index not in reached:
                        held[name] = self._after_another_signature(name, held[name], index, use)
        return tuple(held.values())

    def at_next_start(self, before: Operands, after: Operands) -> Operands:
        """What holds before an inference, whether or not another one came first."""
        return tuple(
            old
            if old == UNSET or old._replace(value=None) == new._replace(value=None)
            else join((old, new))
            for old, new in zip(before, after, strict=True)
        )

    def _after_another_signature(
        self, name: Variable, held: Operand, index: int, write: Use
    ) -> Operand:
        """It may write any shape that its tensor declares, unless the variable's own is fixed."""
        if held == UNSET or self._read_shapes[name] == {held.shape}:
            return held
        declared = self._graphs[index].tensors[write.tensor].declared
        return join((held, Operand(UNRANKED if declared is None else declared, held.dtype)))

    @cached_property
    def _uses(self) -> list[tuple[int, Use]]:
        return [
            (i, use) for i, graph in enumerate(self._graphs) for use in uses_in(graph, self._rules)
        ]

    @cached_property
    def _read_shapes(self) -> dict[Variable | None, set[Shape | None]]:
        shapes = defaultdict[Variable | None, set[Shape | None]](set)
        for index, use in self._uses:
            if use.access is Access.READ:
                shapes[use.variable].add(self._graphs[index].tensors[use.tensor].declared)
        return shapes

    def _called_by(self, callers: Iterable[int], flows: Container[Flow]) -> set[int]:
        found = (callees_of(self._graphs[index], self._rules, flows) for index in callers)
        return {i for callees in found for i in callees if 0 <= i < len(self._graphs)}

    def _reached_from(self, entry: int) -> set[int]:
        reached, new = set[int](), {entry}
        while new:
            reached |= new
            new = self._called_by(new, set(Flow) - {Flow.ONCE}) - reached
        return reached


def place_in(handle: Operand | None, variables: Operands) -> int | None:
    place = handle.scalar if handle and handle.dtype == "resource" else None
    return place if isinstance(place, int) and 0 <= place < len(variables) else None
