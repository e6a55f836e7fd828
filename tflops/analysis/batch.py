"""Tell whether an open leading axis is a batch, by a walk with its size as a symbol."""

from collections.abc import Sequence

from tflops.analysis.inputs import SizedInput
from tflops.analysis.walk.trace import Run
from tflops.analysis.walk.walker import Walker
from tflops.graph import is_known
from tflops.ops.operand import Operand, with_sizes
from tflops.ops.symbolic import BATCH, Linear, unknown
from tflops.results.certainty import Cause

_SIZE_DECIDES = {
    Cause.UNKNOWN_LOOP: "a loop's length depends on it",
    Cause.UNKNOWN_SHAPE: "the work of {subject} is not in proportion to it",
    Cause.UNSIZED_WORK: "the work of {subject} is not in proportion to it",
}
_MISMATCHES = (Cause.BAD_OPERANDS, Cause.STORED_SHAPE)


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
