"""LiteRT's heap against the real one, and what a model needs in order to load."""

import json
import platform
import subprocess
import sys

import numpy as np
import pytest

import tflops
from support.builder import SAME, graph
from support.command import run
from support.layers import Layers

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads glibc's heap")
MEASURE = """
import json, sys
from tflops.profiles.heap import heap_of
print(json.dumps([heap_of(path, None, []) for path in sys.argv[1:]]))
"""


def real_heaps(paths):
    done = subprocess.run([sys.executable, "-c", MEASURE, *paths], capture_output=True, check=True)
    return json.loads(done.stdout)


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
@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.slow)])
def test_the_real_heap_of_a_generated_network_lies_in_its_range(seeds, tmp_path):
    paths = [tmp_path / f"{seed}.tflite" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        path.write_bytes(Layers(seed, side=(24, 72), channels=(1, 48)).g.build())
    ranges = [tflops.analyze(path).litert for path in paths]
    outside = [
        (seed, found.ram_low_bytes, heap, found.ram_high_bytes)
        for seed, found, heap in zip(seeds, ranges, real_heaps(paths), strict=True)
        if not found.ram_low_bytes <= heap <= found.ram_high_bytes
    ]
    assert not outside
    large = [each for each in ranges if each.ram_low_bytes > 10**6]
    assert np.median([each.ram_high_bytes / each.ram_low_bytes for each in large]) < 2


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
        assert weights.low_bytes == 4 * (100 * 300 + 200 * 400)


def test_a_limit_on_memory_holds_both_ends():
    model = wide_window()
    found = tflops.analyze(model).litert
    limits = (found.ram_low_bytes - 1, found.ram_low_bytes, found.ram_high_bytes)
    checks = [tflops.check(model, max_memory=each).models[0].limits[0] for each in limits]
    assert [each.verdict for each in checks] == ["over", "undecided", "pass"]
    assert "max-peak" in checks[0].advice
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
