"""The work that a worker does to make a scan's rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tflops.analysis.scanning import scanned
from tflops.errors import TflopsError
from tflops.results.report import Report
from tflops.results.rollup import By, Group, GroupedRow, rollup
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.settings import Settings
from tflops.sources.folders import Candidate


class Job(NamedTuple):
    settings: Settings
    folder: str  # where relative paths start, which a worker elsewhere cannot know
    by: By | None = None
    columns: frozenset[str] = frozenset(COLUMNS)

    def __call__(self, batch: Sequence[Candidate]) -> list[ScanRow]:
        return [row for candidate in batch for row in self.rows(candidate)]

    def rows(self, candidate: Candidate) -> Iterator[ScanRow]:
        for member in candidate.members(self.folder):
            for row, report in scanned(member, self.settings, self.columns):
                yield _grouped(row, report, self.by) if self.by and report else row


def _grouped(row: ScanRow, report: Callable[[], Report], by: By) -> ScanRow:
    try:
        return with_groups(row, rollup(report(), by))
    except TflopsError as error:
        return ScanRow(row.model, row.signature, error=str(error))


def with_groups(row: ScanRow, groups: tuple[Group, ...]) -> GroupedRow:
    return GroupedRow(**{name: getattr(row, name) for name in COLUMNS}, groups=groups)
