"""Counting at any input size."""

import numpy as np
import pytest

import tflops
from support import CNN_MACS, codes, fixture
from support.builder import graph, packed, unpacked
from support.command import run


def any_size_macs(height, width):
    return height * width * (4 * 27 + 8) + height * width // 4 * (8 * 36 + 8 * 4 * 4)


@pytest.mark.parametrize(
    "shape",
    ["1x8x12x3", "1,8,12,3", "[1, 8, 12, 3]", "(1,8,12,3)", "1X8X12X3", "1×8×12×3",
     "image=1x8x12x3", "serving_default_image:0=1x8x12x3"],
)  # fmt: skip
def test_ways_to_write_a_shape(shape):
    totals = run(fixture("any_size"), "--input-shape", shape, "-f", "json").json["totals"]
    assert (totals["macs"], totals["complete"]) == (any_size_macs(8, 12), True)


@pytest.mark.parametrize("given", [(1, 8, 8, 3), [[1, 8, 8, 3]], {"image": np.array([1, 8, 8, 3])}])
def test_ways_to_pass_a_shape(given):
    assert tflops.analyze(fixture("any_size"), input_shapes=given).totals.macs == any_size_macs(
        8, 8
    )


def test_batch():
    assert tflops.analyze(fixture("cnn"), batch=7).totals.macs == 7 * CNN_MACS
    assert tflops.analyze(fixture("sparse"), batch=3).totals.macs == 3 * 64 * 32


def test_shapes_that_the_graph_computes():
    frames = 1 + (1000 - 64) // 32
    assert (
        tflops.analyze(fixture("spectrogram"), input_shapes="1x1000").totals.macs == frames * 33 * 8
    )


def test_an_open_size_shows_the_flag_to_add():
    report = tflops.analyze(fixture("any_size"))
    assert not report.totals.complete
    assert "--input-shape image=1x?x?x3" in report.doubts[0]
    assert {row.macs for row in report.ops if row.kind == "convolution"} == {None}


def test_an_input_of_unknown_rank_is_open():
    g = graph()
    g.dense(g.op("RESHAPE", [g.input(hasRank=False), g.constant([-1, 1])], (-1, 1)), 5)
    assert not tflops.analyze(g.build()).totals.complete
    assert tflops.analyze(g.build(), input_shapes="2x3").totals.macs == 30


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input-shape", "imgae=1x8x8x3"], ["imgae", "choose from image"]),
        (["--input-shape", "1x7x8x3"], ["CONCATENATION", "1x7x8x4", "1x8x8x4"]),
        (["--input-shape", "1x8x8x5"], ["CONV_2D", "1x8x8x5", "channels"]),
        (["--input-shape", "8x8x3"], ["rank 4"]),
        (["--input-shape", "1x0x8x3"], ["from 1"]),
        (["--input-shape", "1x?x?x3"], ["give every size"]),
        (["--input-shape", "1x8x8x3", "--batch", "2"], ["contradicts"]),
    ],
)
def test_sizes_that_cannot_be(flags, words):
    assert run(fixture("any_size"), *flags).refused(*words)


def test_several_inputs():
    g = graph()
    g.op("BATCH_MATMUL", [g.input((2, -1), name="a"), g.input((4, 5), name="b")], (2, 5))
    for given in ("2x4", ["2x4", "4x5"], {"a": (2, 4)}):
        assert tflops.analyze(g.build(), input_shapes=given).totals.macs == 40
    with pytest.raises(tflops.TflopsError, match=r"NAME=SHAPE.*a=2x\?, b=4x5"):
        tflops.analyze(g.build(), input_shapes=["1x1"] * 3)


def test_a_shape_from_the_data_matters_only_if_macs_depend_on_it():
    assert codes(tflops.analyze(fixture("selected_rows"))) == ["unknown-shape"]
    totals = tflops.analyze(fixture("pooled_rows")).totals
    assert (totals.macs, totals.complete) == (12, True)


def test_stale_stored_shapes_are_overruled_with_a_note():
    table = unpacked(fixture("cnn").read_bytes())
    main = table.subgraphs[0]
    main.tensors[main.operators[0].outputs[0]].shape = [1, 1, 1, 8]
    report = tflops.analyze(packed(table))
    assert (report.totals.macs, "stale-shapes" in codes(report)) == (CNN_MACS, True)


def test_each_signature_has_its_own_report():
    reports = {
        n: tflops.analyze(fixture("two_signatures"), signature=n) for n in ("encode", "step")
    }
    assert [each.totals.macs for each in reports.values()] == [2560, 256]
    assert {each.name: each.macs for each in reports["step"].signatures} == {
        "encode": 2560,
        "step": 256,
    }
    assert reports["step"].model_params == reports["step"].totals.params == 256


def test_the_default_view_lists_the_other_signatures():
    shown = run(fixture("two_signatures")).stdout
    assert "signature encode" in shown
    assert "step: 0.000512 MFLOPs" in shown
    assert run(fixture("two_signatures"), "--signature", "stop").refused("encode, step")
