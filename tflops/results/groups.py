"""Group a report's rows by type, kind, scope or precision.

Each row gets a path, and rows whose paths begin alike form a group. The path for a type has one
level, such as `("CONV_2D",)`. Scopes form a tree, as in `("encoder", "layer_0", "attention")`. At
every level, the groups add up to the whole.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from math import inf

from tflops.base.cost import Kind, Status
from tflops.base.errors import no_such
from tflops.base.text import plural
from tflops.results.certainty import UNKNOWN, Certainty, Reading
from tflops.results.figures import NO_TOTALS, HasTotals, Totals
from tflops.results.records import ReadOnly
from tflops.results.row import Row
from tflops.results.scan_row import ScanRow

Path = tuple[str, ...]
OWN = "(own)"  # the operators of a scope that are in none of its children
NO_SCOPE = "(no scope)"


class By(StrEnum):
    OP = auto()
    TYPE = auto()
    KIND = auto()
    SCOPE = auto()
    PRECISION = auto()


GROUPINGS = (By.TYPE, By.KIND, By.SCOPE, By.PRECISION)
FLAT_GROUPINGS = (By.TYPE, By.KIND, By.PRECISION)
# What `--sort` can name, and the field of a row or a group that it orders by.
SORTS = {
    "flops": "flops",
    "params": "params",
    "moved": "moved_bytes",
    "memory": "live_bytes",
    "time": "time",
}


@dataclass(frozen=True, slots=True)
class Block(HasTotals):
    """A normalization layer that the converter broke into small operators."""

    KEYS = ("type", "ops", "flops", "macs", "other_ops", "params", "at_least")

    type: str
    ops: tuple[int, ...]  # positions in `Report.ops`
    totals: Totals = NO_TOTALS


@dataclass(frozen=True, slots=True)
class Group(HasTotals):
    """The sum of some of a report's rows."""

    KEYS = (
        *("name", "layers", "unknown", "params", "macs", "flops", "other_ops", "children"),
        *("certainty", "params_certainty", "moved_bytes", "nonzero_macs", "live_bytes", "time"),
        *("untimed_flops", "at_least"),
    )

    name: str
    layers: int
    unknown: int  # how many of the layers are not counted
    totals: Totals
    children: tuple["Group", ...] = ()
    live_bytes: int | None = None  # the most during any of its layers
    time: float | None = None  # of those of its layers that have one
    untimed_flops: int | None = None  # the FLOPs of the layers with no time, if any layer has one

    @property
    def certainty(self) -> Certainty:
        """The certainty of its FLOPs and MACs."""
        return self.figure("flops").certainty

    @property
    def params_certainty(self) -> Certainty:
        return self.figure("params").certainty

    @property
    def hides_weights(self) -> bool:
        return self.params is None


@dataclass(frozen=True, slots=True)
class GroupedRow(ScanRow):
    """A row of a scan with `--by`."""

    groups: tuple[Group, ...] = ()


def grouping(given: str, allowed: Collection[By] = tuple(By)) -> By:
    if (name := str(given).lower()) not in allowed:
        raise no_such("grouping", str(given), allowed)
    return By(name)


def sorting(given: str) -> str:
    if (name := given.strip().lower()) not in (*SORTS, *SORTS.values()):
        raise no_such("order", given, SORTS)
    return SORTS.get(name, name)


def rollup(
    rows: Sequence[Row],
    blocks: Sequence[Block],
    by: By,
    depth: int | None = None,
    top: int | None = None,
    sort: str = "flops",
) -> tuple[Group, ...]:
    """Group the rows, costliest first. `by` is not `By.OP`.

    `depth` cuts a tree off after that many levels, not counting levels with a single group. `top`
    keeps that many groups at each level, and adds up the others as one.
    """
    in_blocks = {i for block in blocks for i in block.ops}
    placed = [(_path(row, by, is_in_a_block=i in in_blocks), row) for i, row in enumerate(rows)]
    add_up = partial(summed, composites_are_one=by in (By.TYPE, By.SCOPE))
    return _groups(placed, depth, top, sort, add_up)


def summed(name: str, rows: Sequence[Row], *, composites_are_one: bool = False) -> Group:
    """Add rows up as a group. `composites_are_one` counts a composite operator as one layer."""
    timed = [row.time for row in rows if row.time is not None]
    untimed = totals_of([row for row in rows if row.time is None]) if timed else None
    live = [row.live_bytes for row in rows if row.live_bytes is not None]
    layers = [row for row in rows if not (composites_are_one and row.is_inside_a_composite)]
    return Group(
        name,
        layers=len(layers),
        unknown=len([row for row in rows if row.status is Status.UNKNOWN]),
        totals=totals_of(rows),
        live_bytes=max(live, default=0) if len(live) == len(rows) else None,
        time=round(sum(timed), 3) if timed else None,
        untimed_flops=untimed.flops if untimed else None,
    )


def totals_of(rows: Sequence[Row]) -> Totals:
    """Add up the figures of some rows."""

    def added(name: str, is_exact: bool) -> Reading:
        counts = [getattr(row, name) for row in rows]
        return Reading.of(sum(filter(None, counts)), is_exact=is_exact and None not in counts)

    is_sure = all(row.certainty is Certainty.EXACT for row in rows)
    has_estimates = any(row.status is Status.ESTIMATED for row in rows)
    readings = {name: added(name, is_sure) for name in ("macs", "flops", "moved_bytes")}
    readings["nonzero_macs"] = added("nonzero_macs", is_sure) if rows else UNKNOWN
    readings["other_ops"] = added("other_ops", is_sure and not has_estimates)
    readings["params"] = added("params", not any(row.hides_weights for row in rows))
    return Totals(ReadOnly(readings), complete=is_sure)


def largest_first(sort: str) -> Callable[[Row | Group], tuple[float, ...]]:
    """Return a key that sorts rows or groups by a figure.

    In a sort by FLOPs, what could not be counted comes first, because it may be the costliest.
    """

    def size(item: Row | Group, name: str) -> float:
        count = getattr(item, name)
        if count is None and isinstance(item, Group):
            count = item.at_least.get(name)
        return -inf if count is None else float(count)

    def key(item: Row | Group) -> tuple[float, ...]:
        is_unknown = item.unknown if isinstance(item, Group) else item.flops is None
        tie_breakers = [-max(0, size(item, name)) for name in ("flops", "other_ops", "params")]
        if sort == "flops":
            return 0 if is_unknown else 1, *tie_breakers
        return -size(item, sort), *tie_breakers

    return key


def leaves(groups: Sequence[Group], above: str = "") -> Iterator[Group]:
    """Yield the groups of a tree that have no children, each under its full path."""
    for group in groups:
        name = above.removesuffix("/") if group.name == OWN else above + group.name
        yield from (
            leaves(group.children, name + "/") if group.children else [replace(group, name=name)]
        )


def _path(row: Row, by: By, *, is_in_a_block: bool) -> Path:
    if by is By.SCOPE:
        return tuple((row.scope or NO_SCOPE).split("/", 64))
    if by is By.KIND:
        return (str(Kind.NORMALIZATION if is_in_a_block else row.kind),)
    return (row.composite or row.type,) if by is By.TYPE else (_precision(row),)


def _precision(row: Row) -> str:
    """Return the types that a row computes with, and its weights' type if that differs."""
    if row.weight_type and row.weight_type not in row.precision.split("×"):
        return f"{row.precision}, {row.weight_type} weights"
    return row.precision or "none"


def _groups(
    placed: list[tuple[Path, Row]],
    depth: int | None,
    top: int | None,
    sort: str,
    add_up: Callable[[str, list[Row]], Group],
) -> tuple[Group, ...]:
    """Group rows by the first level of their paths, and each group by the levels after it."""
    below = defaultdict[str, list[tuple[Path, Row]]](list)
    for path, row in placed:
        below[path[0] if path else OWN].append((path[1:], row))
    has_several_groups = len(below.keys() - {OWN, NO_SCOPE}) > 1
    depth_below = depth - 1 if depth and has_several_groups else depth
    groups: list[tuple[Group, list[tuple[Path, Row]]]] = []
    for name, members in below.items():
        group = add_up(name, [row for _, row in members])
        has_children = depth_below != 0 and any(path for path, _ in members)
        children = _groups(members, depth_below, top, sort, add_up) if has_children else ()
        if len(children) == 1:  # a chain of single children is one group
            name, children = f"{name}/{children[0].name}", children[0].children
        groups.append((replace(group, name=name, children=children), members))
    key = largest_first(sort)
    groups.sort(key=lambda each: key(each[0]))
    shown = tuple(group for group, _ in groups[:top])
    if top is None or len(groups) <= top:
        return shown
    others = [row for _, members in groups[top:] for _, row in members]
    return (*shown, add_up(plural(len(groups) - top, "other"), others))
