"""Operators that LiteRT cannot run, each with its closed form."""

import struct

from flatbuffers import flexbuffers

from support.builder import graph, node_def

STRIDED = {"strides": [1, 2, 2, 1], "padding": "VALID"}


POOLED = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
IMAGE, HALVED = (1, 4, 4, 3), (1, 2, 2, 3)
BINARY = {"channels_in": 40, "stride_height": 1, "stride_width": 1, "padding": 1}
FRONTEND = {
    "sample_rate": 16000,
    "window_size": 30,
    "window_step": 20,
    "num_channels": 40,
    "frame_stride": 1,
}

# The operator, its inputs (a tuple is a shape, a list a constant), its options, its first output's
# shape, its MACs and its other operations.
CASES = [
    ("FlexEinsum", [(2, 3, 4), (2, 5, 4)], {"equation": "bik,bjk->bij"}, (2, 3, 5), 120, 0),
    ("FlexEinsum", [(7, 2, 3, 4), (4, 5)], {"equation": "...k,kj->...j"}, (7, 2, 3, 5), 840, 0),
    ("FlexEinsum", [(3, 6, 4), (4,)], {"equation": "isk,k->i"}, (3,), 12, 72),
    ("FlexEinsum", [(3, 4)], {"equation": "ij->ji"}, (4, 3), 0, 0),
    (
        "FlexConv2D",
        [(1, 5, 5, 3), (3, 3, 3, 4)],
        {**STRIDED, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 1, 2, 2, 0, 0]},
        (1, 3, 4, 4),
        48 * 27,
        0,
    ),
    (
        "FlexConv2D",
        [(1, 3, 7, 7), (3, 3, 3, 4)],
        {**STRIDED, "strides": [1, 1, 2, 2], "data_format": "NCHW"},
        (1, 4, 3, 3),
        36 * 27,
        0,
    ),
    ("FlexMaxPool", [IMAGE], POOLED, HALVED, 0, 48),
    ("FlexExtractImagePatches", [IMAGE], {**STRIDED, "ksizes": [1, 2, 2, 1]}, (1, 2, 2, 12), 0, 0),
    ("FlexConcatV2", [(2, 3), (2, 4), [1]], {}, (2, 7), 0, 0),
    ("FlexGatherV2", [(2, 9, 3), [0, 1, 1, 5], [1]], {}, (2, 4, 3), 0, 0),
    ("gdn_tril_inv", [(2, 3, 4, 4)], {}, (2, 3, 4, 4), 6 * (1 + 4 + 9), 0),
    ("FlexStringToHashBucketFast", [(2, 3)], {}, (2, 3), 0, 6),
    ("BroadcastGradientArgs", [[4, 3], [1, 3]], {}, (0,), 0, 0),
    ("FlexSize", [(2, 3)], {}, (), 0, 0),
    ("FlexDiv", [(2, 3), (3,)], {}, (2, 3), 0, 6),
    ("FlexMultinomial", [(2, 9), [5]], {}, (2, 5), 0, 36),
    ("FlexSpaceToBatchND", [IMAGE, [2, 2], [[0, 0], [0, 2]]], {}, (4, 2, 3, 3), 0, 0),
    ("FlexBatchToSpaceND", [(4, 2, 3, 3), [2, 2], [[0, 0], [0, 2]]], {}, IMAGE, 0, 0),
    ("FlexReluGrad", [IMAGE, IMAGE], {}, IMAGE, 0, 48),
    ("FlexBiasAddGrad", [IMAGE], {}, (3,), 0, 48),
    ("FlexMaxPoolGrad", [IMAGE, HALVED, HALVED], POOLED, IMAGE, 0, 48),
    ("FlexAvgPoolGrad", [[*IMAGE], HALVED], POOLED, IMAGE, 0, 48),
    # Each gradient of a convolution has the MACs of the convolution itself.
    (
        "FlexConv2DBackpropFilter",
        [(1, 4, 4, 5), [2, 2, 5, 3], HALVED],
        STRIDED,
        (2, 2, 5, 3),
        12 * 20,
        0,
    ),
    (
        "FlexDepthwiseConv2dNativeBackpropFilter",
        [IMAGE, [2, 2, 3, 1], HALVED],
        STRIDED,
        (2, 2, 3, 1),
        48,
        0,
    ),
    (
        "FlexDepthwiseConv2dNativeBackpropInput",
        [[*IMAGE], (2, 2, 3, 1), HALVED],
        STRIDED,
        IMAGE,
        48,
        0,
    ),
    ("FlexSoftmaxCrossEntropyWithLogits", [(2, 5), (2, 5)], {}, (2,), 0, 80),
    ("FlexSparseSoftmaxCrossEntropyWithLogits", [(2, 5), (2,)], {}, (2,), 0, 80),
    (
        "AudioSpectrogram",
        [(1000, 2)],
        {"window_size": 200, "stride": 100},
        (2, 9, 129),
        0,
        18 * (200 + 5120 + 3 * 129),
    ),
    (
        "Mfcc",
        [(1, 9, 129), [16000]],
        {"dct_coefficient_count": 10, "filterbank_channel_count": 40},
        (1, 9, 10),
        0,
        9 * (4 * 129 + 40 + 800),
    ),
    ("AudioMicrofrontend", [(16000,)], FRONTEND, (49, 40), 0, 49 * (480 + 11520 + 40)),
    ("aeq.hadamard_rotation", [(3, 64)], {"hadamard_size": 16}, (3, 64), 0, 192 * 5),
    ("LceQuantize", [(1, 4, 4, 40)], {}, (1, 4, 4, 2), 0, 640),
    ("LceBconv2d", [(1, 4, 4, 2), (8, 3, 3, 2)], BINARY, (1, 2, 2, 8), 32 * 9 * 40, 64),
    ("KmeansEmbeddingLookup", [(1, 7), (50, 4), (16, 3)], {}, (1, 12), 0, 84),
    ("DenseImageWarp", [IMAGE, (1, 4, 4, 2)], {}, IMAGE, 0, 7 * 48),
    ("RaggedTensorToTensor", [[-1, 20], (9,)], {}, (-1, 20), 0, 9),
    ("FlexConv2D", [(1, 7, 7, 3), (3, 3, 3, 4)], STRIDED, (1, 3, 3, 4), 36 * 27, 0),
    ("FlexDepthwiseConv2dNative", [(1, 7, 7, 3), (3, 3, 3, 2)], STRIDED, (1, 3, 3, 6), 54 * 9, 0),
    (
        "FlexConv2DBackpropInput",
        [[1, 4, 4, 5], (2, 2, 5, 3), (1, 2, 2, 3)],
        STRIDED,
        (1, 4, 4, 5),
        12 * 20,
        0,
    ),
    ("FlexMatMul", [(3, 2), (4, 3)], {"transpose_a": 1, "transpose_b": 1}, (2, 4), 24, 0),
    (
        "FlexMaxPool3D",
        [(1, 4, 4, 4, 3)],
        {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME"},
        (1, 2, 2, 2, 3),
        0,
        24 * 8,
    ),
    ("FlexPack", [(3, 4), (3, 4)], {"axis": -1}, (3, 4, 2), 0, 0),
    ("FlexTensorListGetItem", [(9, 2, 3), [0], [2, 3]], {}, (2, 3), 0, 0),
    ("FlexTensorListReserve", [[2, 3], [9]], {}, (9, 2, 3), 0, 0),
    (
        "STABLEHLO_SLICE",
        [(9, 4)],
        {"startIndices": [1, 0], "limitIndices": [8, 4], "strides": [3, 1]},
        (3, 4),
        0,
        0,
    ),
    (
        "STABLEHLO_PAD",
        [(3,), ()],
        {"edgePaddingLow": [1], "edgePaddingHigh": [-1], "interiorPadding": [2]},
        (7,),
        0,
        0,
    ),
    (
        "STABLEHLO_GATHER",
        [(10, 6), (4, 1)],
        {"offsetDims": [1], "collapsedSliceDims": [0], "indexVectorDim": 1, "sliceSizes": [1, 6]},
        (4, 6),
        0,
        0,
    ),
    ("STABLEHLO_TRANSPOSE", [(2, 3, 4)], {"permutation": [2, 0, 1]}, (4, 2, 3), 0, 0),
    ("STABLEHLO_CONCATENATE", [(2, 3), (2, 5)], {"dimension": 1}, (2, 8), 0, 0),
    ("REDUCE_WINDOW", [(9,), (), [3], [2], [2]], {}, (3,), 0, 9),
    (
        "odml.sdpa_transposed",
        [(1, 4, 3, 8), (1, 2, 10, 8), (1, 2, 8, 10)],
        {},
        (1, 4, 3, 8),
        2 * 120 * 8,
        6 * 120,
    ),
    (
        "moe",
        [(5, 8), (5, 2), (5, 2), (4, 16, 8)],
        {"num_active_experts": 2, "hidden_dim": 16},
        (5, 8),
        3 * 40 * 2 * 16,
        0,
    ),
    (
        "MaxPoolingWithArgmax2D",
        [(1, 8, 8, 3)],
        struct.pack("<6i", 2, 2, 2, 2, 2, 0),
        (1, 4, 4, 3),
        0,
        48 * 4,
    ),
    (
        "MaxUnpooling2D",
        [(1, 4, 4, 3)] * 2,
        struct.pack("<6i", 2, 2, 2, 2, 2, 0),
        (1, 8, 8, 3),
        0,
        0,
    ),
    ("Resampler", [(1, 8, 8, 3), (1, 2, 5, 2)], {}, (1, 2, 5, 3), 0, 7 * 30),
]


def model_of(name, inputs, options):
    g = graph()
    operands = [g.constant(each) if isinstance(each, list) else g.input(each) for each in inputs]
    if name.startswith("Flex"):
        options = {"custom": node_def(name, options)}
    elif not name.isupper():
        options = {"custom": options if isinstance(options, bytes) else flexbuffers.Dumps(options)}
    g.op(name, operands, **options)
    return g.build()


def compressed_weights():
    g = graph()
    weights = g.op(
        "TFLM_DECODE", [g.ones(6, dtype="uint8"), g.ones(20, dtype="uint8")], (6, 4), "int8"
    )
    g.op("FULLY_CONNECTED", [g.input((1, 4), "int8"), weights], (1, 6), "int8")
    return g.build()
