"""Which constants count as parameters, and what they weigh."""

import pytest

import tflops
from support import codes
from support.builder import graph
from support.models import blockwise, external_weights, variable_weights


def sizes(g):
    totals = tflops.analyze(g.build()).totals
    return totals.params, totals.weight_bytes


def test_shape_and_index_operands_are_not_parameters():
    g = graph()
    x = g.op("PAD", [g.input((2, 3)), g.constant([[1, 1], [0, 0]])], (4, 3))
    g.op("MEAN", [g.op("GATHER", [x, g.constant([0, 1])], (2, 3)), g.constant([1])], (2,))
    assert sizes(g) == (0, 0)


def test_an_embedding_table_is():
    g = graph()
    g.op("GATHER", [g.ones(100, 8), g.input((5,), "int32")], (5, 8))
    assert sizes(g) == (800, 3200)


def test_weights_are_traced_through_dequantizing_and_layout():
    g = graph()
    wide = g.op("DEQUANTIZE", [g.ones(4, 6, dtype="float16")], (4, 6))
    g.op(
        "FULLY_CONNECTED", [g.input((1, 4)), g.op("TRANSPOSE", [wide, g.constant([1, 0])], (6, 4))]
    )
    assert [row.params for row in tflops.analyze(g.build()).ops] == [0, 0, 24]
    assert sizes(g) == (24, 48)


def test_a_shared_buffer_counts_once():
    g = graph()
    first = g.ones(4, 4)
    second = g.tensor((2, 8), buffer=g.table.tensors[first].buffer)
    g.op("FULLY_CONNECTED", [g.op("FULLY_CONNECTED", [g.input((2, 4)), first]), second])
    assert sizes(g) == (16, 64)


@pytest.mark.parametrize(
    ("dtype", "size"), [("int4", 8), ("uint4", 8), ("int2", 4), ("float8_e5m2", 15)]
)
def test_narrow_types(dtype, size):
    g = graph()
    weights = g.tensor((5, 3), dtype, buffer=g.model.buffer(bytes(size)))
    g.op("FULLY_CONNECTED", [g.input((1, 3)), weights])
    assert sizes(g) == (15, size)
    assert tflops.analyze(g.build()).ops[0].precision == f"float32×{dtype}"


def test_block_scales_add_bytes_but_no_parameters():
    assert sizes(blockwise()) == (256, 128 + 16)


def test_external_buffers_go_by_id():
    assert sizes(external_weights()) == (24, 96)


def test_stripped_weights_count_with_a_note():
    g = graph()
    g.op("FULLY_CONNECTED", [g.input((1, 4)), g.tensor((6, 4))], (1, 6))
    report = tflops.analyze(g.build())
    assert (report.totals.macs, report.totals.params, codes(report)) == (
        24,
        24,
        ["missing-weights"],
    )


@pytest.mark.parametrize(("rewritten", "params"), [(False, 16), (True, 0)])
def test_a_variable_is_a_parameter_if_it_is_only_read(rewritten, params):
    report = tflops.analyze(variable_weights(rewritten).build())
    assert (report.totals.params, report.totals.state_bytes, report.totals.macs) == (params, 64, 64)
    assert report.ops[1].status == "setup"
