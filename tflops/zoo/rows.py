"""The work that a worker does to make a scan's rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflops.analysis import Analysis
from tflops.analysis.notes import notes_on_doubts
from tflops.analysis.totals import Measured
from tflops.cost import Kind
from tflops.errors import TflopsError
from tflops.graph import Model
from tflops.report import ScanRow
from tflops.settings import Settings
from tflops.sources.paths import Candidate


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
                yield _row(name, analysis.measure(signature), self.settings)
            except TflopsError as error:
                yield ScanRow(name, signature.name, error=str(error))


def _row(name: str, measured: Measured, settings: Settings) -> ScanRow:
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
        settings=settings.as_given(),
    )
