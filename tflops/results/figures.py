"""The table of figures. Reports, scans, sweeps, diffs, budgets and every format read it.

To add one, give it a row in `Figures`, and a formula in `measure/figures.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Flag, StrEnum, auto

from tflops.base.units import format_count
from tflops.results.certainty import UNKNOWN, Certainty, Reading, flops_in
from tflops.results.records import ReadOnly
from tflops.results.settings import Settings


class Unit(StrEnum):
    FLOPS = "FLOPs"
    MACS = "MACs"
    OPERATIONS = "operations"
    PARAMETERS = "parameters"
    BYTES = "bytes"

    def spell(self, count: int) -> str:
        """Write a count with a prefix, such as `1.5 MB`."""
        return format_count(count, _SYMBOLS.get(self, self))


_SYMBOLS = {Unit.BYTES: "B", Unit.PARAMETERS: "", Unit.OPERATIONS: ""}


class Shown(Flag):
    """Where people see a figure. JSON and CSV have them all."""

    NOWHERE = 0
    UNDER_THE_TABLE = auto()
    WITH_WIDE = auto()  # under the table
    ON_THE_PAGE = auto()
    IN_A_SCAN = auto()
    IN_A_WIDE_SCAN = auto()
    IN_A_SWEEP = auto()
    IN_A_DIFF = auto()
    UNLESS_ZERO = auto()  # most models have none of it
    IN_A_REPORT = UNDER_THE_TABLE | ON_THE_PAGE | IN_A_DIFF
    IN_LISTS = IN_A_SCAN | IN_A_SWEEP | ON_THE_PAGE | IN_A_DIFF


@dataclass
class Figure:
    """Describes one figure, such as the FLOPs or the file size.

    It is also a descriptor: `report.flops` returns the figure if it is exact, and otherwise None.
    """

    label: str  # in a sentence
    unit: Unit
    meaning: str  # for the manual
    shown: Shown = Shown.NOWHERE
    column: str = ""  # its heading in a list of models or sizes
    needs: str = ""  # the setting without which it does not apply
    low_end: str = ""  # the figure with which it is shown as a range
    name: str = ""  # in JSON, CSV and the API

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, result: "Figures | None", _: type | None = None) -> int | None:
        return None if result is None else result.figure(self.name).value

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    def applies_with(self, settings: Settings) -> bool:
        return not self.needs or bool(getattr(settings, self.needs))


class Figures:
    """A result with an attribute for each figure, which is None unless the figure is exact."""

    __slots__ = ()

    # fmt: off
    flops = Figure(
        "FLOPs", Unit.FLOPS, "The work of one inference, under the convention.",
        Shown.IN_LISTS, "FLOPs",
    )
    macs = Figure(
        "MACs", Unit.MACS, "The multiply-accumulates.",
        Shown.ON_THE_PAGE | Shown.IN_A_WIDE_SCAN, "MACs",
    )
    other_ops = Figure("other operations", Unit.OPERATIONS, "All other work, biases included.")
    params = Figure(
        "parameters", Unit.PARAMETERS, "The elements of the weights.",
        Shown.IN_A_REPORT | Shown.IN_LISTS, "Params",
    )
    weight_bytes = Figure(
        "weights", Unit.BYTES, "What the parameters occupy as stored.", Shown.IN_A_REPORT
    )
    file_bytes = Figure(
        "file size", Unit.BYTES, "The model's bytes, unpacked.",
        Shown.IN_A_SCAN | Shown.IN_A_DIFF, "Size",
    )
    peak_activation_bytes = Figure(
        "peak activations", Unit.BYTES, "The most bytes of tensors that are alive at once.",
        Shown.WITH_WIDE | Shown.IN_A_WIDE_SCAN | Shown.ON_THE_PAGE | Shown.IN_A_DIFF, "Peak",
    )
    arena_head_bytes = Figure(
        "arena head", Unit.BYTES, "TFLite Micro's plan for the tensors, with reference kernels.",
        Shown.IN_A_WIDE_SCAN, "Arena head",
    )
    state_bytes = Figure(
        "state", Unit.BYTES, "The variables that last from one inference to the next.",
        Shown.IN_A_REPORT | Shown.UNLESS_ZERO,
    )
    arena_bytes = Figure(
        "arena", Unit.BYTES, "The smallest arena in which TFLite Micro allocates.",
        Shown.IN_LISTS, "Arena", needs="target",
    )
    moved_bytes = Figure("moved", Unit.BYTES, "What all operators read and write.")
    prepared_bytes = Figure(
        "prepared", Unit.BYTES, "Constants that are made once, such as expanded float16 weights.",
        Shown.WITH_WIDE | Shown.UNLESS_ZERO,
    )
    nonzero_macs = Figure(
        "nonzero MACs", Unit.MACS, "The MACs whose weight is not zero.",
        Shown.IN_A_REPORT | Shown.IN_LISTS, "Nonzero MACs", needs="zeros",
    )
    flops_per_second = Figure(
        "FLOPs per second", Unit.FLOPS, "The FLOPs times the rate, rounded up.",
        Shown.IN_LISTS, "FLOP/s", needs="rate",
    )
    bias_ops = Figure("bias additions", Unit.OPERATIONS, "One for each output that gets a bias.")
    converter_ops = Figure(
        "converter's count", Unit.OPERATIONS, "The FLOPs under the convention `converter`."
    )
    ram_low_bytes = Figure(
        "RAM's low end", Unit.BYTES, "The RAM in LiteRT is no less than this.", Shown.IN_A_DIFF
    )
    ram_high_bytes = Figure(
        "RAM's high end", Unit.BYTES, "The RAM in LiteRT is no more than this.",
        Shown.IN_A_REPORT | Shown.IN_LISTS, "RAM", low_end="ram_low_bytes",
    )
    estimated_low_bytes = Figure(
        "estimated size's low end", Unit.BYTES, "The low end of the quantized file's size.",
        needs="quantize",
    )
    estimated_high_bytes = Figure(
        "estimated file size", Unit.BYTES, "The high end of the quantized file's size.",
        Shown.IN_A_REPORT | Shown.IN_LISTS, "Estimated size", needs="quantize",
        low_end="estimated_low_bytes",
    )
    # fmt: on

    def figure(self, name: str) -> Reading:
        """Return a figure with its certainty, and with its lower bound if it is not exact."""
        raise NotImplementedError

    @property
    def at_least(self) -> Mapping[str, int]:
        """The lower bound of each figure that is not exact, but is known to be above 0."""
        return ReadOnly((name, least) for name in FIGURES if (least := self.figure(name).at_least))

    @property
    def flops_at_least(self) -> int | None:
        return self.figure("flops").at_least


FIGURES = {name: each for name, each in vars(Figures).items() if isinstance(each, Figure)}
# The ends of a range are bounds, so they have no certainty.
RAM_FIGURES = ("ram_low_bytes", "ram_high_bytes")
ESTIMATED_SIZE = ("estimated_low_bytes", "estimated_high_bytes")
FIGURES_WITH_CERTAINTY = tuple(name for name in FIGURES if name not in RAM_FIGURES + ESTIMATED_SIZE)


def figures_shown(where: Shown, settings: Settings) -> list[Figure]:
    """Return the figures that a view has under these settings."""
    shown = [
        each for each in FIGURES.values() if where & each.shown and each.applies_with(settings)
    ]
    if settings.quantize:
        shown = [each for each in shown if each.name != "file_bytes"]
    if not settings.target:
        return shown
    # LiteRT's RAM says nothing about a microcontroller, so only a wide view keeps it.
    is_wide = where & (Shown.WITH_WIDE | Shown.IN_A_WIDE_SCAN)
    return [
        replace(each, label=f"arena on {settings.target}") if each.needs == "target" else each
        for each in shown
        if is_wide or each.name not in RAM_FIGURES
    ]


class Certainties(ReadOnly[Certainty]):
    """How sure each figure is, as an attribute or by the figure's name."""

    @classmethod
    def of(cls, result: Figures) -> "Certainties":
        return cls((name, result.figure(name).certainty) for name in FIGURES_WITH_CERTAINTY)

    def __getattr__(self, name: str) -> Certainty:
        if name not in FIGURES_WITH_CERTAINTY:
            raise AttributeError(f"there is no figure {name!r}")
        return self[name]


@dataclass(frozen=True, slots=True, eq=False)
class Totals(Figures):
    """The figures of one count. They are `complete` if the MACs are exact.

    Attributes:
        complete: Whether the MACs are exact.
    """

    KEYS = (*FIGURES_WITH_CERTAINTY, "complete")

    readings: ReadOnly[Reading]  # of the figures that were worked out
    complete: bool

    def __repr__(self) -> str:
        known = [f"{name}={each.value}" for name, each in self.readings.items()]
        return f"Totals({', '.join(known)}, complete={self.complete})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Totals) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return *map(self.figure, FIGURES), self.complete

    def figure(self, name: str) -> Reading:
        return self.readings.get(FIGURES[name].name, UNKNOWN)

    def counted_under(self, settings: Settings, *, has_branches: bool = False) -> "Totals":
        """Return these totals with the FLOPs derived by the convention of other settings."""
        flops = flops_in(self.readings, settings.convention)
        if has_branches:  # under the new convention, another branch may be the costliest
            flops = Reading.of(flops.counted, is_exact=False)
        readings = {**self.readings, "flops": flops}
        if settings.rate:
            readings["flops_per_second"] = per_second(flops, settings)
        return replace(self, readings=ReadOnly(readings))


NO_TOTALS = Totals(ReadOnly(), complete=False)


class HasTotals(Figures):
    """A result whose figures are those of its `totals`."""

    __slots__ = ()
    totals: Totals

    def figure(self, name: str) -> Reading:
        return self.totals.figure(name)

    @property
    def complete(self) -> bool:
        return self.totals.complete


def per_second(work: Reading, settings: Settings) -> Reading:
    return Reading.of(settings.per_second(work.counted), is_exact=work.is_exact, reason=work.reason)
