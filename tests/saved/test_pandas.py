"""A scan that went through pandas reads as the file that tflops wrote."""

from pathlib import Path

import pandas as pd
import pytest

from support import FIXTURES, RELEASED
from support.builder import graph, mlp, with_mystery
from support.command import run
from tflops.reading.data import InMemory
from tflops.saved.scans import rows_in


def rows_of(path):
    return rows_in(InMemory(Path(path).read_bytes()))


@pytest.mark.parametrize("lines", [False, True])
def test_csv_to_json_records(lines, write):
    others = write("=sum.tflite", with_mystery(4, 8)), write("cut.tflite", mlp(4, 8)[:60])
    run("scan", FIXTURES, *others, "--convention", "bias", "-o", "s.csv")
    pd.read_csv("s.csv").to_json("s.json", orient="records", lines=lines)
    assert rows_of("s.json") == rows_of("s.csv")


@pytest.mark.parametrize("saved", sorted(RELEASED.glob("scan*.csv")), ids=lambda path: path.name)
def test_the_scans_of_earlier_releases(saved):
    pd.read_csv(saved).to_json("s.json", orient="records")
    assert rows_of("s.json") == rows_of(saved)


def test_it_is_a_baseline_also_where_pandas_takes_text_for_numbers(write):
    def vector_model(units):
        g = graph()
        g.dense(g.input((4,)), units)
        return write("7", g.build())

    run("scan", vector_model(8), "-o", "s.csv")
    pd.read_csv("s.csv").to_json("s.json", orient="records")
    check = "check", "7", "--baseline", "s.json", "--max-increase", 0
    assert run(*check).returncode == 0
    vector_model(9)
    assert run(*check).returncode == 1
