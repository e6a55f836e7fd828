"""Savings from exporting the model in another way. They are found without reading any weights."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape
from tflops.base.units import format_shape
from tflops.budget.results import Verdict
from tflops.budget.savings.subject import ALIGNMENT, Candidate, Subject, with_estimated_size
from tflops.count.quantize.editor import GraphEditor, edited
from tflops.results.report import Input, Report

_CONVERTER_SETTINGS = {
    "int8": "Optimize.DEFAULT, a representative_dataset, and int8 inputs and outputs",
    "dynamic-range": "converter.optimizations = [Optimize.DEFAULT]",
    "float16": "Optimize.DEFAULT, and supported_types = [tf.float16]",
}
_SMALLEST_SIDE = 8
_MOST_REFUSED_SIDES = 64  # in a row. A network with skip connections may take only multiples of 64.
_SIDES_TRIED_ABOVE = 4  # the result of the search, since a larger input can need less memory
_BYTES_OF_A_CONVERSION = 200  # for its operator, and its float tensor with a name


def quantization(mode: str, subject: Subject) -> Candidate | None:
    """Quantize the model. On a microcontroller, the result must run."""
    if subject.report.precision == mode:
        return None
    with suppress(TflopsError):
        side, report = subject.counted(subject.budget.settings._replace(quantize=mode))
        micro = report.micro
        if not micro.target or any(each.runs for each in micro.builds or [micro]):
            return Candidate(mode, _CONVERTER_SETTINGS[mode], side, report)
    return None


def smaller_input(subject: Subject, mode: str | None = None) -> Candidate | None:
    """Shrink the image: to the largest size that fits the limits, or else to three quarters.

    With `mode`, the model is quantized as well, and only a size that fits is returned.
    """
    image = next(filter(_spatial_axes, subject.report.inputs), None)
    if image is None or image.shape is None or subject.report.language_model:
        return None
    longest = max(image.shape[axis] for axis in _spatial_axes(image))

    @cache
    def at(side: int) -> Candidate | None:
        return _at_side(subject, image, side / longest, mode)

    def fits(candidate: Candidate | None) -> bool:
        return candidate is not None and subject.verdict(candidate) is Verdict.PASS

    current = Candidate("", "", subject.side, subject.report)
    if subject.verdict(current) not in (None, Verdict.PASS):
        found = _largest_that_fits(at, fits, longest - 1)
        if found or mode:
            return found
    return at(side) if (side := _accepted_side(at, 3 * longest // 4, _SMALLEST_SIDE)) else None


def _spatial_axes(tensor: Input) -> tuple[int, ...]:
    """Return the height and width axes of an image, which may have its channels first or last."""
    shape = tensor.shape or ()
    if len(shape) != 4:
        return ()
    has_channels_first = shape[1] <= 4 < shape[3] or shape[1] != shape[2] == shape[3]
    axes = (2, 3) if has_channels_first else (1, 2)
    return axes if min(shape[axis] for axis in axes) > _SMALLEST_SIDE else ()


def _at_side(subject: Subject, image: Input, factor: float, mode: str | None) -> Candidate | None:
    """Count the model with its image scaled by a factor, or return None if it refuses that."""
    axes = _spatial_axes(image)
    settings = subject.budget.settings
    shape: Shape = tuple(
        max(1, round(size * factor)) if axis in axes else size
        for axis, size in enumerate(image.shape or ())
    )
    is_only_input = len(subject.report.inputs) == 1
    others = (
        []
        if is_only_input
        else [e for e in settings.input_shapes if e[0] not in (None, image.name)]
    )
    settings = settings._replace(
        input_shapes=(*others, (image.name, shape)),
        rescale=True,
        quantize=mode or settings.quantize,
    )
    try:
        side, report = subject.counted(settings)
    except TflopsError:
        return None
    if not report.complete:
        return None
    how = f"export it at {format_shape(shape)}"
    if report.params != subject.report.params and not mode:
        how += ", and train it again"
    if mode:
        return Candidate(f"{mode}+input-size", f"{how}, as {mode}", side, report)
    return Candidate("input-size", how, side, _with_a_size(report, subject.report))


def _with_a_size(rescaled: Report, original: Report) -> Report:
    """Estimate the file's size if rescaling has changed some constants."""
    if rescaled.file_bytes is not None or rescaled.estimated_file_bytes:
        return rescaled
    if None in (original.file_bytes, original.model_weight_bytes, rescaled.model_weight_bytes):
        return rescaled
    growth = (rescaled.model_weight_bytes or 0) - (original.model_weight_bytes or 0)
    size = (original.file_bytes or 0) + growth
    return with_estimated_size(rescaled, size, slack=size // 100)


def _accepted_side(at: Callable[[int], Candidate | None], most: int, least: int) -> int | None:
    """Return the largest side up to `most` that the model takes."""
    sides = range(most, max(least, most - _MOST_REFUSED_SIDES) - 1, -1)
    # A model that refuses one side usually needs a multiple of its stride, so try those only.
    likely = [side for side in sides if side == most or side % 4 == 0 or side > most - 4]
    return next((side for side in likely if at(side)), None)


def _largest_that_fits(
    at: Callable[[int], Candidate | None], fits: Callable[[Candidate | None], bool], most: int
) -> Candidate | None:
    """Find the largest side that fits, by bisection."""
    best = 0
    low = _SMALLEST_SIDE
    high = most
    while low <= high:
        middle = (low + high) // 2
        side = _accepted_side(at, middle, low)
        if side and not fits(at(side)):
            high = side - 1
        else:
            best = side or best
            low = middle + 1
    for side in range(best + 1, min(best + _SIDES_TRIED_ABOVE, most) + 1) if best else ():
        if fits(at(side)):
            best = side
    return at(best) if best else None


def float_edges(subject: Subject) -> Candidate | None:
    """Give an integer model integer inputs and outputs, if that lowers its arena."""
    model = subject.side.model
    before = subject.report
    if before.precision not in ("int8", "uint8", "int16") or before.file_bytes is None:
        return None
    entries = {signature.subgraph for signature in model.signatures}

    def drop_conversions(editor: GraphEditor, index: int) -> None:
        if index in entries:
            editor.removed_operators.update(_integer_edges(editor))

    changed = edited(model, drop_conversions)
    removed = sum(len(g.ops) for g in model.subgraphs) - sum(len(g.ops) for g in changed.subgraphs)
    if not removed:
        return None
    side, report = subject.counted(subject.budget.settings, changed)
    name = "arena_bytes" if before.arena_bytes else "peak_activation_bytes"
    old, new = before.figure(name).value, report.figure(name).value
    if not (old and new and new < old):
        return None
    size = before.file_bytes - removed * _BYTES_OF_A_CONVERSION
    report = with_estimated_size(report, size, removed * (_BYTES_OF_A_CONVERSION + ALIGNMENT))
    how = f"set inference_input_type and inference_output_type to {before.precision}"
    return Candidate("float-edges", how, side, report, other_saving=1 - new / old)


def _integer_edges(editor: GraphEditor) -> Iterator[int]:
    """Move each float input and output to the other side of its conversion. Yield those."""
    graph = editor.graph
    for at, op in enumerate(graph.ops):
        if op.type not in ("QUANTIZE", "DEQUANTIZE") or (len(op.inputs), len(op.outputs)) != (1, 1):
            continue
        (source,), (result,) = op.inputs, op.outputs
        if editor.is_float(source) and source in graph.inputs and len(editor.uses[source]) == 1:
            editor.graph_inputs[graph.inputs.index(source)] = result
            editor.tensors[result] = editor.tensors[result]._replace(
                name=graph.tensors[source].name
            )
            yield at
        elif editor.is_float(result) and result in graph.outputs and result not in editor.uses:
            editor.outputs = [source if each == result else each for each in editor.outputs]
            yield at
