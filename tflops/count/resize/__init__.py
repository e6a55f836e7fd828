"""Rewrite a graph for other input sizes. Both `--rescale` and `--context` use this.

`follow` works out the new size of every axis, by the method that `ops/axes/` explains. This module
then writes a graph with the new shapes, options and constants. That graph is counted like any
other, so the walk checks every shape again. Start at `resize_model`.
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
from tflops.count.resize.follow import AxisFollower, SubgraphAxes, errors_naming_operator
from tflops.count.walk.trace import Run
from tflops.ops import RuleTable
from tflops.ops.axes.axis import Axes
from tflops.ops.axes.context import AxisContext, new_sizes, old_sizes
from tflops.ops.axes.factors import Origin, with_origin

_MAX_SETUP_OPERATORS = 8  # operators between stored weights and their layer


class ResizedConstant(NamedTuple):
    """A constant that spans an axis whose size changed."""

    tensor: Tensor  # as it is stored
    place: str  # of the operator that reads it
    is_in_a_layer: bool


def _resized_constants_in(subgraph: SubgraphAxes, rules: RuleTable) -> Iterator[ResizedConstant]:
    """Yield each use of a constant whose shape has to change."""
    graph = subgraph.run.graph
    for ctx in subgraph.contexts:
        for i, axes in zip(ctx.op.inputs, ctx.inputs, strict=True):
            if axes and (graph.tensors[i].constant or i in graph.stripped) and _changes(axes):
                _check_can_be_resized(ctx, graph.tensors[i], axes)
                yield ResizedConstant(graph.tensors[i], ctx.place, _feeds_a_layer(ctx, rules))


def _feeds_a_layer(ctx: AxisContext, rules: RuleTable) -> bool:
    """Whether a constant reaches a layer, perhaps after it is dequantized or rearranged."""
    users = [ctx.op, *(each.op for each in ctx.downstream(_MAX_SETUP_OPERATORS))]
    return next(
        (bool(rules[op.type].roles) for op in users if not rules[op.type].passes_through), False
    )


def _check_can_be_resized(ctx: AxisContext, tensor: Tensor, axes: Axes) -> None:
    """Raise if it is not certain what shape a constant has at the new size."""
    if tensor.constant and (tensor.constant.is_sparse or tensor.constant.scales):
        raise ctx.refusal("has sparse or blockwise weights that would have to grow")
    windows = [id(factor) for axis in axes for factor in with_origin(Origin.WINDOWS, axis.factors)]
    if len(set(windows)) < len(windows):  # one count of windows spans two of its axes
        raise ctx.refusal("has a constant for a grid, which may have a fixed number of cells")


def _changes(axes: Axes) -> bool:
    return old_sizes(axes) != new_sizes(axes)


def _rewrite_subgraph(subgraph: SubgraphAxes, masks: Container[Hashable]) -> Subgraph:
    """Return the subgraph with its new shapes, options and constants."""
    graph = subgraph.run.graph
    tensors = list(graph.tensors)
    for i, axes in subgraph.axes.items():
        if is_known(shape := new_sizes(axes)) and shape != tensors[i].shape:
            tensors[i] = tensors[i].resized(shape)
    ops = []
    constants = []
    for ctx in subgraph.contexts:
        with errors_naming_operator(ctx):
            outputs = [subgraph.axes[i] for i in ctx.op.outputs]
            changes = any(_changes(axes or ()) for axes in (*ctx.inputs, *outputs))
            ops.append(_with_new_options(ctx) if changes else ctx.op)
            constants.append(_new_constants(ctx, graph, masks) if changes else {})
    return _with_constants(graph._replace(tensors=tuple(tensors), ops=tuple(ops)), constants)


def _with_new_options(ctx: AxisContext) -> Op:
    """Return the operator with the options and the input views that its axis rule asked for."""
    op = ctx.op
    views = []
    for position, axes in ctx.views.items():
        view = new_sizes(axes)
        shape = new_sizes(ctx.axes(position))
        leading_ones = (1,) * (len(view) - len(shape))
        if view != leading_ones + shape:  # broadcasting adds leading ones by itself
            views.append((position, view))
    options = op.options
    if ctx.new_options:
        changed = {name: compute() for name, compute in ctx.new_options.items()}
        options = Options({**options.values, **changed}.items())
    return op._replace(options=options, views=tuple(views))


def _new_constants(
    ctx: AxisContext, graph: Subgraph, masks: Container[Hashable]
) -> dict[int, Tensor]:
    """Return the constants of an operator that change, by the position of the input."""
    found = {}
    for position, (i, axes) in enumerate(zip(ctx.op.inputs, ctx.inputs, strict=True)):
        if position in ctx.new_constants:
            if (value := ctx.new_constants[position]()) != ctx.node.operand(position).value:
                found[position] = _shape_constant(graph.tensors[i], value)
        elif axes and graph.tensors[i].constant and _changes(axes):
            found[position] = _resize_constant(graph.tensors[i], new_sizes(axes), masks)
    return found


def _shape_constant(tensor: Tensor, value: Shape) -> Tensor:
    """Return the tensor as a constant with this value, such as the new target of a RESHAPE."""
    shape = tensor.shape if prod(tensor.shape) == len(value) else (len(value),)
    constant = Constant(("sizes", value), byte_size(shape, tensor.dtype) or 0, True, value)
    return tensor._replace(shape=shape, declared=shape, constant=constant)


def _resize_constant(tensor: Tensor, shape: Shape, masks: Container[Hashable]) -> Tensor:
    """Return a constant at a new shape, with a buffer of its own.

    An attention mask keeps the location of its buffer, because masks are recognized by that.
    """
    resized = tensor.resized(shape)
    assert resized.constant
    location = resized.constant.location
    if location not in masks:
        location = (location, shape)
    size = byte_size(shape, tensor.dtype) or resized.constant.size
    return resized._replace(constant=resized.constant._replace(location=location, size=size))


def _with_constants(graph: Subgraph, constants: list[dict[int, Tensor]]) -> Subgraph:
    """Return the graph with new constants, which are given by operator and input position.

    A new constant replaces the old tensor if nothing else needs that. Adding a tensor would make
    TFLite Micro's arena larger than that of a real export.
    """
    in_use = {ABSENT, *graph.inputs, *graph.outputs}
    for op, new in zip(graph.ops, constants, strict=True):
        in_use.update(op.outputs)
        in_use.update(i for position, i in enumerate(op.inputs) if position not in new)

    tensors = list(graph.tensors)
    ops = []
    new_indices: dict[tuple[int, Tensor], int] = {}  # by the old index and the new constant
    for op, new in zip(graph.ops, constants, strict=True):
        inputs = list(op.inputs)
        for position, tensor in new.items():
            old = inputs[position]
            if (old, tensor) not in new_indices:
                if old in in_use:
                    new_indices[old, tensor] = len(tensors)
                    tensors.append(tensor)
                else:
                    new_indices[old, tensor] = old
                    tensors[old] = tensor
                    in_use.add(old)
            inputs[position] = new_indices[old, tensor]
        ops.append(op._replace(inputs=tuple(inputs)))
    return graph._replace(tensors=tuple(tensors), ops=tuple(ops))


class ResizedModel(NamedTuple):
    """A model at other sizes, and what the user should be told about the change."""

    model: Model
    resized_constants: list[ResizedConstant]
    # Each choice that was made where the file is ambiguous, with the operators that it is about.
    choices: dict[str, list[str]]


def resize_model(
    model: Model, rules: RuleTable, stored: Run, inputs: Sequence[Axes], masks: Container[Hashable]
) -> ResizedModel:
    """Return the model at the new sizes of `inputs`. `stored` is its run at the stored sizes."""
    follower = AxisFollower(rules)
    follower.follow(stored, inputs)
    follower.resolve_all()
    graphs = list(model.subgraphs)
    constants: list[ResizedConstant] = []
    choices: dict[str, list[str]] = {}
    for index, subgraph in follower.graphs.items():
        constants += _resized_constants_in(subgraph, rules)
        graphs[index] = _rewrite_subgraph(subgraph, masks)
        for ctx in subgraph.contexts:
            for choice in ctx.choices:
                choices.setdefault(choice, []).append(ctx.place)
    # An offline memory plan is valid only for the stored sizes.
    new_model = model._replace(subgraphs=tuple(graphs), offline_plan=None)
    return ResizedModel(new_model, constants, choices)
