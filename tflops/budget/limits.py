"""The table of limits, and the figures that each one holds."""

from typing import NamedTuple, TypedDict

from tflops.base.targets import EVERY_BUILD
from tflops.results.certainty import Reading
from tflops.results.figures import FIGURES, RAM_FIGURES, Unit
from tflops.results.report import Report

# A figure in each of the cases that a limit must hold for: the builds, or the ends of a range.
Cases = dict[str, Reading]


class Limit(NamedTuple):
    """A keyword of the API, from which the flag and the budget file's key follow."""

    label: str
    example: str
    figures: tuple[str, ...]
    blames: str  # the field of a row that shows which operators are at fault
    help: str = ""

    @property
    def unit(self) -> Unit:
        return FIGURES[self.figures[0]].unit


LIMITS = {
    "max_flops": Limit("FLOPs", "600M", ("flops",), "flops"),
    "max_macs": Limit("MACs", "300M", ("macs",), "macs"),
    "max_params": Limit("parameters", "3.5M", ("params",), "params"),
    "max_size": Limit("file size", "4MB", ("file_bytes",), "params"),
    "max_memory": Limit(
        "RAM in LiteRT", "20MB", RAM_FIGURES, "live_bytes",
        "It is LiteRT's heap, or with --target the whole arena.",
    ),
    "max_arena": Limit(
        "arena", "96KiB", ("arena_bytes",), "live_bytes",
        "With no --target, it must fit every known build.",
    ),
    "max_peak": Limit("peak activations", "256KiB", ("peak_activation_bytes",), "live_bytes"),
}  # fmt: skip
ARENA, RAM = LIMITS["max_arena"], LIMITS["max_memory"]
TOTAL_SIZE = "max_total_size"  # of a budget's models together

Quantity = int | float | str


class Limits(TypedDict, total=False):
    """The keywords again, for type checkers."""

    max_flops: Quantity | None
    max_macs: Quantity | None
    max_params: Quantity | None
    max_size: Quantity | None
    max_memory: Quantity | None
    max_arena: Quantity | None
    max_peak: Quantity | None
    max_total_size: Quantity | None


def limit_on(key: str, target: str | None) -> Limit:
    """On a chip, the memory that a model needs is its arena."""
    limit = ARENA if key == "max_memory" and target else LIMITS[key]
    is_one_chip = limit is ARENA and target not in (None, EVERY_BUILD)
    return limit._replace(label=f"arena on {target}") if is_one_chip else limit


def cases_of(limit: Limit, report: Report) -> Cases:
    """For the arena with no chip, each build that may run the model."""
    micro = report.micro
    if limit.figures != ARENA.figures:
        return {FIGURES[name].label: report.figure(name) for name in limit.figures}
    if not micro.builds:
        arena = {f"arena on {micro.target}": report.figure("arena_bytes")}
        return {} if micro.runs is False else arena
    return {
        f"arena on {each.target}": Reading.of(
            each.arena_bytes or 0, is_exact=bool(each.runs), reason=each.why_it_may_not_run
        )
        for each in micro.builds
        if each.runs is not False
    }
