"""Put into words what a count assumed, what it lacks, and what to do about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tflops.analysis.count import Count, stale_tensors
from tflops.analysis.inputs import SizedInput
from tflops.analysis.measures import Measures
from tflops.analysis.rescale import ADVICE
from tflops.analysis.walk.trace import Doubt, Run
from tflops.cost import Convention, Kind
from tflops.graph import UNRANKED, Model, Tensor, byte_size, is_known
from tflops.results.certainty import INCOMPLETE, Cause, Certainty
from tflops.results.report import Hint, Note
from tflops.results.row import Row, label_of
from tflops.settings import Settings
from tflops.text import plural, some_of
from tflops.units import format_bytes, format_count, format_shape

_MOST_PER_CAUSE = 5
_MESSAGES = {
    Cause.NO_OPERATORS: (
        "The file holds weights and no operators. Count the model that uses these weights."
    ),
    Cause.UNKNOWN_OPERATOR: "{subject} is not counted: {detail}. Give its cost with {assume}.",
    Cause.COMPILED_OPERATOR: (
        "{subject} is {detail}, so its work, weights and tensors are hidden. "
        "Count the model from before compilation, or give {assume}."
    ),
    Cause.UNKNOWN_SHAPE: (
        "{subject} is not counted, because its size depends on the data or on an operator "
        "that tflops cannot see into. Give its cost with {assume}."
    ),
    Cause.BAD_OPERANDS: (
        "{subject} is not counted, because {detail}. "
        "Check the model and its --input-shape, or give {assume}."
    ),
    Cause.UNKNOWN_LOOP: (
        "{subject} counts as one iteration, because {detail}. Give --loop-iterations N."
    ),
    Cause.LONG_LOOP: (
        "{subject} is counted for only {detail}: they differ from each other, and are too many "
        "to follow one by one. Raise the limit with --max-visits N, such as --max-visits 2M."
    ),
    Cause.PINNED_SIZE: "{subject} {detail}, so this is no working inference. " + f"{ADVICE}.",
    Cause.PINNED_OUTPUTS: (
        "{subject} {detail}. The MACs are those of the network at this size, but the outputs are "
        f"not. {ADVICE}."
    ),
    Cause.STORED_SHAPE: "{subject} has the output shape that the file states, though {detail}.",
    Cause.COSTLIEST_BRANCH: "{subject} depends on the data, and is {detail}.",
    Cause.COMPILED_LAYERS: (
        "The layers on the {detail} are counted as Vela compiled them. Its rewrites can differ "
        "from the source model, so count that one too for a comparison."
    ),
    Cause.ASSUMED_LOOP: "{subject} is assumed to run {detail}.",
    Cause.ASSUMED_OPERATOR: "Each uncounted {subject} is assumed to cost {detail} MACs.",
}
_LINKED = Note(
    "linked-model",
    "A firmware image does not say where its model ends, so the file size is a lower bound.",
)
_CODES = {Cause.PINNED_OUTPUTS: Cause.PINNED_SIZE.value}


def notes_on(measures: Measures) -> list[Note]:
    """All notes on one signature, with the reasons for an incomplete count first."""
    count, model, settings = measures.counted, measures.analysis.stored, measures.analysis.settings
    notes = [
        *notes_on_doubts(count),
        *_on_fallbacks(count),
        *_on_arena(measures),
        *_on_decoders(measures),
        *_on_batch(count.inputs),
        *_on_stored_shapes(count.inputs, count.run),
        *_on_weights(model, measures),
        *_on_zeros(measures),
        *[_LINKED] * model.is_linked,
        *_on_other_ops(measures, settings.convention),
        *_on_settings(model, count.run, settings),
    ]
    return sorted(notes, key=lambda note: not note.incomplete)


def notes_on_doubts(count: Count) -> list[Note]:
    open_inputs = list(_on_open_inputs(count))
    # An open input is the cause to fix first, and explains the sizes that are not known.
    doubts = [d for d in count.doubts if not (open_inputs and d.cause is Cause.UNKNOWN_SHAPE)]
    return [*open_inputs, *_on_doubts(doubts)]


def first_doubt(count: Count) -> str | None:
    """The cause to fix first, if the count is incomplete."""
    if count.complete:
        return None
    return next(note.message for note in notes_on_doubts(count) if note.incomplete)


def _flag(name: str, value: str) -> str:
    plain = re.fullmatch(r"[\w@%+=:,./?-]+", value)
    return f"{name} {value}" if plain else f'{name} "{value}"'


def _on_open_inputs(count: Count) -> Iterator[Note]:
    why = next((d.detail for d in count.doubts if d.cause is Cause.ACROSS_BATCH), None)
    for each in count.inputs:
        if not is_known(each.shape):
            shape = "SHAPE" if each.shape == UNRANKED else format_shape(each.shape)
            flag = _flag("--input-shape", f"{each.name}={shape}")
            message = f"Input {each.name!r} has an open size. Add {flag}, with a size for each ?."
            if why:
                message = (
                    f"The open leading axis of input {each.name!r} is no batch: {why}. "
                    f"Add {flag}, with a size for the ?, or --batch N."
                )
            yield Note(Cause.OPEN_INPUT.value, message, incomplete=True)


def _on_fallbacks(count: Count) -> Iterator[Note]:
    if Cause.COMPILED_LAYERS in count.causes:
        graphs = {run.index: run.graph for run in count.run.with_callees()}.values()
        types = Counter(op.type for graph in graphs for op in graph.ops if not op.options.program)
        if types:
            listed = some_of([f"{number:,} {name}" for name, number in types.most_common()], 12)
            yield Note(
                "cpu-fallback", f"These operators run on the CPU, and not on the NPU: {listed}."
            )


def _on_arena(measures: Measures) -> Iterator[Note]:
    if measures.micro.arena_bytes and Cause.OPEN_INPUT in measures.counted.causes:
        yield Note(
            "arena-at-stored-size",
            "TFLite Micro cannot resize an input, so the arena is for a size of 1 on each open "
            "axis. Convert the model at the size that you need.",
        )
    elif measures.micro.arena_bytes and stale_tensors(measures.counted.run):
        yield Note(
            "arena-at-stored-size",
            "Some tensors have other sizes as it runs than the file stores. TFLite Micro goes by "
            "the stored ones, so it allocates this arena, but may then halt or compute garbage.",
        )


def _on_decoders(measures: Measures) -> Iterator[Note]:
    if puzzle := measures.analysis.decoders.puzzles.get(measures.counted.signature):
        yield Note(
            "unknown-decoder",
            f"This looks like a language model, but {puzzle}, so there is no cost per token.",
        )


def _on_batch(inputs: Sequence[SizedInput]) -> Iterator[Note]:
    if batched := [each for each in inputs if each.is_presumed_batch]:
        advice = "--batch N sets it"
        if all(len(each.shape) == 1 for each in batched):
            advice = "if it is a length, give --input-shape"
        yield Note("open-batch", f"The open batch axis counts as 1; {advice}.")


def _on_doubts(doubts: Sequence[Doubt]) -> Iterator[Note]:
    for cause, template in _MESSAGES.items():
        alike = [doubt for doubt in doubts if doubt.cause is cause]
        messages = [
            template.format(
                subject=subject, detail=detail, assume=_flag("--assume", f"{subject}=MACS")
            )
            for _, subject, detail in alike[:_MOST_PER_CAUSE]
        ]
        if len(alike) > _MOST_PER_CAUSE:
            messages[-1] += f" The same holds for {len(alike) - _MOST_PER_CAUSE:,} more."
        yield from (
            Note(_CODES.get(cause, cause.value), message, cause in INCOMPLETE)
            for message in messages
        )


def _on_stored_shapes(inputs: Sequence[SizedInput], entry: Run) -> Iterator[Note]:
    if differing := stale_tensors(entry):
        size = "given" if any(each.resized for each in inputs) else "model's own"
        yield Note(
            "stale-shapes",
            f"At the {size} input size, the stored shapes of {plural(differing, 'tensor')} "
            "do not hold. The count uses inferred shapes.",
        )


def _on_weights(model: Model, measures: Measures) -> Iterator[Note]:
    graphs = [
        model.subgraphs[i]
        for i in sorted({run.index for run in measures.counted.run.with_callees()})
    ]
    if Kind.COMPILED in measures.parameters.kinds:
        yield Note(
            Cause.HIDDEN_WEIGHTS.value, "The parameters inside compiled operators are not counted."
        )
        return  # their scratch tensors look like weights with no data
    if size := sum(measures.parameters.masks.values()):
        yield Note(
            "attention-mask",
            f"A constant attention mask takes {format_bytes(size)} of the file, and is not counted "
            "as parameters. An export that takes the mask as an input saves those bytes.",
        )
    short = [
        each for graph in graphs for each in graph.tensors if each.constant and _is_short(each)
    ]
    if short and not model.is_compressed:
        yield Note(
            "short-weights",
            f"The file holds too few bytes for {plural(len(short), 'constant')}, such as "
            f"{short[0].name[:80]!r}, so a runtime will refuse it. The count goes by the shapes.",
        )
    stripped = [graph.tensors[i] for graph in graphs for i in graph.stripped]
    if count := sum(0 not in tensor.shape for tensor in stripped):
        yield Note(
            "missing-weights",
            f"The file holds no data for {plural(count, 'constant')}. "
            "They count as parameters, but add no weight bytes.",
        )


def _is_short(tensor: Tensor) -> bool:
    stored = tensor.constant
    return bool(
        stored
        and not stored.is_sparse
        and stored.size < (byte_size(tensor.shape, tensor.dtype) or 0)
    )


def _on_zeros(measures: Measures) -> Iterator[Note]:
    rows = measures.layout.rows if measures.analysis.settings.zeros else ()
    if unread := [label_of(row) for row in rows if row.macs and row.nonzero_macs is None]:
        yield Note(
            "unread-weights",
            f"The nonzero MACs leave out {some_of(unread)}, whose weights are not plain stored "
            "tensors of this file.",
        )


def _on_other_ops(measures: Measures, convention: Convention) -> Iterator[Note]:
    counted = measures.counted
    flops, other_ops = convention.flops(counted.run.cost), counted.run.cost.other_ops
    if counted.complete and measures.figure("flops").certainty is not Certainty.EXACT:
        yield Note(
            Cause.ESTIMATED.value,
            "The total is not exact, because some work with no MACs depends on the data. "
            "The default convention leaves that work out.",
        )
    if convention is not Convention.ALL and other_ops > flops and (counted.complete or flops):
        yield Note(
            "mostly-other-ops",
            f"Other operations ({format_count(other_ops)}) outnumber the FLOPs "
            f"({format_count(flops)}), so the total misses most of the work. "
            "--convention all includes them.",
        )


def _on_settings(model: Model, run: Run, settings: Settings) -> Iterator[Note]:
    used = {doubt.subject for doubt in run.doubts if doubt.cause is Cause.ASSUMED_OPERATOR}
    for name, _ in settings.assume:
        if name not in used:
            yield Note("unused-assumption", f"The assumption for {name} applies to no operator.")
    if settings.convention is Convention.CONVERTER and len(model.subgraphs) > 1:
        yield Note(
            "converter-subgraphs",
            "The converter's log line adds up each subgraph once. This total counts what runs.",
        )


def note_on_hint(hint: Hint, rows: Sequence[Row]) -> Note:
    folded, layer = " and ".join(label_of(rows[i]) for i in hint.ops), label_of(rows[hint.layer])
    savings = f"{plural(hint.saved_ops, 'operation')} and {plural(hint.saved_params, 'parameter')}"
    return Note("foldable", f"{folded} could fold into {layer}, to save {savings}.")
