"""Walk one signature at its input sizes."""

from typing import NamedTuple

from tflops.analysis.batch import why_not_a_batch
from tflops.analysis.inputs import SizedInput, sized_inputs
from tflops.analysis.language.decoders import Decoder, lengths_in
from tflops.analysis.parameters.found import Parameters
from tflops.analysis.rescale import ADVICE, pinned_sizes, rescaled
from tflops.analysis.variant import Variant
from tflops.analysis.walk.trace import Doubt, Run
from tflops.analysis.walk.walker import place_of
from tflops.errors import SizeRefused
from tflops.graph import Signature, Subgraph, is_known
from tflops.results.certainty import INCOMPLETE, Cause
from tflops.settings import Settings
from tflops.units import format_shape


class Count(NamedTuple):
    signature: Signature
    variant: Variant
    inputs: list[SizedInput]
    run: Run
    doubts: tuple[Doubt, ...]  # the walk's, and those about the model as a whole

    @property
    def parameters(self) -> Parameters:
        return self.variant.parameters.of(self.signature.subgraph)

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
        refuse_mismatches(run, "this input size", advice=f". {ADVICE}")
        doubts += pinned_sizes(variant, entry, inputs, run)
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


def refuse_context(run: Run, decoder: Decoder, context: int) -> None:
    tokens, _ = lengths_in(decoder, lambda i: run.operands[i].shape)
    if decoder.growing and tokens > context:
        raise SizeRefused(f"it takes {tokens:,} tokens at once, more than a context of {context:,}")
    refuse_mismatches(run, f"a context of {context:,}")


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
