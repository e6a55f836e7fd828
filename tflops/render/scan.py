"""A scan for people, as a table that fits the terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tflops.base.text import plural, printable
from tflops.base.units import format_bytes, format_share
from tflops.measure.scanning import DOES_NOT_RUN
from tflops.render import fitting
from tflops.render.columns import figure_column, figure_columns, phrase, traffic
from tflops.render.layout import (
    Column,
    Line,
    Paragraph,
    Part,
    Style,
    Table,
    Tone,
    room_beside,
    shortened,
)
from tflops.render.names import distinct_short_names
from tflops.render.writers import Records
from tflops.results.certainty import Reading
from tflops.results.figures import FIGURES, Figure, Shown, figures_shown
from tflops.results.groups import By, Group, GroupedRow
from tflops.results.records import picked
from tflops.results.scan_row import COLUMNS, NAME_COLUMNS, ScanRow
from tflops.results.settings import Settings
from tflops.saved.data import csv_cell
from tflops.sources.members import place_of

_NARROWEST_NAME = 24
_LONGEST_REASON = 40
_SPARE = ("Arena head", "Peak", "MMACs", "Params", "Input", "Precision", "RAM in LiteRT", "Size")
_PARTICULARS = re.compile(r"'[^']*'|\([^)]*\)|\S*[0-9]\S*")
_STATUSES = ("complete", "incomplete", "unreadable")
# With --by, each record is one group of operators in one model.
_GROUP_FIGURES = ("layers", "params", "macs", "flops", "other_ops", "moved_bytes", "certainty")
_MODEL_FIELDS = ("complete", "reason", "error", "inputs", "precision")
_LOWER_BOUNDS = ("flops_at_least", "at_least")
_GROUP_COLUMNS = (
    *(*NAME_COLUMNS, "group", *_GROUP_FIGURES, "params_certainty"),
    *(*_MODEL_FIELDS, *_LOWER_BOUNDS, "weight_type"),
)


class ScanView(NamedTuple):
    settings: Settings
    by: By | None = None
    columns: Sequence[str] | None = None  # if the user chose them
    has_limits: bool = False
    top: int | None = None  # the most rows that a table lists


def records(rows: Iterable[ScanRow], view: ScanView) -> Records:
    if view.by:
        return _group_records(rows), _GROUP_COLUMNS
    columns = view.columns or COLUMNS
    return (row.to_dict(columns) for row in rows), columns


def document(rows: Iterable[ScanRow], view: ScanView) -> list[Mapping[str, Any]]:
    return list(records(rows, view)[0])


def figures_in_a_table(settings: Settings, style: Style) -> list[Figure]:
    more = Shown.IN_A_WIDE_SCAN if style.wide else Shown.NOWHERE
    return figures_shown(Shown.IN_A_SCAN | more, settings)


def columns_in_a_table(view: ScanView, style: Style) -> list[str]:
    """Return the columns that must be worked out for the table."""
    shown = figures_in_a_table(view.settings, style)
    figures = [name for each in shown for name in (each.name, each.low_end) if name]
    if view.columns:
        return [*view.columns, *(["runs"] if "arena_bytes" in view.columns else [])]
    return [*figures, "precision", *(["runs"] if view.settings.target else [])]


def parts(found: Iterable[ScanRow], view: ScanView, style: Style) -> Iterator[Part]:
    rows = list(found)
    if view.has_limits:
        yield from _with_limits(rows, view, style)
        return
    yield _fitted(table(rows[: view.top], view, style), view, style)
    yield not_listed(rows, view)
    yield problems(
        rows if view.top is None else [*rows[: view.top], *filter(_has_error, rows[view.top :])]
    )
    yield (Line(tally(rows), "strong"), *total_size(rows, view))


def _with_limits(rows: Sequence[ScanRow], view: ScanView, style: Style) -> Iterator[Part]:
    selection = fitting.select(rows)
    if shown := selection.fitting[: view.top]:
        yield _fitted(_without_status(table(shown, view, style)), view, style)
        yield not_listed(selection.fitting, view)
    if selection.nearest:
        names, *figures = _without_status(table(selection.nearest, view, style))
        over = fitting.how_far_over(selection.nearest)
        yield _fitted([names._replace(title="Nearest misses"), *figures, over], view, style)
    yield fitting.the_rest(selection)
    yield problems([*shown, *filter(_has_error, rows)])
    yield (fitting.tally(selection),)


def _has_error(row: ScanRow) -> bool:
    return row.error is not None


def _without_status(columns: Table) -> Table:
    return [each for each in columns if each.title != "Status" or set(each.cells) != {"complete"}]


def not_listed(rows: Sequence[ScanRow], view: ScanView) -> Paragraph:
    count = len(rows[view.top :]) if view.top else 0
    return (Line(f"--top leaves out {plural(count, 'row')}."),) if count else ()


def table(rows: Sequence[ScanRow], view: ScanView, style: Style) -> Table:
    repeated = {name for name, count in Counter(row.model for row in rows).items() if count > 1}
    names = [
        f"{row.model} ({row.signature})" if row.model in repeated and row.signature else row.model
        for row in rows
    ]
    if view.by:
        return _group_table(rows, names, view.by, style)
    counted = [None if row.error else row for row in rows]
    if view.columns:
        chosen = [
            _figure_column(FIGURES[name], counted, style)
            if name in FIGURES
            else _text_column(name, rows, view.columns)
            for name in view.columns[len(NAME_COLUMNS) :]
        ]
        return [Column("Model", names, numeric=False), *chosen]
    return [
        Column("Model", names, numeric=False),
        Column("Input", [_first_input(row) for row in rows], numeric=False),
        Column("Precision", [row.precision or "" for row in rows], numeric=False),
        *(_figure_column(e, counted, style) for e in figures_in_a_table(view.settings, style)),
        Column(
            "Status", [_why_it_does_not_run(row) or _status(row) for row in rows], numeric=False
        ),
    ]


def _figure_column(figure: Figure, rows: Sequence[ScanRow | None], style: Style) -> Column:
    column = figure_column(figure, rows, style)
    if figure.name != "arena_bytes":
        return column
    pairs = zip(rows, column.cells, strict=True)
    cells = ["does not run" if row and row.runs is False else cell for row, cell in pairs]
    return column._replace(cells=cells)


def _why_it_does_not_run(row: ScanRow) -> str | None:
    """Return the start of the reason, which the lines under the table give in full."""
    if row.runs is not False or not row.note:
        return None
    reason = re.split(r"[;.] |\.$", row.note.removeprefix(DOES_NOT_RUN))[0]
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[: _LONGEST_REASON - 3]}..."


def _text_column(name: str, rows: Sequence[ScanRow], columns: Sequence[str]) -> Column:
    cells = [csv_cell(name, row.to_dict(columns)) for row in rows]
    return Column(name.capitalize(), cells, numeric=False)


def _first_input(row: ScanRow) -> str:
    first, *others = (row.inputs or "").split(" ")
    return shortened(first, 20) + (f" +{len(others)}" if others else "")


def _fitted(columns: Table, view: ScanView, style: Style) -> Table:
    """Shorten the names, and drop the least needed columns where that is not enough."""
    if not style.width:
        return columns
    width = style.width
    spare = () if view.columns else _SPARE
    names, *others = columns
    labels = list(map(printable, names.cells))
    wanted = min(_NARROWEST_NAME, max(map(len, labels), default=0))
    others, room = room_beside(others, width, spare, wanted)
    return [names._replace(cells=distinct_short_names(labels, max(8, room))), *others]


def _status(row: ScanRow) -> str:
    if row.error:
        return "unreadable"
    return "complete" if row.complete else "incomplete"


def tally(rows: Sequence[ScanRow]) -> str:
    """Say how many models have each status. A model has the status of its worst signature."""
    ranked = sorted(rows, key=lambda row: _STATUSES.index(_status(row)))
    counts = Counter({row.model: _status(row) for row in ranked}.values())
    listed = ", ".join(f"{counts[each]:,} {each}" for each in _STATUSES)
    return f"{plural(counts.total(), 'model')}: {listed}"


def total_size(rows: Sequence[ScanRow], view: ScanView) -> list[Line]:
    """Add up the models' sizes. Each counts once, however many signatures it has."""
    if view.by or view.settings.quantize or "file_bytes" not in (view.columns or COLUMNS):
        return []
    ranked = sorted(rows, key=lambda row: not row.error)
    sizes = {place_of(row.model): row.figure("file_bytes") for row in ranked}
    return [Line(f"Total size: {phrase(sum(sizes.values(), Reading(0)), format_bytes)}")]


def problems(rows: Sequence[ScanRow]) -> tuple[Line, ...]:
    """List each error, and then each reason for an incomplete count and each note once."""
    errors = [Line(f"{row.model}: {row.error}", "bad") for row in rows if row.error]
    causes = _counted(
        [(row.model, row.reason) for row in rows if row.reason and not (row.complete or row.error)],
        "warning",
    )
    notes = _counted([(row.model, row.note) for row in rows if row.note], "plain")
    return (*errors, *causes, *notes)


def _counted(remarks: Sequence[tuple[str, str]], tone: Tone) -> Iterator[Line]:
    """Yield each kind of remark once, commonest first. Names and numbers do not make a new kind."""
    alike = defaultdict[str, dict[str, str]](dict)
    for model, remark in remarks:
        alike[_PARTICULARS.sub("", remark)].setdefault(model, remark)
    for models in sorted(alike.values(), key=len, reverse=True):
        model, remark = next(iter(models.items()))
        count = f"{len(models):,} models, such as " if len(models) > 1 else ""
        yield Line(f"{count}{model}: {remark}", tone)


def groups_of(row: ScanRow) -> tuple[Group, ...]:
    return row.groups if isinstance(row, GroupedRow) else ()


def _group_records(rows: Iterable[ScanRow]) -> Iterator[dict[str, Any]]:
    """Yield a record for each group. A model that has no groups still gets one record."""
    for row in rows:
        shared = dict.fromkeys(_GROUP_COLUMNS) | picked(
            row, (*NAME_COLUMNS, *_MODEL_FIELDS, "weight_type")
        )
        for group in groups_of(row):
            own = picked(group, (*_GROUP_FIGURES, "params_certainty", *_LOWER_BOUNDS))
            yield shared | own | {"group": group.name}
        if not groups_of(row):
            yield shared


def _group_table(rows: Sequence[ScanRow], names: Sequence[str], by: By, style: Style) -> Table:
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
