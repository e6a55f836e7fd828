"""The table of figures, and that every command gives each figure with the same certainty."""

import csv
import json
from itertools import product

import pytest

import tflops
from support import NAMES, RELEASED, fixture
from support.command import run
from tflops.analysis.measures import Measures
from tflops.results.figures import FIGURES, LIMITED, Limits, Shown, figures_on, limited_on
from tflops.results.records import field_names
from tflops.settings import OPTIONS, Counting

TARGET = "cortex-m4"
MARKS = {"exact": ("", ""), "at_least": (">=", "at least "), "unknown": ("~", "about ")}


def test_the_typed_records_follow_the_tables():
    assert set(field_names(tflops.Certainties)) == set(FIGURES) <= set(field_names(tflops.ScanRow))
    assert set(field_names(tflops.Totals)) ^ set(FIGURES) == {"complete", "arena_bytes"}
    assert all(callable(getattr(Measures, name)) for name in FIGURES)
    assert Limits.__annotations__.keys() == LIMITED.keys()
    assert Counting.__annotations__.keys() == OPTIONS.keys()


def markdown_rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")]


def spelt(value, certainty, *, in_words=False):
    """As Markdown has it, with every digit."""
    if certainty == "unknown" and not value:
        return "unknown" if in_words else "?"
    return MARKS[certainty][in_words].replace(">", "&gt;").replace("~", "\\~") + str(value)


@pytest.mark.parametrize(("name", "convention"), list(product(NAMES, tflops.Convention)))
def test_every_command_agrees(name, convention, write):
    path, keywords = fixture(name), {"convention": convention, "target": TARGET, "rate": 30}
    report = tflops.analyze(path, **keywords)
    keywords["signature"] = report.signature
    flags = [f"--{key}={value}" for key, value in keywords.items() if value]
    report, flags = tflops.analyze(path, zeros=True, **keywords), [*flags, "--zeros"]
    keywords["zeros"] = True
    expected = {figure: report.figure(figure) for figure in FIGURES}

    (row,) = tflops.scan(path, **keywords)
    assert {figure: row.figure(figure) for figure in FIGURES} == expected

    (cells,) = csv.DictReader(run("scan", path, "-f", "csv", *flags).stdout.splitlines())
    unsure = dict(word.split("=") for word in cells["certainty"].split() if word != "exact")
    assert {
        f: (int(cells[f]) if cells[f] else None, unsure.get(f, "exact")) for f in FIGURES
    } == expected

    titles, _, cells = markdown_rows(run("scan", path, "-f", "markdown", *flags).stdout)
    for figure in figures_on(TARGET, Shown.IN_A_SCAN, FIGURES):
        assert cells[titles.index(figure.column)] == spelt(*expected[figure.name])

    limits = dict.fromkeys(LIMITED, "1P")
    (checked,) = tflops.check(path, **limits, **keywords).models
    assert {each.figure for each in checked.limits} == {f.name for f in limited_on(TARGET).values()}
    for each in checked.limits:
        assert (each.value, each.certainty) == expected[each.figure]
        assert (each.verdict == "pass") == (each.certainty == "exact")

    totals = tflops.diff(path, path, **keywords).totals
    assert {f: change.new for f, change in totals.items()} == {
        f: expected[f].exact for f in FIGURES
    }

    scanned = write("scan.csv", run("scan", path, "-f", "csv", *flags).stdout)
    growth = [f"{key.removeprefix('max_')}=0%" for key in LIMITED]
    (checked,) = tflops.check(path, baseline=scanned, max_increase=growth, **keywords).models
    for each in checked.limits:
        assert (each.verdict == "pass") == (expected[each.figure].certainty == "exact")


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"branch"}))
def test_a_saved_report_agrees_with_its_model_under_any_convention(name):
    for saved_as, convention in product(("macs", "all"), tflops.Convention):
        saved = json.dumps(tflops.analyze(fixture(name), convention=saved_as).to_dict()).encode()
        found = tflops.diff(saved, fixture(name), convention=convention)
        assert [row.certainty for row in found.old.ops] == [row.certainty for row in found.new.ops]
        for each in (found, *found.other_signatures):
            figures = FIGURES if each is found else ("flops", "macs", "other_ops")
            assert [each.old.figure(f) for f in figures] == [each.new.figure(f) for f in figures]


def test_another_branch_may_be_the_costliest_under_another_convention():
    found = tflops.diff(tflops.analyze(fixture("branch")), fixture("branch"), convention="all")
    assert (found.old.certainty.flops, found.new.certainty.flops) == ("at_least", "exact")


@pytest.mark.parametrize("name", ["cnn", "cnn_fp16", "until_converged", "pooled_rows"])
def test_a_sweep_agrees(name):
    (row,) = tflops.sweep(fixture(name), [1], batch="N", target=TARGET, convention="bias").sizes
    report = tflops.analyze(fixture(name), batch=1, target=TARGET, convention="bias")
    assert list(map(row.figure, FIGURES)) == list(map(report.figure, FIGURES))


def test_a_listed_signature_has_no_invented_figures():
    path = fixture("two_signatures")
    (other,) = tflops.diff(tflops.analyze(path), path).other_signatures
    assert other.old.figure("params") == (None, "unknown")
    assert other.old.totals.macs == other.new.totals.macs and other.old.ops == ()


def test_an_older_report_rates_its_arena_and_lacks_what_is_prepared():
    report = tflops.load_report(RELEASED / "report-1-v0.2.json")
    assert report.certainty.arena_bytes == "exact"
    assert report.figure("prepared_bytes") == (None, "unknown")


def test_a_figure_is_worked_out_only_when_it_is_asked_for(monkeypatch):
    planned = []
    monkeypatch.setattr("tflops.analysis.micro.arena_head", lambda *_, **__: planned.append(1) or 0)
    run(fixture("cnn")), run("check", fixture("cnn"), "--max-flops", "1G")
    assert not planned
    run(fixture("cnn"), "--wide")
    assert planned == [1]
