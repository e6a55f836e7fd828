"""Write the notes of a report: what its count assumed, what it lacks, and what to do about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tflops.base.cost import Convention
from tflops.base.graph import UNRANKED, Tensor, byte_size, is_known
from tflops.base.text import plural, some_of
from tflops.base.units import format_bytes, format_count, format_shape
from tflops.count.signature import Count
from tflops.count.walk.trace import Doubt
from tflops.measure.figures import SignatureFigures
from tflops.reading.ethos_u import ETHOS_U
from tflops.results.certainty import Cause
from tflops.results.notes import NOTES, Note, note
from tflops.results.report import Hint
from tflops.results.row import Row, label_of

_MOST_PER_CAUSE = 5
_MOST_OPERATORS = 12
_CAUSES_WITH_THEIR_OWN_NOTES = (Cause.OPEN_INPUT, Cause.ESTIMATED)


def notes_on(figures: SignatureFigures) -> list[Note]:
    """Return all notes on one signature, with the reasons for an incomplete count first."""
    notes = [
        *_on_doubts(figures.count),
        *_on_devices(figures),
        *_on_sizes(figures),
        *_on_weights(figures),
        *_on_the_total(figures),
    ]
    return sorted(notes, key=lambda each: not each.incomplete)


def first_doubt(count: Count) -> str | None:
    """Return the message about the cause to fix first, if the count is incomplete."""
    if count.complete:
        return None
    return next(each.message for each in _on_doubts(count) if each.incomplete)


def _on_doubts(count: Count) -> Iterator[Note]:
    yield from _on_open_inputs(count)
    causes = count.causes.difference(_CAUSES_WITH_THEIR_OWN_NOTES)
    if Cause.OPEN_INPUT in count.causes:  # it explains the sizes that are not known
        causes.discard(Cause.UNKNOWN_SHAPE)
    for cause in Cause:
        if cause in causes and cause in NOTES:
            yield from _on_one_cause([doubt for doubt in count.doubts if doubt.cause is cause])


def _on_one_cause(doubts: Sequence[Doubt]) -> list[Note]:
    """Return a note for each of the first few doubts. The last one counts the rest."""
    notes = []
    for cause, subject, detail in doubts[:_MOST_PER_CAUSE]:
        assume = _flag_to_paste("--assume", f"{subject}=MACS")
        notes.append(note(cause, subject=subject, detail=detail, assume=assume))
    if (more := len(doubts) - _MOST_PER_CAUSE) > 0:
        message = f"{notes[-1].message} The same holds for {more:,} more."
        notes[-1] = replace(notes[-1], message=message)
    return notes


def _flag_to_paste(name: str, value: str) -> str:
    """Return a flag with its value, in quotes if a shell would need them."""
    is_plain = re.fullmatch(r"[\w@%+=:,./?-]+", value)
    return f"{name} {value}" if is_plain else f'{name} "{value}"'


def _on_open_inputs(count: Count) -> Iterator[Note]:
    why = next((d.detail for d in count.doubts if d.cause is Cause.ACROSS_BATCH), None)
    for each in count.inputs:
        if not is_known(each.shape):
            shape = "SHAPE" if each.shape == UNRANKED else format_shape(each.shape)
            problem = f"Input {each.name!r} has an open size"
            which = "each ?"
            if why:
                problem = f"The open leading axis of input {each.name!r} is no batch: {why}"
                which = "the ?, or --batch N"
            flag = _flag_to_paste("--input-shape", f"{each.name}={shape}")
            yield note("open-input", problem=problem, flag=flag, which=which)


def notes_on_a_needed_npu(figures: SignatureFigures) -> Iterator[Note]:
    """Yield a note if the model needs an NPU, which a target that is only a core may lack."""
    if ETHOS_U in figures.counter.stored.op_types:
        micro = figures.micro
        if micro.target and micro.runs is not False:
            yield note("needs-npu", npu=(micro.npu or ETHOS_U).title())


def _on_devices(figures: SignatureFigures) -> Iterator[Note]:
    yield from notes_on_a_needed_npu(figures)
    count = figures.count
    if Cause.COMPILED_LAYERS in count.causes:
        graphs = {run.index: run.graph for run in count.run.with_callees()}.values()
        types = Counter(op.type for graph in graphs for op in graph.ops if not op.options.program)
        if listed := [f"{number:,} {name}" for name, number in types.most_common()]:
            yield note("cpu-fallback", operators=some_of(listed, _MOST_OPERATORS))
    if places := figures.precision.float_work:
        yield note("mixed-precision", operators=some_of(places, _MOST_OPERATORS))
    if figures.micro.arena_bytes and figures.count_stale_tensors:
        yield note("arena-at-stored-size")


def _on_sizes(figures: SignatureFigures) -> Iterator[Note]:
    inputs, language = figures.count.inputs, figures.counter.language
    if problem := language and language.decoders.unclear.get(figures.count.signature):
        yield note("unknown-decoder", problem=problem)
    if batched := [each for each in inputs if each.is_presumed_batch]:
        may_be_a_length = all(len(each.shape) == 1 for each in batched)
        advice = "if it is a length, give --input-shape" if may_be_a_length else "--batch N sets it"
        yield note("open-batch", advice=advice)
    if figures.count_stale_tensors:
        whose = "given" if any(each.resized for each in inputs) else "model's own"
        yield note(
            "stale-shapes", whose=whose, tensors=plural(figures.count_stale_tensors, "tensor")
        )


def _on_weights(figures: SignatureFigures) -> Iterator[Note]:
    model = figures.counter.stored
    if model.is_linked:
        yield note("linked-model")
    rows = figures.layout.rows if figures.counter.settings.zeros else ()
    if unread := [label_of(row) for row in rows if row.macs and row.nonzero_macs is None]:
        yield note("unread-weights", operators=some_of(unread))
    if figures.is_compiled:
        yield note("hidden-weights")
        return  # their scratch tensors look like weights with no data
    if size := sum(each.size for each in figures.parameters.masks.values() if each.is_proved):
        yield note("attention-mask", size=format_bytes(size))
    reached = sorted({run.index for run in figures.count.run.with_callees()})
    graphs = [model.subgraphs[i] for i in reached]
    short = [each for graph in graphs for each in graph.tensors if _has_too_few_bytes(each)]
    if short and not model.is_compressed:
        name = short[0].name[:80]
        yield note("short-weights", constants=plural(len(short), "constant"), name=name)
    stripped = [graph.tensors[i] for graph in graphs for i in graph.stripped]
    if count := sum(0 not in tensor.shape for tensor in stripped):
        yield note("missing-weights", constants=plural(count, "constant"))


def _has_too_few_bytes(tensor: Tensor) -> bool:
    if not (stored := tensor.constant) or stored.is_sparse:
        return False
    return stored.size < (byte_size(tensor.shape, tensor.dtype) or 0)


def _on_the_total(figures: SignatureFigures) -> Iterator[Note]:
    counted = figures.count
    settings = figures.counter.settings
    flops = figures.flops()
    others = counted.run.cost.other_ops
    if counted.complete and not flops.is_exact:
        yield note("estimated")
    is_counted = counted.complete or flops.counted
    if settings.convention is not Convention.ALL and others > flops.counted and is_counted:
        amounts = {"others": format_count(others), "flops": format_count(flops.counted)}
        yield note("mostly-other-ops", **amounts)
    used = {doubt.subject for doubt in counted.doubts if doubt.cause is Cause.ASSUMED_OPERATOR}
    for name, _ in settings.assume:
        if name not in used:
            yield note("unused-assumption", operator=name)
    if settings.convention is Convention.CONVERTER and len(figures.counter.stored.subgraphs) > 1:
        yield note("converter-subgraphs")


def note_on_hint(hint: Hint, rows: Sequence[Row]) -> Note:
    folded = " and ".join(label_of(rows[i]) for i in hint.ops)
    layer = label_of(rows[hint.layer])
    savings = f"{plural(hint.saved_ops, 'operation')} and {plural(hint.saved_params, 'parameter')}"
    return note("foldable", operators=folded, layer=layer, savings=savings)
