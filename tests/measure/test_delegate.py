"""How the prediction for XNNPACK reaches reports, tables, scans and diffs.

`test_litert.py` holds the prediction itself to the real runtime.
"""

import json

import pytest

import tflops
from support import fixture
from support.builder import graph
from support.command import run
from support.phone import observed
from support.runtimes import in_a_helper


def split_by_tiles(tiles):
    """Dense layers with a TILE between each two, which XNNPACK has no kernel for."""
    g = graph()
    x = g.dense(g.input((1, 8)), 8)
    for _ in range(tiles):
        x = g.dense(g.op("TILE", [x, g.constant([1, 1])], (1, 8)), 8)
    return g.build()


def with_computed_weights():
    """Two dense layers, of 8 x 8 and of 8 x 24, of which the second has computed weights."""
    g = graph()
    x = g.dense(g.input((1, 8)), 8)
    g.op("FULLY_CONNECTED", [x, g.like("NEG", g.ones(24, 8)), -1], (1, 24))
    return g.build()


def test_each_row_says_whether_it_is_delegated_and_why_not():
    report = tflops.analyze(split_by_tiles(2))
    assert [row.xnnpack for row in report.ops] == [True, False, True, False, True]
    assert {row.xnnpack_reason for row in report.ops} == {
        None,
        "XNNPACK has no kernel for this operator",
    }
    assert report.litert.partitions == 3


@pytest.mark.parametrize("name", ["cnn", "cnn_fp16", "cnn_int8", "cnn_dynamic_range", "lstm"])
def test_the_converter_s_exports_have_litert_s_partitions(name):
    partitions, left_out, heap = in_a_helper(observed, str(fixture(name)))
    report = tflops.analyze(fixture(name))
    assert report.litert.partitions == partitions
    assert {row.index for row in report.ops if row.depth == 0 and not row.xnnpack} == left_out
    assert report.litert.ram_low_bytes <= heap <= report.litert.ram_high_bytes


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (split_by_tiles(0), None),
        (
            split_by_tiles(2),
            "XNNPACK runs 100% of the FLOPs, in 3 partitions. 2 operators run outside it: 2 TILE",
        ),
        (
            with_computed_weights(),
            "XNNPACK runs 25% of the FLOPs, in 1 partition. "
            "1 operator runs outside it: 1 FULLY_CONNECTED",
        ),
    ],
    ids=["whole", "split", "FLOPs outside"],
)
def test_the_table_has_a_line_only_if_something_falls_off(model, line, write):
    lines = run("show", write("m.tflite", model)).stdout.splitlines()
    assert [each for each in lines if "XNNPACK" in each] == ([line] if line else [])


@pytest.mark.parametrize("flags", [["--wide"], ["--format", "html"]])
def test_a_wide_table_and_the_page_give_the_reason(flags, write):
    text = run("show", write("m.tflite", with_computed_weights()), *flags).stdout
    assert "off delegate: its weights must be stored in the file, not computed" in text


@pytest.mark.parametrize("saved_as", [None, "csv", "json"])
def test_a_check_and_a_diff_mention_more_partitions(saved_as, write):
    old, new = write("old/m.tflite", split_by_tiles(0)), write("new/m.tflite", split_by_tiles(2))
    assert "XNNPACK partitions" in run("diff", old, new).stdout
    if saved_as:
        run("scan", old, "-o", old := f"old.{saved_as}")
    checked = run("check", new, "--baseline", old, "--max-increase", "900%")
    assert "XNNPACK partitions 1 to 3" in checked.stdout


def test_a_scan_has_a_column_of_partitions(write):
    path = write("m.tflite", split_by_tiles(4))
    (row,) = json.loads(run("scan", path, "--columns", "partitions", "-f", "json").stdout)
    assert row["partitions"] == 5


def log_of(*rows):
    share = 100 / len(rows)
    lines = [
        f"{name}, 0.1, 0.1, {share:.3f}%, {share * n:.3f}%, 0, 1, [{output}]:{index}"
        for n, (name, output, index) in enumerate(rows, 1)
    ]
    header = "node type, first, avg_ms, %, cdf%, mem KB, times called, name"
    start = "Operator-wise Profiling Info for Regular Benchmark Runs:\n=== Run Order ==="
    return "\n".join([start, header, *lines, "", "=== Top by Computation Time ===", ""]).encode()


def test_a_profile_overrules_the_prediction():
    """This runtime left the second of three dense layers to a builtin kernel."""
    g = graph()
    x = g.input((1, 8))
    for name in "abc":
        x = g.dense(x, 8, name=name)
    xnnpack = "TfLiteXNNPackDelegate"
    log = log_of((xnnpack, "a", 3), ("FULLY_CONNECTED", "b", 1), (xnnpack, "c", 4))
    assert tflops.analyze(g.build()).litert.partitions == 1
    report = tflops.analyze(g.build(), profile=log)
    assert [row.xnnpack for row in report.ops] == [True, False, True]
    assert report.litert.partitions == 2
    assert "XNNPACK runs 66% of the FLOPs, in 2 partitions." in str(report)


def test_a_profile_of_another_delegate_says_nothing_of_xnnpack():
    log = log_of(("TfLiteGpuDelegateV2", "t6", 3))
    text = str(tflops.analyze(split_by_tiles(1), profile=log))
    assert "XNNPACK" not in text and "off delegate" not in text
