"""What a model needs of LiteRT on a phone or a desktop: memory, a release and libraries."""

from dataclasses import dataclass

from tflops.results.records import ReadOnly

PARTS = ("weights", "activations", "indirection", "scratch", "state", "bookkeeping")


@dataclass(frozen=True, slots=True)
class Range:
    low_bytes: int
    high_bytes: int


@dataclass(frozen=True, slots=True)
class LiteRT:
    """The heap is one interpreter's, with XNNPACK and one thread, and without the mapped file."""

    ram_low_bytes: int | None = None
    ram_high_bytes: int | None = None
    parts: ReadOnly[Range] | None = None
    reason: str | None = None  # why there is no range
    costliest_op: int | None = None  # a position in `Report.ops`, if one operator dominates
    measured_bytes: int | None = None  # with --measure
    min_version: str | None = None  # the oldest TensorFlow Lite that has all its operators
    version_reason: str | None = None  # why there is none
    flex_ops: tuple[str, ...] | None = None  # None in a file that did not record them
    custom_ops: tuple[str, ...] | None = None
