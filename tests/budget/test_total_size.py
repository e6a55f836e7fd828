"""A total size counts each file once, however often and in whatever way it is named."""

import os

import pytest

import tflops
from support.builder import mlp
from support.command import run
from support.packing import zipped
from tflops.base.units import format_bytes

MODEL = mlp(4, 8)


def total_of(*models, **keywords):
    return tflops.check(*models, **keywords).models[-1].limits[0].value


@pytest.mark.parametrize(
    "again", ["./z/m.tflite", "z/../z//m.tflite", "{}/z/m.tflite", "./z", "./*/m.tflite", "link"]
)
def test_a_file_that_is_named_twice(again, write):
    names = [write("z/m.tflite", MODEL), again.format(os.getcwd())]
    if again == "link":
        os.symlink("z", "link")
    assert total_of(*names, max_total_size="1MB") == len(MODEL)
    assert len(tflops.check(*names, max_macs=32).models) == 1
    assert f"Total size: {format_bytes(len(MODEL))}" in run("scan", *names).stdout
    write("tflops.toml", f'path = {names}\nmax-total-size = "1MB"')
    assert total_of() == len(MODEL)


def test_a_bundle_that_is_named_twice(write):
    write("b.task", bundle := zipped({"a.tflite": MODEL, "b.tflite": MODEL}))
    assert total_of("b.task", "./b.task", max_total_size="1MB") == len(bundle)


def test_copies_and_models_given_as_bytes_each_count(write):
    assert total_of(write("a", MODEL), write("b", MODEL), max_total_size="1MB") == 2 * len(MODEL)
    other = mlp(40, 8)
    assert total_of(MODEL, other, max_total_size="1MB") == len(MODEL) + len(other)
