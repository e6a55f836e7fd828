"""The rules that follow axes: a rescaled network must cost what it does when it is built there."""

import pytest

import tflops
from support.builder import SAME, UNIT_STRIDES, VALID, graph

FIGURES = ("macs", "other_ops", "params", "peak_activation_bytes", "moved_bytes")


def shaped(g, name, x, shape, *operands, **options):
    return g.op(name, [x, *map(g.constant, operands)], shape, **options)


def reshaped(g, x, *shape):
    return shaped(g, "RESHAPE", x, shape, shape)


def parts(g, name, inputs, shapes, **options):
    return g.connect(name, inputs, [g.tensor(shape) for shape in shapes], **options)


def rows(g, x, b, start, stop):
    """A stretch of the second axis, with the masks that a converter writes."""
    bounds = [0, start, 0], [0, stop, 0], [1, 1, 1]
    return shaped(g, "STRIDED_SLICE", x, (b, stop - start, 4), *bounds, beginMask=5, endMask=5)


# Each takes a sequence of shape [b, n, 4].


def squeezed(g, x, b, n):
    wide = shaped(g, "EXPAND_DIMS", x, (b, n, 1, 4), 2)
    return g.op("SQUEEZE", [wide], (b, n, 4), squeezeDims=[2])


def tiled(g, x, b, n):
    return shaped(g, "TILE", x, (b, 2 * n, 4), [1, 2, 1])


def mean_tiled_back(g, x, b, n):
    mean = shaped(g, "MEAN", x, (b, 1, 4), [1], keepDims=True)
    return g.op(
        "CONCATENATION", [x, shaped(g, "TILE", mean, (b, n, 4), [1, n, 1])], (b, n, 8), axis=2
    )


def mean_broadcast_back(g, x, b, n):
    mean = shaped(g, "MEAN", x, (b, 1, 4), [1], keepDims=True)
    return g.like("ADD", x, shaped(g, "BROADCAST_TO", mean, (b, n, 4), [b, n, 4]))


def filled(g, x, b, n):
    return g.like("ADD", x, g.op("FILL", [g.constant([n, 4]), g.ones()], (n, 4)))


def with_positions(g, x, b, n):
    positions = g.op("RANGE", list(map(g.constant, (0, n, 1))), (n,), "int32")
    return g.like("ADD", x, g.op("GATHER", [g.ones(99, 4), positions], (n, 4), axis=0))


def selected(g, x, b, n):
    is_less = g.op("LESS", [x, g.like("RELU", x)], (b, n, 4), "bool")
    return g.op("SELECT", [is_less, x, g.like("TANH", x)], (b, n, 4))


def split_in_channels(g, x, b, n):
    return g.like("MUL", *parts(g, "SPLIT", [g.constant(2), x], [(b, n, 2)] * 2, numSplits=2))


def joined_and_split(g, x, b, n):
    both = g.op("CONCATENATION", [x, g.like("RELU", x)], (b, 2 * n, 4), axis=1)
    operands = [both, g.constant([n, n]), g.constant(1)]
    return g.like("MUL", *parts(g, "SPLIT_V", operands, [(b, n, 4)] * 2, numSplits=2))


def split_with_a_rest(g, x, b, n):
    operands = [x, g.constant([1, -1]), g.constant(1)]
    return parts(g, "SPLIT_V", operands, [(b, 1, 4), (b, n - 1, 4)], numSplits=2)[1]


def unpacked_and_packed(g, x, b, n):
    channels = parts(g, "UNPACK", [x], [(b, n)] * 4, num=4, axis=2)
    return g.op("PACK", channels[:2], (b, n, 2), valuesCount=2, axis=2)


def rolled(g, x, b, n):
    return g.op("CONCATENATION", [rows(g, x, b, 3, n), rows(g, x, b, 0, 3)], (b, n, 4), axis=1)


def padded_and_cut(g, x, b, n):
    padded = shaped(g, "PAD", x, (b, n + 5, 4), [[0, 0], [2, 3], [0, 0]])
    return rows(g, padded, b, 2, n + 2)


def every_second(g, x, b, n):
    bounds = [0, 0, 0], [0, 0, 0], [1, 2, 1]
    return shaped(g, "STRIDED_SLICE", x, (b, n // 2, 4), *bounds, beginMask=7, endMask=7)


def last_step(g, x, b, n):
    bounds, masks = ([0, -1, 0], [0, 0, 0], [1, 1, 1]), {"beginMask": 5, "endMask": 5}
    return shaped(g, "STRIDED_SLICE", x, (b, 4), *bounds, shrinkAxisMask=2, **masks)


def in_windows(g, x, b, n):
    return reshaped(g, g.dense(reshaped(g, x, b * n // 4, 16), 16), b, n, 4)


def attended(g, x, b, n):
    scores = g.op("BATCH_MATMUL", [x, g.dense(x, 4)], (b, n, n), adjY=True)
    return g.op("BATCH_MATMUL", [g.like("SOFTMAX", scores, beta=1), x], (b, n, 4), adjY=False)


def attended_without_a_batch_axis(g, x, b, n):
    """A converter joins the batch and the heads, so a batch of 1 leaves no trace."""
    heads = shaped(g, "TRANSPOSE", reshaped(g, x, b, n, 2, 2), (b, 2, n, 2), [0, 2, 1, 3])
    each = reshaped(g, heads, 2 * b, n, 2)
    return g.op("BATCH_MATMUL", [each, each], (2 * b, n, n), adjY=True)


def fused_attention(g, x, b, n):
    heads = reshaped(g, x, b, n, 2, 2)
    return g.like("odml.scaled_dot_product_attention", heads, heads, heads)


def recurrent(g, x, b, n):
    operands = [x, g.ones(6, 4), g.ones(6, 6), g.ones(6), g.state(b, 6)]
    return g.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, (b, n, 6))


def transformed(g, x, b, n):
    spectrum = g.op(
        "RFFT2D", [reshaped(g, x, b, n, 1, 4), g.constant([1, 4])], (b, n, 1, 3), "complex64"
    )
    return g.op("COMPLEX_ABS", [spectrum], (b, n, 1, 3))


def dilated(g, x, b, n):
    """Three taps at a dilation of 3, as TensorFlow writes that."""
    extra = -n % 3
    steps = (n + extra) // 3
    image = reshaped(g, x, b, n, 1, 4)
    pads, crops = [[3, 3 + extra], [0, 0]], [[0, extra], [0, 0]]
    blocks = shaped(g, "SPACE_TO_BATCH_ND", image, (3 * b, steps + 2, 1, 4), [3, 1], pads)
    operands, options = [blocks, g.ones(4, 3, 1, 4), g.ones(4)], UNIT_STRIDES | {"padding": VALID}
    layer = g.op("CONV_2D", operands, (3 * b, steps, 1, 4), **options)
    return shaped(g, "BATCH_TO_SPACE_ND", layer, (b, n, 1, 4), [3, 1], crops)


def strided_and_enlarged(g, x, b, n):
    image, options = reshaped(g, x, b, n, 1, 4), {"strideH": 2, "strideW": 1, "padding": SAME}
    small = g.op("CONV_2D", [image, g.ones(4, 3, 1, 4), g.ones(4)], (b, n // 2, 1, 4), **options)
    large = shaped(g, "RESIZE_BILINEAR", small, (b, n, 1, 4), [n, 1], alignCorners=False)
    return g.like("ADD", image, large)


NETWORKS = [
    *(squeezed, tiled, mean_tiled_back, mean_broadcast_back, filled, with_positions, selected),
    *(split_in_channels, joined_and_split, split_with_a_rest, unpacked_and_packed, rolled),
    *(padded_and_cut, every_second, last_step, in_windows, attended, fused_attention, recurrent),
    *(attended_without_a_batch_axis, transformed, dilated, strided_and_enlarged),
]


def built(middle, batch, length):
    g = graph()
    x = g.dense(g.input((batch, length, 4)), 4)
    g.returns(g.dense(middle(g, x, batch, length), 5))
    return g.build()


@pytest.mark.parametrize(("batch", "length"), [(1, 20), (1, 8), (3, 12), (2, 16)])
@pytest.mark.parametrize("middle", NETWORKS)
def test_it_costs_what_the_network_built_at_that_size_does(middle, batch, length):
    there = tflops.analyze(built(middle, batch, length))
    rescaled = tflops.analyze(built(middle, 1, 12), input_shapes=(batch, length, 4), rescale=True)
    assert there.complete
    assert [getattr(rescaled, name) for name in FIGURES] == [getattr(there, e) for e in FIGURES]
    assert rescaled.outputs == there.outputs
