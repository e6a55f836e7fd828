"""Peak activations against closed forms, and the arena against TFLite Micro's own allocator."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflops
from support import fixture
from support.arena_cases import (
    ARENA_CASES,
    lstm,
)
from support.builder import UNIT_STRIDES, chain, fan, graph, mlp, with_mystery
from support.models import BATCH, CELLS, STEPS, WIDTH, loop
from support.runtimes import micro_arena_head
from tflops.micro.planner import ONLINE, Buffer, planned_size


@pytest.mark.parametrize(("name", "width"), [("cnn", 4), ("cnn_fp16", 4), ("cnn_int8", 1)])
def test_the_peak_is_the_largest_input_and_output(name, width):
    report = tflops.analyze(fixture(name))
    assert report.totals.peak_activation_bytes == width * 16 * 16 * (8 + 16)
    assert report.ops[report.memory.peak_op].outputs == ((1, 16, 16, 16),)
    assert [each.shape[-1] for each in report.memory.peak_tensors] == [16, 8]


def test_the_peak_follows_the_input_size_and_the_arena_does_not():
    report = tflops.analyze(fixture("cnn_int8"), batch=5)
    assert report.totals.peak_activation_bytes == 5 * 16 * 16 * (8 + 16)
    assert report.totals.arena_head_bytes is None
    assert "stored input size" in report.memory.arena_reason


def test_a_skip_connection_stays_alive():
    g = graph()
    x = g.input((1, 10))
    g.like("ADD", x, g.dense(g.dense(g.dense(x, 100), 100), 10))
    assert [row.live_bytes for row in tflops.analyze(g.build()).ops] == [440, 840, 480, 120]


def test_a_called_subgraph_adds_its_own_tensors():
    report = tflops.analyze(
        loop(0, "LESS", 3, 1, lambda g, _, x: g.dense(g.dense(x, 100), 4)).build()
    )
    assert report.totals.peak_activation_bytes == 16 + (4 + 16) + 400
    assert report.ops[report.memory.peak_op].depth == 1


def test_a_loop_peaks_in_its_largest_iteration():
    def fill(body, i, x):
        body.op(
            "FILL", [body.op("RESHAPE", [i, body.constant([1])], (1,), "int32"), body.ones()], (-1,)
        )
        return x

    totals = tflops.analyze(loop(0, "LESS", 10**6, 1, fill).build()).totals
    assert totals.peak_activation_bytes == 16 + (4 + 16) + 4 + 4 * (10**6 - 1)


def test_state_is_apart_from_activations():
    totals = tflops.analyze(lstm().build()).totals
    assert totals.state_bytes == 2 * 4 * BATCH * CELLS
    assert totals.peak_activation_bytes == 4 * BATCH * STEPS * (WIDTH + CELLS)


@pytest.mark.parametrize(
    "model",
    [fixture("any_size"), fixture("selected_rows"), with_mystery(2, 2, name="edgetpu-custom-op")],
    ids=range(3),
)
def test_what_cannot_be_known_is_null_with_a_reason(model):
    report = tflops.analyze(model)
    assert report.totals.peak_activation_bytes is report.totals.arena_head_bytes is None
    assert report.memory.peak_reason
    assert report.memory.arena_reason


def assert_same_head(model):
    pytest.importorskip("tflite_micro", reason="its wheel is for Linux on x86-64 only")
    assert tflops.analyze(model).totals.arena_head_bytes == micro_arena_head(model)


@pytest.mark.parametrize("case", ARENA_CASES)
def test_scratch_buffers_and_plans(case):
    g = graph()
    ARENA_CASES[case](g)
    assert_same_head(g.build())


@pytest.mark.parametrize(
    "name",
    ["cnn", "cnn_int8", "norms", "branch", "until_converged", "nested_loops", "two_signatures"],
)
def test_arena_of_fixtures(name):
    assert_same_head(fixture(name).read_bytes())


def hybrid(name, weights, shape, **options):
    g = graph()
    operands = [g.input(shape), g.ones(*weights, dtype="int8", zero_point=0), g.ones(4)]
    g.op(name, operands, shape, **options)
    return g.build()


@pytest.mark.parametrize(
    "model",
    [
        fixture("cnn_fp16").read_bytes(),
        hybrid("FULLY_CONNECTED", (4, 4), (1, 4), keepNumDims=False),
        hybrid("CONV_2D", (4, 1, 1, 4), (1, 2, 2, 4), **UNIT_STRIDES),
        hybrid("DEPTHWISE_CONV_2D", (1, 1, 1, 4), (1, 2, 2, 4), depthMultiplier=1, **UNIT_STRIDES),
    ],
    ids=range(4),
)
def test_no_arena_for_what_the_kernels_refuse(model):
    pytest.importorskip("tflite_micro")
    with pytest.raises(RuntimeError):
        micro_arena_head(model)
    assert "refuse" in tflops.analyze(model).memory.arena_reason


def test_arena_of_other_shapes_of_graph():
    for model in (lstm().build(), mlp(3, 50, 7), chain(40), fan(10)):
        assert_same_head(model)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 6)), min_size=1, max_size=60))
def test_arena_of_random_graphs(layers):
    g = graph()
    tensors = [g.input((1, 8))]
    for source, width in layers:
        tensors.append(g.dense(tensors[source % len(tensors)], 4 * width))
    assert_same_head(g.build())


@pytest.mark.parametrize("longest", [20, 700], ids=["directly", "with an index"])
@given(
    st.lists(
        st.tuples(st.integers(1, 9), st.integers(0, 700), st.integers(0, 700)),
        min_size=60,
        max_size=150,
    )
)
def test_the_planner_takes_the_lowest_free_offset(longest, drawn):
    buffers = [Buffer(size, born, born + age % longest, ONLINE) for size, born, age in drawn]
    placed = []
    for size, first, last, _ in sorted(buffers, key=lambda buffer: buffer[0])[::-1]:
        rivals = [(low, high) for low, high, born, dead in placed if born <= last and first <= dead]
        starts = sorted([0, *(high for _, high in rivals)])
        at = next(at for at in starts if all(at + size <= a or b <= at for a, b in rivals))
        placed.append((at, at + size, first, last))
    assert planned_size(buffers) == max((high for _, high, _, _ in placed), default=0)


def test_a_wide_graph_is_planned():
    assert tflops.analyze(fan(5000)).totals.arena_head_bytes == (5000 + 1) * 16
