"""What a new user types, and that the default output leads with the answer."""

import pytest

import tflops
from support import FIXTURES, fixture
from support.builder import graph, mlp
from support.command import run


@pytest.mark.parametrize("paths", [[FIXTURES], [fixture("cnn"), fixture("lstm")]])
def test_several_models_or_a_folder_scan(paths):
    assert run(*paths).stdout == run("scan", *paths).stdout
    assert run(*paths).stdout.splitlines()[-1].startswith("Total size: ")


def test_a_report_has_its_totals_as_a_scan_row_does(write):
    path = write("m.tflite", mlp(3, 5))
    assert tflops.analyze(path).flops == next(iter(tflops.scan(path))).flops == 30
    assert "input 1x3 float32   output 1x5 float32" in run(path).stdout.splitlines()[0]


def test_every_target_has_the_arena_that_it_has_alone():
    path = fixture("cnn_int8")
    lines = run(path, "--target", "all").stdout.splitlines()
    builds = tflops.analyze(path, target="all").micro.builds
    assert len(builds) > 3
    for target in (each.target for each in builds if each.runs):
        arena = tflops.analyze(path, target=target).arena_bytes
        assert any(each.split()[:2] == [target, f"{arena:,}"] for each in lines)


@pytest.mark.parametrize("words", ["MMACs", "open batch", "Not in the total", "Peak activations"])
def test_details_wait_for_wide(words):
    assert words not in run(fixture("cnn")).stdout
    assert words in run(fixture("cnn"), "--wide").stdout


def test_rows_with_no_work_are_folded(write):
    g = graph()
    x = g.input((1, 4))
    for _ in range(233):
        x = g.op("RELU", [x], (1, 4))
    assert len(run(write("m", g.build())).stdout.splitlines()) < 15


def test_help_groups_the_options():
    text = run("check", "--help").stdout
    assert all(f"{group}:" in text for group in ("Limits", "Baseline", "Counting", "Output"))


def test_both_halves_of_a_separable_convolution_have_its_name():
    g, layer = graph(), "net/separable_conv2d_1"
    x = g.input((1, 4, 4, 2))
    halves = {
        "DEPTHWISE_CONV_2D": (g.ones(1, 1, 1, 2), f"{layer}/separable_conv2d/depthwise"),
        "CONV_2D": (
            g.ones(2, 1, 1, 2),
            f"net/re_lu_1/Relu;{layer}/BiasAdd;{layer}/separable_conv2d",
        ),
    }
    for kind, (weights, name) in halves.items():
        x = g.op(kind, [x, weights], (1, 4, 4, 2), strideW=1, strideH=1)
        g.table.tensors[x].name = name
    assert [row.scope for row in tflops.analyze(g.build()).ops] == [layer, layer]
