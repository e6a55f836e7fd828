"""Give a graph other sizes, for `--rescale` and `--context` alike.

`follow` takes the inputs' axes through each operator's rule, and this writes a new graph with what
it found. That graph is counted like any other, so the walk checks every shape again.
"""

from collections.abc import Container, Hashable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from tflops.base.graph import (
    ABSENT,
    Constant,
    Model,
    Op,
    Options,
    Shape,
    Subgraph,
    Tensor,
    byte_size,
    is_known,
)
from tflops.count.resize.follow import Followed, Follower, blaming
from tflops.count.walk.trace import Run
from tflops.ops import RuleTable
from tflops.ops.axes.axis import Axes
from tflops.ops.axes.factors import Origin, having
from tflops.ops.axes.site import Site, new_sizes, old_sizes

_LONGEST_SETUP = 8  # operators between stored weights and their layer


class Grown(NamedTuple):
    """A constant that spans an axis whose size changed."""

    tensor: Tensor  # as it is stored
    place: str  # of the operator that reads it
    is_in_a_layer: bool


def grown_in(followed: Followed, rules: RuleTable) -> Iterator[Grown]:
    graph = followed.run.graph
    for site in followed.sites:
        for i, axes in zip(site.op.inputs, site.inputs, strict=True):
            if axes and (graph.tensors[i].constant or i in graph.stripped) and _changes(axes):
                _refuse_to_grow(site, graph.tensors[i], axes)
                yield Grown(graph.tensors[i], site.place, _feeds_a_layer(site, rules))


def _feeds_a_layer(site: Site, rules: RuleTable) -> bool:
    """Whether a constant reaches a layer, perhaps after it is dequantized or rearranged."""
    users = [site.op, *(each.op for each in site.downstream(_LONGEST_SETUP))]
    return next((bool(rules[op.type].roles) for op in users if not rules[op.type].relays), False)


def _refuse_to_grow(site: Site, tensor: Tensor, axes: Axes) -> None:
    if tensor.constant and (tensor.constant.is_sparse or tensor.constant.scales):
        raise site.refusal("has sparse or blockwise weights that would have to grow")
    outer = [id(factor) for axis in axes for factor in having(Origin.WINDOWS, axis.factors)]
    if len(set(outer)) < len(outer):
        raise site.refusal("has a constant for a grid, which may have a fixed number of cells")


def _changes(axes: Axes) -> bool:
    return old_sizes(axes) != new_sizes(axes)


def rewritten(followed: Followed, masks: Container[Hashable]) -> Subgraph:
    graph = followed.run.graph
    tensors = list(graph.tensors)
    for i, axes in followed.axes.items():
        if is_known(shape := new_sizes(axes)) and shape != tensors[i].shape:
            tensors[i] = tensors[i].resized(shape)
    ops, constants = [], []
    for site in followed.sites:
        with blaming(site):
            outputs = [followed.axes[i] for i in site.op.outputs]
            changes = any(_changes(axes or ()) for axes in (*site.inputs, *outputs))
            ops.append(_with_new_options(site) if changes else site.op)
            constants.append(_new_constants(site, graph, masks) if changes else {})
    return _with_constants(graph._replace(tensors=tuple(tensors), ops=tuple(ops)), constants)


def _with_new_options(site: Site) -> Op:
    op, views = site.op, []
    for position, axes in site.views.items():
        shape, own = new_sizes(axes), new_sizes(site.axes(position))
        if shape != (1,) * (len(shape) - len(own)) + own:
            views.append((position, shape))
    values = {**op.options.values, **{name: value() for name, value in site.options.items()}}
    options = Options(values.items()) if site.options else op.options
    return op._replace(options=options, views=tuple(views))


def _new_constants(site: Site, graph: Subgraph, masks: Container[Hashable]) -> dict[int, Tensor]:
    """An operator's constants that change, by the position of the input."""
    found = {}
    for position, (i, axes) in enumerate(zip(site.op.inputs, site.inputs, strict=True)):
        if position in site.operands:
            if (value := site.operands[position]()) != site.node.operand(position).value:
                found[position] = _spelling(graph.tensors[i], value)
        elif axes and graph.tensors[i].constant and _changes(axes):
            found[position] = _grown(graph.tensors[i], new_sizes(axes), masks)
    return found


def _spelling(tensor: Tensor, value: Shape) -> Tensor:
    shape = tensor.shape if prod(tensor.shape) == len(value) else (len(value),)
    constant = Constant(("sizes", value), byte_size(shape, tensor.dtype) or 0, True, value)
    return tensor._replace(shape=shape, declared=shape, constant=constant)


def _grown(tensor: Tensor, shape: Shape, masks: Container[Hashable]) -> Tensor:
    """A constant at a new shape, in a buffer of its own. A mask keeps its own, to be recognised."""
    grown = tensor.resized(shape)
    assert grown.constant
    old, size = grown.constant.location, byte_size(shape, tensor.dtype) or grown.constant.size
    constant = grown.constant._replace(location=old if old in masks else (old, shape), size=size)
    return grown._replace(constant=constant)


def _with_constants(graph: Subgraph, constants: list[dict[int, Tensor]]) -> Subgraph:
    """A new constant takes the old one's index if that is free, because an arena pays for each."""
    taken = {ABSENT, *graph.inputs, *graph.outputs}
    for op, new in zip(graph.ops, constants, strict=True):
        taken.update(op.outputs, (i for at, i in enumerate(op.inputs) if at not in new))
    tensors, ops, indices = list(graph.tensors), [], dict[tuple[int, Tensor], int]()
    for op, new in zip(graph.ops, constants, strict=True):
        inputs = list(op.inputs)
        for position, tensor in new.items():
            if (key := (old := inputs[position], tensor)) not in indices:
                indices[key] = at = len(tensors) if old in taken else old
                tensors[at : at + 1] = [tensor]
                taken.add(old)
            inputs[position] = indices[key]
        ops.append(op._replace(inputs=tuple(inputs)))
    return graph._replace(tensors=tuple(tensors), ops=tuple(ops))


class Resized(NamedTuple):
    model: Model
    grown: list[Grown]  # the constants that have another size
    choices: dict[str, list[str]]  # the places where each reading was one of two


def resized(
    model: Model, rules: RuleTable, stored: Run, inputs: Sequence[Axes], masks: Container[Hashable]
) -> Resized:
    """The model with the new sizes of `inputs`. `stored` is a walk at the stored sizes."""
    follower = Follower(rules)
    follower.follow(stored, inputs)
    follower.settle()
    graphs, grown, choices = list(model.subgraphs), list[Grown](), dict[str, list[str]]()
    for index, followed in follower.graphs.items():
        grown += grown_in(followed, rules)
        graphs[index] = rewritten(followed, masks)
        for site in followed.sites:
            for reading in site.choices:
                choices.setdefault(reading, []).append(site.place)
    # An offline memory plan is for the stored sizes.
    return Resized(model._replace(subgraphs=tuple(graphs), offline_plan=None), grown, choices)
