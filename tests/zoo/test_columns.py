"""`scan --columns`."""

import pytest

import tflops
from support import CNN_MACS, FIXTURES, fixture
from support.builder import mlp, with_mystery
from support.command import run
from tflops.results.figures import ESTIMATED_SIZE
from tflops.results.scan_row import COLUMNS

FLAGS = {"target": "cortex-m4", "zeros": True, "rate": 30}


@pytest.fixture(scope="module")
def whole():
    return list(tflops.scan(FIXTURES, **FLAGS))


@pytest.mark.parametrize(
    "column",
    [
        e
        for e in COLUMNS
        if e not in ("certainty", "at_least", "sha256", "verdict", *ESTIMATED_SIZE)
    ],
)
def test_a_column_alone_is_what_it_is_among_all(column, whole):
    alone = list(tflops.scan(FIXTURES, columns=column, **FLAGS))
    assert [getattr(row, column) for row in alone] == [getattr(row, column) for row in whole]


def test_only_these_follow_the_model_and_its_signature():
    done = run("scan", fixture("cnn_int8"), "--columns", "Precision, FLOPs", "-f", "csv")
    assert done.stdout.splitlines() == [
        "model,signature,precision,flops",
        f"{fixture('cnn_int8')},serving_default,int8,{2 * CNN_MACS}",
    ]


def test_nothing_else_is_read_or_worked_out(monkeypatch):
    for name in ("ParameterSearch", "MicroPlan"):
        monkeypatch.setattr(f"tflops.measure.figures.{name}", None)
    monkeypatch.setattr("tflops.reading.model.with_nonzero", None)
    (row,) = tflops.scan(fixture("cnn_int8"), columns=["macs"], zeros=True)
    assert (row.macs, row.params, row.figure("params").certainty) == (CNN_MACS, None, "unknown")


def test_a_lower_bound_has_a_column_of_its_own(write):
    path = write("a.tflite", with_mystery(4, 8))
    done = run("scan", path, "--columns", "flops,flops_at_least", "-f", "csv")
    assert (done.returncode, done.stdout.split()[1]) == (0, "a.tflite,,,64")
    assert "only in part" in done.stderr
    assert not run("scan", path, "--columns", "flops,complete", "-f", "csv").stderr


def test_an_unknown_figure_is_empty_and_an_error_is_told(write):
    files = fixture("any_size"), write("bad.tflite", b"no")
    done = run("scan", *files, "--columns", "flops,certainty", "-f", "csv")
    assert done.stdout.splitlines()[1:] == [
        f"{files[0]},serving_default,,flops=unknown",
        "bad.tflite,,,",
    ]
    assert done.returncode == 2 and "bad.tflite: " in done.stderr


def test_it_sorts_by_a_column_that_it_does_not_show(write):
    files = write("a.tflite", mlp(4, 2)), write("b.tflite", mlp(4, 8))
    rows = run("scan", *files, "--columns", "macs", "--sort", "params", "-f", "jsonl").lines
    assert [list(row.values()) for row in rows] == [["b.tflite", None, 32], ["a.tflite", None, 8]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--columns flop", "flops"),
        ("--columns ,", "name a column"),
        ("--columns arena_bytes", "needs --target"),
        ("--columns nonzero_macs", "needs --zeros"),
        ("--columns certainty", "name one"),
        ("--columns flops --by kind", "--by or --columns"),
    ],
)
def test_a_choice_that_cannot_be_met(flags, message):
    assert run("scan", fixture("cnn"), *flags.split()).refused(message)


@pytest.mark.parametrize("saved", ["s.csv", "s.json", "s.jsonl"])
def test_it_is_no_baseline_for_what_it_lacks(saved, write):
    check = "check", write("net.tflite", mlp(4, 8)), "--baseline", saved, "--max-increase"
    run("scan", "net.tflite", "--columns", "flops", "-o", saved)
    assert run(*check, 0).refused("without --columns")
    run("scan", "net.tflite", "--columns", "macs,complete,certainty", "-o", saved)
    assert (run(*check, "macs=0").returncode, run(*check, "params=0").returncode) == (0, 3)
