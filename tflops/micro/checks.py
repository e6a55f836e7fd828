"""The requirements that kernels have on the types, ranks and options of their operands.

Each function is a `Check`, or returns one. A check takes a `KernelCall`, and raises `Refused` if
the kernel would not run it. The table in `kernels.py` lists the checks of each kernel. The
requirements on quantization are in `scales.py`.
"""

from itertools import pairwise

from tflops.base.graph import ABSENT
from tflops.micro.kernel import (
    F32,
    I8,
    I16,
    I32,
    U8,
    Check,
    KernelCall,
    Refused,
    Types,
    element_count,
    refuse_unless,
    require_type,
)

_MAX_CONCATENATION_INPUTS = 10
_MAX_BROADCAST_RANK = 8
_QUANTIZE_OUTPUT_TYPES = {
    "float32": I8 | I16,
    "int8": I8 | I16 | I32 | U8,
    "int16": I8 | I16 | I32,
    "int32": I8 | I16,
    "uint8": I8,
}


def output_type(types: Types) -> Check:
    """Return a check that the first output has one of these types."""
    return lambda call: require_type(call.output(), types, "output")


def input_type(position: int, types: Types, role: str) -> Check:
    """Return a check that an input has one of these types. `role` names it in the refusal."""
    return lambda call: require_type(call.input(position), types, role)


def reads_as_int32(position: int, role: str) -> Check:
    """Return a check for a kernel that reads an input as int32 without looking at its type.

    An int64 constant then works only if its 32-bit halves happen to give the same numbers. For
    example, the int64 values [1, 0] are read as [1, 0], but [1, 2] are also read as [1, 0].
    """

    def check(call: KernelCall) -> None:
        values = call.values(position) if call.input(position).dtype == "int64" else None
        halves: list[int] = []
        for value in values or ():
            halves += [value, value >> 32]
        if not values or tuple(halves[: len(values)]) != values:
            require_type(call.input(position), I32, role)

    return check


def same_type(*positions: int) -> Check:
    """Return a check that the inputs at these positions, or else all inputs, have one type."""

    def check(call: KernelCall) -> None:
        inputs = (
            [call.op.inputs[i] for i in positions if call.has(i)] if positions else call.op.inputs
        )
        types = {call.tensors[i].dtype for i in inputs if i != ABSENT}
        refuse_unless(len(types) < 2, "its inputs differ in type")

    return check


def rank_between(least: int = 0, *, most: int) -> Check:
    """Return a check on the ranks of the first input and the first output."""

    def check(call: KernelCall) -> None:
        for rank in (len(call.input(0).shape), len(call.output().shape)):
            if not least <= rank <= most:
                raise Refused(f"rank {rank}")

    return check


def broadcast_rank(call: KernelCall) -> None:
    """Refuse operands that need broadcasting at a higher rank than the kernels support."""
    if (rank := len(call.output().shape)) > _MAX_BROADCAST_RANK:
        refuse_unless(
            len({each.shape for each in call.operands}) == 1, f"it broadcasts at rank {rank}"
        )


def sum_rank(call: KernelCall) -> None:
    """Limit the rank of an unquantized ADD or SUB whose inputs have the same shape."""
    is_unquantized = call.output().dtype == "float32" or (call.op.type, call.output().dtype) == (
        "ADD",
        "int32",
    )
    if is_unquantized and call.input(0).shape == call.input(1).shape:
        rank_between(most=7)(call)


def table_rank(call: KernelCall) -> None:
    refuse_unless(len(call.input(1).shape) > 1, "its table has the wrong rank")


def no_activation(call: KernelCall) -> None:
    refuse_unless(not call.op.options.activation, "a fused activation")


def quantize_types(call: KernelCall) -> None:
    given = call.input(0).dtype
    require_type(call.output(), _QUANTIZE_OUTPUT_TYPES[given], f"output from {given}")


def prelu_alpha(call: KernelCall) -> None:
    if call.input(0).dtype == "float32":
        rank_between(most=4)(call)
    require_type(call.input(1), F32 if call.input(0).dtype == "float32" else I8, "alpha")


def add_types(call: KernelCall) -> None:
    """Check the types of an ADD. The reference kernel looks only at its output's type."""
    require_type(call.output(), F32 | I8 | I16 | I32, "output")
    if call.has_cmsis_nn:
        refuse_unless(
            len({each.dtype for each in call.operands}) == 1, "its tensors differ in type"
        )


def concatenation_input_count(call: KernelCall) -> None:
    refuse_unless(
        len(call.op.inputs) <= _MAX_CONCATENATION_INPUTS,
        f"more than {_MAX_CONCATENATION_INPUTS} inputs",
    )


def equal_shapes(call: KernelCall) -> None:
    refuse_unless(len(call.op.inputs) > 1, "fewer than two inputs")
    refuse_unless(len({each.shape for each in call.operands}) == 1, "its inputs differ in shape")


def equal_sizes(call: KernelCall) -> None:
    refuse_unless(
        element_count(call.input(0)) == element_count(call.output()),
        "its stored shapes differ in size",
    )


def slice_masks(call: KernelCall) -> None:
    """Check a STRIDED_SLICE, whose kernel ignores the ellipsis mask and the new-axis mask.

    The kernel also needs bounds for every axis.
    """
    rank = len(call.input(0).shape)
    ellipsis = call.number("ellipsis_mask")
    refuse_unless(not call.number("new_axis_mask"), "a new axis")
    refuse_unless(
        element_count(call.input(1)) == rank,
        "an ellipsis" if ellipsis else "bounds for only some axes",
    )
    skips_nothing = ellipsis & call.number("begin_mask") & call.number("end_mask") == ellipsis
    refuse_unless(skips_nothing, "an ellipsis")


def positive_axes(call: KernelCall) -> None:
    refuse_unless(min(call.values(1) or (0,)) >= 0, "a negative axis")


def adjacent_axes(call: KernelCall) -> None:
    refuse_unless(
        call.values(1) or element_count(call.input(1)) == 1, "its axes must be a constant"
    )
    axes = sorted(axis % (len(call.input(0).shape) or 1) for axis in call.values(1) or ())
    refuse_unless(all(b == a + 1 for a, b in pairwise(axes)), "its axes are not neighbours")


def scalar_value(call: KernelCall) -> None:
    call.input(1, rank=0)


def gather_nd_index_depth(call: KernelCall) -> None:
    refuse_unless(max(call.input(1).shape[-1:], default=6) <= 5, "it indexes more than 5 axes")


def resize_alignment(call: KernelCall) -> None:
    is_both = call.number("align_corners") and call.number("half_pixel_centers")
    refuse_unless(not is_both, "both aligned corners and half-pixel centres")


def circular_buffer_shapes(call: KernelCall) -> None:
    batch, rows, *rest = call.input(0, 4).shape
    out_shape = call.output(4).shape
    refuse_unless(
        rows == 1 and [batch, *rest] == [out_shape[0], *out_shape[2:]], "it takes one row at a time"
    )


def detection_operands(call: KernelCall) -> None:
    """Check the boxes, scores, anchors and options of TFLite_Detection_PostProcess."""
    batch, count, coordinates = call.input(0, 3).shape
    *scored_boxes, scores = call.input(1, 3).shape
    require_type(call.input(1), F32, "scores")
    require_type(call.input(2), F32, "anchors")
    refuse_unless(len(call.op.outputs) == 4, "it must have four outputs")
    refuse_unless(
        batch == 1 and coordinates >= 4 and scored_boxes == [1, count],
        "its boxes have the wrong shape",
    )
    refuse_unless(
        scores - call.number("num_classes") in (0, 1), "its scores do not match its classes"
    )
    refuse_unless(
        0 < call.op.options.real("nms_iou_threshold") <= 1,
        "its overlap threshold is not above 0 and at most 1",
    )
    keeps_some = call.number("use_regular_nms") or call.number("max_classes_per_detection") > 0
    refuse_unless(keeps_some, "it keeps no class")
