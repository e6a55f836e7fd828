"""Track the contents of resource variables during a walk.

The walker keeps the variables in a tuple of operands. A variable's position in the tuple is its
slot, and the value of a handle is the slot of its variable.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from tflops.base.graph import UNRANKED, Model, Op, Shape, is_known
from tflops.count.walk.call_graph import (
    Variable,
    called_by,
    variable_handles,
    variable_of,
    variable_uses,
)
from tflops.count.walk.trace import Operands, Outcome
from tflops.ops import RuleTable
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Access, Flow

UNSET = Operand(UNRANKED, "unset")  # the contents of a variable that nothing has written yet

VariableContents = dict[Variable, Operand]


def apply_access(
    slots: Mapping[Variable, int], access: Access, op: Op, outcome: Outcome, variables: Operands
) -> tuple[Operands, Operands]:
    """Apply a VAR_HANDLE, READ_VARIABLE or ASSIGN_VARIABLE operator.

    Return the operator's outputs, and the variables after it has run.
    """
    outputs = outcome.outputs
    if access is Access.HANDLE:
        value = (slots.get(variable_of(op)),)
        return tuple(each._replace(value=value) for each in outputs), variables
    handle = outcome.inputs[0] if outcome.inputs else None
    written = outcome.inputs[1] if len(outcome.inputs) > 1 else None
    slot = variable_slot(handle, variables)
    if access is Access.READ and slot is not None and variables[slot] != UNSET:
        return tuple(_result_of_read(variables[slot], each) for each in outputs), variables
    if access is Access.WRITE and written:
        written = written._replace(constant=False)
        if slot is None:  # the handle is not known, so any variable may have been written
            return outputs, tuple(join((each, written)) for each in variables)
        return outputs, (*variables[:slot], written, *variables[slot + 1 :])
    return outputs, variables


class VariableUsage:
    """Which subgraphs read and write each variable of a model, and at which shapes."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._graphs = graphs = model.subgraphs
        self._handles = [variable_handles(graph).values() for graph in graphs]
        self._uses = variable_uses(model, rules, range(len(graphs)))
        self._read_shapes = defaultdict[Variable | None, set[Shape | None]](set)
        # The subgraphs that write each variable, other than initializers, by the shape written.
        self._writers = defaultdict[Variable | None, dict[Shape | None, set[int]]](dict)
        initializers = called_by(model, rules, range(len(graphs)), [Flow.ONCE])
        for index, uses in self._uses.items():
            for access, variable, tensor in uses:
                declared = graphs[index].tensors[tensor].declared
                if access is Access.READ:
                    self._read_shapes[variable].add(declared)
                elif index not in initializers:
                    self._writers[variable].setdefault(declared, set()).add(index)

    def variables_used_by(self, subgraphs: Collection[int]) -> tuple[Variable, ...]:
        """Return the variables that these subgraphs use, or all if a handle cannot be traced."""
        if any(use.variable is None for index in subgraphs for use in self._uses[index]):
            subgraphs = range(len(self._graphs))
        return tuple({name: None for index in sorted(subgraphs) for name in self._handles[index]})

    def contents_at_start(self, name: Variable, contents: Operand, reached: set[int]) -> Operand:
        """Return what is known of a variable before an inference.

        `contents` is what the initializers left in it, and `reached` has the subgraphs that this
        inference can run. If anything else writes the variable, its value is not known.
        """
        for declared, writers in (*self._writers[name].items(), *self._writers[None].items()):
            contents = contents._replace(value=None)
            # Another signature may write any shape that it declares, unless this one is fixed.
            is_fixed = contents == UNSET or self._read_shapes[name] == {contents.shape}
            if not (is_fixed or writers <= reached):
                contents = join(
                    (contents, Operand(UNRANKED if declared is None else declared, contents.dtype))
                )
        return contents


def merge_with_previous_run(before: Operands, after: Operands) -> Operands:
    """Return what is known of the variables before an inference that may not be the first.

    `before` and `after` are the variables at the start and at the end of one inference.
    """
    merged = []
    for old, new in zip(before, after, strict=True):
        keeps_shape = old._replace(value=None) == new._replace(value=None)
        merged.append(old if old == UNSET or keeps_shape else join((old, new)))
    return tuple(merged)


def _result_of_read(contents: Operand, declared: Operand) -> Operand:
    """Return the output of a READ_VARIABLE.

    LiteRT never resizes an output that has a fixed shape, whatever the variable contains.
    """
    is_fixed = declared.shape and is_known(declared.shape)
    if is_fixed and declared.shape != contents.shape:
        return declared
    return contents._replace(dtype=declared.dtype)


def variable_slot(handle: Operand | None, variables: Operands) -> int | None:
    """Return the slot of the variable that a handle refers to, or None if it is not known."""
    slot = handle.scalar if handle and handle.dtype == "resource" else None
    return slot if isinstance(slot, int) and 0 <= slot < len(variables) else None
