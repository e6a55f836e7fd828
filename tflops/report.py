"""What an analysis finds. The fields are the keys of the JSON report (docs/formats.md)."""

from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from tflops.graph import OptionValue, Shape
from tflops.ops.rule import Kind, Status
from tflops.settings import Convention, Settings

SCHEMA = 1
HIDDEN_WEIGHTS = "hidden-weights"  # the code of the note that parameters are missing


@dataclass(frozen=True, slots=True)
class Input:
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


class Setting(NamedTuple):
    """One of an operator's options."""

    name: str
    value: OptionValue


@dataclass(frozen=True, slots=True)
class Row:
    """One operator, over all its runs. The rows of a subgraph follow their caller's."""

    subgraph: int
    index: int
    type: str
    name: str
    kind: Kind
    status: Status
    reason: str | None
    runs: int
    depth: int  # how many callers it has above it
    flops: int | None
    macs: int | None
    other_ops: int | None
    bias_ops: int | None
    converter_ops: int | None
    params: int
    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]
    precision: str
    options: tuple[Setting, ...]
    live_bytes: int | None
    composite: str | None  # the composite operator that it is, or is part of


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
    name: str
    shape: Shape
    dtype: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Memory:
    peak_op: int | None  # a position in `Report.ops`
    peak_tensors: tuple[LiveTensor, ...]
    peak_reason: str | None  # why the peak is unknown
    arena_reason: str | None


@dataclass(frozen=True, slots=True)
class EntryPoint:
    name: str | None
    flops: int
    macs: int
    other_ops: int
    bias_ops: int
    converter_ops: int
    complete: bool
    inputs: tuple[Input, ...]


@dataclass(frozen=True, slots=True)
class Note:
    code: str
    message: str
    incomplete: bool = False  # this is a reason why the count is incomplete


@dataclass(frozen=True, slots=True)
class Report:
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

    def __repr__(self) -> str:
        return f"Report({self.model!r}, signature={self.signature!r}, {self.totals})"

    def to_dict(self) -> dict[str, Any]:
        """What `tflops show --format json` prints."""
        report = {"schema": SCHEMA, **plain(self), "settings": self.settings.as_keywords()}
        for row in report["ops"]:
            row["options"] = dict(row["options"])
        return report


def plain(value: Any) -> Any:
    """Records as dicts and tuples as lists, all the way down."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in field_names(value.__class__)}
    return value.value if isinstance(value, Enum) else value


@cache
def field_names(record: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(record))
