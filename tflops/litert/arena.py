"""Where does a tensor lie, if it is not inside a partition?

Such tensors belong to the interpreter, and most of them lie in its arena. That includes the inputs
and outputs of partitions. To the arena a whole partition is one step, so all its inputs and outputs
are alive together. Two kinds of tensor are allocated one by one instead, and are never reused:

- Results that are computed only once, such as weights that a builtin kernel expands.
- Dynamic tensors, whose shape is not known until their operator runs.

This follows `arena_planner.cc` and the `Prepare` functions of LiteRT's kernels.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tflops.base.graph import ABSENT, Op
from tflops.litert.partitions import Step
from tflops.litert.planner import Buffer, peak_bytes, planned_bytes
from tflops.litert.sizes import ByteRange, SizedGraph

# For each of these operators, the inputs whose values decide the shape of its output.
_SHAPE_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("FILL", "SPLIT", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), (0,)),
    **dict.fromkeys(("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), (0,)),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "BROADCAST_TO", "EXPAND_DIMS", "ONE_HOT"), (1,)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "TILE", "TOPK_V2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "RFFT2D"), (1,)),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), (1,)),
    **dict.fromkeys(("REDUCE_ALL", "REDUCE_ANY", "SPARSE_TO_DENSE", "MULTINOMIAL"), (1,)),
    **dict.fromkeys(("SLICE", "SPLIT_V", "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), (1, 2)),
    **dict.fromkeys(("SCATTER_ND", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"), (2,)),
    "SEGMENT_SUM": (0, 1),
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
}
_ALWAYS_DYNAMIC = ("WHERE", "UNIQUE")
# These are dynamic if a tensor in the subgraph that they call is.
_CALLERS = ("WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")
# These run only once, when the model is prepared, if all their inputs are constant.
_FOLDED_WHEN_CONSTANT = frozenset(
    {"BROADCAST_ARGS", "CONCATENATION", "DENSIFY", "DEQUANTIZE", "GATHER", "MUL", "RANGE"}
    | {"REDUCE_PROD", "RESHAPE", "STRIDED_SLICE", "TILE"}
)
# These leave the bytes as they are, so their output can be their input.
_VIEWS = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE", "BITCAST")
# For each operator that can write over an input, how many of its inputs are candidates.
_IN_PLACE_INPUTS = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV"), 2),
    **dict.fromkeys(("SOFTMAX", "DYNAMIC_UPDATE_SLICE", *_VIEWS), 1),
}


class _Outside(NamedTuple):
    """The tensors that are allocated one by one."""

    computed_once: set[int]
    dynamic: set[int]
    maybe_dynamic: set[int]


class InterpreterTensors(NamedTuple):
    in_arena: ByteRange  # with the temporaries of the builtin kernels
    computed_once: int
    dynamic: ByteRange


def interpreter_tensors(
    sized: SizedGraph,
    plan: Sequence[Step],
    temporaries: Sequence[tuple[int, ByteRange]],
    external: Collection[int] = (),
) -> InterpreterTensors:
    """Return the room that the interpreter takes for a subgraph's tensors.

    `temporaries` has what the steps need while they run, each with its position in the plan. The
    `external` tensors are in buffers of the caller's, and take no room here.
    """
    outside = _find_tensors_outside_arena(sized, plan)
    excluded = {*external, *outside.computed_once, *outside.dynamic, ABSENT}
    owners = _find_shared_tensors(sized, plan, excluded)
    tensors = _lifetimes(sized, plan, owners, excluded)

    fewest = [Buffer(size.low, step, step) for step, size in temporaries]
    most = [Buffer(size.high, step, step) for step, size in temporaries]
    pauses = _steps_that_pause_planning(plan, outside)
    planned = _largest_plan(tensors + most, pauses, len(plan))
    dynamic = sum(map(sized.bytes_of, outside.dynamic - owners.keys()))
    return InterpreterTensors(
        in_arena=ByteRange(peak_bytes(tensors + fewest), planned),
        computed_once=sum(map(sized.bytes_of, outside.computed_once)),
        dynamic=ByteRange(dynamic, dynamic + sum(map(sized.bytes_of, outside.maybe_dynamic))),
    )


def _find_tensors_outside_arena(sized: SizedGraph, plan: Sequence[Step]) -> _Outside:
    graph = sized.graph
    found = _Outside(set(), set(), set())

    def is_constant(tensor: int) -> bool:
        return tensor == ABSENT or tensor in found.computed_once or _is_stored(sized, tensor)

    for step in plan:
        if step.is_partition:
            continue
        op = graph.ops[step.ops[0]]
        is_folded = op.type in _FOLDED_WHEN_CONSTANT and all(map(is_constant, op.inputs))
        if is_folded or op.type in ("SHAPE", "RANK"):
            found.computed_once.update(op.outputs)
        elif op.type in _ALWAYS_DYNAMIC or not all(map(is_constant, _shape_inputs(op))):
            # A RESHAPE becomes dynamic only if it cannot share the bytes of its input.
            (found.maybe_dynamic if op.type == "RESHAPE" else found.dynamic).update(op.outputs)
        elif op.type in _CALLERS:
            found.maybe_dynamic.update(op.outputs)
    return found


def _is_stored(sized: SizedGraph, tensor: int) -> bool:
    return sized.graph.tensors[tensor].constant is not None or tensor in sized.graph.stripped


def _shape_inputs(op: Op) -> list[int]:
    positions = _SHAPE_INPUTS.get(op.type, ())
    return [op.inputs[position] for position in positions if position < len(op.inputs)]


def _find_shared_tensors(
    sized: SizedGraph, plan: Sequence[Step], excluded: Collection[int]
) -> dict[int, int]:
    """Find the outputs that reuse an input's bytes. Return the tensor that owns each one's."""
    graph = sized.graph
    readers = Counter([tensor for step in plan for tensor in step.inputs])
    readers.update(graph.outputs)
    graph_inputs, graph_outputs = set(graph.inputs), set(graph.outputs)
    owners: dict[int, int] = {}
    for step in plan:
        op = graph.ops[step.ops[0]]
        if step.is_partition or not op.outputs or op.outputs[0] in graph_outputs:
            continue
        output = op.outputs[0]
        for tensor in op.inputs[: _IN_PLACE_INPUTS.get(op.type, 0)]:
            if tensor in excluded or tensor in graph_inputs or _is_stored(sized, tensor):
                continue
            owner = owners.get(tensor, tensor)
            is_last_reader = readers[tensor] == readers[owner] == 1
            if sized.bytes_of(tensor) == sized.bytes_of(output) and (
                op.type in _VIEWS or is_last_reader
            ):
                owners[output] = owner
                break
    return owners


def _lifetimes(
    sized: SizedGraph, plan: Sequence[Step], owners: Mapping[int, int], excluded: Collection[int]
) -> list[Buffer]:
    """Return a buffer for each tensor in the arena. One that nothing reads is never freed."""
    graph = sized.graph
    end = len(plan)
    first_use = dict.fromkeys(graph.inputs, 0)
    last_use: dict[int, int] = {}
    for position, step in enumerate(plan):
        for tensor in step.outputs:
            first_use.setdefault(tensor, position)
        for tensor in step.inputs:
            last_use[owners.get(tensor, tensor)] = position
    for tensor in (*graph.inputs, *graph.outputs):
        last_use[tensor] = end
    return [
        Buffer(sized.bytes_of(tensor), first, max(first, last_use.get(tensor, end)))
        for tensor, first in first_use.items()
        if tensor not in excluded and tensor not in owners
    ]


def _steps_that_pause_planning(plan: Sequence[Step], outside: _Outside) -> set[int]:
    """Find the steps after which the arena is planned further only when they have run."""
    unknown = outside.dynamic | outside.maybe_dynamic
    if not unknown:
        return set()
    return {position for position, step in enumerate(plan) if not unknown.isdisjoint(step.outputs)}


def _largest_plan(buffers: list[Buffer], pauses: set[int], end: int) -> int:
    """Return the arena's size. LiteRT leaves the order of equal buffers to chance, so try both."""
    forwards = _in_planning_order(buffers, pauses, end)
    backwards = _in_planning_order(buffers[::-1], pauses, end)
    if forwards == backwards:
        return planned_bytes(forwards)
    return max(planned_bytes(forwards), planned_bytes(backwards))


def _in_planning_order(buffers: list[Buffer], pauses: set[int], end: int) -> list[Buffer]:
    """Sort buffers as LiteRT does: those that are always alive first, and then the largest."""
    round_at = [0]
    for position in range(end):
        round_at.append(round_at[-1] + 1 if position in pauses else round_at[-1])

    def priority(buffer: Buffer) -> tuple[int, int, int]:
        if buffer.first_use == 0 and buffer.last_use == end:
            return -1, 0, 0
        return round_at[buffer.first_use], -buffer.size, buffer.first_use

    return sorted(buffers, key=priority)
