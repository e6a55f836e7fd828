"""Operators on maps: convolutions, pools and resizes.

Kernels never grow, but a pool over a whole axis stays one.
"""

from fractions import Fraction
from math import prod

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.factors import Factor, Factors, NoRule, Origin, fixed, having, recut, scaled
from tflops.ops.axes.site import AxisRule, Seen, Site, new_sizes, old_sizes
from tflops.ops.node import Node
from tflops.ops.shapes import STEP_OPTIONS, window_count

_FEW_BINS = 7  # the most that the usual adaptive pools have
_WINDOW_OPTIONS = ("filter_height", "filter_width")
_LONGEST_DILATED_LAYER = 16  # operators between SPACE_TO_BATCH_ND and its way back
_SIMPLE = 4  # the largest denominator of a fraction that an author is likely to have written


def _slid(site: Site, axis: Axis, window: int, options: tuple[str, str]) -> Axis:
    number, padding = site.node.options.number, site.node.options.text("padding")
    stride, dilation = number(options[0]), number(options[1], 1)
    if stride == 1 and (window == 1 or padding == "SAME"):
        return axis if window == 1 else site.require_no_batch(axis)
    old, new = (
        window_count(size, window, stride, dilation, padding)
        for size in (axis.old, site.require_no_batch(axis).new)
    )
    # The converter writes SAME for equal pads too, and with an even kernel those round down.
    reach = (window - 1) * dilation + 1
    pads = (old - 1) * stride + reach - axis.old
    may_be_explicit = padding == "SAME" and reach % 2 == 0 and pads > 0 and pads % 2 == 0
    if may_be_explicit and (axis.new + pads - reach) // stride + 1 != new:
        raise site.refusal_of_this_size(
            f"has an even kernel, so the file does not say how it rounds a size of {axis.new}"
        )
    return Axis.of(scaled(old, new))


def convolution(window: slice, channels: int | None, filters: int) -> AxisRule:
    """The rule for a convolution, given the weights' axes. With no `channels`, those are fixed."""

    def follow(site: Site) -> Axes:
        batch, *x, depth = site.axes(0, len(site.out))
        weights = site.axes(1, len(site.out))
        site.see_map(x)
        if channels is not None and depth.old == weights[channels].old:
            weights[channels].joined(site.require_no_batch(depth))
        elif depth.is_scaled:
            raise site.refusal("works on groups of channels, whose number would change")
        taps = old_sizes(weights[window])
        result = list(map(_slid, [site] * len(x), x, taps, STEP_OPTIONS[-len(x) :]))
        for axis, size, out in zip(x, taps, result, strict=True):
            if size == axis.old > out.old == 1 and axis.is_scaled:
                site.choose("keeps its kernel, which covers the stored map, and is no dense layer")
        site.see_map(result)
        return (batch, *result, fixed_axis(weights[filters].old))

    return follow


def _pool_window(node: Node) -> Shape:
    return tuple(map(node.options.number, _WINDOW_OPTIONS))


def _kind_of_pool(node: Node, *, averages: bool) -> Shape:
    strides = (node.options.number(stride) for stride, _ in STEP_OPTIONS[1:])
    return (averages, *_pool_window(node), *strides)


def _covered(node: Node) -> list[bool]:
    """For the height and the width, whether the window is the whole axis."""
    sizes = zip(_pool_window(node), node.shape(0, 4)[1:], node.output.shape[1:], strict=False)
    return [window == size and out == 1 for window, size, out in sizes]


def _repeats_a_window(node: Node, seen: Seen, *, averages: bool) -> bool:
    """Whether an equal pool has shown that this one's window is fixed."""
    kind = _kind_of_pool(node, averages=averages)
    is_repeated = kind in seen.windows
    if node.output.shape[1:3] != (1, 1):
        seen.windows.add(kind)
    return is_repeated


def pool(site: Site, *, averages: bool = False) -> list[Axes]:
    batch, *x, depth = site.axes(0, 4)
    is_repeated = _repeats_a_window(site.node, site.seen, averages=averages)

    def pooled(axis: Axis, name: str, options: tuple[str, str], covers: bool) -> Axis:
        if covers and site.require_no_batch(axis).is_scaled:
            if not is_repeated:
                site.choose("stays a global pool")
                site.options |= dict.fromkeys((name, options[0]), lambda: axis.new)
                return fixed_axis(1)
            site.choose("keeps its window, like the equal pool before it, and is not global")
        out = _slid(site, axis, window := site.node.options.number(name), options)
        tiles = window > 1 and window * out.old == axis.old and out.old <= _FEW_BINS
        if averages and tiles and not is_repeated and axis.is_scaled:
            return Axis.of((Factor(out.old, out.new, Origin.BINS),))
        return out

    site.see_map(x)
    result = list(map(pooled, x, _WINDOW_OPTIONS, STEP_OPTIONS[1:], _covered(site.node)))
    site.see_map(result)
    return [(batch, *result, depth)] * len(site.node.outputs)


def transposed(data: int, spelt: int | None, filters: int) -> AxisRule:
    """The rule for a transposed convolution.

    `data` and `spelt` are the inputs with its data and its output's shape. `filters` is the
    weights' axis that counts the output's channels.
    """

    def follow(site: Site) -> Axes:
        batch, *x, depth = site.axes(data, len(site.out))
        weights = site.axes(1, len(site.out))
        weights[-1].joined(site.require_no_batch(depth))
        site.see_map(x)

        def grown(axis: Axis, old: int, options: tuple[str, str]) -> Axis:
            new = old + site.node.options.number(options[0]) * (
                site.require_no_batch(axis).new - axis.old
            )
            return Axis(old, lambda: scaled(old, new, Origin.TRANSPOSED))

        sizes = map(grown, x, site.out[1:], STEP_OPTIONS[-len(x) :])
        result = (batch, *sizes, fixed_axis(weights[filters].old))
        if spelt is not None:
            site.set_constant(spelt, lambda: new_sizes(result))
        return result

    return follow


def space_to_batch(site: Site) -> Axes:
    """A dilated layer pads to a multiple of its block, and crops as much on the way back."""
    block = site.node.ints(1)
    batch, *x = site.axes(0)
    pads = list(site.node.ints(2, 2 * len(block)))
    ahead = site.downstream(_LONGEST_DILATED_LAYER)
    back = next((each for each in ahead if each.op.type.endswith("BATCH_TO_SPACE_ND")), None)
    if back is None:
        raise NoRule
    crops = list(back.node().ints(2, len(pads)))
    site.see_map(x[: len(block)])
    for at, step in enumerate(block):
        before, after = 2 * at, 2 * at + 1
        pads[after] -= crops[after]
        crops[after] = -(site.require_no_batch(x[at]).new + pads[before] + pads[after]) % step
        pads[after] += crops[after]
        size = (x[at].new + pads[before] + pads[after]) // step
        x[at] = Axis.of(scaled(site.out[1 + at], size))
    site.seen.crops[back.op.outputs[0]] = tuple(crops)
    site.set_constant(2, lambda: tuple(pads))
    return (Axis.of(fixed(prod(block)) + batch.factors), *x)


def batch_to_space(site: Site) -> Axes:
    block = site.node.ints(1)
    blocks, *x = site.axes(0)
    crops = site.seen.crops.pop(site.op.outputs[0], site.node.ints(2, 2 * len(block)))
    for at, step in enumerate(block):
        size = site.require_no_batch(x[at]).new * step - sum(crops[2 * at : 2 * at + 2])
        x[at] = Axis.of(scaled(site.out[1 + at], size))
    site.set_constant(2, lambda: crops)
    return (Axis.of(recut([blocks.factors], (prod(block), site.out[0]))[1]), *x)


def resize(site: Site) -> Axes:
    """It stores only its output size, which may be another map's, a multiple, or a fixed one."""
    batch, *x, depth = site.axes(0, 4)
    target = site.out[1:3]
    if min(target) < 1:
        raise NoRule
    if any(having(Origin.BINS, site.require_no_batch(axis).factors) for axis in x):
        raise site.refusal("follows an average pool that may have a fixed window or fixed bins")
    before = new_sizes(x)
    site.see_map(x)
    reading = _reading(site, old_sizes(x), before, target)

    def side(at: int) -> Axis:
        def guess() -> Factors:
            if isinstance(reading, TflopsError):
                raise reading
            if reading[1]:
                site.choose(reading[1])
            return scaled(target[at], reading[0][at])

        return Axis(target[at], guess)

    sides = side(0), side(1)
    site.set_constant(1, lambda: new_sizes(sides))
    return (batch, *sides, depth)


def _reading(site: Site, old: Shape, new: Shape, target: Shape) -> tuple[Shape, str] | TflopsError:
    """The new size if no later join decides it, with words for any choice; or the refusal."""
    maps = set(site.seen.sizes.get(target, ()))
    ratios = list(map(Fraction, target, old))
    is_whole = all(ratio.denominator == 1 for ratio in ratios)
    multiple = tuple(int(size * ratio) for size, ratio in zip(new, ratios, strict=True))
    if maps and old == new == (1, 1):
        is_whole = False  # it spreads the result of a global pool
    if is_whole and old != new and not site.seen.has_layers:
        return site.refusal("may bring the input to a fixed size, or enlarge it by a factor")
    if len(readings := maps | ({multiple} if is_whole else set())) > 1:
        sizes = " or ".join("x".join(map(str, each)) for each in sorted(readings))
        return site.refusal_of_this_size(f"may resize to {sizes}")
    if maps or old == new:
        return (maps.pop() if maps else target), ""
    if is_whole:
        return multiple, "enlarges by a factor, and not to a fixed size"
    is_simple = all(ratio.denominator <= _SIMPLE or ratio.numerator == 1 for ratio in ratios)
    if is_simple or not site.node.operand(1).constant:
        return site.refusal("may resize to a fixed size, or by a fraction")
    return target, "resizes to a fixed size, and not by a fraction"
