"""Where a subgraph's tensors lie, and how much room they take there.

XNNPACK takes its operators in as few partitions as their order allows. So a subgraph runs in
stages: the even ones are partitions, and the odd ones are runs of builtin kernels. A tensor that
stays inside one partition lies in XNNPACK's workspace, and any other in the interpreter's arena.
"""

from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from tflops.base.cost import Kind, Status, Unknown
from tflops.base.graph import Op, byte_size
from tflops.count.walk.trace import Outcome, Run
from tflops.litert.kernels import Span, summed
from tflops.ops import RuleTable
from tflops.ops.rule import Rule

_ALIGNMENT = 128  # with the bytes that a kernel may read past a tensor's end
_EXPANDERS = ("DEQUANTIZE", "DENSIFY")
_TAKE_FLOAT16 = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_FUSED = frozenset(["RESHAPE", "RELU", "RELU6", "RELU_N1_TO_1"])
_NEVER_IN_PLACE = (Kind.CONVOLUTION, Kind.MATMUL, Kind.POOLING, Kind.RESIZE)

Buffer = tuple[int, int, int]  # its bytes, and its first and last tick


class Tensors(NamedTuple):
    activations: Span
    expanded: Span  # constants that are unpacked once, and kept beside any packed copy


def tensors_of(run: Run, delegated: list[bool], rules: RuleTable) -> Tensors:
    graph, ticks = run.graph, len(run.graph.ops) + 1  # in a stage
    born, dies = dict.fromkeys(graph.inputs, -1), dict[int, int]()
    in_the_arena, saved = {*graph.inputs, *graph.outputs}, dict[int, int]()
    is_kept, on_their_own = dict[int, bool](), list[int]()
    for i, (op, outcome, is_taken) in enumerate(
        zip(graph.ops, run.outcomes, delegated, strict=True)
    ):
        if outcome.status is Status.SETUP and op.type in _EXPANDERS:
            is_half = op.type == "DEQUANTIZE" and run.operands[op.inputs[0]].dtype == "float16"
            is_kept[op.outputs[0]] = not is_half
            continue
        stage = max([born.get(tensor, -1) for tensor in op.inputs], default=-1) // ticks
        stage += (stage & 1) == is_taken
        start, rule = stage * ticks, rules[op.type]
        for tensor in op.inputs:
            if tensor in born:
                if dies.get(tensor, -ticks) < start + i:
                    dies[tensor] = start + i
                if born[tensor] < start:
                    in_the_arena.add(tensor)
            elif tensor in is_kept and not (is_taken and op.type in _TAKE_FLOAT16):
                is_kept[tensor] = True
        for tensor in op.outputs:
            born[tensor] = start + i
            if rule.kind not in _NEVER_IN_PLACE:  # a PAD may even be fused into what follows
                saved[tensor] = ticks if op.type == "PAD" else 1
        if is_taken and _only_copies(op, outcome, rule):
            saved[op.inputs[0]] = ticks  # the operator before may write straight to the result
        if not is_taken:
            in_the_arena.update(op.outputs)
            # A kernel whose sizes come from another operator allocates its results one by one.
            if rule.data and any(t in born for n, t in enumerate(op.inputs) if n not in rule.data):
                on_their_own += op.outputs
    dies |= dict.fromkeys(graph.inputs + graph.outputs, 2 * ticks * ticks + ticks)
    arena, workspace = dict[int, Buffer](), dict[int, Buffer]()
    for tensor, first in born.items():
        last = dies.get(tensor, first)
        if tensor in in_the_arena:  # to the interpreter, a partition is one operator
            first -= 0 if first // ticks & 1 else first % ticks
            last += 0 if last // ticks & 1 else ticks - 1 - last % ticks
            arena[tensor] = _size(run, tensor), first, last
        else:
            workspace[tensor] = _size(run, tensor), first, last
    loose = sum([_size(run, tensor) for tensor in on_their_own])
    kept = sum([_size(run, tensor) for tensor in is_kept if is_kept[tensor]])
    return Tensors(summed([_room(arena, saved), _room(workspace, saved), (0, loose)]), (0, kept))


def _only_copies(op: Op, outcome: Outcome, rule: Rule) -> bool:
    if rule.kind is Kind.POOLING:
        return outcome.outputs[0] == outcome.inputs[0]
    return op.type in _FUSED


def _size(run: Run, tensor: int) -> int:
    shape, dtype, *_ = run.operands[tensor]
    if (size := byte_size(shape, dtype)) is None:
        raise Unknown(f"the size of tensor {run.graph.tensors[tensor].name!r} is not known")
    return size


def _room(buffers: dict[int, Buffer], saved: dict[int, int]) -> Span:
    """At least the peak with all in place that can be, which `saved` has the ticks for.

    At most the peak with nothing in place, and a gap of the largest buffer that a planner leaves.
    """
    least, most = defaultdict[int, int](int), defaultdict[int, int](int)
    for tensor, (size, first, last) in buffers.items():
        most[first] += size
        most[last + 1] -= size
        if (first := first + saved.get(tensor, 0)) <= last:
            least[first] += size
            least[last + 1] -= size
    low, peak = (max(accumulate(map(e.__getitem__, sorted(e)), initial=0)) for e in (least, most))
    sizes = [each[0] for each in buffers.values()]
    return low, min(peak + max(sizes, default=0), sum(sizes)) + _ALIGNMENT * len(sizes)
