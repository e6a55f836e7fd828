"""What a token costs, with a language model's signatures side by side."""

from tflops.render.figures import cell, mflops, phrase
from tflops.render.layout import Column, Line, Paragraph, Table
from tflops.results.figures import FIGURES, Reading
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.units import format_bytes, format_count

_MOST_COLUMNS = 6


def token_table(report: Report) -> Table:
    entries = [(each, each.language_model) for each in report.signatures if each.language_model]
    entries.sort(key=lambda pair: -pair[1].tokens)
    if len(entries) > _MOST_COLUMNS:  # the longest prefills and the decode; all are listed below
        entries = entries[: _MOST_COLUMNS - 1] + entries[-1:]
    titles = [
        "Tokens in one run",
        "Context",
        "KV cache",
        "One run",
        "FLOPs per token",
        "Bytes read per token",
    ]
    columns = [
        Column(
            str(entry.name),
            [
                f"{figures.tokens:,}",
                f"{figures.context:,}",
                format_bytes(figures.kv_cache_bytes),
                phrase(FIGURES["flops"], Reading(entry.flops, entry.certainty)),
                "unknown"
                if figures.flops_per_token is None
                else format_count(figures.flops_per_token, "FLOPs"),
                format_bytes(figures.read_bytes_per_token),
            ],
        )
        for entry, figures in entries
    ]
    return [Column("Language model", titles, numeric=False), *columns] if columns else []


def other_models(report: Report) -> Paragraph:
    def line(row: ScanRow) -> Line:
        name = row.model.rpartition("::")[2] + (f" ({row.signature})" if row.signature else "")
        if not row.certainty:
            return Line(f"  {name}: {row.error}", "bad")
        flops = cell(FIGURES["flops"], row.figure("flops"), mflops)
        params = cell(FIGURES["params"], row.figure("params"))
        return Line(f"  {name}: {flops}, {params} parameters, {format_bytes(row.file_bytes)}")

    lines = tuple(map(line, report.other_models))
    return (Line("Other models in the bundle; FILE::NAME shows one:"), *lines) if lines else ()
