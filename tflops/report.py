"""What an analysis finds. The fields are the keys of the JSON report (docs/formats.md)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, cast

from tflops.cost import Certainty, Convention, Cost, Kind, Status
from tflops.displayed import Displayed
from tflops.graph import OptionValue, Shape, is_known
from tflops.settings import Settings

SCHEMA = 1
HIDDEN_WEIGHTS = "hidden-weights"  # the code of the note that parameters are missing
_HIDING_WEIGHTS = (Kind.COMPILED, Kind.OPAQUE)


@dataclass(frozen=True, slots=True)
class Input:
    """An input of a signature, at the size that it is counted at."""

    name: str
    shape: Shape | None  # -1 for an open size; None if even the rank is open
    dtype: str


@dataclass(frozen=True, slots=True)
class Totals:
    """Unless `complete`, the counts are only what could be counted."""

    flops: int
    macs: int
    other_ops: int
    params: int
    weight_bytes: int
    file_bytes: int
    peak_activation_bytes: int | None
    arena_head_bytes: int | None
    state_bytes: int | None
    complete: bool
    moved_bytes: int | None = None  # read and written by all operators


@dataclass(frozen=True, slots=True)
class Certainties:
    """How sure each figure of `Totals` is. It can also be indexed by a figure's name."""

    flops: Certainty = Certainty.UNKNOWN
    macs: Certainty = Certainty.UNKNOWN
    other_ops: Certainty = Certainty.UNKNOWN
    params: Certainty = Certainty.UNKNOWN
    weight_bytes: Certainty = Certainty.UNKNOWN
    file_bytes: Certainty = Certainty.UNKNOWN
    peak_activation_bytes: Certainty = Certainty.UNKNOWN
    arena_head_bytes: Certainty = Certainty.UNKNOWN
    state_bytes: Certainty = Certainty.UNKNOWN
    moved_bytes: Certainty = Certainty.UNKNOWN

    def __getitem__(self, figure: str) -> Certainty:
        if figure not in field_names(Certainties):
            raise KeyError(figure)
        return cast("Certainty", getattr(self, figure))


class RowOptions(Mapping[str, OptionValue]):
    """An operator's options by name. Read-only, because equal operators share them."""

    def __init__(self, items: Iterable[tuple[str, OptionValue]]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> OptionValue:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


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
        return cost_from(self.macs, self.other_ops, self.bias_ops, self.converter_ops)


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
class Memory:
    """Where the peak is, and why a memory figure is unknown."""

    peak_op: int | None  # a position in `Report.ops`
    peak_tensors: tuple[LiveTensor, ...]
    peak_reason: str | None  # why the peak is unknown
    arena_reason: str | None


@dataclass(frozen=True, slots=True)
class LanguageModel:
    """What a token costs in one signature. The last two are None unless the FLOPs are exact."""

    tokens: int  # in one run
    context: int
    kv_cache_bytes: int
    flops_per_token: int | None
    read_bytes_per_token: int | None  # of weights and cache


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
class Report(Displayed):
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
    certainty: Certainties = Certainties()
    language_model: LanguageModel | None = None
    other_models: tuple["ScanRow", ...] = ()  # in the same bundle
    micro: Micro = Micro()

    def __repr__(self) -> str:
        return f"Report({self.model!r}, signature={self.signature!r}, {self.totals})"

    @property
    def hides_weights(self) -> bool:
        """Whether the parameters and weight bytes lack those inside compiled operators."""
        return any(note.code == HIDDEN_WEIGHTS for note in self.notes)

    def figure(self, name: str) -> tuple[int | None, Certainty]:
        """One of the totals, or `arena_bytes`, with its certainty."""
        if name == "arena_bytes":
            is_fixed = all(each.shape is not None and is_known(each.shape) for each in self.inputs)
            certainty = Certainty.EXACT if is_fixed else Certainty.AT_LEAST
            return (
                self.micro.arena_bytes,
                certainty if self.micro.arena_bytes else Certainty.UNKNOWN,
            )
        return getattr(self.totals, name), self.certainty[name]

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the count is incomplete, and what would complete it."""
        return tuple(note.message for note in self.notes if note.incomplete)

    def to_dict(self) -> dict[str, Any]:
        """What `tflops show --format json` prints."""
        return {"schema": SCHEMA, **plain(self)}


def number_of(row: Row) -> str:
    """As the table shows it: a called subgraph numbers its operators from 0 again."""
    if not row.depth:
        return str(row.index)
    return f"{'npu' if row.is_npu_layer else row.subgraph}:{row.index}"


def label_of(row: Row) -> str:
    return f"{row.type} #{number_of(row)}"


def cost_from(macs: int | None, other: int | None, bias: int | None, converter: int | None) -> Cost:
    return Cost(macs or 0, bias or 0, (other or 0) - (bias or 0), converter or 0)


def plain(value: Any) -> Any:
    """Records as dicts and tuples as lists, all the way down."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, Mapping):
        return {name: plain(option) for name, option in value.items()}
    if isinstance(value, Settings):
        return value.as_keywords()
    if isinstance(value, Row) or is_dataclass(value):
        record: Any = type(value)
        return {name: plain(getattr(value, name)) for name in field_names(record)}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value


@cache
def field_names(record: Any) -> tuple[str, ...]:
    return Row._fields if record is Row else tuple(each.name for each in fields(record))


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
    settings: Mapping[str, Any] | None = field(
        default=None, hash=False
    )  # the counting flags that were given
    note: str | None = None  # on a flag that does not apply to it
    arena_bytes: int | None = None  # the whole of it, for a target
    moved_bytes: int | None = None
    inputs: str | None = None  # their shapes, such as "1x224x224x3 1x10"
    precision: str | None = None  # the type that most of the parameters are stored in

    def to_dict(self) -> dict[str, Any]:
        """One line of `tflops scan --format jsonl`."""
        return dict(plain(self))
