"""What kernels ask of the types, ranks and options of their operands."""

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
    count_of,
    refuse_unless,
    require_type,
)

_MOST_JOINED = 10
_MOST_BROADCAST_AXES = 8
_QUANTIZED_FROM = {
    "float32": I8 | I16,
    "int8": I8 | I16 | I32 | U8,
    "int16": I8 | I16 | I32,
    "int32": I8 | I16,
    "uint8": I8,
}


def makes(types: Types) -> Check:
    return lambda k: require_type(k.output(), types, "output")


def takes(position: int, types: Types, role: str) -> Check:
    return lambda k: require_type(k.input(position), types, role)


def reads_as_int32(position: int, role: str) -> Check:
    """For a kernel that reads an input as int32 without checking its type.

    int64 values then work only if their 32-bit halves happen to spell the same numbers.
    """

    def check(k: KernelCall) -> None:
        values = k.values(position) if k.input(position).dtype == "int64" else None
        halves = tuple(half for value in values or () for half in (value, value >> 32))
        if not values or halves[: len(values)] != values:
            require_type(k.input(position), I32, role)

    return check


def one_type(*positions: int) -> Check:
    """The inputs at these positions, or all inputs, must have one type."""

    def check(k: KernelCall) -> None:
        inputs = [k.op.inputs[i] for i in positions if k.has(i)] if positions else k.op.inputs
        types = {k.tensors[i].dtype for i in inputs if i != ABSENT}
        refuse_unless(len(types) < 2, "its inputs differ in type")

    return check


def ranks(least: int = 0, *, most: int) -> Check:
    def check(k: KernelCall) -> None:
        for rank in (len(k.input(0).shape), len(k.output().shape)):
            if not least <= rank <= most:
                raise Refused(f"rank {rank}")

    return check


def broadcasting(k: KernelCall) -> None:
    if (rank := len(k.output().shape)) > _MOST_BROADCAST_AXES:
        refuse_unless(len({each.shape for each in k.all}) == 1, f"it broadcasts at rank {rank}")


def summing(k: KernelCall) -> None:
    is_plain = k.output().dtype == "float32" or (k.op.type, k.output().dtype) == ("ADD", "int32")
    if is_plain and k.input(0).shape == k.input(1).shape:
        ranks(most=7)(k)


def rows_of_a_table(k: KernelCall) -> None:
    refuse_unless(len(k.input(1).shape) > 1, "its table has the wrong rank")


def no_activation(k: KernelCall) -> None:
    refuse_unless(not k.op.options.activation, "a fused activation")


def quantizing(k: KernelCall) -> None:
    given = k.input(0).dtype
    require_type(k.output(), _QUANTIZED_FROM[given], f"output from {given}")


def alpha(k: KernelCall) -> None:
    if k.input(0).dtype == "float32":
        ranks(most=4)(k)
    require_type(k.input(1), F32 if k.input(0).dtype == "float32" else I8, "alpha")


def addends(k: KernelCall) -> None:
    """The reference kernel goes by its output's type alone."""
    require_type(k.output(), F32 | I8 | I16 | I32, "output")
    if k.has_cmsis_nn:
        refuse_unless(len({each.dtype for each in k.all}) == 1, "its tensors differ in type")


def few_inputs(k: KernelCall) -> None:
    refuse_unless(len(k.op.inputs) <= _MOST_JOINED, f"more than {_MOST_JOINED} inputs")


def equal_shapes(k: KernelCall) -> None:
    refuse_unless(len(k.op.inputs) > 1, "fewer than two inputs")
    refuse_unless(len({each.shape for each in k.all}) == 1, "its inputs differ in shape")


def equal_sizes(k: KernelCall) -> None:
    refuse_unless(count_of(k.input(0)) == count_of(k.output()), "its stored shapes differ in size")


def plain_slice(k: KernelCall) -> None:
    """The kernel ignores the ellipsis and new-axis masks, and wants bounds for every axis."""
    rank, ellipsis = len(k.input(0).shape), k.number("ellipsis_mask")
    refuse_unless(not k.number("new_axis_mask"), "a new axis")
    refuse_unless(
        count_of(k.input(1)) == rank, "an ellipsis" if ellipsis else "bounds for only some axes"
    )
    skips_nothing = ellipsis & k.number("begin_mask") & k.number("end_mask") == ellipsis
    refuse_unless(skips_nothing, "an ellipsis")


def positive_axes(k: KernelCall) -> None:
    refuse_unless(min(k.values(1) or (0,)) >= 0, "a negative axis")


def neighbouring_axes(k: KernelCall) -> None:
    refuse_unless(k.values(1) or count_of(k.input(1)) == 1, "its axes must be a constant")
    axes = sorted(axis % (len(k.input(0).shape) or 1) for axis in k.values(1) or ())
    refuse_unless(all(b == a + 1 for a, b in pairwise(axes)), "its axes are not neighbours")


def scalar_value(k: KernelCall) -> None:
    k.input(1, rank=0)


def few_indices(k: KernelCall) -> None:
    refuse_unless(max(k.input(1).shape[-1:], default=6) <= 5, "it indexes more than 5 axes")


def one_alignment(k: KernelCall) -> None:
    is_both = k.number("align_corners") and k.number("half_pixel_centers")
    refuse_unless(not is_both, "both aligned corners and half-pixel centres")


def one_new_row(k: KernelCall) -> None:
    (batch, rows, *rest), made = k.input(0, 4).shape, k.output(4).shape
    refuse_unless(
        rows == 1 and [batch, *rest] == [made[0], *made[2:]], "it takes one row at a time"
    )


def boxes(k: KernelCall) -> None:
    (batch, count, coordinates), (*scored, scores) = k.input(0, 3).shape, k.input(1, 3).shape
    require_type(k.input(1), F32, "scores")
    require_type(k.input(2), F32, "anchors")
    refuse_unless(len(k.op.outputs) == 4, "it must have four outputs")
    refuse_unless(
        batch == 1 and coordinates >= 4 and scored == [1, count], "its boxes have the wrong shape"
    )
    refuse_unless(scores - k.number("num_classes") in (0, 1), "its scores do not match its classes")
    refuse_unless(
        0 < k.op.options.real("nms_iou_threshold") <= 1,
        "its overlap threshold is not above 0 and at most 1",
    )
    keeps_some = k.number("use_regular_nms") or k.number("max_classes_per_detection") > 0
    refuse_unless(keeps_some, "it keeps no class")
