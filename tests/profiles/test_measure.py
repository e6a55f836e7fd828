"""--measure, with the real runtime."""

import subprocess

import pytest

import tflops
from support import fixture
from support.builder import graph, with_mystery
from support.command import run


def test_it_finds_a_layer_that_was_made_to_be_slow():
    """A cumulative sum has no MACs and no place in XNNPACK. It gets a million values to add up."""
    g = graph()
    x = g.dense(g.input((1, 64)), 1024)
    wide = g.op("TILE", [x, g.constant([1024, 1])], (1024, 1024))
    slow = g.like("CUMSUM", wide, g.constant(0), exclusive=False)
    g.dense(g.op("SLICE", [slow, g.constant([0, 0]), g.constant([1, 1024])], (1, 1024)), 8)
    report = tflops.analyze(g.build(), measure=True, threads=2)
    assert max(report.ops, key=lambda row: row.time or 0).type == "CUMSUM"
    assert all(row.time is not None and row.delegated for row in report.ops if row.macs)
    notes = {note.code: note.message for note in reversed(report.notes)}
    assert "CUMSUM #2" in notes["slow-operator"] and "CUMSUM #2" in notes["off-delegate"]
    assert "ai-edge-litert 2." in notes["measured"] and "2 threads" in notes["measured"]


@pytest.mark.slow
def test_it_runs_at_the_given_size_and_signature():
    """The output's size is computed as the model runs, so the file does not tell its room."""

    def time(side):
        shape = (1, side, side, 3)
        return tflops.analyze(fixture("any_size"), input_shapes=shape, measure=True).profile.total

    assert time(512) > 10 * time(16)
    for entry in tflops.analyze(fixture("two_signatures")).signatures:
        report = tflops.analyze(fixture("two_signatures"), signature=entry.name, measure=True)
        assert all(row.time is not None for row in report.ops if row.macs)


def test_what_it_cannot_run(write):
    assert run(write("m", with_mystery(4)), "--measure").refused("LiteRT cannot run", "Mystery")
    assert run(fixture("any_size"), "--measure").refused("--input-shape")
    assert run(fixture("cnn"), "--measure", "--batch", 2, "--rescale").refused("--rescale")
    assert run(fixture("cnn"), "--threads", 2).refused("--measure")
    assert run(fixture("cnn"), "--measure", "--profile", "log").refused("not both")


def test_a_runtime_that_is_unknown_crashes_or_hangs(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("importlib.metadata.version", lambda _: "2.1.2")
        assert run(fixture("cnn"), "--measure").refused("not 2.1.2", "[measure]")
    with monkeypatch.context() as patch:
        patch.setattr(
            "subprocess.run", lambda *_, **__: subprocess.CompletedProcess([], -6, b"", b"")
        )
        assert run(fixture("cnn"), "--measure").refused("crashed with signal 6")
    monkeypatch.setattr("tflops.base.bounds.MEASURING_SECONDS", 0)
    assert run(fixture("cnn"), "--measure").refused("limit on the seconds")
