"""Group a report's rows. At every level, the groups sum to the whole."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from math import inf
from typing import Any, Protocol

from tflops.cost import Kind, Status
from tflops.errors import no_such
from tflops.results.certainty import Certainty, of_a_group
from tflops.results.row import Row
from tflops.results.scan_row import ScanRow
from tflops.text import plural

Path = tuple[str, ...]
OWN = "(own)"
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


class _Block(Protocol):
    @property
    def ops(self) -> Sequence[int]: ...


class Rows(Protocol):
    """What a rollup needs of a report."""

    @property
    def ops(self) -> Sequence[Row]: ...
    @property
    def blocks(self) -> Sequence[_Block]: ...


@dataclass(frozen=True, slots=True)
class Group:
    """The sum of some of a report's rows."""

    name: str
    layers: int
    unknown: int  # how many of the layers are not counted
    params: int
    macs: int
    flops: int
    other_ops: int
    children: tuple["Group", ...] = ()
    certainty: Certainty = Certainty.EXACT  # of its FLOPs and MACs
    params_certainty: Certainty = Certainty.EXACT
    moved_bytes: int | None = 0  # None unless those of all its layers are known
    nonzero_macs: int | None = None  # likewise
    live_bytes: int | None = None  # the most during any of its layers
    time: float | None = None  # of those of its layers that have one
    untimed_flops: int | None = None  # those of the others, if any has one

    @property
    def hides_weights(self) -> bool:
        return self.params_certainty is not Certainty.EXACT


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
    report: Rows, by: By, depth: int | None = None, top: int | None = None, sort: str = "flops"
) -> tuple[Group, ...]:
    """Group the rows, costliest first. `by` is not `By.OP`.

    `depth` cuts a tree off after that many levels that branch, and `top` folds each level's tail
    into one.
    """
    path_of = _paths(report, by)
    placed = [(path_of(i, row), row) for i, row in enumerate(report.ops)]
    return _groups(
        placed, depth, top, sort, partial(summed, composites_are_one=by in (By.TYPE, By.SCOPE))
    )


def summed(name: str, rows: Sequence[Row], *, composites_are_one: bool = False) -> Group:
    flops, params = sum(row.flops or 0 for row in rows), sum(row.params for row in rows)
    times = [row.time for row in rows if row.time is not None]
    return Group(
        name,
        layers=sum(not (composites_are_one and row.is_inside_a_composite) for row in rows),
        unknown=sum(row.status is Status.UNKNOWN for row in rows),
        params=params,
        macs=sum(row.macs or 0 for row in rows),
        flops=flops,
        other_ops=sum(row.other_ops or 0 for row in rows),
        certainty=of_a_group([row.certainty for row in rows], flops),
        params_certainty=of_a_group(
            [Certainty.AT_LEAST for row in rows if row.hides_weights], params
        ),
        moved_bytes=_of_all(sum, [row.moved_bytes for row in rows]),
        nonzero_macs=_of_all(sum, [row.nonzero_macs for row in rows]),
        live_bytes=_of_all(partial(max, default=0), [row.live_bytes for row in rows]),
        time=round(sum(times), 3) if times else None,
        untimed_flops=sum(r.flops or 0 for r in rows if r.time is None) if times else None,
    )


def _of_all(combine: Callable[[list[Any]], int], counts: list[int | None]) -> int | None:
    return None if None in counts else combine(counts)


def largest_first(sort: str) -> Callable[[Row | Group], tuple[float, ...]]:
    """A key to sort by. Work that is unknown may be anything, so by FLOPs it leads."""

    def key(item: Row | Group) -> tuple[float, ...]:
        is_unknown = item.unknown if isinstance(item, Group) else item.flops is None
        value = getattr(item, sort)
        first = not is_unknown if sort == "flops" else inf if value is None else -value
        return first, -(item.flops or 0), -(item.other_ops or 0), -item.params

    return key


def leaves(groups: Sequence[Group], above: str = "") -> Iterator[Group]:
    """A tree as groups that do not overlap, under their full names."""
    for group in groups:
        name = above.removesuffix("/") if group.name == OWN else above + group.name
        yield from (
            leaves(group.children, name + "/") if group.children else [replace(group, name=name)]
        )


def _paths(report: Rows, by: By) -> Callable[[int, Row], Path]:
    in_blocks = {i for block in report.blocks for i in block.ops}
    paths: dict[By, Callable[[int, Row], Path]] = {
        By.TYPE: lambda _, row: (row.composite or row.type,),
        By.KIND: lambda i, row: (str(Kind.NORMALIZATION if i in in_blocks else row.kind),),
        By.SCOPE: lambda _, row: tuple((row.scope or NO_SCOPE).split("/", 64)),
        By.PRECISION: lambda _, row: (_precision(row),),
    }
    return paths[by]


def _precision(row: Row) -> str:
    """The types that it computes with, and how its weights are stored if that differs."""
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
    below = defaultdict[str, list[tuple[Path, Row]]](list)
    for path, row in placed:
        below[path[0] if path else OWN].append((path[1:], row))
    branches = len(below.keys() - {OWN, NO_SCOPE}) > 1
    left = depth - 1 if depth and branches else depth
    groups: list[tuple[Group, list[tuple[Path, Row]]]] = []
    for name, members in below.items():
        group = add_up(name, [row for _, row in members])
        has_children = left != 0 and any(path for path, _ in members)
        children = _groups(members, left, top, sort, add_up) if has_children else ()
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
