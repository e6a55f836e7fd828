"""Resource variables during a walk: what each holds."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from tflops.base.graph import UNRANKED, Model, Op, Shape, is_known
from tflops.count.walk.calls import Variable, called_by, handles_in, uses_in, variable_of
from tflops.count.walk.trace import Operands, Outcome
from tflops.ops import RuleTable
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Access, Flow

UNSET = Operand(UNRANKED, "unset")


Held = dict[Variable, Operand]


def accessed(
    slots: Mapping[Variable, int], access: Access, op: Op, outcome: Outcome, variables: Operands
) -> tuple[Operands, Operands]:
    """An operator's outputs, and the variables after it. A handle holds its variable's slot."""
    outputs = outcome.outputs
    if access is Access.HANDLE:
        value = (slots.get(variable_of(op)),)
        return tuple(each._replace(value=value) for each in outputs), variables
    handle, written, *_ = *outcome.inputs, None, None
    slot = slot_in(handle, variables)
    if access is Access.READ and slot is not None and variables[slot] != UNSET:
        return tuple(_read(variables[slot], each) for each in outputs), variables
    if access is Access.WRITE and written:
        written = written._replace(constant=False)
        if slot is None:  # it may be any of them
            return outputs, tuple(join((each, written)) for each in variables)
        return outputs, (*variables[:slot], written, *variables[slot + 1 :])
    return outputs, variables


class Accesses:
    """Who reads and writes each variable of a model. It is gone over once, for all signatures."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._graphs = graphs = model.subgraphs
        self._handles = [handles_in(graph).values() for graph in graphs]
        self._uses = uses_in(model, rules, range(len(graphs)))
        self._read_shapes = defaultdict[Variable | None, set[Shape | None]](set)
        # The subgraphs that write it after the start, by the shape that they declare.
        self._writers = defaultdict[Variable | None, dict[Shape | None, set[int]]](dict)
        initializers = called_by(model, rules, range(len(graphs)), [Flow.ONCE])
        for index, uses in self._uses.items():
            for access, variable, tensor in uses:
                declared = graphs[index].tensors[tensor].declared
                if access is Access.READ:
                    self._read_shapes[variable].add(declared)
                elif index not in initializers:
                    self._writers[variable].setdefault(declared, set()).add(index)

    def names_in(self, subgraphs: Collection[int]) -> tuple[Variable, ...]:
        """The variables that these subgraphs use, or all if a handle cannot be traced."""
        if any(use.variable is None for index in subgraphs for use in self._uses[index]):
            subgraphs = range(len(self._graphs))
        return tuple({name: None for index in sorted(subgraphs) for name in self._handles[index]})

    def at_start(self, name: Variable, held: Operand, reached: set[int]) -> Operand:
        """What a variable holds before an inference, given what the initializers left in it."""
        for declared, writers in (*self._writers[name].items(), *self._writers[None].items()):
            held = held._replace(value=None)
            # Another signature may write any shape that it declares, unless this one is fixed.
            is_fixed = held == UNSET or self._read_shapes[name] == {held.shape}
            if not (is_fixed or writers <= reached):
                held = join((held, Operand(UNRANKED if declared is None else declared, held.dtype)))
        return held


def at_next_start(before: Operands, after: Operands) -> Operands:
    """What holds before an inference, whether or not another one came first."""
    return tuple(
        old
        if old == UNSET or old._replace(value=None) == new._replace(value=None)
        else join((old, new))
        for old, new in zip(before, after, strict=True)
    )


def _read(held: Operand, declared: Operand) -> Operand:
    """LiteRT never resizes an output that has a fixed shape, whatever the variable holds."""
    is_fixed = declared.shape and is_known(declared.shape)
    if is_fixed and declared.shape != held.shape:
        return declared
    return held._replace(dtype=declared.dtype)


def slot_in(handle: Operand | None, variables: Operands) -> int | None:
    slot = handle.scalar if handle and handle.dtype == "resource" else None
    return slot if isinstance(slot, int) and 0 <= slot < len(variables) else None
