"""The work that a worker does to make a scan's rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflops.measure.scanning import EVERY_FIGURE, scan_rows
from tflops.results.groups import By
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.sources.folders import Candidate

WORKER_DIED = "its worker died"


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
