"""Axis rules for operators that sum over an axis: dense layers, products and reductions."""

from collections.abc import Callable
from math import prod

from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis, unify_all
from tflops.ops.axes.broadcasting import align_operands
from tflops.ops.axes.context import AxisContext, AxisRule, old_sizes
from tflops.ops.axes.factors import Factor, NoRule, Origin, with_origin
from tflops.ops.axes.layout import reshaped
from tflops.ops.node import Node


def dense(ctx: AxisContext) -> Axes:
    """The rule for FULLY_CONNECTED. Its weights grow with the input's width, but not its units."""
    x = ctx.axes(0)
    units, inner = ctx.axes(1, 2)
    if not ctx.node.options.number("keep_num_dims"):
        x = reshaped(ctx, x, (prod(old_sizes(x)) // (inner.old or 1), inner.old))
    *rows, width = x
    inner.unify(ctx.require_no_batch(width))
    if not ctx.node.operand(1).constant:
        return (*rows, units)
    if ctx.history.scaled_flatten_widths:
        _refuse_mirrored_flatten(ctx, units.old)
    if width.is_scaled:
        ctx.history.scaled_flatten_widths.add(width.old)
    if with_origin(Origin.BINS, width.factors):
        raise ctx.refusal("follows an average pool that may have a fixed window or fixed bins")
    origin = Origin.DENSE if ctx.history.scaled_flatten_widths else None
    return (*rows, Axis.of((Factor(units.new, units.new, origin),) if units.old > 1 else ()))


def _refuse_mirrored_flatten(ctx: AxisContext, units: int) -> None:
    """Raise if a dense layer may be the one that undoes an earlier flatten.

    In an autoencoder such a layer is as wide as the flatten, and would have grown with it.
    """
    readers = [each.op.type for each in ctx.neighbours.readers(ctx.op.outputs[0])]
    if units in ctx.history.scaled_flatten_widths and set(readers) != {ctx.op.type}:
        raise ctx.refusal("is as wide as an earlier flatten, and may or may not grow with it")


def batch_matmul(adjoint_a: str, adjoint_b: str) -> AxisRule:
    """Return the rule for a matrix product, given the options that transpose its operands."""

    def follow(ctx: AxisContext) -> Axes:
        a = ctx.axes(0)
        b = ctx.axes(1)
        if batch_of(a) and batch_of(b) and len(ctx.output_shape) > 2:
            a = _batch_first(a)
            b = _batch_first(b)
        rows, inner_a = reversed(a[-2:]) if ctx.node.options.number(adjoint_a) else a[-2:]
        inner_b, columns = reversed(b[-2:]) if ctx.node.options.number(adjoint_b) else b[-2:]
        ctx.require_no_batch(inner_a).unify(ctx.require_no_batch(inner_b))
        outer, views = align_operands(ctx, {0: a[:-2], 1: b[:-2]}, broadcasts=True)
        matrices = [a[-2:], b[-2:]]
        ctx.views |= {i: view + matrices[i] for i, view in views.items()}
        return (*outer, rows, columns)

    return follow


def attention(query_axis: int, key_axis: int, value_axis: int) -> AxisRule:
    """Return the rule for fused attention, given each operand's axis that counts positions."""

    def follow(ctx: AxisContext) -> Axes:
        queries, keys, values = (ctx.axes(i, 4) for i in range(3))
        reversed_mask = ctx.axes(3)[::-1] if ctx.node.has(3) else ()
        length = keys[key_axis].unify(values[value_axis])
        for mask_axis, positions in zip(reversed_mask, (length, queries[query_axis]), strict=False):
            if mask_axis.old == positions.old != 1:
                mask_axis.unify(positions)
        return queries

    return follow


def _batch_first(axes: Axes) -> Axes:
    """Move a batch out of the last two axes, where it is if a converter dropped its axis."""
    if not (batch := batch_of(axes[-2:])):
        return axes
    *outer, last = axes[:-2] or (fixed_axis(1),)
    return (*outer, last.batched(batch), *(axis.per_sample() for axis in axes[-2:]))


def along_last_axis(ctx: AxisContext) -> Axes:
    """The rule for a layer that works on the last axis alone, and keeps its size."""
    if ctx.axes(0)[-1].is_scaled:
        raise NoRule
    return ctx.axes(0)


def fourier_transform(ctx: AxisContext) -> Axes:
    """The rule for a Fourier transform of the last two axes, at constant lengths."""
    *frames, height, width = ctx.axes(0)
    if height.is_scaled or width.is_scaled:
        raise ctx.refusal("transforms an axis that would change, at a constant length")
    return (*frames, *map(fixed_axis, ctx.output_shape[-2:]))


def einsum(terms: Callable[[Node], tuple[list[str], str]]) -> AxisRule:
    """Return the rule for an einsum. `terms` gives the labels of its inputs and of its output."""

    def follow(ctx: AxisContext) -> Axes:
        inputs, output = terms(ctx.node)
        named: dict[str, list[Axis]] = {}
        for i, term in enumerate(inputs):
            for label, axis in zip(term, ctx.axes(i, len(term)), strict=True):
                named.setdefault(label, []).append(
                    axis if label in output else ctx.require_no_batch(axis)
                )
        shared = {label: unify_all(axes) for label, axes in named.items()}
        return tuple([shared[label] for label in output])

    return follow


def reduction(ctx: AxisContext) -> Axes:
    """The rule for reductions such as MEAN and SUM.

    Converters drop a batch of 1 by reducing over it. So a reduction over the batch is not taken
    literally, and each sample keeps its own result.
    """
    x = list(ctx.axes(0))
    keeps_rank = len(ctx.output_shape) == len(x)
    reduced = {at % len(x) for at in ctx.node.ints(1)}
    for at in [at for at in reduced if x[at].batch]:
        ctx.record_choice("reduces each sample alone")
        batch = x[at].batch
        x[at] = x[at].per_sample()
        # The axes that could take the batch instead, starting with the one after this.
        others = sorted(set(range(len(x))) - reduced, key=lambda other: (other < at, other))
        if keeps_rank and x[at].old == 1:
            x[at] = x[at].batched(batch)
            reduced.remove(at)
            ctx.set_constant(1, lambda: tuple(sorted(reduced)))
        elif others:
            x[others[0]] = x[others[0]].batched(batch)
            ctx.set_view(0, tuple(x))
        else:
            raise ctx.refusal("would mix the samples of a batch")
    kept = [fixed_axis(1) if at in reduced else axis for at, axis in enumerate(x)]
    return tuple([axis for at, axis in enumerate(kept) if keeps_rank or at not in reduced])


def recurrent(ctx: AxisContext) -> list[Axes]:
    """The rule for a recurrent layer. It keeps its steps, and its state has a row per sample."""
    x = ctx.axes(0)
    *steps, width = x
    if width.is_scaled:
        raise NoRule
    is_time_major = len(x) == 3 and ctx.node.options.number("time_major")
    for i, axes in ctx.all_axes().items():
        if i and len(axes) == 2 and not ctx.node.operand(i).constant:
            axes[0].unify(x[1 if is_time_major else 0])
    time_axis = 0 if is_time_major else 1
    if time_axis < len(x):
        ctx.require_no_batch(x[time_axis])
    if any(len(each.shape) != len(x) for each in ctx.node.outputs):
        raise NoRule
    return [(*steps, fixed_axis(each.shape[-1])) for each in ctx.node.outputs]


def detection(ctx: AxisContext) -> list[Axes]:
    """The rule for detection post-processing: an anchor per box, and outputs of fixed size."""
    boxes = ctx.axes(0, 3)
    scores = ctx.axes(1, 3)
    anchors = ctx.axes(2, 2)
    if boxes[0].is_scaled:
        raise ctx.refusal("takes one sample only")
    unify_all([boxes[1], scores[1], anchors[0]])
    return [tuple(map(fixed_axis, each.shape)) for each in ctx.node.outputs]
