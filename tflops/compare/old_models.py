"""What every kind of baseline offers."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from tflops.compare.placement import Placement
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.sources.keys import Key, key_of
from tflops.sources.members import Member

Old = Member | Report | list[ScanRow]  # one model, in the form that the baseline has it
Models = Mapping[Key, Old]  # of one file, by their members' names; a plain model has none


class Baseline(Protocol):
    def placements(self, top: Key, *, is_a_named_folder: bool) -> list[Placement]:
        """The ways to lay the baseline over today's files, for the models at or below `top`."""

    def files(self, placement: Placement) -> Iterable[Key]:
        """The baseline's files that may hold a model."""

    def models(self, placement: Placement, file: Key) -> Models:
        """The models in one file, or none if the baseline lacks it."""


def by_member(file: str, found: Iterable[Member]) -> dict[Key, Member]:
    return {key_of(f"file{each.name.removeprefix(file)}")[1:]: each for each in found}
