"""--zeros and --rate."""

import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tflops
from support import codes, fixture
from support.builder import UNIT_STRIDES, graph, huge, mlp, unpacked
from support.command import run
from support.models import external_weights
from support.runtimes import litert


def stored(g, real, dtype, zero_points):
    """Weights with these real values, which have a zero point for each row."""
    values = real + np.reshape(zero_points, (-1, *[1] * (real.ndim - 1)))
    if dtype in ("int4", "int2"):
        bits = int(dtype[-1])
        flat = np.resize([*values.ravel(), 1, 1, 1], (-(-real.size * bits // 8), 8 // bits))
        data = ((flat % 2**bits) << np.arange(0, 8, bits)).sum(1).astype(np.uint8).tobytes()
        w = g.tensor(real.shape, dtype, buffer=g.model.buffer(data))
    else:
        w = g.constant(values * -1.0 if "float" in dtype else values, dtype)  # with -0.0
    if "int" in dtype:
        found = g.table.tensors[w].quantization = schema.QuantizationParametersT()
        found.scale, found.zeroPoint = [1.0] * len(zero_points), list(zero_points)
    return w


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "int16", "int4", "int2"])
def test_generated_layers(dtype, seed):
    numbers, g = np.random.default_rng(seed), graph()
    units, inner, rows = numbers.integers(1, 8, 3).tolist()
    shape = (units, 3, 3, inner) if seed % 2 else (units, inner)
    real = numbers.integers(0, 2, shape)
    least, most = {"uint8": (100, 200), "int2": (-2, 1)}.get(dtype, (-8, 7))
    zero_points = numbers.integers(least, most, units if seed > 3 else 1) * ("int" in dtype)
    w = stored(g, real, dtype, zero_points.tolist())
    w = g.op("DEQUANTIZE", [w], shape) if seed % 3 else w
    if seed % 2:
        g.op("CONV_2D", [g.input((1, rows, 1, inner)), w], (1, rows, 1, units), **UNIT_STRIDES)
    else:
        g.op("FULLY_CONNECTED", [g.input((rows, inner)), w], (rows, units))
    assert tflops.analyze(g.build(), zeros=True).figure("nonzero_macs") == (
        rows * real.sum(),
        "exact",
    )


def test_a_runtime_s_sum_of_ones_is_the_count():
    g, mask = graph(), np.random.default_rng(1).integers(0, 2, (2, 5, 7))
    g.op(
        "BATCH_MATMUL",
        [g.input((3, 2, 4, 5)), g.constant(mask, "float32")],
        (3, 2, 4, 7),
        adjX=False,
    )
    (output,), _ = litert(g.build())
    assert tflops.analyze(g.build(), zeros=True).totals.nonzero_macs == output.sum()


def test_sparse_weights():
    table = unpacked(fixture("sparse").read_bytes())
    (w,) = [each for each in table.subgraphs[0].tensors if each.sparsity]
    values = np.frombuffer(bytes(table.buffers[w.buffer].data), "<f4")
    report = tflops.analyze(fixture("sparse"), zeros=True)
    uses = report.totals.macs // np.prod(w.shape)
    assert report.totals.nonzero_macs == uses * np.count_nonzero(values) < report.totals.macs


def test_a_recurrent_layer_has_two_sets_of_weights():
    g = graph()
    weights = [g.constant(np.eye(4, 3), "float32"), g.constant(np.eye(4), "float32"), g.ones(4)]
    inputs = [g.input((1, 5, 3)), *weights, g.state(1, 4)]
    g.op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, (1, 5, 4), timeMajor=False)
    assert tflops.analyze(g.build(), zeros=True).totals.nonzero_macs == 5 * (3 + 4)


def test_weights_that_cannot_be_read_are_marked():
    g = graph()
    picked = g.op("GATHER", [g.constant(np.eye(2), "float32"), g.constant([0, 0])], (2, 2), axis=0)
    g.dense(g.op("FULLY_CONNECTED", [g.input((1, 2)), picked], (1, 2)), 3)
    report = tflops.analyze(g.build(), zeros=True)
    assert report.at_least["nonzero_macs"] == 6 and "unread-weights" in codes(report)
    assert (
        tflops.analyze(external_weights().build(), zeros=True).certainty.nonzero_macs == "unknown"
    )


def test_memory_stays_flat():
    huge("big.tflite", layers=1, width=4096)
    tracemalloc.start()
    report = tflops.analyze("big.tflite", zeros=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.figure("nonzero_macs") == (0, "exact") and peak < 2**23


def test_neither_shows_without_its_flag():
    assert tflops.analyze(mlp(4, 4)).totals.nonzero_macs is None
    assert tflops.analyze(mlp(4, 4), zeros=True).totals.nonzero_macs == 4 * 4
    assert "Nonzero" not in run(fixture("cnn")).stdout + run("scan", fixture("cnn")).stdout
    assert "Nonzero" in run(fixture("cnn"), "--zeros").stdout
    assert "MFLOP/s" in run("scan", fixture("cnn"), "--rate", 30).stdout


@pytest.mark.parametrize(
    ("rate", "flops"),
    [
        ("30", 18000),
        ("30 FPS", 18000),
        ("100Hz", 60000),
        ("10ms", 60000),
        ("30ms", 20000),
        ("2s", 300),
    ],
)
def test_a_rate(rate, flops, write):
    model = write("m", mlp(10, 30))
    assert tflops.analyze(model, rate=rate).totals.flops_per_second == flops
    assert "FLOP/s" in run(model, "--rate", rate).stdout
    found = [
        run("check", model, "--rate", rate, "--max-flops", f"{n}/s") for n in (flops, flops - 1)
    ]
    assert [each.returncode for each in found] == [0, 1] and "a second" in found[0].stdout


@pytest.mark.parametrize("rate", ["0", "0ms", "fast", "-3", "30 MB", "1,500", "", "nan"])
def test_no_rate(rate):
    assert run(fixture("cnn"), "--rate", rate).refused(repr(rate))


def test_a_limit_per_second_in_a_budget_file_and_a_sweep(write):
    write("m.tflite", mlp(10, 30))
    write("tflops.toml", 'path = "m.tflite"\nrate = "10ms"\nmax-macs = "30 kMACs/s"')
    assert [run("check", *more).returncode for more in ([], ["--rate", 101])] == [0, 1]
    assert tflops.sweep("m.tflite", "1..9", batch="N", rate=10, max_flops="30k/s").largest_fit == 5
    write("tflops.toml", 'path = "m.tflite"\nmax-macs = "30k/s"')
    assert "--rate" in run("check").stdout
