"""One line of a scan. The fields are its columns, so new ones go last."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tflops.results.certainty import Certainty
from tflops.results.figures import Certainties, Reading
from tflops.results.records import plain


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
    certainty: Certainties | None = None
    settings: Mapping[str, Any] | None = field(default=None, hash=False)  # the flags, as given
    note: str | None = None  # on a flag that does not apply to it
    arena_bytes: int | None = None  # the whole of it, for a target
    moved_bytes: int | None = None
    inputs: str | None = None  # their shapes, such as "1x224x224x3 1x10"
    precision: str | None = None  # the type that most of the parameters are stored in
    prepared_bytes: int | None = None
    nonzero_macs: int | None = None
    flops_per_second: int | None = None

    def figure(self, name: str) -> Reading:
        """A figure with its certainty."""
        certainty = self.certainty[name] if self.certainty else Certainty.UNKNOWN
        return Reading(getattr(self, name), certainty)

    def to_dict(self) -> dict[str, Any]:
        """One line of `tflops scan --format jsonl`."""
        return dict(plain(self))
