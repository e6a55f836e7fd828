"""Count a static export at other input sizes.

With `--rescale`, `rescaled` rewrites the graph as if the network had been exported at the new
sizes. Without it, only the inputs change, and `check_hardcoded_sizes` checks whether a constant
that suits only the stored size makes that count wrong.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import gt

from tflops.base.cost import Cost, Status, total
from tflops.base.errors import TflopsError, about
from tflops.base.graph import OPEN, Shape
from tflops.base.text import plural, some_of
from tflops.base.units import format_shape
from tflops.count.inputs import SizedInput
from tflops.count.resize import ResizedModel, resize_model
from tflops.count.resize.pins import find_pins
from tflops.count.variant import Variant
from tflops.count.walk.trace import Doubt, Outcome, Run
from tflops.ops.axes.axis import Axes, Axis
from tflops.ops.axes.context import new_sizes
from tflops.ops.axes.factors import Origin, scaled
from tflops.ops.operand import Operand
from tflops.results.certainty import PINNED, Cause
from tflops.results.notes import note


def rescaled(variant: Variant, entry: int, inputs: Sequence[SizedInput]) -> Variant:
    """Return the variant rewritten for the sizes of `inputs`. Raise if that is not certain."""
    if not any(each.resized for each in inputs):
        return variant
    old_shapes = list(map(_exported_shape, inputs))
    stored = _walk_at(variant, entry, inputs, old_shapes)
    axes = list(map(_input_axes, inputs, old_shapes))
    with about("it cannot be rescaled"):
        result = resize_model(variant.model, variant.rules, stored, axes, variant.masks())
        for each, input_axes in zip(inputs, axes, strict=True):
            if (shape := new_sizes(input_axes)) != each.shape:
                flag = f"--input-shape {each.name}={format_shape(shape)}"
                raise TflopsError(f"input {each.name!r} has to change too; add {flag}")
    if variant.settings.quantize == "dynamic-range" and result.resized_constants:
        from tflops.count.quantize.weights import require_same_types

        require_same_types(variant.model, result.model)
    sizes = ", ".join(format_shape(each.shape) for each in inputs if each.given)
    rescale_note = note(
        "rescaled", sizes=sizes, more="".join(f" {each}" for each in _caveats(result))
    )
    return replace(
        variant,
        model=result.model,
        notes=(*variant.notes, rescale_note),
        is_rescaled=True,
        has_resized_constants=bool(result.resized_constants),
    )


def _exported_shape(each: SizedInput) -> Shape:
    """Return the input shape that the constants were made for, with 1 for an open batch."""
    shape = each.at_stored_sizes
    return (1, *shape[1:]) if each.has_open_batch and len(shape) > 1 else shape


def _input_axes(each: SizedInput, old_shape: Shape) -> Axes:
    """Return an input's axes, each with its old size and, if the user gave one, its new size."""
    if not each.given:
        return tuple(Axis.of(scaled(OPEN, OPEN)) if size < 0 else Axis(size) for size in old_shape)
    axes = []
    for position, (old, new) in enumerate(zip(old_shape, each.shape, strict=False)):
        origin = Origin.BATCH if position == 0 and old == 1 else None
        axes.append(Axis.of(scaled(old, new, origin)))
    return tuple(axes)


def _caveats(result: ResizedModel) -> Iterator[str]:
    """Yield a sentence for each thing that the user should know about a rescaled model."""
    if layers := list(
        dict.fromkeys(each.place for each in result.resized_constants if each.is_in_a_layer)
    ):
        yield f"The weights at {some_of(layers, 5)} change size, so the model needs retraining."
    if others := [each for each in result.resized_constants if not each.is_in_a_layer]:
        places = some_of(list(dict.fromkeys(each.place for each in others)), 5)
        yield (
            f"The size of {plural(len(others), 'constant')} changes, at {places}. Learned ones, "
            "such as position embeddings, need interpolating or retraining."
        )
    for choice, where in result.choices.items():
        subject = where[0] if len(where) == 1 else f"each of {', '.join(where)}"
        yield f"The file allows two readings, and {subject} {choice}."


def check_hardcoded_sizes(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], run: Run
) -> Run:
    """Return the run of a plain resize, with a doubt if a constant pins one of its sizes.

    If the pin may make the count too high, the affected operators are left out of it, so that it
    is still a lower bound.
    """
    if all(each.at_stored_sizes == each.shape for each in inputs):
        return run
    old_shapes = list(map(_exported_shape, inputs))
    stored_run = _walk_at(variant, entry, inputs, old_shapes)
    axes = list(map(_input_axes, inputs, old_shapes))
    pins = find_pins(stored_run, run, axes, variant.rules)
    if not pins:
        return run
    true_cost = _cost_when_rescaled(variant, entry, inputs)
    unaffected = _without_operators(run, {pin.position for pin in pins})
    cause = Cause.PINNED_SIZE
    if run.cost.macs == (true_cost or unaffected.cost).macs:
        cause = Cause.PINNED_OUTPUTS  # the pin changes no MACs
    elif not true_cost or any(map(gt, run.cost, true_cost)):
        run = unaffected
    return replace(run, doubts=(Doubt(cause, pins[0].place, pins[0].description), *run.doubts))


def _cost_when_rescaled(variant: Variant, entry: int, inputs: Sequence[SizedInput]) -> Cost | None:
    """Return the cost that `--rescale` would give, or None if it would refuse."""
    try:
        other = rescaled(variant, entry, inputs)
    except TflopsError:
        return None
    return _walk_at(other, entry, inputs, [each.shape for each in inputs]).cost


def _without_operators(run: Run, positions: set[int]) -> Run:
    """Return the run with these operators, and all that depend on them, marked as not counted."""
    outcomes = list(run.outcomes)
    calls = dict(run.calls)
    affected_tensors: set[int] = set()
    for i, op in enumerate(run.graph.ops):
        if i in positions or not affected_tensors.isdisjoint(op.inputs):
            affected_tensors.update(op.outputs)
            calls.pop(i, None)
            inputs, outputs, *_ = outcomes[i]
            outcomes[i] = Outcome(inputs, outputs, Status.UNKNOWN, reason=PINNED)
    callee_costs = [callee.cost.times(times) for each in calls.values() for callee, times in each]
    cost = total([*(each.cost for each in outcomes), *callee_costs])
    return replace(run, outcomes=outcomes, calls=calls, cost=cost)


def _walk_at(
    variant: Variant, entry: int, inputs: Sequence[SizedInput], shapes: list[Shape]
) -> Run:
    """Walk one inference with the inputs at these shapes."""
    operands = map(Operand, shapes, [each.tensor.dtype for each in inputs])
    return variant.walker.inference(entry, tuple(operands))
