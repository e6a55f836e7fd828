"""`--rescale`: a static export at the given input sizes, as if it had been exported there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import gt

from tflops.base.errors import TflopsError, about
from tflops.base.graph import OPEN, Shape
from tflops.base.text import plural, some_of
from tflops.base.units import format_shape
from tflops.count.inputs import SizedInput
from tflops.count.resize import Resized, resized
from tflops.count.resize.pins import pins_between
from tflops.count.variant import Variant
from tflops.count.walk.trace import Doubt, Run
from tflops.ops.axes.axis import Axes, Axis
from tflops.ops.axes.factors import Origin, scaled
from tflops.ops.axes.site import new_sizes
from tflops.ops.operand import Operand
from tflops.results.certainty import Cause
from tflops.results.notes import note


def rescaled(variant: Variant, entry: int, inputs: Sequence[SizedInput]) -> Variant:
    if not any(each.resized for each in inputs):
        return variant
    before = list(map(_as_exported, inputs))
    stored = _walked_at(variant, entry, inputs, before)
    axes = list(map(_axes_of, inputs, before))
    with about("it cannot be rescaled"):
        result = resized(variant.model, variant.rules, stored, axes, variant.masks())
        for each, followed in zip(inputs, axes, strict=True):
            if (shape := new_sizes(followed)) != each.shape:
                flag = f"--input-shape {each.name}={format_shape(shape)}"
                raise TflopsError(f"input {each.name!r} has to change too; add {flag}")
    sizes = ", ".join(format_shape(each.shape) for each in inputs if each.given)
    remark = note("rescaled", sizes=sizes, more="".join(f" {each}" for each in _caveats(result)))
    return replace(
        variant,
        model=result.model,
        notes=(*variant.notes, remark),
        is_rescaled=True,
        has_grown=bool(result.grown),
    )


def _as_exported(each: SizedInput) -> Shape:
    """The shape that the constants were made for. They may presume 1 for an open batch."""
    shape = each.at_stored_sizes
    return (1, *shape[1:]) if each.has_open_batch and len(shape) > 1 else shape


def _axes_of(each: SizedInput, stored: Shape) -> Axes:
    if not each.given:
        return tuple([Axis.of(scaled(OPEN, OPEN)) if size < 0 else Axis(size) for size in stored])
    origins = [Origin.BATCH if stored[:1] == (1,) else None, *[None] * len(stored)]
    return tuple(map(Axis.of, map(scaled, stored, each.shape, origins)))


def _caveats(result: Resized) -> Iterator[str]:
    if layers := list(dict.fromkeys(each.place for each in result.grown if each.is_in_a_layer)):
        yield f"The weights at {some_of(layers, 5)} change size, so the model needs retraining."
    if others := [each for each in result.grown if not each.is_in_a_layer]:
        places = some_of(list(dict.fromkeys(each.place for each in others)), 5)
        yield (
            f"The size of {plural(len(others), 'constant')} changes, at {places}. Learned ones, "
            "such as position embeddings, need interpolating or retraining."
        )
    for reading, where in result.choices.items():
        subject = where[0] if len(where) == 1 else f"each of {', '.join(where)}"
        yield f"The file allows two readings, and {subject} {reading}."


def pinned_sizes(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], run: Run
) -> list[Doubt]:
    """The doubts about a walk at other sizes with the constants as they are stored."""
    changed = [each for each in inputs if each.at_stored_sizes != each.shape]
    if not changed:
        return []
    stored = _walked_at(variant, entry, inputs, [each.at_stored_sizes for each in inputs])
    pins = pins_between(stored, run, variant.rules)
    is_cut_short = [pin.is_cut_short for pin in pins.values()]
    if pins and not any(is_cut_short) and _has_the_macs_of_a_rescaling(variant, entry, inputs, run):
        return [Doubt(Cause.PINNED_OUTPUTS, place, pin.how) for place, pin in pins.items()]
    doubts = [Doubt(Cause.PINNED_SIZE, place, pin.how) for place, pin in pins.items()]
    shrinks = any(any(map(gt, each.at_stored_sizes, each.shape)) for each in changed)
    is_a_floor = all(is_cut_short) and not shrinks
    return doubts + [Doubt(Cause.PINNED_ABOVE)] * bool(pins and not is_a_floor)


def _has_the_macs_of_a_rescaling(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], run: Run
) -> bool:
    try:
        other = rescaled(variant, entry, inputs)
    except TflopsError:
        return False
    return (
        _walked_at(other, entry, inputs, [each.shape for each in inputs]).cost.macs == run.cost.macs
    )


def _walked_at(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], shapes: list[Shape]
) -> Run:
    operands = map(Operand, shapes, [each.tensor.dtype for each in inputs])
    return variant.walker.inference(entry, tuple(operands))
