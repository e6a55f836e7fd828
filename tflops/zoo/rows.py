"""A scan's rows, and the work that a worker does to make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflops.analysis import Analysis
from tflops.analysis.notes import notes_on_doubts
from tflops.analysis.totals import Measured
from tflops.cost import Kind
from tflops.errors import TflopsError
from tflops.graph import Model
from tflops.report import Certainties, plain
from tflops.settings import Settings
from tflops.sources.paths import Candidate


@dataclass(frozen=True, slots=True)
class ScanRow:
    """One signature of one model. With an `error`, it has no figures."""

    model: str
    signature: str | None = None
    flops: int | None = None
    macs: int | None = None
    other_ops: int | None = None
    params: int | None = None
    weight_bytes: int | None = None
    file_bytes: int | None = None
    peak_activation_bytes: int | None = None
    arena_head_bytes: int | None = None
    state_bytes: int | None = None
    complete: bool = False
    reason: str | None = None  # why it is incomplete
    error: str | None = None
    certainty: Certainties | None = None

    def to_dict(self) -> dict[str, Any]:
        """One line of `tflops scan --format jsonl`."""
        return dict(plain(self))


class Job(NamedTuple):
    settings: Settings
    folder: str  # where relative paths start, which a worker elsewhere cannot know

    def __call__(self, batch: Sequence[Candidate]) -> list[ScanRow]:
        return [row for candidate in batch for row in self.rows(candidate)]

    def rows(self, candidate: Candidate) -> Iterator[ScanRow]:
        for member in candidate.members(self.folder):
            try:
                yield from self._model_rows(member.name, member.read())
            except TflopsError as error:
                yield ScanRow(member.name, error=str(error))

    def _model_rows(self, name: str, model: Model) -> Iterator[ScanRow]:
        analysis = Analysis(name, model, self.settings)
        for signature in analysis.signatures:
            try:
                yield _row(name, analysis.measure(signature))
            except TflopsError as error:
                yield ScanRow(name, signature.name, error=str(error))


def _row(name: str, measured: Measured) -> ScanRow:
    totals, count = measured.totals, measured.counted
    is_compiled = Kind.COMPILED in measured.parameters.kinds
    return ScanRow(
        model=name,
        signature=count.signature.name,
        flops=totals.flops,
        macs=totals.macs,
        other_ops=totals.other_ops,
        params=None if is_compiled else totals.params,
        weight_bytes=None if is_compiled else totals.weight_bytes,
        file_bytes=totals.file_bytes,
        peak_activation_bytes=totals.peak_activation_bytes,
        arena_head_bytes=totals.arena_head_bytes,
        state_bytes=totals.state_bytes,
        complete=totals.complete,
        reason=None
        if totals.complete
        else next(n.message for n in notes_on_doubts(count) if n.incomplete),
        certainty=measured.certainty,
    )
