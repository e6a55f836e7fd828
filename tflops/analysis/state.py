"""What a model keeps from one inference to the next: variable tensors and resource variables."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from tflops.analysis.walk.trace import Run
from tflops.analysis.walk.variables import UNSET, slot_in
from tflops.graph import byte_size
from tflops.ops import RuleTable
from tflops.ops.operand import Operand
from tflops.ops.rule import Access


def state_bytes(entry: Run, rules: RuleTable) -> int | None:
    """The bytes of all variables, each at its largest."""
    sizes: defaultdict[Hashable, set[int | None]] = defaultdict(set)
    for run in entry.with_callees():
        for i, tensor in enumerate(run.graph.tensors):
            if tensor.is_variable:
                sizes[run.index, i].add(byte_size(tensor.shape, tensor.dtype))
        if run.variables:
            for slot, held in _contents(run, rules):
                sizes[slot].add(byte_size(held.shape, held.dtype))
    for slot, held in enumerate(entry.variables):
        if slot in sizes and held != UNSET:  # a loop of unknown length may have let it grow
            sizes[slot].add(byte_size(held.shape, held.dtype))
    if None in sizes or any(None in each for each in sizes.values()):
        return None
    return sum(max(filter(None, each), default=0) for each in sizes.values())


def _contents(run: Run, rules: RuleTable) -> Iterator[tuple[int | None, Operand]]:
    """What each read or write finds in its variable, with the variable's slot."""
    for op, outcome in zip(run.graph.ops, run.outcomes, strict=True):
        access = rules[op.type].access
        if access in (Access.READ, Access.WRITE) and outcome.inputs:
            slot = slot_in(outcome.inputs[0], run.variables)
            contents = outcome.outputs if access is Access.READ else outcome.inputs[1:]
            yield from ((slot, each) for each in contents[:1] if each)
