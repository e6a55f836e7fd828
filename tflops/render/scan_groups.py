"""A scan with a row for each model and group of operators."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tflops.base.units import format_share
from tflops.render.columns import figure_columns, traffic
from tflops.render.layout import Column, Style, Table
from tflops.results.groups import By, Group, GroupedRow
from tflops.results.records import picked
from tflops.results.scan_row import NAMING, ScanRow

_FIGURES = ("layers", "params", "macs", "flops", "other_ops", "moved_bytes", "certainty")
_OF_THE_MODEL = ("complete", "reason", "error", "inputs", "precision")
_BOUNDS = ("flops_at_least", "at_least")
COLUMNS = (*NAMING, "group", *_FIGURES, "params_certainty", *_OF_THE_MODEL, *_BOUNDS, "weight_type")


def groups_of(row: ScanRow) -> tuple[Group, ...]:
    return row.groups if isinstance(row, GroupedRow) else ()


def records(rows: Iterable[ScanRow]) -> Iterator[dict[str, Any]]:
    """A model with an error, or with no operator, keeps one record that has no group."""
    for row in rows:
        shared = dict.fromkeys(COLUMNS) | picked(row, (*NAMING, *_OF_THE_MODEL, "weight_type"))
        for group in groups_of(row):
            own = picked(group, (*_FIGURES, "params_certainty", *_BOUNDS))
            yield shared | own | {"group": group.name}
        if not groups_of(row):
            yield shared


def table(rows: Sequence[ScanRow], names: Sequence[str], by: By, style: Style) -> Table:
    placed = [(name, row, g) for name, row in zip(names, rows, strict=True) for g in groups_of(row)]
    groups = [group for _, _, group in placed]
    largest = max([each.figure("flops").counted for each in groups], default=0)
    *counts, _ = figure_columns(groups, largest, style, has_macs=style.shows_all)
    shares = [format_share(g.flops or None, row.figure("flops").counted) for _, row, g in placed]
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
