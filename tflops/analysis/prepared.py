"""The constants that setup operators make, and that every inference then reads."""

from tflops.analysis.walk.calls import reachable
from tflops.analysis.walk.trace import Run, Sum
from tflops.cost import Status
from tflops.graph import Model, byte_size
from tflops.ops import RuleTable
from tflops.ops.rule import data_inputs


def prepared_by(entry: Run, model: Model, rules: RuleTable) -> Sum:
    """The prepared bytes. A runtime keeps one copy of a tensor, however often its subgraph runs."""
    sizes: dict[tuple[int, int], int] = {}
    runs, is_whole = list(entry.with_callees()), True
    for run in runs:
        for tensor, size in _prepared_in(run, rules).items():
            sizes[run.index, tensor] = max(size or 0, sizes.get((run.index, tensor), 0))
            is_whole = is_whole and size is not None
    if entry.calls and not entry.complete:  # a later iteration may take another branch
        is_whole = is_whole and reachable(model, rules, [entry.index]) <= {r.index for r in runs}
    return Sum(sum(sizes.values()), is_whole)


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
