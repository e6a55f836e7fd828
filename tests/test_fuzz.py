import subprocess
import sys

import pytest

from support import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space"),
]


def test_a_quick_round():
    """Only faults count here. The long run also judges time."""
    done = subprocess.run(
        [sys.executable, ROOT / "tests/fuzz.py", "3000"], capture_output=True, text=True
    )
    assert "3000 cases, 0 faults" in done.stdout, done.stdout + done.stderr
