"""An existing file is replaced only by a result that is whole."""

import os
import subprocess
from pathlib import Path

import pytest

import tflops
from support.builder import mlp
from support.command import COMMAND, run


@pytest.mark.parametrize(
    "paths", [["modles"], ["models", "modles"], ["m*s/*.lite"], ["cut.tflite"]]
)
def test_a_scan_that_missed_its_inputs_replaces_nothing(paths, write):
    write("models/a.tflite", mlp(4, 8)), write("cut.tflite", mlp(4, 8)[:99])
    assert run("scan", *paths, "-o", write("zoo.csv", "earlier")).refused("left as it was")
    assert Path("zoo.csv").read_text() == "earlier"


def test_a_damaged_model_is_a_row_of_a_whole_scan(write):
    write("models/a.tflite", mlp(4, 8)), write("models/cut.tflite", mlp(4, 8)[:99])
    assert run("scan", "models", "-o", write("zoo.csv", "earlier")).returncode == 2
    assert len(Path("zoo.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize("saved", ["base.json", "base.csv"])
def test_saving_one_model_keeps_the_rows_of_the_others(saved, write):
    for name in ("a", "b", "old/c"):
        write(f"models/{name}.tflite", mlp(40, 8, names=name))
    write(
        "tflops.toml", f'path = "models"\nbaseline = "{saved}"\nmax-increase = 0\nallow-new = true'
    )
    assert run("check", "--save-baseline", saved).returncode == 0
    write("models/a.tflite", mlp(40, 16)), write("models/b.tflite", mlp(40, 17))
    assert run("check", "a.tflite", "--save-baseline", f"../{saved}", cwd="models").returncode == 0
    assert [each.verdict for each in tflops.check().models] == ["pass", "over", "pass"]
    os.remove("models/old/c.tflite"), run("check", "--save-baseline", saved)
    assert tflops.check() and not tflops.check().removed


def test_a_baseline_replaces_no_other_kind_of_file(write):
    model = write("m", mlp(4, 8))
    assert run("check", model, "--save-baseline", write("notes.json", "{}")).refused(
        "no saved scan"
    )
    for name in ("b.xlsx", "b.md"):
        assert run("check", model, "--save-baseline", name).refused("use .json, .jsonl")
    assert sorted(os.listdir()) == ["m", "notes.json"]


def test_a_folders_name_is_no_file(write):
    assert run(write("m", mlp(4, 8)), "-o", "newdir/").refused("names a folder")
    assert os.listdir() == ["m"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
def test_a_read_only_file_stays(write):
    os.chmod(write("out.txt", "earlier"), 0o444)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_a_user, *COMMAND, write("m", mlp(4, 8)), "-o", "out.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "read-only" in done.stderr
    assert Path("out.txt").read_text() == "earlier"
