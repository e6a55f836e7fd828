"""What a limit on growth means, however it is written and wherever it is given."""

import pytest

import tflops
from support import fixture
from support.command import run

# The same network, so the FLOPs are equal. In float, the file and the peak are larger.
FLOAT, INT8 = fixture("cnn"), fixture("cnn_int8")
GENEROUS = 'max-increase = { flops = "900%", size = "900%", peak = "900%" }\n'
BUDGET = f"[[budget]]\npath = '{FLOAT}'\nbaseline = '{INT8}'\n"


def verdicts(**keywords):
    (model,) = tflops.check(FLOAT, baseline=INT8, **keywords).models
    return {each.figure: each.verdict for each in model.limits}


@pytest.mark.parametrize(
    "zero",
    [0, 0.0, -0.0, "0", "0.0", "00", ".0", "0.", "+0.00", "-0", "0e0", "0,0", "0k", "0 kB", "0 %"],
)
def test_every_spelling_of_zero_holds_three_figures(zero):
    expected = {"flops": "pass", "file_bytes": "over", "peak_activation_bytes": "over"}
    assert verdicts(max_increase=zero) == expected
    assert verdicts(max_increase={"size": zero}) == {"file_bytes": "over"}


def test_a_bare_flag_overrides_every_figure_that_it_holds(write):
    write("tflops.toml", BUDGET + GENEROUS)
    assert run("check").returncode == 0
    assert list(verdicts(max_increase="0%").values()) == ["pass", "over", "over"]
    write("tflops.toml", BUDGET + 'max-increase = { size = "0%", peak = "0%", macs = "0%" }')
    assert verdicts(max_increase="900%") == dict.fromkeys(
        ["flops", "file_bytes", "peak_activation_bytes", "macs"], "pass"
    )


def test_a_budgets_bare_percentage_overrides_the_shared_figures(write):
    write("tflops.toml", GENEROUS + BUDGET + 'max-increase = "0%"')
    assert list(verdicts().values()) == ["pass", "over", "over"]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (0.05, "write 5% if it is a fraction, or else 0.05%"),
        (0.5, "write 50% if it is a fraction, or else 0.5%"),
        (5e-05, "write 0.005% if it is a fraction, or else 0.00005%"),
        (5, "write 5% or '5 FLOPs'"),
    ],
)
def test_a_small_number_gets_both_readings(given, advice):
    with pytest.raises(tflops.TflopsError, match=advice):
        verdicts(max_increase=given)
