"""What fills an arena and the flash, and the models that get no arena at all."""

import pytest

import tflops
from support import NAMES, codes, fixture
from support.builder import chain, graph, many_signatures, mlp
from support.command import generated, run


@pytest.mark.parametrize("target", ["cortex-m55", "esp32-s3"])
def test_the_parts_add_up(target):
    for name in NAMES:
        report = tflops.analyze(fixture(name), target=target)
        micro = report.micro
        assert sum(micro.flash.values()) == fixture(name).stat().st_size
        assert (micro.parts is None) == (micro.arena_bytes is None)
        if micro.parts:
            assert sum(micro.parts.values()) == micro.arena_bytes
            assert min(micro.parts.values()) >= 0
            assert sum(each.bytes for each in micro.peak_tensors) == micro.parts["tensors"]


def test_the_parts_of_a_small_network():
    """Two float maps of 16x16 are alive at once, and its convolutions have 32 channels in all."""
    micro = tflops.analyze(fixture("cnn"), target="reference").micro
    assert [each.bytes for each in micro.peak_tensors] == [4 * 256 * 16, 4 * 256 * 8]
    assert micro.parts["gaps"] == micro.head_bytes - 4 * 256 * 24
    assert micro.parts["quantization"] == 8 * 32
    assert tflops.analyze(mlp(64, 32), target="reference").micro.flash["weights"] == 4 * 64 * 32


def test_a_saved_report_keeps_them():
    run(fixture("cnn_int8"), "--target", "esp32", "-o", "saved.json")
    report = tflops.analyze(fixture("cnn_int8"), target="esp32")
    assert tflops.load_report("saved.json").micro == report.micro


def test_a_failed_limit_blames_the_largest_part():
    def failed(model):
        (checked,) = tflops.check(model, target="cortex-m4", max_arena=100).models
        return checked.limits[0]

    of_a_cnn, of_a_chain = failed(fixture("cnn")), failed(chain(100))
    assert of_a_cnn.tensors and of_a_cnn.costliest and not of_a_cnn.parts
    assert max(of_a_chain.parts, key=lambda each: each.new).name in ("kernel state", "bookkeeping")
    assert not (of_a_chain.tensors or of_a_chain.costliest)


def test_the_lines_for_variables(write):
    shown = run(write("m.tflite", many_signatures(1, 3)), "--target", "cortex-m4").stdout
    assert "MicroResourceVariables::Create(allocator, 3);" in shown
    assert "kTensorArenaSize, variables);" in shown
    assert tflops.analyze("m.tflite", target="cortex-m4").micro.variables == 3
    assert "variable_arena" not in run(fixture("cnn"), "--target", "cortex-m4").stdout


def test_weights_after_the_flatbuffer():
    shown = run(fixture("cnn_outside"), "--target", "cortex-m4").stdout
    assert "garbage" in shown and "buffers inside" in shown and "resolver" not in shown
    checked = tflops.check(fixture("cnn_outside"), target="cortex-m4", max_arena="1GB")
    assert checked.exit_code == 1


def joined(count):
    g = graph()
    g.op("CONCATENATION", [g.input((1, 2))] * count, (count, 2), axis=0)
    return g.build()


def test_a_limit_of_a_kernel():
    assert tflops.analyze(joined(10), target="cortex-m4").micro.arena_bytes
    assert "more than 10 inputs" in tflops.analyze(joined(11), target="cortex-m4").micro.reason


def test_mismatched_operands():
    g = graph()
    g.like("ADD", g.input((1, 3)), g.input((1, 4)), fusedActivationFunction=0)
    assert "ADD is refused" in tflops.analyze(g.build(), target="cortex-m4").micro.reason


def test_sizes_that_change_as_it_runs_are_warned_of():
    assert "arena-at-stored-size" in codes(tflops.analyze(fixture("lstm"), target="cortex-m4"))
    assert "arena-at-stored-size" not in codes(tflops.analyze(fixture("cnn"), target="cortex-m4"))


@pytest.mark.slow
def test_a_quick_round_of_generated_operators():
    shown = generated("micro", 1500)
    assert "1500 micro, 0 faults" in shown, shown
    assert int(shown.split("'a figure': ")[1][:3]) > 700
