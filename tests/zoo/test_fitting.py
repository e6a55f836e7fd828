"""A scan that picks models: limits, order, and what a target does not run."""

import io
from dataclasses import fields

import pandas as pd
import pytest

import tflops
from support import FIXTURES, fixture
from support.builder import mlp, with_mystery, with_signatures
from support.command import run
from tflops.results.figures import FIGURES


@pytest.fixture
def zoo(write):
    for units in range(1, 11):
        write(f"zoo/{units:02}.tflite", mlp(50, units))  # 100 FLOPs for each unit
    write("zoo/custom.tflite", with_mystery(1, 1))


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_flops": "200k", "max_size": "20kB"},
        {"max_memory": "20kB", "target": "cortex-m4"},
        {"max_memory": "250kB", "allow_incomplete": True},
        {"max_arena": "20kB", "max_macs": "1M"},
        {"operators": "fully_connected,reshape,softmax", "precision": "float32"},
    ],
)
def test_each_verdict_is_that_of_check(limits, jobs):
    checked = {(e.model, e.signature): e.verdict for e in tflops.check(FIXTURES, **limits).models}
    rows = list(tflops.scan(FIXTURES, jobs=jobs, **limits))
    assert {(row.model, row.signature): row.verdict for row in rows} == checked
    assert all(row.reason for row in rows if row.verdict != "pass")


def test_the_table_has_the_fits_the_nearest_misses_and_a_count(zoo):
    done = run("scan", "zoo", "--max-flops", 200)
    fits, misses, rest, tally = done.stdout.split("\n\n")
    assert done.returncode == 0 and tally == "2 of 11 models fit\n"
    assert [line[4:6] for line in fits.splitlines()[1:]] == ["01", "02"]
    over = [line.split()[-1] for line in misses.splitlines()[1:]]
    assert over == ["+50.0%", "+100.0%", "+150.0%", "+200.0%", "+250.0%"]
    assert rest.splitlines()[1:] == ["  3: over on FLOPs", "  1: undecided on FLOPs"]


def test_csv_keeps_every_row_with_its_verdict(zoo):
    shown = run("scan", "zoo", "--max-flops", 200, "--columns", "flops", "-f", "csv").stdout
    table = pd.read_csv(io.StringIO(shown))
    assert list(table.verdict) == ["pass"] * 2 + ["over"] * 8 + ["undecided"]
    assert "300 > 200" in table.reason[2]


def test_a_model_fits_only_if_all_its_signatures_do(write):
    write("zoo/two.tflite", with_signatures(small=1, large=1000))
    assert run("scan", "zoo", "--max-macs", 100).stdout.endswith("0 of 1 model fit\n")


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--top", 2], ["10", "09"]),
        (["--top", 2, "--reverse", "--sort", "params"], ["cu", "01"]),
        (["--top", 2, "--max-flops", 350], ["03", "02"]),
        (["--reverse", "--sort", "model", "--top", 1], ["cu"]),
    ],
)
def test_top_and_reverse(zoo, flags, names):
    assert [row["model"][4:6] for row in run("scan", "zoo", *flags, "-f", "json").json] == names
    lines = run("zoo", *flags).stdout.partition("\n\n")[0].splitlines()
    assert [line[4:6] for line in lines[1:]] == names


def test_the_same_from_python(zoo):
    assert [row.flops for row in tflops.scan("zoo/0*", top=2, reverse=True)] == [100, 200]


def test_outputs():
    assert next(tflops.scan(fixture("cnn"), columns="outputs")).outputs == "1x10"


def test_what_the_target_does_not_run_says_so():
    row = run("scan", fixture("cnn_dynamic_range"), "--target", "cortex-m4").stdout.splitlines()[1]
    assert "does not run  FULLY_CONNECTED is refused" in row and "complete" not in row


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_sizes_have_units(format):
    assert "46.82 kB" in run("scan", fixture("cnn"), "-f", format).stdout


def test_a_data_frame_has_the_columns_of_the_csv():
    frame = pd.DataFrame(tflops.scan(FIXTURES))
    saved = pd.read_csv(io.StringIO(run("scan", FIXTURES, "-f", "csv").stdout))
    assert list(frame.columns) == list(saved.columns)
    assert frame.flops.equals(saved.flops)
    assert {each.name for each in fields(tflops.ScanRow)} >= FIGURES.keys()


def test_a_baseline_is_refused():
    with pytest.raises(tflops.TflopsError, match="no baseline"):
        tflops.scan(FIXTURES, baseline="x", max_increase="5%")


@pytest.mark.parametrize(
    "flags", ["-j 1 -f csv", "--columns flops --sort flops", "-f json --jobs 2", "-f nope", "-j 0"]
)
def test_a_plain_scan_needs_no_typer_and_gives_what_typer_would(flags, zoo, monkeypatch):
    through_typer = run("scan", *flags.split(), "--", "zoo")
    monkeypatch.setattr("tflops.cli.app.parse_and_run", None)
    direct = run("scan", "zoo", *flags.split())
    assert (direct.returncode, direct.stdout) == (through_typer.returncode, through_typer.stdout)
