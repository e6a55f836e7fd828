"""One operator of a report."""

from typing import NamedTuple

from tflops.base.cost import Convention, Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.results.certainty import Certainty, certainty_of_row
from tflops.results.records import ReadOnly

_HIDING_WEIGHTS = (Kind.COMPILED, Kind.OPAQUE)


RowOptions = ReadOnly[str | bool | int | tuple[int, ...]]  # equal operators share them


class Row(NamedTuple):
    """One operator, over all its runs. The rows of a subgraph follow their caller's."""

    # A tuple, because a frozen dataclass takes several times as long to make.
    subgraph: int
    index: int  # type: ignore[assignment]
    type: str
    name: str
    scope: str  # the module that it came from, with `/` between levels
    kind: Kind
    status: Status
    reason: str | None
    flops: int | None
    macs: int | None
    other_ops: int | None
    bias_ops: int | None
    converter_ops: int | None
    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]
    precision: str
    options: RowOptions
    runs: int
    depth: int  # how many callers it has above it
    params: int
    live_bytes: int | None
    composite: str | None  # the composite operator that it is, or is part of
    certainty: Certainty = Certainty.UNKNOWN  # of its FLOPs and MACs
    weight_type: str | None = None  # as the file stores a layer's weights or a lookup's table
    moved_bytes: int | None = None  # its operands read and its outputs written
    nonzero_macs: int | None = None  # with `zeros`: those whose weight is not zero
    time: float | None = None  # with a profile: its own mean for one inference
    delegated: bool | None = None  # if the profile is of a run with a delegate
    xnnpack: bool | None = None  # whether LiteRT's default delegate takes it
    xnnpack_reason: str | None = None  # why it does not
    weight_bytes: int | None = None  # what its `params` occupy as stored

    @property
    def is_npu_layer(self) -> bool:
        return self.type.startswith("NPU_") and self.depth > 0

    @property
    def is_inside_a_composite(self) -> bool:
        return self.composite is not None and self.type != self.composite

    @property
    def hides_weights(self) -> bool:
        """Whether it may hold more parameters than could be counted."""
        return self.kind in _HIDING_WEIGHTS

    @property
    def cost(self) -> Cost:
        """What it adds to the totals."""
        bias, others = self.bias_ops or 0, self.other_ops or 0
        return Cost(self.macs or 0, bias, others - bias, self.converter_ops or 0)

    def with_convention(self, before: Convention, now: Convention) -> "Row":
        """Return this row with its FLOPs and their certainty derived by another convention."""
        # A row does not record whether its number of runs is known. If it is less certain than it
        # would be with known runs, then that number is unknown.
        with_known_runs = certainty_of_row(self.status, self.reason, before, runs_are_known=True)
        runs_are_known = self.certainty is with_known_runs
        return self._replace(
            flops=None if self.flops is None else now.flops(self.cost),
            certainty=certainty_of_row(
                self.status, self.reason, now, runs_are_known=runs_are_known
            ),
        )


def number_of(row: Row) -> str:
    """Return an operator's number in the table, such as `3`, or `1:3` in a called subgraph."""
    if not row.depth:
        return str(row.index)
    return f"{'npu' if row.is_npu_layer else row.subgraph}:{row.index}"


def label_of(row: Row) -> str:
    return f"{row.type} #{number_of(row)}"
