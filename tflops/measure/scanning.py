"""The rows of a scan, with only the columns that are asked for worked out."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from tflops.base.errors import NoContext, TflopsError, faults_as_errors
from tflops.base.units import format_shape
from tflops.count.analysis import Analysis
from tflops.measure.measures import Measurer, Measures
from tflops.measure.remarks import first_doubt, on_a_needed_npu
from tflops.reading.tensors import Scrutiny
from tflops.results.groups import By, GroupedRow, rollup
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.results.settings import Settings
from tflops.sources.folders import Candidate
from tflops.sources.members import Member

EVERY_FIGURE = frozenset(COLUMNS) - {"sha256"}
_NO_CONTEXT = "--context does not apply, because it is no language model with a KV cache."
# Only these columns need the scales of every tensor, and only the next those of the constants.
_OF_A_RUNTIME = {
    *("arena_bytes", "arena_head_bytes", "note"),
    *("ram_low_bytes", "ram_high_bytes", "partitions"),
}
_OF_WEIGHTS = {"params", "weight_bytes", "weight_type"}
_OF_LOADING = ("min_version", "flex_ops", "custom_ops")
WORKER_DIED = "its worker died"


def scan_rows(
    member: Member,
    settings: Settings,
    columns: Collection[str] = EVERY_FIGURE,
    by: By | None = None,
) -> Iterator[ScanRow]:
    """The totals of each signature, or what went wrong. With `by`, each row has its groups."""
    remarks, kind = [], GroupedRow if by else ScanRow
    try:
        with faults_as_errors():
            model = member.read(_scrutiny_for(settings, columns))
            try:
                analysis = Analysis(member.name, model, settings)
            except NoContext:
                analysis = Analysis(member.name, model, settings._replace(context=None))
                remarks.append(_NO_CONTEXT)
            digest = member.sha256() if "sha256" in columns else None
    except TflopsError as error:
        yield kind(member.name, error=str(error))
        return
    measures = Measurer(analysis).of
    for signature in analysis.signatures:
        try:
            with faults_as_errors():
                fields = _fields(found := measures(analysis.count(signature)), remarks, columns)
                if by:
                    fields["groups"] = rollup(found.layout.rows, found.layout.blocks, by)
            yield kind(member.name, signature.name, sha256=digest, **fields)
        except TflopsError as error:
            yield kind(member.name, signature.name, error=str(error))


def _scrutiny_for(settings: Settings, columns: Collection[str]) -> Scrutiny:
    if settings.zeros and "nonzero_macs" in columns:
        return Scrutiny.WEIGHTS
    if not _OF_A_RUNTIME.isdisjoint(columns):
        return Scrutiny.SCALES
    return Scrutiny.SHAPES if _OF_WEIGHTS.isdisjoint(columns) else Scrutiny.CONSTANTS


def _fields(measures: Measures, remarks: list[str], columns: Collection[str]) -> dict[str, Any]:
    counted, settings = measures.counted, measures.analysis.settings
    plans = settings.target and ("arena_bytes" in columns or "note" in columns)
    if plans and measures.micro.reason:
        remarks = [f"The arena is unknown: {measures.micro.reason}.", *remarks]
    if plans:
        remarks = [*remarks, *(each.message for each in on_a_needed_npu(measures))]
    if counted.variant.is_rescaled:
        remarks = [*remarks, *(each.message for each in counted.variant.notes)]
    shapes = [format_shape(each.as_reported.shape) for each in counted.inputs]
    loading = {name: getattr(measures.loading, name) for name in _OF_LOADING if name in columns}
    return loading | {
        "totals": measures.totals({*columns, "flops"} if "flops_at_least" in columns else columns),
        "partitions": measures.partitions if "partitions" in columns else None,
        "reason": first_doubt(counted),
        "settings": settings.as_given(),
        "note": " ".join(remarks) or None,
        "inputs": " ".join(shapes) or None,
        "precision": measures.precision.name if "precision" in columns else None,
        "weight_type": measures.parameters.commonest_type if "weight_type" in columns else None,
    }


class Scanner(NamedTuple):
    settings: Settings
    folder: str  # where relative paths start, which a worker elsewhere cannot know
    by: By | None = None
    columns: frozenset[str] = EVERY_FIGURE

    def __call__(self, batch: Sequence[Candidate]) -> list[ScanRow]:
        return [row for candidate in batch for row in self.rows(candidate)]

    def rows(self, candidate: Candidate) -> Iterator[ScanRow]:
        for member in candidate.members(self.folder):
            yield from scan_rows(member, self.settings, self.columns, self.by)
