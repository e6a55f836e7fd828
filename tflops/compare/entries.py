"""One model as a baseline has it, and what can be said about it without counting it."""

from collections.abc import Iterable
from typing import TypeVar

from tflops.base.errors import TflopsError
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.sources.members import Member

# The model's bytes, its saved report, or its rows in a saved scan.
BaselineEntry = Member | Report | list[ScanRow]
Value = TypeVar("Value")


def is_unreadable(entry: BaselineEntry) -> bool:
    if isinstance(entry, Member):
        return isinstance(entry.content, TflopsError)
    return isinstance(entry, list) and bool(entry[0].error)


def sha256_of(entry: BaselineEntry) -> str | None:
    """Return a model's digest, if it is known."""
    if isinstance(entry, list):
        return _common_value(row.sha256 for row in entry)
    if isinstance(entry, Member) and not is_unreadable(entry):
        return entry.sha256()
    return None


def size_of(entry: BaselineEntry) -> int | None:
    """Return a model's size in bytes, if it is known."""
    if isinstance(entry, list):
        return _common_value(row.file_bytes for row in entry)
    if isinstance(entry, Member) and not is_unreadable(entry):
        return entry.data.size + (entry.weights_size or 0)
    return None


def _common_value(values: Iterable[Value]) -> Value | None:
    """Return the value that all of a model's rows have. They can differ if saved one by one."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
