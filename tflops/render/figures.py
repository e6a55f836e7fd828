"""Figures in words. One that is not exact always says so."""

from collections.abc import Callable

from tflops.cost import Certainty, least_certain
from tflops.report import Certainties, Report
from tflops.units import format_millions


def qualified(text: str, certainty: Certainty, *, is_estimate: bool = False) -> str:
    if certainty is Certainty.EXACT:
        return text
    if certainty is Certainty.AT_LEAST:
        return f"at least {text}"
    return f"about {text}" if is_estimate else "unknown"


def briefly(text: str, certainty: Certainty, *, is_estimate: bool = False) -> str:
    """The same, for a cell of a table."""
    if certainty is Certainty.UNKNOWN:
        return f"~{text}" if is_estimate else "?"
    return f">={text}" if certainty is Certainty.AT_LEAST else text


def is_estimate(figure: str, value: int | None, complete: bool) -> bool:
    """Work that is unknown in a complete count was estimated."""
    return complete and bool(value) and figure in ("flops", "other_ops")


def figure_cell(
    figure: str,
    value: int | None,
    certainty: Certainties,
    complete: bool,
    spell: Callable[[int], str],
) -> str:
    text = "" if value is None else spell(value)
    return briefly(text, certainty[figure], is_estimate=is_estimate(figure, value, complete))


def total_phrase(report: Report, figure: str, spell: Callable[[int], str]) -> str:
    value, certainty = report.figure(figure)
    text = "" if value is None else spell(value)
    return qualified(
        text, certainty, is_estimate=is_estimate(figure, value, report.totals.complete)
    )


def mflops(flops: int) -> str:
    return f"{format_millions(flops)} MFLOPs"


def intensity(flops: int | None, moved_bytes: int | None, certainty: Certainty) -> str:
    """FLOPs per byte. A ratio of bounds bounds nothing."""
    if flops is None or moved_bytes is None or certainty is not Certainty.EXACT:
        return "?"
    return f"{flops / moved_bytes:.1f}" if moved_bytes else ""


def total_intensity(report: Report) -> str:
    certainty = least_certain([report.certainty.flops, report.certainty.moved_bytes])
    return intensity(report.totals.flops, report.totals.moved_bytes, certainty)


def and_more(text: str) -> str:
    """A part of a count whose rest is not known. To know of nothing says nothing."""
    return "?" if text in ("0", "0 B") else f"{text} + ?"
