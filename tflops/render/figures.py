"""Figures in words. One that is not exact always says so."""

from collections.abc import Callable, Sequence

from tflops.base.units import format_bytes, format_count, format_millions
from tflops.render.layout import Column, Style
from tflops.results.certainty import Reading
from tflops.results.figures import FIGURES, Figure, Figures, Shown, Unit, figures_shown
from tflops.results.report import Report

Spell = Callable[[int], str]


def phrase(reading: Reading, spell: Spell) -> str:
    return _marked(reading, spell, floor="at least ", unknown="unknown")


def cell(reading: Reading, spell: Spell) -> str:
    """A figure for a table's cell, with a short mark if it is not exact."""
    return _marked(reading, spell, floor=">=", unknown="?")


def _marked(reading: Reading, spell: Spell, floor: str, unknown: str) -> str:
    if reading.value is not None:
        return spell(reading.value)
    return floor + spell(reading.at_least) if reading.at_least else unknown


def total_phrase(source: Figures, name: str, spell: Spell | None = None) -> str:
    return phrase(source.figure(name), spell or FIGURES[name].unit.spell)


def _ranged(figure: Figure, source: Figures, high: str, spell: Spell) -> str:
    """The high end of a range never stands alone, where it would read as the figure."""
    if not figure.low_end or source.figure(figure.name).value is None:
        return high
    low = source.figure(figure.low_end).value
    return f"up to {high}" if low is None else f"{spell(low)} to {high}"


def headlines(report: Report, shown: Shown) -> dict[str, str]:
    """The figures of a report that this view shows, by title."""

    def text(figure: Figure) -> str:
        spell = format_bytes if figure.unit is Unit.BYTES else format_count
        return _ranged(figure, report, total_phrase(report, figure.name, spell), spell)

    return {
        each.column if each.low_end else each.title: text(each)
        for each in figures_shown(shown, report.settings)
        if report.figure(each.name).value != 0 or Shown.UNLESS_ZERO not in each.shown
    }


def figure_column(figure: Figure, rows: Sequence[Figures | None], style: Style) -> Column:
    """A figure's column in a scan or a sweep. None stands for a row that was not counted."""
    is_work = figure.unit in (Unit.FLOPS, Unit.MACS)
    spell = str if style.exact else format_millions if is_work else figure.unit.spell
    cells = [
        _ranged(figure, row, cell(row.figure(figure.name), spell), spell) if row else ""
        for row in rows
    ]
    *words, unit = (figure.column or figure.title).split()
    return Column(" ".join([*words, style.unit(unit) if is_work else unit]), cells)


def mflops(flops: int) -> str:
    return f"{format_millions(flops)} MFLOPs"


def intensity(flops: int | None, moved_bytes: int | None) -> str:
    """FLOPs per byte, only if both are exact. A ratio of two lower bounds is no bound."""
    if flops is None or moved_bytes is None:
        return "?"
    return f"{flops / moved_bytes:.1f}" if moved_bytes else ""


def and_more(text: str) -> str:
    """Mark a count as only a part of the whole. A part of 0 reads as unknown."""
    return "?" if text in ("0", "0 B") else f"{text} + ?"
