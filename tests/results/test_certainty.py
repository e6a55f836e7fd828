"""Every command and format says the same about how sure a figure is."""

import json

import pytest

import tflops
from support import fixture
from support.builder import graph, mlp, with_mystery
from support.command import run


def certainty(model, **keywords):
    return tflops.analyze(model, **keywords).to_dict()["certainty"]


def test_an_ordinary_model_is_exact_in_every_figure():
    report = tflops.analyze(fixture("cnn"), target="cortex-m4", zeros=True, rate=1).to_dict()
    figures = report["totals"].keys() - {"complete"}
    assert report["certainty"] == dict.fromkeys(figures, "exact")


def test_an_unknown_operator_makes_parameters_a_floor_everywhere(write):
    path = write("m.tflite", with_mystery(4, 8))
    assert tflops.analyze(path).certainty["params"] == "at_least"
    assert next(tflops.scan(path)).certainty.params == "at_least"
    assert "Parameters at least 32" in run(path).stdout
    assert "at least 32" in run(path, "-f", "html").stdout
    assert ">=32" in run("scan", path).stdout
    assert "params=at_least" in run("scan", path, "-f", "csv").stdout
    assert "at least 32" in run("check", path, "--max-params", 99).stdout
    assert "at least 32" in run("diff", path, path, "--wide").stdout
    assert tflops.diff(path, path).totals["params"].change is None


def test_an_assumption_says_nothing_about_weights():
    found = certainty(with_mystery(4, 8), assume={"Mystery": 1})
    assert (found["macs"], found["params"]) == ("exact", "at_least")


def test_a_compiled_model_has_unknown_parameters():
    report = tflops.analyze(with_mystery(4, name="edgetpu-custom-op"))
    assert (report.totals.params, report.certainty.params) == (None, "unknown")


def test_an_open_size_leaves_the_parameters_exact():
    found = certainty(fixture("any_size"))
    assert (found["macs"], found["params"]) == ("unknown", "exact")


def test_work_on_a_selection_is_a_floor_only_where_it_counts():
    g = graph()
    y = g.dense(g.input((1, 4)), 8)
    g.op("CAST", [g.op("NEG", [g.op("WHERE", [y], (-1, 2), "int64")], (-1, 2), "int64")], (-1, 2))
    assert certainty(g.build())["flops"] == "exact"
    assert certainty(g.build())["other_ops"] != "exact"
    assert tflops.check(g.build(), max_flops="1G", convention="all").exit_code == 3


def test_a_diff_does_not_pass_one_iteration_off_as_the_loop():
    found = tflops.diff(fixture("until_converged"), mlp(4, 8))
    (group,) = (each for each in found.groups if each.name == "FULLY_CONNECTED")
    assert (group.macs.old, group.macs.new) == (None, 32)
    assert all(op.macs.old is None for op in found.ops if op.old and op.old.depth)


@pytest.mark.parametrize("name", ["cnn", "until_converged", "any_size"])
def test_a_report_without_the_newer_fields_gets_them_from_its_notes(name):
    report = tflops.analyze(fixture(name))
    document = report.to_dict()
    for record in (document, *document["ops"], *document["signatures"]):
        del record["certainty"]
    loaded = tflops.load_report(json.dumps(document).encode())
    assert (loaded.certainty.macs, loaded.certainty.params) == (report.certainty.macs, "exact")


def test_a_field_with_no_default_must_be_there():
    document = tflops.analyze(fixture("cnn")).to_dict()
    del document["ops"][2]["macs"]
    with pytest.raises(tflops.TflopsError, match=r"ops\[2\].macs is missing"):
        tflops.load_report(json.dumps(document).encode())
