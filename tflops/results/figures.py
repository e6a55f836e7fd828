"""The table of figures. Reports, scans, sweeps, diffs, budgets and every format read it.

To add one, give it a row, a field in each record below and in `ScanRow`, and a method of the same
name in `analysis/measures.py`.
"""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypedDict

from tflops.cost import Convention
from tflops.results import certainty as rated
from tflops.results.certainty import Causes, Certainty, Rating, of_value
from tflops.results.records import Lazy
from tflops.units import format_count


class Unit(StrEnum):
    FLOPS = "FLOPs"
    MACS = "MACs"
    OPERATIONS = "operations"
    PARAMETERS = "parameters"
    BYTES = "bytes"

    def spell(self, count: int) -> str:
        symbols = {Unit.BYTES: "B", Unit.PARAMETERS: "", Unit.OPERATIONS: ""}
        return format_count(count, symbols.get(self, self))


class Shown(Flag):
    """Where people see a figure. JSON, CSV and a diff have them all."""

    NOWHERE_ELSE = 0
    UNDER_THE_TABLE = auto()
    ON_THE_PAGE = auto()
    IN_A_SCAN = auto()
    IN_A_SWEEP = auto()
    UNLESS_ZERO = auto()  # most models have none of it
    ON_REQUEST = auto()  # it is None without its flag, and then no view has it

    IN_A_REPORT = UNDER_THE_TABLE | ON_THE_PAGE
    IN_LISTS = IN_A_SCAN | IN_A_SWEEP


class Limit(NamedTuple):
    """How a budget limits a figure."""

    key: str  # the keyword, from which the flag and the budget file's key follow
    example: str
    blames: str  # the field of a row that shows which operators are at fault


class Figure(NamedTuple):
    name: str  # in JSON, CSV and the API
    label: str  # in a sentence
    unit: Unit
    rating: Rating
    shown: Shown = Shown.NOWHERE_ELSE
    column: str = ""  # its heading in a list of models or sizes
    limit: Limit | None = None
    reason: Callable[[Any], str | None] = lambda _: None  # why it alone is not exact

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def may_be_an_estimate(self) -> bool:
        return self.unit in (Unit.FLOPS, Unit.OPERATIONS)

    def certainty(self, value: int | None, causes: Causes, convention: Convention) -> Certainty:
        return of_value(value, self.rating(causes, convention) if causes else Certainty.EXACT)


def _why_no_size(report: Any) -> str | None:
    if any(note.code == "linked-model" for note in report.notes):
        return "a firmware image does not say where its model ends"
    return "--rescale changes the size of its constants" if report.settings.rescale else None


_EVERYWHERE = Shown.IN_A_REPORT | Shown.IN_LISTS
_ROWS = (
    Figure(
        "flops", "FLOPs", Unit.FLOPS, rated.of_flops, Shown.ON_THE_PAGE | Shown.IN_LISTS, "FLOPs",
        Limit("max_flops", "600M", blames="flops"),
    ),
    Figure(
        "macs", "MACs", Unit.MACS, rated.of_the_walk, Shown.ON_THE_PAGE | Shown.IN_LISTS, "MACs",
        Limit("max_macs", "300M", blames="macs"),
    ),
    Figure("other_ops", "other operations", Unit.OPERATIONS, rated.of_all_work),
    Figure(
        "params", "parameters", Unit.PARAMETERS, rated.of_weights, _EVERYWHERE, "Params",
        Limit("max_params", "3.5M", blames="params"),
    ),
    Figure("weight_bytes", "weights", Unit.BYTES, rated.of_weights, Shown.IN_A_REPORT),
    Figure(
        "file_bytes", "file size", Unit.BYTES, rated.of_a_sum, Shown.IN_A_SCAN, "Size",
        Limit("max_size", "4MB", blames="params"), _why_no_size,
    ),
    Figure(
        "peak_activation_bytes", "peak activations", Unit.BYTES, rated.of_the_walk, _EVERYWHERE,
        "Peak", Limit("max_memory", "256KiB", blames="live_bytes"),
        attrgetter("memory.peak_reason"),
    ),
    Figure(
        "arena_head_bytes", "arena head", Unit.BYTES, rated.of_the_file, Shown.IN_A_SCAN,
        "Arena head", Limit("max_arena", "96KiB", blames="live_bytes"),
        attrgetter("memory.arena_reason"),
    ),
    Figure(
        "arena_bytes", "arena", Unit.BYTES, rated.of_the_stored_size,
        Shown.ON_THE_PAGE | Shown.IN_LISTS, "Arena",
        Limit("max_arena", "96KiB", blames="live_bytes"), attrgetter("micro.reason"),
    ),
    Figure(
        "state_bytes", "state", Unit.BYTES, rated.of_the_file,
        Shown.IN_A_REPORT | Shown.UNLESS_ZERO,
    ),
    Figure("moved_bytes", "moved", Unit.BYTES, rated.of_the_walk),
    Figure(
        "prepared_bytes", "prepared", Unit.BYTES, rated.of_a_sum,
        Shown.IN_A_REPORT | Shown.UNLESS_ZERO,
    ),
    Figure(
        "nonzero_macs", "nonzero MACs", Unit.MACS, rated.of_the_walk,
        _EVERYWHERE | Shown.ON_REQUEST, "Nonzero MACs",
    ),
    Figure(
        "flops_per_second", "FLOPs per second", Unit.FLOPS, rated.of_flops,
        Shown.ON_THE_PAGE | Shown.IN_LISTS | Shown.ON_REQUEST, "FLOP/s",
    ),
)  # fmt: skip
FIGURES = {figure.name: figure for figure in _ROWS}
_HEAD, _ARENA = FIGURES["arena_head_bytes"], FIGURES["arena_bytes"]


def figures_on(
    target: str | None, shown: Shown = Shown.NOWHERE_ELSE, requested: Container[str] = ()
) -> list[Figure]:
    """The figures that a view shows. With a target, a narrow view has the arena for its head."""
    left_out = _ARENA if not target else _HEAD if shown else None
    return [
        each._replace(label=f"arena on {target}") if each is _ARENA else each
        for each in _ROWS
        if each is not left_out and shown in each.shown
        if each.name in requested or Shown.ON_REQUEST not in each.shown
    ]


def requested_of(sources: Iterable["HasFigures | None"]) -> set[str]:
    """The figures that need a flag, and that any of these has."""
    names = [each.name for each in _ROWS if Shown.ON_REQUEST in each.shown]
    return {n for each in sources if each for n in names if each.figure(n).value is not None}


def limited_on(target: str | None) -> dict[str, Figure]:
    """The figure for each budget key. The whole arena comes after the head, and so wins."""
    return {figure.limit.key: figure for figure in figures_on(target) if figure.limit}


LIMITED = limited_on(None)


class Reading(NamedTuple):
    """A figure's value, which means nothing without its certainty."""

    value: int | None
    certainty: Certainty

    @property
    def exact(self) -> int | None:
        return self.value if self.certainty is Certainty.EXACT else None


class HasFigures(Protocol):
    def figure(self, name: str) -> Reading: ...


@dataclass(frozen=True, slots=True)
class Totals(Lazy):
    """Unless `complete`, the counts are only what could be counted."""

    flops: int
    macs: int
    other_ops: int
    params: int
    weight_bytes: int
    file_bytes: int | None  # None where rescaling has made constants grow
    peak_activation_bytes: int | None
    arena_head_bytes: int | None
    state_bytes: int | None
    complete: bool
    moved_bytes: int | None = None  # read and written by all operators
    prepared_bytes: int | None = None  # made by setup operators, and then read by each inference
    nonzero_macs: int | None = None  # with `zeros`: those whose weight is not zero
    flops_per_second: int | None = None  # with `rate`, and rounded up


@dataclass(frozen=True, slots=True)
class Certainties(Lazy):
    """How sure each figure is. It can also be indexed by a figure's name."""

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
    arena_bytes: Certainty = Certainty.UNKNOWN
    prepared_bytes: Certainty = Certainty.UNKNOWN
    nonzero_macs: Certainty = Certainty.UNKNOWN
    flops_per_second: Certainty = Certainty.UNKNOWN

    def __getitem__(self, figure: str) -> Certainty:
        certainty: Certainty = getattr(self, FIGURES[figure].name)
        return certainty


Quantity = int | float | str


class Limits(TypedDict, total=False):
    """The budget keys again, for type checkers."""

    max_flops: Quantity | None
    max_macs: Quantity | None
    max_params: Quantity | None
    max_size: Quantity | None
    max_memory: Quantity | None
    max_arena: Quantity | None
