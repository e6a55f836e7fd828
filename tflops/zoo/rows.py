"""The work that a worker does to make a scan's rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflops.analysis import scan_rows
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
            yield from scan_rows(member, self.settings)
