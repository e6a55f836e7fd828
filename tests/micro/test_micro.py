"""The whole arena for a target, against builds of TFLite Micro for Cortex-M."""

import struct

import pytest
from ai_edge_litert import schema_py_generated as schema

import tflops
from support import fixture
from support.builder import UNIT_STRIDES, graph, mlp, packed, unpacked, with_mystery
from support.command import run
from support.runtimes import micro_arena_head

TARGETS = ["reference", "cortex-m3", "cortex-m4", "cortex-m55"]
# The head, the tail and the smallest arena that a build for each target measured, or None where
# it refused the model.
MEASURED = {
    "any_size": [(128, 2432, 3952), (128, 2304, 3824), (128, 2304, 3824), (128, 2304, 3824)],
    "attention": [None, None, None, None],
    "branch": [(2416, 3296, 5712), (2416, 3392, 5808), (2416, 3392, 5808), (2416, 3392, 5808)],
    "cnn": [(32768, 1712, 34480), (32768, 1504, 34272), (32768, 1504, 34272), (32768, 1504, 34272)],
    "cnn_dynamic_range": [None, None, None, None],
    "cnn_fp16": [None, None, None, None],
    "cnn_int8": [
        (8192, 1844, 10048),
        (8192, 1892, 10096),
        (8192, 1892, 10096),
        (8560, 1940, 10512),
    ],
    "cnn_outside": [None, None, None, None],
    "growing_loop": [None, None, None, None],  # it allocates, and then overruns its carry
    "lstm": [(2192, 3264, 7184), (2192, 3360, 7280), (2192, 3360, 7280), (2192, 3360, 7280)],
    "nested_loops": [(240, 1488, 3488), (240, 1520, 3520), (240, 1520, 3520), (240, 1520, 3520)],
    "norms": [(3744, 6064, 11824), (3744, 5744, 11504), (3744, 5744, 11504), (3744, 5744, 11504)],
    "pooled_rows": [None, None, None, None],
    "selected_rows": [None, None, None, None],
    "sparse": [None, None, None, None],
    "spectrogram": [None, None, None, None],
    "two_signatures": [(1280, 480, 1760), (1280, 544, 1824), (1280, 544, 1824), (1280, 544, 1824)],
    "until_converged": [(144, 656, 1424), (144, 688, 1456), (144, 688, 1456), (144, 688, 1456)],
}


@pytest.mark.parametrize("name", MEASURED)
def test_the_measured_figures(name):
    reports = [tflops.analyze(fixture(name), target=target) for target in TARGETS]
    if "arena_bytes" in reports[0].at_least:  # the builds ran it at a size of 1
        assert [each.at_least["arena_bytes"] for each in reports] == [m[2] for m in MEASURED[name]]
        return
    found = [each.micro for each in reports]
    figures = [
        each.arena_bytes and (each.head_bytes, each.tail_bytes, each.arena_bytes) for each in found
    ]
    assert figures == MEASURED[name]
    assert [each.reason is None for each in found] == list(map(bool, figures))


def test_no_figure_at_a_size_that_the_file_does_not_store():
    assert "--rescale" in tflops.analyze(fixture("cnn"), target="cortex-m4", batch=2).micro.reason


def test_an_open_size_is_run_at_1_which_passes_no_budget():
    micro = tflops.analyze(fixture("any_size"), target="cortex-m4").micro
    assert micro.arena_bytes is None and "open size" in micro.reason
    assert tflops.check(fixture("any_size"), target="cortex-m4", max_arena="1MB").exit_code == 3


def test_the_reason_names_every_operator_that_would_not_run():
    g = graph()
    x = g.input((1, 4, 4, 2), "uint8", zero_point=0)
    x = g.like(
        "CONV_2D", x, g.ones(2, 1, 1, 2, dtype="uint8"), g.ones(2, dtype="int32"), **UNIT_STRIDES
    )
    g.like("GELU", g.like("SIN", g.op("CAST", [x], (1, 4, 4, 2), "int8")))
    report = tflops.analyze(g.build(), target="cortex-m4")
    assert (report.micro.arena_bytes, report.totals.arena_head_bytes) == (None, None)
    assert all(name in report.micro.reason for name in ("CONV_2D", "CAST", "SIN", "GELU"))


def test_an_unpredictable_kernel_is_called_so():
    g = graph()
    x, w = (
        g.input((1, 1, 9, 1), "int8", zero_point=0),
        g.ones(1, 1, 3, 4, dtype="int8", zero_point=0),
    )
    y = g.tensor((1, 1, 9, 4), "int8", zero_point=0)
    bias = g.ones(4, dtype="int32")
    g.connect("DEPTHWISE_CONV_2D", [x, w, bias], [y], depthMultiplier=4, **UNIT_STRIDES)
    assert "unpredictable" in tflops.analyze(g.build(), target="cortex-m55").micro.reason
    assert tflops.analyze(g.build(), target="cortex-m4").micro.arena_bytes


def test_cores_that_build_alike():
    def arena(target):
        return tflops.analyze(fixture("cnn_int8"), target=target).micro.arena_bytes

    assert list(map(arena, ("Cortex-M0+", "cortex_m7", "M85"))) == list(map(arena, TARGETS[1:]))
    assert list(map(arena, ("RP2040", "rp2350"))) == list(map(arena, TARGETS[1:3]))
    assert "Pico's own port" in run(fixture("cnn"), "--target", "rp2040").stdout
    assert run(fixture("cnn"), "--target", "avr").refused("Cortex-M: cortex-m0", "Espressif: esp32")


def test_what_to_paste():
    shown = run(fixture("cnn_int8"), "--target", "cortex-m4").stdout
    methods = (
        "Conv2D DepthwiseConv2D FullyConnected MaxPool2D Pack Reshape Shape Softmax StridedSlice"
    )
    assert f"constexpr int kTensorArenaSize = {MEASURED['cnn_int8'][2][2]};" in shown
    calls = "".join(f"resolver.Add{method}();\n" for method in methods.split())
    assert f"MicroMutableOpResolver<9> resolver;\n{calls}" in shown
    assert "90b983c" in shown and "vendors' kernels" in shown
    assert tflops.analyze(with_mystery(4), target="cortex-m4").micro.operators is None


def test_every_command_follows_the_target():
    path, target = fixture("cnn_int8"), ["--target", "cortex-m4"]
    _, _, arena = MEASURED["cnn_int8"][2]
    assert [
        run("check", path, *target, "--max-arena", n).returncode for n in (arena, arena - 1)
    ] == [0, 1]
    assert run("scan", path, *target, "-f", "jsonl").lines[0]["arena_bytes"] == arena
    assert (
        run("diff", path, path, *target, "-f", "json").json["totals"]["arena_bytes"]["new"] == arena
    )
    swept = run(
        "sweep", path, *target, "--batch", "N", "--sizes", "1,2", "--max-arena", arena, "-f", "json"
    )
    assert swept.json["largest_fit"] == 1
    assert f"kTensorArenaSize = {arena}" in run(path, *target, "-f", "html").stdout
    run("scan", path, *target, "-o", "old.csv")
    (model,) = tflops.check(path, baseline="old.csv", max_increase="arena=0").models
    assert (model.limits[0].baseline, model.verdict) == (arena, "pass")


def stored_minus_one(g):
    g.op("RESHAPE", [g.input((8, 8)), g.constant([1, -1])])
    g.table.tensors[-1].shape = [1, -1]


@pytest.mark.parametrize(
    "add",
    [
        lambda g: g.op("GATHER", [g.input((50, 30)), g.input((40,), "int32")], (1, 1), axis=0),
        lambda g: g.op("GATHER_ND", [g.input((50, 30)), g.input((40, 1), "int32")], (1, 1)),
        lambda g: g.op("DEPTH_TO_SPACE", [g.input((1, 8, 8, 16))], (1, 1, 1, 1), blockSize=2),
        lambda g: g.op("SPACE_TO_DEPTH", [g.input((1, 8, 8, 16))], (1, 1, 1, 1), blockSize=2),
        lambda g: g.op(
            "L2_POOL_2D",
            [g.input((1, 8, 8, 4))],
            (1, 1, 1, 4),
            filterHeight=2,
            filterWidth=2,
            **UNIT_STRIDES,
        ),
        stored_minus_one,
    ],
)
def test_kernels_that_recompute_their_outputs(add):
    add(g := graph())
    assert tflops.analyze(g.build()).totals.arena_head_bytes == micro_arena_head(g.build())


def test_the_last_offline_plan_holds():
    table = unpacked(mlp(4, 8))
    table.metadata = []
    for offset in (64, 4096):
        table.buffers.append(schema.BufferT())
        table.buffers[-1].data = list(struct.pack("<6i", 1, 1, 3, offset, -1, -1))
        table.metadata.append(schema.MetadataT())
        table.metadata[-1].name, table.metadata[-1].buffer = (
            "OfflineMemoryAllocation",
            len(table.buffers) - 1,
        )
    assert (
        tflops.analyze(packed(table)).totals.arena_head_bytes
        == micro_arena_head(packed(table))
        == 4112
    )


def test_a_layer_with_no_output_has_no_arena():
    table = unpacked(mlp(4, 8))
    table.subgraphs[0].operators[0].outputs = table.subgraphs[0].outputs = []
    micro = tflops.analyze(packed(table), target="cortex-m4").micro
    assert micro.arena_bytes is None and "no output" in micro.reason
