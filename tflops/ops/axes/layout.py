"""Operators that give the same elements other axes, or add to an axis."""

from collections.abc import Iterator
from itertools import accumulate
from operator import mul

from tflops.base.graph import Shape, is_known
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.factors import NoRule, Origin, fixed, having, is_scaled, recut, summed
from tflops.ops.axes.site import AxisRule, Site, new_sizes, old_sizes
from tflops.ops.shapes import axis_in, divided


def reshaped(site: Site, axes: Axes, shape: Shape) -> Axes:
    if not (is_known(old_sizes(axes)) and is_known(shape)) or 0 in shape:
        raise NoRule
    keeps_order = _spanning(old_sizes(axes)) == _spanning(shape)
    if len(axes) == len(shape) and (keeps_order or _is_swap(axes, shape)):
        ones = (axis for axis in axes if axis.old == 1)
        others = (axis for axis in (axes if keeps_order else axes[::-1]) if axis.old != 1)
        return tuple([next(ones if size == 1 else others) for size in shape])
    result: list[Axis] = []
    for given, sizes in _groups(axes, shape):
        result += _regrouped(site, given, sizes, is_leading=not result)
    return tuple(result)


def _is_swap(axes: Axes, shape: Shape) -> bool:
    """With one KV head, the converter writes the keys' transpose as a reshape."""
    before, after = _spanning(old_sizes(axes)), _spanning(shape)
    return len(shape) == 4 and len(before) == 2 and before == after[::-1]


def _spanning(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _groups(axes: Axes, shape: Shape) -> Iterator[tuple[Axes, Shape]]:
    """Runs of axes that hold the same elements before and after. An axis of 1 joins the next."""

    def ends(sizes: Shape) -> dict[int, int]:
        products = enumerate(accumulate(sizes, mul), 1)
        return {product: end for end, product in products if sizes[end - 1] != 1}

    before, after = ends(old_sizes(axes)), ends(shape)
    cuts = [(before[product], after[product]) for product in before if product in after][:-1]
    for start, end in zip([(0, 0), *cuts], [*cuts, (len(axes), len(shape))], strict=True):
        yield axes[start[0] : end[0]], shape[start[1] : end[1]]


def _regrouped(site: Site, axes: Axes, sizes: Shape, *, is_leading: bool) -> Axes:
    spanning = [axis for axis in axes if axis.old != 1 or is_scaled(axis.so_far)]
    if len(spanning) == 1 and _spanning(sizes) == [spanning[0].old] and not spanning[0].batch:
        return tuple([fixed_axis(1) if size == 1 else spanning[0] for size in sizes])
    if spanning and all(axis.is_free for axis in spanning):
        waiting = tuple([fixed_axis(1) if size == 1 else Axis(size) for size in sizes])

        def go_back() -> None:
            found = recut([axis.factors for axis in waiting], old_sizes(spanning))
            for axis, factors in zip(spanning, found, strict=True):
                axis.joined(Axis.of(factors))

        site.backwards.append(go_back)
        return waiting
    row = [axis.factors for axis in axes]
    if not any(map(is_scaled, row)):
        if len(_spanning(sizes)) > 2 and any(having(Origin.DENSE, each) for each in row):
            raise site.refusal("makes a map of a dense layer, whose width may or may not follow")
        return tuple(map(fixed_axis, sizes))
    cut = recut(row, sizes, is_leading=is_leading)
    if sum(len(having(Origin.WINDOWS, each)) for each in cut) > sum(
        len(having(Origin.WINDOWS, each)) for each in row
    ):
        site.choose("makes more windows of the same size, and not larger ones")
    return tuple(map(Axis.of, cut))


def reshape(site: Site) -> Axes:
    """Follow the stored output shape. A -1 in the operand does not show which axis scales."""
    result = reshaped(site, site.axes(0), site.out)
    if site.node.has(1) and len(site.node.operand(1).shape) == 1:
        site.set_constant(1, lambda: new_sizes(result))
    else:
        site.options["new_shape"] = lambda: new_sizes(result)
    return result


def squeeze(site: Site) -> Axes:
    x = site.axes(0)
    result = reshaped(site, x, site.out)
    named = {axis_in(at, len(x)) for at in site.node.options.numbers("squeeze_dims")}
    gone = named or {at for at, axis in enumerate(x) if axis.old == 1}
    left = iter(result)
    site.view(0, tuple([fixed_axis(1) if at in gone else next(left) for at in range(len(x))]))
    site.options["squeeze_dims"] = lambda: tuple(sorted(gone))
    return result


def expand_dims(site: Site) -> Axes:
    x = site.axes(0)
    at = axis_in(site.node.integer(1), len(x) + 1)
    return (*x[:at], fixed_axis(1), *x[at:])


def permuted(site: Site, order: Shape) -> Axes:
    x = site.axes(0, len(order))
    return tuple([x[axis_in(at, len(x))] for at in order])


def transpose(site: Site) -> Axes:
    return permuted(site, site.node.ints(1))


def pad(site: Site) -> Axes:
    x = site.axes(0)
    pads = site.node.ints(1, 2 * len(x))
    if len(x) == 4 and not any(pads[:2] + pads[6:]):
        site.see_map(x[1:3])

    def padded(axis: Axis, before: int, after: int) -> Axis:
        if not (before or after):
            return axis
        site.see_map([axis])
        return Axis.of(summed([fixed(before), site.require_no_batch(axis).factors, fixed(after)]))

    return tuple(map(padded, x, pads[::2], pads[1::2]))


def tile(site: Site) -> Axes:
    """An axis of 1 may be tiled by a fixed factor or up to a map's size, so a later use decides."""
    x = site.axes(0)

    def tiled(axis: Axis, times: int) -> Axis:
        if times == 1:
            return axis
        if axis.old == 1 and not axis.is_scaled:
            return Axis(times)
        return Axis.of(fixed(times) + axis.factors)

    result = tuple(map(tiled, x, site.node.ints(1, len(x))))
    site.set_constant(1, lambda: tuple(map(divided, new_sizes(result), new_sizes(x))))
    return result


def broadcast_to(site: Site) -> Axes:
    given = site.axes(0)
    x = (fixed_axis(1),) * (len(site.out) - len(given)) + given
    result = tuple(
        axis if axis.old == size else Axis(size).batched(axis.batch)
        for axis, size in zip(x, site.out, strict=True)
    )
    site.view(0, tuple(new if old.batch else old for old, new in zip(x, result, strict=True)))
    site.set_constant(1, lambda: new_sizes(result))
    return result


def spelt_by(position: int) -> AxisRule:
    """For an operator that makes a tensor of whatever shape an operand spells."""

    def follow(site: Site) -> Axes:
        if not is_known(site.out):
            raise NoRule
        result = tuple(map(Axis, site.out))
        site.set_constant(position, lambda: new_sizes(result))
        return result

    return follow


def counted_range(site: Site) -> Axes:
    (start,), (step,) = site.node.elements(0), site.node.elements(2)
    if not (is_known(site.out) and {type(start), type(step)} <= {int, float}):
        raise NoRule
    length = Axis(site.out[0])
    site.set_constant(1, lambda: (start + step * length.new,))
    return (length,)


def one_hot(site: Site) -> Axes:
    x, depth = site.axes(0), Axis(site.node.integer(1))
    at = axis_in(site.node.options.number("axis"), len(x) + 1)
    site.set_constant(1, lambda: (depth.new,))
    return (*x[:at], depth, *x[at:])


def described(site: Site) -> Axes:
    """SHAPE and its like, whose output does not depend on the sizes."""
    return tuple(map(fixed_axis, site.out))
