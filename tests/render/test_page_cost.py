"""What the other precisions on a model's page may cost."""

from pathlib import Path

import pytest

from support import fixture
from support.builder import mlp
from support.command import run
from tflops.budget.savings import exports


@pytest.mark.parametrize(("format", "counts"), [("html", 3), ("table", 0), ("json", 0)])
def test_only_the_page_counts_other_precisions(format, counts, monkeypatch):
    modes = []
    monkeypatch.setattr(exports, "quantization", lambda mode, _: modes.append(mode))
    assert run(fixture("cnn"), "-f", format).returncode == 0
    assert len(modes) == counts


def test_the_page_does_not_depend_on_the_weights(write):
    model, ones = mlp(64, 64), b"\x00\x00\x80\x3f" * 64 * 64
    page = run(write("m", model), "-f", "html").stdout
    Path("m").write_bytes(model.replace(ones, bytes(len(ones))))
    assert ones in model and "In another precision" in page
    assert run("m", "-f", "html").stdout == page
