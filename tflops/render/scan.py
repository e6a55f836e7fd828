"""A scan for people, as a table that fits the terminal."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from tflops.errors import no_such
from tflops.render import scan_groups
from tflops.render.figures import figure_cell
from tflops.render.layout import Column, Line, Part, Style, Table, shortened
from tflops.render.names import told_apart
from tflops.render.scan_status import problems, status, tally
from tflops.report import ScanRow, field_names
from tflops.rollup import By
from tflops.text import printable
from tflops.units import format_bytes, format_count, format_millions

COLUMNS = field_names(ScanRow)
_SHORT_NAMES = {
    "name": "model",
    "mflops": "flops",
    "mmacs": "macs",
    "size": "file_bytes",
    "memory": "peak_activation_bytes",
    "peak": "peak_activation_bytes",
    "arena": "arena_head_bytes",
}
_NARROWEST_NAME = 24


def sort_column(given: str, *, has_target: bool) -> str:
    name = given.lower().replace("-", "_")
    if name == "arena" and has_target:
        return "arena_bytes"
    if (column := _SHORT_NAMES.get(name, name)) not in COLUMNS:
        raise no_such("column", given, (*COLUMNS, *_SHORT_NAMES))
    return column


def sorted_by(column: str, rows: Iterable[ScanRow]) -> list[ScanRow]:
    """Numbers largest first and text in order. Rows with no value come last."""

    def key(row: ScanRow) -> tuple[bool, int | str]:
        value = getattr(row, column)
        return value is None, -value if isinstance(value, int) else value or ""

    return sorted(rows, key=key)


def parts(rows: Sequence[ScanRow], by: By | None, style: Style) -> Iterator[Part]:
    columns = table(rows, by, style)
    yield _fitted(columns, style.width) if style.width else columns
    yield problems(rows)
    yield (Line(tally(rows), "strong"),)


def cell(row: ScanRow, figure: str, spell: Callable[[int], str]) -> str:
    if row.certainty is None:
        return ""
    return figure_cell(figure, getattr(row, figure), row.certainty, row.complete, spell)


def table(rows: Sequence[ScanRow], by: By | None, style: Style) -> Table:
    def column(title: str, figure: str, spell: Callable[[int], str]) -> Column:
        return Column(title, [cell(row, figure, str if style.exact else spell) for row in rows])

    def arena(row: ScanRow) -> str:
        if row.arena_bytes is None:
            return "" if row.error else "?"
        return str(row.arena_bytes) if style.exact else format_bytes(row.arena_bytes)

    has_target = any(row.settings and "target" in row.settings for row in rows)
    repeated = {name for name, count in Counter(row.model for row in rows).items() if count > 1}
    names = [
        f"{row.model} ({row.signature})" if row.model in repeated and row.signature else row.model
        for row in rows
    ]
    if by:
        return scan_groups.table(rows, names, by, style)
    return [
        Column("Model", names, numeric=False),
        Column("Input", [_first_input(row) for row in rows], numeric=False),
        column(style.unit("FLOPs"), "flops", format_millions),
        column(style.unit("MACs"), "macs", format_millions),
        column("Params", "params", format_count),
        column("Size", "file_bytes", format_bytes),
        column("Peak", "peak_activation_bytes", format_bytes),
        Column("Arena", list(map(arena, rows)))
        if has_target
        else column("Arena head", "arena_head_bytes", format_bytes),
        Column("Status", list(map(status, rows)), numeric=False),
    ]


def _first_input(row: ScanRow) -> str:
    first, *others = (row.inputs or "").split(" ")
    return shortened(first, 20) + (f" +{len(others)}" if others else "")


def _fitted(columns: Table, width: int) -> Table:
    """Shorten the names, and drop the least needed columns where that is not enough."""
    names, *others = columns
    labels = list(map(printable, names.cells))

    def room() -> int:
        return width - sum(2 + max(map(len, [each.title, *each.cells])) for each in others)

    for spare in ("Arena head", "Peak", "FLOPs/B", "Moved", "Params", "Size", "MMACs", "Input"):
        if room() < min(_NARROWEST_NAME, max(map(len, labels))):
            others = [each for each in others if each.title != spare]
    widest = max(8, room())
    return [names._replace(cells=told_apart(labels, widest)), *others]
