"""What a reviewer sees: changes to the budget file, operators, precision, and the comment."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

import tflops
from support import fixture
from support.builder import graph, mlp
from support.command import run
from support.git import commit_all

IN_CI = ("--baseline", "git:main", "--max-increase", "5%")
BUDGETS = """
max-params = "1M"

[[budget]]
path = "a.tflite"
max-size = "43kB"
max-flops = "1M"

[[budget]]
path = "more"
max-macs = "1M"
max-increase = "params=1%"
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"43kB"', '"43MB"', [("a.tflite", "max-size", "raised", "43kB", "43MB")]),
        ('"43kB"', '"4KiB"', [("a.tflite", "max-size", "lowered", "43kB", "4KiB")]),
        ('"43kB"', "43_000", []),
        ('max-size = "43kB"', "", [("a.tflite", "max-size", "dropped", "43kB", None)]),
        ("max-macs", 'max-peak = "1MB"\nmax-macs', [("more", "max-peak", "added", None, "1MB")]),
        (
            "max-macs",
            'exclude = "more/c.tflite"\nmax-macs',
            [("more/c.tflite", "exclude", "excluded", None, None)],
        ),
        ("params=1%", "params=9%", [("more", "max-increase params", "raised", "1%", "9%")]),
        (
            "max-macs",
            "allow-incomplete = true\nmax-macs",
            [("more", "allow-incomplete", "added", None, "true")],
        ),
        (
            'params = "1M"',
            'params = "2M"',
            [(p, "max-params", "raised", "1M", "2M") for p in ("a.tflite", "more")],
        ),
    ],
)
def test_each_edit_of_the_budget_is_listed_and_fails_nothing(old, new, expected, write):
    for name in ("a", "more/b", "more/c"):
        write(f"{name}.tflite", mlp(4, 4))
    write("tflops.toml", BUDGETS), commit_all()
    write("tflops.toml", BUDGETS.replace(old, new))
    result = run("check", *IN_CI, "-f", "json").json
    assert result["passed"]
    assert [tuple(each.values()) for each in result["budget_changes"]] == expected
    for format in ("table", "markdown"):
        top = run("check", *IN_CI, "-f", format).stdout.splitlines()[:4]
        assert any("budget file has changed" in line for line in top) == bool(expected)


def test_a_model_that_went_with_its_budget_is_listed(write):
    write("a.tflite", mlp(4, 4)), write("b.tflite", mlp(5, 5))
    run("init"), commit_all()
    os.remove("b.tflite"), run("update")
    assert "b.tflite: it was removed, together with its budget" in run("check", *IN_CI).stdout


def test_a_model_that_leaves_a_glob_is_compared_with_the_glob(write):
    write("m/a.tflite", mlp(10, 10)), write("tflops.toml", 'path = "m/*"\nmax-flops = 300')
    commit_all(), write("m/a.tflite", mlp(10, 50)), run("update", "m/a.tflite")
    assert "m/a.tflite: max-flops was raised from 300 to 1.1k" in run("check", *IN_CI).stdout


def with_softmax():
    g = graph()
    g.like("SOFTMAX", g.dense(g.input((1, 4)), 4))
    return g.build()


@pytest.mark.parametrize(
    "allowed",
    ["FULLY_CONNECTED,SOFTMAX", "softmax; fully_connected", ["FullyConnected", "Softmax"]],
)
def test_operators_in_any_spelling(allowed):
    assert tflops.check(with_softmax(), operators=allowed)


def test_an_operator_that_the_firmware_lacks_is_named(write):
    done = run("check", write("m.tflite", with_softmax()), "--operators", "FULLY_CONNECTED,ADD")
    assert done.returncode == 1 and "it also needs SOFTMAX" in done.stdout


def test_precision():
    assert run("check", fixture("cnn_int8"), "--precision", "INT8").returncode == 0
    done = run("check", fixture("cnn"), "--precision", "int8")
    assert done.returncode == 1 and "it is float32, and not int8" in done.stdout
    assert run("check", fixture("cnn"), "--precision", "int9").refused("int9", "int8")


def test_init_with_a_target_writes_both(write):
    write("m.tflite", mlp(4, 4))
    run("init", "--target", "cortex-m4")
    (budget,) = tomllib.loads(Path("tflops.toml").read_text())["budget"]
    assert (budget["precision"], budget["operators"]) == ("float32", ["FULLY_CONNECTED"])
    write("m.tflite", with_softmax())
    assert "SOFTMAX" in run("check").stdout
    assert "gains SOFTMAX" in run("update", "m.tflite").stdout and tflops.check()


@pytest.mark.parametrize(
    ("target", "memory"), [(None, "peak_activation_bytes"), ("cortex-m4", "arena_bytes")]
)
def test_a_bare_increase_limits_the_arena_of_a_target(target, memory):
    (model,) = tflops.check(mlp(4, 9), baseline=mlp(4, 8), max_increase="5%", target=target).models
    assert [each.figure for each in model.limits] == ["flops", "file_bytes", memory]


def test_a_limit_is_echoed_as_written(write):
    model = write("m.tflite", mlp(600, 600))
    for format in ("table", "markdown"):
        shown = run("check", model, "--max-size", "1MiB", "-f", format).stdout
        assert "1MiB" in shown and "1.374 MiB" in shown and "1.049 MB" not in shown


def test_a_failure_is_explained_in_its_own_unit():
    limits = {"max_increase": ["size=0", "peak=0", "memory=0"]}
    (model,) = tflops.check(mlp(4, 5000, 2), baseline=mlp(4, 1000, 2), **limits).models
    size, peak, ram = model.limits
    grown = [each.new.weight_bytes - each.old.weight_bytes for each in size.changed]
    assert grown == [4 * 4000 * 4, 4 * 4000 * 2]
    assert peak.tensors[0].bytes == 4 * 5000
    assert {each.name for each in ram.parts if each.new > each.old} >= {"weights", "activations"}


@pytest.mark.parametrize("make", [bytes, tflops.analyze])
def test_bytes_or_a_report_take_the_budget_of_a_path(make, write):
    write("tflops.toml", 'path = "out/*.tflite"\nmax-flops = 200\noperators = "FULLY_CONNECTED"')
    assert tflops.check(make(mlp(10, 10)), path="out/next.tflite")
    (model,) = tflops.check(make(mlp(10, 11)), path=Path("out/next.tflite")).models
    assert (model.model, model.verdict) == ("out/next.tflite", "over")
    with pytest.raises(tflops.TflopsError, match="no budget"):
        tflops.check(make(mlp(1, 1)), path="elsewhere.tflite")

    write("out/next.tflite", mlp(10, 5)), commit_all()
    growth = {"baseline": "git:main", "max_increase": "flops=10%"}
    assert not tflops.check(make(mlp(10, 6)), path="out/next.tflite", **growth)
    assert tflops.check(make(mlp(10, 5)), path="out/next.tflite", **growth)


def test_a_report_must_have_been_counted_as_the_budget_would(write):
    shutil.copy(fixture("cnn"), "m.tflite")
    write("tflops.toml", 'path = "m.tflite"\nbatch = 4\nmax-flops = "500k"')
    assert "another batch" in tflops.check(tflops.analyze("m.tflite")).models[0].error
    assert tflops.check(tflops.analyze("m.tflite", batch=4)).verdict == "over"


def test_a_model_in_memory_replaces_its_file_in_a_total(write):
    small, large = mlp(4, 4), mlp(40, 40)
    write("m/a.tflite", large), write("m/b.tflite", small)
    write("tflops.toml", f'path = "m"\nmax-total-size = {2 * len(small)}')
    assert tflops.check(small, path="m/a.tflite") and not tflops.check(small, path="m/c.tflite")


def test_an_empty_set_of_operators_is_refused():
    with pytest.raises(tflops.TflopsError, match="operators takes their names"):
        tflops.check(mlp(4, 8), operators=set())
