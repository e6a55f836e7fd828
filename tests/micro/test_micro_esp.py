"""The arena on Espressif's chips, against builds that ran in an emulator."""

import pytest

import tflops
from support import fixture
from support.builder import UNIT_STRIDES, graph, many_signatures
from support.command import run

TARGETS = ["esp32", "esp32-s3", "esp32-p4"]
# The head, the tail and the smallest arena.
MEASURED = {
    "any_size": [(128, 2472, 3984), (128, 2472, 3984), (128, 2472, 3984)],
    "branch": [(2416, 3304, 5728), (2416, 3304, 5728), (2416, 3304, 5728)],
    "cnn": [(32768, 1720, 34496), (32768, 1720, 34496), (32768, 1720, 34496)],
    "cnn_int8": [(8192, 1852, 10048), (8368, 1868, 10240), (8192, 1852, 10048)],
    "nested_loops": [(240, 1512, 3504), (240, 1512, 3504), (240, 1512, 3504)],
    "norms": [(3744, 6200, 11952), (3744, 6200, 11952), (3744, 6200, 11952)],
    "two_signatures": [(1280, 520, 1808), (1280, 520, 1808), (1280, 520, 1808)],
}


@pytest.mark.parametrize("name", MEASURED)
def test_the_measured_figures(name):
    for target, (head, tail, arena) in zip(TARGETS, MEASURED[name], strict=True):
        report = tflops.analyze(fixture(name), target=target)
        assert report.figure("arena_bytes").counted == (arena or 0)
        if "arena_bytes" not in report.at_least:
            assert (report.micro.head_bytes, report.micro.tail_bytes) == (head, tail)


def test_chips_that_build_alike_and_their_versions():
    for target in ("ESP32-C3", "esp32c6", "esp32_s2"):
        shown = run(fixture("cnn_int8"), "--target", target).stdout
        assert f"kTensorArenaSize = {MEASURED['cnn_int8'][0][2]};" in shown
        assert "esp-tflite-micro 1.4.0, ESP-NN 1.2.3" in shown


def int8(g, make, *shape):
    return make(shape, "int8", zero_point=0)


def convolution(*, depth=8, taps=1, weights_depth=None, has_bias=True):
    g = graph()
    x, w = int8(g, g.input, 1, 4, 4, depth), (4, taps, taps, weights_depth or depth)
    inputs = [x, g.ones(*w, dtype="int8", zero_point=0), *[g.ones(4, dtype="int32")] * has_bias]
    g.connect("CONV_2D", inputs, [int8(g, g.tensor, 1, 4, 4, 4)], **UNIT_STRIDES)
    return g.build()


@pytest.mark.parametrize(
    ("target", "scratch"),
    [("esp32", 0), ("esp32-s3", 8 * (4 + 16) + 64), ("esp32-p4", 20 * 4 + 64), ("esphome-s3", 192)],
)
def test_the_scratch_of_a_pointwise_layer(target, scratch):
    assert tflops.analyze(convolution(), target=target).micro.parts["scratch"] == scratch


def softmax(*shape):
    g = graph()
    y = g.tensor(shape, "int8", zero_point=-128)
    g.table.tensors[y].quantization.scale = [1 / 256]
    g.connect("SOFTMAX", [int8(g, g.input, *shape)], [y], beta=1.0)
    return g.build()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (softmax(1, 2, 9), "past its scratch"),
        (convolution(has_bias=False), "bias"),
        (convolution(weights_depth=4), "groups"),
        (fixture("lstm"), "CONCATENATION"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_allocates_and_then_fails_has_no_figure(model, words):
    assert words in tflops.analyze(model, target="esp32").micro.reason
    assert tflops.analyze(model, target="reference").micro.arena_bytes


def test_esphome_has_only_its_own_operators_and_room_for_20_variables():
    assert "register SOFTMAX" in tflops.analyze(softmax(1, 9), target="esphome-s3").micro.reason
    found = [tflops.analyze(many_signatures(1, n), target="esphome-s3").micro for n in (20, 21)]
    assert found[0].arena_bytes and "20 variables" in found[1].reason
