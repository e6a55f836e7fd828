"""The work that a worker does to make a scan's rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tflops.analysis import scanned
from tflops.collector import collector_paused
from tflops.errors import TflopsError
from tflops.report import Report, ScanRow, field_names
from tflops.rollup import By, GroupedRow, rollup
from tflops.settings import Settings
from tflops.sources.folders import Candidate


class Job(NamedTuple):
    settings: Settings
    folder: str  # where relative paths start, which a worker elsewhere cannot know
    by: By | None = None

    def __call__(self, batch: Sequence[Candidate]) -> list[ScanRow]:
        return [row for candidate in batch for row in self.rows(candidate)]

    def rows(self, candidate: Candidate) -> Iterator[ScanRow]:
        for member in candidate.members(self.folder):
            with collector_paused():
                rows = [
                    _with_groups(row, report, self.by) if self.by and report else row
                    for row, report in scanned(member, self.settings)
                ]
            yield from rows


def _with_groups(row: ScanRow, report: Callable[[], Report], by: By) -> ScanRow:
    try:
        fields = {name: getattr(row, name) for name in field_names(ScanRow)}
        return GroupedRow(**fields, groups=rollup(report(), by))
    except TflopsError as error:
        return ScanRow(row.model, row.signature, error=str(error))
