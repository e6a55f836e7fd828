"""What a token costs, with a language model's signatures side by side."""

from tflops.base.units import format_bytes, format_count
from tflops.render.columns import cell, mflops, total_phrase
from tflops.render.layout import Column, Line, Paragraph, Table
from tflops.results.report import EntryPoint, LanguageModel, Report
from tflops.results.scan_row import ScanRow

_MOST_COLUMNS = 6


def decoders(report: Report) -> list[tuple[EntryPoint, LanguageModel]]:
    """Return the decoder signatures, from the longest prefill to the decode."""
    found = [(each, each.language_model) for each in report.signatures if each.language_model]
    return sorted(found, key=lambda pair: -pair[1].tokens)


def whole_model(report: Report) -> dict[str, str]:
    """Return a language model's size, by title. A signature may use only a part of the weights."""
    if not (found := decoders(report)):
        return {}
    active = found[-1][1].active_params
    return {
        "Parameters of the whole model": total_phrase(report.whole_model, "params"),
        **({"Active for one token": format_count(active)} if active else {}),
        "Weights of the whole model": total_phrase(report.whole_model, "weight_bytes"),
    }


def lead(report: Report) -> Paragraph:
    figures = "   ".join(f"{title} {text}" for title, text in whole_model(report).items())
    return (Line(figures, "strong"),) if figures else ()


def token_table(report: Report) -> Table:
    entries = decoders(report)
    if len(entries) > _MOST_COLUMNS:  # the longest prefills and the decode; all are listed below
        entries = entries[: _MOST_COLUMNS - 1] + entries[-1:]
    has_parts = any(figures.fixed_cache_bytes for _, figures in entries)
    cells = [_cells(entry, figures, has_parts=has_parts) for entry, figures in entries]
    columns = [
        Column(str(entry.name or "main"), list(each.values()))
        for (entry, _), each in zip(entries, cells, strict=True)
    ]
    return [Column("Language model", list(cells[0]), numeric=False), *columns] if columns else []


def shows_every_signature(report: Report) -> bool:
    """Whether the table of tokens has a column for each signature."""
    return len(decoders(report)) == len(report.signatures) <= _MOST_COLUMNS


def _cells(entry: EntryPoint, figures: LanguageModel, *, has_parts: bool) -> dict[str, str]:
    flops = figures.flops_per_token
    parts = {
        "  grows with the context": format_bytes(
            figures.kv_cache_bytes - figures.fixed_cache_bytes
        ),
        "  fixed in size": format_bytes(figures.fixed_cache_bytes),
    }
    return {
        "Tokens in one run": f"{figures.tokens:,}",
        "Context": f"{figures.context:,}" if figures.context else "any",
        "KV cache": format_bytes(figures.kv_cache_bytes),
        **(parts if has_parts else {}),
        "One run": total_phrase(entry, "flops"),
        "FLOPs per token": "unknown" if flops is None else format_count(flops, "FLOPs"),
        "Bytes read per token": format_bytes(figures.read_bytes_per_token),
    }


def of_signature(report: Report) -> str:
    """Return words such as ` in decode` for a language model's heading, and otherwise nothing."""
    return f" in {report.signature}" if report.signature and decoders(report) else ""


def other_models(report: Report) -> Paragraph:
    def line(row: ScanRow) -> Line:
        name = row.model.rpartition("::")[2] + (f" ({row.signature})" if row.signature else "")
        if row.error:
            return Line(f"  {name}: {row.error}", "bad")
        flops = cell(row.figure("flops"), mflops)
        params = cell(row.figure("params"), format_count)
        return Line(f"  {name}: {flops}, {params} parameters, {format_bytes(row.file_bytes)}")

    lines = tuple(map(line, report.other_models))
    return (Line("Other models in the bundle; FILE::NAME shows one:"), *lines) if lines else ()
