"""Operators that LiteRT's Python wheel cannot run, against their specifications."""

import pytest
from flatbuffers import flexbuffers

import tflops
from support.builder import Model
from support.operator_cases import BINARY, CASES, compressed_weights, model_of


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
    report = tflops.analyze(model.build())
    assert report.figure("other_ops").counted == runs
    # How many comparisons a sort makes depends on the data.
    assert report.certainty.other_ops == ("at_least" if name == "STABLEHLO_SORT" else "exact")


def test_compressed_weights_count_unpacked_and_weigh_as_stored():
    totals = tflops.analyze(compressed_weights()).totals
    assert (totals.macs, totals.params, totals.weight_bytes) == (24, 24, 26)


@pytest.mark.parametrize("name", ["NGramHash", "TFSentencepieceTokenizeOp", "tftext:Ngrams"])
def test_a_tokenizer_has_no_macs_and_its_stored_sizes_are_no_evidence(name):
    g = Model().graph()
    tokens = g.op(name, [g.input((1,), "string")], (1, 4))
    totals = tflops.analyze(g.build()).totals
    assert (totals.macs, totals.complete) == (0, True)
    g.dense(tokens, 2)
    report = tflops.analyze(g.build())
    assert ([row.macs for row in report.ops], report.totals.complete) == ([0, None], False)


def test_binary_weights_are_a_parameter_a_bit():
    g = Model().graph()
    inputs = [g.input((1, 4, 4, 2), "int32"), g.ones(8, 3, 3, 2, dtype="int32")]
    g.op("LceBconv2d", inputs, custom=flexbuffers.Dumps(BINARY))
    totals = tflops.analyze(g.build()).totals
    assert (totals.params, totals.weight_bytes) == (8 * 9 * 40, 8 * 9 * 2 * 4)


def test_trained_variables_are_parameters_and_an_optimizers_are_not():
    model = Model()
    step, start = model.graph(), model.graph()
    shapes = {"kernel": (3, 4), "bias": (3,), "momentum": (3, 4)}

    def handle(g, name):
        return g.op("VAR_HANDLE", [], (), "resource", sharedName=name)

    for name, shape in shapes.items():
        start.connect("ASSIGN_VARIABLE", [handle(start, name), start.ones(*shape)], [])
    step.connect("CALL_ONCE", [], [], initSubgraphIndex=1)
    held = {
        name: step.op("READ_VARIABLE", [handle(step, name)], shape)
        for name, shape in shapes.items()
    }
    y = step.op("FULLY_CONNECTED", [step.input((1, 4)), held["kernel"], held["bias"]], (1, 3))
    changes = {"momentum": step.input((3, 4)), "kernel": held["momentum"], "bias": step.input((3,))}
    for name, change in changes.items():
        step.connect(
            "ASSIGN_VARIABLE", [handle(step, name), step.like("SUB", held[name], change)], []
        )
    step.returns(y)
    assert tflops.analyze(model.build()).totals.params == 12 + 3
