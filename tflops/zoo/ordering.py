"""Put the rows of a scan in order, as `--sort`, `--reverse` and `--top` ask."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tflops.results.options import read_switch, whole_number
from tflops.results.scan_row import ScanRow, column_named
from tflops.results.settings import Settings


class Order(NamedTuple):
    column: str | None = None  # None keeps the order of the files, in which rows can stream
    is_reversed: bool = False
    top: int | None = None

    def sorted(self, rows: Iterable[ScanRow]) -> Iterable[ScanRow]:
        """Sort numbers from the largest and text from A, or the reverse. Empty cells come last."""
        if self.column is None:
            return rows
        values = [(_value(row, self.column), row) for row in rows]
        known = [(value, row) for value, row in values if value is not None]
        are_numbers = all(isinstance(value, int) for value, _ in known)
        known.sort(key=lambda each: each[0], reverse=are_numbers != self.is_reversed)
        return [*(row for _, row in known), *(row for value, row in values if value is None)]

    def cut(self, rows: Iterable[ScanRow]) -> Iterable[ScanRow]:
        """Keep the first `top` rows. With limits, those that fit come before the others."""
        if self.top is None:
            return rows
        return sorted(rows, key=lambda row: row.verdict not in (None, "pass"))[: self.top]


def order_from(sort: str | None, reverse: object, top: object, settings: Settings) -> Order:
    """Read the three options. `top` alone sorts by FLOPs, and `reverse` alone by name."""
    is_reversed = read_switch("reverse", reverse or False)
    count = whole_number("top", top, 1, 10**9)
    if sort is None and (count or is_reversed):
        sort = "flops" if count else "model"
    return Order(column_named(sort, settings.target) if sort else None, is_reversed, count)


def _value(row: ScanRow, column: str) -> Any:
    value = getattr(row, column)
    if value is None:
        return row.at_least.get(column)
    return value if isinstance(value, int) else str(value)
