"""Operators that LiteRT's Python wheel cannot run, against their specifications."""

import struct

import pytest
from flatbuffers import flexbuffers

import tflops
from builder import Model, graph, node_def

STRIDED = {"strides": [1, 2, 2, 1], "padding": "VALID"}

# The operator, its inputs (a tuple is a shape, a list a constant), its options, its first output's
# shape, its MACs and its other operations.
CASES = [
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


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_shape_and_cost(case):
    (row,) = tflops.analyze(model_of(*case[:3])).ops
    assert (row.outputs[0], row.macs, row.other_ops) == case[3:]


@pytest.mark.parametrize(
    ("name", "inputs", "options", "runs"),
    [
        (
            "STABLEHLO_REDUCE_WINDOW",
            [(9,), ()],
            {"windowDimensions": [3], "windowStrides": [2], "bodySubgraphIndex": 1},
            4 * 3,
        ),
        ("STABLEHLO_SCATTER", [(9,), (5, 1), (5,)], {"updateComputationSubgraphIndex": 1}, 5),
        ("STABLEHLO_SORT", [(2, 8)], {"dimension": 1, "comparatorSubgraphIndex": 1}, 16 * 3),
    ],
)
def test_scalar_subgraphs(name, inputs, options, runs):
    model = Model()
    main, body = model.graph(), model.graph()
    body.like("STABLEHLO_MAXIMUM", body.input(), body.input())
    main.op(name, map(main.input, inputs), **options)
    assert tflops.analyze(model.build()).totals.other_ops == runs


def compressed_weights():
    g = graph()
    weights = g.op(
        "TFLM_DECODE", [g.ones(6, dtype="uint8"), g.ones(20, dtype="uint8")], (6, 4), "int8"
    )
    g.op("FULLY_CONNECTED", [g.input((1, 4), "int8"), weights], (1, 6), "int8")
    return g.build()


def test_compressed_weights_count_unpacked_and_weigh_as_stored():
    totals = tflops.analyze(compressed_weights()).totals
    assert (totals.macs, totals.params, totals.weight_bytes) == (24, 24, 26)
