"""Recover the causes of doubt in a saved result, to rate the figures that it does not rate."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from tflops.cost import Convention, Status
from tflops.results.certainty import OPEN_ENDED, UNSIZED, Cause, Certainty, of_flops, of_row
from tflops.results.figures import FIGURES
from tflops.results.report import EntryPoint, Report
from tflops.results.row import Row
from tflops.results.scan_row import ScanRow

_LACKS_WORK = Cause.UNKNOWN_OPERATOR  # stands for any cause of an incomplete count
_OF_WEIGHTS = ("params", "weight_bytes")


def causes_of(report: Report, entry: EntryPoint) -> set[Cause]:
    """A signature's causes of doubt. Reports up to 0.2.0 lack them, so they are worked out."""
    found = set() if entry.complete else {_LACKS_WORK}
    if entry.causes is not None:
        return found | _named(entry.causes)
    if entry.name == report.signature:
        # The note `estimated` is given for work of unknown size too, which the rows tell apart.
        noted = _named([note.code for note in report.notes]) - {Cause.ESTIMATED}
        return found | noted | set(filter(None, map(_cause_in, report.ops)))
    is_exact = entry.certainty is Certainty.EXACT
    return found | {
        cause
        for cause in (Cause.UNSIZED_WORK, Cause.ESTIMATED)
        if not is_exact or of_flops([cause], report.convention) is Certainty.EXACT
    }


def causes_in_scan(row: ScanRow, figure: str) -> set[Cause]:
    found = {Cause.OPEN_INPUT} if "?" in (row.inputs or "") else set()
    if not row.complete:
        return found | {_LACKS_WORK} | ({Cause.PARTLY_MEASURED} if figure in _OF_WEIGHTS else set())
    if row.certainty and row.certainty.other_ops is not Certainty.EXACT:
        is_estimate = row.certainty.other_ops is Certainty.UNKNOWN and row.other_ops
        found.add(Cause.ESTIMATED if is_estimate else Cause.UNSIZED_WORK)
    return found


def rated(report: Report, stated: Collection[str]) -> Report:
    """The report with a certainty for each figure that the file states none for."""
    own = next(each for each in report.signatures if each.name == report.signature)
    causes, convention = causes_of(report, own), report.convention
    foreign = {Cause.PARTLY_MEASURED for row in report.ops if row.hides_weights}
    lacking = {
        name: figure.certainty(
            report.figure(name).value,
            causes | (foreign if name in _OF_WEIGHTS else set()),
            convention,
        )
        for name, figure in FIGURES.items()
        if name not in stated
    }
    report = replace(report, certainty=replace(report.certainty, **lacking))
    if stated:
        return report

    def entry_rated(entry: EntryPoint) -> EntryPoint:
        its = causes_of(report, entry)
        return replace(entry, certainty=FIGURES["flops"].certainty(entry.flops, its, convention))

    def row_rated(row: Row) -> Row:
        is_known = not row.depth or causes.isdisjoint(OPEN_ENDED)
        return row._replace(
            certainty=of_row(row.status, _cause_in(row), convention, runs_are_known=is_known)
        )

    return replace(
        report,
        ops=tuple(map(row_rated, report.ops)),
        signatures=tuple(map(entry_rated, report.signatures)),
    )


def rows_rated(rows: Iterable[Row], before: Convention, now: Convention) -> tuple[Row, ...]:
    """The rows with their certainty under another convention.

    A row that was less sure than its own work explains has an unknown number of runs.
    """

    def certainty(row: Row) -> Certainty:
        cause = _cause_in(row)
        is_known = row.certainty is of_row(row.status, cause, before, runs_are_known=True)
        return of_row(row.status, cause, now, runs_are_known=is_known)

    return tuple(row._replace(certainty=certainty(row)) for row in rows)


def _cause_in(row: Row) -> Cause | None:
    if row.reason == UNSIZED and row.status is not Status.UNKNOWN:
        return Cause.UNSIZED_WORK
    return Cause.ESTIMATED if row.status is Status.ESTIMATED else None


def _named(codes: Collection[str]) -> set[Cause]:
    return {cause for cause in Cause if cause in codes}
