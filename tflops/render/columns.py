"""Figures in words and in columns. One that is not exact always says so."""

from collections.abc import Callable, Sequence
from functools import cache

from tflops.base.cost import Status
from tflops.base.graph import Shape
from tflops.base.units import (
    format_bytes,
    format_count,
    format_millions,
    format_shape,
    format_share,
)
from tflops.ops import builtin_rule
from tflops.render.layout import Column, Style, Table, shortened
from tflops.render.names import distinct_short_names
from tflops.results.certainty import Certainty, Reading
from tflops.results.figures import FIGURES, RAM_FIGURES, Figure, Figures, Shown, Unit, figures_shown
from tflops.results.groups import Group
from tflops.results.report import Profile, Range, Report
from tflops.results.row import Row, RowOptions, number_of

Spell = Callable[[int], str]
NAME_WIDTH = 60
_MARKED = (Status.UNKNOWN, Status.ESTIMATED, Status.SETUP)
_SHORTEST = 2  # microseconds; profilers round each run down to a whole one
Items = Sequence[Row | Group]


def phrase(reading: Reading, spell: Spell) -> str:
    """Write a figure for a sentence, such as `4 MB`, `at least 4 MB` or `unknown`."""
    return _marked(reading, spell, floor="at least ", unknown="unknown")


def cell(reading: Reading, spell: Spell) -> str:
    """Write a figure for a table's cell, such as `4 MB`, `>=4 MB` or `?`."""
    return _marked(reading, spell, floor=">=", unknown="?")


def _marked(reading: Reading, spell: Spell, floor: str, unknown: str) -> str:
    if reading.value is not None:
        return spell(reading.value)
    return floor + spell(reading.at_least) if reading.at_least else unknown


def total_phrase(source: Figures, name: str, spell: Spell | None = None) -> str:
    return phrase(source.figure(name), spell or FIGURES[name].unit.spell)


def _ranged(figure: Figure, source: Figures, high: str, spell: Spell) -> str:
    """Add the low end to the high end of a range, which alone would read as an exact figure."""
    if not figure.low_end or source.figure(figure.name).value is None:
        return high
    low = source.figure(figure.low_end).value
    return f"up to {high}" if low is None else f"{spell(low)} to {high}"


def ram_label(report: Report) -> str:
    """Name the runtime that the RAM is for, so that nobody takes it for a microcontroller's."""
    return "RAM in LiteRT-LM" if report.litert.weight_cache_bytes else "RAM in LiteRT"


def range_text(size: Range) -> str:
    low, high = format_bytes(size.low_bytes), format_bytes(size.high_bytes)
    return low if low == high else f"{low} to {high}"


def headlines(report: Report, shown: Shown) -> dict[str, str]:
    """Return the figures of a report that a view shows, as text by title."""

    def text(figure: Figure) -> str:
        spell = format_bytes if figure.unit is Unit.BYTES else format_count
        return _ranged(figure, report, total_phrase(report, figure.name, spell), spell)

    return {
        ram_label(report) if each.name in RAM_FIGURES else each.title: text(each)
        for each in figures_shown(shown, report.settings)
        if report.figure(each.name).value != 0 or Shown.UNLESS_ZERO not in each.shown
    }


def figure_column(figure: Figure, rows: Sequence[Figures | None], style: Style) -> Column:
    """Make a figure's column for a scan or a sweep. None is a row that was not counted."""
    is_work = figure.unit in (Unit.FLOPS, Unit.MACS)
    spell: Spell = format_millions if is_work else figure.unit.spell
    if style.exact and figure.unit is not Unit.BYTES:
        spell = str
    cells = [
        _ranged(figure, row, cell(row.figure(figure.name), spell), spell) if row else ""
        for row in rows
    ]
    readings = [row.figure(figure.name) if row else None for row in rows]
    if figure.name in RAM_FIGURES:
        return Column(f"{figure.column} in LiteRT", cells, readings=readings)
    *words, unit = (figure.column or figure.title).split()
    return Column(
        " ".join([*words, style.unit(unit) if is_work else unit]), cells, readings=readings
    )


def mflops(flops: int) -> str:
    return f"{format_millions(flops)} MFLOPs"


def intensity(flops: int | None, moved_bytes: int | None) -> str:
    """Write the FLOPs per byte if both are exact. A ratio of two lower bounds is no bound."""
    if flops is None or moved_bytes is None:
        return "?"
    return f"{flops / moved_bytes:.1f}" if moved_bytes else ""


def and_more(text: str) -> str:
    """Mark a count as only a part of the whole. A part of 0 reads as unknown."""
    return "?" if text in ("0", "0 B") else f"{text} + ?"


def identity(rows: Sequence[Row], style: Style) -> Table:
    """Make the columns that say which operator a row is."""
    shapes = cache(_shapes)
    columns = [
        Column("#", list(map(number_of, rows))),
        Column("Operator", ["  " * row.depth + row.type for row in rows], numeric=False),
        Column("Output", [shapes(row.outputs[:1]) for row in rows], numeric=False),
    ]
    if any(row.runs != 1 for row in rows):
        columns.append(Column("Runs", list(map(style.integers(), [row.runs for row in rows]))))
    return columns


def statuses(items: Items, report: Report, style: Style) -> Table:
    """Make the Status column, unless it would be empty."""
    cells = [_status(item, report, style) for item in items]
    return [Column("Status", cells, numeric=False)] if any(cells) else []


def _status(item: Row | Group, report: Report, style: Style) -> str:
    if isinstance(item, Group):
        return "incomplete" if item.unknown else ""
    mark = str(item.status) if item.status in _MARKED else ""
    if not report.is_off_delegate(item):
        return mark or item.reason or ""
    if style.shows_all and report.describes_xnnpack and not report.micro.target:
        delegation = f"off delegate: {item.xnnpack_reason}"
        return "; ".join(filter(None, [mark or item.reason, delegation]))
    return mark or ("off delegate" if report.profile else item.reason or "")


def _cells(items: Items, name: str, spell: Callable[[int | None], str]) -> list[str]:
    def cell(item: Row | Group) -> str:
        if isinstance(item, Group):
            reading = item.figure(name)
            return spell(reading.value) if reading.is_exact else and_more(spell(reading.counted))
        count = getattr(item, name)
        is_whole = not item.hides_weights if name == "params" else item.certainty is Certainty.EXACT
        return spell(count) if is_whole or count is None else and_more(spell(count))

    return list(map(cell, items))


def _exact(item: Row | Group, name: str) -> int | None:
    return getattr(item, name) if item.certainty is Certainty.EXACT else None


def nonzero(items: Items, total: int, style: Style) -> Table:
    cells = _cells(items, "nonzero_macs", style.counts(total))
    return [Column(f"Nonzero {style.unit('MACs')}", cells)]


def live(items: Items, style: Style) -> Table:
    return [Column("Live bytes", list(map(style.integers(), [item.live_bytes for item in items])))]


def times(items: Items, profile: Profile) -> Table:
    """Make the columns for time. Ticks get no GFLOP/s, because their length is not known."""
    columns = time_and_share([item.time for item in items], profile)
    if profile.unit == "us":
        columns.append(Column("GFLOP/s", list(map(_rate, items))))
    return columns


def time_and_share(times: Sequence[float | None], profile: Profile) -> Table:
    digits = 1 if profile.unit == "us" else 0
    cells = ["" if time is None else f"{time:.{digits}f}" for time in times]
    return [
        Column(f"Time ({profile.unit})", cells),
        Column("Time %", [format_share(time, profile.total) for time in times]),
    ]


def _rate(item: Row | Group) -> str:
    """Write the GFLOP/s, if the work is exact, was all timed, and took long enough to measure."""
    is_whole = isinstance(item, Row) or item.untimed_flops == 0
    if not (item.time and item.flops and is_whole and item.certainty is Certainty.EXACT):
        return ""
    if item.time < _SHORTEST * (item.runs if isinstance(item, Row) else item.layers):
        return ""
    rate = item.flops / item.time / 1000
    if rate >= 10:
        return f"{rate:.1f}"
    return f"{rate:.2f}" if rate >= 0.1 else f"{rate:.4f}"


def figure_columns(items: Items, total: int, style: Style, *, has_macs: bool = True) -> Table:
    count = style.counts(total)
    share = cache(lambda flops: format_share(flops or None, total))
    flops = [
        each.flops if isinstance(each, Row) else each.figure("flops").counted for each in items
    ]
    macs = [Column(style.unit("MACs"), _cells(items, "macs", count))] if has_macs else []
    return [
        Column("Params", _cells(items, "params", style.integers())),
        *macs,
        Column(style.unit("FLOPs"), _cells(items, "flops", count)),
        Column("Share", list(map(share, flops))),
    ]


def traffic(items: Items, style: Style) -> Table:
    ratios = [intensity(_exact(each, "flops"), _exact(each, "moved_bytes")) for each in items]
    readings = [
        each.figure("moved_bytes") if isinstance(each, Group) else Reading(each.moved_bytes)
        for each in items
    ]
    moved = Column("Moved", _cells(items, "moved_bytes", style.bytes), readings=readings)
    return [moved, Column("FLOPs/B", ratios)]


def _shapes(shapes: tuple[Shape | None, ...]) -> str:
    known = [format_shape(shape) for shape in shapes if shape is not None]
    return ", ".join(known) if known or not shapes else "?"


def details(rows: Sequence[Row], style: Style) -> Table:
    """Make the columns that --wide adds: each operator's inputs, options and name."""
    names = (
        [row.name for row in rows]
        if style.exact
        else distinct_short_names(list(map(_own_name, rows)), NAME_WIDTH)
    )
    cells = {
        "Inputs": [shortened(_shapes(row.inputs), 200) for row in rows],
        "Kernel": list(map(_kernel, rows)),
        "Stride": [_per_axis(row.options, "stride_{}") for row in rows],
        "Padding": [_word(row.options, "padding") for row in rows],
        "Dilation": [_per_axis(row.options, "dilation_{}_factor") for row in rows],
        "Activation": [_word(row.options, "fused_activation_function") for row in rows],
        "Name": names,
    }
    return [Column(title, column, numeric=False) for title, column in cells.items()]


def _kernel(row: Row) -> str:
    roles = builtin_rule(row.type).roles
    if roles and roles.window and (weights := next(iter(row.inputs[roles.weights :]), None)):
        return format_shape([weights[axis] for axis in roles.window if axis < len(weights)])
    sizes = (row.options.get(f"filter_{side}") for side in ("height", "width"))
    return "x".join(str(size) for size in sizes if size is not None)


def _per_axis(options: RowOptions, pattern: str) -> str:
    return "x".join(str(options[name]) for name in map(pattern.format, "dhw") if name in options)


def _word(options: RowOptions, name: str) -> str:
    value = options.get(name)
    return value if isinstance(value, str) and value != "NONE" else ""


def _own_name(row: Row) -> str:
    """Return an operator's own name. The converter joins those of fused ones with semicolons."""
    names = row.name.split(";")
    module = row.scope.rpartition("/")[2]
    return next((name for name in names if name.endswith(module)), names[0])


def fits_column(verdicts: Sequence[str]) -> Column:
    """Return the column that says whether each row is within the limits."""
    words = {"pass": "yes", "undecided": "undecided"}
    return Column("Fits", [words.get(verdict, "no") for verdict in verdicts], numeric=False)
