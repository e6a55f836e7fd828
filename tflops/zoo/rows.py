"""A scan's rows, and the work that a worker does to make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tflops.analysis.inputs import check_names, chosen_signatures
from tflops.analysis.measure import Meter
from tflops.analysis.notes import notes_on
from tflops.errors import TflopsError
from tflops.graph import Model, Signature
from tflops.reading.paths import Candidate
from tflops.report import plain
from tflops.settings import Settings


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
        signatures, meter = chosen_signatures(model, self.settings.signature), Meter(model)
        check_names(model, signatures, self.settings)
        for signature in signatures:
            try:
                yield self._row(name, meter, signature)
            except TflopsError as error:
                yield ScanRow(name, signature.name, error=str(error))

    def _row(self, name: str, meter: Meter, signature: Signature) -> ScanRow:
        count = meter.count(signature, self.settings)
        figures = plain(meter.measure(signature, self.settings).totals)
        if count.run.is_compiled:  # a row has no notes to say that these are missing
            figures |= {"params": None, "weight_bytes": None}
        if not count.complete:
            notes = notes_on(meter.model, count.ports, count.run, self.settings)
            figures["reason"] = notes[0].message
        return ScanRow(name, signature.name, **figures)
