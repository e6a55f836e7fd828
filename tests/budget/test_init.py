"""`tflops init`, whose file must pass at once and fail once a model has grown."""

import os
import tomllib
import zipfile
from pathlib import Path

import pytest

from support import NAMES, fixture
from support.builder import mlp, with_mystery
from support.command import run, run_process
from support.git import commit_all, git
from support.repositories import POINTER
from tflops.base.units import parse_quantity


def budgets():
    return tomllib.loads(Path("tflops.toml").read_text())["budget"]


@pytest.mark.parametrize("flags", [[], ["my models"], ["--target", "cortex-m4"], ["--target=all"]])
def test_the_file_passes_at_once(flags, write):
    for name in NAMES:
        write(f"my models/{name} [1].tflite", Path(fixture(name)).read_bytes())
    write('my models/a "b" é.tflite', with_mystery(4, 4))
    write("my models/cut.tflite", mlp(9, 9)[:100])
    with zipfile.ZipFile("my models/two.task", "w") as bundle:
        bundle.writestr("a.tflite", mlp(3, 3))
        bundle.writestr("b.tflite", mlp(30, 30))
    assert "tflops check" in run("init", *flags).stdout
    assert len(budgets()) >= len(NAMES) + 3
    assert run("check").returncode == 0


@pytest.mark.parametrize("width", [7, 22, 50, 123, 300, 707])
def test_a_limit_is_about_a_tenth_above_today(width, write):
    write("m.tflite", mlp(width, width))
    run("init")
    assert 1.1 <= parse_quantity(budgets()[0]["max-flops"], "FLOPs") / (2 * width * width) < 1.14
    assert "# today" in Path("tflops.toml").read_text()
    write("m.tflite", mlp(width, width + width // 5))
    assert run("check").returncode == 1


def test_an_unknown_figure_gets_a_comment_and_no_limit(write):
    write("m.tflite", Path(fixture("any_size")).read_bytes())
    run("init")
    assert set(budgets()[0]) == {"path", "max-size"}
    (comment,) = [e for e in Path("tflops.toml").read_text().split("\n") if "No max-flops" in e]
    assert "input-shape" in comment


def test_a_folder_holds_a_new_model_to_its_costliest(write):
    write("models/a.tflite", mlp(20, 20))
    run("init", "models")
    write("models/b.tflite", mlp(10, 10))
    assert run("check").returncode == 0
    write("models/c.tflite", mlp(40, 40))
    assert run("check").returncode == 1


def test_it_writes_at_the_root_and_leaves_out_what_git_ignores(write):
    git("init")
    write(".gitignore", "build/")
    for folder in ("app", "build"):
        write(f"{folder}/m.tflite", mlp(2, 2))
    run("init", cwd="app")
    assert [each["path"] for each in budgets()] == ["app/m.tflite"]


@pytest.mark.parametrize("name", ["tflops.toml", "pyproject.toml"])
def test_it_never_overwrites_a_budget(name, write):
    write("m.tflite", mlp(2, 2))
    write(name, text := "[tool.tflops]\n")
    done = run("init")
    assert (done.returncode, Path(name).read_text()) == (2, text)
    assert "budgets already" in done.stderr


@pytest.mark.parametrize("paths", [[], ["missing.tflite"], ["."]])
def test_with_no_model_it_writes_nothing(paths):
    assert run("init", *paths).returncode == 2
    assert not Path("tflops.toml").exists()


def test_a_compiled_model_gets_only_a_limit_on_its_size(write):
    write("m.tflite", with_mystery(4, 8, name="edgetpu-custom-op"))
    assert run("init").returncode == 0
    assert set(budgets()[0]) == {"path", "max-size"}
    assert "Edge TPU" in Path("tflops.toml").read_text()
    assert run("check").returncode == 0


@pytest.mark.parametrize("paths", [[], ["models"], ["models/*"]])
@pytest.mark.parametrize("name", ["big.tflite", "app.apk"])
def test_it_stops_at_a_pointer_of_git_lfs(name, paths, write):
    write("models/a.tflite", mlp(2, 2)), write(f"models/{name}", POINTER)
    assert run("init", *paths).refused(name, "git lfs pull")
    assert not Path("tflops.toml").exists()


@pytest.mark.parametrize("paths", [[], ["models"]])
def test_it_stops_at_a_link_whose_model_is_missing(paths, write):
    write("models/a.tflite", mlp(2, 2))
    Path("models/b.tflite").symlink_to("not fetched")
    assert run("init", *paths).refused("b.tflite", "no budget file")


def test_a_sparse_checkout_and_deleted_files_exclude_nothing(write):
    for name in ("here/a", "here/deleted", "away/b"):
        write(f"{name}.tflite", mlp(2, 2))
    commit_all()
    git("sparse-checkout", "set", "here")
    Path("here/deleted.tflite").unlink()
    run("init")
    assert [each["path"] for each in budgets()] == ["away/b.tflite", "here/a.tflite"]
    assert "exclude" not in Path("tflops.toml").read_text()


def test_a_failed_write_leaves_no_file(write):
    resource = pytest.importorskip("resource")
    for i in range(30):
        write(f"models/{i}.tflite", mlp(2, 2))
    done = run_process(
        "init", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))
    )
    assert done.refused("tflops.toml", "too large")
    assert os.listdir() == ["models"]
