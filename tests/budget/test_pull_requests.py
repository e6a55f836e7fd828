"""Checks against git, in real repositories."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import tflops
from support import ROOT, fixture
from support.builder import mlp, with_mystery
from support.command import run
from support.git import commit_all, git
from support.packing import zipped

AGAINST_MAIN = ("--baseline", "git:main", "--max-increase", "5%")
BUDGETS = """
baseline = "git:main"
max-increase = "flops=5%"

[[budget]]
path = "models"
exclude = "models/any_size.tflite"
max-macs = "1M"

[[budget]]
path = "models/any_size.tflite"
input-shapes = "1x32x32x3"
"""


@pytest.fixture
def branch(write):
    for name, units in {"same": 8, "grown": 10, "gone": 12, "before": 14}.items():
        write(f"models/{name}.tflite", mlp(4, units))
    shutil.copy(fixture("cnn"), "models/shrunk.tflite")
    shutil.copy(fixture("any_size"), "models")
    write("tflops.toml", BUDGETS)
    commit_all()
    git("switch", "-qc", "feature")
    write("models/grown.tflite", mlp(4, 15))
    write("models/added.tflite", mlp(4, 11))
    shutil.copy(fixture("cnn_int8"), "models/shrunk.tflite")
    os.renames("models/before.tflite", "models/moved/after.tflite")
    os.remove("models/gone.tflite")
    commit_all()


def test_the_comment_shows_every_model_that_changed(branch):
    done = run("check", "--allow-new", "-f", "markdown")
    visible, _, folded = done.stdout.partition("<details>")
    cells = [line.strip("| ").split(" | ") for line in visible.splitlines() if "| models/" in line]
    rows = {name: figures for name, *figures in cells}
    assert done.returncode == 1 and "2 changed, 1 added, 1 removed, 1 renamed" in visible
    assert rows.pop("models/grown.tflite")[0] == "❌ 80 FLOPs → 120 FLOPs (+50.0%)"
    assert rows.pop("models/shrunk.tflite")[1].endswith("→ 16.37 kB (-65.0%)")
    assert rows.pop("models/added.tflite (new)")[0] == "88 FLOPs"
    assert rows.pop("models/gone.tflite (removed)")[0] == "96 FLOPs"
    assert list(rows) == ["models/moved/after.tflite (was models/before.tflite)"]
    assert "❌ models/grown.tflite: FLOPs grew by 50.0%, and the limit is 5%." in visible
    assert "```sh\ntflops update models/grown.tflite\n```" in visible
    assert "2 unchanged" in folded and "same.tflite" in folded and "same.tflite" not in visible
    assert git("status", "--porcelain") == ""


def test_a_new_model_is_undecided_unless_it_is_allowed(branch):
    added = "models/added.tflite"
    assert run("check", added).returncode == 3
    assert run("check", added, "--allow-new").returncode == 0
    assert run("check", added, "--allow-new", "--max-macs", 43).returncode == 1
    assert run("check", "added.tflite", "--allow-new", cwd="models").returncode == 0


def test_in_a_terminal_a_passing_model_takes_one_line_and_a_note_is_said_once(branch):
    shutil.copy(fixture("cnn"), "models/twin.tflite")
    shown = run("check", "--allow-new", "--wide").stdout
    assert [line for line in shown.splitlines() if "same.tflite" in line] == [
        "PASS   models/same.tflite   MACs 32 MACs of 1M   unchanged"
    ]
    assert shown.count("The open batch axis") == 1


@pytest.mark.parametrize("extension", ["json", "jsonl", "csv"])
def test_a_saved_baseline_has_each_budgets_own_settings(extension, branch, write):
    second = '[[budget]]\npath = "models/any_size.tflite"\ninput-shapes = "1x64x64x3"'
    write("tflops.toml", BUDGETS.replace("git:main", f"main.{extension}") + second)
    assert run("check").returncode == 2
    assert run("check", "--save-baseline", f"../main.{extension}", cwd="models").returncode == 0
    result = tflops.check()
    assert result and {each.change.change for each in result.models} == {"unchanged"}
    small, large = (each.limits[0].baseline for each in result.models if "any_size" in each.model)
    assert (
        large == tflops.analyze(fixture("any_size"), input_shapes="1x64x64x3").totals.flops > small
    )
    os.rename("models/same.tflite", "models/other.tflite")
    assert "renamed from models/same.tflite" in run("check").stdout


def test_a_baseline_is_not_saved_unless_every_model_is_counted(write):
    write("models/good.tflite", mlp(4, 8)), write("main.json", "")
    write("models/cut.tflite", mlp(4, 8)[:99])
    assert run("check", "models", "--save-baseline", "main.json").returncode == 2
    assert Path("main.json").read_text() == ""
    assert run("check", "models", "--save-baseline", "models/good.tflite").refused("overwrite")


def test_a_diff_gives_a_row_for_each_model(branch):
    git("worktree", "add", "-q", "old", "main")
    run("scan", "models", "-o", "new.csv"), run("scan", "models", "-o", "../old.csv", cwd="old")
    expected = {
        "added.tflite": "added", "gone.tflite": "removed", "after.tflite": "renamed",
        "grown.tflite": "changed", "shrunk.tflite": "changed",
        "same.tflite": "unchanged", "any_size.tflite": "unchanged",
    }  # fmt: skip
    sides = [("git:main", "models"), ("old/models", "models"), ("old.csv", "models")]
    for old, new in [*sides, ("old.csv", "new.csv"), ("old/models", "new.csv")]:
        found = tflops.diff(old, new).models
        assert {Path(each.model).name: each.change for each in found} == expected, (old, new)
    back = {Path(each.model).name: each for each in tflops.diff("models", "git:main").models}
    assert (back["added.tflite"].change, back["before.tflite"].change) == ("removed", "renamed")
    assert back["grown.tflite"].figures[0].change == -40
    assert (
        "| 80 FLOPs -&gt; 120 FLOPs |" in run("diff", "git:main", "models", "-f", "markdown").stdout
    )
    assert tflops.diff("git:main", "models/grown.tflite").totals["macs"].change == 20
    assert tflops.diff("git:main", "models/gone.tflite").models[0].change == "removed"


def test_what_git_lacks_is_an_error_that_says_what_to_do(write):
    model = write("repo/m.tflite", mlp(4, 8))
    assert run("check", model, *AGAINST_MAIN).refused("not in a git repository")
    commit_all("repo"), commit_all("repo")
    limit = "--max-increase", "5%"
    assert run("check", model, "--baseline", "git:mian", *limit).refused("'mian'", "git fetch")
    assert run("check", model, "--baseline=git:--output=x", *limit).refused("no git revision")
    assert run("check", model, "--baseline", "git:", *limit).refused("git:origin/main")
    git("clone", "-q", "--depth", "1", Path("repo").absolute().as_uri(), "shallow")
    assert run("check", "shallow", "--baseline", "git:HEAD~1", *limit).refused(
        "shallow", "fetch-depth"
    )
    assert run("check", model, *AGAINST_MAIN, env={"PATH": ""}).refused("git program")


def test_an_unchanged_file_is_counted_once(write):
    write("m.tflite", with_mystery(4, 8))
    commit_all()
    calls = []
    rules = {"Mystery": tflops.CustomRule(lambda _: calls.append(1) or 0)}
    assert tflops.check("m.tflite", baseline="git:main", max_increase=0, rules=rules)
    assert calls == [1]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_git_lfs(write):
    (
        git("init", "-q", "-b", "main"),
        git("lfs", "install", "--local"),
        git("lfs", "track", "*.tflite"),
    )
    write("m.tflite", mlp(4, 8)), write("same.tflite", mlp(4, 9))
    commit_all()
    assert git("cat-file", "blob", "main:m.tflite").startswith("version https://git-lfs")
    write("m.tflite", mlp(4, 16))
    git("lfs", "install", "--local", "--skip-smudge", "--force")
    found = run("check", ".", *AGAINST_MAIN, "-f", "json").json["models"]
    assert [each["limits"][0]["baseline"] for each in found] == [64, 72]
    shutil.rmtree(".git/lfs/objects")
    assert run("check", "same.tflite", *AGAINST_MAIN).returncode == 0
    assert run("check", "m.tflite", *AGAINST_MAIN).refused("git lfs fetch")


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_link_is_followed_as_the_revision_has_it(write):
    write("v1/m.tflite", mlp(4, 8)), write("v2/m.tflite", mlp(4, 16))
    os.symlink("v1", "current")
    commit_all()
    os.remove("current"), os.symlink("v2", "current")
    assert run("check", "current", *AGAINST_MAIN, "--allow-new").returncode == 1


def test_the_members_of_an_archive_come_and_go(write):
    write("app.zip", zipped({"kept": mlp(4, 8), "gone": mlp(4, 9), "old name": mlp(4, 10)}))
    commit_all()
    write("app.zip", zipped({"kept": mlp(4, 8), "new name": mlp(4, 10)}))
    result = tflops.check("app.zip", baseline="git:main", max_increase=0)
    assert [each.change.old_model for each in result.models] == [None, "app.zip::old name"]
    assert result and [each.model for each in result.removed] == ["app.zip::gone"]


def test_only_tracked_or_staged_files(write):
    write("tflops.toml", 'path = "*.tflite"\nmax-macs = 32'), write("old.tflite", mlp(4, 8))
    assert run("check", "--tracked").refused("not in a git repository")
    commit_all()
    write("scratch.tflite", mlp(9, 9))
    assert [run("check", *flags).returncode for flags in ([], ["--tracked"])] == [1, 0]
    assert run("check", "scratch.tflite", "--tracked").refused("no model is left")
    git("add", "scratch.tflite")
    assert run("check", "--tracked").returncode == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_recipe_for_github_actions(write):
    manual = (ROOT / "docs/guides/budget.md").read_text("utf-8")
    recipe = manual.partition("## Run it in CI")[2].split("```")[1].removeprefix("yaml")
    assert "git:" in recipe
    subprocess.run(["actionlint", write("budget.yml", recipe)], check=True)
