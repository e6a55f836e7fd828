"""Saved reports and budget files keep opening."""

import json
import pickle
import shutil

import pytest

import tflops
from support import CNN_MACS, NAMES, RELEASED, fixture, is_within
from support.command import run


@pytest.mark.parametrize("name", NAMES)
def test_a_report_survives_saving(name):
    report = tflops.analyze(fixture(name), convention="all", assume={"X": 1}, loop_iterations=2)
    assert tflops.load_report(json.dumps(report.to_dict()).encode()) == report
    assert pickle.loads(pickle.dumps(report)) == report


def test_report_schema_1():
    report = tflops.load_report(RELEASED / "report-1.json")
    assert report.totals.macs == 2 * CNN_MACS
    assert is_within(json.loads((RELEASED / "report-1.json").read_text()), report.to_dict())
    assert (report.certainty.macs, report.ops[0].certainty) == ("exact", "exact")


def test_budget_schema_1():
    shutil.copytree(RELEASED, "app")
    shutil.copy(fixture("cnn"), "app")
    (result,) = run("check", "--config", "app/budget-1.toml", "-f", "json").json["models"]
    assert [each["verdict"] for each in result["limits"]] == ["pass"] * 5 + ["undecided", "pass"]


@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_the_report_of_a_later_release(release):
    saved = RELEASED / f"report-1-v{release}.json"
    report = tflops.load_report(saved)
    assert (report.totals.macs, report.micro.target) == (CNN_MACS, "cortex-m4")
    assert is_within(json.loads(saved.read_text()), report.to_dict())


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("scan-*")), ids=lambda path: path.name)
def test_the_scans_of_a_later_release(saved):
    model = shutil.copy(fixture("cnn_int8"), ".")
    (result,) = tflops.check(model, baseline=saved, max_increase="macs=0%").models
    assert (result.verdict, result.limits[0].limit) == ("pass", CNN_MACS)


@pytest.mark.parametrize("release", ["0.2", "0.3"])
def test_the_budget_file_of_a_later_release(release):
    shutil.copytree(RELEASED, "app")
    shutil.copy(fixture("cnn_int8"), "app"), shutil.copy(fixture("language"), "app")
    result = tflops.check(config=f"app/budget-1-v{release}.toml")
    assert result and len(result.models[0].limits) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda report: report["totals"].pop("macs"), "totals.macs is missing"),
        (lambda report: report["totals"].update(flops=9.5), "totals.flops must be a whole number"),
        (lambda report: report["totals"].update(complete=1), "true or false"),
        (lambda report: report["ops"][2].update(status="fine"), r"ops\[2\].status cannot be"),
        (lambda report: report.pop("schema"), "not a saved report"),
    ],
)
def test_a_damaged_report_names_the_place(change, message):
    report = tflops.analyze(fixture("cnn")).to_dict()
    change(report)
    with pytest.raises(tflops.TflopsError, match=message):
        tflops.load_report(json.dumps(report).encode())


def test_numbers_that_another_tool_rewrote():
    report = tflops.analyze(fixture("cnn"), batch=2)
    for rewrite in (float, str):
        text = json.dumps(json.loads(json.dumps(report.to_dict()), parse_int=rewrite))
        assert tflops.load_report(text.encode()).totals == report.totals


def test_the_public_api():
    assert all(getattr(tflops, name).__doc__ for name in tflops.__all__)


def test_keys_of_a_later_release_are_passed_over():
    report = tflops.analyze(fixture("cnn"))
    document = report.to_dict()
    for record in (document, document["totals"], document["ops"][0], document["settings"]):
        record["newer"] = 1
    assert tflops.load_report(json.dumps(document).encode()) == report
