"""Saved reports and budget files keep opening."""

import json
import pickle
import shutil

import pandas
import pytest

import tflops
from support import CNN_MACS, FIXTURES, NAMES, RELEASED, fixture, is_within
from support.builder import mlp, with_mystery
from support.command import run
from tflops.saved.scans import rows_in
from tflops.sources.members import open_source


@pytest.mark.parametrize("name", NAMES)
def test_a_report_survives_saving(name):
    report = tflops.analyze(fixture(name), convention="all", assume={"X": 1}, loop_iterations=2)
    assert tflops.load_report(json.dumps(report.to_dict()).encode()) == report
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("report-*")), ids=lambda path: path.name)
def test_a_released_report_opens_whole(saved):
    """Each number is still there, as a figure or as its lower bound."""
    old, new = json.loads(saved.read_text()), tflops.load_report(saved).to_dict()
    for record in (new, *new["signatures"]):
        figures = record.get("totals", record)
        assert record["at_least"].keys() <= {name for name in figures if figures[name] is None}
        figures.update(record["at_least"])
        if not figures["complete"]:
            figures.update({key: figures[key] or 0 for key in ("bias_ops", "converter_ops")})
    new |= {f"model_{name}": least for name, least in new["model_at_least"].items()}
    assert is_within(old, new | {"schema": old["schema"]})


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])
def test_an_old_report_gives_no_number_for_what_is_not_exact(release):
    report = tflops.load_report(RELEASED / f"report-1-inexact-v{release}.json")
    assert (report.flops, report.macs, report.signatures[0].flops) == (None, None, None)
    assert (report.at_least["flops"], report.params) == (128, 65)
    assert {row.certainty for row in report.ops if row.depth} == {"at_least"}


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("scan-inexact-*")), ids=lambda p: p.name)
def test_nor_does_an_old_scan(saved):
    exact, open_loop, open_size, _ = rows_in(open_source(saved)[0].data)
    assert (exact.macs, exact.precision) == (CNN_MACS, None)
    assert exact.weight_type == (None if "0.1" in saved.name else "int8")
    assert (open_loop.macs, open_loop.at_least["macs"]) == (None, 64)
    assert (open_size.macs, open_size.certainty.macs) == (None, "unknown")


@pytest.mark.parametrize("extension", ["csv", "json", "jsonl"])
def test_a_scan_survives_saving(extension):
    run("scan", FIXTURES, "--target", "cortex-m4", "-j", 1, "-o", path := f"scan.{extension}")
    assert rows_in(open_source(path)[0].data) == list(tflops.scan(FIXTURES, target="cortex-m4"))


@pytest.mark.parametrize(
    "options",
    [
        {"na_rep": "NaN"},
        {"na_rep": "NA", "float_format": "%.3f"},
        {"float_format": "{:,.0f}".format},
        {"float_format": "%.3f", "decimal": ",", "sep": ";"},
    ],
)
def test_a_scan_that_pandas_wrote_again(options, write):
    write("zoo/round.tflite", mlp(100, 120)), write("zoo/odd.tflite", mlp(111, 111))
    write("zoo/unsure.tflite", with_mystery(4, 8))  # so that pandas makes floats of the counts
    run("scan", "zoo", "-o", "ours.csv")
    pandas.read_csv("ours.csv").to_csv("theirs.csv", **options)
    ours, theirs = (rows_in(open_source(each)[0].data) for each in ("ours.csv", "theirs.csv"))
    assert theirs == ours and ours[1].macs == 12_000


def test_round_thousands_alone_are_ambiguous(write):
    with pytest.raises(tflops.TflopsError, match=r"line 2, macs: '12\.000' is ambiguous"):
        rows_in(open_source(b"model,macs,complete\nm,12.000,true\n")[0].data)


def test_budget_schema_1():
    shutil.copytree(RELEASED, "app")
    shutil.copy(fixture("cnn"), "app")
    (result,) = run("check", "--config", "app/budget-1.toml", "-f", "json").json["models"]
    verdicts = {each["label"]: each["verdict"] for each in result["limits"]}
    assert len(verdicts) == 9 and verdicts["FLOPs against the baseline"] == "pass"


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("scan-*")), ids=lambda path: path.name)
def test_a_released_scan_serves_as_a_baseline(saved):
    model = shutil.copy(fixture("cnn_int8"), ".")
    (result,) = tflops.check(model, baseline=saved, max_increase="macs=0%").models
    assert (result.verdict, result.limits[0].limit) == ("pass", CNN_MACS)


# What the first budget of each file says, with 0% or 1kB added to the baseline's figures.
INT8_BYTES, INT8_PEAK, INT8_ARENA = 16_368, 6_144, 10_096
NO_GROWTH = {"flops": 2 * CNN_MACS, "file_bytes": INT8_BYTES, "peak_activation_bytes": INT8_PEAK}
WITH_ARENA = {"flops": 2 * CNN_MACS, "file_bytes": INT8_BYTES + 1000, "arena_bytes": INT8_ARENA}
FIRST_BUDGETS = {
    "0.2": ({"max_arena": 10_096}, WITH_ARENA),
    "0.3": ({"max_flops": 10_000_000 // 30}, WITH_ARENA),
    "0.4": ({"max_memory": 10**6, "max_peak": 8 * 1024}, NO_GROWTH | {"ram_high_bytes": None}),
    "0.5": ({"max_memory": 16 * 1024, "operators": None, "precision": None}, WITH_ARENA),
}


@pytest.mark.parametrize("release", FIRST_BUDGETS)
def test_the_budget_file_of_a_later_release(release):
    shutil.copytree(RELEASED, "app")
    shutil.copy(fixture("cnn_int8"), "app"), shutil.copy(fixture("language"), "app")
    result = tflops.check(config=f"app/budget-1-v{release}.toml")
    unsettled = [each for each in result.models[0].limits if each.verdict != "pass"]
    # The RAM that 0.4.0 saved was worked out in another way, so it cannot show growth.
    advice = ["save the baseline again with --save-baseline"] if release == "0.4" else []
    assert [each.advice for each in unsettled] == advice
    limits = result.models[0].limits
    absolute = {each.name: each.limit for each in limits if not each.is_on_growth}
    growth = {each.figure: each.limit for each in limits if each.is_on_growth}
    assert (absolute, growth) == FIRST_BUDGETS[release]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda report: report["totals"].pop("macs"), "totals.macs is missing"),
        (lambda report: report["totals"].update(flops=9.5), "totals.flops must be a whole number"),
        (lambda report: report["totals"].update(complete=2), "totals.complete must be"),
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
