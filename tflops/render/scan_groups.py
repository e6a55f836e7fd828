"""A scan with a row for each model and group of operators."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tflops.render.columns import figure_columns, traffic
from tflops.render.layout import Column, Style, Table
from tflops.results.records import plain
from tflops.results.rollup import By, Group, GroupedRow
from tflops.results.scan_row import ScanRow
from tflops.units import format_share

_FIGURES = ("layers", "params", "macs", "flops", "other_ops", "moved_bytes", "certainty")
_OF_THE_MODEL = ("complete", "reason", "error", "inputs", "precision")
COLUMNS = ("model", "signature", "group", *_FIGURES, "params_certainty", *_OF_THE_MODEL)


def _groups(row: ScanRow) -> tuple[Group, ...]:
    return row.groups if isinstance(row, GroupedRow) else ()


def records(rows: Iterable[ScanRow]) -> Iterator[dict[str, Any]]:
    """A model with an error, or with no operator, keeps one record that has no group."""
    for row in rows:
        shared = {key: getattr(row, key) for key in ("model", "signature", *_OF_THE_MODEL)}
        for group in plain(_groups(row)) or [{}]:
            yield {key: group.get(key) for key in COLUMNS} | shared | {"group": group.get("name")}


def table(rows: Sequence[ScanRow], names: Sequence[str], by: By, style: Style) -> Table:
    placed = [(name, row, g) for name, row in zip(names, rows, strict=True) for g in _groups(row)]
    groups = [group for _, _, group in placed]
    *counts, _ = figure_columns(groups, max([g.flops for g in groups], default=0), style)
    shares = [format_share(group.flops or None, row.flops) for _, row, group in placed]
    statuses = ["complete" if row.complete else "incomplete" for _, row, _ in placed]
    return [
        Column("Model", [name for name, _, _ in placed], numeric=False),
        Column(by.title(), [group.name for group in groups], numeric=False),
        Column("Layers", [str(group.layers) for group in groups]),
        *counts,
        Column("Share", shares),
        *traffic(groups, style),
        Column("Status", statuses, numeric=False),
    ]
