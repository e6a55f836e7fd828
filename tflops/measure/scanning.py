"""Make the rows of a scan. Only the columns that are asked for are worked out."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tflops.base.errors import NoContext, TflopsError, faults_as_errors
from tflops.base.units import format_shape
from tflops.count.counter import ModelCounter
from tflops.measure.figures import ModelFigures, SignatureFigures
from tflops.measure.notes import first_doubt, notes_on_a_needed_npu
from tflops.reading.tensors import TensorDetail
from tflops.results.groups import By, GroupedRow, rollup
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.results.settings import Settings
from tflops.sources.folders import Candidate
from tflops.sources.members import Member

# A digest reads every byte of the model, so it is worked out only on request.
DEFAULT_COLUMNS = frozenset(COLUMNS) - {"sha256"}
DOES_NOT_RUN = "It does not run: "
WORKER_DIED = "its worker died"
_NO_CONTEXT = "--context does not apply, because it is no language model with a KV cache."
_COLUMNS_THAT_NEED_SCALES = {
    *("arena_bytes", "arena_head_bytes", "note", "runs"),
    *("ram_low_bytes", "ram_high_bytes", "partitions"),
}
_COLUMNS_THAT_NEED_CONSTANTS = {"params", "weight_bytes", "weight_type"}
_COLUMNS_ON_LOADING = {"min_version", "flex_ops", "custom_ops"}


def scan_rows(
    member: Member,
    settings: Settings,
    columns: Collection[str] = DEFAULT_COLUMNS,
    by: By | None = None,
) -> Iterator[ScanRow]:
    """Yield a row for each signature of a model, with its totals or with what went wrong.

    With `by`, each row also has its operators summed in groups.
    """
    row_type = GroupedRow if by else ScanRow
    try:
        with faults_as_errors():
            counter = _counter_for(member, settings, columns)
            digest = member.sha256() if "sha256" in columns else None
    except TflopsError as error:
        yield row_type(member.name, error=str(error))
        return
    wanted = {*columns, "flops"} if "flops_at_least" in columns else columns
    model_figures = ModelFigures(counter, wanted)
    remarks = [] if counter.settings.context == settings.context else [_NO_CONTEXT]
    for signature in counter.signatures:
        try:
            with faults_as_errors():
                figures = model_figures.measure(counter.count(signature))
                fields = _fields(figures, remarks, columns)
                if by:
                    fields["groups"] = rollup(figures.layout.rows, figures.layout.blocks, by)
            yield row_type(member.name, signature.name, sha256=digest, **fields)
        except TflopsError as error:
            yield row_type(member.name, signature.name, error=str(error))


def _counter_for(member: Member, settings: Settings, columns: Collection[str]) -> ModelCounter:
    """Read a model. A zoo can mix language models with others, for which --context is dropped."""
    model = member.read(_tensor_detail_for(settings, columns))
    try:
        return ModelCounter(member.name, model, settings)
    except NoContext:
        return ModelCounter(member.name, model, settings._replace(context=None))


def _tensor_detail_for(settings: Settings, columns: Collection[str]) -> TensorDetail:
    """Return how much of a model's tensors must be read for these columns."""
    if settings.zeros and "nonzero_macs" in columns:
        return TensorDetail.WEIGHTS
    if settings.quantize or not _COLUMNS_THAT_NEED_SCALES.isdisjoint(columns):
        return TensorDetail.SCALES
    if not _COLUMNS_THAT_NEED_CONSTANTS.isdisjoint(columns):
        return TensorDetail.CONSTANTS
    return TensorDetail.SHAPES


def _fields(
    figures: SignatureFigures, remarks: list[str], columns: Collection[str]
) -> dict[str, Any]:
    """Return the fields of a signature's row."""
    shapes = [format_shape(each.as_reported.shape) for each in figures.count.inputs]
    fields: dict[str, Any] = {
        "totals": figures.totals,
        "reason": first_doubt(figures.count),
        "settings": figures.counter.settings.as_given(),
        "note": " ".join(_all_remarks(figures, remarks, columns)) or None,
        "inputs": " ".join(shapes) or None,
    }
    if "outputs" in columns:
        results = (each.shape for each in figures.count.outputs)
        fields["outputs"] = " ".join(map(format_shape, results)) or None
    if "runs" in columns and figures.counter.settings.target:
        fields["runs"] = figures.micro.runs
    if "precision" in columns:
        fields["precision"] = figures.precision.name
    if "weight_type" in columns:
        fields["weight_type"] = figures.parameters.commonest_type
    if "partitions" in columns:
        fields["partitions"] = figures.partitions
    for name in _COLUMNS_ON_LOADING.intersection(columns):
        fields[name] = getattr(figures.model.loading_needs, name)
    return fields


def _all_remarks(
    figures: SignatureFigures, remarks: list[str], columns: Collection[str]
) -> Iterator[str]:
    """Yield the sentences of the column `note`, which say where a flag did not simply apply."""
    has_target = figures.counter.settings.target is not None
    shows_arena = has_target and ("arena_bytes" in columns or "note" in columns)
    if shows_arena and figures.micro.reason:
        problem = DOES_NOT_RUN if figures.micro.runs is False else "The arena is unknown: "
        yield f"{problem}{figures.micro.reason}."
    yield from remarks
    if shows_arena:
        yield from (each.message for each in notes_on_a_needed_npu(figures))
    if figures.count.variant.is_rescaled or figures.counter.settings.quantize:
        yield from (each.message for each in figures.count.variant.notes)


class Scanner(NamedTuple):
    """Everything that a worker process needs in order to scan files."""

    settings: Settings
    folder: str  # where relative paths start, which a worker elsewhere cannot know
    by: By | None = None
    columns: frozenset[str] = DEFAULT_COLUMNS
    # With limits, this gives the rows of each model their verdicts.
    judge: Callable[[Member, Iterable[ScanRow]], Iterable[ScanRow]] | None = None

    def __call__(self, batch: Sequence[Candidate]) -> list[ScanRow]:
        return [row for candidate in batch for row in self.rows(candidate)]

    def rows(self, candidate: Candidate) -> Iterator[ScanRow]:
        for member in candidate.members(self.folder):
            rows = scan_rows(member, self.settings, self.columns, self.by)
            yield from self.judge(member, rows) if self.judge else rows
