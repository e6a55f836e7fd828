"""A saved baseline loses nothing that the user did not ask to replace."""

import os
from pathlib import Path

import pandas as pd
import pytest

from support.builder import mlp, with_signatures
from support.command import run

SAVE = ("check", "m.tflite", "--save-baseline", "b.csv")
COMPARE = ("check", "m.tflite", "--baseline", "b.csv", "--max-increase", "flops=0")


def saved_macs(column="signature"):
    return sorted(pd.read_csv("b.csv")[[column, "macs"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "arguments", [[], ["m.tflite"], ["--baseline", "old"], ["old", "--max-macs", 99]]
)
def test_the_output_never_replaces_a_budgets_baseline(arguments, write):
    run(write("old", mlp(4, 8)), "-o", "base.json")
    before = Path("base.json").read_bytes()
    write("m.tflite", b"damaged")
    write("tflops.toml", 'path = "m.tflite"\nbaseline = "base.json"\nmax-increase = 0')
    assert run("check", *arguments, "-o", "./base.json").refused("overwrite an input")
    assert Path("base.json").read_bytes() == before


def test_saving_one_signature_keeps_the_others(write):
    write("m.tflite", with_signatures(encode=2, decode=3))
    run(*SAVE)
    write("m.tflite", with_signatures(encode=5, decode=3))
    assert run(*COMPARE).returncode == 1
    assert run(*SAVE, "--signature", "encode").returncode == 0
    assert saved_macs() == [("decode", 12), ("encode", 20)]
    assert run(*COMPARE).returncode == 0
    run(*SAVE, "--signature", "decode")
    assert run(*COMPARE).returncode == run(*COMPARE, "--signature", "encode").returncode == 0


@pytest.mark.parametrize("order", [1, -1])
def test_saving_one_signature_does_not_approve_another(order, write):
    write("m.tflite", with_signatures(encode=2, decode=3))
    run(*SAVE)
    write("m.tflite", with_signatures(encode=5, decode=9))
    run(*SAVE, "--signature", "encode")
    pd.read_csv("b.csv")[::order].to_csv("b.csv")
    models = run(*COMPARE, "-f", "json").json["models"]
    assert [each["verdict"] for each in models] == ["pass", "over"]


def test_saving_the_whole_model_drops_a_signature_that_is_gone(write):
    write("m.tflite", with_signatures(encode=2, decode=3))
    run(*SAVE)
    write("m.tflite", with_signatures(encode=2))
    run(*SAVE)
    assert saved_macs() == [("encode", 8)]


def test_an_excluded_model_keeps_its_row_and_a_deleted_one_does_not(write):
    for units, name in enumerate("abc", 1):
        write(f"z/{name}.tflite", mlp(4, units))
    run("check", "z", "--save-baseline", "b.csv")
    os.remove("z/c.tflite")
    write("tflops.toml", 'path = "z"\nexclude = "z/b.tflite"')
    run("check", "--save-baseline", "b.csv")
    assert saved_macs("model") == [("z/a.tflite", 4), ("z/b.tflite", 8)]
