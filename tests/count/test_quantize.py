"""`--quantize`, against what TensorFlow 2.22's converter makes of the same networks."""

import json
from pathlib import Path

import pytest

import tflops
from support import fixture
from support.builder import graph, mlp
from support.command import run

EXPORTS = {"float16": "cnn_fp16", "dynamic-range": "cnn_dynamic_range", "int8": "cnn_int8"}
FIGURES = ("macs", "params", "weight_bytes", "peak_activation_bytes", "moved_bytes", "arena_bytes")


def operators(report):
    return [(row.type, row.precision, row.weight_type) for row in report.ops]


@pytest.mark.parametrize("start", ["cnn", "cnn_fp16"])
@pytest.mark.parametrize("mode", EXPORTS)
@pytest.mark.parametrize("flags", [{}, {"input_shapes": "1x48x40x3", "rescale": True}])
def test_it_equals_the_converters_export(start, mode, flags):
    found = tflops.analyze(fixture(start), quantize=mode, target="cortex-m4", **flags)
    real = tflops.analyze(fixture(EXPORTS[mode]), target="cortex-m4", **flags)
    assert [found.figure(name) for name in FIGURES] == [real.figure(name) for name in FIGURES]
    assert sorted(operators(found), key=str) == sorted(operators(real), key=str)
    assert (found.precision, found.inputs, found.micro.runs) == (
        real.precision, real.inputs, real.micro.runs,
    )  # fmt: skip
    assert found.ram_high_bytes == pytest.approx(real.ram_high_bytes, rel=0.01)
    growth = real.weight_bytes - tflops.analyze(fixture(EXPORTS[mode])).weight_bytes
    size = found.estimated_file_bytes
    assert found.file_bytes is None
    assert size.low_bytes <= Path(fixture(EXPORTS[mode])).stat().st_size + growth <= size.high_bytes
    assert size.high_bytes < 1.15 * size.low_bytes


def concat(g, *inputs):
    return g.op("CONCATENATION", inputs, (1, 8 * len(inputs)), axis=1)


# What follows a dense layer, and the operators that the converter made of the same pattern.
PATTERNS = {
    "no int8 kernel": (lambda g, x: g.like("ELU", x), "DEQUANTIZE ELU QUANTIZE"),
    "one conversion for two readers": (
        lambda g, x: g.like("ATAN2", g.like("SIN", x), x), "DEQUANTIZE SIN ATAN2 QUANTIZE",
    ),
    "a shared scale": (lambda g, x: concat(g, x, g.dense(x, 8)), "FULLY_CONNECTED CONCATENATION"),
    "a fixed scale": (
        lambda g, x: concat(g, g.like("LOGISTIC", x), x), "LOGISTIC QUANTIZE CONCATENATION",
    ),
    "a float input to a concatenation": (
        lambda g, x: concat(g, g.like("ELU", x), x), "DEQUANTIZE ELU CONCATENATION QUANTIZE",
    ),
    "its other readers": (
        lambda g, x: concat(g, y := g.like("ELU", x), g.like("LEAKY_RELU", g.dense(y, 8))),
        "DEQUANTIZE ELU FULLY_CONNECTED QUANTIZE LEAKY_RELU DEQUANTIZE CONCATENATION QUANTIZE",
    ),
    "two concatenations": (
        lambda g, x: g.like("ADD", concat(g, x, x), concat(g, x, x)),
        "QUANTIZE CONCATENATION CONCATENATION ADD",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PATTERNS)
def test_where_conversions_go(name):
    build, expected = PATTERNS[name]
    g = graph()
    g.dense(build(g, g.dense(g.input((1, 4)), 8)), 2)
    report = tflops.analyze(g.build(), quantize="int8")
    assert [row.type for row in report.ops[1:-1]] == expected.split()
    assert ("two concatenations" in report.notes[-1].message) == (name == "two concatenations")


@pytest.mark.parametrize(("rows", "types"), [(127, ["GATHER"]), (128, ["GATHER", "DEQUANTIZE"])])
def test_a_table_of_1024_elements_becomes_int8(rows, types):
    g = graph()
    g.op("GATHER", [g.ones(rows, 8), g.input((3,), "int32")], (3, 8), axis=0)
    report = tflops.analyze(g.build(), quantize="dynamic-range")
    assert [row.type for row in report.ops] == types
    assert report.weight_bytes == rows * 8 * (4 if rows == 127 else 1)


def test_a_loop_passes_float_values():
    report = tflops.analyze(fixture("nested_loops"), quantize="int8")
    assert report.macs == tflops.analyze(fixture("nested_loops")).macs
    assert report.precision == "mixed" and report.inputs[0].dtype == "int8"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("cnn_int8", "already has int8"),
        ("cnn_dynamic_range", "already has int8"),
        ("sparse", "float model"),
    ],
)
def test_refusals(name, words):
    assert run(fixture(name), "--quantize", "int8").refused(words)


def test_an_operator_with_a_scheme_of_its_own_is_named():
    g = graph()
    g.op("RNN", [g.input((1, 4)), g.ones(8, 4), g.ones(8, 8), g.ones(8), g.state(1, 8)], (1, 8))
    with pytest.raises(tflops.TflopsError, match="RNN"):
        tflops.analyze(g.build(), quantize="int8")


@pytest.mark.parametrize(
    "command",
    [
        *(f"show M -f {each}" for each in ("table", "json", "csv", "markdown", "html", "classic")),
        *(f"scan M -f {each}" for each in ("table", "csv", "html")),
        "scan M --columns flops",
        *(f"check M --max-flops 1G -f {each}" for each in ("table", "json", "markdown")),
        *(f"sweep M --batch N --sizes 1,2 -f {each}" for each in ("table", "csv", "html")),
        "diff M M",
    ],
)
def test_every_output_says_that_the_model_is_not_exported(command):
    words = [fixture("cnn") if each == "M" else each for each in command.split()]
    done = run(*words, "--quantize", "INT8")
    assert done.returncode == 0 and "has not been exported yet" in done.stdout + done.stderr


def test_a_limit_on_the_size_is_judged_against_the_range():
    size = tflops.analyze(fixture("cnn"), quantize="int8").estimated_file_bytes
    limits = (size.low_bytes - 1, size.low_bytes, size.high_bytes)
    verdicts = [tflops.check(fixture("cnn"), quantize="int8", max_size=e).verdict for e in limits]
    assert verdicts == ["over", "undecided", "pass"]


def test_it_is_never_a_baseline(write):
    model = write("m.tflite", mlp(40, 40))
    assert run("check", model, "--quantize", "int8", "--save-baseline", "b.csv").refused("exist")
    for command, saved in (("scan", "b.csv"), ("show", "b.json")):
        run(command, model, "--quantize", "int8", "-o", saved)
        assert run("check", model, "--baseline", saved, "--max-increase", "5%").refused(
            "--quantize"
        )


def test_a_saved_report_keeps_the_estimate():
    report = tflops.analyze(fixture("cnn"), quantize="int8")
    assert tflops.load_report(json.dumps(report.to_dict()).encode()) == report


@pytest.mark.parametrize("flags", [["--measure"], ["--profile", "run.log"]])
def test_it_is_never_given_the_times_of_the_float_model(flags):
    assert run(fixture("cnn"), "--quantize", "int8", *flags).refused("--quantize")
