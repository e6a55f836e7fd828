"""What an analysis finds. The fields are the keys of the JSON report (docs/formats.md)."""

from dataclasses import dataclass, field
from typing import Any

from tflops.cost import Convention, Cost
from tflops.displayed import Displayed
from tflops.graph import Shape
from tflops.results.certainty import Cause, Certainty
from tflops.results.figures import Certainties, Reading, Totals
from tflops.results.records import SCHEMA, Lazy, ReadOnly, plain
from tflops.results.rollup import GROUPINGS, Group, grouping, rollup
from tflops.results.row import Row, cost_from
from tflops.results.scan_row import ScanRow
from tflops.settings import Settings
from tflops.settings.values import whole_number


@dataclass(frozen=True, slots=True)
class Input:
    """An input of a signature, at the size that it is counted at."""

    name: str
    shape: Shape | None  # -1 for an open size; None if even the rank is open
    dtype: str


@dataclass(frozen=True, slots=True)
class Block:
    """A normalization layer that the converter broke into small operators."""

    type: str
    ops: tuple[int, ...]  # positions in `Report.ops`
    flops: int
    macs: int
    other_ops: int
    params: int


@dataclass(frozen=True, slots=True)
class Hint:
    """A constant scale or shift that could fold into the layer before it."""

    layer: int  # a position in `Report.ops`, like `ops`
    ops: tuple[int, ...]
    saved_ops: int
    saved_params: int


@dataclass(frozen=True, slots=True)
class LiveTensor:
    """An activation that is alive at the peak."""

    name: str
    shape: Shape
    dtype: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Memory(Lazy):
    """Where the peak is, and why a memory figure is unknown."""

    peak_op: int | None  # a position in `Report.ops`
    peak_tensors: tuple[LiveTensor, ...]
    peak_reason: str | None  # why the peak is unknown
    arena_reason: str | None


@dataclass(frozen=True, slots=True)
class LanguageModel:
    """What a token costs in one signature. The figures per token need exact FLOPs."""

    tokens: int  # in one run
    context: int  # 0 if no state grows with it
    kv_cache_bytes: int  # all of the state
    flops_per_token: int | None
    read_bytes_per_token: int | None  # of weights, cache and adapters
    fixed_cache_bytes: int = 0  # the part of the state that does not grow with the context
    active_params: int | None = None  # those that one token uses, if it picks among experts


@dataclass(frozen=True, slots=True)
class Micro:
    """What the model needs on a microcontroller. Each field is None where it does not apply."""

    target: str | None = None
    arena_bytes: int | None = None  # the smallest arena in which allocation succeeds
    head_bytes: int | None = None
    tail_bytes: int | None = None
    reason: str | None = None  # why there is no arena for the target
    operators: tuple[str, ...] | None = None  # the methods of the resolver that register them
    npu: str | None = None
    npu_sram_bytes: int | None = None
    variables: int | None = None  # how many resource variables it has
    parts: ReadOnly[int] | None = None  # the arena's bytes, by `ArenaPart`
    peak_tensors: tuple[LiveTensor, ...] = ()  # those that make up `parts["tensors"]`
    flash: ReadOnly[int] | None = None  # the file's bytes: weights, quantization and graph


@dataclass(frozen=True, slots=True)
class EntryPoint:
    """The totals of one signature."""

    name: str | None
    flops: int
    macs: int
    other_ops: int
    bias_ops: int
    converter_ops: int
    complete: bool
    inputs: tuple[Input, ...]
    certainty: Certainty = Certainty.UNKNOWN  # of its FLOPs
    language_model: LanguageModel | None = None
    causes: tuple[str, ...] | None = None  # of doubt, from which any convention's certainty follows

    @property
    def cost(self) -> Cost:
        return cost_from(self.macs, self.other_ops, self.bias_ops, self.converter_ops)


@dataclass(frozen=True, slots=True)
class Note:
    """What a count assumes or lacks. Programs go by the code."""

    code: str
    message: str
    incomplete: bool = False  # this is a reason why the count is incomplete


@dataclass(frozen=True, slots=True)
class Unassigned:
    """Measured time that the log does not prove to be one operator's."""

    name: str
    time: float


@dataclass(frozen=True, slots=True)
class Profile:
    """A measurement. The rows' times and the unassigned ones add up to its total."""

    unit: str  # `us` or `ticks`
    total: float  # the mean for one inference
    unassigned: tuple[Unassigned, ...]


class Figures(Lazy):
    """What a report and a summary have in common."""

    __slots__ = ()
    totals: Totals
    certainty: Certainties
    micro: Micro
    notes: tuple[Note, ...]

    def figure(self, name: str) -> Reading:
        """One of the totals, or `arena_bytes`, with its certainty."""
        return reading_in(self.totals, self.micro, self.certainty, name)

    @property
    def hides_weights(self) -> bool:
        """Whether the parameters and weight bytes lack those inside compiled operators."""
        return any(note.code == Cause.HIDDEN_WEIGHTS for note in self.notes)

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the count is incomplete, and what would complete it."""
        return tuple(note.message for note in self.notes if note.incomplete)


def reading_in(totals: Totals, micro: Micro, certainty: Certainties, name: str) -> Reading:
    return Reading(getattr(micro if hasattr(Micro, name) else totals, name), certainty[name])


@dataclass(frozen=True, slots=True)
class Report(Figures, Displayed):
    """The cost of one inference through one signature of a model."""

    model: str
    signature: str | None
    convention: Convention
    inputs: tuple[Input, ...]
    totals: Totals
    ops: tuple[Row, ...]
    blocks: tuple[Block, ...]
    hints: tuple[Hint, ...]
    memory: Memory
    signatures: tuple[EntryPoint, ...]
    model_params: int  # of all signatures, with shared weights once
    model_weight_bytes: int
    notes: tuple[Note, ...]
    settings: Settings
    certainty: Certainties = field(default_factory=Certainties)
    language_model: LanguageModel | None = None
    other_models: tuple[ScanRow, ...] = ()  # in the same bundle
    micro: Micro = Micro()
    profile: Profile | None = None

    def __repr__(self) -> str:
        return f"Report({self.model!r}, signature={self.signature!r}, {self.totals})"

    def groups(self, by: str, depth: int | None = None) -> tuple[Group, ...]:
        """The rows summed by `type`, `kind`, `scope` or `precision`, costliest first.

        Scopes form a tree, which `depth` cuts off after that many levels.
        """
        depth = whole_number("the depth", depth, 1, 1000)
        return rollup(self, grouping(by, GROUPINGS), depth)

    def to_dict(self) -> dict[str, Any]:
        """What `tflops show --format json` prints."""
        return {"schema": SCHEMA, **plain(self)}
