"""What lasts from one inference to the next: variables, and constants that are prepared once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from tflops.base.cost import Status
from tflops.base.graph import Model, byte_size
from tflops.count.walk.call_graph import reachable
from tflops.count.walk.trace import Run
from tflops.count.walk.variables import UNSET, variable_slot
from tflops.ops import RuleTable
from tflops.ops.operand import Operand
from tflops.ops.rule import Access, data_inputs
from tflops.results.certainty import Reading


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
            slot = variable_slot(outcome.inputs[0], run.variables)
            contents = outcome.outputs if access is Access.READ else outcome.inputs[1:]
            yield from ((slot, each) for each in contents[:1] if each)


def prepared_by(entry: Run, model: Model, rules: RuleTable) -> Reading:
    """The prepared bytes. A runtime keeps one copy of a tensor, however often its subgraph runs."""
    sizes: dict[tuple[int, int], int] = {}
    runs, is_whole = list(entry.with_callees()), True
    for run in runs:
        for tensor, size in _prepared_in(run, rules).items():
            sizes[run.index, tensor] = max(size or 0, sizes.get((run.index, tensor), 0))
            is_whole = is_whole and size is not None
    if entry.calls and not entry.complete:  # a later iteration may take another branch
        is_whole = is_whole and reachable(model, rules, [entry.index]) <= {r.index for r in runs}
    return Reading.of(sum(sizes.values()), is_exact=is_whole)


def _prepared_in(run: Run, rules: RuleTable) -> dict[int, int | None]:
    """The size of each setup result that an inference reads. The others can be dropped."""
    is_setup = [outcome.status is Status.SETUP for outcome in run.outcomes]
    if not any(is_setup):
        return {}
    made, read = {}, set(run.graph.outputs)
    for op, prepares in zip(run.graph.ops, is_setup, strict=True):
        rule = rules[op.type]
        if prepares:
            for i in op.outputs:
                shape, dtype = run.operands[i].shape, run.operands[i].dtype
                is_an_empty_list = dtype == "variant" and not data_inputs(op, rule)
                made[i] = 0 if is_an_empty_list else byte_size(shape, dtype)
        else:
            read.update(op.inputs)
    return {tensor: size for tensor, size in made.items() if tensor in read}
