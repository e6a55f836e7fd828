"""`tflops savings`. Each saving of bytes is really made, and the file must shrink by that much."""

import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.tools import flatbuffer_utils

import tflops
from support import NAMES, fixture
from support.builder import graph, mlp
from support.command import run

RANDOM = np.random.default_rng(0)


def saving(model, change, **keywords):
    return next((e for e in tflops.savings(model, **keywords).savings if e.change == change), None)


def rewritten(data, change=lambda model: None):
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(data))
    change(model)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def assert_it_saves(data, name, change):
    data = rewritten(data)  # so that both files are laid out by the same writer
    found, after = saving(data, name), rewritten(data, change)
    size = found.estimated_file_bytes
    assert size.low_bytes <= len(after) <= size.high_bytes < size.low_bytes + 1000
    assert (size.low_bytes + size.high_bytes) // 2 == len(data) - found.saved_file_bytes
    assert tflops.analyze(after).flops == found.flops
    return found


def test_duplicate_weights():
    g, weights = graph(), RANDOM.random((32, 32))
    almost = weights.copy()
    almost[-1, -1] += 1
    x = g.input((1, 32))
    for each in (weights, weights, almost, weights):
        x = g.op("FULLY_CONNECTED", [x, g.constant(each, "float32"), -1], (1, 32))

    def share_buffers(model):
        first = {}
        for tensor in model.subgraphs[0].tensors:
            if (data := model.buffers[tensor.buffer].data) is not None:
                own, tensor.buffer = tensor.buffer, first.setdefault(bytes(data), tensor.buffer)
                model.buffers[own].data = data if own == tensor.buffer else None

    assert assert_it_saves(g.build(), "duplicate-weights", share_buffers).saved_file_bytes == 8192


@pytest.mark.parametrize("small", [(1, 1, 1, 8), (1, 20, 1, 8), (1, 1, 30, 1), (1, 1, 1, 1)])
def test_a_repeated_constant(small):
    g, values = graph(), RANDOM.random(small).astype("float32")
    full = (1, 20, 30, 8)
    constant = g.constant(np.broadcast_to(values, full), "float32")
    g.like("ADD", g.input(full), constant)

    def broadcast(model):
        tensor = model.subgraphs[0].tensors[constant]
        tensor.shape, model.buffers[tensor.buffer].data = small, values.view("u1").ravel()

    found = assert_it_saves(g.build(), "repeated-constant", broadcast)
    assert found.saved_file_bytes == 4 * 4800 - values.nbytes


def test_a_constant_that_sets_the_output_size_or_differs_once_stays():
    g = graph()
    g.op("ADD", [g.input((1, 1)), g.ones(50, 50)], (50, 50))
    values = np.ones((50, 50))
    values[-1, -1] = 2
    g.like("MUL", g.input((50, 50)), g.constant(values, "float32"))
    assert saving(g.build(), "repeated-constant") is None


def test_unused_data():
    g = graph()
    g.dense(g.input((1, 8)), 8)
    g.model.buffer(bytes(5000))
    other = g.model.graph()
    other.dense(other.input((1, 30)), 30)

    def prune(model):
        del model.subgraphs[1]
        for buffer in model.buffers[2:]:
            buffer.data = None

    assert "2 buffers and 1 subgraph" in assert_it_saves(g.build(), "unused-data", prune).how


@pytest.mark.parametrize("name", ["cnn_int8", "norms", "nested_loops"])
def test_names(name):
    def strip(model):
        signatures = model.signatureDefs
        flatbuffer_utils.strip_strings(model)
        model.signatureDefs = signatures
        for entry in model.metadata:
            if entry.name == b"CONVERSION_METADATA":
                model.buffers[entry.buffer].data = None

    data = rewritten(Path(fixture(name)).read_bytes())
    size = saving(data, "names").estimated_file_bytes
    assert size.low_bytes <= len(rewritten(data, strip)) <= size.high_bytes


def with_edges(is_float):
    g = graph()
    x = g.input(
        (1, 4000), "float32" if is_float else "int8", **({} if is_float else {"zero_point": 0})
    )
    if is_float:
        (x,) = g.connect("QUANTIZE", [x], [g.tensor((1, 4000), "int8", zero_point=0)])
    weights, y = g.ones(2, 4000, dtype="int8", zero_point=0), g.tensor((1, 2), "int8", zero_point=0)
    g.connect("FULLY_CONNECTED", [x, weights, -1], [y])
    if is_float:
        g.op("DEQUANTIZE", [y], (1, 2))
    return g.build()


def test_float_edges():
    found = saving(with_edges(True), "float-edges", target="cortex-m4")
    assert found.arena_bytes == tflops.analyze(with_edges(False), target="cortex-m4").arena_bytes
    assert saving(with_edges(False), "float-edges", target="cortex-m4") is None


def test_transposes():
    g = graph()
    x = g.op("TRANSPOSE", [g.input((1, 2, 6, 6)), g.constant([0, 2, 3, 1])], (1, 6, 6, 2))
    g.op("CONV_2D", [x, g.ones(2, 1, 1, 2), -1], (1, 6, 6, 2), strideW=1, strideH=1)
    moved = 2 * 288 + 16
    assert (
        f"{moved / (moved + 2 * 288 + 16):.1%} of the moved" in saving(g.build(), "transposes").how
    )


def test_foldable():
    g = graph()
    g.like("MUL", g.dense(g.input((1, 4)), 16), g.constant(RANDOM.random(16), "float32"))
    assert "16 operations" in saving(g.build(), "foldable").how


def test_a_microcontroller_is_offered_only_what_it_runs():
    found = tflops.savings(fixture("cnn"), target="cortex-m4")
    assert {each.change for each in found.savings} == {"int8", "input-size", "names"}
    real = tflops.analyze(fixture("cnn_int8"), target="cortex-m4")
    assert (found.savings[0].change, found.savings[0].arena_bytes) == ("int8", real.arena_bytes)


def test_what_gets_worse_is_shown(write):
    g = graph()
    g.like("ADD", g.input((300, 300)), g.ones(300, 300))  # float16 is expanded beside the file
    assert saving(g.build(), "float16").worse == ("ram_high_bytes",)
    assert "(worse)" in run("savings", write("m.tflite", g.build())).stdout


@pytest.mark.parametrize(
    "limit", [{"max_flops": "100k"}, {"max_memory": "20kB", "target": "cortex-m4"}]
)
def test_the_input_is_the_largest_that_fits(limit):
    swept = tflops.sweep(fixture("cnn"), "8..31", input_shapes="1xNxNx3", rescale=True, **limit)
    found = saving(fixture("cnn"), "input-size", **limit)
    assert found.fits and found.input_shapes[0].endswith(
        f"=1x{swept.largest_fit}x{swept.largest_fit}x3"
    )


def test_without_limits_it_is_three_quarters():
    found = saving(fixture("cnn"), "input-size")
    assert found.fits is None and "1x24x24x3" in found.how


def test_if_no_change_fits_two_are_combined():
    found = tflops.savings(fixture("cnn"), max_flops="100k", precision="int8")
    assert [each.change for each in found.savings if each.fits] == ["int8+input-size"]


def test_if_nothing_helps_it_says_so(write):
    g = graph()
    x = g.input((1, 9000), "int8", zero_point=0, name="")
    weights = g.constant(RANDOM.integers(-99, 99, (2, 9000)), "int8", zero_point=0, name="")
    g.connect("FULLY_CONNECTED", [x, weights, -1], [g.tensor((1, 2), "int8", "", 0)])
    assert "No change" in run("savings", write("m.tflite", g.build())).stdout


@pytest.mark.parametrize("name", NAMES)
def test_the_parts_add_up_for_every_fixture(name):
    data, found = Path(fixture(name)).read_bytes(), run("savings", fixture(name), "-f", "json").json
    assert sum(found["file_parts"].values()) == len(data)
    assert found["compressed_bytes"] == len(zlib.compress(data))


def test_memory_does_not_grow_with_the_file(write):
    g = graph()
    x = g.input((2000, 2000))
    g.like("MUL", g.like("ADD", x, g.ones(2000, 2000)), g.ones(2000, 2000))
    path = write("m.tflite", g.build())
    tflops.savings(mlp(4, 4))
    tracemalloc.start()
    found = tflops.savings(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {"duplicate-weights", "repeated-constant"} <= {each.change for each in found.savings}
    assert peak < 10**7 and not found.is_compressed_size_exact  # the file has 32 MB


def test_a_failed_check_names_a_change_that_fits(monkeypatch):
    monkeypatch.setattr("tflops.reading.data.Bytes.chunks", None)
    flags = ("--target", "cortex-m4", "--max-memory", "16kB")
    line = "As int8 it would need 10.10 kB, which fits. See `tflops savings`."
    assert line in run("check", fixture("cnn"), *flags).stdout
    assert "savings" not in run("check", fixture("cnn_int8"), *flags).stdout
