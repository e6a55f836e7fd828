"""A model that has lost or gained signatures, among many models."""

import pytest

import tflops
from support.builder import with_signatures
from support.command import run


@pytest.fixture(autouse=True)
def old_models(write):
    write("old/m.tflite", with_signatures(encode=2, decode=3, serving_default=5))


@pytest.mark.parametrize("old", ["old", "old.csv"])
@pytest.mark.parametrize("kept", [{"encode": 2}, {"other": 7}])
def test_a_diff_lists_the_removed_signatures(old, kept, write):
    run("scan", "old", "-o", "old.csv")
    write("new/m.tflite", with_signatures(**kept))
    removed = {
        row.signature: next(each.old for each in row.figures if each.figure == "macs")
        for row in tflops.diff(old, "new").models
        if row.change == "removed"
    }
    expected = {"encode": 8, "decode": 12, "serving_default": 20}
    assert removed == {name: macs for name, macs in expected.items() if name not in kept}
    shown = run("diff", old, "new").stdout
    assert "m.tflite (serving_default)" in shown and shown.endswith("\n1 changed\n")


def test_a_chosen_signature_hides_the_others(write):
    write("new/m.tflite", with_signatures(encode=2))
    assert [row.signature for row in tflops.diff("old", "new", signature="encode").models] == [
        "encode"
    ]


def test_a_check_lists_them_and_fails_nothing(write):
    write("new/m.tflite", with_signatures(encode=2))
    result = tflops.check("new", baseline="old", max_increase=0)
    assert result and [each.signature for each in result.removed] == ["decode", "serving_default"]
