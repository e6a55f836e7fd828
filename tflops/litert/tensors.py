"""Where a subgraph's tensors lie, and how much room they take there.

XNNPACK takes its operators in as few partitions as their order allows. So a subgraph runs in
stages: the even ones are partitions, and the odd ones are runs of builtin kernels. A tensor that
stays inside one partition lies in XNNPACK's workspace, and any other in the interpreter's arena.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from tflops.base.cost import Status, Unknown
from tflops.base.graph import byte_size
from tflops.count.walk.trace import Run
from tflops.litert.kernels import Span, Way
from tflops.ops import builtin_rule

_ALIGNMENT = 128  # with the bytes that a kernel may read past a tensor's end
_EXPANDERS = ("DEQUANTIZE", "DENSIFY")
_TAKE_FLOAT16 = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def expanders_in(run: Run) -> set[int]:
    """The operators that unpack a constant. XNNPACK does that once, when it is set up."""
    ops = run.graph.ops
    setup = [i for i, outcome in enumerate(run.outcomes) if outcome.status is Status.SETUP]
    return {i for i in setup if ops[i].type in _EXPANDERS}


def expanded_bytes(run: Run, ways: Sequence[Way], expanders: set[int]) -> int:
    """It keeps what it has unpacked, but for float16 weights that only its layers pack."""
    ops, made = run.graph.ops, {run.graph.ops[i].outputs[0]: run.graph.ops[i] for i in expanders}
    kept = {t for t, op in made.items() if run.operands[op.inputs[0]].dtype != "float16"}
    for op, way in zip(ops, ways, strict=True):
        if not (way.is_delegated and op.type in _TAKE_FLOAT16):
            kept.update(made.keys() & op.inputs)
    return sum(_sizes(run, kept))


def activations_of(run: Run, ways: Sequence[Way], expanders: set[int]) -> Span:
    graph, ticks = run.graph, len(run.graph.ops) + 1  # in a stage
    born, dies = dict.fromkeys(graph.inputs, ticks), defaultdict[int, int](int)
    late = dict[int, int]()  # by how many ticks a tensor may begin to need its own room
    in_the_arena, on_their_own = {*graph.inputs, *graph.outputs}, list[int]()
    for i, (op, way) in enumerate(zip(graph.ops, ways, strict=True)):
        if i in expanders:
            continue
        read, stage = born.keys() & op.inputs, 1
        for tensor in read:
            if born[tensor] // ticks > stage:
                stage = born[tensor] // ticks
        start = (stage + ((stage & 1) == way.is_delegated)) * ticks
        for tensor in read:
            if dies[tensor] < start + i:
                dies[tensor] = start + i
            if born[tensor] < start:
                in_the_arena.add(tensor)
        for tensor in op.outputs:
            born[tensor] = start + i
            late[tensor] = ticks if op.type == "PAD" else way.may_be_in_place  # a PAD may be fused
        if way.only_copies:
            late[op.inputs[0]] = ticks
        if not way.is_delegated:
            in_the_arena.update(op.outputs)
            # A kernel whose sizes come from another operator allocates its results one by one.
            data = builtin_rule(op.type).data
            if data and any(t in read for n, t in enumerate(op.inputs) if n not in data):
                on_their_own += op.outputs
    dies.update(dict.fromkeys(graph.inputs + graph.outputs, 3 * ticks * ticks))
    inside = born.keys() - in_the_arena
    for tensor in (outside := born.keys() - inside):  # to the interpreter, a partition is one step
        first, last = born[tensor], max(born[tensor], dies[tensor])
        born[tensor] -= 0 if first // ticks & 1 else first % ticks
        dies[tensor] = last if last // ticks & 1 else last - last % ticks + ticks - 1
    low, high = 0, sum(_sizes(run, on_their_own))
    for tensors in (inside, outside):
        # At least the peak with all in place that can be. At most the peak with nothing in
        # place, and a gap for the largest tensor that the planner may leave.
        least, most = defaultdict[int, int](int), defaultdict[int, int](int)
        for tensor, size in zip(tensors, sizes := _sizes(run, tensors), strict=True):
            first, end = born[tensor], (dies[tensor] or born[tensor]) + 1
            most[first] += size
            most[end] -= size
            if (first := first + late.get(tensor, 0)) < end:
                least[first] += size
                least[end] -= size
        low += _peak(least)
        high += min(_peak(most) + max(sizes, default=0), sum(sizes)) + _ALIGNMENT * len(sizes)
    return low, high


def _peak(changes: dict[int, int]) -> int:
    return max(accumulate(map(changes.__getitem__, sorted(changes)), initial=0))


def _sizes(run: Run, tensors: Iterable[int]) -> list[int]:
    sizes = [byte_size(run.operands[i].shape, run.operands[i].dtype) for i in tensors]
    if None in sizes:
        raise Unknown("the size of a tensor is not known")
    return sizes  # type: ignore[return-value]
