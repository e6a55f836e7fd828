"""Moved bytes, against closed forms."""

import pytest

import tflops
from support import NAMES, fixture
from support.builder import graph, mlp, with_mystery
from support.command import run


def moved(g, *outputs):
    g.returns(*outputs)
    return [row.moved_bytes for row in tflops.analyze(g.build()).ops]


def test_a_layer_reads_its_operands_and_writes_its_output():
    assert tflops.analyze(mlp(4, 8)).totals.moved_bytes == 4 * (4 + 4 * 8 + 8)


def test_a_transpose_moves_everything_and_a_reshape_nothing():
    g = graph()
    turned = g.op("TRANSPOSE", [g.input((3, 5), "int8"), g.constant([1, 0])], (5, 3), "int8")
    flat = g.op("RESHAPE", [turned, g.constant([15])], (15,), "int8")
    assert moved(g, flat, g.op("SHAPE", [flat], (1,), "int32")) == [15 + 2 * 4 + 15, 0, 0]


def test_a_lookup_reads_only_what_it_returns_at_the_stored_type():
    g = graph()
    table = g.ones(1000, 16, dtype="int8", zero_point=0)
    rows = g.op("EMBEDDING_LOOKUP", [g.input((3,), "int32"), table], (3, 16))
    assert moved(g, rows) == [3 * 4 + 3 * 16 * 1 + 3 * 16 * 4]


@pytest.mark.parametrize("name", NAMES)
def test_the_rows_sum_to_the_total_over_all_runs(name):
    report = tflops.analyze(fixture(name))
    rows = [row.moved_bytes for row in report.ops]
    if report.certainty.moved_bytes == "exact":
        assert report.totals.complete and sum(rows) == report.totals.moved_bytes
    else:
        assert None in rows or not report.totals.complete


def test_an_incomplete_count_moves_at_least_this_much():
    assert tflops.analyze(with_mystery(4, 8)).certainty.moved_bytes == "at_least"


def test_every_view_shows_it(write):
    old, new = write("old.tflite", mlp(4, 8)), write("new.tflite", mlp(4, 4))
    assert "Moved 176 B   FLOPs per byte 0.4" in run(old, "--wide").stdout
    assert "FLOPs per byte 0.4" in run(old, "-f", "html").stdout
    assert run(old, "--by", "kind", "-f", "jsonl").lines[0]["moved_bytes"] == 176
    found = tflops.diff(old, new)
    assert found.totals["moved_bytes"].change == found.groups[0].moved_bytes.change == 96 - 176
    assert "FLOPs per byte" in run("diff", old, new, "--wide").stdout


def test_bytes_in_a_loop_of_unknown_length_are_marked_where_there_are_no_flops():
    lines = run(fixture("until_converged"), "--by", "type").stdout.splitlines()
    assert "B + ?" in next(line for line in lines if line.startswith("SUM"))


@pytest.mark.parametrize(("table_rows", "certainty"), [(1, "exact"), (1000, "at_least")])
def test_a_branch_with_fewer_flops_may_move_more(table_rows, certainty):
    main = graph()
    layer, copies = main.model.graph(), main.model.graph()
    layer.dense(layer.input((1, 4)), 4)
    repeated = copies.op("TILE", [copies.input((1, 4)), copies.constant([table_rows, 1])])
    copies.op("SLICE", [repeated, copies.constant([0, 0]), copies.constant([1, 4])], (1, 4))
    inputs = [main.input((), "bool"), main.input((1, 4))]
    main.op("IF", inputs, (1, 4), thenSubgraphIndex=1, elseSubgraphIndex=2)
    report = tflops.analyze(main.build())
    assert (report.figure("moved_bytes").counted, report.certainty.moved_bytes) == (96, certainty)
