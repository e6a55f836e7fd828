"""What `savings` finds."""

from dataclasses import dataclass
from typing import Any

from tflops.budget.results import Verdict
from tflops.results.figures import HasTotals, Totals
from tflops.results.notes import Note
from tflops.results.records import SCHEMA, Displayed, ReadOnly, picked
from tflops.results.report import Range
from tflops.results.settings import Settings


@dataclass(frozen=True, slots=True)
class Saving(HasTotals):
    """The model as it would be after one change. A figure that cannot be exact is None."""

    KEYS = (
        *("change", "how", "saved_file_bytes", "fits", "verdict", "flops", "file_bytes"),
        *("estimated_file_bytes", "ram_low_bytes", "ram_high_bytes", "arena_bytes", "estimates"),
        *("worse", "input_shapes", "does_not_run", "at_least"),
    )

    change: str
    how: str  # what to do, in a few words
    totals: Totals
    saved_file_bytes: int | None = None  # where it is known, within the file's alignment
    verdict: Verdict | None = None  # of the limits, if any were given
    estimates: tuple[str, ...] = ()  # figures that are today's, though the change may lower them
    worse: tuple[str, ...] = ()  # figures that the change raises
    input_shapes: tuple[str, ...] = ()  # for a smaller input, as --input-shape takes them
    does_not_run: bool = False  # on the target

    @property
    def fits(self) -> bool | None:
        return None if self.verdict is None else self.verdict is Verdict.PASS

    @property
    def estimated_file_bytes(self) -> Range | None:
        low, high = self.estimated_low_bytes, self.estimated_high_bytes
        return None if low is None or high is None else Range(low, high)


@dataclass(frozen=True, slots=True)
class SavingsResult(Displayed):
    """The changes that would make a model smaller or cheaper, with the best first."""

    KEYS = (
        *("schema", "model", "signature", "current", "savings", "file_parts"),
        *("compressed_bytes", "is_compressed_size_exact", "notes"),
    )
    schema = SCHEMA

    model: str
    signature: str | None
    settings: Settings
    current: Saving  # the model as it is
    savings: tuple[Saving, ...]
    file_parts: ReadOnly[int]  # where the file's bytes go; they add up to its size
    compressed_bytes: int  # with deflate, as in an APK or a download
    is_compressed_size_exact: bool  # for a large file it is worked out from samples
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        return f"SavingsResult({self.model!r}, {[each.change for each in self.savings]})"

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops savings --format json` prints."""
        return picked(self, self.KEYS)
