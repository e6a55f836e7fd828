"""A quick round of the generated repositories, and proof that they find faults."""

import re

import pytest

from support.command import generated
from support.repositories import TRAPS

pytestmark = pytest.mark.slow


def test_a_quick_round():
    shown = generated("repositories", 600)
    assert "600 repositories, 0 faults" in shown, shown


def test_they_catch_the_accidental_passes_of_the_second_release():
    shown = generated("repositories", 1500, release="9f27a6d")
    assert set(re.findall("passed by accident, ([^:]+)", shown)) >= {*TRAPS, "scan", "folder"}
