"""The Flex operators of on-device training: gradients, losses and checkpoints."""

from math import prod
from typing import Any

import numpy as np

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.ops.elementwise import elementwise
from tflops.ops.flex import ACTIVATIONS, channel_axis
from tflops.ops.generation import describes, shape_in_first_input
from tflops.ops.node import Node
from tflops.ops.rule import Roles, Rule, ShapeRule, layer, moves, per_input, per_output
from tflops.ops.shapes import broadcast_inputs, checked_shape, same
from tflops.ops.symbolic import require_not_batch

_OF_FUNCTIONS = "Reciprocal Rsqrt Sqrt"
_GRADIENT = 2  # the input of a convolution's gradient that holds the incoming one


def input_gradient(rank: int, shared_axes: int = 1) -> Rule:
    """Return the rule for a convolution's input gradient, which is a transposed convolution."""
    return layer(
        Kind.CONVOLUTION,
        "in · window · cout" if shared_axes == 1 else "in · window",
        lambda node: node.sizes(0, rank),
        lambda node: node.size(_GRADIENT) * prod(node.shape(1, rank)[:-shared_axes]),
        Roles(activation=_GRADIENT),
        data=(1, _GRADIENT),
    )


def weight_gradient(rank: int, shared_axes: int = 1) -> Rule:
    def macs(node: Node) -> int:
        gradient = require_not_batch(node.size(_GRADIENT), "a product contracts it")
        return gradient * prod(node.sizes(1, rank)[:-shared_axes])

    return layer(
        Kind.CONVOLUTION,
        "gradient · window · cin/groups",
        lambda node: node.sizes(1, rank),
        macs,
        Roles(weights=_GRADIENT),
        data=(0, _GRADIENT),
    )


def pool_gradient(shape: ShapeRule, gradient: int) -> Rule:
    def cost(node: Node) -> Cost:
        return Cost(rest=node.size(gradient) * prod(checked_shape(node.options.numbers("ksize"))))

    return Rule(Kind.POOLING, "gradient · window", shape, cost, data=(gradient,))


def cross_entropy(logits: ShapeRule) -> Rule:
    """Return the rule for a softmax, the loss, and the subtraction that gives its gradient."""

    def shapes(node: Node) -> list[Any]:
        scores: Any = logits(node)
        return [scores[:1], scores]

    return Rule(Kind.REDUCTION, "8 · logits", shapes, lambda node: Cost(rest=8 * node.size(0)))


def reduction_axes(node: Node) -> list[Any]:
    """Return, for each of two broadcast shapes, the axes that its gradient is summed over."""
    shapes = node.sizes(0), node.sizes(1)
    if shapes[0] == shapes[1]:
        return [np.array([], int)] * 2
    rank = max(map(len, shapes))
    padded = ((1,) * (rank - len(shape)) + shape for shape in shapes)
    return [np.flatnonzero([size == 1 for size in shape]) for shape in padded]


def channels(node: Node) -> Shape:
    return (node.shape(0, at_least=2)[channel_axis(node)],)


_CHECKPOINT = Rule(Kind.STATE, "free", status=Status.FREE, data=(), pure=False)
_RULES = {
    **{f"{name}Grad": elementwise(2, kind=Kind.ACTIVATION) for name in ACTIVATIONS.split()},
    **{f"{name}Grad": elementwise(2) for name in _OF_FUNCTIONS.split()},
    "BiasAddGrad": Rule(Kind.REDUCTION, "in", channels, per_input(1)),
    "Conv2DBackpropInput": input_gradient(4),
    "Conv3DBackpropInputV2": input_gradient(5),
    "DepthwiseConv2dNativeBackpropInput": input_gradient(4, shared_axes=2),
    "Conv2DBackpropFilter": weight_gradient(4),
    "Conv3DBackpropFilterV2": weight_gradient(5),
    "DepthwiseConv2dNativeBackpropFilter": weight_gradient(4, shared_axes=2),
    **dict.fromkeys(("MaxPoolGrad", "MaxPool3DGrad"), pool_gradient(same, gradient=2)),
    **dict.fromkeys(
        ("AvgPoolGrad", "AvgPool3DGrad"), pool_gradient(shape_in_first_input, gradient=1)
    ),
    "FusedBatchNormGradV3": Rule(
        Kind.NORMALIZATION,
        "8 · out",
        lambda node: [same(node), *[channels(node)] * 2],
        per_output(8),
    ),
    "SoftmaxCrossEntropyWithLogits": cross_entropy(broadcast_inputs),
    "SparseSoftmaxCrossEntropyWithLogits": cross_entropy(same),
    "StridedSliceGrad": moves(shape_in_first_input, data=(4,)),
    "BroadcastGradientArgs": describes(
        lambda node: [axes.shape for axes in reduction_axes(node)], reduction_axes
    ),
    **dict.fromkeys(("Save", "SaveV2", "Restore", "RestoreV2"), _CHECKPOINT),
}
RULES = {
    **{f"Flex{name}": rule for name, rule in _RULES.items()},
    "BroadcastGradientArgs": _RULES["BroadcastGradientArgs"],  # LiteRT has its own
}
