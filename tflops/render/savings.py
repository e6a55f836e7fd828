"""The savings as one table, followed by where the file's bytes go."""

from collections.abc import Iterator, Sequence

from tflops.base.units import format_bytes, format_count
from tflops.budget.savings.results import Saving, SavingsResult
from tflops.render import summary
from tflops.render.columns import cell, fits_column, range_text
from tflops.render.devices import file_table
from tflops.render.layout import Column, Line, Part, Style, Table
from tflops.results.report import Range


def parts(result: SavingsResult, style: Style) -> Iterator[Part]:
    yield (Line(result.model, "strong"),)
    yield table_of((result.current, *result.savings), result.settings.target)
    if not result.savings:
        yield (Line("No change that tflops knows of would save 1% or more."),)
    elif result.current.fits is False and not any(each.fits for each in result.savings):
        yield (Line("None of these is known to make it fit.", "warning"),)
    if any(each.estimates or each.estimated_file_bytes for each in result.savings):
        yield (Line("~ marks an estimate."),)
    yield file_table("File", result.file_parts)
    about = "" if result.is_compressed_size_exact else "about "
    yield (
        Line(f"Compressed for download, it takes {about}{format_bytes(result.compressed_bytes)}."),
    )
    yield summary.notes(result.notes, style)


def table_of(rows: Sequence[Saving], target: str | None) -> Table:
    """Make the table of changes. The first row is the model as it is."""
    memory = [_arena(each) if target else _ram(each) for each in rows]
    columns = [
        Column("Change", ["as it is", *(each.change for each in rows[1:])], numeric=False),
        Column("FLOPs", [_marked(e, "flops", cell(e.figure("flops"), format_count)) for e in rows]),
        Column("File size", list(map(_size, rows))),
        Column(f"Arena on {target}" if target else "RAM in LiteRT", memory),
    ]
    if verdicts := [each.verdict for each in rows if each.verdict]:
        columns.append(fits_column(verdicts))
    if len(rows) > 1:
        columns.append(Column("How", [each.how for each in rows], numeric=False))
    return columns


def _size(row: Saving) -> str:
    if estimate := row.estimated_file_bytes:
        middle = (estimate.low_bytes + estimate.high_bytes) // 2
        return _marked(row, "file_bytes", f"~{format_bytes(middle)}")
    return _marked(row, "file_bytes", cell(row.figure("file_bytes"), format_bytes))


def _arena(row: Saving) -> str:
    if row.does_not_run:
        return "does not run"
    return _marked(row, "arena_bytes", cell(row.figure("arena_bytes"), format_bytes))


def _ram(row: Saving) -> str:
    if row.ram_low_bytes is None or row.ram_high_bytes is None:
        return "?"
    return _marked(row, "ram_high_bytes", range_text(Range(row.ram_low_bytes, row.ram_high_bytes)))


def _marked(row: Saving, figure: str, text: str) -> str:
    if figure in row.worse:
        return f"(worse) {text}"
    return f"~{text}" if figure in row.estimates else text
