"""`--rescale`: a static export at the given input sizes, as if it had been exported there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import gt

from tflops.base.cost import Cost, Status, total
from tflops.base.errors import TflopsError, about
from tflops.base.graph import OPEN, Shape
from tflops.base.text import plural, some_of
from tflops.base.units import format_shape
from tflops.count.inputs import SizedInput
from tflops.count.resize import Resized, resized
from tflops.count.resize.pins import pins_between
from tflops.count.variant import Variant
from tflops.count.walk.trace import Doubt, Outcome, Run
from tflops.ops.axes.axis import Axes, Axis
from tflops.ops.axes.factors import Origin, scaled
from tflops.ops.axes.site import new_sizes
from tflops.ops.operand import Operand
from tflops.results.certainty import PINNED, Cause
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


def with_pins(variant: Variant, entry: int, inputs: Sequence[SizedInput], run: Run) -> Run:
    """A walk at other sizes with the stored constants, in doubt if one of them pins a size."""
    if all(each.at_stored_sizes == each.shape for each in inputs):
        return run
    before = list(map(_as_exported, inputs))
    stored, axes = _walked_at(variant, entry, inputs, before), list(map(_axes_of, inputs, before))
    if not (pins := pins_between(stored, run, axes, variant.rules)):
        return run
    due, cause = _cost_when_rescaled(variant, entry, inputs), Cause.PINNED_SIZE
    unaffected = _without(run, {pin.position for pin in pins})
    if run.cost.macs == (due or unaffected.cost).macs:
        cause = Cause.PINNED_OUTPUTS
    elif not due or any(map(gt, run.cost, due)):  # so the count would be no lower bound
        run = unaffected
    return replace(run, doubts=(Doubt(cause, pins[0].place, pins[0].how), *run.doubts))


def _cost_when_rescaled(variant: Variant, entry: int, inputs: Sequence[SizedInput]) -> Cost | None:
    try:
        other = rescaled(variant, entry, inputs)
    except TflopsError:
        return None
    return _walked_at(other, entry, inputs, [each.shape for each in inputs]).cost


def _without(run: Run, positions: set[int]) -> Run:
    """A run in which these operators, and all that depend on them, are not counted."""
    outcomes, calls, wrong = list(run.outcomes), dict(run.calls), set[int]()
    for i, op in enumerate(run.graph.ops):
        if i in positions or not wrong.isdisjoint(op.inputs):
            wrong.update(op.outputs)
            calls.pop(i, None)
            inputs, outputs, *_ = outcomes[i]
            outcomes[i] = Outcome(inputs, outputs, Status.UNKNOWN, reason=PINNED)
    inner = [callee.cost.times(times) for each in calls.values() for callee, times in each]
    cost = total([*(each.cost for each in outcomes), *inner])
    return replace(run, outcomes=outcomes, calls=calls, cost=cost)


def _walked_at(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], shapes: list[Shape]
) -> Run:
    operands = map(Operand, shapes, [each.tensor.dtype for each in inputs])
    return variant.walker.inference(entry, tuple(operands))
