"""Helpers for the tests that open a page in a browser."""

import os
import shutil

import pytest

PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True}
LAPTOP = {"viewport": {"width": 1366, "height": 768}}


def program(name):
    if not (path := shutil.which(name)) and not os.environ.get("CI"):
        pytest.skip(f"needs {name}")
    return path


def column(page, title):
    position = page.locator("#rows th").all_inner_texts().index(title) + 1
    return page.locator(f"#rows tbody tr:visible td:nth-child({position})").all_inner_texts()


def is_on_screen(cell, width):
    box = cell.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= width
