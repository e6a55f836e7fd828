"""How a model computes. The fixtures were quantized by the converter, as their names say."""

from unittest.mock import patch

import pytest

import tflops
from support import fixture
from support.builder import Model, graph, mlp, with_mystery
from support.command import run
from support.models import NPU_CONVOLUTION, ethos_u
from tflops.measure import precision


def dense(g, x, data, weights):
    kernel = g.ones(4, 4, dtype=weights)
    return g.op("FULLY_CONNECTED", [x, kernel, -1], (1, 4), data)


def network(first, *steps):
    """A step is a layer's types, as in `int8*int8`, or an operator and the type that it makes."""
    g = graph()
    x = g.input((1, 4), first)
    for step in steps:
        if step == "weight-only":
            weights = g.op("DEQUANTIZE", [g.ones(4, 4, dtype="int8")], (4, 4))
            x = g.op("FULLY_CONNECTED", [x, weights, -1], (1, 4))
        elif "*" in step:
            x = dense(g, x, *step.split("*"))
        else:
            name, dtype = step.split()
            x = g.op(name, [x], (1, 4), dtype)
    return g.build()


INT8, FLOAT, DOWN, UP = "int8*int8", "float32*float32", "QUANTIZE int8", "DEQUANTIZE float32"


@pytest.mark.parametrize(
    ("name", "precision", "weight_type"),
    [
        ("cnn", "float32", "float32"),
        ("cnn_fp16", "float16", "float16"),
        ("cnn_dynamic_range", "dynamic-range", "int8"),
        ("cnn_int8", "int8", "int8"),
        ("lstm", "float32", "float32"),
    ],
)
def test_what_the_converter_made(name, precision, weight_type):
    for found in (tflops.analyze(fixture(name)), next(tflops.scan(fixture(name)))):
        assert (found.precision, found.weight_type) == (precision, weight_type)
    assert f"   {precision}   " in run(fixture(name)).stdout.splitlines()[0]
    assert f" {precision} " in run("scan", fixture(name)).stdout


@pytest.mark.parametrize(
    ("steps", "precision"),
    [
        (["float32", FLOAT, "weight-only"], "weight-only"),
        (["float32", FLOAT, "float32*int8"], "dynamic-range"),
        (["uint8", "uint8*uint8"], "uint8"),
        (["int16", "int16*int8"], "int16"),
        (["float32", "EXP float32", DOWN, INT8, INT8, UP, "SOFTMAX float32"], "int8"),
        (["int8", UP, FLOAT, DOWN], "float32"),
        (["float32", "RELU float32"], None),
    ],
)
def test_what_does_not_make_a_model_mixed(steps, precision):
    assert tflops.analyze(network(*steps)).precision == precision


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        (["int8", INT8, UP, "EXP float32", DOWN, INT8], "EXP #2."),
        (["int8", INT8, UP, FLOAT], "FULLY_CONNECTED #2."),
        (["int8", INT8, UP, DOWN, INT8], "DEQUANTIZE #1, QUANTIZE #2."),
    ],
)
def test_a_mixed_model_names_its_float_work(steps, named):
    report = tflops.analyze(network(*steps))
    (message,) = [each.message for each in report.notes if each.code == "mixed-precision"]
    assert report.precision == "mixed" and message.endswith(f": {named}")


def test_float_work_inside_a_composite():
    model = Model()
    main, inner = model.graph(), model.graph()
    x = inner.op("DEQUANTIZE", [inner.input((1, 4), "int8")], (1, 4))
    inner.op("QUANTIZE", [inner.like("EXP", x)], (1, 4), "int8")
    x = dense(main, main.input((1, 4), "int8"), "int8", "int8")
    x = main.like("STABLEHLO_COMPOSITE", x, name="my.exp", decompositionSubgraphIndex=1)
    dense(main, x, "int8", "int8")
    report = tflops.analyze(model.build())
    assert report.precision == "mixed"
    assert "EXP #1 of subgraph 1" in str(report)


def test_compiled_layers_have_none():
    compiled = with_mystery(4, 8, name="edgetpu-custom-op"), ethos_u(*NPU_CONVOLUTION)
    assert [tflops.analyze(each).precision for each in compiled] == [None, None]


def test_a_change_shows_in_a_diff_and_in_a_check(write):
    old, new = write("old", network("int8", INT8)), write("new", mlp(4, 4))
    assert tflops.diff(old, new).traits[0] == tflops.TraitChange("precision", "int8", "float32")
    run("scan", old, "-o", "old.csv"), write(old, mlp(4, 4))
    shown = run("check", old, "--baseline", "old.csv", "--max-increase", "flops=0%").stdout
    assert "precision int8 to float32" in shown


def test_a_graph_with_no_constants_is_searched_for_weights_once():
    g = graph()
    x = y = g.input((1, 4, 4))
    for _ in range(20):
        y = g.op("BATCH_MATMUL", [y, x], (1, 4, 4))
    with patch.object(precision, "stored_forms_in", wraps=precision.stored_forms_in) as search:
        assert tflops.analyze(g.build()).precision == "float32"
    assert search.call_count == 1
