"""Axis rules for operators whose inputs and output share their axes, such as ADD.

It also has two general rules: `by_shape_rule` and `with_fixed_outputs`.
"""

from collections.abc import Mapping

from tflops.base.graph import UNRANKED, is_known
from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis, unify_all
from tflops.ops.axes.context import AxisContext, AxisRule, new_sizes
from tflops.ops.axes.factors import NoRule, is_scaled, scaled, sum_of_parts
from tflops.ops.node import Node, require
from tflops.ops.shapes import axis_in
from tflops.ops.symbolic import is_plain


def same_as_input(ctx: AxisContext) -> Axes:
    """The default rule for an output that has the shape of the first input.

    Float constants with one value per channel, such as a norm's scale, grow with the channels.
    """
    x = ctx.axes(0)
    for i, other in ctx.all_axes().items():
        is_weights = i and ctx.node.operand(i).constant and "float" in ctx.node.operand(i).dtype
        if is_weights and x and other and other[-1].old == x[-1].old > 1:
            other[-1].unify(ctx.require_no_batch(x[-1]))
    return x


def elementwise(ctx: AxisContext) -> Axes:
    """The default rule for inputs that broadcast."""
    result, views = align_operands(ctx, ctx.all_axes(), broadcasts=True)
    ctx.views |= views
    return result


def select(ctx: AxisContext) -> Axes:
    """The rule for SELECT, whose condition picks whole rows if it has rank 1."""
    if len(ctx.axes(0)) != 1 or len(ctx.axes(1)) == 1:
        return elementwise(ctx)
    result, views = align_operands(ctx, {i: ctx.axes(i) for i in (1, 2)}, broadcasts=True)
    ctx.views |= views
    ctx.axes(0)[0].unify(result[0])
    return result


def align_operands(
    ctx: AxisContext, operands: Mapping[int, Axes], *, broadcasts: bool
) -> tuple[Axes, dict[int, Axes]]:
    """Line the operands' axes up from the right, as numpy does, and unify them.

    Return the output's axes, and the views that some operands must be read in. Views are needed
    because a converter may put a batch of 1 on a different axis in each operand. At a larger
    batch, all must have it on the same axis.
    """
    rank = max(map(len, operands.values()))
    padded = {i: (fixed_axis(1),) * (rank - len(axes)) + axes for i, axes in operands.items()}
    unbatched = {i: tuple(map(Axis.per_sample, axes)) for i, axes in padded.items()}

    def output_axes() -> list[Axis]:
        columns = zip(*unbatched.values(), strict=True)
        return [_output_axis(column, broadcasts) for column in columns]

    batches = [(at, i) for i, axes in padded.items() for at, axis in enumerate(axes) if axis.batch]
    if not batches:
        return tuple(output_axes()), {}

    # The output gets its batch on the outermost axis on which any operand has it.
    at, leader = min(batches)
    batch_axis = padded[leader][at]
    batch = batch_axis.batch
    need_batch = [
        i for i, axes in padded.items() if batch_of(axes) or axes[at].old > 1 or not broadcasts
    ]
    # A constant can be shared by all samples. Any other operand without a batch has to grow.
    must_grow = [i for i in need_batch if not (batch_of(padded[i]) or ctx.node.operand(i).constant)]
    for i in must_grow:
        padded[i][at].unify(unbatched[leader][at].batched(batch))
        unbatched[i] = _replace_axis(unbatched[i], at, unbatched[leader][at])

    result = output_axes()
    result[at] = batch_axis if batch_axis.old == result[at].old else result[at].batched(batch)
    views = {i: _replace_axis(unbatched[i], at, result[at]) for i in need_batch}
    return tuple(result), views


def _output_axis(column: Axes, broadcasts: bool) -> Axis:
    """Return the output's axis, given the axis that each operand has in that position."""
    if not broadcasts:
        return unify_all(column)
    ones = [axis for axis in column if axis.old == 1]
    scaled_ones = [axis for axis in ones if is_scaled(axis.known_factors)]
    others = [axis for axis in column if axis.old != 1]
    require(not (scaled_ones and others), "an axis that it broadcasts would no longer be 1")
    return unify_all(others or scaled_ones or sorted(ones, key=lambda axis: axis.is_free)[:1])


def concatenate_axes(ctx: AxisContext, operands: Mapping[int, Axes], at: int) -> Axes:
    """Return the axes of the operands' concatenation along axis `at`."""
    at = axis_in(at, len(operands[0]))
    if len(set(map(len, operands.values()))) > 1:
        raise NoRule
    parts = {i: axes[at].per_sample() for i, axes in operands.items()}
    # To align the other axes, replace the concatenated one by an axis that has only its batch.
    rest = {i: _replace_axis(axes, at, Axis.of(axes[at].batch)) for i, axes in operands.items()}
    result, views = align_operands(ctx, rest, broadcasts=False)
    for i, view in views.items():
        ctx.set_view(i, _replace_axis(view, at, parts[i].batched(view[at].batch)))
    total = sum_of_parts([part.factors for part in parts.values()])
    return _replace_axis(result, at, Axis.of(result[at].batch + total))


def concatenation(ctx: AxisContext, option: str = "axis") -> Axes:
    return concatenate_axes(ctx, ctx.all_axes(), ctx.node.options.number(option))


def pack(ctx: AxisContext) -> Axes:
    each, views = align_operands(ctx, ctx.all_axes(), broadcasts=False)
    ctx.views |= views
    at = axis_in(ctx.node.options.number("axis"), len(each) + 1)
    return (*each[:at], fixed_axis(len(ctx.inputs)), *each[at:])


def _replace_axis(axes: Axes, at: int, axis: Axis) -> Axes:
    return (*axes[:at], axis, *axes[at + 1 :])


def by_shape_rule(ctx: AxisContext) -> list[Axes]:
    """The rule for an operator that has no size among its constants or options.

    It simply applies the operator's shape rule to the new input shapes.
    """
    if not ctx.shape_rule:
        raise NoRule
    resized = tuple(
        operand and operand._replace(shape=new_sizes(axes or ()))
        for operand, axes in zip(ctx.node.inputs, ctx.inputs, strict=True)
    )
    found = ctx.shape_rule(Node(resized, ctx.node.options, ctx.node.outputs))
    shapes = found if isinstance(found, list) else [found]
    # Only the first input's axes can be recognised again, and only in their own place.
    first = {(at, axis.old, axis.new): axis for at, axis in enumerate(ctx.axes(0))}

    def output_axis(at: int, old: int, new: int) -> Axis:
        if not (is_plain(new) and is_known((old,))):
            return fixed_axis(old)
        return first.get((at, old, new)) or Axis.of(scaled(old, new))

    outputs = []
    for output, shape in zip(ctx.node.outputs, shapes, strict=False):
        if output.shape != UNRANKED:
            sizes = enumerate(zip(output.shape, shape, strict=True))
            outputs.append(tuple(output_axis(at, old, new) for at, (old, new) in sizes))
    return outputs


def with_fixed_outputs(count: int) -> AxisRule:
    """Return the rule for an operator with up to `count` outputs that never change size."""

    def follow(ctx: AxisContext) -> list[Axes]:
        if any(axis.batch and axis.is_scaled for each in ctx.all_axes().values() for axis in each):
            raise ctx.refusal("takes one sample only")
        if len(ctx.node.outputs) > count:
            raise NoRule
        return [tuple(map(fixed_axis, each.shape)) for each in ctx.node.outputs]

    return follow
