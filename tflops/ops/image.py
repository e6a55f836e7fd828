"""Resizing and warping."""

from tflops.base.cost import Kind, Status
from tflops.base.graph import Shape
from tflops.ops.axes import broadcasting, windows
from tflops.ops.axes.axis import Axes, fixed_axis
from tflops.ops.axes.context import AxisContext
from tflops.ops.node import Node
from tflops.ops.rule import Rule, per_output
from tflops.ops.shapes import declared_with_input_batch, same


def resize_shape(node: Node) -> Shape:
    batch, _, _, channels = node.shape(0, 4)
    return (batch, *node.sizes(1, 2), channels)


_FOUR_TAPS = Rule(Kind.RESIZE, "7 · out (four taps)", cost=per_output(7), data=(0,))


def _warp(ctx: AxisContext) -> Axes:
    """The axis rule for a warp, whose output has a fixed height and width."""
    batch, _, _, channels = ctx.axes(0, 4)
    return (batch, *map(fixed_axis, ctx.output_shape[1:3]), channels)


RULES = {
    "RESIZE_BILINEAR": _FOUR_TAPS._replace(shape=resize_shape).along(windows.resize),
    "RESIZE_NEAREST_NEIGHBOR": Rule(
        Kind.RESIZE, "free", resize_shape, status=Status.FREE, data=(0,), passes_through=True
    ).along(windows.resize),
    "Resampler": _FOUR_TAPS._replace(
        shape=lambda node: (*node.shape(1, 4)[:3], node.shape(0, 4)[3])
    ).along(broadcasting.by_shape_rule),
    # Its output size is in its options, so no input size changes it.
    "TransformTensorBilinear": _FOUR_TAPS._replace(shape=declared_with_input_batch).along(_warp),
    "DenseImageWarp": _FOUR_TAPS._replace(shape=same),
    "TransformLandmarks": Rule(Kind.RESIZE, "4 · out", same, per_output(4)),
    "Landmarks2TransformMatrix": Rule(
        Kind.RESIZE,
        "about 8 · out",
        declared_with_input_batch,
        per_output(8),
        status=Status.ESTIMATED,
    ).along(broadcasting.with_fixed_outputs(1)),
}
