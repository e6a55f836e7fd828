"""Group a report's rows by type, kind, scope, precision or stage.

Each row gets a path, and rows whose paths begin alike form a group. The path for a type has one
level, such as `("CONV_2D",)`. Scopes form a tree, as in `("encoder", "layer_0", "attention")`. At
every level, the groups add up to the whole.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from math import inf, isclose
from typing import NamedTuple

from tflops.base.cost import Kind, Status
from tflops.base.errors import no_such
from tflops.base.text import plural
from tflops.base.units import format_shape
from tflops.results.certainty import UNKNOWN, Certainty, Reading
from tflops.results.figures import NO_TOTALS, HasTotals, Totals
from tflops.results.records import ReadOnly
from tflops.results.row import Row
from tflops.results.runs import runs_among
from tflops.results.scan_row import ScanRow

Path = tuple[str, ...]
OWN = "(own)"  # the operators of a scope that are in none of its children
NO_SCOPE = "(no scope)"
NO_STAGE = "(no height and width)"
ONE_OF_A_RUN = "each, such as "
# The module in which LiteRT's PyTorch exporter wraps the user's.
_EXPORTERS_WRAPPER = re.compile(r"^\w*ExportableModule\w*/")


class By(StrEnum):
    OP = auto()
    TYPE = auto()
    KIND = auto()
    SCOPE = auto()
    PRECISION = auto()
    STAGE = auto()


GROUPINGS = (By.TYPE, By.KIND, By.SCOPE, By.PRECISION, By.STAGE)
FLAT_GROUPINGS = (By.TYPE, By.KIND, By.PRECISION, By.STAGE)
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
    """A normalization layer that the converter broke into small operators.

    Attributes:
        type: The kind of normalization, such as `layer_norm`.
        ops: The positions of its operators in the report's `ops`.
        at_least: The lower bound of each figure that is not exact, by its name.
    """

    KEYS = ("type", "ops", "flops", "macs", "other_ops", "params", "at_least")

    type: str
    ops: tuple[int, ...]
    totals: Totals = NO_TOTALS


@dataclass(frozen=True, slots=True)
class Group(HasTotals):
    """The sum of some of a report's rows.

    Attributes:
        name: The type, kind, scope, precision or stage that its operators share.
        layers: The number of its operators.
        unknown: How many of those are not counted.
        children: The scopes inside it.
        certainty: The certainty of its FLOPs and MACs.
        params_certainty: The certainty of its parameters.
        live_bytes: The most bytes of activations that are alive during any of its operators.
        time: The time of those of its operators that have one.
        untimed_flops: The FLOPs of its other operators, if any has a time.
        at_least: The lower bound of each figure that is not exact, by its name.
    """

    KEYS = (
        *("name", "layers", "unknown", "params", "macs", "flops", "other_ops", "children"),
        *("certainty", "params_certainty", "moved_bytes", "nonzero_macs", "live_bytes", "time"),
        *("untimed_flops", "at_least"),
    )

    name: str
    layers: int
    unknown: int
    totals: Totals
    children: tuple["Group", ...] = ()
    live_bytes: int | None = None
    time: float | None = None
    untimed_flops: int | None = None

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


@dataclass(frozen=True)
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
    *,
    folds_runs: bool = False,
) -> tuple[Group, ...]:
    """Group the rows, costliest first. `by` is not `By.OP`.

    `depth` cuts a tree off after that many levels, not counting levels with a single group. `top`
    keeps that many groups at each level, and adds up the others as one. With `folds_runs`, a run
    of equal modules is one group, and its only child shows one of those modules.
    """
    in_blocks = {i for block in blocks for i in block.ops}
    paths = [_path(row, by, is_in_a_block=i in in_blocks) for i, row in enumerate(rows)]
    if by is By.STAGE:
        paths = [(stage,) for stage in _stages(rows)]
    add_up = partial(summed, composites_are_one=by in (By.TYPE, By.SCOPE))
    tree = _Tree(top, sort, add_up, folds_runs and by is By.SCOPE)
    return tree.groups(list(zip(paths, rows, strict=True)), depth)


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
        return tuple((_EXPORTERS_WRAPPER.sub("", row.scope) or NO_SCOPE).split("/", 64))
    if by is By.KIND:
        return (str(Kind.NORMALIZATION if is_in_a_block else row.kind),)
    return (row.composite or row.type,) if by is By.TYPE else (_precision(row),)


def _stages(rows: Sequence[Row]) -> Iterator[str]:
    """Yield the height and width of each row's output, such as `56x56`."""
    shapes = [(row.outputs[0] or ()) if row.outputs else () for row in rows]
    pairs = list(zip(rows, shapes, strict=True))
    # Layers have their channels last, but other operators may work with the channels first.
    of_layers = {shape[1:3] for row, shape in pairs if row.kind is Kind.CONVOLUTION}
    for row, shape in pairs:
        if len(shape) != 4 or row.status is Status.SETUP:
            yield NO_STAGE
        else:
            has_channels_first = shape[1:3] not in of_layers and shape[2:] in of_layers
            yield format_shape(shape[2:] if has_channels_first else shape[1:3])


def _precision(row: Row) -> str:
    """Return the types that a row computes with, and its weights' type if that differs."""
    if row.weight_type and row.weight_type not in row.precision.split("×"):
        return f"{row.precision}, {row.weight_type} weights"
    return row.precision or "none"


_Placed = list[tuple[Path, Row]]  # rows, each with the rest of its path


class _Tree(NamedTuple):
    """Builds the groups of one rollup."""

    top: int | None
    sort: str
    add_up: Callable[[str, list[Row]], Group]
    folds_runs: bool

    def groups(self, placed: _Placed, depth: int | None) -> tuple[Group, ...]:
        """Group rows by the first level of their paths, and each group by the levels after it."""
        below = defaultdict[str, _Placed](list)
        for path, row in placed:
            below[path[0] if path else OWN].append((path[1:], row))
        has_several_groups = len(below.keys() - {OWN, NO_SCOPE}) > 1
        depth_below = depth - 1 if depth and has_several_groups else depth
        groups = {name: self._group(name, members, depth_below) for name, members in below.items()}
        rows = {name: [row for _, row in members] for name, members in below.items()}
        if self.folds_runs:
            self._fold_runs(groups, rows)
        key = largest_first(self.sort)
        names = sorted(groups, key=lambda name: key(groups[name]))
        shown = tuple(groups[name] for name in names[: self.top])
        if others := names[len(shown) :]:
            rest = [row for name in others for row in rows[name]]
            return (*shown, self.add_up(plural(len(others), "other"), rest))
        return shown

    def _group(self, name: str, members: _Placed, depth: int | None) -> Group:
        group = self.add_up(name, [row for _, row in members])
        has_children = depth != 0 and any(path for path, _ in members)
        children = self.groups(members, depth) if has_children else ()
        if len(children) == 1:  # a chain of single children is one group
            name = f"{name}/{children[0].name}"
            children = children[0].children
        return replace(group, name=name, children=children)

    def _fold_runs(self, groups: dict[str, Group], rows: dict[str, list[Row]]) -> None:
        for run in list(runs_among(list(groups), lambda a, b: _are_equal(groups[a], groups[b]))):
            typical = groups[run.members[1]]  # the first often has some work that all share
            child = replace(typical, name=ONE_OF_A_RUN + typical.name)
            rows[run.name] = [row for name in run.members for row in rows.pop(name)]
            groups[run.name] = replace(self.add_up(run.name, rows[run.name]), children=(child,))
            for name in run.members:
                del groups[name]


def _are_equal(first: Group, second: Group) -> bool:
    """Whether two modules do the same work. A few shared constants count only for the first."""
    if None in (first.flops, first.params, second.params) or first.flops != second.flops:
        return False
    return isclose(first.params or 0, second.params or 0, rel_tol=0.01, abs_tol=4)
