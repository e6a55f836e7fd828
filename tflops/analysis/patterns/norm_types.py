"""Tell the kinds of normalization apart by the axes that they average over."""

from contextlib import suppress
from math import prod

from tflops.analysis.patterns.wiring import Wiring
from tflops.graph import Shape
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.reduction import reduced_axes
from tflops.ops.symbolic import Undetermined

LAYER, _GROUP, _INSTANCE, _BATCH = "layer_norm", "group_norm", "instance_norm", "batch_norm"
_TYPES = (LAYER, _GROUP, _INSTANCE, _BATCH, "rms_norm")


def norm_type(wiring: Wiring, x: int, average: int, gamma: int | None) -> str:
    """The kind of norm that averages `x` in operator `average`, with the learnt scale `gamma`."""
    outcome = wiring.run.outcomes[average]
    source, view = wiring.shape(x), outcome.inputs[0].shape if outcome.inputs[0] else ()
    axes = set(range(1, len(view)))
    with suppress(ShapeMismatch, Undetermined):
        axes = set(reduced_axes(Node(outcome.inputs, wiring.ops[average].options, ())))
    last = len(view) - 1
    averaged = prod(view[axis] for axis in axes)
    scales = wiring.size(gamma) if gamma is not None else 1

    if len(view) > len(source) and {1, last} <= axes and last - 1 not in axes:
        return _INSTANCE if view[last] == 1 else _GROUP  # [batch, ..., groups, channels in each]
    if last not in axes and (0 in axes or axes == set(range(1, last))):
        return _BATCH if 0 in axes else _INSTANCE
    if len(source) < 3 or scales == averaged or (axes == {last} and view == source):
        return LAYER
    if (
        scales == 1
        and {axis for axis in axes if view[axis] > 1} == {last}
        and _is_transposed(view, source)
    ):
        return LAYER
    statistics = prod(source[1:]) // (averaged or 1)  # for each sample
    channels = (scales,) if scales > 1 else (source[1], source[-1])
    if averaged == source[-1] and scales == 1:
        return LAYER
    if statistics in channels:
        return _INSTANCE
    grouped = view != source and statistics > 0 and any(c % statistics == 0 for c in channels)
    return _GROUP if grouped else LAYER


def _is_transposed(view: Shape, source: Shape) -> bool:
    """The channels were moved to the end, which is where a layer norm wants them."""
    return view != source and view == (source[0], *source[2:], source[1])


def named_type(composite: str) -> str | None:
    """The kind that a composite's name states."""
    return next((kind for kind in _TYPES if composite.endswith(kind)), None)
