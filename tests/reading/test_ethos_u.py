"""Models that Vela compiled, against their counts before compilation."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

import tflops
from support import CNN_MACS, codes, fixture
from support.builder import graph
from support.command import run
from support.models import NPU_CONVOLUTION, ethos_u

STOP = 0


def test_a_command_stream():
    report = tflops.analyze(ethos_u(*NPU_CONVOLUTION, 0x002, STOP))
    assert (report.totals.macs, report.totals.complete) == (2 * 32 * 9 * 8, True)
    assert [(row.type, row.depth, row.runs) for row in report.ops] == [
        ("ethos-u", 0, 1),
        ("NPU_CONVOLUTION", 1, 2),
    ]
    assert (report.micro.npu, report.micro.npu_sram_bytes) == ("ethos-u55-128", 640)
    assert (report.totals.weight_bytes, report.certainty.weight_bytes, report.certainty.params) == (
        48,
        "exact",
        "unknown",
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ethos_u(*NPU_CONVOLUTION, 0x008, STOP), "command 0x008"),
        (ethos_u(*NPU_CONVOLUTION, 0x4100, 0, STOP), "command 0x4100"),
        (ethos_u(*NPU_CONVOLUTION), "cut short"),
        (ethos_u(0x002, STOP), "before its"),
        (ethos_u(STOP, product=9), "an Ethos-U that"),
    ],
    ids=["unknown", "branch", "no stop", "unset", "product"],
)
def test_what_cannot_be_decoded_is_incomplete(model, cause):
    assert cause in tflops.analyze(model).doubts[0]


def test_a_command_stream_says_nothing_about_another_size():
    assert not tflops.analyze(ethos_u(*NPU_CONVOLUTION, STOP), batch=2).totals.complete


@pytest.mark.parametrize("target", ["rp2040", "rp2350", "esp32", "esp32-s3", "esp32-p4"])
@pytest.mark.parametrize("limit", ["max_memory", "max_size"])
def test_a_chip_with_no_npu_does_not_run_it(target, limit):
    result = tflops.check(ethos_u(*NPU_CONVOLUTION, STOP), target=target, **{limit: "1MB"})
    assert result.verdict == "over" and "no Ethos-U" in repr(result)


@pytest.mark.parametrize("command", [["check", "--max-memory", "1MB"], ["scan"]])
def test_a_bare_core_also_needs_the_npu(command, write):
    done = run(*command, write("m", ethos_u(*NPU_CONVOLUTION, STOP)), "--target", "cortex-m4")
    assert done.returncode == 0 and "needs an Ethos-U55-128" in done.stdout
    assert "Ethos" not in run(*command, fixture("cnn_int8"), "--target", "cortex-m4").stdout


def compiled(path, npu, *flags):
    vela = [Path(sys.executable).with_name("vela"), path, "--accelerator-config", npu, *flags]
    subprocess.run([*vela, "--output-dir", "out"], check=True, capture_output=True)
    with open(next(Path("out").glob("*.csv"))) as file:
        (summary,) = csv.DictReader(file)
    return tflops.analyze(next(Path("out").glob("*.tflite"))), summary


@pytest.mark.vela
@pytest.mark.parametrize("npu", ["ethos-u55-64", "ethos-u65-512", "ethos-u85-256"])
@pytest.mark.parametrize("payload", ["COP1", "COP2"])
def test_the_int8_fixture(npu, payload):
    report, summary = compiled(fixture("cnn_int8"), npu, "--cop-format", payload)
    assert (report.totals.macs, report.totals.complete, report.micro.npu) == (CNN_MACS, True, npu)
    assert report.micro.npu_sram_bytes == float(summary["sram_memory_used"]) * 1024


@pytest.mark.vela
@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-128"])
def test_a_product_of_activations_and_a_fallback(npu, write):
    g = graph()
    a, b = (g.input(shape, "int8", zero_point=0) for shape in ((1, 2, 5, 16), (1, 2, 16, 3)))
    product = g.tensor((1, 2, 5, 3), "int8", zero_point=0)
    g.connect("BATCH_MATMUL", [a, b], [product], adjX=False)
    g.dense(g.op("DEQUANTIZE", [product], (1, 2, 5, 3)), 7)
    report, _ = compiled(write("m.tflite", g.build()), npu)
    assert (report.totals.macs, report.totals.complete) == (30 * 16 + 30 * 7, True)
    assert "cpu-fallback" in codes(report)
