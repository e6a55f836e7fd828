"""The lines around a report's table: what was counted, the totals, and the notes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tflops.cost import Convention
from tflops.render.figures import (
    has_exact_model_params,
    headlines,
    mflops,
    phrase,
    total_intensity,
    total_phrase,
)
from tflops.render.language import of_signature
from tflops.render.layout import Column, Line, Paragraph, Style, Table, shortened
from tflops.render.names import layer_name, told_apart
from tflops.results.certainty import Cause
from tflops.results.figures import FIGURES, Reading, Shown
from tflops.results.report import EntryPoint, Input, LiveTensor, Note, Report
from tflops.results.row import label_of
from tflops.results.summary import Counted
from tflops.text import plural
from tflops.units import format_count, format_shape, format_time

_MOST_HINTS = 3
_NAME_WIDTH = 56


def describe_inputs(inputs: Sequence[Input]) -> str:
    named = len(inputs) > 1
    shown = [
        f"{shortened(each.name, 40) + '=' if named else ''}{format_shape(each.shape)} {each.dtype}"
        for each in inputs[:4]
    ]
    more = f" and {len(inputs) - 4} more" if len(inputs) > 4 else ""
    return f"{'inputs' if named else 'input'} {', '.join(shown)}{more}" if inputs else "no input"


def heading(report: Counted) -> Paragraph:
    signature = f"   signature {report.signature}" if len(report.signatures) > 1 else ""
    return (Line(f"{report.model}{signature}   {describe_inputs(report.inputs)}", "strong"),)


def entry_phrase(entry: EntryPoint) -> str:
    return phrase(FIGURES["flops"], Reading(entry.flops, entry.certainty), mflops)


def total_line(report: Report, style: Style) -> Line:
    totals, macs = report.totals, format_count(report.totals.macs)
    derivation = {
        Convention.MACS: f"2 x {macs} MACs",
        Convention.BIAS: f"2 x {macs} MACs + bias additions",
        Convention.ALL: f"2 x {macs} MACs + {format_count(totals.other_ops)} other operations",
        Convention.CONVERTER: f"as the converter logs it; {macs} MACs",
    }[report.convention]
    text = f"Total: {total_phrase(report, 'flops', mflops)}"
    if totals.complete or totals.flops:
        exactly = f"; {totals.flops} FLOPs, {totals.macs} MACs" if style.exact else ""
        text += f" ({derivation}{exactly})"
    return Line(text, "strong") if totals.complete else Line(f"{text}   INCOMPLETE", "warning")


def totals(report: Report, style: Style) -> Paragraph:
    figures = report.totals
    lines = [total_line(report, style)]
    if report.convention is Convention.MACS and figures.other_ops:
        others = total_phrase(report, "other_ops")
        lines.append(
            Line(f"Not in the total: {others} other operations (--convention all adds them)")
        )
    if (rate := report.settings.rate) is not None:
        work = total_phrase(report, "flops_per_second", lambda n: format_count(n, "FLOP/s"))
        macs = total_phrase(
            report, "macs", lambda n: format_count(report.settings.per_second(n) or 0, "MAC/s")
        )
        lines.append(Line(f"At {rate:g} inferences a second: {work}, {macs}"))
    if profile := report.profile:
        lines.append(Line(f"Time: {format_time(profile.total, profile.unit)}", "strong"))
    sizes = [f"{title} {text}" for title, text in headlines(report, Shown.UNDER_THE_TABLE).items()]
    subject = f"Used{where}: " if (where := of_signature(report)) else ""
    return (*lines, Line(subject + "   ".join(sizes)))


def traffic(report: Report) -> Paragraph:
    ratio = total_intensity(report)
    moved = f"Moved {total_phrase(report, 'moved_bytes')}"
    return (Line(moved if ratio in ("", "?") else f"{moved}   FLOPs per byte {ratio}"),)


def peak_reason(report: Report) -> Paragraph:
    reason = None if _is_compiled(report.notes) else report.memory.peak_reason
    return (Line(f"Peak activations are unknown: {reason}"),) if reason else ()


def memory(report: Report) -> Paragraph:
    found, arena = report.memory, report.totals.arena_head_bytes
    lines = [line.text for line in peak_reason(report)]
    if found.peak_op is not None:
        row, count = report.ops[found.peak_op], plural(len(found.peak_tensors), "tensor")
        name = f" ({name})" if (name := layer_name(row)) else ""
        lines.append(f"Peak at {label_of(row)}{name}, with {count} alive")
    if arena is None and not (report.micro.target or _is_compiled(report.notes)):
        lines.append(f"TFLite Micro arena head is unknown: {found.arena_reason}")
    elif arena is not None and not report.micro.target:
        scope = "reference kernels, without the persistent tail; --target gives the whole arena"
        lines.append(f"TFLite Micro arena head {arena:,} bytes ({scope})")
    if counts := Counter(block.type for block in report.blocks):
        lines.append("Normalization: " + ", ".join(f"{n} x {kind}" for kind, n in counts.items()))
    return tuple(map(Line, lines))


def _is_compiled(listed: Sequence[Note]) -> bool:
    """Whether a note says that it is compiled, which explains every unknown figure."""
    return any(note.code == Cause.COMPILED_OPERATOR for note in listed)


def peak_tensors(report: Report, most: int) -> Table:
    return tensor_table("Tensors at the peak", report.memory.peak_tensors, most)


def tensor_table(title: str, tensors: Sequence[LiveTensor], most: int | None = None) -> Table:
    shown, rest = tensors[:most], tensors[len(tensors[:most]) :]
    names = told_apart([each.name.partition(";")[0] for each in shown], _NAME_WIDTH)
    rows = [
        (name, f"{format_shape(t.shape)} {t.dtype}", t.bytes)
        for name, t in zip(names, shown, strict=True)
    ]
    if rest:
        rows.append((plural(len(rest), "other"), "", sum(each.bytes for each in rest)))
    columns = [
        Column(title, [name for name, _, _ in rows], numeric=False),
        Column("Shape", [shape for _, shape, _ in rows], numeric=False),
        Column("Bytes", [f"{size:,}" for _, _, size in rows]),
    ]
    return columns if rows else []


def other_signatures(report: Report) -> Paragraph:
    def line(entry: EntryPoint) -> Line:
        parts = [f"  {entry.name}: {entry_phrase(entry)}"]
        if not entry.complete:
            parts.append("INCOMPLETE")
        if entry.name == report.signature:
            parts.append("(shown)")
        return Line("   ".join(parts))

    if len(report.signatures) < 2:
        return ()
    shared = f"{format_count(report.model_params)} parameters in all, with shared ones counted once"
    shared = shared if has_exact_model_params(report) else f"at least {shared}"
    return (Line(f"Signatures ({shared}); --signature picks one:"), *map(line, report.signatures))


def notes(listed: Sequence[Note], style: Style) -> Paragraph:
    return tuple(_note_lines(listed, None if style.exact else _MOST_HINTS))


def _note_lines(listed: Sequence[Note], most_hints: int | None) -> Iterator[Line]:
    hints = [note for note in listed if note.code == "foldable"]
    said = ("foldable", Cause.HIDDEN_WEIGHTS) if _is_compiled(listed) else ("foldable",)
    for note in listed:
        if note.incomplete:
            yield Line(f"Incomplete: {note.message}", "warning")
        elif note.code not in said:
            yield Line(f"Note: {note.message}")
    yield from (Line(f"Hint: {note.message}") for note in hints[:most_hints])
    if most_hints and len(hints) > most_hints:
        yield Line(
            f"Hint: the JSON, Markdown and HTML reports list {len(hints) - most_hints:,} more."
        )
