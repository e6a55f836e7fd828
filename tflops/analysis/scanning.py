"""The rows of a scan, with only the columns that are asked for worked out."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from typing import Any

from tflops.analysis.measures import Measures
from tflops.analysis.notes import first_doubt
from tflops.analysis.reporting import report_of
from tflops.analysis.stages import Analysis
from tflops.errors import NoContext, TflopsError
from tflops.results.certainty import Cause
from tflops.results.figures import FIGURES, Certainties
from tflops.results.report import Report
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.settings import Settings
from tflops.sources.members import Member
from tflops.units import format_shape

_NO_CONTEXT = "--context does not apply, because it is no language model with a KV cache."
_OF_THE_ARENA = frozenset({"arena_bytes", "note"})
_COUNTS = {"flops", "macs", "other_ops"}
_FROM_SHAPES = frozenset(COLUMNS) - {"precision", "note", *FIGURES} | _COUNTS
_certainties = lru_cache(maxsize=256)(Certainties)  # most rows have the same


def scan_rows(member: Member, settings: Settings) -> Iterator[ScanRow]:
    """The totals of each signature, or what went wrong."""
    return (row for row, _ in scanned(member, settings, COLUMNS))


def scanned(
    member: Member, settings: Settings, columns: Collection[str]
) -> Iterator[tuple[ScanRow, Callable[[], Report] | None]]:
    """Each row of a scan, with a way to its full report if it could be counted."""
    note = ""
    try:
        model = member.read(
            zeros=settings.zeros and "nonzero_macs" in columns,
            scales=not _FROM_SHAPES.issuperset(columns),
        )
        try:
            analysis = Analysis(member.name, model, settings)
        except NoContext:
            analysis = Analysis(member.name, model, settings._replace(context=None))
            note = _NO_CONTEXT
    except TflopsError as error:
        yield ScanRow(member.name, error=str(error)), None
        return
    for signature in analysis.signatures:
        try:
            row = _row(Measures(analysis, signature), note, columns)
        except TflopsError as error:
            yield ScanRow(member.name, signature.name, error=str(error)), None
        else:
            yield row, partial(report_of, analysis, signature)


def _row(measures: Measures, note: str, columns: Collection[str]) -> ScanRow:
    counted, settings = measures.counted, measures.analysis.settings
    values: dict[str, Any] = {}
    certainties = {}
    for name in filter(columns.__contains__, FIGURES):
        value, cause = measures.amount(name)
        values[name] = None if cause is Cause.HIDDEN_WEIGHTS else value
        certainties[name] = measures.certainty(name, value, cause)
    plans = settings.target and not _OF_THE_ARENA.isdisjoint(columns)
    reason = measures.micro.reason if plans else None
    remarks = [
        *[f"The arena is unknown: {reason}."] * bool(reason),
        *[note] * bool(note),
        *[each.message for each in counted.variant.notes if counted.variant.is_rescaled],
    ]
    return ScanRow(
        model=measures.analysis.name,
        signature=counted.signature.name,
        complete=counted.complete,
        reason=first_doubt(counted),
        certainty=_certainties(**certainties),
        settings=settings.as_given(),
        note=" ".join(remarks) or None,
        inputs=" ".join([format_shape(each.as_reported.shape) for each in counted.inputs]) or None,
        precision=measures.parameters.commonest_type if "precision" in columns else None,
        **values,
    )
