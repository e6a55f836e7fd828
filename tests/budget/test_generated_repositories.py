"""A quick round of the generated repositories, and proof that they find faults."""

import re

import pytest

from support.command import generated

pytestmark = pytest.mark.slow


def test_a_quick_round():
    shown = generated("repositories", 600)
    assert "600 repositories, 0 faults" in shown, shown


def test_they_catch_the_accidental_passes_of_the_second_release():
    shown = generated("repositories", 600, release="9f27a6d")
    assert set(re.findall("passed by accident, ([^:]+)", shown)) >= {"scan", "folder"}


def test_they_catch_the_wrong_verdicts_of_the_third():
    shown = generated("repositories", 600, release="e8ed9eb")
    kinds = {"git", "git diverged", "git submodule", "saved", "folder", "model"}
    assert set(re.findall("passed by accident, ([^:]+)", shown)) >= kinds
    assert "disagreed, git diverged: exit 1, and the reference 0" in shown


def test_pull_requests_that_rename_delete_and_replace_models():
    shown = generated("pull_requests", 120)
    assert "120 pull_requests, 0 faults" in shown, shown
