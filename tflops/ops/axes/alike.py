"""Operators whose inputs and output share their axes, and those that need only their shape rule."""

from collections.abc import Mapping

from tflops.base.graph import UNRANKED, is_known
from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis, joined
from tflops.ops.axes.factors import NoRule, is_scaled, scaled, summed
from tflops.ops.axes.site import AxisRule, Site, new_sizes
from tflops.ops.node import Node, require
from tflops.ops.shapes import axis_in
from tflops.ops.symbolic import is_plain


def kept(site: Site) -> Axes:
    """The default for an output that is shaped like the first input."""
    x = site.axes(0)
    for i, other in site.all_axes().items():
        is_weights = i and site.node.operand(i).constant and "float" in site.node.operand(i).dtype
        if is_weights and x and other and other[-1].old == x[-1].old > 1:
            other[-1].joined(site.require_no_batch(x[-1]))
    return x


def elementwise(site: Site) -> Axes:
    """The default for inputs that broadcast."""
    result, views = aligned(site, site.all_axes(), broadcasts=True)
    site.views |= views
    return result


def select(site: Site) -> Axes:
    """A condition of rank 1 picks rows."""
    if len(site.axes(0)) != 1 or len(site.axes(1)) == 1:
        return elementwise(site)
    result, views = aligned(site, {i: site.axes(i) for i in (1, 2)}, broadcasts=True)
    site.views |= views
    site.axes(0)[0].joined(result[0])
    return result


def aligned(
    site: Site, operands: Mapping[int, Axes], *, broadcasts: bool
) -> tuple[Axes, dict[int, Axes]]:
    """Join axes from the right. Also gives the views that bring each batch to the same axis."""
    rank = max(map(len, operands.values()))
    padded = {i: (fixed_axis(1),) * (rank - len(axes)) + axes for i, axes in operands.items()}
    bare = {i: tuple([axis.per_sample() for axis in axes]) for i, axes in padded.items()}
    homes = [(at, i) for i, axes in padded.items() for at, axis in enumerate(axes) if axis.batch]
    home, leader = min(homes, default=(None, 0))
    sharing = {}  # operands that need a batch on that axis, and can do without one of their own
    if home is not None:
        batch = padded[leader][home].batch
        for i, axes in padded.items():
            if batch_of(axes) or axes[home].old > 1 or not broadcasts:
                sharing[i] = bool(batch_of(axes)) or site.node.operand(i).constant
        for i in (i for i, can in sharing.items() if not can):
            padded[i][home].joined(bare[leader][home].batched(batch))
            bare[i] = (*bare[i][:home], bare[leader][home], *bare[i][home + 1 :])
    result = [_one_of(column, broadcasts) for column in zip(*bare.values(), strict=True)]
    if home is None:
        return tuple(result), {}
    is_whole = padded[leader][home].old == result[home].old
    result[home] = padded[leader][home] if is_whole else result[home].batched(batch)
    views = {i: (*bare[i][:home], result[home], *bare[i][home + 1 :]) for i in sharing}
    return tuple(result), views


def _one_of(column: Axes, broadcasts: bool) -> Axis:
    if not broadcasts:
        return joined(column)
    stretched = [axis for axis in column if axis.old == 1]
    grown = [axis for axis in stretched if is_scaled(axis.so_far)]
    others = [axis for axis in column if axis.old != 1]
    require(not (grown and others), "an axis that it broadcasts would no longer be 1")
    return joined(others or grown or sorted(stretched, key=lambda axis: axis.is_free)[:1])


def concatenated(site: Site, operands: Mapping[int, Axes], at: int) -> Axes:
    at = axis_in(at, len(operands[0]))
    if len(set(map(len, operands.values()))) > 1:
        raise NoRule
    parts = {i: axes[at].per_sample() for i, axes in operands.items()}
    # The batch of each is carried on an axis of 1, in the place of the one that is summed.
    rest = {i: _with(axes, at, Axis.of(axes[at].batch)) for i, axes in operands.items()}
    result, views = aligned(site, rest, broadcasts=False)
    for i, view in views.items():
        site.view(i, _with(view, at, parts[i].batched(view[at].batch)))
    total = summed([part.factors for part in parts.values()])
    return _with(result, at, Axis.of(result[at].batch + total))


def concatenation(site: Site, option: str = "axis") -> Axes:
    return concatenated(site, site.all_axes(), site.node.options.number(option))


def pack(site: Site) -> Axes:
    each, views = aligned(site, site.all_axes(), broadcasts=False)
    site.views |= views
    at = axis_in(site.node.options.number("axis"), len(each) + 1)
    return (*each[:at], fixed_axis(len(site.inputs)), *each[at:])


def _with(axes: Axes, at: int, axis: Axis) -> Axes:
    return (*axes[:at], axis, *axes[at + 1 :])


def by_shape_rule(site: Site) -> list[Axes]:
    """For an operator that has no size among its constants or options."""
    if not site.shape_rule:
        raise NoRule
    resized = tuple(
        operand and operand._replace(shape=new_sizes(axes or ()))
        for operand, axes in zip(site.node.inputs, site.inputs, strict=True)
    )
    found = site.shape_rule(Node(resized, site.node.options, site.node.outputs))
    shapes = found if isinstance(found, list) else [found]
    # Only the first input's axes can be recognised again, and only in their own place.
    first = {(at, axis.old, axis.new): axis for at, axis in enumerate(site.axes(0))}
    return [
        tuple(
            first.get((at, old, new)) or Axis.of(scaled(old, new))
            if is_plain(new) and is_known((old,))
            else fixed_axis(old)
            for at, (old, new) in enumerate(zip(output.shape, shape, strict=True))
        )
        for output, shape in zip(site.node.outputs, shapes, strict=False)
        if output.shape != UNRANKED
    ]


def with_fixed_outputs(count: int) -> AxisRule:
    """For an operator whose outputs have a size of their own, if it has no more than `count`."""

    def follow(site: Site) -> list[Axes]:
        if any(axis.batch and axis.is_scaled for each in site.all_axes().values() for axis in each):
            raise site.refusal("takes one sample only")
        if len(site.node.outputs) > count:
            raise NoRule
        return [tuple(map(fixed_axis, each.shape)) for each in site.node.outputs]

    return follow
