"""The table of limits, and the figures that each one applies to."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from tflops.base.targets import EVERY_BUILD
from tflops.results.certainty import Reading
from tflops.results.figures import ESTIMATED_SIZE, FIGURES, RAM_FIGURES, Unit
from tflops.results.report import Report

# A figure in each of the cases that a limit must be met in, by the case's label. Most figures have
# one case. The RAM has the two ends of its range, and an arena with no chip has one for each build.
Cases = dict[str, Reading]


class Limit(NamedTuple):
    """One kind of limit. Its key in `LIMITS` is the API's keyword, the flag and the budget key."""

    label: str
    example: str
    figures: tuple[str, ...]
    row_field: str  # the field of a row that shows how much each operator contributes
    help: str = ""

    @property
    def unit(self) -> Unit:
        return FIGURES[self.figures[0]].unit


LIMITS = {
    "max_flops": Limit("FLOPs", "600M", ("flops",), "flops"),
    "max_macs": Limit("MACs", "300M", ("macs",), "macs"),
    "max_params": Limit("parameters", "3.5M", ("params",), "params"),
    "max_size": Limit("file size", "4MB", ("file_bytes",), "weight_bytes"),
    "max_memory": Limit(
        "RAM in LiteRT", "20MB", RAM_FIGURES, "live_bytes",
        "It is LiteRT's heap, or with --target the whole arena.",
    ),
    "max_arena": Limit(
        "arena", "96KiB", ("arena_bytes",), "live_bytes",
        "With no --target, it must fit on every target that runs the model.",
    ),
    "max_peak": Limit("peak activations", "256KiB", ("peak_activation_bytes",), "live_bytes"),
}  # fmt: skip
ARENA = LIMITS["max_arena"]
RAM = LIMITS["max_memory"]
# This stands in for the file size in a comparison where neither side has one, as with --rescale.
WEIGHTS = Limit("weights", "", ("weight_bytes",), "weight_bytes")
TOTAL_SIZE = "max_total_size"  # a limit on a budget's models together

Quantity = int | float | str


class Limits(TypedDict, total=False):
    """The limits as keywords, for type checkers."""

    max_flops: Quantity | None
    max_macs: Quantity | None
    max_params: Quantity | None
    max_size: Quantity | None
    max_memory: Quantity | None
    max_arena: Quantity | None
    max_peak: Quantity | None
    operators: str | Sequence[str] | None
    precision: str | Sequence[str] | None


def limit_for(key: str, target: str | None) -> Limit:
    """Return the limit that a key means. On a chip, the memory that a model needs is its arena."""
    limit = ARENA if key == "max_memory" and target else LIMITS[key]
    is_for_one_chip = limit is ARENA and target not in (None, EVERY_BUILD)
    return limit._replace(label=f"arena on {target}") if is_for_one_chip else limit


def cases_in(report: Report, limit: Limit) -> Cases:
    """Return a limit's figure. An arena has no case for a build that does not run the model."""
    if limit.figures == ("file_bytes",) and report.estimated_file_bytes:
        return {FIGURES[name].label: report.figure(name) for name in ESTIMATED_SIZE}
    if limit.figures != ARENA.figures:
        return {FIGURES[name].label: report.figure(name) for name in limit.figures}
    micro = report.micro
    if not micro.builds:
        if micro.runs is False:
            return {}
        return {f"arena on {micro.target}": report.figure("arena_bytes")}
    cases = {}
    for build in micro.builds:
        if build.runs is not False:
            size = build.arena_bytes or 0
            reason = build.why_it_may_not_run
            reading = Reading.of(size, is_exact=bool(build.runs), reason=reason)
            cases[f"arena on {build.target}"] = reading
    return cases
