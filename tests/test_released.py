"""A program written against any release keeps working.

`released/interface-*.json` lists each one's names, flags, fields, CSV columns and JSON keys.
"""

import json
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tflops
from support import CNN_MACS, FIXTURES, RELEASED
from support.command import run
from support.interface import RESULTS, arguments_of, flags_in, keys_of
from tflops.results.records import plain

INTERFACES = {
    path.stem: json.loads(path.read_text()) for path in sorted(RELEASED.glob("interface-*.json"))
}
COUNTING = {
    "convention": "bias",
    "input_shapes": {"x": (2, 32, 32, 3)},
    "batch": 2,
    "signature": "serving_default",
    "loop_iterations": 3,
    "assume": {"Mine": "1M"},
}
COUNTING_FLAGS = (
    "--convention bias --input-shape x=2x32x32x3 --batch 2 --signature serving_default "
    "--loop-iterations 3 --assume Mine=1M"
)
NEVER_DOCUMENTED = {"KEYS", "renderer", "cost", "lazily", "settled", "fell_off"}
LIMITS = ("flops", "macs", "params", "size", "memory")


@pytest.fixture(autouse=True)
def models():
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)


@pytest.fixture(params=INTERFACES)
def interface(request):
    return INTERFACES[request.param]


def test_this_version_is_recorded():
    assert f"interface-{tflops.__version__.rpartition('.')[0]}" in INTERFACES


def test_every_field(interface):
    """Each field that the manual named is there, and holds what its key in the JSON does."""
    results = {name: result() for name, result in RESULTS.items()}
    for name, promised in interface["types"].items():
        found = results
        for step in promised["at"]:
            found = (
                found[step]
                if type(step) is int or isinstance(found, Mapping)
                else getattr(found, step)
            )
        assert type(found).__name__ == name
        record = found.to_dict() if hasattr(found, "to_dict") else plain(found)
        for field in set(promised["fields"]) - NEVER_DOCUMENTED:
            value = getattr(found, field)
            if field in record and name not in ("Diff", "SweepResult", "Settings"):
                assert plain(value) == record[field], (name, field)


def test_every_csv_column_keeps_its_place(interface):
    for command, columns in interface["columns"].items():
        header = run(*command.split(), "-f", "csv").stdout.splitlines()[0]
        assert header.split(",")[: len(columns)] == columns, command


def test_every_json_key(interface):
    for command, keys in interface["keys"].items():
        assert set(keys) - keys_of(run(*command.split(), "-f", "json").json) == set(), command


@pytest.mark.parametrize("interface", list(INTERFACES)[1:], indirect=True)
def test_every_name_keyword_and_flag(interface):
    """The tests below use those of the first release."""
    assert set(interface["names"]) <= set(tflops.__all__)
    for name, arguments in interface["arguments"].items():
        assert set(arguments) <= set(arguments_of(getattr(tflops, name))), name
    for command, flags in interface["flags"].items():
        assert set(flags) <= set(flags_in(run(command, "--help").stdout)), command


def test_every_function_and_argument(write):
    report = tflops.analyze(model="cnn.tflite", **COUNTING)
    assert isinstance(report, tflops.Report) and report.totals.macs == 2 * CNN_MACS
    assert tflops.load_report(saved=write("old.json", json.dumps(report.to_dict()))) == report

    change = tflops.diff(old=report, new="cnn.tflite", by="scope", depth=1, **COUNTING)
    assert isinstance(change, tflops.Diff) and change.to_dict()["totals"]["macs"]["change"] == 0

    result = tflops.check(
        "cnn.tflite",
        config=write("budget.toml", '[[budget]]\npath = "cnn.tflite"\nmax-macs = 1'),
        baseline="old.json",
        max_increase="0%",
        max_arena=None,
        allow_incomplete=True,
        **{f"max_{name}": "1G" for name in LIMITS},
        **COUNTING,
    )
    assert isinstance(result, tflops.CheckResult) and result and result.to_dict()["passed"]

    seen = []
    with ThreadPoolExecutor() as pool:
        (row,) = tflops.scan(
            "cnn.tflite", jobs=2, executor=pool, progress=lambda *n: seen.append(n), **COUNTING
        )
    assert isinstance(row, tflops.ScanRow) and row.to_dict()["macs"] == 2 * CNN_MACS
    assert seen == [(1, 1)]
    with pytest.raises(tflops.TflopsError):
        tflops.analyze("gone.tflite")


@pytest.mark.parametrize(
    "command",
    [
        "show cnn.tflite --by scope --depth 1 --top 2 --wide --format json --output out",
        "diff cnn.tflite cnn_int8.tflite --by kind --depth 1 --top 2 -f json -o out",
        "scan cnn.tflite --jobs 1 -j 1 --sort size -f json -o out",
        "check cnn.tflite --config budget.toml --baseline cnn.tflite --max-increase 0% "
        f"--allow-incomplete {' '.join(f'--max-{name} 1G' for name in LIMITS)} -f json -o out",
    ],
)
def test_every_flag(write, command):
    write("budget.toml", '[[budget]]\npath = "cnn.tflite"\nmax-macs = 1')
    assert run(*command.split(), *COUNTING_FLAGS.split()).returncode == 0
    assert str(2 * CNN_MACS) in Path("out").read_text()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("--version", 0),
        ("-h", 0),
        ("ops conv --format markdown --output out", 0),
        ("any_size.tflite", 0),
        ("check cnn.tflite --max-arena 64KiB", 0),
        ("check cnn.tflite --max-arena 31KiB", 1),
        ("gone.tflite", 2),
        ("scan cnn.tflite gone.tflite", 2),
        ("show cnn.tflite --no-such-flag", 2),
        ("check any_size.tflite --max-flops 1G", 3),
    ],
)
def test_every_exit_code(command, code):
    """That of an interrupt is tested with the scan."""
    assert run(*command.split()).returncode == code
