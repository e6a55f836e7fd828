"""Which axes of an operator's tensors are one and the same, so that they grow together."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from math import prod
from typing import NamedTuple

from tflops.graph import ABSENT, Op, Shape, Subgraph
from tflops.ops.elementwise import select_shape
from tflops.ops.rule import Rule
from tflops.ops.shapes import broadcast_inputs, same

SHAPE_OPERANDS = {"RESHAPE": 1, "BROADCAST_TO": 1, "FILL": 0}  # the input that spells the output


class Axis(NamedTuple):
    tensor: int
    axis: int


class Links(NamedTuple):
    pairs: Sequence[tuple[Axis, Axis]] = ()
    # Axes that the operator can take at any size, though no other follows them.
    free: Sequence[Axis] = ()


class Site(NamedTuple):
    """An operator in its subgraph."""

    graph: Subgraph
    op: Op

    def shape(self, tensor: int) -> Shape:
        return self.graph.tensors[tensor].shape

    def axes(self, tensor: int) -> list[Axis]:
        return [Axis(tensor, axis) for axis in range(len(self.shape(tensor)))]

    def size(self, axis: Axis) -> int:
        return self.shape(axis.tensor)[axis.axis]

    def value(self, position: int) -> tuple[int, ...]:
        stored = self.graph.tensors[self.op.inputs[position]].constant
        if not stored or stored.value is None:
            raise LookupError
        return tuple(map(int, stored.value))

    def alike(self, a: Iterable[Axis], b: Iterable[Axis]) -> list[tuple[Axis, Axis]]:
        """Pair axes in order, except where their sizes differ, as in a broadcast."""
        return [(x, y) for x, y in zip(a, b, strict=False) if self.size(x) == self.size(y)]


def links_of(site: Site, rule: Rule) -> Links:
    """No links for an operator that is not known here, or whose operands are not as expected."""
    find = _BY_TYPE.get(site.op.type, _elementwise if rule.shape in _ELEMENTWISE else None)
    try:
        return find(site) if find else Links()
    except (LookupError, ValueError, ArithmeticError):
        return Links()


def _elementwise(site: Site, count: int | None = None) -> Links:
    out = site.axes(site.op.outputs[0])[::-1]
    inputs = [i for i in site.op.inputs[:count] if i != ABSENT]
    pairs = [pair for i in inputs for pair in site.alike(site.axes(i)[::-1], out)]
    return Links(pairs, free=out if site.op.type == "BROADCAST_TO" else ())


def _reshape(site: Site) -> Links:
    """An axis survives if it has the same size, and the same number of elements before it."""

    def by_place(tensor: int) -> dict[tuple[int, int], Axis]:
        shape = site.shape(tensor)
        return {(prod(shape[: each.axis]), site.size(each)): each for each in site.axes(tensor)}

    before, after = by_place(site.op.inputs[0]), by_place(site.op.outputs[0])
    return Links([(before[place], after[place]) for place in before.keys() & after.keys()])


def _transpose(site: Site) -> Links:
    before, after = site.axes(site.op.inputs[0]), site.axes(site.op.outputs[0])
    return Links(site.alike([before[axis] for axis in site.value(1)], after))


def _product(site: Site) -> Links:
    (*batch_a, rows, inner_a), (*batch_b, inner_b, columns) = map(site.axes, site.op.inputs)
    if site.op.options.number("adj_x"):
        rows, inner_a = inner_a, rows
    if site.op.options.number("adj_y"):
        inner_b, columns = columns, inner_b
    *batch, out_rows, out_columns = site.axes(site.op.outputs[0])
    pairs = site.alike([rows, columns, inner_a], [out_rows, out_columns, inner_b])
    return Links(
        pairs + site.alike(batch_a[::-1], batch[::-1]) + site.alike(batch_b[::-1], batch[::-1])
    )


def _dense(site: Site) -> Links:
    x, weights, out = map(site.axes, (*site.op.inputs[:2], site.op.outputs[0]))
    rows = [each for each in x[:-1] if site.size(each) != 1]
    out_rows = [each for each in out[:-1] if site.size(each) != 1]
    pairs = site.alike(rows, out_rows) if len(rows) == len(out_rows) else []
    return Links(pairs + site.alike([x[-1], out[-1]], weights[::-1]))


def _parts(site: Site, whole: int, parts: Sequence[int]) -> Links:
    """A tensor and its parts, or a tensor and what it is padded or cut to."""
    axes = site.axes(whole)
    pairs = [pair for part in parts for pair in site.alike(site.axes(part), axes)]
    is_fixed = site.op.type not in ("CONCATENATION", "SLICE")
    return Links(
        pairs, () if is_fixed else [each for i in (whole, *parts) for each in site.axes(i)]
    )


def _reduction(site: Site) -> Links:
    x, out = site.axes(site.op.inputs[0]), site.axes(site.op.outputs[0])
    reduced = {x[axis] for axis in site.value(1)}
    kept = x if len(x) == len(out) else [each for each in x if each not in reduced]
    return Links(site.alike(kept, out), list(reduced))


def _gather(site: Site) -> Links:
    table, indices, out = map(site.axes, (*site.op.inputs, site.op.outputs[0]))
    if site.op.type == "GATHER_ND":
        depth = site.size(indices[-1])
        return Links(site.alike(indices[:-1] + table[depth:], out))
    axis = site.op.options.number("axis") % len(table)
    return Links(site.alike(table[:axis] + indices + table[axis + 1 :], out))


def _attention(key_axis: int, value_axis: int) -> Callable[[Site], Links]:
    def links(site: Site) -> Links:
        _, keys, values, *mask = (site.axes(i) for i in site.op.inputs[:4] if i != ABSENT)
        others = [values[value_axis], *(each[-1] for each in mask)]
        return Links(site.alike(repeat(keys[key_axis]), others))

    return links


def _updated(site: Site) -> Links:
    """Each output is the input at its position, with some rows written."""
    pairs = zip(site.op.inputs, site.op.outputs, strict=False)
    return Links([pair for a, b in pairs for pair in site.alike(site.axes(a), site.axes(b))])


_ELEMENTWISE = (same, broadcast_inputs, select_shape)
_BY_TYPE: dict[str, Callable[[Site], Links]] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _reshape),
    **dict.fromkeys(
        ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"), _reduction
    ),
    **dict.fromkeys(("GATHER", "GATHER_ND"), _gather),
    **dict.fromkeys(("DYNAMIC_UPDATE_SLICE", "odml.update_external_kv_cache"), _updated),
    **dict.fromkeys(("FILL", "RANGE"), lambda site: Links(free=site.axes(site.op.outputs[0]))),
    **dict.fromkeys(
        ("SLICE", "TILE", "PAD", "PADV2", "SPLIT_V"),
        lambda site: _parts(site, site.op.inputs[0], site.op.outputs),
    ),
    "SPLIT": lambda site: _parts(site, site.op.inputs[1], site.op.outputs),
    "CONCATENATION": lambda site: _parts(site, site.op.outputs[0], site.op.inputs),
    "BROADCAST_TO": lambda site: _elementwise(site, count=1),
    "TRANSPOSE": _transpose,
    "BATCH_MATMUL": _product,
    "FULLY_CONNECTED": _dense,
    "odml.scaled_dot_product_attention": _attention(key_axis=1, value_axis=1),
    "odml.sdpa_transposed": _attention(key_axis=2, value_axis=3),
}
