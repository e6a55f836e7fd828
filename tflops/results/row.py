"""One operator of a report."""

from typing import NamedTuple

from tflops.base.cost import Convention, Cost, Kind, Status
from tflops.base.graph import Shape
from tflops.results.certainty import Certainty, certainty_of_row
from tflops.results.records import ReadOnly

_HIDING_WEIGHTS = (Kind.COMPILED, Kind.OPAQUE)


RowOptions = ReadOnly[str | bool | int | tuple[int, ...]]  # equal operators share them


class Row(NamedTuple):
    """One operator, over all its runs. The rows of a subgraph follow their caller's.

    Attributes:
        subgraph: The index of its subgraph.
        index: Its position in that subgraph.
        type: The operator's name, such as `CONV_2D`.
        name: The name of its first output.
        scope: The module that it came from, with `/` between the levels.
        kind: Its family, such as `convolution`.
        status: `counted`, `free`, `setup`, `estimated` or `unknown`.
        reason: Why it is not simply counted.
        flops: Its FLOPs over all of its runs.
        macs: Its multiply-accumulates over all of its runs.
        other_ops: Its other operations, biases included.
        bias_ops: Its bias additions.
        converter_ops: Its FLOPs under the convention `converter`.
        inputs: The shapes of its inputs. An absent input is null.
        outputs: The shapes of its outputs.
        precision: The types that it computes with.
        options: Its options, under the names of the TensorFlow Lite schema.
        runs: How often it runs in one inference.
        depth: How many callers, such as loops, it has above it.
        params: The parameters that it is the first operator to use.
        live_bytes: The bytes of all activations that are alive while it runs.
        composite: The composite operator that it is, or that it is a part of.
        certainty: The certainty of its FLOPs and MACs.
        weight_type: The type in which the file stores its weights.
        moved_bytes: The bytes that it reads and writes.
        nonzero_macs: With `--zeros`, its MACs whose weight is not zero.
        time: With a profile, its own mean time for one inference.
        delegated: With a profile of a run that had a delegate, whether the delegate ran it.
        xnnpack: Whether XNNPACK, LiteRT's default delegate, takes it.
        xnnpack_reason: Why XNNPACK does not take it.
        weight_bytes: The bytes that its `params` occupy.
    """

    # A tuple, because a frozen dataclass takes several times as long to make.
    subgraph: int
    index: int  # type: ignore[assignment]
    type: str
    name: str
    scope: str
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
    depth: int
    params: int
    live_bytes: int | None
    composite: str | None
    certainty: Certainty = Certainty.UNKNOWN
    weight_type: str | None = None
    moved_bytes: int | None = None
    nonzero_macs: int | None = None
    time: float | None = None
    delegated: bool | None = None
    xnnpack: bool | None = None
    xnnpack_reason: str | None = None
    weight_bytes: int | None = None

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
