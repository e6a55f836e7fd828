"""Find what a count assumed, what it lacks, and what to do about it."""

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
from tflops.measure.measures import Measures
from tflops.reading.ethos_u import ETHOS_U
from tflops.results.certainty import Cause
from tflops.results.notes import NOTES, Note, note
from tflops.results.report import Hint
from tflops.results.row import Row, label_of

_MOST_PER_CAUSE, _MOST_OPERATORS = 5, 12
_WORDED_ELSEWHERE = (Cause.OPEN_INPUT, Cause.ESTIMATED)


def notes_on(measures: Measures) -> list[Note]:
    """All notes on one signature, with the reasons for an incomplete count first."""
    notes = [
        *_on_doubts(measures.counted),
        *_on_devices(measures),
        *_on_sizes(measures),
        *_on_weights(measures),
        *_on_the_total(measures),
    ]
    return sorted(notes, key=lambda each: not each.incomplete)


def first_doubt(count: Count) -> str | None:
    """The cause to fix first, if the count is incomplete."""
    if count.complete:
        return None
    return next(each.message for each in _on_doubts(count) if each.incomplete)


def _on_doubts(count: Count) -> Iterator[Note]:
    yield from _on_open_inputs(count)
    causes = count.causes.difference(_WORDED_ELSEWHERE)
    if Cause.OPEN_INPUT in count.causes:  # it explains the sizes that are not known
        causes.discard(Cause.UNKNOWN_SHAPE)
    for cause in Cause:
        if cause in causes and cause in NOTES:
            yield from _on_one_cause([doubt for doubt in count.doubts if doubt.cause is cause])


def _on_one_cause(doubts: Sequence[Doubt]) -> list[Note]:
    *notes, last = (
        note(cause, subject=subject, detail=detail, assume=_flag("--assume", f"{subject}=MACS"))
        for cause, subject, detail in doubts[:_MOST_PER_CAUSE]
    )
    if (more := len(doubts) - _MOST_PER_CAUSE) > 0:
        last = replace(last, message=f"{last.message} The same holds for {more:,} more.")
    return [*notes, last]


def _flag(name: str, value: str) -> str:
    plain = re.fullmatch(r"[\w@%+=:,./?-]+", value)
    return f"{name} {value}" if plain else f'{name} "{value}"'


def _on_open_inputs(count: Count) -> Iterator[Note]:
    why = next((d.detail for d in count.doubts if d.cause is Cause.ACROSS_BATCH), None)
    for each in count.inputs:
        if not is_known(each.shape):
            shape = "SHAPE" if each.shape == UNRANKED else format_shape(each.shape)
            problem, which = f"Input {each.name!r} has an open size", "each ?"
            if why:
                problem = f"The open leading axis of input {each.name!r} is no batch: {why}"
                which = "the ?, or --batch N"
            flag = _flag("--input-shape", f"{each.name}={shape}")
            yield note("open-input", problem=problem, flag=flag, which=which)


def on_a_needed_npu(measures: Measures) -> Iterator[Note]:
    """A target that names only a core does not say whether the chip has the model's NPU."""
    if ETHOS_U in measures.analysis.stored.op_types:
        micro = measures.micro
        if micro.target and micro.runs is not False:
            yield note("needs-npu", npu=(micro.npu or ETHOS_U).title())


def _on_devices(measures: Measures) -> Iterator[Note]:
    yield from on_a_needed_npu(measures)
    count = measures.counted
    if Cause.COMPILED_LAYERS in count.causes:
        graphs = {run.index: run.graph for run in count.run.with_callees()}.values()
        types = Counter(op.type for graph in graphs for op in graph.ops if not op.options.program)
        if listed := [f"{number:,} {name}" for name, number in types.most_common()]:
            yield note("cpu-fallback", operators=some_of(listed, _MOST_OPERATORS))
    if places := measures.precision.float_work:
        yield note("mixed-precision", operators=some_of(places, _MOST_OPERATORS))
    if measures.micro.arena_bytes and measures.stale_tensors:
        yield note("arena-at-stored-size")


def _on_sizes(measures: Measures) -> Iterator[Note]:
    inputs, language = measures.counted.inputs, measures.analysis.language
    if puzzle := language and language.decoders.puzzles.get(measures.counted.signature):
        yield note("unknown-decoder", puzzle=puzzle)
    if batched := [each for each in inputs if each.is_presumed_batch]:
        may_be_a_length = all(len(each.shape) == 1 for each in batched)
        advice = "if it is a length, give --input-shape" if may_be_a_length else "--batch N sets it"
        yield note("open-batch", advice=advice)
    if measures.stale_tensors:
        whose = "given" if any(each.resized for each in inputs) else "model's own"
        yield note("stale-shapes", whose=whose, tensors=plural(measures.stale_tensors, "tensor"))


def _on_weights(measures: Measures) -> Iterator[Note]:
    model = measures.analysis.stored
    if model.is_linked:
        yield note("linked-model")
    rows = measures.layout.rows if measures.analysis.settings.zeros else ()
    if unread := [label_of(row) for row in rows if row.macs and row.nonzero_macs is None]:
        yield note("unread-weights", operators=some_of(unread))
    if measures.is_compiled:
        yield note("hidden-weights")
        return  # their scratch tensors look like weights with no data
    if size := sum(each.size for each in measures.parameters.masks.values() if each.is_proved):
        yield note("attention-mask", size=format_bytes(size))
    reached = sorted({run.index for run in measures.counted.run.with_callees()})
    graphs = [model.subgraphs[i] for i in reached]
    short = [each for graph in graphs for each in graph.tensors if _is_short(each)]
    if short and not model.is_compressed:
        name = short[0].name[:80]
        yield note("short-weights", constants=plural(len(short), "constant"), name=name)
    stripped = [graph.tensors[i] for graph in graphs for i in graph.stripped]
    if count := sum(0 not in tensor.shape for tensor in stripped):
        yield note("missing-weights", constants=plural(count, "constant"))


def _is_short(tensor: Tensor) -> bool:
    if not (stored := tensor.constant) or stored.is_sparse:
        return False
    return stored.size < (byte_size(tensor.shape, tensor.dtype) or 0)


def _on_the_total(measures: Measures) -> Iterator[Note]:
    counted, settings = measures.counted, measures.analysis.settings
    flops, others = measures.flops(), counted.run.cost.other_ops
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
    if settings.convention is Convention.CONVERTER and len(measures.analysis.stored.subgraphs) > 1:
        yield note("converter-subgraphs")


def note_on_hint(hint: Hint, rows: Sequence[Row]) -> Note:
    folded, layer = " and ".join(label_of(rows[i]) for i in hint.ops), label_of(rows[hint.layer])
    savings = f"{plural(hint.saved_ops, 'operation')} and {plural(hint.saved_params, 'parameter')}"
    return note("foldable", operators=folded, layer=layer, savings=savings)
