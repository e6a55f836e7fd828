"""An attention mask and a learned bias of the same shape differ only in their values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflops
from support import codes
from support.builder import graph, schema
from support.command import run
from support.server import serving

DENSE = 8 * 8  # the parameters of the layer before the scores


def attention(tokens, addend):
    """Single-head attention, whose scores get the tensor that `addend(g)` makes."""
    g = graph()
    x = g.dense(g.input((1, tokens, 8)), 8)
    scores = g.op("BATCH_MATMUL", [x, x], (1, tokens, tokens), adjY=True)
    g.like("SOFTMAX", g.like("ADD", scores, addend(g)))
    return g.build()


def with_values(values, dtype="float32"):
    def addend(g):
        stored = g.constant(values, dtype, zero_point=0 if "int" in dtype else None)
        return stored if dtype == "float32" else g.op("DEQUANTIZE", [stored], values.shape)

    return attention(values.shape[-1], addend)


def causal(tokens):
    return np.triu(np.full((tokens, tokens), -100.0), 1)


@given(
    st.lists(st.sampled_from([0.0, -0.0, 1.0, -1.0, -100.0]), min_size=1, max_size=4),
    st.sampled_from(["float32", "float16", "int8", "int16"]),
    st.sampled_from([(6, 6), (1, 6, 6), (1, 1, 6, 6)]),
)
def test_a_constant_with_a_third_value_is_a_parameter(pool, dtype, shape):
    values = np.resize(pool, shape)
    is_a_mask = len(np.unique(values)) <= 2
    report = tflops.analyze(with_values(values, dtype))
    assert report.totals.params == DENSE + (0 if is_a_mask else 36)
    assert ("attention-mask" in codes(report)) == is_a_mask


@pytest.mark.parametrize(("last", "params"), [(0, DENSE), (0.5, DENSE + 1500**2)])
def test_every_value_is_read_also_in_a_hosted_model(last, params, write):
    values = causal(1500)
    values[-1, -1] = last
    write("m.tflite", with_values(values))
    assert tflops.analyze("m.tflite").totals.params == params
    with serving() as server:
        assert tflops.analyze(f"{server.url}/m.tflite").totals.params == params


def test_a_learned_bias_counts_in_a_scan_and_grows_with_its_input(write):
    model = write("m.tflite", with_values(np.arange(36.0).reshape(6, 6)))
    assert run("scan", model, "--columns", "params", "-f", "jsonl").json["params"] == DENSE + 36
    assert tflops.analyze(model, input_shapes="1x9x8", rescale=True).totals.params == DENSE + 81


def test_values_in_another_file_leave_the_parameters_a_lower_bound():
    def addend(g):
        external = schema.ExternalBufferT()
        external.id, external.length = 7, 4 * 36
        g.model.table.externalBuffers = [external]
        return g.tensor((6, 6), externalBuffer=7)

    report = tflops.analyze(attention(6, addend))
    assert (report.totals.params, report.at_least["params"]) == (None, DENSE)
    assert "attention-mask" not in codes(report)
