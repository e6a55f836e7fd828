"""A budget names any file, in any locale."""

import os
import sys
from pathlib import Path

import pytest

from support.builder import mlp
from support.command import run, run_process
from support.git import commit_all
from support.packing import zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs any bytes in a file's name")
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize("paths", [[], ["z"]])
@pytest.mark.parametrize(
    "name", [b"a\\b", b"caf\xe9", b"\xff\\x5c [1]", b"a\\xe9", b"d\xe9/\xc3\xa9"]
)
def test_what_init_writes_holds_the_model(name, paths, write):
    model = write(f"z/{os.fsdecode(name)}.tflite", mlp(4, 8))
    assert run("init", *paths).returncode == 0
    done = run("check", "-f", "json")
    assert (done.returncode, [each["model"] for each in done.json["models"]]) == (0, [model])
    commit_all(), run("check", "--save-baseline", "b.json")
    for baseline in ("git:HEAD", "b.json"):
        assert run("check", "--baseline", baseline, "--max-increase", 0).returncode == 0
    write(model, mlp(4, 16))
    assert run("check").returncode == run("check", model).returncode == 1


def test_a_backslash_in_an_archive(write):
    write("app.zip", zipped({"assets\\m.tflite": mlp(4, 8)}))
    run("init")
    assert run("check").returncode == 0


@pytest.mark.parametrize(
    ("written", "name"), [(r"z\x86\m", "z/x86/m"), (r"z\x86\*", "z/x86/m"), (r"a\b", "a\\b")]
)
def test_a_backslash_that_a_person_typed(written, name, write):
    write(name, mlp(4, 8)), write("tflops.toml", f"path = '{written}'\nmax-macs = 31")
    assert run("check").returncode == 1


@pytest.mark.parametrize("path", ["modèles/é.tflite", "modèles", "modèles/é*", "*/é.tflite"])
def test_an_accented_path_in_an_ascii_locale(path, write):
    write("modèles/é.tflite", mlp(4, 8))
    run("check", "modèles", "--save-baseline", "été.csv")
    write("modèles/é.tflite", mlp(4, 9))
    write("tflops.toml", f'path = "{path}"\nbaseline = "été.csv"\nmax-increase = 0')
    done = run_process("check", "-f", "json", env=ASCII_LOCALE)
    assert (done.returncode, done.json["models"][0]["limits"][0]["baseline"]) == (1, 64)


def test_init_in_an_ascii_locale_writes_the_letters(write):
    write("é.tflite", mlp(4, 8))
    run_process("init", env=ASCII_LOCALE)
    assert 'path = "é.tflite"' in Path("tflops.toml").read_text("utf-8")


@pytest.mark.parametrize("saved", ["b.csv", "b.json"])
def test_a_baseline_from_an_ascii_locale_serves_in_any(saved, write):
    run_process("check", write("é.tflite", mlp(4, 8)), "--save-baseline", saved, env=ASCII_LOCALE)
    done = run("check", "é.tflite", "--baseline", saved, "--max-increase", 0, "-f", "json")
    assert done.json["models"][0]["change"]["change"] == "unchanged"
