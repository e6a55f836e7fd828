"""Figures in words. One that is not exact always says so."""

from collections.abc import Callable, Sequence

from tflops.render.layout import Column, Style
from tflops.results.certainty import Certainty, least_certain
from tflops.results.figures import (
    FIGURES,
    Figure,
    HasFigures,
    Reading,
    Shown,
    Unit,
    figures_on,
    requested_of,
)
from tflops.results.summary import Counted
from tflops.units import format_count, format_millions

Spell = Callable[[int], str]


def phrase(figure: Figure, reading: Reading, spell: Spell | None = None) -> str:
    return _marked(figure, reading, spell, floor="at least ", estimate="about ", unknown="unknown")


def cell(figure: Figure, reading: Reading, spell: Spell | None = None) -> str:
    """A figure for a table's cell, with a short mark if it is not exact."""
    return _marked(figure, reading, spell, floor=">=", estimate="~", unknown="?")


def _marked(
    figure: Figure, reading: Reading, spell: Spell | None, floor: str, estimate: str, unknown: str
) -> str:
    value, certainty = reading
    is_estimate = value and figure.may_be_an_estimate
    if value is None or (certainty is Certainty.UNKNOWN and not is_estimate):
        return unknown
    marks = {Certainty.EXACT: "", Certainty.AT_LEAST: floor, Certainty.UNKNOWN: estimate}
    return marks[certainty] + (spell or figure.unit.spell)(value)


def total_phrase(source: HasFigures, name: str, spell: Spell | None = None) -> str:
    return phrase(FIGURES[name], source.figure(name), spell)


def headlines(report: Counted, shown: Shown) -> dict[str, str]:
    """The figures of a report that this view shows, by title."""
    found = {}
    for figure in figures_on(report.micro.target, shown, requested_of([report])):
        reading = report.figure(figure.name)
        if reading.value != 0 or Shown.UNLESS_ZERO not in figure.shown:
            spell = None if figure.unit is Unit.BYTES else format_count
            found[figure.title] = phrase(figure, reading, spell)
    return found


def figure_column(figure: Figure, rows: Sequence[HasFigures | None], style: Style) -> Column:
    """A figure's column in a scan or a sweep. None stands for a row that was not counted."""
    is_work = figure.unit in (Unit.FLOPS, Unit.MACS)
    spell = str if style.exact else format_millions if is_work else None
    cells = [cell(figure, row.figure(figure.name), spell) if row else "" for row in rows]
    *words, unit = (figure.column or figure.title).split()
    return Column(" ".join([*words, style.unit(unit) if is_work else unit]), cells)


def mflops(flops: int) -> str:
    return f"{format_millions(flops)} MFLOPs"


def intensity(flops: int | None, moved_bytes: int | None, certainty: Certainty) -> str:
    """FLOPs per byte, only if both are exact. A ratio of two lower bounds is no bound."""
    if flops is None or moved_bytes is None or certainty is not Certainty.EXACT:
        return "?"
    return f"{flops / moved_bytes:.1f}" if moved_bytes else ""


def total_intensity(report: Counted) -> str:
    certainty = least_certain([report.certainty.flops, report.certainty.moved_bytes])
    return intensity(report.totals.flops, report.totals.moved_bytes, certainty)


def and_more(text: str) -> str:
    """Mark a count as only a part of the whole. A part of 0 reads as unknown."""
    return "?" if text in ("0", "0 B") else f"{text} + ?"


def has_exact_model_params(report: Counted) -> bool:
    is_whole = all(each.complete for each in report.signatures)
    return is_whole and report.certainty.params is Certainty.EXACT
