"""LiteRT's heap against the real one, and what a model needs in order to load."""

import json
import platform
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tflops
from support import phone
from support.builder import SAME, graph
from support.command import run

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads glibc's heap")


def wide_window(side=64, window=9, dtype="float32"):
    g = graph()
    x = g.input((1, side, side, 1), dtype)
    weights, bias = g.constant(np.ones((1, window, window, 1)), dtype), g.constant([0.0], dtype)
    options = {"padding": SAME, "strideW": 1, "strideH": 1}
    g.returns(g.op("CONV_2D", [x, weights, bias], (1, side, side, 1), **options))
    return g.build()


def chain(*types, version=1):
    g = graph()
    x = g.input((1, 8))
    for each in types:
        x = g.op(each, [x], (1, 8))
    for code in g.model.table.operatorCodes:
        code.version = version
    g.returns(x)
    return g.build()


@needs_glibc
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5340, id="a 1x1 pool is dropped with its input"),
        pytest.param(5373, id="x times x starts no lookup table"),
        pytest.param(5510, id="x minus x starts no lookup table"),
        pytest.param(5684, id="less padding makes Ruy's buffer larger"),
        pytest.param(7292, id="so does a product that does not go to Ruy"),
    ],
)
def test_rare_networks_have_litert_s_heap(seed):
    labels, faults = phone.trial(seed)
    assert labels != ["LiteRT does not run it"]
    assert faults == []


@needs_glibc
@pytest.mark.parametrize("seeds", [range(32), pytest.param(range(32, 520), marks=pytest.mark.slow)])
def test_generated_networks_have_litert_s_partitions_and_its_heap(seeds):
    trials = {seed: phone.trial(seed) for seed in seeds}
    assert {seed: faults for seed, (_, faults) in trials.items() if faults} == {}
    labels = Counter(label for labels, _ in trials.values() for label in labels)
    assert labels.keys() >= set(phone.PRECISIONS)
    assert labels["several partitions"] >= len(seeds) / 3
    assert labels["large and narrow"] > 2 * labels["large and wide"]


@needs_glibc
def test_a_depthwise_layer_with_a_1x1_kernel_can_have_a_pointer_for_each_pixel(write):
    g, shape = graph(), (1, 200, 300, 8)
    operands = [g.input(shape), g.ones(1, 1, 1, 8), g.ones(8)]
    g.op("DEPTHWISE_CONV_2D", operands, shape, strideW=1, strideH=1, depthMultiplier=1)
    path = Path(write("m.tflite", g.build())).absolute()
    _, _, heap = phone.in_a_helper(phone.observed, str(path))
    report = tflops.analyze(path)
    assert report.ram_low_bytes <= heap <= report.ram_high_bytes


def test_a_window_costs_a_pointer_for_each_cell_at_each_pixel():
    found = tflops.analyze(wide_window()).litert
    assert found.parts["indirection"].low_bytes == 8 * 9 * 9 * 64 * 64
    assert found.ram_low_bytes == sum(each.low_bytes for each in found.parts.values())
    assert found.ram_high_bytes == sum(each.high_bytes for each in found.parts.values())
    assert found.costliest_op == 0


@pytest.mark.parametrize("rescale", [False, True])
def test_the_range_follows_the_size(rescale):
    found = tflops.analyze(wide_window(), input_shapes="1x128x128x1", rescale=rescale).litert
    assert found.parts["indirection"].low_bytes == 8 * 9 * 9 * 128 * 128


def test_every_signature_holds_the_packed_weights_of_all():
    g = graph()
    g.dense(g.input((1, 100)), 300)
    other = g.model.graph()
    other.dense(other.input((1, 200)), 400)
    g.model.signature("a", g), g.model.signature("b", other)
    for name in "ab":
        weights = tflops.analyze(g.build(), signature=name).litert.parts["weights"]
        assert weights.low_bytes == 4 * (101 * 304 + 201 * 400)  # with biases, in tiles of 8


def test_a_limit_on_memory_holds_both_ends():
    model = wide_window()
    found = tflops.analyze(model).litert
    limits = (found.ram_low_bytes - 1, found.ram_low_bytes, found.ram_high_bytes)
    checks = [tflops.check(model, max_memory=each).models[0].limits[0] for each in limits]
    assert [each.verdict for each in checks] == ["over", "undecided", "pass"]
    assert checks[0].advice == "for a microcontroller, add --target"
    assert tflops.check(model, max_peak=2 * 4 * 64 * 64).verdict == "pass"


def test_the_high_end_alone_does_not_pass_for_an_exact_figure(write):
    path = write("m.tflite", wide_window())
    assert "up to " in run("scan", path, "--columns", "memory").stdout
    assert run("scan", path, "--columns", "memory,certainty", "-f", "csv").refused("no range")


def test_growth_in_memory_compares_like_ends():
    same, larger = wide_window(window=9), wide_window(window=11)
    assert tflops.check(same, baseline=same, max_increase="memory=0%").verdict == "pass"
    assert tflops.check(larger, baseline=same, max_increase="memory=20%").verdict == "over"
    assert tflops.check(larger, baseline=same, max_increase="memory=60%").verdict == "pass"


@pytest.mark.parametrize(
    ("types", "version", "release"),
    [(["TANH"], 1, "1.14.0"), (["TANH", "GELU"], 3, "2.23.0"), (["GELU", "SIGN"], 1, "2.11.0")],
)
def test_the_oldest_release_is_the_newest_that_an_operator_needs(types, version, release):
    assert tflops.analyze(chain(*types, version=version)).litert.min_version == release


def test_a_version_that_no_release_has_gives_no_figures():
    found = tflops.analyze(chain("TANH", version=99)).litert
    assert (found.min_version, found.ram_high_bytes) == (None, None)
    assert "TANH version 99" in found.reason


@pytest.mark.parametrize(
    ("name", "version", "loads"),
    [
        *[("FULLY_CONNECTED", 17, True), ("FULLY_CONNECTED", 18, False), ("CAST", 10, True)],
        *[("BATCH_MATMUL", 5, True), ("BROADCAST_TO", 5, True), ("DEQUANTIZE", 10, True)],
        *[("EMBEDDING_LOOKUP", 6, True), ("GREATER", 3, True), ("STABLEHLO_CBRT", 1, False)],
    ],
)
def test_a_code_that_no_operator_uses_decides_whether_it_loads(name, version, loads):
    """Each verdict is what LiteRT 2.4.1 does with this model."""
    g = graph()
    g.like("TANH", g.input((1, 8)))
    g.model.table.operatorCodes[g.model.code(name)].version = version
    assert (tflops.analyze(g.build()).litert.min_version is not None) == loads


@pytest.mark.parametrize("is_in_another_signature", [False, True])
@pytest.mark.parametrize(
    ("name", "input_shapes", "output_shapes"),
    [
        ("MAX_POOL_2D", [(4, 4, 2)], [(2, 2, 2)]),
        ("AVERAGE_POOL_2D", [], [(1, 2, 2, 2)]),
        ("CONV_2D", [(1, 4, 4, 2), (2, 2), (2,)], [(1, 4, 4, 2)]),
        ("DEPTHWISE_CONV_2D", [(1, 4, 4, 2), (2, 2), (2,)], [(1, 4, 4, 2)]),
        ("DEQUANTIZE", [(4,)], []),
        ("DENSIFY", [(4,)], []),
        ("RELU", [], [(4,)]),
        ("RESHAPE", [], [(4,)]),
    ],
)
def test_an_odd_operator_leaves_the_ram_unknown(
    name, input_shapes, output_shapes, is_in_another_signature
):
    g = odd = graph()
    g.dense(g.input((1, 4)), 3)
    if is_in_another_signature:
        odd = g.model.graph()
        odd.input((1,))
        g.model.signature("a", g), g.model.signature("b", odd)
    window = {"filterHeight": 2, "filterWidth": 2, "strideH": 2, "strideW": 2}
    inputs = [odd.ones(*shape) for shape in input_shapes]
    outputs = [odd.tensor(shape) for shape in output_shapes]
    odd.connect(name, inputs, outputs, **window if "POOL" in name else {})
    report = tflops.analyze(g.build())
    assert report.ops[0].macs == 12
    assert report.litert.ram_high_bytes is None and report.litert.reason


@pytest.mark.parametrize("command", ["show", "scan"])
@pytest.mark.parametrize("target", [None, "cortex-m4", "all"])
def test_a_table_for_a_microcontroller_has_no_phone_ram(command, target, write):
    if (command, target) != ("scan", "all"):
        flags = ["--target", target] if target else []
        table = run(command, write("m.tflite", wide_window()), *flags).stdout
        assert ("RAM in LiteRT" in table) == (target is None)


def test_show_says_what_an_app_must_add(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(chain("FlexErf", "Mine", "Mfcc"))
    found = tflops.analyze(path).litert
    assert (found.flex_ops, found.custom_ops, found.ram_high_bytes) == (
        ("FlexErf",),
        ("Mine",),
        None,
    )
    wanted = "add the Select TF ops library for FlexErf and a kernel or a delegate for Mine."
    assert wanted in run("show", path).stdout


@pytest.mark.parametrize("suffix", [None, "csv", "jsonl"])
@pytest.mark.parametrize("added", ["FlexErf", "Mine"])
def test_a_new_library_leaves_growth_in_size_undecided(added, suffix, tmp_path):
    old, new = tmp_path / "old/m.tflite", tmp_path / "new/m.tflite"
    for path, model in {old: chain("TANH"), new: chain(added)}.items():
        path.parent.mkdir()
        path.write_bytes(model)
    if suffix:
        run("scan", old, "-o", old := tmp_path / f"old.{suffix}")
    checked = tflops.check(new, baseline=old, max_increase="size=50%")
    assert checked.verdict == "undecided"
    assert added in {each.new for each in checked.models[0].change.traits}
    assert tflops.check(new, baseline=new, max_increase="size=50%").verdict == "pass"


@needs_glibc
def test_measure_prints_the_heap_beside_the_range(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(wide_window())
    found = json.loads(run("show", path, "--measure", "--format", "json").stdout)["litert"]
    assert found["ram_low_bytes"] <= found["measured_bytes"] <= found["ram_high_bytes"]
