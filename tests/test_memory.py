"""Peak activations against closed forms, and the arena against TFLite Micro's own allocator."""

import struct

import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

import tflops
from builder import UNIT_STRIDES, VALID, chain, fan, graph, mlp, with_mystery
from runtimes import micro_arena_head
from support import fixture
from test_control_flow import loop
from test_rules import BATCH, CELLS, STEPS, WIDTH, lstm_weights
from tflops.analysis.planner import ONLINE, arena_size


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
    [fixture("any_size"), fixture("selected_rows"), with_mystery(2, 2, name="ethos-u")],
    ids=range(3),
)
def test_what_cannot_be_known_is_null_with_a_reason(model):
    report = tflops.analyze(model)
    assert report.totals.peak_activation_bytes is report.totals.arena_head_bytes is None
    assert report.memory.peak_reason
    assert report.memory.arena_reason


def lstm():
    g = graph()
    x, states = g.input((BATCH, STEPS, WIDTH)), [g.state(BATCH, CELLS) for _ in range(2)]
    operands = [x, *lstm_weights(g), *states, -1, -1, -1, -1]
    g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, (BATCH, STEPS, CELLS), timeMajor=False)
    return g


def quantized(g, name, inputs, shape, dtype="int8", **options):
    g.connect(name, inputs, [g.tensor(shape, dtype, zero_point=0)], **options)


def transposed(g, dtype):
    x, w = (
        g.input((1, 5, 5, 2), dtype, zero_point=0),
        g.ones(3, 2, 2, 2, dtype="int8", zero_point=0),
    )
    operands = [g.constant([1, 6, 6, 3]), w, x]
    quantized(g, "TRANSPOSE_CONV", operands, (1, 6, 6, 3), dtype, padding=VALID, **UNIT_STRIDES)


def reduced(g, name, dtype):
    x = g.input((2, 9, 30), dtype, zero_point=0)
    quantized(g, name, [x, g.constant([1])], (2, 30), dtype, keepDims=False)


def packed_weights(g):
    weights = g.tensor((30, 20), "int4", zero_point=0, buffer=g.model.buffer(bytes(300)))
    operands = [g.input((1, 20), "int8", zero_point=0), weights, -1]
    quantized(g, "FULLY_CONNECTED", operands, (1, 30), keepNumDims=False)


def detection(g):
    options = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 3}
    outputs = [g.tensor(shape) for shape in ((1, 7, 4), (1, 7), (1, 7), (1,))]
    operands = [g.input((1, 50, 4)), g.input((1, 50, 4)), g.ones(50, 4)]
    g.connect("TFLite_Detection_PostProcess", operands, outputs, custom=flexbuffers.Dumps(options))


def offline_plan(g):
    g.dense(g.dense(g.input((1, 40)), 8), 24)
    offsets = [-1] * len(g.table.tensors)
    offsets[2] = 112
    entry = schema.MetadataT()
    entry.name = "OfflineMemoryAllocation"
    entry.buffer = g.model.buffer(
        struct.pack(f"<{3 + len(offsets)}i", 1, 1, len(offsets), *offsets)
    )
    g.model.table.metadata = [entry]


ARENA_CASES = {
    "transposed int8": lambda g: transposed(g, "int8"),
    "transposed int16": lambda g: transposed(g, "int16"),
    "mean float": lambda g: reduced(g, "MEAN", "float32"),
    "mean int8": lambda g: reduced(g, "MEAN", "int8"),
    "sum int16": lambda g: reduced(g, "SUM", "int16"),
    "max": lambda g: reduced(g, "REDUCE_MAX", "int8"),
    "all": lambda g: reduced(g, "REDUCE_ALL", "bool"),
    "int4": packed_weights,
    "add_n": lambda g: g.like("ADD_N", *[g.input((9,)) for _ in range(5)]),
    "mirror": lambda g: g.op(
        "MIRROR_PAD", [g.input((5, 5)), g.constant([[1, 1]] * 2)], (7, 7), mode=0
    ),
    "matmul": lambda g: g.op(
        "BATCH_MATMUL", [g.input((2, 3, 9)), g.input((2, 9, 5))], (2, 3, 5), adjX=False
    ),
    "svdf": lambda g: g.op(
        "SVDF",
        [g.input((2, 3)), g.ones(6, 3), g.ones(6, 7), g.ones(3), g.state(2, 42)],
        (2, 3),
        rank=2,
    ),
    "rfft": lambda g: g.op(
        "SignalRfft",
        [g.input((200,))],
        (258,),
        custom=flexbuffers.Dumps({"T": 0, "fft_length": 256}),
    ),
    "detection": detection,
    "offline plan": offline_plan,
}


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


@given(
    st.lists(
        st.tuples(st.integers(1, 9), st.integers(0, 700), st.integers(0, 700)),
        min_size=60,
        max_size=150,
    )
)
def test_the_planner_index_changes_no_placement(drawn):
    buffers = [(size, min(a, b), max(a, b), ONLINE) for size, a, b in drawn]
    placed = []
    for size, first, last, _ in sorted(buffers, key=lambda buffer: buffer[0])[::-1]:
        rivals = [(low, high) for low, high, born, dead in placed if born <= last and first <= dead]
        starts = sorted([0, *(high for _, high in rivals)])
        at = next(at for at in starts if all(at + size <= a or b <= at for a, b in rivals))
        placed.append((at, at + size, first, last))
    assert arena_size(buffers) == max((high for _, high, _, _ in placed), default=0)


def test_a_wide_graph_is_planned():
    assert tflops.analyze(fan(5000)).totals.arena_head_bytes == (5000 + 1) * 16
