"""Count one signature: size its inputs, walk it, and check that the result can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

from tflops.base.errors import SizeRefused
from tflops.base.graph import UNRANKED, Signature, Subgraph, is_known
from tflops.base.units import format_shape
from tflops.count.inputs import SizedInput, sized_inputs
from tflops.count.variant import Variant
from tflops.count.walk.trace import Doubt, Run
from tflops.count.walk.walker import Walker, operator_label
from tflops.ops.operand import Operand, with_sizes
from tflops.ops.symbolic import BATCH, Linear, unknown
from tflops.results.certainty import INCOMPLETE, Cause
from tflops.results.notes import RESCALE
from tflops.results.report import Input
from tflops.results.settings import Settings

# Signs that a dynamic first dimension is not a batch, each with its explanation for the user.
_WHY_NO_BATCH = {
    Cause.UNKNOWN_LOOP: "a loop's length depends on it",
    Cause.UNKNOWN_SHAPE: "the work of {subject} is not in proportion to it",
    Cause.UNSIZED_WORK: "the work of {subject} is not in proportion to it",
}
_MISMATCHES = (Cause.BAD_OPERANDS, Cause.STORED_SHAPE)


@dataclass(frozen=True, eq=False)
class Count:
    """The result of counting one signature. Its figures are measured from `run`."""

    signature: Signature
    variant: Variant
    inputs: list[SizedInput]
    run: Run
    doubts: tuple[Doubt, ...]  # the walk's, and those about the model as a whole

    @property
    def causes(self) -> set[Cause]:
        return {doubt.cause for doubt in self.doubts}

    @property
    def outputs(self) -> tuple[Input, ...]:
        graph = self.run.graph
        names = dict(self.signature.output_names)
        outputs = []
        for tensor in dict.fromkeys(graph.outputs):
            operand = self.run.operands[tensor]
            shape = None if operand.shape == UNRANKED else operand.shape
            name = names.get(tensor) or graph.tensors[tensor].name
            outputs.append(Input(name, shape, operand.dtype))
        return tuple(outputs)

    @property
    def complete(self) -> bool:
        """Whether no work was left out of the count."""
        return INCOMPLETE.isdisjoint(self.causes)


def count(variant: Variant, signature: Signature, settings: Settings) -> Count:
    """Count one signature at the input sizes that the settings give."""
    entry = signature.subgraph
    inputs = sized_inputs(variant.model, signature, settings)
    if settings.rescale:
        from tflops.count.rescale import rescaled  # most counts never need to load that module

        variant = rescaled(variant, entry, inputs)
    walker = variant.walker
    run = walker.inference(entry, tuple(each.operand for each in inputs))
    doubts = []
    if why := _why_not_a_batch(walker, entry, inputs, run):
        # It was wrong to count the open leading axis as 1, so walk again with that axis open.
        doubts.append(Doubt(Cause.ACROSS_BATCH, detail=why))
        inputs = [
            each._replace(shape=each.declared) if each.is_presumed_batch else each
            for each in inputs
        ]
        run = walker.inference(entry, tuple(each.operand for each in inputs))
    if variant.is_rescaled:
        refuse_mismatches(run, "this input size, even when it is rescaled")
        if any(each.at_stored_sizes != each.shape for each in inputs):
            _refuse_sizes_computed_at_run_time(run)
    elif any(each.resized for each in inputs):
        from tflops.count.rescale import check_hardcoded_sizes

        refuse_mismatches(run, "this input size", advice=f". {RESCALE}")
        run = check_hardcoded_sizes(variant, entry, inputs, run)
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
                place = operator_label(run.graph, run.index, position)
                raise SizeRefused(
                    f"it cannot take {what}: {place} gets {shapes}, but {outcome.mismatch}{advice}"
                )


def _refuse_sizes_computed_at_run_time(run: Run) -> None:
    """Raise if an operator computes another size at run time than the rescaling wrote for it."""
    for position, op in enumerate(run.graph.ops):
        for i in op.outputs[:1]:
            if is_known(shape := run.operands[i].shape) and shape != run.graph.tensors[i].shape:
                place = operator_label(run.graph, run.index, position)
                raise SizeRefused(
                    f"it cannot be rescaled: {place} works out "
                    "its size as it runs; leave out --rescale"
                )


def _has_unused_weights(graph: Subgraph) -> bool:
    """Whether a graph without operators has weights, as a LoRA adapter's file does."""
    return any(tensor.constant for tensor in graph.tensors)


def count_stale_tensors(entry: Run) -> int:
    """Return the number of tensors whose shape in this run differs from the stored one."""
    stale = set()
    for run in entry.with_callees():
        for i, (tensor, operand) in enumerate(zip(run.graph.tensors, run.operands, strict=True)):
            if (
                tensor.shape != operand.shape
                and is_known(operand.shape)
                and tensor.declared is not None
                and tensor.dtype not in ("variant", "resource")
            ):
                stale.add((run.index, i))
    return len(stale)


def _why_not_a_batch(
    walker: Walker, entry: int, inputs: Sequence[SizedInput], at_one: Run
) -> str | None:
    """Return why an open leading axis is not a batch, or None if it can be counted as 1.

    The graph is walked once more with a symbol for the size of that axis. The axis is a batch if
    that raises no new doubt about the work. It can also be counted as 1 if the graph cannot take
    any other size. `at_one` is the run with a size of 1.
    """
    if not any(each.is_presumed_batch for each in inputs):
        return None
    if not all(is_known(each.shape) for each in inputs):
        return None  # the user will be asked for an input shape anyway
    any_batch = walker.inference(entry, tuple(map(_at_any_batch, inputs)))
    new_doubts = [doubt for doubt in any_batch.doubts if doubt not in at_one.doubts]
    runs_at_one = not any(doubt.cause in _MISMATCHES for doubt in at_one.doubts)
    if runs_at_one and any(doubt.cause in _MISMATCHES for doubt in new_doubts):
        return None
    for doubt in new_doubts:
        if doubt.cause is Cause.ACROSS_BATCH:
            return f"{doubt.detail} in {doubt.subject}"
    for doubt in new_doubts:
        if doubt.cause in _WHY_NO_BATCH:
            return _WHY_NO_BATCH[doubt.cause].format(subject=doubt.subject)
    return None


def _at_any_batch(each: SizedInput) -> Operand:
    """Return the input's operand, with a symbol in place of a presumed batch size of 1."""
    if not each.is_presumed_batch:
        return each.operand
    return with_sizes((unknown(Linear(BATCH, 1, 0)), *each.shape[1:]), each.tensor.dtype)
