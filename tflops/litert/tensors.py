"""Where a subgraph's tensors lie, and how much room they take there.

XNNPACK takes its operators in as few partitions as their order allows. So a subgraph runs in
stages: the even ones are partitions, and the odd ones are runs of builtin kernels. A tensor that
stays inside one partition lies in XNNPACK's workspace, and any other in the interpreter's arena.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflops.base.cost import Status
from tflops.base.errors import Unknown
from tflops.base.graph import Subgraph, busiest, byte_size
from tflops.count.walk.trace import Run
from tflops.litert.kernels import Span, Way, summed
from tflops.ops import builtin_rule

_ALIGNMENT = 128  # with the bytes that a kernel may read past a tensor's end
_EXPANDERS = ("DEQUANTIZE", "DENSIFY")
_TAKE_FLOAT16 = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class _Placement(NamedTuple):
    """When each activation lives, and where. A stage has a tick for each operator, and one more."""

    born: dict[int, int]
    dies: dict[int, int]
    late: dict[int, int]  # by how many ticks a tensor may begin to need its own room
    in_the_arena: set[int]
    on_their_own: list[int]


def expanders_in(run: Run) -> set[int]:
    """The operators that unpack a constant. XNNPACK does that once, when it is set up."""
    found = [i for i, op in enumerate(run.graph.ops) if op.type in _EXPANDERS]
    return {i for i in found if run.outcomes[i].status is Status.SETUP}


def expanded_bytes(run: Run, ways: Sequence[Way], expanders: set[int]) -> int:
    """It keeps what it has unpacked, but for float16 weights that only its layers pack."""
    ops, made = run.graph.ops, {run.graph.ops[i].outputs[0]: run.graph.ops[i] for i in expanders}
    kept = {t for t, op in made.items() if run.operands[op.inputs[0]].dtype != "float16"}
    for op, way in zip(ops, ways, strict=True):
        if not (way.is_delegated and op.type in _TAKE_FLOAT16):
            kept.update(made.keys() & op.inputs)
    return sum(_sizes(run, kept))


def activations_of(run: Run, ways: Sequence[Way], expanders: set[int]) -> Span:
    ticks = len(run.graph.ops) + 1
    born, dies, late, in_the_arena, on_their_own = _placed(run.graph, ways, expanders, ticks)
    inside, outside = [], []
    for (tensor, first), size in zip(born.items(), _sizes(run, born), strict=True):
        last = dies.get(tensor, first)
        if tensor not in in_the_arena:
            inside.append((size, first, last, late[tensor]))
            continue
        # To the interpreter, a partition is one step.
        last = max(first, last)
        first -= 0 if first // ticks & 1 else first % ticks
        last += 0 if last // ticks & 1 else ticks - 1 - last % ticks
        outside.append((size, first, last, late.get(tensor, 0)))
    return summed([_room_for(inside), _room_for(outside), (0, sum(_sizes(run, on_their_own)))])


def _placed(graph: Subgraph, ways: Sequence[Way], expanders: set[int], ticks: int) -> _Placement:
    found = _Placement(dict.fromkeys(graph.inputs, ticks), {}, {}, set(), [])
    born, dies, late, in_the_arena, on_their_own = found
    for i, (op, (is_delegated, _, may_be_in_place, only_copies)) in enumerate(
        zip(graph.ops, ways, strict=True)
    ):
        if i in expanders:
            continue
        read = born.keys() & op.inputs
        stage = max(map(born.__getitem__, read)) // ticks if read else 1
        start = (stage + ((stage & 1) == is_delegated)) * ticks
        for tensor in read:
            if dies.get(tensor, 0) < start + i:
                dies[tensor] = start + i
            if born[tensor] < start:
                in_the_arena.add(tensor)
        for tensor in op.outputs:
            born[tensor] = start + i
            late[tensor] = ticks if op.type == "PAD" else may_be_in_place  # a PAD may be fused
        if only_copies:
            late[op.inputs[0]] = ticks
        if not is_delegated:
            in_the_arena.update(op.outputs)
            # A kernel whose sizes come from another operator allocates its results one by one.
            data = builtin_rule(op.type).data
            if data and any(t in read for n, t in enumerate(op.inputs) if n not in data):
                on_their_own += op.outputs
    in_the_arena.update(graph.inputs, graph.outputs)
    dies.update(dict.fromkeys(graph.inputs + graph.outputs, 3 * ticks * ticks))
    return found


def _room_for(tensors: list[tuple[int, int, int, int]]) -> Span:
    """At least the peak with all in place that can be. At most the peak with nothing in place,
    and a gap for the largest tensor that the planner may leave.
    """
    if not tensors:
        return 0, 0
    sizes, firsts, lasts, _ = zip(*tensors, strict=True)
    least, _ = busiest([(size, a + late, b) for size, a, b, late in tensors if a + late <= b])
    most, _ = busiest(zip(sizes, firsts, lasts, strict=True))
    return least, min(most + max(sizes), sum(sizes)) + _ALIGNMENT * len(sizes)


def _sizes(run: Run, tensors: Iterable[int]) -> list[int]:
    sizes = [byte_size(run.operands[i].shape, run.operands[i].dtype) for i in tensors]
    if None in sizes:
        raise Unknown("the size of a tensor is not known")
    return sizes  # type: ignore[return-value]
