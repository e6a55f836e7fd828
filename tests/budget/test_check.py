"""`tflops check`: limits, budget files and baselines."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tflops
from support import CNN_MACS, CNN_PARAMS, ROOT, fixture
from support.builder import Model, mlp, with_mystery
from support.command import run
from support.git import commit_all


def code(*arguments, **options):
    return run("check", *arguments, **options).returncode


@pytest.mark.parametrize(
    ("flag", "figure"),
    [
        ("--max-flops", 2 * CNN_MACS),
        ("--max-macs", CNN_MACS),
        ("--max-params", CNN_PARAMS),
        ("--max-size", fixture("cnn_int8").stat().st_size),
        ("--max-peak", 16 * 16 * 24),
    ],
)
def test_exactly_at_the_limit_passes_and_one_more_fails(flag, figure):
    assert [code(fixture("cnn_int8"), flag, limit) for limit in (figure, figure - 1)] == [0, 1]


def test_a_failure_says_by_how_much_and_why(write):
    arguments = "check", write("m", mlp(10, 100, 2)), "--max-macs", "1k"
    assert "MACs over by 200 MACs (1,200 > 1,000)" in run(*arguments).stdout
    assert (
        "❌ m: 1.200 kMACs is over the limit of 1k for MACs."
        in run(*arguments, "-f", "markdown").stdout
    )
    (result,) = run(*arguments, "-f", "json").json["models"]
    assert result["limits"][0]["headroom"] == -200
    assert [row["macs"] for row in result["costliest"]] == [1000, 200]


def test_convention_and_input_shape_apply():
    at_limit = fixture("cnn"), "--max-flops", 2 * CNN_MACS
    assert (
        code(*at_limit, "--convention", "bias")
        == code(*at_limit, "--input-shape", "2x32x32x3")
        == 1
    )


def test_every_signature_unless_one_is_named():
    limit = fixture("two_signatures"), "--max-macs", 256
    assert (code(*limit), code(*limit, "--signature", "step")) == (1, 0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--max-macs 32", 3),
        ("--max-macs 31", 1),
        ("--max-macs 32 --allow-incomplete", 0),
        ("--max-macs 31 --allow-incomplete", 1),
        ("--max-size 1MB", 0),
        ("--max-macs 40 --assume edgetpu-custom-op=8", 0),
        ("--max-params 1M --assume ethos-u=8", 3),
        ("--max-memory 1MB --allow-incomplete", 3),
        ("--max-memory 1MB --assume ethos-u=8", 3),
        ("--max-arena 1MB --allow-incomplete", 1),  # no build runs it
    ],
)
def test_what_is_unsure_never_passes(flags, expected, write):
    assert (
        code(write("m", with_mystery(4, 8, name="edgetpu-custom-op")), *flags.split()) == expected
    )


def test_all_models_are_reported_and_the_worst_code_wins(write):
    models = {
        write("bad.tflite", "?"): "error",
        write("over.tflite", mlp(9, 9)): "over",
        write("unsure.tflite", with_mystery(2, 2)): "undecided",
        write("within.tflite", mlp(2, 2)): "pass",
    }
    result = run("check", "*.tflite", "--max-macs", 10, "-f", "json").json
    assert {each["model"]: each["verdict"] for each in result["models"]} == models
    assert [code(*list(models)[i:], "--max-macs", 10) for i in range(4)] == [2, 1, 3, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m --max-flops 5MiB", "is in bytes"),
        ("m --max-flops 1,5G", "ambiguous"),
        ("m", "no limit"),
        ("", "name a model"),
        ("m *.lite --max-flops 1G", "nothing matches"),
        ("m notes --max-flops 1G", "no TensorFlow Lite model"),
        ("m --baseline m", "--max-increase"),
        ("m --max-increase 5%", "--baseline"),
        ("m --baseline m --max-increase 5", "ambiguous"),
        ("m --baseline gone.json --max-increase 5%", "no such file"),
        ("--config gone.toml", "no such file"),
    ],
)
def test_wrong_usage(arguments, cause, write):
    write("m", mlp(2, 2))
    write("notes/readme.txt", "text")
    assert run("check", *arguments.split()).refused(cause)


def test_a_budget_is_a_one_line_assertion(write):
    assert tflops.check(mlp(4, 8), max_macs=32)
    result = tflops.check([Path(write("m", mlp(4, 8)))], max_macs="30")
    assert (bool(result), result.exit_code) == (False, 1)
    assert repr(result) == "<m: MACs over by 2 MACs (32 > 30)>"
    with pytest.raises(tflops.TflopsError, match="did you mean 'max_macs'"):
        tflops.check("m", max_mac=1)
    with pytest.raises(tflops.TflopsError, match="empty"):
        tflops.check([], max_macs=1)


BUDGETS = """\
convention = "macs"  # for every budget, café

[[budget]]
path = "models/*.tflite"
max-macs = 32

[[budget]]
path = ['other\\unsure.tflite']
max_flops = "0.2k"
input-shapes = { x = [2, 4] }
assume = { Mystery = 36 }
"""


@pytest.fixture
def project(write):
    write("app [1]/models/small.tflite", mlp(4, 8))
    write("app [1]/other/unsure.tflite", with_mystery(4, 8))
    return write("app [1]/tflops.toml", BUDGETS)


def test_paths_are_relative_to_the_budget_file(project):
    assert code(cwd="app [1]") == code(cwd="app [1]/models") == code("--config", project) == 0
    result = run("check", "--config", project, "-f", "json").json
    assert [each["limits"][0]["value"] for each in result["models"]] == [32, 200]


def test_flags_override_the_file(project):
    assert code("--config", project, "--max-macs", 31) == 1
    assert code("--config", project, "--max-flops", 199) == 1


def test_a_named_model_takes_its_budget_from_the_file(project, write):
    write("app [1]/models/large.tflite", mlp(9, 9))
    write("app [1]/stray.tflite", mlp(2, 2))
    results = [
        code(name, cwd="app [1]") for name in ("./models/small.tflite", "models/large.tflite")
    ]
    assert results == [0, 1]
    assert run("check", "stray.tflite", cwd="app [1]").refused("no budget in tflops.toml covers it")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_saved_on_windows(encoding, project, write):
    write(project, BUDGETS.replace("\n", "\r\n").encode(encoding))
    assert code("--config", project) == 0


def test_pyproject(write):
    write("m.tflite", mlp(4, 8))
    write(
        "pyproject.toml",
        '[project]\nname = "x"\n[[tool.tflops.budget]]\npath = "m.tflite"\nmax-macs = 31',
    )
    assert code() == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[budget]]\npath = "m"\nmax-flop = 1', "did you mean 'max-flops'"),
        ('[[budgets]]\npath = "m"\nmax-flops = 1', "did you mean 'budget'"),
        ('[[budget]]\npath = "m"', "no limit"),
        ("[[budget]]\nmax-flops = 1", "needs a path"),
        ('[[budget]]\npath = "*.lite"\nmax-flops = 1', "nothing matches"),
        ('[[budget]]\npath = "m"\nmax-flops = true', "not a quantity"),
        ('[[budget]]\npath = "m"\nmax-flops = 600M', "line 3"),
        ('[[budget]]\npath = "m"\nmax-flops = 1\nallow-incomplete = "no"', "true or false"),
        ("schema = 2\nnew-key = 1", "upgrade tflops"),
        ("", "no budget"),
    ],
)
def test_mistakes_in_a_budget_file(text, cause, write):
    write("m", mlp(2, 2))
    write("tflops.toml", text)
    assert run("check").refused(cause)


def saved(model, *flags):
    run(model, *flags, "-o", "old.json")
    return "old.json"


@pytest.mark.parametrize("form", ["model", "report", "powershell"])
def test_an_increase_over_a_baseline(form, write):
    old = write("old.tflite", mlp(10, 100))
    old = old if form == "model" else saved(old)
    if form == "powershell":
        write(old, Path(old).read_text().replace("\n", "\r\n").encode("utf-16"))
    for increase in ("flops=5%", "100 FLOPs"):
        results = [
            code(write("new", mlp(10, n)), "--baseline", old, "--max-increase", increase)
            for n in (105, 106)
        ]
        assert results == [0, 1]


def test_a_saved_convention_is_recomputed():
    same = (
        fixture("cnn"),
        "--baseline",
        saved(fixture("cnn"), "--convention", "all"),
        "--max-increase",
        0,
    )
    for convention in ("macs", "bias", "converter"):
        result = run("check", *same, "--convention", convention, "-f", "json").json
        assert result["models"][0]["limits"][0]["headroom"] == 0


def test_the_model_is_recounted_at_a_saved_input_size():
    old = saved(fixture("any_size"), "--input-shape", "1x8x8x3")
    same = fixture("any_size"), "--baseline", old, "--max-increase", 0
    assert run("check", *same, "-f", "json").json["models"][0]["limits"][0]["headroom"] == 0
    assert run("check", *same, "--input-shape", "1x4x4x3").refused("saved at other input shapes")


def test_a_larger_native_input_is_a_real_increase(write):
    done = run(
        "check",
        write("new", mlp(8, 4)),
        "--baseline",
        write("old", mlp(4, 4)),
        "--max-increase",
        "5%",
    )
    assert (done.returncode, "1x4 before, 1x8 now" in done.stdout) == (1, True)


def test_signatures_are_compared_by_name():
    both = fixture("two_signatures")
    result = run("check", both, "--baseline", saved(both), "--max-increase", 0, "-f", "json").json
    assert [each["limits"][0]["baseline"] for each in result["models"]] == [5120, 512]
    assert code(both, "--baseline", fixture("cnn"), "--max-increase", "5%") == 3


def test_a_shape_for_one_signature_leaves_the_others_comparable():
    model = Model()
    for name in "ab":
        g = model.graph()
        g.dense(x := g.input((1, 4)), 2)
        model.signature(name, g, **{name: x})
    data = model.build()
    for baseline in (data, tflops.analyze(data, input_shapes={"a": (3, 4)})):
        result = tflops.check(data, baseline=baseline, max_increase=0, input_shapes={"a": (3, 4)})
        assert [each.limits[0].baseline for each in result.models] == [48, 16]
        assert result


def test_an_incomplete_baseline_decides_nothing(write):
    old = write("old", with_mystery(4, 8))
    assert code(write("new", mlp(4, 8)), "--baseline", old, "--max-increase", "5%") == 3


def test_a_baseline_in_a_budget_file(write):
    write("app/old.tflite", mlp(4, 8))
    write("app/new.tflite", mlp(4, 9))
    budget = '[[budget]]\npath = "new.tflite"\nbaseline = "old.tflite"\nmax-increase = "flops=12%"'
    assert code("--config", write("app/b.toml", budget)) == 1
    assert code("--config", "app/b.toml", "--max-increase", "flops=12.5%") == 0


def test_a_newer_schema_is_refused(write):
    write("new.json", json.dumps({"schema": 3}))
    assert run("check", fixture("cnn"), "--baseline", "new.json", "--max-increase", "1%").refused(
        "schema 3", "upgrade"
    )


@pytest.mark.pre_commit
def test_the_pre_commit_hook(write):
    def hook():
        command = [
            sys.executable,
            "-m",
            "pre_commit",
            "try-repo",
            "../hooks",
            "tflops-check",
            "--all-files",
        ]
        env = {**os.environ, "PRE_COMMIT_HOME": os.path.abspath("cache")}
        return subprocess.run(command, cwd="app", env=env, capture_output=True, text=True)

    shutil.copytree(ROOT / "tflops", "hooks/tflops", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, "hooks")
    write("app/net.tflite", mlp(4, 8))
    write("app/tflops.toml", '[[budget]]\npath = "*.tflite"\nmax-macs = 31')
    for folder in ("hooks", "app"):
        commit_all(folder)
    write("app/scratch.tflite", "not a model")
    done = hook()
    assert "ERROR" not in done.stdout
    assert (done.returncode, "MACs over by 1" in done.stdout) == (1, True), done.stdout
