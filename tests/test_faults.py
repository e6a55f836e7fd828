"""An unexpected exception in one model is that model's error, and the others are still counted."""

import multiprocessing
import os
import shutil
import tomllib
from pathlib import Path

import pytest

import tflops
from support.builder import mlp
from support.command import run
from support.faults import raw_faults
from support.packing import zipped
from tflops.count.counter import ModelCounter

FAULT = "a fault in tflops (ZeroDivisionError at test_faults.py:"


@pytest.fixture(autouse=True, params=["__init__", "count"])
def one_odd_model(request, monkeypatch, write):
    """Three models, of which the second fails as it is opened or as it is counted."""
    original = getattr(ModelCounter, request.param)

    def failing(counter, *arguments):
        result = original(counter, *arguments)
        return 1 // 0 if counter.name.endswith("b.tflite") else result

    monkeypatch.setattr(ModelCounter, request.param, failing)
    for width, name in enumerate("abc", 2):
        write(f"models/{name}.tflite", mlp(4, width))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_scan_goes_on(jobs):
    if jobs > 1 and multiprocessing.get_start_method() != "fork":
        pytest.skip("only a forked worker has the fault")
    done = run("scan", "models", "--jobs", jobs, "-f", "jsonl")
    assert (done.returncode, [row["macs"] for row in done.lines]) == (2, [8, None, 16])
    assert done.lines[1]["error"].startswith(FAULT)


def test_a_check_goes_on():
    result = tflops.check("models", max_macs=10)
    assert [each.verdict for each in result.models] == ["pass", "error", "over"]
    assert FAULT in result.models[1].error
    assert tflops.check("models", save_baseline="b.csv").saved == ""


def test_a_diff_goes_on(write):
    shutil.copytree("models", "old")
    write("models/c.tflite", mlp(4, 9))
    first, odd, last = tflops.diff("old", "models").models
    assert (first.change, last.change, last.error) == ("unchanged", "changed", None)
    assert FAULT in odd.error


def test_an_odd_model_that_is_gone_stops_nothing(write):
    shutil.copytree("models", "old")
    os.remove("models/b.tflite")
    write("models/d.tflite", mlp(4, 9))
    changes = [each.change for each in tflops.diff("old", "models").models]
    assert changes == ["unchanged", "unchanged", "added", "removed"]
    result = tflops.check("models", baseline="old", max_increase=0, allow_new=True)
    assert [each.verdict for each in result.models] == ["pass", "pass", "undecided"]


def test_init_goes_on_and_names_the_model():
    done = run("init")
    assert "models/b.tflite is excluded" in done.stderr and FAULT in done.stderr
    budgets = tomllib.loads(Path("tflops.toml").read_text())["budget"]
    assert [each["path"] for each in budgets] == ["models/a.tflite", "models/c.tflite"]


def test_a_fault_in_opening_a_container(monkeypatch, write):
    monkeypatch.setattr("tflops.sources.archives.entries", lambda *_: 1 // 0)
    archive = write("app.zip", zipped({"m.tflite": mlp(4, 4)}))
    broken, counted = tflops.scan(archive, "models/a.tflite")
    assert broken.error.startswith(FAULT) and counted.macs == 8


def test_a_fuzzer_sees_the_exception_itself():
    with raw_faults(), pytest.raises(ZeroDivisionError):
        list(tflops.scan("models"))
