"""The one place that decides how sure each figure is. Every command and format reads the result."""

from collections.abc import Collection
from dataclasses import replace

from tflops.analysis.walk.trace import INCOMPLETE, Cause
from tflops.cost import Certainty, Convention, Status
from tflops.report import Certainties, EntryPoint, Report, Row, Totals


def certainty_of(
    totals: Totals,
    convention: Convention,
    causes: Collection[Cause],
    *,
    has_foreign_operator: bool,
    hides_bytes: bool = True,
    knows_all_moves: bool = False,
) -> Certainties:
    """`has_foreign_operator`: one that tflops does not know, whose options may hold weights."""
    macs = Certainty.EXACT if totals.complete else Certainty.AT_LEAST
    flops = of_flops(causes, convention, totals.complete)
    other_ops = of_flops(causes, Convention.ALL, totals.complete)
    is_floor = has_foreign_operator or Cause.NO_OPERATORS in causes
    params = weights = Certainty.AT_LEAST if is_floor else Certainty.EXACT
    if Cause.HIDDEN_WEIGHTS in causes:
        params, weights = Certainty.UNKNOWN, Certainty.UNKNOWN if hides_bytes else weights
    return Certainties(
        flops=of_figure(totals.flops, flops),
        macs=of_figure(totals.macs, macs),
        other_ops=of_figure(totals.other_ops, other_ops),
        params=of_figure(totals.params, params),
        weight_bytes=of_figure(totals.weight_bytes, weights),
        file_bytes=Certainty.EXACT,
        peak_activation_bytes=of_figure(totals.peak_activation_bytes, macs),
        arena_head_bytes=of_figure(totals.arena_head_bytes),
        state_bytes=of_figure(totals.state_bytes),
        moved_bytes=of_figure(totals.moved_bytes, macs if knows_all_moves else Certainty.AT_LEAST),
    )


def of_figure(figure: int | None, certainty: Certainty = Certainty.EXACT) -> Certainty:
    """At least nothing says nothing."""
    is_empty = figure is None or (not figure and certainty is Certainty.AT_LEAST)
    return Certainty.UNKNOWN if is_empty else certainty


def of_flops(causes: Collection[Cause | None], convention: Convention, complete: bool) -> Certainty:
    """An estimate bounds nothing, but in an incomplete count the missing work matters more."""
    if not complete:
        return Certainty.AT_LEAST
    if convention is Convention.ALL and Cause.ESTIMATED in causes:
        return Certainty.UNKNOWN
    lacks_work = convention is not Convention.MACS and Cause.UNSIZED_WORK in causes
    return Certainty.AT_LEAST if lacks_work else Certainty.EXACT


def of_row(
    status: Status, cause: Cause | None, convention: Convention, *, runs_are_known: bool
) -> Certainty:
    """Of one operator's FLOPs and MACs."""
    if status is Status.UNKNOWN:
        return Certainty.UNKNOWN
    return of_flops([cause], convention, complete=runs_are_known and cause not in INCOMPLETE)


def rated_again(report: Report) -> Report:
    """For a saved report that states no certainty, or one whose convention was changed."""
    codes = {note.code for note in report.notes}
    causes = {cause for cause in Cause if cause in codes}
    causes |= {Cause.ESTIMATED for row in report.ops if row.status is Status.ESTIMATED}
    has_open_loop = not causes.isdisjoint((Cause.UNKNOWN_LOOP, Cause.LONG_LOOP))

    def row_rated(row: Row) -> Row:
        cause = Cause.ESTIMATED if row.status is Status.ESTIMATED else None
        is_known = not (has_open_loop and row.depth)
        return row._replace(
            certainty=of_row(row.status, cause, report.convention, runs_are_known=is_known)
        )

    def entry_rated(entry: EntryPoint) -> EntryPoint:
        certainty = of_flops(causes, report.convention, entry.complete)
        return replace(entry, certainty=of_figure(entry.flops, certainty))

    is_foreign = any(row.hides_weights for row in report.ops)
    return replace(
        report,
        ops=tuple(map(row_rated, report.ops)),
        signatures=tuple(map(entry_rated, report.signatures)),
        certainty=certainty_of(
            report.totals, report.convention, causes, has_foreign_operator=is_foreign
        ),
    )
