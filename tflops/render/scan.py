"""A scan for people, as a table that fits the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tflops.render import scan_groups
from tflops.render.figures import figure_column
from tflops.render.layout import Column, Line, Part, Style, Table, room_beside, shortened
from tflops.render.names import told_apart
from tflops.render.scan_status import problems, status, tally
from tflops.render.writers import Records
from tflops.results.certainty import Certainty
from tflops.results.figures import FIGURES, Shown, figures_on, requested_of
from tflops.results.records import plain
from tflops.results.rollup import By
from tflops.results.scan_row import COLUMNS, NAMING, ScanRow
from tflops.saved.data import csv_cell
from tflops.text import printable

_NARROWEST_NAME = 24
_SPARE = ("Arena head", "Peak", "FLOPs/B", "Moved", "Params", "Size", "MMACs", "Input")


class View(NamedTuple):
    by: By | None = None
    columns: Sequence[str] | None = None  # if the user chose them


def sorted_by(column: str, rows: Iterable[ScanRow]) -> list[ScanRow]:
    """Numbers largest first and text in order. Rows with no value come last."""

    def key(row: ScanRow) -> tuple[bool, int | str]:
        value = getattr(row, column)
        return value is None, -value if isinstance(value, int) else value or ""

    return sorted(rows, key=key)


def records(rows: Iterable[ScanRow], view: View) -> Records:
    if view.by:
        return scan_groups.records(rows), scan_groups.COLUMNS
    if columns := view.columns:
        return (chosen_record(row, columns) for row in rows), columns
    return (row.to_dict() for row in rows), COLUMNS


def chosen_record(row: ScanRow, columns: Sequence[str]) -> dict[str, Any]:
    """A row's chosen columns. A lower bound is kept only beside a column that marks it."""
    record = {name: plain(getattr(row, name)) for name in columns}
    figures = {name: row.figure(name).certainty for name in columns if name in FIGURES}
    shows_doubt = "certainty" in columns or ("complete" in columns and not row.complete)
    for name, certainty in figures.items():
        if certainty is Certainty.UNKNOWN or (certainty is Certainty.AT_LEAST and not shows_doubt):
            record[name] = None
    if record.get("certainty"):
        record["certainty"] = plain(figures)
    return record


def parts(found: Iterable[ScanRow], view: View, style: Style) -> Iterator[Part]:
    columns = table(rows := list(found), view, style)
    yield _fitted(columns, style.width, () if view.columns else _SPARE) if style.width else columns
    yield problems(rows)
    yield (Line(tally(rows), "strong"),)


def table(rows: Sequence[ScanRow], view: View, style: Style) -> Table:
    repeated = {name for name, count in Counter(row.model for row in rows).items() if count > 1}
    names = [
        f"{row.model} ({row.signature})" if row.model in repeated and row.signature else row.model
        for row in rows
    ]
    if view.by:
        return scan_groups.table(rows, names, view.by, style)
    counted = [None if row.error else row for row in rows]
    if view.columns:
        chosen = [
            figure_column(FIGURES[name], counted, style)
            if name in FIGURES
            else _text_column(name, rows, view.columns)
            for name in view.columns[len(NAMING) :]
        ]
        return [Column("Model", names, numeric=False), *chosen]
    target = next((row.settings.get("target") for row in rows if row.settings), None)
    return [
        Column("Model", names, numeric=False),
        Column("Input", [_first_input(row) for row in rows], numeric=False),
        *(
            figure_column(each, counted, style)
            for each in figures_on(target, Shown.IN_A_SCAN, requested_of(counted))
        ),
        Column("Status", list(map(status, rows)), numeric=False),
    ]


def _text_column(name: str, rows: Sequence[ScanRow], columns: Sequence[str]) -> Column:
    cells = [csv_cell(name, chosen_record(row, columns)) for row in rows]
    return Column(name.capitalize(), cells, numeric=False)


def _first_input(row: ScanRow) -> str:
    first, *others = (row.inputs or "").split(" ")
    return shortened(first, 20) + (f" +{len(others)}" if others else "")


def _fitted(columns: Table, width: int, spare: Sequence[str]) -> Table:
    """Shorten the names, and drop the least needed columns where that is not enough."""
    names, *others = columns
    labels = list(map(printable, names.cells))

    wanted = min(_NARROWEST_NAME, max(map(len, labels)))
    others, room = room_beside(others, width, spare, wanted)
    return [names._replace(cells=told_apart(labels, max(8, room))), *others]
