"""Checks that must not pass, and what a failed one says."""

import json
import shutil

import pytest

import tflops
from support.builder import graph, mlp, with_mystery
from support.command import run
from support.models import until_the_data_say
from support.repositories import POINTER, with_a_repeated_key

NO_GROWTH = ("--max-increase", "0")


@pytest.mark.parametrize("baseline", ["scan.csv", "old"])
def test_a_model_is_not_paired_with_another_of_its_name(baseline, write):
    write("models/model.tflite", mlp(4, 100)), write("models/tiny/model.tflite", mlp(4, 8))
    run("scan", "models", "-o", "scan.csv"), shutil.copytree("models", "old")
    write("models/tiny/model.tflite", mlp(4, 16)), write("models/new/model.tflite", mlp(4, 9))
    for named in ("model.tflite", ".", "*.tflite"):
        arguments = "check", named, "--baseline", f"../../{baseline}", *NO_GROWTH
        assert run(*arguments, cwd="models/tiny").returncode == 1
        assert run(*arguments, cwd="models/new").returncode in (2, 3)
    write("tflops.toml", f'path = "models/new/*.tflite"\nbaseline = "{baseline}"\nmax-increase = 0')
    assert run("check").returncode == 3


def test_a_baseline_with_other_assumptions_is_refused(write):
    run("scan", write("m", until_the_data_say(4)), "--loop-iterations", 1000, "-o", "s.csv")
    check = "check", "m", "--baseline", "s.csv", *NO_GROWTH
    assert run(*check, "--loop-iterations", 5).refused("--loop-iterations 1000")
    assert run(*check).returncode == run(*check, "--loop-iterations", 1000).returncode == 0
    run("scan", write("m", with_mystery(4, 8)), "--assume", "Mystery=1M", "-o", "s.csv")
    assert run(*check, "--assume", "Mystery=1").refused("Mystery=1000000")


def test_a_scan_that_does_not_record_its_flags_proves_no_saving(write):
    (row,) = run("scan", write("m", mlp(4, 8)), "--batch", 8, "-f", "jsonl").lines
    saved = write("s.json", json.dumps([dict(list(row.items())[:14])]))
    result = tflops.check(write("m", mlp(4, 16)), baseline=saved, max_increase="flops=0%")
    assert result.exit_code == 3 and "which flags" in repr(result)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '[[budget]]\npath = "z"\nmax-macs = 1\n[[tool.tflops.budget]]\npath = "z"',
            "both budget and",
        ),
        ('path = "z"\nbaseline = "./z/"\nmax-increase = 0', "compared with itself"),
        ('path = "z/m.tflite"\nbaseline = "z/m.tflite"\nmax-increase = 0', "compared with itself"),
        ('path = "z/*.tflite"\nbaseline = "z"\nmax-increase = 0', "compared with itself"),
        ('path = "z"\nbaseline = "."\nmax-increase = 0', "compared with itself"),
        ('path = "z"\nexclude = "z/*"\nmax-macs = 1', "no model is left"),
        ('path = "z"\nexclude = 1\nmax-macs = 1', "exclude takes paths"),
    ],
)
def test_a_budget_file_that_would_check_nothing(text, cause, write):
    write("z/m.tflite", mlp(4, 8)), write("tflops.toml", text)
    assert run("check").refused(cause)


def test_a_shared_limit_on_growth_stays_beside_a_budgets_own(write):
    write("old", mlp(4, 8)), write("new", mlp(4, 9))
    shared = 'baseline = "old"\nmax-increase = "5%"\n'
    write("tflops.toml", shared + '[[budget]]\npath = "new"\nmax-increase = "size=1MB"')
    assert run("check").returncode == 1


def test_a_repeated_signature_key_hides_nothing():
    result = tflops.check(with_a_repeated_key(), max_macs=1000)
    assert [(each.signature, each.verdict) for each in result.models] == [
        ("serve", "pass"),
        ("serve#2", "over"),
    ]


@pytest.mark.parametrize("name", ["app.zip", "app.APK", "models.tar.gz", "model.cc"])
def test_a_pointer_to_what_may_hold_a_model(name, write):
    write("z/m.tflite", mlp(4, 8)), write("z/logo.png", POINTER)
    assert run("check", "z", "--max-macs", 32).returncode == 0
    write(f"z/{name}", POINTER)
    assert run("check", "z", "--max-macs", 32).refused("git lfs pull")


def test_each_failed_limit_blames_its_own_operators(write):
    g = graph()
    y = g.dense(g.input((1, 100)), 100)
    g.op("TILE", [y, g.constant([1000, 1])], (1000, 100))
    (model,) = tflops.check(g.build(), max_size=1, max_peak=1).models
    assert [each.costliest[0].type for each in model.limits] == ["FULLY_CONNECTED", "TILE"]
    shown = run("check", write("m", g.build()), "--max-size", 1, "--max-peak", 1).stdout
    assert "Weights by layer" in shown and "Tensors at the peak" in shown
