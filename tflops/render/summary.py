"""The lines around a report's table: what was counted, the totals, and the notes."""

from collections import Counter
from collections.abc import Collection, Sequence

from tflops.base.cost import Convention
from tflops.base.graph import Shape
from tflops.base.text import plural, some_of
from tflops.base.units import format_count, format_shape, format_time
from tflops.render.columns import headlines, intensity, mflops, ram_label, total_phrase
from tflops.render.language import of_signature, shows_every_signature
from tflops.render.layout import Column, Line, Paragraph, Style, Table, shortened
from tflops.render.names import distinct_short_names, operator_and_layer
from tflops.results.figures import Shown
from tflops.results.notes import Level, Note
from tflops.results.report import EntryPoint, Input, LiveTensor, Report

_MIN_CACHES_TO_SUMMARIZE = 4
_MOST_HINTS = 3
_NAME_WIDTH = 56
_WORTH_A_LINE = 0.25  # other operations, as a share of the FLOPs
_PREFIXES = {Level.INCOMPLETE: "Incomplete", Level.HINT: "Hint"}


def cache_shapes(inputs: Sequence[Input]) -> set[Shape | None]:
    """Return the shapes of a language model's cache tensors, if it has enough to sum them up."""
    caches = [each for each in inputs if "cache" in each.name.lower()]
    return {each.shape for each in caches} if len(caches) >= _MIN_CACHES_TO_SUMMARIZE else set()


def describe_tensors(
    tensors: Sequence[Input], role: str = "input", caches: Collection[Shape | None] = ()
) -> str:
    """List tensors by shape and type. Inputs also have their names, which --input-shape takes."""
    is_named = role == "input" and len(tensors) > 1
    most = 4 if role == "input" else 3
    caches = caches or cache_shapes(tensors)
    others = [each for each in tensors if each.shape not in caches]
    shown = [
        f"{shortened(e.name, 40) + '=' if is_named else ''}{format_shape(e.shape)} {e.dtype}"
        for e in others
    ]
    if count := len(tensors) - len(others):
        listed = f"{some_of(shown, most)} and " if shown else ""
        return f"{role}s {listed}{plural(count, 'cache tensor')}"
    if not shown:
        return f"no {role}"
    title = role if len(shown) == 1 else f"{role}s"
    return f"{title} {some_of(shown, most)}"


def facts(report: Report) -> list[str]:
    """Say what was counted: the signature, the precision, the inputs and the outputs."""
    found = [
        f"signature {report.signature}" if len(report.signatures) > 1 else "",
        report.precision,
        describe_tensors(report.inputs),
        describe_tensors(report.outputs, "output", cache_shapes(report.inputs))
        if report.outputs
        else "",
    ]
    return [each for each in found if each]


def heading(report: Report) -> Line:
    return Line("   ".join([report.model, *facts(report)]), "strong")


def heading_lines(report: Report) -> Paragraph:
    """Return the heading. A language model's inputs and outputs get a line each."""
    if not cache_shapes(report.inputs):
        return (heading(report),)
    *first, inputs, outputs = facts(report) if report.outputs else [*facts(report), ""]
    lines = ["   ".join([report.model, *first]), inputs, outputs]
    return tuple(Line(text, "strong") for text in lines if text)


def total_line(report: Report, style: Style) -> Line:
    flops, macs, others = (report.figure(name).counted for name in ("flops", "macs", "other_ops"))
    products = format_count(macs)
    derivation = {
        Convention.MACS: f"2 x {products} MACs",
        Convention.BIAS: f"2 x {products} MACs + bias additions",
        Convention.ALL: f"2 x {products} MACs + {format_count(others)} other operations",
        Convention.CONVERTER: f"as the converter logs it; {products} MACs",
    }[report.convention]
    text = f"Total: {total_phrase(report, 'flops', mflops)}"
    if report.complete or flops:
        exactly = f"; {flops} FLOPs, {macs} MACs" if style.exact else ""
        text += f" ({derivation}{exactly})"
    return Line(text, "strong") if report.complete else Line(f"{text}   INCOMPLETE", "warning")


def work(report: Report, style: Style) -> Paragraph:
    lines = [total_line(report, style)]
    others = report.figure("other_ops").counted
    matters = style.shows_all or others >= _WORTH_A_LINE * report.figure("flops").counted
    if report.convention is Convention.MACS and others and matters:
        count = total_phrase(report, "other_ops")
        lines.append(
            Line(f"Not in the total: {count} other operations (--convention all adds them)")
        )
    if (rate := report.settings.rate) is not None:
        flops = total_phrase(report, "flops_per_second", lambda n: format_count(n, "FLOP/s"))
        macs = total_phrase(
            report, "macs", lambda n: format_count(report.settings.per_second(n), "MAC/s")
        )
        lines.append(Line(f"At {rate:g} inferences a second: {flops}, {macs}"))
    if profile := report.profile:
        lines.append(Line(f"Time: {format_time(profile.total, profile.unit)}", "strong"))
    return tuple(lines)


def sizes(report: Report, style: Style) -> Paragraph:
    shown = Shown.UNDER_THE_TABLE | (Shown.WITH_WIDE if style.shows_all else Shown.NOWHERE)
    figures = {title: f"{title} {text}" for title, text in headlines(report, shown).items()}
    where = of_signature(report)
    ram = figures.pop(ram_label(report), None) if where else None
    if not where:
        return (Line("   ".join(figures.values())),)
    names = ("params", "weight_bytes")
    if all(total_phrase(report, e) == total_phrase(report.whole_model, e) for e in names):
        del figures["Parameters"], figures["Weights"]  # those of the whole model stand at the top
    used = [Line(f"Used{where}: {'   '.join(figures.values())}")] if figures else []
    return (*used, Line(f"With every signature: {ram}")) if ram else tuple(used)


def traffic(report: Report) -> Paragraph:
    ratio = intensity(report.flops, report.moved_bytes)
    moved = f"Moved {total_phrase(report, 'moved_bytes')}"
    return (Line(moved if ratio in ("", "?") else f"{moved}   FLOPs per byte {ratio}"),)


def memory(report: Report, *, explains: bool = False) -> Paragraph:
    """Describe the peak and the arena head. With `explains`, say why the head is unknown."""
    found = report.memory
    head = report.arena_head_bytes
    lines = []
    if found.peak_reason and not report.hides_weights:  # a note explains hidden weights
        lines.append(f"Peak activations are unknown: {found.peak_reason}")
    if found.peak_op is not None:
        row = report.ops[found.peak_op]
        count = plural(len(found.peak_tensors), "tensor")
        lines.append(f"Peak at {operator_and_layer(row)}, with {count} alive")
    if head is None and not (report.micro.target or report.hides_weights or report.language_model):
        reason = found.arena_reason or report.figure("arena_head_bytes").reason
        why = f": {reason}" if explains and reason else "; --target says why"
        lines.append(f"TFLite Micro arena head is unknown{why}")
    elif head is not None and not report.micro.target:
        scope = "reference kernels, without the persistent tail; --target gives the whole arena"
        lines.append(f"TFLite Micro arena head {head:,} bytes ({scope})")
    if counts := Counter(block.type for block in report.blocks):
        lines.append("Normalization: " + ", ".join(f"{n} x {kind}" for kind, n in counts.items()))
    return tuple(map(Line, lines))


def peak_tensors(report: Report, most: int) -> Table:
    return tensor_table("Tensors at the peak", report.memory.peak_tensors, most)


def tensor_table(title: str, tensors: Sequence[LiveTensor], most: int | None = None) -> Table:
    shown = tensors[:most]
    rest = tensors[len(shown) :]
    names = distinct_short_names([each.name.partition(";")[0] for each in shown], _NAME_WIDTH)
    rows = [
        (name, f"{format_shape(t.shape)} {t.dtype}", t.bytes)
        for name, t in zip(names, shown, strict=True)
    ]
    if rest:
        rows.append((plural(len(rest), "other"), "", sum(each.bytes for each in rest)))
    whole = [*(each.name for each in shown), *(name for name, _, _ in rows[len(shown) :])]
    columns = [
        Column(title, [name for name, _, _ in rows], numeric=False, whole=whole),
        Column("Shape", [shape for _, shape, _ in rows], numeric=False),
        Column("Bytes", [f"{size:,}" for _, _, size in rows]),
    ]
    return columns if rows else []


def other_signatures(report: Report) -> Paragraph:
    def line(entry: EntryPoint) -> Line:
        parts = [f"  {entry.name}: {total_phrase(entry, 'flops', mflops)}"]
        if not entry.complete:
            parts.append("INCOMPLETE")
        if entry.name == report.signature:
            parts.append("(shown)")
        return Line("   ".join(parts))

    if len(report.signatures) < 2:
        return ()
    if shows_every_signature(report):
        return (Line("--signature picks another signature."),)
    count = total_phrase(report.whole_model, "params")
    shared = f"{count} parameters in all, with shared ones counted once"
    return (Line(f"Signatures ({shared}); --signature picks one:"), *map(line, report.signatures))


def notes(listed: Sequence[Note], style: Style) -> Paragraph:
    shown = [each for each in listed if style.shows_all or each.level is not Level.DETAIL]
    hints = [each for each in shown if each.level is Level.HINT]
    hidden = [] if style.shows_all else hints[_MOST_HINTS:]
    others = [each for each in shown if each.level is not Level.HINT]
    lines = list(map(_note_line, others + hints[: len(hints) - len(hidden)]))
    return (*lines, Line(f"Hint: --wide lists {len(hidden):,} more.")) if hidden else tuple(lines)


def _note_line(note: Note) -> Line:
    text = f"{_PREFIXES.get(note.level, 'Note')}: {note.message}"
    return Line(text, "warning" if note.incomplete else "plain")
