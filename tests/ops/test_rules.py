"""Single operators against the closed forms of their definitions."""

import struct

import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import tflops
from support import codes
from support.builder import RELU, UNIT_STRIDES, graph, with_mystery
from support.command import run
from support.models import BATCH, CELLS, STEPS, WIDTH, lstm_weights
from support.runtimes import litert


def only_row(g, **keywords):
    (row,) = tflops.analyze(g.build(), **keywords).ops
    return row


def runnable_row(g):
    """The row, once LiteRT has accepted the operands and agreed on the output shapes."""
    row = only_row(g)
    assert list(row.outputs) == [output.shape for output in litert(g.build())[0]]
    return row


def test_every_builtin_is_listed():
    builtins = {name for name, code in vars(schema.BuiltinOperator).items() if code in range(210)}
    builtins.discard("__firstlineno__")
    listed = run("ops", "--format", "json").json
    assert len(builtins) == 210
    assert builtins <= {each["type"] for each in listed}
    assert all(each["kind"] and each["formula"] for each in listed)


def test_ops_by_name():
    assert [each["type"] for each in run("ops", "conv_2d", "-f", "json").json] == ["CONV_2D"]
    assert run("ops", "CONVV_2D").refused("did you mean 'CONV_2D'")


def rnn_weights(g):
    return [g.ones(CELLS, WIDTH), g.ones(CELLS, CELLS), g.ones(CELLS), g.state(BATCH, CELLS)]


@pytest.mark.parametrize("time_major", [False, True])
def test_sequence_rnn(time_major):
    g = graph()
    x = g.input((STEPS, BATCH, WIDTH) if time_major else (BATCH, STEPS, WIDTH))
    g.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn_weights(g)], timeMajor=time_major)
    assert runnable_row(g).macs == BATCH * STEPS * CELLS * (WIDTH + CELLS)


def test_bidirectional_rnn():
    g = graph()
    operands = [g.input((BATCH, STEPS, WIDTH)), *rnn_weights(g), *rnn_weights(g), -1, -1, -1]
    g.op("BIDIRECTIONAL_SEQUENCE_RNN", operands, mergeOutputs=True)
    assert runnable_row(g).macs == 2 * BATCH * STEPS * CELLS * (WIDTH + CELLS)


@pytest.mark.parametrize(("gates", "projection"), [(4, None), (3, None), (4, 2)])
def test_sequence_lstm(gates, projection):
    g, out = graph(), projection or CELLS
    x, states = g.input((BATCH, STEPS, WIDTH)), [g.state(BATCH, out), g.state(BATCH, CELLS)]
    g.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *lstm_weights(g, gates, projection), *states],
        timeMajor=False,
    )
    weights = gates * CELLS * (WIDTH + out) + (projection or 0) * CELLS
    row = runnable_row(g)
    assert (row.macs, row.params) == (BATCH * STEPS * weights, weights + gates * CELLS)


def test_bidirectional_lstm():
    g = graph()
    x, states = g.input((STEPS, BATCH, WIDTH)), [g.state(BATCH, CELLS) for _ in range(4)]
    operands = [x, *lstm_weights(g), *lstm_weights(g), *states, *[-1] * 9]
    g.connect("BIDIRECTIONAL_SEQUENCE_LSTM", operands, [g.tensor(), g.tensor()], mergeOutputs=False)
    assert runnable_row(g).macs == 2 * BATCH * STEPS * 4 * CELLS * (WIDTH + CELLS)


def test_svdf():
    g, filters, memory = graph(), 6, 7
    weights = [g.ones(filters, WIDTH), g.ones(filters, memory), g.ones(3)]
    g.op("SVDF", [g.input((BATCH, WIDTH)), *weights, g.state(BATCH, filters * memory)], rank=2)
    assert runnable_row(g).macs == BATCH * filters * (WIDTH + memory)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("TANH", {}, 96),
        ("SOFTMAX", {"beta": 1.0}, 5 * 96),
        ("MAX_POOL_2D", {"filterHeight": 2, "filterWidth": 3, **UNIT_STRIDES}, 6 * 96),
        ("L2_NORMALIZATION", {}, 3 * 96),
        ("FlexErf", {}, 96),
    ],
)
def test_other_operations(name, options, expected):
    g = graph()
    g.like(name, g.input((1, 4, 4, 6)), **options)
    row = only_row(g)
    assert (row.macs, row.other_ops, row.status) == (0, expected, "counted")


def test_a_fused_activation_costs_one_for_each_output():
    g = graph()
    g.dense(g.input((3, 4)), 5, bias=True, fusedActivationFunction=RELU)
    assert (only_row(g).bias_ops, only_row(g).other_ops) == (15, 30)


def test_real_fft():
    g = graph()
    g.op("RFFT2D", [g.input((3, 1, 256)), g.constant([1, 256])], dtype="complex64")
    assert runnable_row(g).other_ops == 3 * 2.5 * 256 * 8


def test_stablehlo_dot_general():
    g = graph()
    axes = {"lhsBatchingDimensions": [0], "rhsBatchingDimensions": [0]}
    axes |= {"lhsContractingDimensions": [2], "rhsContractingDimensions": [1]}
    g.op("STABLEHLO_DOT_GENERAL", [g.input((2, 3, 4)), g.input((2, 4, 5))], **axes)
    assert (only_row(g).outputs, only_row(g).macs) == (((2, 3, 5),), 2 * 3 * 5 * 4)


def test_stablehlo_convolution():
    g = graph()
    options = {"inputFeatureDimension": 3, "outputFeatureDimension": 3, "featureGroupCount": 2}
    options |= {"kernelInputFeatureDimension": 2, "kernelOutputFeatureDimension": 3}
    options |= {"inputSpatialDimensions": [1, 2], "outputSpatialDimensions": [1, 2]}
    operands = [g.input((1, 8, 8, 4)), g.ones(3, 3, 2, 6)]
    g.op("STABLEHLO_CONVOLUTION", operands, kernelSpatialDimensions=[0, 1], **options)
    assert only_row(g).macs == 6 * 6 * 6 * 3 * 3 * 2


def test_mediapipe_transposed_convolution():
    g = graph()
    operands = [g.input((1, 4, 4, 3)), g.ones(5, 2, 2, 3), g.ones(5)]
    g.op("Convolution2DTransposeBias", operands, custom=struct.pack("<3i", 1, 2, 2))
    assert (only_row(g).outputs, only_row(g).macs) == (((1, 8, 8, 5),), 48 * 2 * 2 * 5)


def test_fused_attention():
    g = graph()
    operands = [g.input((1, 3, 4, 8)), g.input((1, 10, 2, 8)), g.input((1, 10, 2, 8))]
    g.op("odml.scaled_dot_product_attention", operands)
    assert only_row(g).macs == 2 * 4 * 3 * 10 * 8


def test_detection_post_processing_is_an_estimate_with_known_shapes():
    g = graph()
    options = flexbuffers.Dumps({"max_detections": 10, "max_classes_per_detection": 2})
    operands = [g.input((1, 50, 4)), g.input((1, 50, 3)), g.ones(50, 4)]
    outputs = [g.tensor(hasRank=False) for _ in range(4)]
    g.connect("TFLite_Detection_PostProcess", operands, outputs, custom=options)
    assert only_row(g).outputs == ((1, 20, 4), (1, 20), (1, 20), (1,))
    assert only_row(g).status == "estimated"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("edgetpu-custom-op", "before compilation"),
        ("ethos-u", "before compilation"),
        ("DISPATCH_OP", "before compilation"),
        ("Mystery", "--assume Mystery=MACS"),
        ("FlexEinsum", "--assume FlexEinsum=MACS"),
        (250, "newer than"),
    ],
)
def test_opaque_operators_are_never_zero(name, advice):
    report = tflops.analyze(with_mystery(4, 8, name=name))
    row = report.ops[-1]
    assert (row.status, row.macs, row.flops, row.other_ops) == ("unknown", None, None, None)
    assert row.reason
    assert (report.at_least["macs"], report.totals.complete) == (32, False)
    assert advice in report.doubts[0]


def test_an_assumption_completes_the_count():
    report = tflops.analyze(with_mystery(4, 8), assume={"Mystery": "1k", "Absent": 5})
    assert (report.totals.macs, report.totals.complete) == (1032, True)
    assert codes(report) == ["assumed-operator", "unused-assumption"]


def test_an_assumption_leaves_counted_layers_alone():
    g = graph()
    y = g.dense(g.input((1, 4)), 8)
    g.dense(g.op("CAST", [g.op("WHERE", [y], (-1, 2), "int64")], (-1, 2)), 3)
    report = tflops.analyze(g.build(), assume={"FULLY_CONNECTED": 5})
    assert (report.totals.macs, report.totals.complete) == (32 + 5, True)
    report = tflops.analyze(g.build(), convention="all", assume={"FULLY_CONNECTED": 5})
    assert "estimated" in codes(report)


def test_an_assumption_does_not_vouch_for_shapes_after_a_resize():
    g = graph()
    g.dense(g.like("Mystery", g.input((1, 4))), 8)
    assert tflops.analyze(g.build(), assume={"Mystery": 0}).totals.macs == 32
    assert not tflops.analyze(g.build(), assume={"Mystery": 0}, batch=3).totals.complete


def test_a_layer_whose_operands_clash_is_unknown():
    g = graph()
    g.op("CONV_2D", [g.input((1, 4, 4, 3)), g.ones(2, 1, 1, 5)], (1, 4, 4, 2), **UNIT_STRIDES)
    assert only_row(g).status == "unknown"


def unranked(g, name, inputs, dtype="float32"):
    g.connect(name, inputs, [g.tensor((), dtype, hasRank=False)])


@pytest.mark.parametrize(
    "add",
    [
        lambda g: unranked(g, "SELECT", [g.input((3,), "bool"), g.input((3, 5)), g.input((3, 5))]),
        lambda g: unranked(g, "SELECT_V2", [g.input((5,), "bool"), g.input((3, 1)), g.input(())]),
        lambda g: unranked(g, "BITCAST", [g.input((3, 5), "int32")], "uint8"),
        lambda g: unranked(g, "BITCAST", [g.input((3, 2), "int16")], "int32"),
        lambda g: unranked(g, "BITCAST", [g.input((3, 2), "int32")]),
        lambda g: unranked(g, "DILATE", [g.input((3, 5)), g.constant([2, 3]), g.ones()]),
    ],
)
def test_select_bitcast_and_dilate_shapes_agree_with_litert(add):
    add(g := graph())
    (output,), _ = litert(g.build())
    assert only_row(g).outputs == (output.shape,)
