"""A resize stores only its output size. That may be another map's, a multiple, or a fixed one."""

from fractions import Fraction

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape
from tflops.ops.axes.axis import Axes, Axis
from tflops.ops.axes.factors import Factors, NoRule, Origin, having, scaled
from tflops.ops.axes.site import Site, new_sizes, old_sizes

_SIMPLE = 4  # the largest denominator of a fraction that an author is likely to have written


def resize(site: Site) -> Axes:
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
