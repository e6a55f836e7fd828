"""Measure the memory that lasts from one inference to the next.

There are two kinds. State is the contents of variables. Prepared constants are computed once from
stored ones, such as float32 weights that a DEQUANTIZE makes from float16.
"""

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
    """Return the bytes of all variables, each at its largest, or None if a size is not known."""
    # The sizes of each variable: by slot for a resource variable, else by subgraph and tensor.
    sizes: defaultdict[Hashable, set[int | None]] = defaultdict(set)
    for run in entry.with_callees():
        for i, tensor in enumerate(run.graph.tensors):
            if tensor.is_variable:
                sizes[run.index, i].add(byte_size(tensor.shape, tensor.dtype))
        if run.variables:
            for slot, contents in _accessed_contents(run, rules):
                sizes[slot].add(byte_size(contents.shape, contents.dtype))
    for slot, contents in enumerate(entry.variables):
        if slot in sizes and contents != UNSET:  # a loop of unknown length may have let it grow
            sizes[slot].add(byte_size(contents.shape, contents.dtype))
    if None in sizes or any(None in each for each in sizes.values()):
        return None
    return sum(max(filter(None, each), default=0) for each in sizes.values())


def _accessed_contents(run: Run, rules: RuleTable) -> Iterator[tuple[int | None, Operand]]:
    """Yield the slot and the contents of each variable that a run reads or writes."""
    for op, outcome in zip(run.graph.ops, run.outcomes, strict=True):
        access = rules[op.type].access
        if access in (Access.READ, Access.WRITE) and outcome.inputs:
            slot = variable_slot(outcome.inputs[0], run.variables)
            contents = outcome.outputs if access is Access.READ else outcome.inputs[1:]
            yield from ((slot, each) for each in contents[:1] if each)


def prepared_constant_bytes(entry: Run, model: Model, rules: RuleTable) -> Reading:
    """Return the bytes of the prepared constants.

    A runtime keeps one copy of each, however often its subgraph runs.
    """
    sizes: dict[tuple[int, int], int] = {}
    runs = list(entry.with_callees())
    is_exact = True
    for run in runs:
        for tensor, size in _prepared_in(run, rules).items():
            sizes[run.index, tensor] = max(size or 0, sizes.get((run.index, tensor), 0))
            is_exact = is_exact and size is not None
    if entry.calls and not entry.complete:  # a later iteration may take another branch
        walked = {run.index for run in runs}
        is_exact = is_exact and reachable(model, rules, [entry.index]) <= walked
    return Reading.of(sum(sizes.values()), is_exact=is_exact)


def _prepared_in(run: Run, rules: RuleTable) -> dict[int, int | None]:
    """Return the size of each prepared constant that an inference reads, by tensor.

    One that only feeds further preparation is left out, because it can be freed.
    """
    is_setup = [outcome.status is Status.SETUP for outcome in run.outcomes]
    if not any(is_setup):
        return {}
    sizes = {}
    read = set(run.graph.outputs)
    for op, prepares in zip(run.graph.ops, is_setup, strict=True):
        rule = rules[op.type]
        if prepares:
            for i in op.outputs:
                operand = run.operands[i]
                is_an_empty_list = operand.dtype == "variant" and not data_inputs(op, rule)
                sizes[i] = 0 if is_an_empty_list else byte_size(operand.shape, operand.dtype)
        else:
            read.update(op.inputs)
    return {tensor: size for tensor, size in sizes.items() if tensor in read}
