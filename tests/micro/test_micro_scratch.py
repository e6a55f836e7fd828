"""A layer for each of the kernels that CMSIS-NN and ESP-NN choose between.

The expected figures are the head, the tail and the smallest arena that TFLite Micro reported for
a model with just that layer, in a build for that target.
"""

import numpy as np
import pytest

import tflops
from support.builder import SAME, VALID, graph


def quantized(g, tensor, scales=1, axis=0):
    quantization = g.table.tensors[tensor].quantization
    quantization.scale = [1.0] * scales
    quantization.zeroPoint = [0] * scales
    quantization.quantizedDimension = axis
    return tensor


def layer(name, x, w, y, stride=(1, 1), padding=SAME, dilation=(1, 1), types="int8", bias=True):
    """Build one convolution from its shapes. Pairs are (height, width).

    `types` is int8, int16 for int16 data, or int4 for int4 weights.
    """
    g = graph()
    dtype = "int16" if types == "int16" else "int8"
    axis = 3 if name == "DEPTHWISE_CONV_2D" else 0
    channels = w[axis]
    scales = 1 if types == "int16" else channels
    data = g.input(x, dtype, zero_point=0)
    if types == "int4":
        packed = g.model.buffer(bytes(-(-int(np.prod(w)) // 2)))
        weights = g.tensor(w, "int4", zero_point=0, buffer=packed)
    else:
        weights = g.ones(*w, dtype="int8", zero_point=0)
    quantized(g, weights, scales, axis)

    options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    if name == "TRANSPOSE_CONV":
        inputs = [g.constant(y), weights, data]
    else:
        inputs = [data, weights]
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    if name == "DEPTHWISE_CONV_2D":
        options["depthMultiplier"] = channels // x[3]
    if bias:
        biases = g.ones(channels, dtype="int64" if types == "int16" else "int32", zero_point=0)
        inputs.append(quantized(g, biases, scales))
    g.connect(name, inputs, [g.tensor(y, dtype, zero_point=0)], **options)
    return g.build()


def figures(model, target):
    micro = tflops.analyze(model, target=target).micro
    return micro.head_bytes, micro.tail_bytes, micro.arena_bytes


def cases(table):
    return pytest.mark.parametrize(
        ("target", "x", "w", "y", "options", "measured"), table.values(), ids=table
    )


# fmt: off
CONVOLUTIONS = {
    "helium 1xN, odd padding": (
        "cortex-m55", (1, 1, 1, 8), (3, 1, 2, 8), (1, 1, 1, 3), {"stride": (1, 3)}, (48, 468, 880)),
    "helium 1xN, even overhang": (
        "cortex-m55", (1, 1, 18, 6), (3, 1, 12, 6), (1, 1, 2, 3),
        {"stride": (1, 4), "padding": VALID}, (208, 468, 880)),
    "helium 1xN, a column left over": (
        "cortex-m55", (1, 1, 6, 8), (2, 1, 5, 8), (1, 1, 1, 2),
        {"stride": (1, 2), "padding": VALID}, (112, 468, 864)),
    "helium 1xN, too much padding": (
        "cortex-m55", (1, 1, 3, 2), (1, 1, 8, 2), (1, 1, 2, 1), {"stride": (1, 2)}, (96, 468, 848)),
    "helium 1xN, unaligned stride": (
        "cortex-m55", (1, 1, 6, 1), (2, 1, 5, 1), (1, 1, 6, 2), {}, (96, 468, 864)),
    "helium int16": (
        "cortex-m55", (1, 4, 3, 8), (2, 1, 2, 8), (1, 4, 1, 2),
        {"stride": (1, 3), "padding": VALID, "dilation": (1, 2), "types": "int16"},
        (336, 468, 848)),
    "plain int16": (
        "cortex-m3", (1, 4, 3, 8), (2, 1, 2, 8), (1, 4, 1, 2),
        {"stride": (1, 3), "padding": VALID, "dilation": (1, 2), "types": "int16"},
        (272, 468, 848)),
    "s3 long filter rows": (
        "esp32-s3", (1, 1, 1, 8), (3, 1, 2, 8), (1, 1, 1, 3), {"stride": (1, 3)}, (288, 476, 928)),
    "s3 small filter, valid": (
        "esp32-s3", (1, 4, 1400, 7), (2, 1, 2, 7), (1, 4, 1399, 2), {"padding": VALID},
        (50576, 476, 51056)),
    "s3 small filter, padded": (
        "esp32-s3", (1, 178, 179, 1), (1, 3, 3, 1), (1, 178, 179, 1), {}, (129168, 476, 129648)),
    "p4 deep pointwise": (
        "esp32-p4", (1, 7, 1, 21), (90, 1, 1, 21), (1, 7, 1, 90), {}, (3168, 1180, 4352)),
    "p4 long filter rows": (
        "esp32-p4", (1, 1, 6, 8), (2, 1, 5, 8), (1, 1, 1, 2),
        {"stride": (1, 2), "padding": VALID}, (272, 476, 912)),
    "p4 small filter, unpadded": (
        "esp32-p4", (1, 1, 5, 6), (2, 1, 1, 6), (1, 1, 3, 2), {"stride": (1, 2)}, (208, 476, 912)),
    "p4 small filter, padded": (
        "esp32-p4", (1, 178, 179, 1), (1, 3, 3, 1), (1, 178, 179, 1), {}, (96512, 476, 96992)),
    "p4 small filter, tiled": (
        "esp32-p4", (1, 220, 170, 1), (3, 3, 3, 1), (1, 110, 170, 3),
        {"stride": (2, 1), "dilation": (2, 2)}, (130192, 476, 130672)),
    "esphome": (
        "esphome-s3", (1, 8, 12, 17), (28, 5, 1, 17), (1, 3, 12, 28),
        {"stride": (3, 1), "dilation": (1, 2)}, (9312, 668, 9984)),
}

DEPTHWISE = {
    "helium, one channel": (
        "cortex-m55", (1, 4, 5, 1), (1, 5, 5, 2), (1, 1, 5, 2),
        {"stride": (4, 1), "dilation": (1, 2)}, (240, 468, 864)),
    "plain, one channel": (
        "cortex-m3", (1, 10, 11, 1), (1, 5, 3, 2), (1, 3, 11, 2),
        {"stride": (4, 1), "dilation": (2, 1)}, (192, 468, 864)),
    "plain int4": (
        "cortex-m3", (1, 1, 7, 1), (1, 5, 1, 1), (1, 1, 4, 1),
        {"stride": (4, 2), "types": "int4"}, (48, 468, 848)),
    "plain, a multiplier": (
        "cortex-m3", (1, 11, 8, 3), (1, 3, 3, 6), (1, 5, 6, 6),
        {"stride": (2, 1), "padding": VALID}, (464, 500, 976)),
    "plain int4, a batch": (
        "cortex-m3", (2, 11, 3, 21), (1, 5, 3, 21), (2, 7, 1, 21),
        {"padding": VALID, "types": "int4"}, (1696, 628, 2336)),
    "plain int4, dilated": (
        "cortex-m3", (1, 5, 9, 21), (1, 5, 3, 21), (1, 5, 5, 21),
        {"stride": (1, 2), "dilation": (1, 2), "types": "int4"}, (1488, 628, 2128)),
    "dsp 5x3": (
        "cortex-m4", (1, 9, 8, 6), (1, 5, 3, 6), (1, 9, 8, 6), {"bias": False}, (1056, 484, 1552)),
    "s3 3x3, 16 channels, strided": (
        "esp32-s3", (1, 15, 13, 16), (1, 3, 3, 16), (1, 7, 6, 16),
        {"stride": (2, 2), "padding": VALID}, (7536, 572, 8112)),
    "s3 3x3, 16 channels, in place": (
        "esp32-s3", (1, 14, 12, 16), (1, 3, 3, 16), (1, 12, 10, 16), {"padding": VALID},
        (4768, 572, 5344)),
    "s3 3x3, 32 channels, tiled": (
        "esp32-s3", (1, 39, 30, 32), (1, 3, 3, 32), (1, 39, 30, 32), {}, (78256, 700, 78960)),
    "s3 3x3, 24 channels": (
        "esp32-s3", (1, 14, 12, 24), (1, 3, 3, 24), (1, 14, 12, 24), {}, (23008, 636, 23648)),
    "s3, the largest that is widened whole": (
        "esp32-s3", (1, 4, 383, 16), (1, 4, 1, 16), (1, 4, 383, 16), {}, (98208, 572, 98784)),
    "s3, widened by rows": (
        "esp32-s3", (1, 4, 384, 16), (1, 4, 1, 16), (1, 4, 384, 16), {}, (98464, 572, 99040)),
    "s3, 6 channels": (
        "esp32-s3", (1, 9, 8, 6), (1, 5, 3, 6), (1, 9, 8, 6), {"types": "int4"}, (3040, 508, 3552)),
    "s3, 3 channels": (
        "esp32-s3", (1, 14, 12, 3), (1, 3, 3, 3), (1, 14, 12, 3), {}, (1056, 476, 1536)),
    "s3, a multiplier": (
        "esp32-s3", (1, 9, 8, 1), (1, 3, 3, 8), (1, 9, 8, 8), {}, (976, 508, 1488)),
    "esphome, 3 channels": (
        "esphome-s3", (1, 14, 12, 3), (1, 3, 3, 3), (1, 14, 12, 3), {}, (1056, 476, 1536)),
    "esphome, 8 channels": (
        "esphome-s3", (1, 14, 12, 8), (1, 3, 3, 8), (1, 14, 12, 8), {}, (5536, 508, 6048)),
    "esphome, 16 channels": (
        "esphome-s3", (1, 14, 12, 16), (1, 3, 3, 16), (1, 14, 12, 16), {"types": "int4"},
        (9264, 572, 9840)),
    "esphome, a multiplier": (
        "esphome-s3", (1, 9, 8, 1), (1, 3, 3, 8), (1, 9, 8, 8), {}, (960, 508, 1472)),
}

TRANSPOSED = {
    "few channels": (
        "cortex-m3", (1, 4, 5, 6), (7, 3, 3, 6), (1, 8, 10, 7),
        {"stride": (2, 2), "bias": False}, (1616, 500, 2128)),
    "as a convolution": (
        "cortex-m3", (1, 4, 6, 18), (1, 2, 4, 18), (1, 5, 9, 1), {"padding": VALID},
        (1200, 484, 1696)),
    "a long stride": (
        "cortex-m3", (2, 5, 4, 19), (1, 4, 2, 19), (2, 16, 11, 1),
        {"stride": (3, 3), "padding": VALID}, (1312, 484, 1808)),
}
# fmt: on


@cases(CONVOLUTIONS)
def test_a_convolution(target, x, w, y, options, measured):
    assert figures(layer("CONV_2D", x, w, y, **options), target) == measured


@cases(DEPTHWISE)
def test_a_depthwise_convolution(target, x, w, y, options, measured):
    assert figures(layer("DEPTHWISE_CONV_2D", x, w, y, **options), target) == measured


@cases(TRANSPOSED)
def test_a_transposed_convolution(target, x, w, y, options, measured):
    assert figures(layer("TRANSPOSE_CONV", x, w, y, **options), target) == measured


def softmax(shape, dtype, scale, zero_point):
    g = graph()
    x = g.input(shape, "int8", zero_point=0)
    y = g.tensor(shape, dtype, zero_point=zero_point)
    g.table.tensors[y].quantization.scale = [scale]
    g.connect("SOFTMAX", [x], [y], beta=1.0)
    return g.build()


def test_a_softmax_to_int16_has_no_scratch_with_esp_nn():
    assert figures(softmax((1, 4, 6, 8), "int16", 2**-16, -(2**15)), "esp32") == (576, 396, 976)


def test_a_softmax_of_rank_1_has_no_figure_with_esp_nn():
    micro = tflops.analyze(softmax((700,), "int8", 2**-8, -128), target="esp32").micro
    assert micro.arena_bytes is None
    assert "unpredictable at rank 1" in micro.reason
