"""Axis rules for slices, splits and gathers.

Their constants give positions at the stored size only. On an axis of 10, `x[1:9]` may mean "8
elements" or "all but the borders", and these differ at any other size. The rules look for evidence
of which was meant, and refuse if there is none.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from tflops.base.graph import is_known
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.context import AxisContext, AxisRule
from tflops.ops.axes.factors import (
    Factors,
    NoRule,
    Origin,
    fixed,
    scaled,
    slice_factors,
    with_origin,
)
from tflops.ops.node import Node
from tflops.ops.shapes import Index, axis_in, divided, slice_index, strided_index
from tflops.ops.symbolic import is_plain

_AMBIGUOUS_CROP = "crops an axis by plain bounds, which may mean a fixed length or fixed margins"
_CONSTANT_INDICES = "picks from an axis by constant indices, as an unrolled loop does"


def _slice_axis(ctx: AxisContext, axis: Axis, part: slice) -> Axis:
    """Return the axis that is left after a slice. The slice applies to each sample."""
    kept = range(axis.old)[part]
    if len(kept) == axis.old:
        return axis
    sample = axis.per_sample()
    cut = _slice_scaled_axis(ctx, sample, part) if sample.is_scaled else Axis(len(kept))
    return cut.batched(axis.batch)


def _slice_scaled_axis(ctx: AxisContext, axis: Axis, part: slice) -> Axis:
    """Return what is left of a scaled axis, by the first interpretation that fits the slice."""
    kept = range(axis.old)[part]
    start = kept.start
    stop = kept.stop
    length = len(kept)
    # It takes whole parts of a concatenation or of a merged axis.
    if (
        kept.step == 1
        and length
        and (found := slice_factors(axis.factors, start, stop)) is not None
    ):
        return Axis.of(found)
    # It takes every nth element, as in x[1::2].
    if kept.step > 1 and start < kept.step and length == len(range(start, axis.old, kept.step)):
        return Axis.of(scaled(length, len(range(start, axis.new, kept.step))))
    # Its end does not depend on the stored size, as in x[1:] or x[:-1].
    if part.stop is None or not 0 <= part.stop <= axis.old:
        return Axis.of(scaled(length, len(range(axis.new)[part])))
    # It takes the first element, such as a class token.
    if (start, length) == (0, 1):
        return fixed_axis(1)
    if kept.step != 1:
        raise ctx.refusal(_AMBIGUOUS_CROP)

    with_margins = scaled(length, axis.new - (axis.old - length))
    # Of the two pieces of a roll, the shorter is the shift, which is fixed.
    if (start == 0 or stop == axis.old) and 2 * length != axis.old and _is_part_of_a_roll(ctx):
        return Axis.of(fixed(length) if 2 * length < axis.old else with_margins)

    # It is a crop, so its later use decides. Failing that, it keeps its margins if it then matches
    # an earlier feature map. With none to match, it must only trim borders.
    earlier = {size for (size,) in ctx.history.sizes.get((length,), ())}
    is_trim = max(start, axis.old - stop) <= 1 or with_origin(Origin.TRANSPOSED, axis.factors)

    def guess() -> Factors:
        fits = axis.new - axis.old + length in earlier if earlier else is_trim
        if not fits or length == 1:
            raise ctx.refusal(_AMBIGUOUS_CROP)
        ctx.record_choice("keeps its margins, and not its length")
        return with_margins

    return Axis(length, guess)


def _is_part_of_a_roll(ctx: AxisContext) -> bool:
    """Whether the slice is concatenated at once with the rest of its input, as in `roll`."""
    for reader in ctx.neighbours.readers(ctx.op.outputs[0])[:1]:
        if reader.op.type == "CONCATENATION" and len(reader.op.inputs) == 2:
            pieces = [ctx.neighbours.writer(each) for each in reader.op.inputs]
            have_same_input = all(
                each and each.op.inputs[:1] == ctx.op.inputs[:1] for each in pieces
            )
            return have_same_input and reader.node().output.shape == ctx.node.shape(0)
    return False


def _apply_index(ctx: AxisContext, index: Index) -> tuple[Axes, list[Axis | None]]:
    """Return the output's axes, and the input axis that each entry of the index applies to."""
    x = iter(ctx.axes(0))
    if not (is_known(ctx.node.operand(0).shape) and _is_plain(index)):
        raise NoRule
    sources = [None if entry is None else next(x) for entry in index]
    result = []
    for entry, axis in zip(index, sources, strict=True):
        if axis is None:
            result.append(fixed_axis(1))
        elif isinstance(entry, slice):
            result.append(_slice_axis(ctx, axis, entry))
        else:
            ctx.require_no_batch(axis)
            if entry and entry > 0 and slice_factors(axis.factors, entry, entry + 1) != ():
                raise ctx.refusal(_CONSTANT_INDICES)
    return tuple(result), sources


def _is_plain(index: Index) -> bool:
    """Whether all bounds of an index are known numbers."""
    ends = [(each.start, each.stop) if isinstance(each, slice) else (each,) for each in index]
    return all(end is None or is_plain(end) for each in ends for end in each)


def _new_range(part: slice, whole: Axis, kept: Axis) -> range:
    """Return a slice's range at the new size. Its start may move, as no cost depends on it."""
    stored = range(whole.old)[part]
    span = max(0, (kept.new - 1) * abs(stored.step) + 1)
    start = max(0, min(stored.start if stored.step > 0 else 0, whole.new - span))
    return range(start, start + span, abs(stored.step))


def plain_slice(ctx: AxisContext) -> Axes:
    """The rule for SLICE."""
    index = slice_index(ctx.node)
    result, _ = _apply_index(ctx, index)
    parts = [each for each in index if isinstance(each, slice)]
    ctx.set_constant(
        1, lambda: tuple(each.start for each in map(_new_range, parts, ctx.axes(0), result))
    )
    ctx.set_constant(2, lambda: tuple(axis.new for axis in result))
    return result


def strided_slice(ctx: AxisContext) -> Axes:
    """The rule for STRIDED_SLICE. It rewrites the slice with explicit bounds for every axis."""
    if ctx.node.options.number("offset"):
        raise NoRule
    index = strided_index(ctx.node)
    result, sources = _apply_index(ctx, index)

    def spans() -> list[range]:
        kept = iter(result)
        found = []
        for entry, axis in zip(index, sources, strict=True):
            if axis is None or entry is None:
                found.append(range(next(kept).old))
            elif isinstance(entry, slice):
                found.append(_new_range(entry, axis, next(kept)))
            else:
                at = min(entry % axis.old, axis.new - 1)
                found.append(range(at, at + 1))
        return found

    def mask(kind: type) -> Callable[[], int]:
        return lambda: sum(1 << i for i, entry in enumerate(index) if isinstance(entry, kind))

    ctx.set_constant(1, lambda: tuple(span.start for span in spans()))
    ctx.set_constant(2, lambda: tuple(span.stop for span in spans()))
    ctx.set_constant(3, lambda: tuple(span.step for span in spans()))
    ctx.new_options |= dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask"), lambda: 0)
    ctx.new_options |= {"new_axis_mask": mask(type(None)), "shrink_axis_mask": mask(int)}
    return result


def _split(ctx: AxisContext, data: int, at: int, rest: int | None) -> list[Axes]:
    """Return the axes of the parts when input `data` is split along axis `at`.

    `rest` is the part that takes what the others leave, if there is one.
    """
    x = ctx.axes(data)
    at = axis_in(at, len(x))
    sizes = [each.shape[at] for each in ctx.node.outputs]
    whole = x[at].per_sample()
    bounds = pairwise([0, *accumulate(sizes)])
    pieces = [slice_factors(whole.factors, start, stop) for start, stop in bounds]
    if None not in pieces:
        parts = [each or () for each in pieces]
    elif rest is not None:
        growth = whole.new - whole.old
        parts = [scaled(size, size + growth if i == rest else size) for i, size in enumerate(sizes)]
    elif data == 1 and sizes[0] > 1:  # it is a SPLIT, whose parts are all equal
        ctx.record_choice("keeps the number of its parts, and not their length")
        parts = [scaled(sizes[0], divided(whole.new, len(sizes)))] * len(sizes)
    else:
        raise ctx.refusal("splits an axis into parts whose number or length may be fixed")
    return [(*x[:at], Axis.of(x[at].batch + part), *x[at + 1 :]) for part in parts]


def split(ctx: AxisContext) -> list[Axes]:
    return _split(ctx, 1, ctx.node.integer(0), None)


def split_v(ctx: AxisContext) -> list[Axes]:
    stated = ctx.node.ints(1)
    at = ctx.node.integer(2)
    parts = _split(ctx, 0, at, stated.index(-1) if -1 in stated else None)
    ctx.set_constant(1, lambda: tuple(part[at].new for part in parts))
    return parts


def unpack(ctx: AxisContext) -> list[Axes]:
    x = ctx.axes(0)
    at = axis_in(ctx.node.options.number("axis"), len(x))
    if x[at].is_scaled:
        raise ctx.refusal("unrolls an axis that would change")
    return [(*x[:at], *x[at + 1 :])] * len(ctx.node.outputs)


def _check_lookup(ctx: AxisContext, indices: int, axes: Sequence[Axis]) -> None:
    """Refuse constant indices into a scaled axis, unless they pick only its first entry."""
    operand = ctx.node.operand(indices)
    is_first = operand.value is not None and not any(operand.value)
    for axis in axes:
        if operand.constant and axis.is_scaled and (axis.batch or not is_first):
            raise ctx.refusal(_CONSTANT_INDICES)


def gather(axis_of: Callable[[Node], int]) -> AxisRule:
    """Return the rule for a gather. `axis_of` gives the axis that it picks from."""

    def follow(ctx: AxisContext) -> Axes:
        table = ctx.axes(0)
        indices = ctx.axes(1)
        at = axis_in(axis_of(ctx.node), len(table))
        batch_dims = ctx.node.options.number("batch_dims")
        for table_axis, index_axis in zip(table, indices[:batch_dims], strict=False):
            table_axis.unify(index_axis)
        _check_lookup(ctx, 1, [table[at]])
        return (*table[:at], *indices[batch_dims:], *table[at + 1 :])

    return follow


def gather_nd(ctx: AxisContext) -> Axes:
    table = ctx.axes(0)
    *outer, depth = ctx.axes(1)
    if depth.is_scaled:
        raise NoRule
    _check_lookup(ctx, 1, table[: depth.old])
    return (*outer, *table[depth.old :])


def embedding(ctx: AxisContext) -> Axes:
    _check_lookup(ctx, 0, ctx.axes(1)[:1])
    return (*ctx.axes(0), *ctx.axes(1)[1:])


def update_slice(ctx: AxisContext) -> Axes:
    """The rule for DYNAMIC_UPDATE_SLICE. An update that spans an axis goes on spanning it."""
    whole = ctx.axes(0)
    update = ctx.axes(1)
    for axis, update_axis in zip(whole, update, strict=False):
        if update_axis.is_scaled and axis.old == update_axis.old:
            axis.unify(update_axis)
        elif update_axis.is_scaled and ctx.node.operand(0).constant:
            raise ctx.refusal("writes into a constant whose size may or may not follow")
    return whole


def cache_update(ctx: AxisContext) -> list[Axes]:
    """The rule for a KV cache update. Each output has the axes of the input at its position."""
    return [ctx.axes(i) for i in range(len(ctx.node.outputs))]
