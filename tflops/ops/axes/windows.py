"""Axis rules for operators on feature maps: convolutions, pools and resizes.

A convolution's kernel never changes size. A pool's window does only if the pool is global.
"""

from fractions import Fraction
from math import prod

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.context import AxisContext, AxisRule, History, new_sizes, old_sizes
from tflops.ops.axes.factors import (
    Factor,
    Factors,
    NoRule,
    Origin,
    fixed,
    regroup,
    scaled,
    with_origin,
)
from tflops.ops.node import Node
from tflops.ops.shapes import STEP_OPTIONS, window_count

_MAX_ADAPTIVE_BINS = 7  # the largest output size of the usual adaptive pools
_WINDOW_OPTIONS = ("filter_height", "filter_width")
_LONGEST_DILATED_LAYER = 16  # operators between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND
_MAX_DENOMINATOR = 4  # of a scale factor that a network's author is likely to have written


def _slide_window(ctx: AxisContext, axis: Axis, window: int, options: tuple[str, str]) -> Axis:
    """Return the output axis of a sliding window. `options` names its stride and dilation."""
    padding = ctx.node.options.text("padding")
    stride = ctx.node.options.number(options[0])
    dilation = ctx.node.options.number(options[1], 1)
    if stride == 1 and (window == 1 or padding == "SAME"):
        return axis if window == 1 else ctx.require_no_batch(axis)
    new_input = ctx.require_no_batch(axis).new
    old = window_count(axis.old, window, stride, dilation, padding)
    new = window_count(new_input, window, stride, dilation, padding)
    # The converter also writes SAME for explicit, equal pads. With an even kernel, those round
    # the output size down where SAME rounds it up, so the two can differ at the new size.
    reach = (window - 1) * dilation + 1
    pads = (old - 1) * stride + reach - axis.old
    may_be_explicit = padding == "SAME" and reach % 2 == 0 and pads > 0 and pads % 2 == 0
    if may_be_explicit and (axis.new + pads - reach) // stride + 1 != new:
        raise ctx.refusal_of_this_size(
            f"has an even kernel, so the file does not say how it rounds a size of {axis.new}"
        )
    return Axis.of(scaled(old, new))


def convolution(window: slice, channels: int | None, filters: int) -> AxisRule:
    """Return the rule for a convolution.

    The arguments say which axes of the weights are the kernel, the input channels and the output
    channels. If `channels` is None, the number of input channels cannot change.
    """

    def follow(ctx: AxisContext) -> Axes:
        batch, *x, depth = ctx.axes(0, len(ctx.output_shape))
        weights = ctx.axes(1, len(ctx.output_shape))
        ctx.record_feature_map(x)
        if channels is not None and depth.old == weights[channels].old:
            weights[channels].unify(ctx.require_no_batch(depth))
        elif depth.is_scaled:
            raise ctx.refusal("works on groups of channels, whose number would change")
        kernel = old_sizes(weights[window])
        spatial = zip(x, kernel, STEP_OPTIONS[-len(x) :], strict=False)
        result = [_slide_window(ctx, axis, size, options) for axis, size, options in spatial]
        for axis, size, out in zip(x, kernel, result, strict=True):
            if size == axis.old > out.old == 1 and axis.is_scaled:
                ctx.record_choice(
                    "keeps its kernel, which covers the stored map, and is no dense layer"
                )
        ctx.record_feature_map(result)
        return (batch, *result, fixed_axis(weights[filters].old))

    return follow


def _pool_window(node: Node) -> Shape:
    return tuple(map(node.options.number, _WINDOW_OPTIONS))


def _pool_key(node: Node, *, averages: bool) -> Shape:
    """Return a key that is equal for pools of the same type, window and strides."""
    strides = (node.options.number(stride) for stride, _ in STEP_OPTIONS[1:])
    return (averages, *_pool_window(node), *strides)


def _covers_whole_axis(node: Node) -> list[bool]:
    """Return, for the height and the width, whether the window is the whole axis."""
    sizes = zip(_pool_window(node), node.shape(0, 4)[1:], node.output.shape[1:], strict=False)
    return [window == size and out == 1 for window, size, out in sizes]


def _repeats_a_window(node: Node, history: History, *, averages: bool) -> bool:
    """Whether an equal, earlier pool was not global, so that this one's window is fixed too.

    It also records this pool for the later ones.
    """
    kind = _pool_key(node, averages=averages)
    is_repeated = kind in history.windows
    if node.output.shape[1:3] != (1, 1):
        history.windows.add(kind)
    return is_repeated


def pool(ctx: AxisContext, *, averages: bool = False) -> list[Axes]:
    """The rule for a 2D pool."""
    batch, *x, depth = ctx.axes(0, 4)
    is_repeated = _repeats_a_window(ctx.node, ctx.history, averages=averages)

    def pooled(axis: Axis, name: str, options: tuple[str, str], covers: bool) -> Axis:
        if covers and ctx.require_no_batch(axis).is_scaled:
            if not is_repeated:
                ctx.record_choice("stays a global pool")
                ctx.new_options |= dict.fromkeys((name, options[0]), lambda: axis.new)
                return fixed_axis(1)
            ctx.record_choice("keeps its window, like the equal pool before it, and is not global")
        window = ctx.node.options.number(name)
        out = _slide_window(ctx, axis, window, options)
        # An adaptive average pool is exported as a few windows that tile the axis exactly.
        tiles = window > 1 and window * out.old == axis.old and out.old <= _MAX_ADAPTIVE_BINS
        if averages and tiles and not is_repeated and axis.is_scaled:
            return Axis.of((Factor(out.old, out.new, Origin.BINS),))
        return out

    ctx.record_feature_map(x)
    result = list(map(pooled, x, _WINDOW_OPTIONS, STEP_OPTIONS[1:], _covers_whole_axis(ctx.node)))
    ctx.record_feature_map(result)
    return [(batch, *result, depth)] * len(ctx.node.outputs)


def transposed_convolution(data: int, shape_input: int | None, filters: int) -> AxisRule:
    """Return the rule for a transposed convolution.

    `data` and `shape_input` are the positions of the inputs with its data and its output's shape.
    `filters` is the axis of the weights that counts the output's channels.
    """

    def follow(ctx: AxisContext) -> Axes:
        batch, *x, depth = ctx.axes(data, len(ctx.output_shape))
        weights = ctx.axes(1, len(ctx.output_shape))
        weights[-1].unify(ctx.require_no_batch(depth))
        ctx.record_feature_map(x)

        def output_axis(axis: Axis, old: int, options: tuple[str, str]) -> Axis:
            stride = ctx.node.options.number(options[0])
            new = old + stride * (ctx.require_no_batch(axis).new - axis.old)
            return Axis(old, lambda: scaled(old, new, Origin.TRANSPOSED))

        sizes = map(output_axis, x, ctx.output_shape[1:], STEP_OPTIONS[-len(x) :])
        result = (batch, *sizes, fixed_axis(weights[filters].old))
        if shape_input is not None:
            ctx.set_constant(shape_input, lambda: new_sizes(result))
        return result

    return follow


def space_to_batch(ctx: AxisContext) -> Axes:
    """The rule for the SPACE_TO_BATCH_ND that starts a dilated convolution.

    It pads each axis to a multiple of the block size, and the matching BATCH_TO_SPACE_ND crops that
    much off again. Both amounts depend on the size, so both are worked out here.
    """
    block = ctx.node.ints(1)
    batch, *x = ctx.axes(0)
    pads = list(ctx.node.ints(2, 2 * len(block)))
    ahead = ctx.downstream(_LONGEST_DILATED_LAYER)
    inverse = next((each for each in ahead if each.op.type.endswith("BATCH_TO_SPACE_ND")), None)
    if inverse is None:
        raise NoRule
    crops = list(inverse.node().ints(2, len(pads)))
    ctx.record_feature_map(x[: len(block)])
    for at, step in enumerate(block):
        before = 2 * at
        after = before + 1
        pads[after] -= crops[after]
        crops[after] = -(ctx.require_no_batch(x[at]).new + pads[before] + pads[after]) % step
        pads[after] += crops[after]
        size = (x[at].new + pads[before] + pads[after]) // step
        x[at] = Axis.of(scaled(ctx.output_shape[1 + at], size))
    ctx.history.crops[inverse.op.outputs[0]] = tuple(crops)
    ctx.set_constant(2, lambda: tuple(pads))
    return (Axis.of(fixed(prod(block)) + batch.factors), *x)


def batch_to_space(ctx: AxisContext) -> Axes:
    block = ctx.node.ints(1)
    blocks, *x = ctx.axes(0)
    crops = ctx.history.crops.pop(ctx.op.outputs[0], ctx.node.ints(2, 2 * len(block)))
    for at, step in enumerate(block):
        size = ctx.require_no_batch(x[at]).new * step - sum(crops[2 * at : 2 * at + 2])
        x[at] = Axis.of(scaled(ctx.output_shape[1 + at], size))
    ctx.set_constant(2, lambda: crops)
    return (Axis.of(regroup([blocks.factors], (prod(block), ctx.output_shape[0]))[1]), *x)


def resize(ctx: AxisContext) -> Axes:
    """The rule for an image resize.

    The file stores only the output size. That may be meant as the size of another feature map, as a
    multiple of the input, or as a fixed size. So the output's axes are left unresolved, with a
    guess.
    """
    batch, *x, depth = ctx.axes(0, 4)
    target = ctx.output_shape[1:3]
    if min(target) < 1:
        raise NoRule
    if any(with_origin(Origin.BINS, ctx.require_no_batch(axis).factors) for axis in x):
        raise ctx.refusal("follows an average pool that may have a fixed window or fixed bins")
    before = new_sizes(x)
    ctx.record_feature_map(x)
    guessed = _guess_resize(ctx, old_sizes(x), before, target)

    def side(at: int) -> Axis:
        def guess() -> Factors:
            if isinstance(guessed, TflopsError):
                raise guessed
            size, choice = guessed
            if choice:
                ctx.record_choice(choice)
            return scaled(target[at], size[at])

        return Axis(target[at], guess)

    sides = side(0), side(1)
    ctx.set_constant(1, lambda: new_sizes(sides))
    return (batch, *sides, depth)


def _guess_resize(
    ctx: AxisContext, old: Shape, new: Shape, target: Shape
) -> tuple[Shape, str] | TflopsError:
    """Return a resize's new output size, and the words for any choice that was made.

    If the size is too uncertain, return the error instead. It is raised only if no later operator
    resolves the size. `old` and `new` are the input's sizes, and `target` is the stored output's.
    """
    earlier_maps = set(ctx.history.sizes.get(target, ()))
    ratios = list(map(Fraction, target, old))
    is_multiple = all(ratio.denominator == 1 for ratio in ratios)
    multiple = tuple(int(size * ratio) for size, ratio in zip(new, ratios, strict=True))
    if earlier_maps and old == new == (1, 1):
        is_multiple = False  # it spreads the result of a global pool
    if is_multiple and old != new and not ctx.history.has_layers:
        return ctx.refusal("may bring the input to a fixed size, or enlarge it by a factor")
    if len(candidates := earlier_maps | ({multiple} if is_multiple else set())) > 1:
        sizes = " or ".join("x".join(map(str, each)) for each in sorted(candidates))
        return ctx.refusal_of_this_size(f"may resize to {sizes}")
    if earlier_maps or old == new:
        return (earlier_maps.pop() if earlier_maps else target), ""
    if is_multiple:
        return multiple, "enlarges by a factor, and not to a fixed size"
    is_simple = all(
        ratio.denominator <= _MAX_DENOMINATOR or ratio.numerator == 1 for ratio in ratios
    )
    if is_simple or not ctx.node.operand(1).constant:
        return ctx.refusal("may resize to a fixed size, or by a fraction")
    return target, "resizes to a fixed size, and not by a fraction"
