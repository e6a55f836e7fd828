"""A quick round of the generated programs, and proof that they find faults."""

import re

import pytest

from support.command import generated

pytestmark = pytest.mark.slow


def test_a_quick_round():
    shown = generated("programs", 400)
    assert "400 programs, 0 faults" in shown and "unlike" not in shown, shown


def test_many_layers():
    assert "2000 layers, 0 faults" in generated("layers", 2000)


def test_they_catch_the_first_release():
    assert "wrong: tflops counts" in generated("programs", 200, release="e7ec890")


def test_they_catch_the_peak_and_the_parameters_of_the_second():
    found = set(
        re.findall(r"^seed \d+: (\w+)", generated("programs", 200, release="9f27a6d"), re.M)
    )
    assert found >= {"wrong", "params", "peak_activation_bytes"}
