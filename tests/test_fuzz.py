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


@pytest.mark.parametrize("seed", [4291, 19193])
def test_cases_that_once_failed(seed):
    """A cache that declares too few axes, and a layer with no output under --target."""
    command = [sys.executable, ROOT / "tests/fuzz.py", "1", str(seed)]
    assert subprocess.run(command, capture_output=True).returncode == 0
