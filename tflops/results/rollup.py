"""Group a report's rows. At every level, the groups sum to the whole."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from tflops.cost import Kind, Status
from tflops.errors import no_such
from tflops.results.certainty import Certainty, of_a_group
from tflops.results.report import Report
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


@dataclass(frozen=True, slots=True)
class Group:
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

    @property
    def hides_weights(self) -> bool:
        return self.params_certainty is not Certainty.EXACT


@dataclass(frozen=True, slots=True)
class GroupedRow(ScanRow):
    """A row of a scan with `--by`."""

    groups: tuple[Group, ...] = ()


def grouping(given: str) -> By:
    try:
        return By(str(given).lower())
    except ValueError:
        raise no_such("grouping", str(given), By) from None


def rollup(
    report: Report, by: By, depth: int | None = None, top: int | None = None
) -> tuple[Group, ...]:
    """By anything but `By.OP`, costliest first.

    `depth` cuts a tree off after that many levels that branch,
    and `top` folds each level's tail into one.
    """
    path_of = _paths(report, by)
    placed = [(path_of(i, row), row) for i, row in enumerate(report.ops)]
    return _groups(placed, depth, top, composites_are_one=by in (By.TYPE, By.SCOPE))


def summed(name: str, rows: Sequence[Row], *, composites_are_one: bool = False) -> Group:
    flops, params = sum(row.flops or 0 for row in rows), sum(row.params for row in rows)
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
        moved_bytes=_all_moved(rows),
    )


def _all_moved(rows: Sequence[Row]) -> int | None:
    if any(row.moved_bytes is None for row in rows):
        return None
    return sum([row.moved_bytes or 0 for row in rows])


def costliest(report: Report, count: int) -> tuple[list[Row], Group | None]:
    """The top rows, and the others as one. What is unknown may cost anything, so it leads."""
    ranked = sorted(
        report.ops,
        key=lambda row: (row.flops is not None, -(row.flops or 0), -(row.other_ops or 0)),
    )
    others = ranked[count:]
    return ranked[:count], summed(plural(len(others), "other"), others) if others else None


def without_setup(report: Report) -> tuple[list[Row], Group | None]:
    """The rows that an inference runs, and the others as one."""
    if Status.SETUP not in {row.status for row in report.ops}:
        return list(report.ops), None
    setup = [row for row in report.ops if row.status is Status.SETUP]
    rest = [row for row in report.ops if row.status is not Status.SETUP]
    return rest, summed(plural(len(setup), "setup operator"), setup)


def leaves(groups: Sequence[Group], above: str = "") -> Iterator[Group]:
    """A tree as groups that do not overlap, under their full names."""
    for group in groups:
        name = above.removesuffix("/") if group.name == OWN else above + group.name
        yield from (
            leaves(group.children, name + "/") if group.children else [replace(group, name=name)]
        )


def _paths(report: Report, by: By) -> Callable[[int, Row], Path]:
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
    placed: list[tuple[Path, Row]], depth: int | None, top: int | None, *, composites_are_one: bool
) -> tuple[Group, ...]:
    below = defaultdict[str, list[tuple[Path, Row]]](list)
    for path, row in placed:
        below[path[0] if path else OWN].append((path[1:], row))
    branches = len(below.keys() - {OWN, NO_SCOPE}) > 1
    left = depth - 1 if depth and branches else depth
    groups: list[tuple[Group, list[tuple[Path, Row]]]] = []
    for name, members in below.items():
        group = summed(name, [row for _, row in members], composites_are_one=composites_are_one)
        has_children = left != 0 and any(path for path, _ in members)
        children = (
            _groups(members, left, top, composites_are_one=composites_are_one)
            if has_children
            else ()
        )
        if len(children) == 1:  # a chain of single children is one group
            name, children = f"{name}/{children[0].name}", children[0].children
        groups.append((replace(group, name=name, children=children), members))
    groups.sort(key=lambda each: _costliest_first(each[0]))
    shown = tuple(group for group, _ in groups[:top])
    if top is None or len(groups) <= top:
        return shown
    others = [row for _, members in groups[top:] for _, row in members]
    rest = summed(plural(len(groups) - top, "other"), others, composites_are_one=composites_are_one)
    return (*shown, rest)


def _costliest_first(group: Group) -> tuple[bool, int, int, int]:
    return not group.unknown, -group.flops, -group.other_ops, -group.params
