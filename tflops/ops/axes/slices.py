"""Slices, splits and gathers, whose constants say where a part lies only at the stored size."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from tflops.base.graph import is_known
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.factors import Factors, NoRule, Origin, fixed, having, piece, scaled
from tflops.ops.axes.site import AxisRule, Site
from tflops.ops.node import Node
from tflops.ops.shapes import Index, axis_in, divided, slice_index, strided_index
from tflops.ops.symbolic import is_plain

_CROP = "crops an axis by plain bounds, which may mean a fixed length or fixed margins"
_PICKS = "picks from an axis by constant indices, as an unrolled loop does"


def _cut(site: Site, axis: Axis, part: slice) -> Axis:
    kept = range(axis.old)[part]
    if len(kept) == axis.old:
        return axis
    sample = axis.per_sample()
    cut = _scaled_cut(site, sample, part) if sample.is_scaled else Axis(len(kept))
    return cut.batched(axis.batch)


def _scaled_cut(site: Site, axis: Axis, part: slice) -> Axis:
    kept = range(axis.old)[part]
    start, stop, length = kept.start, kept.stop, len(kept)
    if kept.step == 1 and length and (found := piece(axis.factors, start, stop)) is not None:
        return Axis.of(found)
    if kept.step > 1 and start < kept.step and length == len(range(start, axis.old, kept.step)):
        return Axis.of(scaled(length, len(range(start, axis.new, kept.step))))
    if part.stop is None or not 0 <= part.stop <= axis.old:
        return Axis.of(scaled(length, len(range(axis.new)[part])))
    if (start, length) == (0, 1):
        return fixed_axis(1)
    if kept.step != 1:
        raise site.refusal(_CROP)
    with_margins = scaled(length, axis.new - (axis.old - length))
    if (start == 0 or stop == axis.old) and 2 * length != axis.old and _is_rolled(site):
        return Axis.of(fixed(length) if 2 * length < axis.old else with_margins)
    earlier = {size for (size,) in site.seen.sizes.get((length,), ())}
    is_trim = max(start, axis.old - stop) <= 1 or having(Origin.TRANSPOSED, axis.factors)

    def guess() -> Factors:
        fits = axis.new - axis.old + length in earlier if earlier else is_trim
        if not fits or length == 1:
            raise site.refusal(_CROP)
        site.choose("keeps its margins, and not its length")
        return with_margins

    return Axis(length, guess)


def _is_rolled(site: Site) -> bool:
    """Whether the slice is joined at once to the other piece of its input."""
    for reader in site.around.readers(site.op.outputs[0])[:1]:
        if reader.op.type == "CONCATENATION" and len(reader.op.inputs) == 2:
            pieces = [site.around.writer(each) for each in reader.op.inputs]
            cut = all(each and each.op.inputs[:1] == site.op.inputs[:1] for each in pieces)
            return cut and reader.node().output.shape == site.node.shape(0)
    return False


def _indexed(site: Site, index: Index) -> tuple[Axes, list[Axis | None]]:
    """The output's axes, and for each entry of the index the input's axis that it is about."""
    x = iter(site.axes(0))
    if not (is_known(site.node.operand(0).shape) and _is_plain(index)):
        raise NoRule
    sources = [None if entry is None else next(x) for entry in index]
    result = []
    for entry, axis in zip(index, sources, strict=True):
        if axis is None:
            result.append(fixed_axis(1))
        elif isinstance(entry, slice):
            result.append(_cut(site, axis, entry))
        else:
            site.require_no_batch(axis)
            if entry and entry > 0 and piece(axis.factors, entry, entry + 1) != ():
                raise site.refusal(_PICKS)
    return tuple(result), sources


def _is_plain(index: Index) -> bool:
    ends = [(each.start, each.stop) if isinstance(each, slice) else (each,) for each in index]
    return all(end is None or is_plain(end) for each in ends for end in each)


def _moved(part: slice, whole: Axis, kept: Axis) -> range:
    """A slice's range at the new size. Its start may move, because that decides no cost."""
    stored = range(whole.old)[part]
    span = max(0, (kept.new - 1) * abs(stored.step) + 1)
    start = max(0, min(stored.start if stored.step > 0 else 0, whole.new - span))
    return range(start, start + span, abs(stored.step))


def plain_slice(site: Site) -> Axes:
    index = slice_index(site.node)
    result, _ = _indexed(site, index)
    parts = [each for each in index if isinstance(each, slice)]
    site.set_constant(
        1, lambda: tuple(each.start for each in map(_moved, parts, site.axes(0), result))
    )
    site.set_constant(2, lambda: tuple(axis.new for axis in result))
    return result


def strided_slice(site: Site) -> Axes:
    """Follow a strided slice, and write it again with plain bounds for every axis."""
    if site.node.options.number("offset"):
        raise NoRule
    index = strided_index(site.node)
    result, sources = _indexed(site, index)

    def spans() -> list[range]:
        kept, found = iter(result), []
        for entry, axis in zip(index, sources, strict=True):
            if axis is None or entry is None:
                found.append(range(next(kept).old))
            elif isinstance(entry, slice):
                found.append(_moved(entry, axis, next(kept)))
            else:
                found.append(range(at := min(entry % axis.old, axis.new - 1), at + 1))
        return found

    def mask(kind: type) -> Callable[[], int]:
        return lambda: sum(isinstance(entry, kind) << i for i, entry in enumerate(index))

    site.set_constant(1, lambda: tuple(span.start for span in spans()))
    site.set_constant(2, lambda: tuple(span.stop for span in spans()))
    site.set_constant(3, lambda: tuple(span.step for span in spans()))
    site.options |= dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask"), lambda: 0)
    site.options |= {"new_axis_mask": mask(type(None)), "shrink_axis_mask": mask(int)}
    return result


def _split(site: Site, data: int, at: int, rest: int | None) -> list[Axes]:
    """`rest` is the part that takes what the others leave, if there is one."""
    x = site.axes(data)
    at = axis_in(at, len(x))
    sizes = [each.shape[at] for each in site.node.outputs]
    whole, bounds = x[at].per_sample(), pairwise([0, *accumulate(sizes)])
    pieces = [piece(whole.factors, start, stop) for start, stop in bounds]
    if None not in pieces:
        parts = [each or () for each in pieces]
    elif rest is not None:
        growth = whole.new - whole.old
        parts = [scaled(size, size + growth * (i == rest)) for i, size in enumerate(sizes)]
    elif data and sizes[0] > 1:
        site.choose("keeps the number of its parts, and not their length")
        parts = [scaled(sizes[0], divided(whole.new, len(sizes)))] * len(sizes)
    else:
        raise site.refusal("splits an axis into parts whose number or length may be fixed")
    return [(*x[:at], Axis.of(x[at].batch + part), *x[at + 1 :]) for part in parts]


def split(site: Site) -> list[Axes]:
    return _split(site, 1, site.node.integer(0), None)


def split_v(site: Site) -> list[Axes]:
    stated, at = site.node.ints(1), site.node.integer(2)
    parts = _split(site, 0, at, stated.index(-1) if -1 in stated else None)
    site.set_constant(1, lambda: tuple(part[at].new for part in parts))
    return parts


def unpack(site: Site) -> list[Axes]:
    x = site.axes(0)
    at = axis_in(site.node.options.number("axis"), len(x))
    if x[at].is_scaled:
        raise site.refusal("unrolls an axis that would change")
    return [(*x[:at], *x[at + 1 :])] * len(site.node.outputs)


def _looked_up(site: Site, indices: int, axes: Sequence[Axis]) -> None:
    """Refuse constant indices into a scaled axis, unless they pick only its first entry."""
    operand = site.node.operand(indices)
    is_first = operand.value is not None and not any(operand.value)
    for axis in axes:
        if operand.constant and axis.is_scaled and (axis.batch or not is_first):
            raise site.refusal(_PICKS)


def gather(axis_of: Callable[[Node], int]) -> AxisRule:
    def follow(site: Site) -> Axes:
        table, indices = site.axes(0), site.axes(1)
        at, shared = axis_in(axis_of(site.node), len(table)), site.node.options.number("batch_dims")
        for ours, theirs in zip(table, indices[:shared], strict=False):
            ours.joined(theirs)
        _looked_up(site, 1, [table[at]])
        return (*table[:at], *indices[shared:], *table[at + 1 :])

    return follow


def gather_nd(site: Site) -> Axes:
    table, (*outer, depth) = site.axes(0), site.axes(1)
    if depth.is_scaled:
        raise NoRule
    _looked_up(site, 1, table[: depth.old])
    return (*outer, *table[depth.old :])


def embedding(site: Site) -> Axes:
    _looked_up(site, 0, site.axes(1)[:1])
    return (*site.axes(0), *site.axes(1)[1:])


def updated(site: Site) -> Axes:
    """An update that spans an axis goes on spanning it."""
    whole, update = site.axes(0), site.axes(1)
    for ours, theirs in zip(whole, update, strict=False):
        if theirs.is_scaled and ours.old == theirs.old:
            ours.joined(theirs)
        elif theirs.is_scaled and site.node.operand(0).constant:
            raise site.refusal("writes into a constant whose size may or may not follow")
    return whole


def caches(site: Site) -> list[Axes]:
    """Each output is the input at its position, with some rows written."""
    return [site.axes(i) for i in range(len(site.node.outputs))]
