"""Axis rules for operators that rearrange, pad, repeat or generate elements."""

from collections.abc import Iterator
from itertools import accumulate
from operator import mul

from tflops.base.graph import Shape, is_known
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.context import AxisContext, AxisRule, new_sizes, old_sizes
from tflops.ops.axes.factors import (
    Factors,
    NoRule,
    Origin,
    fixed,
    is_scaled,
    regroup,
    sum_of_parts,
    with_origin,
)
from tflops.ops.shapes import axis_in, divided


def reshaped(ctx: AxisContext, axes: Axes, shape: Shape) -> Axes:
    """Return the axes after a reshape to this stored shape."""
    if not (is_known(old_sizes(axes)) and is_known(shape)) or 0 in shape:
        raise NoRule
    keeps_order = _without_ones(old_sizes(axes)) == _without_ones(shape)
    if len(axes) == len(shape) and (keeps_order or _is_transpose(axes, shape)):
        # No axis is merged or split, so the same axes come out in another order.
        ones = (axis for axis in axes if axis.old == 1)
        others = (axis for axis in (axes if keeps_order else axes[::-1]) if axis.old != 1)
        return tuple([next(ones if size == 1 else others) for size in shape])
    result: list[Axis] = []
    for given, sizes in _matching_groups(axes, shape):
        result += _reshape_group(ctx, given, sizes, is_leading=not result)
    return tuple(result)


def _is_transpose(axes: Axes, shape: Shape) -> bool:
    """Whether a reshape to rank 4 only swaps two axes.

    With one KV head, the converter writes the transpose of the keys in this way.
    """
    before = _without_ones(old_sizes(axes))
    after = _without_ones(shape)
    return len(shape) == 4 and len(before) == 2 and before == after[::-1]


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _matching_groups(axes: Axes, shape: Shape) -> Iterator[tuple[Axes, Shape]]:
    """Split a reshape into groups of input axes and output sizes that have the same elements.

    [2, 3, 8] to [6, 2, 4] has the groups [2, 3] to [6], and [8] to [2, 4]. An axis of size 1
    belongs to the next group, or to the last if there is no next.
    """

    def ends_by_product(sizes: Shape) -> dict[int, int]:
        products = enumerate(accumulate(sizes, mul), 1)
        return {product: end for end, product in products if sizes[end - 1] != 1}

    input_ends = ends_by_product(old_sizes(axes))
    output_ends = ends_by_product(shape)
    shared_products = [product for product in input_ends if product in output_ends]
    input_start = output_start = 0
    for product in shared_products[:-1]:
        yield axes[input_start : input_ends[product]], shape[output_start : output_ends[product]]
        input_start = input_ends[product]
        output_start = output_ends[product]
    yield axes[input_start:], shape[output_start:]


def _reshape_group(ctx: AxisContext, axes: Axes, sizes: Shape, *, is_leading: bool) -> Axes:
    """Return the output axes for one group of a reshape."""
    significant = [axis for axis in axes if axis.old != 1 or is_scaled(axis.known_factors)]
    if (
        len(significant) == 1
        and _without_ones(sizes) == [significant[0].old]
        and not significant[0].batch
    ):
        return tuple([fixed_axis(1) if size == 1 else significant[0] for size in sizes])
    if significant and all(axis.is_free for axis in significant):
        # These are a constant's axes. Its later use decides their size, which then flows back.
        unresolved = tuple([fixed_axis(1) if size == 1 else Axis(size) for size in sizes])

        def resolve_inputs() -> None:
            found = regroup([axis.factors for axis in unresolved], old_sizes(significant))
            for axis, factors in zip(significant, found, strict=True):
                axis.unify(Axis.of(factors))

        ctx.backward_steps.append(resolve_inputs)
        return unresolved
    before = [axis.factors for axis in axes]
    if not any(map(is_scaled, before)):
        if len(_without_ones(sizes)) > 2 and any(
            with_origin(Origin.DENSE, each) for each in before
        ):
            raise ctx.refusal("makes a map of a dense layer, whose width may or may not follow")
        return tuple(map(fixed_axis, sizes))
    after = regroup(before, sizes, is_leading=is_leading)
    if _count_window_factors(after) > _count_window_factors(before):
        ctx.record_choice("makes more windows of the same size, and not larger ones")
    return tuple(map(Axis.of, after))


def _count_window_factors(axes: list[Factors]) -> int:
    return sum(len(with_origin(Origin.WINDOWS, factors)) for factors in axes)


def reshape(ctx: AxisContext) -> Axes:
    """The rule for RESHAPE.

    It goes by the stored output shape, because a -1 in the target does not show which axis scales.
    """
    result = reshaped(ctx, ctx.axes(0), ctx.output_shape)
    if ctx.node.has(1) and len(ctx.node.operand(1).shape) == 1:
        ctx.set_constant(1, lambda: new_sizes(result))
    else:
        ctx.new_options["new_shape"] = lambda: new_sizes(result)
    return result


def squeeze(ctx: AxisContext) -> Axes:
    x = ctx.axes(0)
    result = reshaped(ctx, x, ctx.output_shape)
    named = {axis_in(at, len(x)) for at in ctx.node.options.numbers("squeeze_dims")}
    dropped = named or {at for at, axis in enumerate(x) if axis.old == 1}
    left = iter(result)
    ctx.set_view(0, tuple([fixed_axis(1) if at in dropped else next(left) for at in range(len(x))]))
    ctx.new_options["squeeze_dims"] = lambda: tuple(sorted(dropped))
    return result


def expand_dims(ctx: AxisContext) -> Axes:
    x = ctx.axes(0)
    at = axis_in(ctx.node.integer(1), len(x) + 1)
    return (*x[:at], fixed_axis(1), *x[at:])


def permuted(ctx: AxisContext, order: Shape) -> Axes:
    """Return the first input's axes in this order."""
    x = ctx.axes(0, len(order))
    return tuple([x[axis_in(at, len(x))] for at in order])


def transpose(ctx: AxisContext) -> Axes:
    return permuted(ctx, ctx.node.ints(1))


def pad(ctx: AxisContext) -> Axes:
    x = ctx.axes(0)
    pads = ctx.node.ints(1, 2 * len(x))
    if len(x) == 4 and not any(pads[:2] + pads[6:]):  # it pads only the height and the width
        ctx.record_feature_map(x[1:3])

    def padded(axis: Axis, before: int, after: int) -> Axis:
        if not (before or after):
            return axis
        ctx.record_feature_map([axis])
        return Axis.of(
            sum_of_parts([fixed(before), ctx.require_no_batch(axis).factors, fixed(after)])
        )

    return tuple(map(padded, x, pads[::2], pads[1::2]))


def tile(ctx: AxisContext) -> Axes:
    """The rule for TILE.

    An axis of 1 may be tiled by a fixed factor, or up to the size of a feature map. So it is left
    unresolved, and its later use decides.
    """
    x = ctx.axes(0)

    def tiled(axis: Axis, times: int) -> Axis:
        if times == 1:
            return axis
        if axis.old == 1 and not axis.is_scaled:
            return Axis(times)
        return Axis.of(fixed(times) + axis.factors)

    result = tuple(map(tiled, x, ctx.node.ints(1, len(x))))
    ctx.set_constant(1, lambda: tuple(map(divided, new_sizes(result), new_sizes(x))))
    return result


def broadcast_to(ctx: AxisContext) -> Axes:
    given = ctx.axes(0)
    x = (fixed_axis(1),) * (len(ctx.output_shape) - len(given)) + given
    result = tuple(
        axis if axis.old == size else Axis(size).batched(axis.batch)
        for axis, size in zip(x, ctx.output_shape, strict=True)
    )
    ctx.set_view(0, tuple(new if old.batch else old for old, new in zip(x, result, strict=True)))
    ctx.set_constant(1, lambda: new_sizes(result))
    return result


def shape_from_input(position: int) -> AxisRule:
    """Return the rule for an operator, such as FILL, whose input `position` is its shape."""

    def follow(ctx: AxisContext) -> Axes:
        if not is_known(ctx.output_shape):
            raise NoRule
        result = tuple(map(Axis, ctx.output_shape))
        ctx.set_constant(position, lambda: new_sizes(result))
        return result

    return follow


def range_op(ctx: AxisContext) -> Axes:
    """The rule for RANGE. Its later use decides its length, and the limit is set to match."""
    (start,) = ctx.node.elements(0)
    (step,) = ctx.node.elements(2)
    if not (is_known(ctx.output_shape) and {type(start), type(step)} <= {int, float}):
        raise NoRule
    length = Axis(ctx.output_shape[0])
    ctx.set_constant(1, lambda: (start + step * length.new,))
    return (length,)


def one_hot(ctx: AxisContext) -> Axes:
    x = ctx.axes(0)
    depth = Axis(ctx.node.integer(1))
    at = axis_in(ctx.node.options.number("axis"), len(x) + 1)
    ctx.set_constant(1, lambda: (depth.new,))
    return (*x[:at], depth, *x[at:])


def fixed_output(ctx: AxisContext) -> Axes:
    """The rule for operators such as SHAPE, whose output's shape does not depend on sizes."""
    return tuple(map(fixed_axis, ctx.output_shape))
