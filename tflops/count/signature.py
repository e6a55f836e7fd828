"""Walk one signature at its input sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

from tflops.base.errors import SizeRefused
from tflops.base.graph import Signature, Subgraph, is_known
from tflops.base.units import format_shape
from tflops.count.inputs import SizedInput, sized_inputs
from tflops.count.rescale import rescaled, with_pins
from tflops.count.variant import Variant
from tflops.count.walk.trace import Doubt, Run
from tflops.count.walk.walker import Walker, place_of
from tflops.ops.operand import Operand, with_sizes
from tflops.ops.symbolic import BATCH, Linear, unknown
from tflops.results.certainty import INCOMPLETE, Cause
from tflops.results.notes import RESCALE
from tflops.results.settings import Settings

_SIZE_DECIDES = {
    Cause.UNKNOWN_LOOP: "a loop's length depends on it",
    Cause.UNKNOWN_SHAPE: "the work of {subject} is not in proportion to it",
    Cause.UNSIZED_WORK: "the work of {subject} is not in proportion to it",
}
_MISMATCHES = (Cause.BAD_OPERANDS, Cause.STORED_SHAPE)


@dataclass(frozen=True, eq=False)
class Count:
    signature: Signature
    variant: Variant
    inputs: list[SizedInput]
    run: Run
    doubts: tuple[Doubt, ...]  # the walk's, and those about the model as a whole

    @property
    def causes(self) -> set[Cause]:
        return {doubt.cause for doubt in self.doubts}

    @property
    def complete(self) -> bool:
        return INCOMPLETE.isdisjoint(self.causes)


def count(variant: Variant, signature: Signature, settings: Settings) -> Count:
    entry, inputs = signature.subgraph, sized_inputs(variant.model, signature, settings)
    if settings.rescale:
        variant = rescaled(variant, entry, inputs)
    walker = variant.walker
    run = walker.inference(entry, tuple(each.operand for each in inputs))
    doubts = []
    if why := why_not_a_batch(walker, entry, inputs, run):
        doubts.append(Doubt(Cause.ACROSS_BATCH, detail=why))
        inputs = [
            each._replace(shape=each.declared) if each.is_presumed_batch else each
            for each in inputs
        ]
        run = walker.inference(entry, tuple(each.operand for each in inputs))
    if variant.is_rescaled:
        refuse_mismatches(run, "this input size, even when it is rescaled")
        if any(each.at_stored_sizes != each.shape for each in inputs):
            _refuse_surprises(run)
    elif any(each.resized for each in inputs):
        refuse_mismatches(run, "this input size", advice=f". {RESCALE}")
        run = with_pins(variant, entry, inputs, run)
    doubts += [Doubt(Cause.OPEN_INPUT, each.name) for each in inputs if not is_known(each.shape)]
    if not run.graph.ops and _has_unused_weights(run.graph):
        doubts.append(Doubt(Cause.NO_OPERATORS))
    return Count(signature, variant, inputs, run, (*doubts, *run.doubts))


def refuse_mismatches(entry: Run, what: str, advice: str = "") -> None:
    """Raise if an operator cannot take the sizes that the user chose."""
    for run in entry.with_callees():
        for position, outcome in enumerate(run.outcomes):
            if outcome.mismatch:
                shapes = ", ".join(format_shape(each.shape) for each in outcome.inputs[:8] if each)
                place = place_of(run.graph, run.index, position)
                raise SizeRefused(
                    f"it cannot take {what}: {place} gets {shapes}, but {outcome.mismatch}{advice}"
                )


def _refuse_surprises(run: Run) -> None:
    """Raise if an operator computes another size at run time than the rescaling wrote for it."""
    for position, op in enumerate(run.graph.ops):
        for i in op.outputs[:1]:
            if is_known(shape := run.operands[i].shape) and shape != run.graph.tensors[i].shape:
                raise SizeRefused(
                    f"it cannot be rescaled: {place_of(run.graph, run.index, position)} works out "
                    "its size as it runs; leave out --rescale"
                )


def _has_unused_weights(graph: Subgraph) -> bool:
    """A file of weights alone, such as an adapter, belongs to a graph that is somewhere else."""
    return any(tensor.constant for tensor in graph.tensors)


def stale_tensors(entry: Run) -> int:
    """The number of tensors whose shape in this run differs from the stored one."""
    return len(
        {
            (run.index, i)
            for run in entry.with_callees()
            for i, (tensor, operand) in enumerate(zip(run.graph.tensors, run.operands, strict=True))
            if tensor.shape != operand.shape
            and is_known(operand.shape)
            and tensor.declared is not None
            and tensor.dtype not in ("variant", "resource")
        }
    )


def why_not_a_batch(
    walker: Walker, entry: int, inputs: Sequence[SizedInput], at_one: Run
) -> str | None:
    """Why an open leading axis is no batch.

    None if the graph treats every sample alike, or cannot take more than one.
    """
    if not any(each.is_presumed_batch for each in inputs):
        return None
    if not all(is_known(each.shape) for each in inputs):
        return None  # the count asks for an input shape as it is
    any_batch = walker.inference(entry, tuple(map(_at_any_batch, inputs)))
    new = [doubt for doubt in any_batch.doubts if doubt not in at_one.doubts]
    runs_at_one = not any(doubt.cause in _MISMATCHES for doubt in at_one.doubts)
    if runs_at_one and any(doubt.cause in _MISMATCHES for doubt in new):
        return None
    for doubt in new:
        if doubt.cause is Cause.ACROSS_BATCH:
            return f"{doubt.detail} in {doubt.subject}"
    reasons = (
        _SIZE_DECIDES[d.cause].format(subject=d.subject) for d in new if d.cause in _SIZE_DECIDES
    )
    return next(reasons, None)


def _at_any_batch(each: SizedInput) -> Operand:
    if not each.is_presumed_batch:
        return each.operand
    return with_sizes((unknown(Linear(BATCH, 1, 0)), *each.shape[1:]), each.tensor.dtype)
