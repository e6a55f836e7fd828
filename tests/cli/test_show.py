"""`tflops show`: its output, and what it does with bad input."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas
import pytest

import tflops
from support import CNN_MACS, FIXTURES, ROOT, fixture
from support.builder import chain, graph, mlp, with_mystery
from support.command import COMMAND, on_terminal, run, run_process
from support.models import HOSTILE

GOLDEN = {
    "cnn.txt": "cnn.tflite",
    "cnn_wide_top.txt": "cnn.tflite --wide --top 3",
    "cnn_scope.txt": "cnn.tflite --by scope",
    "cnn.md": "cnn.tflite --format markdown --convention all",
    "cnn.csv": "cnn.tflite --format csv",
    "loops.txt": "nested_loops.tflite --batch 3",
    "incomplete.txt": "any_size.tflite",
    "signatures.txt": "two_signatures.tflite",
    "check.txt": "check cnn.tflite until_converged.tflite --max-flops 200k --max-memory 32KiB",
    "diff.txt": "diff cnn.tflite norms.tflite --top 4",
    "scan.txt": "scan cnn_int8.tflite two_signatures.tflite until_converged.tflite",
}


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_output(name, request):
    shown, golden = (
        run(*GOLDEN[name].split(), cwd=FIXTURES).stdout,
        ROOT / "tests/golden" / name,
    )
    if request.config.getoption("--update-golden"):
        golden.write_text(shown, "utf-8")
    assert shown == golden.read_text("utf-8")


def test_a_bare_model_is_show_modelout_typer():
    bare = run_process(fixture("cnn"), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert bare.stdout == run("show", fixture("cnn")).stdout
    loaded = {line.rpartition("|")[2].strip() for line in bare.stderr.splitlines()}
    assert "numpy" in loaded
    assert loaded.isdisjoint({"typer", "pydantic", "rich", "tarfile", "multiprocessing", "tomllib"})


def test_version_and_help():
    assert run("--version").stdout == f"tflops {tflops.__version__}\n"
    for command in ([], ["show"], ["check"], ["diff"], ["scan"], ["ops"]):
        assert "Examples:" in run(*command, "--help").stdout
    assert run("chek", "net.tflite").refused("did you mean 'check'")


def test_json_is_the_report_and_carries_every_row():
    printed = run("--format", "json", fixture("cnn"), "--top", 1).json
    assert printed == tflops.analyze(fixture("cnn")).to_dict()
    assert (printed["schema"], printed["totals"]["macs"]) == (2, CNN_MACS)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("r.json", "{"),
        ("r.CSV", "subgraph,"),
        ("r.md", "**"),
        ("r.html", "<!doctype"),
        ("r.txt", "m "),
    ],
)
def test_the_format_follows_the_extension(name, start, write):
    assert run(write("m", mlp(2, 2)), "-o", name).stdout == ""
    assert Path(name).read_text("utf-8").startswith(start)


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_an_incomplete_total_says_so(format, write):
    done = run(write("m", with_mystery(4, 8)), "-f", format)
    assert done.returncode == 0
    assert all(
        words in done.stdout for words in ("at least", "INCOMPLETE", "--assume Mystery=MACS")
    )


def test_other_operations_are_a_floor_in_an_incomplete_report():
    assert "Not in the total: at least" in run(fixture("until_converged"), "--wide").stdout
    assert "at least" not in run(fixture("until_converged"), "--loop-iterations", 2).stdout


def test_an_operator_in_a_loop_is_named_as_in_the_table():
    assert "Peak at SUM #1:0" in run(fixture("until_converged"), "--wide").stdout


def test_an_incomplete_csv_says_so(write):
    done = run(write("m", with_mystery(4, 8)), "-f", "csv")
    table = pandas.read_csv(io.StringIO(done.stdout))
    assert (list(table.macs.isna()), list(table.complete)) == ([False, True], [False, False])
    assert "incomplete" in done.stderr


def zipped(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return data.getvalue()


NOT_MODELS = {
    "empty": b"",
    "truncated": fixture("cnn").read_bytes()[:3000],
    "its weights end": fixture("cnn_outside").read_bytes()[:-5000],
    "HTML": b"\n<!DOCTYPE html><html><body>404</body></html>",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "Keras HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "ONNX": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0" + bytes(64),
    "GGUF": b"GGUF\x03" + bytes(64),
    "SavedModel": b"\x08\x01\x12\x90\x03\n" + bytes(64),
    "PyTorch": zipped("archive/data.pkl", "archive/version"),
    "Keras model": zipped("config.json", "model.weights.h5"),
    "TFL3": bytes(range(64)),
}


@pytest.mark.parametrize("cause", NOT_MODELS)
def test_files_that_are_not_models(cause, write):
    assert run(write("net.tflite", NOT_MODELS[cause])).refused("net.tflite", cause)


def test_paths_that_are_not_files(write):
    write("exported/saved_model.pb", "")
    assert run("missing.tflite").refused("missing.tflite", "no such file")
    assert run("show", FIXTURES).refused("folder", "tflops scan")
    assert run("exported").refused("SavedModel")


def test_an_unreadable_file(write, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    write("net.tflite", mlp(2, 2))
    monkeypatch.setattr(
        "tflops.sources.files.open", refuse, raising=False
    )  # root can read anything
    with pytest.raises(tflops.TflopsError, match=r"net\.tflite: permission denied"):
        tflops.analyze("net.tflite")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_name_prints_as_it_is(encoding, write):
    name = write("modèle [bold] v2.TFLITE", mlp(2, 2, names="层"))
    assert run_process(name, "--wide", encoding=encoding).stdout.startswith(name)
    assert run_process("scan", name, encoding=encoding).stdout.splitlines()[1].startswith(name)
    assert run_process("ops", encoding=encoding).returncode == 0


def test_a_closed_pipe_ends_quietly(write):
    arguments = [*COMMAND, write("long.tflite", chain(5000))]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX descriptors")
def test_no_standard_output():
    assert run_process(fixture("cnn"), preexec_fn=lambda: os.close(1)).refused("closed")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_colour_only_on_a_terminal():
    assert "\x1b[1m" in on_terminal(fixture("cnn"))
    assert "\x1b" not in on_terminal(fixture("cnn"), env={"NO_COLOR": "1"})
    assert "\x1b" not in run(fixture("cnn")).stdout


@pytest.fixture
def hostile(write):
    g = graph()
    output = g.tensor((1, 2), name=f"{HOSTILE}/Op")
    g.connect(HOSTILE, [g.input((1, 2), name=HOSTILE)], [output])
    for key in (HOSTILE, "other"):
        g.model.signature(key, g)
    return write("@[x](y).tflite", g.build())


@pytest.mark.parametrize(
    "command",
    [
        ["show", "--wide"],
        ["show", "--by", "scope"],
        ["scan"],
        ["check", "--max-macs", "1"],
        ["diff", fixture("cnn")],
    ],
)
def test_text_from_a_model_stays_text(command, hostile):
    shown = run(*command, hostile).stdout
    assert "\\x1b[2J\\x9b\\n" in shown
    assert not {"\x1b", "\x9b"} & set(shown)
    markdown = run(*command, hostile, "-f", "markdown").stdout
    assert all(markup not in markdown for markup in ("<img", "[a](", "[x](", "cmd|", "\x1b"))


@pytest.mark.parametrize("command", ["show", "scan"])
def test_no_csv_cell_starts_a_formula(command, hostile):
    cells = pandas.read_csv(
        io.StringIO(run(command, hostile, "-f", "csv").stdout), dtype=str
    ).fillna("")
    assert any("'=cmd" in cell for cell in cells.to_numpy().flat)
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells.to_numpy().flat)


def test_json_keeps_text_exact(hostile):
    assert run(hostile, "-f", "json").json["ops"][0]["type"] == HOSTILE


def test_an_output_that_is_an_input_is_refused(write):
    model = write("zoo/net.tflite", mlp(2, 2))
    run(model, "-o", "base.json")
    saved = Path("base.json").read_bytes()
    write("tflops.toml", '[[budget]]\npath = "zoo"\nbaseline = "base.json"\nmax-increase = 0')
    assert run(model, "-o", "./zoo/../zoo/net.tflite").refused("overwrite an input")
    assert run("scan", "zoo", "-o", model).refused("overwrite")
    assert run("diff", "base.json", model, "-o", "base.json").refused("overwrite an input")
    assert run("check", "-o", "base.json").refused("overwrite an input")
    assert run("check", "-f", "json", "-o", "tflops.toml").refused("overwrite an input")
    assert (Path(model).read_bytes(), Path("base.json").read_bytes()) == (mlp(2, 2), saved)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on file size")
def test_a_failed_output_leaves_the_file_as_it_was(write):
    import resource

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    write("report.json", "before")
    assert run("missing.tflite", "-o", "report.json").refused("no such file")
    assert run_process(fixture("cnn"), "-o", "report.json", preexec_fn=fill_the_disk).refused(
        "report.json", "too large"
    )
    assert run(fixture("cnn"), "-o", "nowhere/report.json").refused("nowhere/report.json")
    assert (os.listdir(), Path("report.json").read_text()) == (["report.json"], "before")


def test_numpy_loads_only_once_its_threads_are_limited():
    spy = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, given: event == 'import' and given[0] == 'numpy'"
        " and print(os.environ.get('OPENBLAS_NUM_THREADS'), file=sys.stderr))\n"
        "from tflops.cli import main; main()"
    )
    bare = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-c", spy, fixture("cnn")], env=bare, capture_output=True
    )
    assert (done.returncode, done.stderr.split()) == (0, [b"1"])
