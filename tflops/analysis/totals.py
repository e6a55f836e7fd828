"""The totals of one signature, from what the other stages found."""

from typing import NamedTuple

from tflops.analysis.certainty import certainty_of, of_figure, of_flops
from tflops.analysis.count import Count
from tflops.analysis.liveness import Liveness
from tflops.analysis.parameters import Parameters
from tflops.analysis.walk.trace import Cause
from tflops.cost import Convention, Kind, Unknown
from tflops.report import Certainties, EntryPoint, LanguageModel, Micro, Note, ScanRow, Totals
from tflops.settings import Settings
from tflops.units import format_shape


class Measured(NamedTuple):
    """All that a scan needs of a signature."""

    counted: Count
    parameters: Parameters
    liveness: Liveness | Unknown
    arena_head: int | Unknown
    micro: Micro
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
    micro: Micro,
    state_bytes: int | None,
    file_bytes: int,
    convention: Convention,
) -> Measured:
    cost, moved = count.run.cost, count.run.moved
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
        moved_bytes=moved.bytes,
    )
    causes = count.causes
    if Kind.COMPILED in parameters.kinds:
        causes.add(Cause.HIDDEN_WEIGHTS)
    certainty = certainty_of(
        totals,
        convention,
        causes,
        has_foreign_operator=Kind.OPAQUE in parameters.kinds,
        hides_bytes=parameters.hides_bytes,
        knows_all_moves=moved.is_whole,
    )
    return Measured(count, parameters, liveness, arena_head, micro, totals, certainty)


def entry_point(
    count: Count, convention: Convention, language_model: LanguageModel | None
) -> EntryPoint:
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
        language_model=language_model,
    )


def scan_row(
    name: str, measured: Measured, settings: Settings, reason: str | None, note: str | None
) -> ScanRow:
    totals, count = measured.totals, measured.counted
    is_compiled = Kind.COMPILED in measured.parameters.kinds
    if measured.micro.reason:
        note = f"The arena is unknown: {measured.micro.reason}."
    return ScanRow(
        model=name,
        signature=count.signature.name,
        flops=totals.flops,
        macs=totals.macs,
        other_ops=totals.other_ops,
        params=None if is_compiled else totals.params,
        weight_bytes=None if measured.parameters.hides_bytes else totals.weight_bytes,
        file_bytes=totals.file_bytes,
        peak_activation_bytes=totals.peak_activation_bytes,
        arena_head_bytes=totals.arena_head_bytes,
        state_bytes=totals.state_bytes,
        complete=totals.complete,
        reason=reason,
        certainty=measured.certainty,
        settings=settings.as_given(),
        note=note,
        arena_bytes=measured.micro.arena_bytes,
        moved_bytes=totals.moved_bytes,
        inputs=" ".join([format_shape(each.as_reported.shape) for each in count.inputs]) or None,
        precision=measured.parameters.commonest_type,
    )
