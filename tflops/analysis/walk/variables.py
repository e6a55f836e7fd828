"""Resource variables during a walk: what each holds."""

from collections import defaultdict
from functools import cached_property

from tflops.analysis.walk.calls import called_by, reachable
from tflops.analysis.walk.handles import Use, Variable, handles_in, uses_in, variable_of
from tflops.analysis.walk.trace import Operands, Outcome, Walk
from tflops.graph import UNRANKED, Model, Op, Shape, is_known
from tflops.ops import RuleTable
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Access, Flow

UNSET = Operand(UNRANKED, "unset")


class Variables:
    """The variables of a model. A handle's value is its variable's place among them."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._model = model
        self._graphs = model.subgraphs
        self._rules = rules
        self._places: dict[Variable, int] = {}
        for graph in self._graphs if "VAR_HANDLE" in model.op_types else ():
            for variable in handles_in(graph).values():
                self._places.setdefault(variable, len(self._places))

    def __len__(self) -> int:
        return len(self._places)

    def access(
        self, access: Access, op: Op, outcome: Outcome, variables: Operands
    ) -> tuple[Operands, Operands]:
        """The operator's outputs, and the variables after it."""
        outputs = outcome.outputs
        if access is Access.HANDLE:
            value = (self._places.get(variable_of(op)),)
            return tuple(each._replace(value=value) for each in outputs), variables
        handle, written, *_ = *outcome.inputs, None, None
        place = place_in(handle, variables)
        if access is Access.READ and place is not None and variables[place] != UNSET:
            return tuple(_read(variables[place], each) for each in outputs), variables
        if access is Access.WRITE and written:
            written = written._replace(constant=False)
            if place is None:  # it may be any of them
                return outputs, tuple(join((each, written)) for each in variables)
            return outputs, (*variables[:place], written, *variables[place + 1 :])
        return outputs, variables

    def at_start(self, walk: Walk, entry: int) -> Operands:
        """What the variables hold before any inference from this entry point."""
        variables = (UNSET,) * len(self)
        reached = reachable(self._model, self._rules, [entry])
        initializers = called_by(self._model, self._rules, reached, [Flow.ONCE])
        for index in sorted(initializers):
            if not self._graphs[index].inputs:
                variables = walk(index, variables).variables
        held = dict(zip(self._places, variables, strict=True))
        once = called_by(self._model, self._rules, range(len(self._graphs)), [Flow.ONCE])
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
        found = uses_in(self._model, self._rules, range(len(self._graphs)))
        return [(index, use) for index, uses in found.items() for use in uses]

    @cached_property
    def _read_shapes(self) -> dict[Variable | None, set[Shape | None]]:
        shapes = defaultdict[Variable | None, set[Shape | None]](set)
        for index, use in self._uses:
            if use.access is Access.READ:
                shapes[use.variable].add(self._graphs[index].tensors[use.tensor].declared)
        return shapes


def _read(held: Operand, declared: Operand) -> Operand:
    """LiteRT never resizes an output that has a fixed shape, whatever the variable holds."""
    is_fixed = declared.shape and is_known(declared.shape)
    if is_fixed and declared.shape != held.shape:
        return declared
    return held._replace(dtype=declared.dtype)


def place_in(handle: Operand | None, variables: Operands) -> int | None:
    place = handle.scalar if handle and handle.dtype == "resource" else None
    return place if isinstance(place, int) and 0 <= place < len(variables) else None
