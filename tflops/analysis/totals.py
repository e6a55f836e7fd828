"""The totals of one signature, from what the other stages found."""

from typing import NamedTuple

from tflops.analysis.certainty import certainty_of, of_figure, of_flops
from tflops.analysis.count import Count
from tflops.analysis.liveness import Liveness
from tflops.analysis.parameters import Parameters
from tflops.analysis.walk.trace import Cause
from tflops.cost import Convention, Kind, Unknown
from tflops.report import Certainties, EntryPoint, Note, Totals


class Measured(NamedTuple):
    """All that a scan needs of a signature."""

    counted: Count
    parameters: Parameters
    liveness: Liveness | Unknown
    arena_head: int | Unknown
    totals: Totals
    certainty: Certainties


class Listing(NamedTuple):
    """What each report of a model says about all of its signatures."""

    entry_points: tuple[EntryPoint, ...]
    params: int  # with shared weights once
    weight_bytes: int
    notes: list[Note]


def totals_of(
    count: Count,
    parameters: Parameters,
    liveness: Liveness | Unknown,
    arena_head: int | Unknown,
    state_bytes: int | None,
    file_bytes: int,
    convention: Convention,
) -> Measured:
    cost = count.run.cost
    totals = Totals(
        flops=convention.flops(cost),
        macs=cost.macs,
        other_ops=cost.other_ops,
        params=parameters.elements,
        weight_bytes=parameters.bytes,
        file_bytes=file_bytes,
        peak_activation_bytes=None if isinstance(liveness, Unknown) else liveness.peak,
        arena_head_bytes=None if isinstance(arena_head, Unknown) else arena_head,
        state_bytes=state_bytes,
        complete=count.complete,
    )
    causes = count.causes
    if Kind.COMPILED in parameters.kinds:
        causes.add(Cause.HIDDEN_WEIGHTS)
    certainty = certainty_of(
        totals, convention, causes, has_foreign_operator=Kind.OPAQUE in parameters.kinds
    )
    return Measured(count, parameters, liveness, arena_head, totals, certainty)


def entry_point(count: Count, convention: Convention) -> EntryPoint:
    cost = count.run.cost
    return EntryPoint(
        name=count.signature.name,
        flops=convention.flops(cost),
        macs=cost.macs,
        other_ops=cost.other_ops,
        bias_ops=cost.bias,
        converter_ops=cost.converter,
        complete=count.complete,
        inputs=tuple(each.as_reported for each in count.inputs),
        certainty=of_figure(
            convention.flops(cost), of_flops(count.causes, convention, count.complete)
        ),
    )
