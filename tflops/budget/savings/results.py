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
    """The model as it would be after one change. A figure that cannot be exact is None.

    Attributes:
        change: The kind of change, such as `int8` or `input-size`.
        how: How to make it, in a few words.
        saved_file_bytes: The bytes that it takes out of the file, within the file's alignment.
        fits: Whether the model would then pass the limits, or null if none were given.
        verdict: The verdict on those limits.
        estimated_file_bytes: The range of the file's size, where the change makes that inexact.
        estimates: The figures that are given as they are today, though the change may lower them.
        worse: The figures that the change raises by 1% or more.
        input_shapes: For a smaller input, the value for `--input-shape`.
        does_not_run: Whether the target would refuse the model.
        at_least: The lower bound of each figure that is not exact, by its name.
    """

    KEYS = (
        *("change", "how", "saved_file_bytes", "fits", "verdict", "flops", "file_bytes"),
        *("estimated_file_bytes", "ram_low_bytes", "ram_high_bytes", "arena_bytes", "estimates"),
        *("worse", "input_shapes", "does_not_run", "at_least"),
    )

    change: str
    how: str
    totals: Totals
    saved_file_bytes: int | None = None
    verdict: Verdict | None = None
    estimates: tuple[str, ...] = ()
    worse: tuple[str, ...] = ()
    input_shapes: tuple[str, ...] = ()
    does_not_run: bool = False

    @property
    def fits(self) -> bool | None:
        return None if self.verdict is None else self.verdict is Verdict.PASS

    @property
    def estimated_file_bytes(self) -> Range | None:
        low, high = self.estimated_low_bytes, self.estimated_high_bytes
        return None if low is None or high is None else Range(low, high)


@dataclass(frozen=True, slots=True)
class SavingsResult(Displayed):
    """The changes that would make a model smaller or cheaper, with the best first.

    Attributes:
        schema: The version of this format.
        model: The model's path.
        signature: The signature that was counted.
        current: The model as it is. Its `change` is `none`.
        savings: The changes that would help, with the best first.
        file_parts: The file's bytes, as `weights`, `quantization` and `graph`. They add up to its
            size.
        compressed_bytes: The file's size under deflate, as in an APK or a download.
        is_compressed_size_exact: Whether that size is exact. For a large file it comes from
            samples.
        notes: What the counts assume or lack.
    """

    KEYS = (
        *("schema", "model", "signature", "current", "savings", "file_parts"),
        *("compressed_bytes", "is_compressed_size_exact", "notes"),
    )
    schema = SCHEMA

    model: str
    signature: str | None
    settings: Settings
    current: Saving
    savings: tuple[Saving, ...]
    file_parts: ReadOnly[int]
    compressed_bytes: int
    is_compressed_size_exact: bool
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        return f"SavingsResult({self.model!r}, {[each.change for each in self.savings]})"

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops savings --format json` prints."""
        return picked(self, self.KEYS)
