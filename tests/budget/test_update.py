"""`tflops update`, and what a check says when the budget file is out of date."""

import os
import shlex
import shutil
import tomllib
from hashlib import sha256
from pathlib import Path

import pytest

from support import fixture
from support.builder import mlp, with_mystery
from support.command import run, run_process
from support.git import commit_all, git
from support.packing import zipped

IN_CI = ("--baseline", "git:main", "--max-increase", "5%", "--allow-new")
BY_HAND = """\
# Budgets for the watch.
schema = 1

# The wake word always runs.
[[budget]]
path = 'models/wake_v1.tflite'   # see the design
max_flops = "2.2k"  # agreed in March

# --- The others ---

# Gestures are rare.
[[budget]]
path = "models/gesture.tflite"
max-flops = "9k"
# The end.
"""


def budgets(name="tflops.toml"):
    document = tomllib.loads(Path(name).read_text())
    listed = document.get("tool", {}).get("tflops", document)["budget"]
    return {str(each.pop("path")): each for each in listed}


def digest(data):
    return sha256(data).hexdigest()[:12]


def follow_the_cure(*flags, cwd="."):
    """Run the command that ends a failed check, and return it. The check must then pass."""
    failed = run("check", *flags, cwd=cwd)
    cure = failed.stdout.splitlines()[-1]
    assert failed.returncode and cure.startswith("tflops update"), failed.stdout
    assert run(*shlex.split(cure)[1:], cwd=cwd).returncode == 0
    assert (again := run("check", *flags, cwd=cwd)).returncode == 0, again.stdout
    return cure


@pytest.fixture
def watch(write):
    write("models/wake_v1.tflite", mlp(10, 100))  # 2,000 FLOPs
    write("models/gesture.tflite", mlp(40, 100))
    write("tflops.toml", BY_HAND)
    commit_all()
    git("switch", "-qc", "feature")


def test_with_nothing_to_do_the_file_stays_the_same(watch):
    before = os.stat("tflops.toml")
    assert run("update").stdout == "tflops.toml is up to date.\n"
    assert os.stat("tflops.toml").st_ino == before.st_ino
    assert Path("tflops.toml").read_text() == BY_HAND


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_moved_model_keeps_its_budget(watch, is_committed):
    os.renames("models/wake_v1.tflite", "app/hotword.tflite")
    if is_committed:
        commit_all()
    assert "models/wake_v1.tflite was renamed to app/hotword.tflite" in run("check").stdout
    assert follow_the_cure(*IN_CI) == "tflops update"
    moved = BY_HAND.replace("models/wake_v1", "app/hotword")
    assert Path("tflops.toml").read_text() == moved


@pytest.mark.parametrize(("units", "by_growth", "by_limit"), [(90, 0, 0), (108, 1, 0), (150, 1, 1)])
def test_a_successor_inherits_the_limits_and_the_baseline(watch, write, units, by_growth, by_limit):
    os.remove("models/wake_v1.tflite"), write("models/wake_v2.tflite", mlp(10, units))
    assert "wake_v1.tflite was replaced by models/wake_v2.tflite" in run("update").stdout
    assert budgets()["models/wake_v2.tflite"] == {"max_flops": "2.2k"}
    assert (run("check", *IN_CI).returncode, run("check").returncode) == (by_growth, by_limit)


def test_a_deleted_model_takes_only_its_own_comment_along(watch):
    os.remove("models/gesture.tflite")
    assert "models/gesture.tflite was deleted" in run("check").stdout
    follow_the_cure()
    text = Path("tflops.toml").read_text()
    assert "Gestures" not in text and text.startswith(BY_HAND.partition("\n# ---")[0])
    git("checkout", ".")
    os.remove("models/wake_v1.tflite"), run("update")
    start, _, rest = BY_HAND.partition("# The wake")
    assert Path("tflops.toml").read_text() == start + rest[rest.index("# ---") :]


def test_a_new_model_has_figures_and_gets_a_budget(watch, write):
    write("models/new.tflite", mlp(5, 100))
    comment = run("check", *IN_CI, "-f", "markdown").stdout
    assert comment.startswith("**The budget file is out of date**")
    assert "| models/new.tflite (new) | 1.000 kFLOPs |" in comment
    assert follow_the_cure(*IN_CI) == "tflops update"
    assert budgets()["models/new.tflite"]["max-flops"] == "1.1k"


def test_a_model_that_was_left_out_from_the_start_stays_out(write):
    write("models/a.tflite", mlp(4, 4)), write("tests/fixture.tflite", mlp(5, 5))
    run("init", "models"), commit_all()
    assert "up to date" in run("update").stdout


def test_a_model_that_a_build_makes_keeps_its_budget(watch, write):
    write(".gitignore", "build/")
    write("tflops.toml", BY_HAND + '[[budget]]\npath = "build/m.tflite"\nmax-flops = "1k"\n')
    run("update")
    assert "build/m.tflite" in budgets()
    assert "tflops update" not in run("check").stdout


def test_a_renamed_folder_keeps_its_budget(write):
    write("models/a.tflite", mlp(4, 4)), write("models/b.tflite", mlp(5, 5))
    write("tflops.toml", 'path = "models/*.tflite"\nmax-flops = "1k"\n'), commit_all()
    git("mv", "models", "assets")
    follow_the_cure()
    assert Path("tflops.toml").read_text() == 'path = "assets/*.tflite"\nmax-flops = "1k"\n'


def test_a_model_in_an_archive_is_followed(write):
    write("pack.zip", zipped({"wake_v1.tflite": mlp(4, 4), "b.tflite": mlp(5, 5)}))
    run("init"), commit_all()
    before = budgets()["pack.zip::wake_v1.tflite"]
    write("pack.zip", zipped({"wake_v2.tflite": mlp(4, 3), "b.tflite": mlp(5, 5)}))
    follow_the_cure(*IN_CI)
    assert budgets()["pack.zip::wake_v2.tflite"] == before


def test_a_new_model_in_a_folder_never_gets_more_than_the_folder_allows(write):
    write("models/a.tflite", mlp(10, 100))
    run("init", "models"), commit_all()
    write("models/small.tflite", mlp(1, 100)), write("models/big.tflite", mlp(90, 100))
    run("update")
    limits = {path: each["max-flops"] for path, each in budgets().items()}
    assert (limits["models/small.tflite"], limits["models/big.tflite"]) == ("220", "2.2k")
    assert follow_the_cure() == "tflops update models/big.tflite"


def test_approval_moves_limits_both_ways_and_replaces_the_digest(watch, write):
    for units, limit in ((200, "4.4k"), (50, "1.1k")):
        write("models/wake_v1.tflite", data := mlp(10, units))
        assert "-> " + limit in run("update", "wake_v1.tflite", cwd="models").stdout
        assert budgets()["models/wake_v1.tflite"] == {"max_flops": limit, "accept": [digest(data)]}
        assert run("check", *IN_CI).returncode == 0
    assert '"1.1k"  # agreed in March' in Path("tflops.toml").read_text()


def test_after_a_swap_to_float_one_command_is_enough():
    shutil.copy(fixture("cnn_int8"), "m.tflite")
    run("init", "--target", "cortex-m4"), commit_all()
    shutil.copy(fixture("cnn"), "m.tflite")
    comment = run("check", *IN_CI, "-f", "markdown").stdout
    assert comment.index("precision changed from int8 to float32") < comment.index("grew by")
    assert "Weights by layer" in comment and "Tensors at the peak" in comment
    assert follow_the_cure(*IN_CI) == "tflops update m.tflite"
    assert budgets()["m.tflite"]["precision"] == "float32"


@pytest.mark.parametrize(
    "text",
    [
        'path = "models/*.tflite"\nmax-flops = "3k"\n',
        '[budget]\npath = "models"\nmax-flops = "3k"\n',
        'budget = [{ path = "models", max-flops = "3k" }]\n',
        'max-flops = "3k"\n[[budget]]\npath = ["models/a.tflite", "models/b.tflite"]\n',
        '[[budget]]\npath = "models"\nmax-flops = "3k"\nmax-total-size = "9kB"\n',
        '[[budget]]\npath = "models"\nmax-flops = "3k"\n[budget.assume]\nMyOp = "1M"\n',
    ],
)
def test_a_model_that_shares_a_budget_gets_its_own(text, write):
    write("models/a.tflite", mlp(10, 100)), write("models/b.tflite", mlp(10, 50))
    write("tflops.toml", text), commit_all()
    write("models/a.tflite", mlp(10, 400))
    assert follow_the_cure(*IN_CI) == "tflops update models/a.tflite"
    write("models/b.tflite", mlp(10, 151))
    result = run("check", "-f", "json").json
    failed = {each["model"] for each in result["models"] if each["verdict"] != "pass"}
    assert failed == {"models/b.tflite", *["models"] * ("total" in text)}


def test_pyproject_keeps_all_else(write):
    before = '[project]\nname = "app"  # ours\n\n[[tool.tflops.budget]]\npath = "a.tflite"\n'
    after = "\n# Linting\n[tool.ruff]\nline-length = 100\n"
    write("a.tflite", mlp(4, 4)), write("pyproject.toml", f'{before}max-flops = "1k"\n{after}')
    commit_all(), write("b.tflite", mlp(5, 5))
    follow_the_cure(*IN_CI)
    text = Path("pyproject.toml").read_text()
    assert (
        text.startswith(before) and text.endswith(after) and "b.tflite" in budgets("pyproject.toml")
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_and_line_ends_stay(watch, encoding):
    text = BY_HAND.replace("design", "modèle décrit à côté").replace("\n", "\r\n")
    Path("tflops.toml").write_bytes(text.encode(encoding))
    os.rename("models/gesture.tflite", "models/wave.tflite")
    run("update")
    assert Path("tflops.toml").read_bytes() == text.replace("s/gesture", "s/wave").encode(encoding)


def test_a_limit_whose_figure_is_now_unknown_is_dropped_for_that_model_alone(write):
    write("a.tflite", mlp(4, 4)), write("b.tflite", mlp(4, 4))
    write("tflops.toml", 'max-flops = 40\n[[budget]]\npath = "*.tflite"\n'), commit_all()
    write("a.tflite", with_mystery(4, 4))
    follow_the_cure(*IN_CI)
    assert set(budgets()["a.tflite"]) == {"max-size", "accept"}
    assert budgets()["*.tflite"]["max-flops"] == 40


def test_the_cure_has_the_config_and_quotes_the_name(write):
    write("my models/it's.tflite", mlp(9, 9))
    write("ci/limits.toml", 'path = "../my models"\nmax-flops = 10\nrate = 2\nmax-macs = "9/s"')
    follow_the_cure("--config", "ci/limits.toml")
    assert '"179/s"' in Path("ci/limits.toml").read_text()  # 81 MACs, twice a second, and a tenth


@pytest.mark.parametrize("flags", [["--max-flops", "1"], ["--batch", "9"], ["--target", "esp32"]])
def test_no_cure_is_printed_that_would_not_work(watch, write, flags):
    write("models/wake_v1.tflite", with_mystery(10, 900))
    done = run("check", *flags)
    assert done.returncode and "tflops update" not in done.stdout


def test_a_failure_writes_nothing(watch, write):
    os.remove("models/gesture.tflite"), write("cut.tflite", mlp(4, 4)[:90])
    assert run("update", "cut.tflite").refused("cut.tflite")
    assert run("update", "missing.tflite").refused("missing.tflite")
    resource = pytest.importorskip("resource")
    limited = run_process(
        "update", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
    )
    assert limited.returncode == 2 and Path("tflops.toml").read_text() == BY_HAND


def test_without_a_budget_file_it_points_to_init():
    assert run("update").refused("tflops init")
