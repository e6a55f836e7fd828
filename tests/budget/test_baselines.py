"""Budgets for many models, through the real command."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tflops
from support import ROOT, fixture
from support.builder import graph, huge, mlp, with_signatures
from support.command import COMMAND, run, run_process
from support.packing import litertlm, zipped

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def verdicts(*arguments):
    result = run("check", *arguments, "-f", "json").json
    return {Path(each["model"]).name: each["verdict"] for each in result["models"]}, result["notes"]


def rows_of(count):
    g = graph()
    g.dense(g.input((-1, count, 4)), 4)
    return g.build()


def test_only_the_batch_carries_over_from_a_baseline_saved_with_one(write):
    run(write("old", rows_of(32)), "--batch", 1, "-o", "old.json")
    new = write("new", rows_of(64))
    for flags in ([], ["--batch", 1]):
        assert (
            run("check", new, "--baseline", "old.json", "--max-increase", "5%", *flags).returncode
            == 1
        )
    assert run("diff", "old.json", new, "-f", "json").json["totals"]["macs"]["change"] == 32 * 16


@pytest.mark.parametrize("name", ["m.task", "m.litertlm"])
def test_a_size_limit_holds_for_the_whole_bundle(name, write):
    model, filler = mlp(4, 8), os.urandom(40_000)
    packed = zipped({"a": model, "tokenizer": filler})
    write(name, packed if name == "m.task" else litertlm(("EMBEDDER", model, b"")) + filler)
    assert run("check", name, "--max-size", "30kB").returncode == 1
    assert run("check", name, "--max-size", "1MB").returncode == 0
    assert run("check", write("m.zip", packed), "--max-size", "30kB").returncode == 0


@pytest.fixture
def trees(write):
    for name, units in {"same": 8, "grown": 8, "gone": 8}.items():
        write(f"old/{name[0]}/{name}.tflite", mlp(4, units, names="0{}"))
    for name, units in {"same": 8, "grown": 9, "fresh": 9}.items():
        write(f"new/{name[0]}/{name}.tflite", mlp(4, units, names=f"{name == 'fresh':d}{{}}"))
    return {"same.tflite": "pass", "grown.tflite": "over", "fresh.tflite": "over"}


@pytest.mark.parametrize("baseline", ["old", "scan.json", "scan.jsonl", "scan.csv"])
@pytest.mark.parametrize("models", ["new", "./new/", "new/**/*.tflite"])
def test_models_pair_by_their_relative_paths(baseline, models, trees):
    if baseline != "old":
        run("scan", Path("old").absolute(), "-o", baseline)
    found, notes = verdicts(models, "--baseline", baseline, "--max-increase", "5%")
    assert found == trees
    assert [(note["code"], "g/gone.tflite" in note["message"]) for note in notes] == [
        ("vanished-model", True)
    ]


def test_a_scan_of_the_same_paths_pairs_only_those(trees):
    run("scan", "old", "-o", "scan.csv")
    shutil.copy("old/g/gone.tflite", "old/s/gone.tflite")
    found, _ = verdicts(
        "old/s/gone.tflite", "old/s/same.tflite", "--baseline", "scan.csv", "--max-increase", "0"
    )
    assert found == {"gone.tflite": "undecided", "same.tflite": "pass"}


def test_a_scan_keeps_the_flags_that_it_was_given(write):
    run("scan", write("m.tflite", rows_of(3)), "--batch", 4, "--convention", "all", "-o", "s.csv")
    (model,) = run(
        "check", "m.tflite", "--baseline", "s.csv", "--max-increase", "0", "-f", "json"
    ).json["models"]
    assert (model["verdict"], model["limits"][0]["baseline"]) == ("pass", 2 * 4 * 3 * 16)
    assert tflops.check("m.tflite", baseline="s.csv", max_increase=0, convention="bias")


def resaved(text, delimiter, spell):
    rows = [[spell(cell) for cell in row] for row in csv.reader(io.StringIO(text))]
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows([["Our models"], [], *rows, []])
    return out.getvalue()


def test_a_scan_that_a_spreadsheet_saved_again(write):
    text = run("scan", write("m.tflite", mlp(111, 111)), "-f", "csv").stdout
    grouped = resaved(
        text,
        ";",
        lambda cell: (
            f"{int(cell):,}".replace(",", ".")
            if cell.isdigit()
            else cell.upper()
            if cell == "true"
            else cell
        ),
    )
    result = tflops.check(
        "m.tflite", baseline=write("s.csv", grouped.encode("utf-16")), max_increase=0
    )
    assert result.models[0].limits[0].baseline == 2 * 111**2
    rounded = resaved(text, ",", lambda cell: f"{int(cell):.2E}" if cell.isdigit() else cell)
    assert run(
        "check", "m.tflite", "--baseline", write("s.csv", rounded), "--max-increase", "0"
    ).refused("line 4", "all its digits")


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("5%", 1),
        ("0", 1),
        ("flops=5%", 0),
        ("1k", 0),
        ("macs=0", 0),
        ("params=0", 0),
        ("size=50%", 1),
        ("peak=20kB", 0),
        ("ARENA=1%", 1),
        ("speed=1%", 2),
    ],
)
def test_growth_in_each_figure(limit, code):
    arguments = [fixture("cnn"), "--baseline", fixture("cnn_int8"), "--max-increase", limit]
    assert run("check", *arguments).returncode == code


def test_a_flag_for_one_figure_keeps_the_budget_for_another(write):
    shutil.copy(fixture("cnn"), "m.tflite")
    shutil.copy(fixture("cnn_int8"), "old")
    write("tflops.toml", 'path = "m.tflite"\nbaseline = "old"\nmax-increase = { size = "9%" }')
    assert run("check", "--max-increase", "flops=500%").returncode == 1


def test_the_comment(trees):
    shown = run(
        "check", "new", "--baseline", "old", "--max-increase", "flops=5%", "-f", "markdown"
    ).stdout
    visible, _, folded = shown.partition("<details>")
    assert visible.startswith("**Over budget")
    assert "| new/g/grown.tflite | ❌ 64 FLOPs → 72 FLOPs (+12.5%) |" in visible
    assert "changed FULLY_CONNECTED" in visible and "Costliest" not in visible
    assert "same.tflite" in folded and "same.tflite" not in visible


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_an_error_is_printed_once(format, trees):
    arguments = ["check", "new", "--baseline", "absent", "--max-increase", "0", "-f", format]
    done = subprocess.run([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert (done.returncode, done.stdout.count(b"no such file")) == (2, 1)


def test_a_budget_that_may_have_been_missed_is_an_error(write):
    write("tflops.toml", 'max-macs = 99\n[[budget]]\npath = "m"\n[[budget]]\npath = "modles/*"')
    assert run("check", write("m", mlp(4, 8))).refused("modles/* in tflops.toml")
    write("tflops.toml", 'max-macs = 99\n[[budget]]\npath = "m"\n[[budget]]\npath = "not/built"')
    assert run("check", "m").returncode == 0
    write("pyproject.toml", '[tool.tflops]\npath = "m"\nmax-macs = 1')
    assert run("check", "m").refused("both tflops.toml and pyproject.toml")


@pytest.mark.parametrize("baseline", ["old", "old.csv", "old.zip"])
def test_a_baseline_of_which_nothing_pairs_is_an_error(baseline, write):
    old = {"a.tflite": mlp(4, 80), "b.tflite": mlp(4, 90)}
    for name, model in old.items():
        write(f"old/{name}", model)
    write("old.zip", zipped(old)), run("scan", "old", "-o", "old.csv")
    write("new/c.tflite", mlp(4, 8))
    check = "check", "new", "--baseline", baseline, "--max-increase", "5%", "--allow-new"
    assert run(*check).refused("none of its models pairs")
    write("new/a.tflite", old["a.tflite"])
    assert run(*check).returncode == 0


def test_an_archive_stands_for_one_of_any_name(write):
    write("v1.apk", zipped({"a": mlp(4, 8), "b": mlp(4, 9)}))
    write("v2.apk", zipped({"a": mlp(4, 8), "b": mlp(4, 99)}))
    result = tflops.check("v2.apk", baseline="v1.apk", max_increase="5%")
    assert [each.verdict for each in result.models] == ["pass", "over"]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_diff_covers_every_shared_signature(is_saved, write):
    old, new = write("old", with_signatures(a=1, b=2, c=3)), write("new", with_signatures(a=1, b=5))
    if is_saved:
        run(old, "-o", old := "old.json")
    found = run("diff", old, new, "-f", "json").json
    assert [each["totals"]["macs"]["change"] for each in (found, *found["other_signatures"])] == [
        0,
        12,
    ]
    assert "Not compared: c" in run("diff", old, new).stdout


@posix
def test_a_glob_finds_what_the_folder_holds(write):
    write("elsewhere/a.tflite", mlp(4, 8))
    write("zoo/.hidden/b.tflite", mlp(4, 8))
    os.symlink("../elsewhere", "zoo/linked")
    os.symlink("..", "zoo/.hidden/up")
    names = [
        sorted(row["model"] for row in run("scan", each, "-f", "jsonl").lines)
        for each in ("zoo", "zoo/**/*.tflite")
    ]
    assert names == [["zoo/.hidden/b.tflite", "zoo/linked/a.tflite"]] * 2


@posix
@pytest.mark.parametrize("pattern", ["zoo/*/m.tflite", "zoo/**/m.tflite"])
def test_a_glob_tells_of_a_folder_that_it_cannot_enter(pattern, write):
    write("zoo/open/m.tflite", mlp(4, 8))
    write("zoo/shut/m.tflite", mlp(4, 8))
    os.chmod("zoo/shut", 0)
    unprivileged = (
        ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    )
    done = subprocess.run(
        [*unprivileged, *COMMAND, "check", pattern, "--max-macs", "99"], capture_output=True
    )
    os.chmod("zoo/shut", 0o700)
    assert (done.returncode, b"permission denied" in done.stderr) == (2, True)


def test_a_file_that_shrinks_while_it_is_read():
    from tflops.sources.members import open_source

    huge("m.tflite")
    member, _ = open_source("m.tflite")
    os.truncate("m.tflite", 10)
    with pytest.raises(tflops.TflopsError, match="changed while it was being read"):
        member.read()


@posix
def test_a_full_temporary_folder_is_no_damaged_archive(write):
    import resource

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    write("m.zip", zipped({"m.tflite": mlp(1200, 1200)}))
    assert run_process("check", "m.zip", "--max-macs", "9M", preexec_fn=no_room).refused(
        "temporary folder"
    )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("arguments", "stream"),
    [
        ("--version", "stdout"),
        ("--help", "stdout"),
        ("m", "stdout"),
        ("absent", "stderr"),
        ("--nonsense", "stderr"),
        ("check m --max-macs 1 -o out.md", "stderr"),
    ],
)
def test_a_failed_write_exits_2(arguments, stream, write):
    write("m", mlp(4, 8))
    with open("/dev/full", "w") as full:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full}
        done = subprocess.run([*COMMAND, *arguments.split()], **streams)
    assert (done.returncode, b"Traceback" in (done.stderr or b"")) == (2, False)


def test_the_hook_does_not_run_on_a_checkout():
    stages = "stages: [pre-commit, pre-merge-commit, pre-push, manual]"
    assert stages in (ROOT / ".pre-commit-hooks.yaml").read_text()


def test_an_empty_baseline_is_refused_and_is_not_the_budget_files_own_folder(write):
    write("repo/net.tflite", mlp(4, 8))
    budget = write("repo/tflops.toml", 'path = "net.tflite"\nbaseline = ""\nmax-increase = 0')
    with pytest.raises(tflops.TflopsError, match="the baseline's path is empty"):
        tflops.check(config=budget)


def test_a_comment_fits_a_pull_request_and_keeps_the_worst(write):
    for units in range(1, 301):
        write(f"zoo/{'long-' * 40}{units}.tflite", mlp(4, units))
    shown = run("check", "zoo", "--max-macs", 40, "-f", "markdown").stdout
    assert len(shown) <= 65_536 and "290 over budget" in shown
    assert "long-300.tflite |" in shown and "more rows did not fit" in shown


@pytest.mark.parametrize("grown", ["here/a.tflite", "there/b.tflite"])
def test_a_scan_may_mix_relative_and_absolute_paths(write, grown):
    for name in ("here/a.tflite", "there/b.tflite"):
        write(name, mlp(2, 2))
    models = ["a.tflite", Path("there/b.tflite").absolute()]
    run("scan", *models, "-o", "main.csv", cwd="here")
    flags = ["--baseline", "main.csv", "--max-increase", "0", "--allow-new"]
    assert run("check", *models, *flags, cwd="here").returncode == 0
    write(grown, mlp(2, 3))
    assert run("check", *models, *flags, cwd="here").returncode == 1
