"""Dense layers, products and reductions: the operators that sum over an axis."""

from collections.abc import Callable
from math import prod

from tflops.ops.axes.alike import aligned
from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis, joined
from tflops.ops.axes.factors import Factor, NoRule, Origin, having
from tflops.ops.axes.layout import reshaped
from tflops.ops.axes.site import AxisRule, Site, old_sizes
from tflops.ops.node import Node


def dense(site: Site) -> Axes:
    x, (units, inner) = site.axes(0), site.axes(1, 2)
    if not site.node.options.number("keep_num_dims"):
        x = reshaped(site, x, (prod(old_sizes(x)) // (inner.old or 1), inner.old))
    *rows, width = x
    inner.joined(site.require_no_batch(width))
    if not site.node.operand(1).constant:
        return (*rows, units)
    if site.seen.flattens:
        _refuse_a_way_back(site, units.old)
    if width.is_scaled:
        site.seen.flattens.add(width.old)
    if having(Origin.BINS, width.factors):
        raise site.refusal("follows an average pool that may have a fixed window or fixed bins")
    origin = Origin.DENSE if site.seen.flattens else None
    return (*rows, Axis.of((Factor(units.new, units.new, origin),) if units.old > 1 else ()))


def _refuse_a_way_back(site: Site, units: int) -> None:
    """An autoencoder's last layer is as wide as its flatten, and would have grown with it."""
    readers = [each.op.type for each in site.around.readers(site.op.outputs[0])]
    if units in site.seen.flattens and set(readers) != {site.op.type}:
        raise site.refusal("is as wide as an earlier flatten, and may or may not grow with it")


def product(adjoint_a: str, adjoint_b: str) -> AxisRule:
    def follow(site: Site) -> Axes:
        a, b = operands = [site.axes(0), site.axes(1)]
        if batch_of(a) and batch_of(b) and len(site.out) > 2:
            a, b = operands = list(map(_batch_first, operands))
        rows, inner = a[-2:][:: -1 if site.node.options.number(adjoint_a) else 1]
        other, columns = b[-2:][:: -1 if site.node.options.number(adjoint_b) else 1]
        site.require_no_batch(inner).joined(site.require_no_batch(other))
        outer, views = aligned(site, {0: a[:-2], 1: b[:-2]}, broadcasts=True)
        site.views |= {i: view + operands[i][-2:] for i, view in views.items()}
        return (*outer, rows, columns)

    return follow


def attention(query_axis: int, key_axis: int, value_axis: int) -> AxisRule:
    """The rule for fused attention, given each operand's axis that counts positions."""

    def follow(site: Site) -> Axes:
        queries, keys, values = (site.axes(i, 4) for i in range(3))
        mask = site.axes(3)[::-1] if site.node.has(3) else ()
        length = keys[key_axis].joined(values[value_axis])
        for ours, theirs in zip(mask, (length, queries[query_axis]), strict=False):
            if ours.old == theirs.old != 1:
                ours.joined(theirs)
        return queries

    return follow


def _batch_first(axes: Axes) -> Axes:
    """Take a batch out of the matrices, where a converter has dropped its axis."""
    if not (batch := batch_of(axes[-2:])):
        return axes
    *outer, last = axes[:-2] or (fixed_axis(1),)
    return (*outer, last.batched(batch), *(axis.per_sample() for axis in axes[-2:]))


def by_token(site: Site) -> Axes:
    """For a layer that works on the last axis alone, and keeps its size."""
    if site.axes(0)[-1].is_scaled:
        raise NoRule
    return site.axes(0)


def transformed(site: Site) -> Axes:
    """A Fourier transform of the last two axes, whose lengths are constants."""
    *frames, height, width = site.axes(0)
    if height.is_scaled or width.is_scaled:
        raise site.refusal("transforms an axis that would change, at a constant length")
    return (*frames, *map(fixed_axis, site.out[-2:]))


def labelled(terms: Callable[[Node], tuple[list[str], str]]) -> AxisRule:
    """An einsum, given a label for each axis of its inputs and of its output."""

    def follow(site: Site) -> Axes:
        inputs, output = terms(site.node)
        named: dict[str, list[Axis]] = {}
        for i, term in enumerate(inputs):
            for label, axis in zip(term, site.axes(i, len(term)), strict=True):
                named.setdefault(label, []).append(
                    axis if label in output else site.require_no_batch(axis)
                )
        shared = {label: joined(axes) for label, axes in named.items()}
        return tuple([shared[label] for label in output])

    return follow


def reduction(site: Site) -> Axes:
    """Converters drop a batch of 1 by reducing over it, so each sample keeps its own result."""
    x, keeps_rank = list(site.axes(0)), len(site.out) == len(site.axes(0))
    gone = {at % len(x) for at in site.node.ints(1)}
    for at in [at for at in gone if x[at].batch]:
        site.choose("reduces each sample alone")
        batch, x[at] = x[at].batch, x[at].per_sample()
        others = sorted(set(range(len(x))) - gone, key=lambda other: (other < at, other))
        if keeps_rank and x[at].old == 1:
            x[at] = x[at].batched(batch)
            gone.remove(at)
            site.set_constant(1, lambda: tuple(sorted(gone)))
        elif others:
            x[others[0]] = x[others[0]].batched(batch)
            site.view(0, tuple(x))
        else:
            raise site.refusal("would mix the samples of a batch")
    kept = [fixed_axis(1) if at in gone else axis for at, axis in enumerate(x)]
    return tuple([axis for at, axis in enumerate(kept) if keeps_rank or at not in gone])


def recurrent(site: Site) -> list[Axes]:
    """A recurrent layer keeps its steps, and its state has a row for each sample."""
    *steps, width = x = site.axes(0)
    if width.is_scaled:
        raise NoRule
    is_time_major = len(x) == 3 and site.node.options.number("time_major")
    for i, axes in site.all_axes().items():
        if i and len(axes) == 2 and not site.node.operand(i).constant:
            axes[0].joined(x[1 if is_time_major else 0])
    for axis in x[0 if is_time_major else 1 :][:1]:
        site.require_no_batch(axis)
    if any(len(each.shape) != len(x) for each in site.node.outputs):
        raise NoRule
    return [(*steps, fixed_axis(each.shape[-1])) for each in site.node.outputs]


def detection(site: Site) -> list[Axes]:
    """Each box has an anchor, and the outputs have a fixed number of rows."""
    boxes, scores, anchors = site.axes(0, 3), site.axes(1, 3), site.axes(2, 2)
    if boxes[0].is_scaled:
        raise site.refusal("takes one sample only")
    joined([boxes[1], scores[1], anchors[0]])
    return [tuple(map(fixed_axis, each.shape)) for each in site.node.outputs]
