"""A check with no special flags gives the verdict that its user means."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import tflops
from support import fixture
from support.builder import graph, mlp, with_mystery
from support.command import COMMAND, run
from support.git import ISOLATED, commit_all, git

BUDGET = 'baseline = "git:main"\nmax-increase = "5%"\n[[budget]]\npath = "models"\n'
EDGE_TPU = with_mystery(4, name="edgetpu-custom-op")
ARENAS = (10048, 10512)  # the least and the most for cnn_int8, as measured on the builds


def code(*arguments, **options):
    return run("check", *arguments, **options).returncode


@pytest.fixture
def branch(write):
    """Commit these models to main, and go on in a branch."""

    def start(**models):
        for name, model in models.items():
            write(f"models/{name}.tflite", model)
        write("tflops.toml", BUDGET)
        commit_all()
        git("switch", "-qc", "feature")

    return start


def test_a_bare_percentage_holds_the_size_and_the_peak(write):
    g = graph()
    g.op("TILE", [g.dense(g.input((1, 40)), 80), g.constant([9, 1])], (9, 80))
    for grown in (fixture("cnn"), g.build()):
        old = fixture("cnn_int8") if isinstance(grown, Path) else mlp(40, 80)
        assert tflops.check(grown, baseline=old, max_increase="9%").verdict == "over"
        assert tflops.check(grown, baseline=old, max_increase="flops=9%")


def test_a_peak_that_is_unknown_on_both_sides_is_left_out():
    old = tflops.analyze(fixture("pooled_rows"))
    (model,) = tflops.check(fixture("pooled_rows"), baseline=old, max_increase="5%").models
    assert [each.figure for each in model.limits] == ["flops", "file_bytes"]
    assert tflops.check(fixture("pooled_rows"), baseline=old, max_increase="peak=5%").exit_code == 3


def test_with_no_target_the_arena_must_fit_every_build():
    least, most = ARENAS
    limits = least - 1, least, most - 1, most
    assert [code(fixture("cnn_int8"), "--max-arena", each) for each in limits] == [1, 3, 3, 0]
    shown = run("check", fixture("cnn_int8"), "--max-arena", least).stdout
    assert "10,048 to 10,512 bytes" in shown and "--target" in shown
    growth = "--baseline", fixture("cnn_int8"), "--max-increase"
    arenas = [tflops.analyze(fixture(n), target="all").micro.builds for n in ("cnn_int8", "cnn")]
    changes = [b.arena_bytes - a.arena_bytes for a, b in zip(*arenas, strict=True) if a.runs]
    limits = min(changes) - 1, min(changes), max(changes)
    assert [code(fixture("cnn"), *growth, f"arena={each}B") for each in limits] == [1, 3, 0]


def test_on_a_chip_the_memory_is_the_whole_arena():
    on_a_chip = fixture("cnn_int8"), "--target", "cortex-m4"
    assert [code(*on_a_chip, "--max-memory", each) for each in (10096, 10095)] == [0, 1]
    assert [code(*on_a_chip, "--max-peak", each) for each in (6144, 6143)] == [0, 1]


def test_a_model_that_the_target_does_not_run_is_over(write):
    limit = "--target", "cortex-m4", "--max-size", "1MB"
    done = run("check", fixture("cnn_dynamic_range"), *limit)
    assert done.returncode == 1 and "float32 data with int8 weights" in done.stdout
    assert code(write("m", with_mystery(4, 8)), *limit) == 3  # firmware may bring the kernel


def test_a_file_that_lacks_its_weights_proves_no_size():
    g = graph()
    g.op("FULLY_CONNECTED", [g.input((1, 999)), g.tensor((999, 999))], (1, 999))
    assert tflops.check(g.build(), max_size="9kB").exit_code == 3


@pytest.mark.parametrize("flags", [[], ["--allow-new"]])
def test_the_gained_are_held_against_the_lost(flags, branch, write):
    branch(net_v1=mlp(40, 100), kept=mlp(4, 8))
    os.remove("models/net_v1.tflite"), write("models/net_v2.tflite", mlp(40, 257))
    done = run("check", *flags)
    assert done.returncode == 1 and "against models/net_v1.tflite" in done.stdout
    write("models/net_v2.tflite", mlp(40, 60))
    assert code(*flags) == 0
    write("models/helper.tflite", mlp(40, 61))
    assert code(*flags) == 1


def test_a_new_model_that_no_budget_covers_is_undecided(branch, write):
    write("old/uncovered.tflite", mlp(4, 9)), branch(net=mlp(4, 8))
    write("assets/big.bin", mlp(99, 99)), write("assets/notes.txt", "text"), commit_all()
    done = run("check", "--allow-new")
    assert done.returncode == 3 and re.findall(r"UNDECIDED +(\S+)", done.stdout) == [
        "assets/big.bin"
    ]
    assert code("models") == 0
    write("tflops.toml", f'exclude = "assets"\n{BUDGET}exclude = "models/other"')
    assert code() == 0


def test_work_that_can_no_longer_be_counted_is_no_saving(branch, write):
    branch(net=mlp(40, 80))
    write("models/net.tflite", EDGE_TPU)
    assert code("--allow-incomplete") == 3


@pytest.mark.parametrize("baseline", ["git:main", "saved.csv", "copy"])
def test_equal_bytes_pass_every_limit_on_growth(baseline, branch):
    branch(compiled=EDGE_TPU)
    run("check", "--save-baseline", "saved.csv"), shutil.copytree("models", "copy")
    growth = [f"--max-increase={each}" for each in ("0%", "params=0", "memory=0", "arena=0")]
    assert code("models", "--baseline", baseline, *growth) == 0


def test_growth_can_be_approved(branch, write):
    branch(net=mlp(40, 80))
    grown = write("models/net.tflite", mlp(40, 160))
    line = f'accept = ["{hashlib.sha256(Path(grown).read_bytes()).hexdigest()[:12]}"]'
    assert run("check").stdout.endswith("\ntflops update models/net.tflite\n")
    assert run("check", "--batch", 1).stdout.endswith(f"\n--accept {line[11:23]}\n")
    write("tflops.toml", BUDGET + line.upper().replace("ACCEPT", "accept"))
    assert (code(), code("--max-macs", 6399)) == (0, 1)
    write(grown, mlp(40, 161))
    assert code() == 1
    write("tflops.toml", BUDGET + 'accept = ["3f"]')
    assert run("check").refused("8 or more hex digits")


def test_a_branch_is_compared_with_its_merge_base(branch, write):
    branch(net=mlp(40, 80))
    base = git("rev-parse", "HEAD")[:12]
    write("README", "harmless"), commit_all(), git("switch", "-q", "main")
    write("models/net.tflite", mlp(40, 8)), commit_all(), git("tag", "v2")
    git("switch", "-q", "feature")
    done = run("check")
    assert done.returncode == 0 and base in done.stdout
    assert [code("--baseline", f"git:{ref}") for ref in ("v2", "main~0")] == [1, 1]

    def in_a_shallow_clone(name):
        git("clone", "-q", "--depth=1", "--no-single-branch", Path.cwd().as_uri(), name)
        return run("check", "--baseline=git:origin/main", cwd=name)

    assert in_a_shallow_clone("before").refused("fetch --unshallow")
    git("merge", "-q", "main")
    assert in_a_shallow_clone("after").returncode == 0


@pytest.fixture
def submodule(write, monkeypatch):
    """The models' own main is two commits ahead of what the app's main points to."""
    for units in (160, 80):
        write("zoo/net.tflite", mlp(40, units)), commit_all("zoo")
    write("app/tflops.toml", BUDGET), commit_all("app")
    git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../zoo", "models", cwd="app")
    commit_all("app"), git("switch", "-qc", "feature", cwd="app")
    monkeypatch.chdir("app")


def test_a_submodule_is_compared_through_its_gitlink(submodule, write):
    write("README", "harmless"), commit_all()
    assert code() == code("--baseline", "git:HEAD^") == 0
    write("models/net.tflite", mlp(40, 100)), commit_all("models"), commit_all("models")
    commit_all()
    assert code() == code("--baseline", "git:HEAD^") == code("models/net.tflite") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("flags", [[], ["-a"]])
def test_a_hooks_variables_do_not_reach_a_submodule(flags, submodule, write):
    def commit():
        command = ["git", "-c", "user.name=T", "-c", "user.email=t@t.invalid", "commit", "-m", "x"]
        return subprocess.run([*command, *flags], env=os.environ | ISOLATED, capture_output=True)

    os.chmod(write(".git/hooks/pre-commit", f"{' '.join(COMMAND)} check --tracked"), 0o755)
    write("README", "harmless"), git("add", "README")
    assert commit().returncode == 0
    write("models/net.tflite", mlp(40, 100)), commit_all("models"), git("add", "models")
    assert b"1 over budget" in commit().stderr


def test_a_submodule_that_is_not_checked_out_is_undecided(submodule, write):
    write("other/m.tflite", mlp(4, 8)), commit_all(), git("submodule", "deinit", "-q", "models")
    for pattern in ("models", ".", "**/*.tflite", "models/net.tflite"):
        done = run("check", pattern, "--max-macs", "1M", "--allow-new")
        assert done.returncode == 3 and "submodule update" in done.stdout, pattern
        assert "removed" not in done.stdout
    assert code("other/*.tflite", "--baseline=git:HEAD", "--max-increase=0") == 0


def test_what_a_sparse_checkout_leaves_out_is_read_from_git(branch, write):
    branch(**{"here/a": mlp(4, 8), "away/b": mlp(40, 80)})
    git("sparse-checkout", "set", "models/here")
    result = tflops.check()
    assert result and len(result.models) == 2 and not result.removed
    assert code("--max-macs", 32) == code("models/away/b.tflite", "--max-macs", 32) == 1
    assert {each.change for each in tflops.diff("git:main", "models").models} == {"unchanged"}


def test_a_partial_clone_fetches_only_what_is_compared(write):
    for state in ("old", "new"):
        for i in range(20):
            write(f"origin/docs/{i}.txt", f"{state} {i}")
        (
            write("origin/models/net.tflite", mlp(4, 8, names=state)),
            write("origin/tflops.toml", BUDGET),
        )
        commit_all("origin")
    git("config", "uploadpack.allowFilter", "true", cwd="origin")
    git("clone", "-q", "--filter=blob:none", Path("origin").absolute().as_uri(), "clone")

    def missing():
        return git("rev-list", "--objects", "--missing=print", "HEAD", cwd="clone").count("?")

    before = missing()
    assert code("--baseline", "git:HEAD^", cwd="clone") == 0
    assert (before, missing()) == (21, 20)


def test_the_total_size_is_of_all_of_a_budgets_models(write):
    size = sum(len(Path(write(f"models/{n}.tflite", mlp(4, n))).read_bytes()) for n in (8, 9))
    assert [code("models", "--max-total-size", each) for each in (size, size - 1)] == [0, 1]
    write("tflops.toml", f'path = "models"\nmax-total-size = {size - 1}')
    assert code() == code("models/8.tflite") == 1
    assert run("scan", "models").stdout.endswith(f"Total size: {size / 1000:.3f} kB\n")
