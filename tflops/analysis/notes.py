"""Put into words what a count assumed, what it lacks, and what to do about it."""

import re
from collections.abc import Iterator, Sequence
from math import isqrt

from tflops.analysis.inputs import Port
from tflops.analysis.trace import INCOMPLETE, Cause, Doubt, Run
from tflops.graph import UNRANKED, Model, is_known
from tflops.ops.rule import Status
from tflops.report import HIDDEN_WEIGHTS, Hint, Note, Row, label_of
from tflops.settings import Convention, Settings
from tflops.text import plural
from tflops.units import format_shape

_MOST_PER_CAUSE = 5
_MESSAGES = {
    Cause.UNKNOWN_OPERATOR: "{subject} is not counted: {detail}. Give its cost with {assume}.",
    Cause.COMPILED_OPERATOR: (
        "{subject} is {detail}, which hides its work. "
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
        "to follow one by one. Count at a smaller --input-shape."
    ),
    Cause.STORED_SHAPE: "{subject} has the output shape that the file states, though {detail}.",
    Cause.COSTLIEST_BRANCH: "{subject} depends on the data, and is {detail}.",
    Cause.ASSUMED_LOOP: "{subject} is assumed to run {detail}.",
    Cause.ASSUMED_OPERATOR: "Each uncounted {subject} is assumed to cost {detail} MACs.",
}


def notes_on(model: Model, ports: Sequence[Port], run: Run, settings: Settings) -> list[Note]:
    """The reasons for an incomplete count come first."""
    is_open = not all(is_known(port.shape) for port in ports)
    # An open input is the cause to fix first, and explains the sizes that are not known.
    doubts = [each for each in run.doubts if not (is_open and each.cause is Cause.UNKNOWN_SHAPE)]
    notes = [
        *_on_inputs(ports),
        *_on_doubts(doubts),
        *_on_stored_shapes(ports, run),
        *_on_weights(run),
        *_on_settings(model, run, settings),
    ]
    return sorted(notes, key=lambda note: not note.incomplete)


def _flag(name: str, value: str) -> str:
    plain = re.fullmatch(r"[\w@%+=:,./?-]+", value)
    return f"{name} {value}" if plain else f'{name} "{value}"'


def _on_inputs(ports: Sequence[Port]) -> Iterator[Note]:
    for port in ports:
        if not is_known(port.shape):
            shape = "SHAPE" if port.shape == UNRANKED else format_shape(port.shape)
            flag = _flag("--input-shape", f"{port.name}={shape}")
            message = f"Input {port.name!r} has an open size. Add {flag}, with a size for each ?."
            yield Note("open-input", message, incomplete=True)
    batched = [port for port in ports if port.has_open_batch and not port.given]
    if batched:
        advice = "--batch N sets it"
        if all(len(port.shape) == 1 for port in batched):
            advice = "if it is a length, give --input-shape"
        yield Note("open-batch", f"The open batch axis counts as 1; {advice}.")
    for port in ports:
        is_cache = not port.given and re.search("kv_cache|mask", port.name)
        if is_cache and (primes := [size for size in port.shape if _is_large_prime(size)]):
            yield Note(
                "placeholder-size",
                f"Input {port.name!r} has a size of {primes[0]}. If that is a placeholder which "
                "LiteRT replaces at load time, the count holds for the placeholder only.",
            )
            break


def _is_large_prime(size: int) -> bool:
    return size > 100 and all(size % divisor for divisor in range(2, isqrt(size) + 1))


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
        yield from (Note(cause.value, message, cause in INCOMPLETE) for message in messages)


def _on_stored_shapes(ports: Sequence[Port], entry: Run) -> Iterator[Note]:
    differing = {
        (run.index, i)
        for run in entry.with_callees()
        for i, (tensor, operand) in enumerate(zip(run.graph.tensors, run.operands, strict=True))
        if tensor.shape != operand.shape
        and is_known(operand.shape)
        and tensor.signature is not None
        and tensor.dtype not in ("variant", "resource")
    }
    if differing:
        size = "given" if any(port.resized for port in ports) else "model's own"
        yield Note(
            "stale-shapes",
            f"At the {size} input size, the stored shapes of {plural(len(differing), 'tensor')} "
            "do not hold. The count uses inferred shapes.",
        )


def _on_weights(entry: Run) -> Iterator[Note]:
    graphs = {run.index: run.graph for run in entry.with_callees()}.values()
    if entry.is_compiled:
        yield Note(HIDDEN_WEIGHTS, "The parameters inside compiled operators are not counted.")
        return  # their scratch tensors look like weights with no data
    stripped = [graph.tensors[i] for graph in graphs for i in graph.stripped]
    if count := sum(0 not in tensor.shape for tensor in stripped):
        yield Note(
            "missing-weights",
            f"The file holds no data for {plural(count, 'constant')}. "
            "They count as parameters, but add no weight bytes.",
        )


def _on_settings(model: Model, run: Run, settings: Settings) -> Iterator[Note]:
    used = {doubt.subject for doubt in run.doubts if doubt.cause is Cause.ASSUMED_OPERATOR}
    for name, _ in settings.assume:
        if name not in used:
            yield Note("unused-assumption", f"The assumption for {name} applies to no operator.")
    if settings.convention is Convention.ALL and any(
        outcome.status is Status.ESTIMATED
        for each in run.with_callees()
        for outcome in each.outcomes
    ):
        yield Note("estimated", "The total includes estimates of work that depends on the data.")
    if settings.convention is Convention.CONVERTER and len(model.subgraphs) > 1:
        yield Note(
            "converter-subgraphs",
            "The converter's log line adds up each subgraph once. This total counts what runs.",
        )


def note_on_hint(hint: Hint, rows: Sequence[Row]) -> Note:
    folded, layer = " and ".join(label_of(rows[i]) for i in hint.ops), label_of(rows[hint.layer])
    savings = f"{plural(hint.saved_ops, 'operation')} and {plural(hint.saved_params, 'parameter')}"
    return Note("foldable", f"{folded} could fold into {layer}, to save {savings}.")
