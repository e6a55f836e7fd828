"""A sweep as a table with a row for each size."""

from collections.abc import Callable, Iterator

from tflops.budget.sweep import SweepResult, SweepRow
from tflops.graph import DEFAULT_SIGNATURE
from tflops.render.figures import figure_cell
from tflops.render.layout import Column, Line, Part, Style
from tflops.report import Totals, field_names
from tflops.units import format_bytes, format_count, format_millions

CSV_COLUMNS = ("size", *field_names(Totals), "arena_bytes", "fits", "reason", "certainty")
_FIGURES: dict[str, tuple[str, Callable[[int], str]]] = {
    "flops": ("MFLOPs", format_millions),
    "macs": ("MMACs", format_millions),
    "params": ("Params", format_count),
    "peak_activation_bytes": ("Peak", format_bytes),
}


def parts(result: SweepResult, style: Style) -> Iterator[Part]:
    rows = result.sizes
    signature = (
        "" if result.signature in (None, DEFAULT_SIGNATURE) else f"   signature {result.signature}"
    )
    yield (Line(result.model + signature, "strong"),)
    columns = [Column("N", [str(row.size) for row in rows])]
    for figure, (title, spell) in _FIGURES.items():
        cells = [_cell(row, figure, str if style.exact else spell) for row in rows]
        columns.append(Column(title.removeprefix("M") if style.exact else title, cells))
    if any(row.micro.target for row in rows):
        arenas = [row.micro.arena_bytes for row in rows]
        columns.append(Column("Arena", list(map(style.integers(), arenas))))
    has_limits = rows[0].fits is not None
    if has_limits:
        columns.append(Column("Fits", ["yes" if row.fits else "no" for row in rows], numeric=False))
    if any(row.reason for row in rows):
        columns.append(Column("Reason", [row.reason or "" for row in rows], numeric=False))
    yield columns
    if result.largest_fit:
        yield (Line(f"Largest size that fits: {result.largest_fit}", "good"),)
    elif has_limits:
        yield (Line("No size fits.", "bad"),)


def _cell(row: SweepRow, figure: str, spell: Callable[[int], str]) -> str:
    if not (row.totals and row.certainty):
        return ""
    return figure_cell(
        figure, getattr(row.totals, figure), row.certainty, row.totals.complete, spell
    )
