"""In every command and format, a figure is a number exactly when its certainty is `exact`."""

import csv
import json
import pickle
from itertools import product
from pathlib import Path

import pytest

import tflops
from support import NAMES, fixture
from support.builder import with_mystery
from support.command import run
from support.models import NPU_CONVOLUTION, branching, ethos_u, until_the_data_say
from tflops.budget.limits import LIMITS, Limits
from tflops.measure.figures import FORMULAS
from tflops.results.figures import FIGURES
from tflops.results.settings import OPTIONS, Counting

BUILT = {
    "unknown operator": lambda: with_mystery(4, 8),
    "edge tpu": lambda: with_mystery(4, name="edgetpu-custom-op"),
    "partly on an edge tpu": lambda: with_mystery(4, 8, name="edgetpu-custom-op"),
    "ethos-u": lambda: ethos_u(*NPU_CONVOLUTION),
    "open loop": lambda: until_the_data_say(4),
    "unknown branch": lambda: branching("IF", lambda g: g.input((), "bool"), 2, None),
}
FLAGS = ["--target=cortex-m4", "--rate=30", "--zeros"]
WORK = ("flops", "macs", "other_ops")
MODELS = [*NAMES, *BUILT]
CASES = [
    pytest.param(name, convention, marks=[pytest.mark.slow] if i else [])
    for name, (i, convention) in product(MODELS, enumerate(tflops.Convention))
]


def test_the_typed_records_follow_the_tables():
    assert FORMULAS.keys() == FIGURES.keys()
    assert Limits.__annotations__.keys() == {*LIMITS, "operators", "precision"}
    assert Counting.__annotations__.keys() == OPTIONS.keys()


def readings(figures, certainty, at_least):
    """Each figure's value and lower bound, once they are found to agree with its certainty."""
    for name, sure in certainty.items():
        assert (type(figures[name]) is int) == (sure == "exact") != (figures[name] is None), name
        assert (at_least.get(name, 0) > 0) == (name in at_least) == (sure == "at_least"), name
    return {name: (figures[name], at_least.get(name)) for name in certainty}


def words(cell):
    return dict(word.split("=") for word in cell.split() if word != "exact")


def of_a_csv(text):
    (cells,) = csv.DictReader(text.splitlines())
    figures = {name: int(cells[name]) if cells[name] else None for name in FIGURES}
    certainty = dict.fromkeys(tflops.Totals.KEYS[:-1], "exact") | words(cells["certainty"])
    at_least = {name: int(least) for name, least in words(cells["at_least"]).items()}
    assert cells["flops_at_least"] == str(at_least.get("flops", ""))
    return readings(figures, certainty, at_least)


@pytest.mark.parametrize(("name", "convention"), CASES)
def test_every_command_and_format_agrees(name, convention, write):
    path = write("m.tflite", BUILT[name]() if name in BUILT else fixture(name).read_bytes())
    flags = [*FLAGS, f"--convention={convention}"]
    shown = run(path, "-f", "json", *flags).json
    flags += [f"--signature={shown['signature']}"] if shown["signature"] else []
    expected = readings(shown["totals"], shown["certainty"], shown["at_least"])
    for figure in WORK:
        assert sum(row[figure] or 0 for row in shown["ops"]) == sum(filter(None, expected[figure]))
    assert shown["micro"]["arena_bytes"] == expected["arena_bytes"][0]

    report = tflops.analyze(path, convention=convention, target="cortex-m4", rate=30, zeros=True)
    for figure, (value, least) in expected.items():
        found = getattr(report, figure), getattr(report.totals, figure), report.figure(figure).value
        assert (*found, report.at_least.get(figure)) == (value, value, value, least)

    for entry in shown["signatures"]:
        readings(entry, {"flops": entry["certainty"]}, entry["at_least"])
        if entry["name"] == shown["signature"]:
            assert {f: (entry[f], entry["at_least"].get(f)) for f in expected} == expected
    for by in ("type", "scope"):
        groups = run(path, "--by", by, "-f", "jsonl", *flags).lines
        for group in groups:
            stated = {"flops": group["certainty"], "params": group["params_certainty"]}
            readings(group, stated, group["at_least"])
        parts = [each["flops"] or each["flops_at_least"] or 0 for each in groups]
        assert sum(parts) == sum(filter(None, expected["flops"]))

    (row,) = run("scan", path, "-f", "jsonl", *flags).lines
    assert readings(row, row["certainty"], row["at_least"]) == expected
    scanned = run("scan", path, "-f", "csv", *flags).stdout
    assert of_a_csv(scanned) == expected
    (chosen,) = run("scan", path, "--columns", ",".join(expected), "-f", "jsonl", *flags).lines
    assert chosen == {key: row[key] for key in chosen}

    changes = run("diff", path, path, "-f", "json", *flags).json
    for side in (changes["old"], changes["new"]):
        assert readings(side["totals"], side["certainty"], side["at_least"]) == expected
    assert all(changes["totals"][f]["new"] == value for f, (value, _) in expected.items())

    limits = [f"--max-{each}=1P" for each in ("flops", "macs", "params", "size", "peak", "arena")]
    growth = "--baseline", write("scan.csv", scanned), "--max-increase", "0%"
    (checked,) = run("check", path, *limits, *growth, "-f", "json", *flags).json["models"]
    for each in (each for each in checked["limits"] if each["figure"]):
        if each["figure"] != "macs" or "costliest-branch" not in str(shown["notes"]):
            assert (each["value"], each["at_least"]) == expected[each["figure"]]
        assert (each["verdict"] == "pass") == (each["certainty"] == "exact")
        assert each["value"] is not None or each["headroom"] is each["baseline"] is None


@pytest.mark.parametrize("name", ["cnn", "cnn_fp16", "until_converged", "pooled_rows"])
def test_a_sweep_agrees(name):
    shown = run(fixture(name), "--batch", 1, "-f", "json", *FLAGS).json
    expected = readings(shown["totals"], shown["certainty"], shown["at_least"])
    sweep = "sweep", fixture(name), "--batch", "N", "--sizes", 1, *FLAGS
    (row,) = run(*sweep, "-f", "json").json["sizes"]
    assert readings(row, row["certainty"], row["at_least"]) == expected
    assert of_a_csv(run(*sweep, "-f", "csv").stdout) == expected


def test_an_unknown_total_cannot_be_compared():
    with pytest.raises(TypeError):
        assert tflops.analyze(BUILT["edge tpu"]()).totals.flops < 1e6


def test_a_language_model_opens_on_one_signature():
    path = fixture("language")
    assert tflops.analyze(path).flops == run(path, "-f", "json").json["totals"]["flops"] == 19712
    assert sum(row["flops"] for row in run(path, "-f", "jsonl").lines) == 19712
    assert "19712 FLOPs" in run(path, "-f", "markdown").stdout
    found = tflops.diff(fixture("cnn"), path)
    assert (found.old.flops, found.new.signature, found.new.flops) == (233_472, "decode", 19712)
    assert found.totals["flops"].change == 19712 - 233_472
    assert tflops.sweep(path, [64], context="N").sizes[0].flops == 19712


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"branch"}))
def test_a_saved_report_agrees_with_its_model_under_any_convention(name):
    for saved_as, convention in product(("macs", "all"), tflops.Convention):
        saved = json.dumps(tflops.analyze(fixture(name), convention=saved_as).to_dict()).encode()
        found = tflops.diff(saved, fixture(name), convention=convention)
        assert [row.certainty for row in found.old.ops] == [row.certainty for row in found.new.ops]
        assert all(each.old.totals == each.new.totals for each in (found, *found.other_signatures))


def test_another_branch_may_be_the_costliest_under_another_convention():
    found = tflops.diff(tflops.analyze(fixture("branch")), fixture("branch"), convention="all")
    assert (found.old.certainty.flops, found.new.certainty.flops) == ("at_least", "exact")


def test_a_check_and_a_table_work_out_only_their_own_figures(monkeypatch):
    monkeypatch.setattr("tflops.micro.arena.arena_head", None)
    assert run("check", fixture("cnn"), "--max-flops", "1G").returncode == 0
    assert run("scan", Path(fixture("cnn"))).returncode == 0


@pytest.mark.parametrize("change", ["clear", "popitem", "update", "__setitem__", "__ior__", "pop"])
def test_the_mappings_of_a_result_refuse_changes_and_survive_pickling(change):
    report = tflops.analyze(fixture("cnn"))
    for mapping in (report.ops[0].options, report.certainty, report.litert.parts):
        with pytest.raises(TypeError, match="cannot be changed"):
            getattr(mapping, change)()
    copy = pickle.loads(pickle.dumps(report))
    assert (copy, hash(copy)) == (report, hash(report))
