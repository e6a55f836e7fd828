"""A scan for people, as a table that fits the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tflops.errors import no_such
from tflops.render import scan_groups
from tflops.render.figures import figure_column
from tflops.render.layout import Column, Line, Part, Style, Table, room_beside, shortened
from tflops.render.names import told_apart
from tflops.render.scan_status import problems, status, tally
from tflops.render.writers import Records
from tflops.results.figures import FIGURES, Shown, figures_on, limited_on, requested_of
from tflops.results.records import field_names
from tflops.results.rollup import By
from tflops.results.scan_row import ScanRow
from tflops.text import printable

COLUMNS = field_names(ScanRow)
_SHORT_NAMES = {"name": "model", "mflops": "flops", "mmacs": "macs"}
_NARROWEST_NAME = 24
_SPARE = ("Arena head", "Peak", "FLOPs/B", "Moved", "Params", "Size", "MMACs", "Input")


def column_named(given: str, target: str | None) -> str:
    """By its key, its heading, or the name of the limit on it."""
    short = {figure.column.lower(): figure.name for figure in FIGURES.values() if figure.column}
    short |= {key.removeprefix("max_"): figure.name for key, figure in limited_on(target).items()}
    short |= _SHORT_NAMES
    name = given.strip().lower().replace("-", "_")
    if (column := short.get(name, name)) not in COLUMNS:
        raise no_such("column", given, (*COLUMNS, *short))
    return column


def sorted_by(column: str, rows: Iterable[ScanRow]) -> list[ScanRow]:
    """Numbers largest first and text in order. Rows with no value come last."""

    def key(row: ScanRow) -> tuple[bool, int | str]:
        value = getattr(row, column)
        return value is None, -value if isinstance(value, int) else value or ""

    return sorted(rows, key=key)


def records(rows: Iterable[ScanRow], by: By | None) -> Records:
    if by:
        return scan_groups.records(rows), scan_groups.COLUMNS
    return (row.to_dict() for row in rows), COLUMNS


def parts(found: Iterable[ScanRow], by: By | None, style: Style) -> Iterator[Part]:
    columns = table(rows := list(found), by, style)
    yield _fitted(columns, style.width) if style.width else columns
    yield problems(rows)
    yield (Line(tally(rows), "strong"),)


def table(rows: Sequence[ScanRow], by: By | None, style: Style) -> Table:
    repeated = {name for name, count in Counter(row.model for row in rows).items() if count > 1}
    names = [
        f"{row.model} ({row.signature})" if row.model in repeated and row.signature else row.model
        for row in rows
    ]
    if by:
        return scan_groups.table(rows, names, by, style)
    target = next((row.settings.get("target") for row in rows if row.settings), None)
    counted = [None if row.error else row for row in rows]
    return [
        Column("Model", names, numeric=False),
        Column("Input", [_first_input(row) for row in rows], numeric=False),
        *(
            figure_column(each, counted, style)
            for each in figures_on(target, Shown.IN_A_SCAN, requested_of(counted))
        ),
        Column("Status", list(map(status, rows)), numeric=False),
    ]


def _first_input(row: ScanRow) -> str:
    first, *others = (row.inputs or "").split(" ")
    return shortened(first, 20) + (f" +{len(others)}" if others else "")


def _fitted(columns: Table, width: int) -> Table:
    """Shorten the names, and drop the least needed columns where that is not enough."""
    names, *others = columns
    labels = list(map(printable, names.cells))

    wanted = min(_NARROWEST_NAME, max(map(len, labels)))
    others, room = room_beside(others, width, _SPARE, wanted)
    return [names._replace(cells=told_apart(labels, max(8, room))), *others]
