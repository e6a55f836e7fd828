"""A quick, seeded round of models with an odd structure."""

from support.mutants import trial
from tflops.measure.figures import FORMULAS


def test_no_command_crashes():
    trials = {seed: trial(seed) for seed in range(100)}
    assert {seed: crashes for seed, (_, crashes) in trials.items() if crashes} == {}
    outcomes = {each for labels, _ in trials.values() for each in labels}
    assert outcomes == {"complete", "incomplete", "refused"}


def test_a_crash_is_seen_even_where_it_would_be_an_error_row(monkeypatch):
    monkeypatch.setitem(FORMULAS, "nonzero_macs", lambda _: 1 // 0)  # only the scan asks for it
    crashes = [each for seed in range(5) for each in trial(seed)[1]]
    assert any(each.startswith("ZeroDivisionError") and "in scan" in each for each in crashes)
