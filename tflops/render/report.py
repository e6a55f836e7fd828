"""A report as a table of operators or of groups, or as flat records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tflops.cost import Status
from tflops.graph import Model
from tflops.render import columns, firmware, language, summary
from tflops.render.language import other_models, token_table
from tflops.render.layout import Column, Line, Paragraph, Part, Style, Table, shortened
from tflops.render.names import with_names
from tflops.results.certainty import Certainty
from tflops.results.records import field_names, plain
from tflops.results.report import Report
from tflops.results.rollup import By, Group, largest_first, leaves, rollup, summed
from tflops.results.row import Row
from tflops.text import plural, some_of
from tflops.units import format_share

_MOST_MODULES = 48
_LONG_TABLE = 30  # rows
_TIME_THAT_MATTERS = 0.01
_MOST_UNASSIGNED, _MOST_TYPES, _MOST_TENSORS = 12, 5, 12
_IN_WORDS = {By.OP: "operator", By.SCOPE: "module"}


class View(NamedTuple):
    by: By = By.OP
    depth: int | None = None
    top: int | None = None
    wide: bool = False
    sort: str | None = None  # a field of a row
    graph: Model | None = None  # for a format that names its subgraphs


def parts(report: Report, view: View, style: Style) -> list[Part]:
    where, by = language.of_signature(report), _IN_WORDS.get(view.by, view.by)
    return [
        summary.heading(report),
        language.lead(report),
        token_table(report),
        (Line(f"One run{where}, by {by}", "strong"),) if where else (),
        *tables(report, view, style),
        unassigned(report, None if style.exact or view.wide else _MOST_UNASSIGNED),
        summary.totals(report, style),
        summary.traffic(report) if view.wide or view.by is not By.OP else (),
        summary.memory(report) if view.wide or report.micro.target else summary.peak_reason(report),
        summary.peak_tensors(report, _MOST_TENSORS) if view.wide else (),
        *firmware.parts(report.micro),
        summary.other_signatures(report),
        other_models(report),
        summary.notes(report.notes, style),
    ]


def by_module(report: Report, view: View) -> View:
    """The view by scope, at the greatest depth that fits on a screen or two."""
    depths = (
        depth
        for depth in (3, 2)
        if len(list(_indented(rollup(report, By.SCOPE, depth)))) <= _MOST_MODULES
    )
    return view._replace(by=By.SCOPE, depth=next(depths, 1))


def tables(report: Report, view: View, style: Style) -> list[Part]:
    if view.by is not By.OP:
        return [group_table(report, view, style)]
    rows = in_order(report.ops, view.sort or ("flops" if view.top else None))
    if view.top:
        others = rows[view.top :]
        return [
            operator_table(
                report, rows[: view.top], others, plural(len(others), "other"), view, style
            )
        ]
    if view.wide or style.exact:
        return [operator_table(report, rows, [], "", view, style)]
    is_long = (
        len(rows) > _LONG_TABLE and report.totals.flops and view.sort in (None, "flops", "time")
    )
    hidden = _without_work(report) if is_long else _setup(report)
    shown, folded = ([row for row in rows if (id(row) in hidden) is each] for each in (False, True))
    if not (is_long and folded):
        return [
            operator_table(
                report, shown, folded, plural(len(folded), "setup operator"), view, style
            )
        ]
    label = f"{len(folded):,} with no FLOPs"
    return [operator_table(report, shown, folded, label, view, style), _by_type(folded)]


def in_order(rows: Sequence[Row], sort: str | None) -> list[Row]:
    return sorted(rows, key=largest_first(sort)) if sort else list(rows)


def _has_time(row: Row, report: Report) -> bool:
    return bool(report.profile and (row.time or 0) > _TIME_THAT_MATTERS * report.profile.total)


def _setup(report: Report) -> set[int]:
    """The ids of the setup rows to fold. Ids are quicker to compare than rows."""
    return {id(r) for r in report.ops if r.status is Status.SETUP and not _has_time(r, report)}


def _without_work(report: Report) -> set[int]:
    """The ids of the rows with no FLOPs. One stays if it is in doubt, or calls one that stays."""
    hidden, depth_below = set(), 0
    for row in reversed(report.ops):
        is_sure = row.certainty is Certainty.EXACT or row.status in (Status.FREE, Status.SETUP)
        if row.flops == 0 and is_sure and row.depth >= depth_below and not _has_time(row, report):
            hidden.add(id(row))
        else:
            depth_below = row.depth
    return hidden


def _by_type(rows: Sequence[Row]) -> Paragraph:
    counts = [f"{n:,} {name}" for name, n in Counter(row.type for row in rows).most_common()]
    lines = (
        f"Folded (--wide lists them): {some_of(counts, most)}" + " types" * (most < len(counts))
        for most in range(_MOST_TYPES, 0, -1)
    )
    return (Line(next((line for line in lines if len(line) <= 100), "--wide lists them.")),)


def operator_table(
    report: Report, rows: Sequence[Row], others: Sequence[Row], label: str, view: View, style: Style
) -> Table:
    """A table of `rows`, and then one row with this label that sums the `others`."""
    items: columns.Items = [*rows, summed(label, others)] if others else rows
    table = columns.identity(rows, style)
    if others:
        table = [c._replace(cells=[*c.cells, label * (c.title == "Operator")]) for c in table]
    table += measures(report, items, view, style)
    table += columns.traffic(items, style) if view.wide else []
    table += columns.statuses(items)
    if view.wide:
        details = columns.details(rows, style)
        return table + [c._replace(cells=[*c.cells, *[""] * bool(others)]) for c in details]
    spare = [style.unit("MACs"), *["Params"] * (view.sort != "params"), "Output", "Runs"]
    return with_names(table, rows, style, at=2, spare=spare)


def measures(report: Report, items: columns.Items, view: View, style: Style) -> Table:
    """The counts, and what the flags add to them."""
    flops, is_plain = report.totals.flops, view.by is By.OP and not view.wide
    table = columns.figure_columns(items, flops, style)
    table += columns.nonzero(items, flops, style) if report.settings.zeros else []
    table += columns.times(items, report.profile) if report.profile else []
    table += columns.traffic(items, style)[:1] if view.sort == "moved_bytes" and is_plain else []
    return table + (columns.live(items, style) if view.sort == "live_bytes" else [])


def unassigned(report: Report, most: int | None = None) -> Table:
    if not (report.profile and (found := report.profile.unassigned)):
        return []
    shown, rest = found[:most], found[len(found[:most]) :]
    rows = [(shortened(each.name, columns.NAME_WIDTH), each.time) for each in shown]
    rows += [(plural(len(rest), "other"), sum(each.time for each in rest))] * bool(rest)
    names = Column("Not tied to an operator", [name for name, _ in rows], numeric=False)
    return [names, *columns.time_and_share([time for _, time in rows], report.profile)]


def groups_in(report: Report, view: View) -> tuple[Group, ...]:
    return rollup(report, view.by, view.depth, view.top, view.sort or "flops")


def group_table(report: Report, view: View, style: Style) -> Table:
    tree = list(_indented(groups_in(report, view)))
    groups = [group for _, group in tree]
    params, *figures = measures(report, groups, view, style)
    shares = [format_share(group.params or None, report.totals.params) for group in groups]
    return [
        Column(view.by.title(), [name for name, _ in tree], numeric=False),
        Column("Layers", list(map(style.integers(), [group.layers for group in groups]))),
        params,
        Column("Param share", shares),
        *figures,
        *columns.traffic(groups, style),
    ]


def _indented(groups: Sequence[Group], indent: str = "") -> Iterator[tuple[str, Group]]:
    for group in groups:
        yield indent + shortened(group.name, columns.NAME_WIDTH), group
        yield from _indented(group.children, indent + "  ")


def document(report: Report, view: View) -> dict[str, Any]:
    if view.by is By.OP:
        return report.to_dict()
    groups = plain(groups_in(report, view._replace(top=None)))
    return report.to_dict() | {"by": view.by.value, "groups": groups}


def records(report: Report, view: View) -> tuple[list[dict[str, Any]], list[str]]:
    """Rows that sum to the totals, and their columns. Each says whether that sum is complete."""
    if view.by is By.OP:
        found, names = plain(tuple(in_order(report.ops, view.sort))), field_names(Row)
    else:
        found = plain(tuple(leaves(groups_in(report, view._replace(top=None)))))
        names = tuple(name for name in field_names(Group) if name != "children")
    # `complete` keeps its place among the columns, and newer ones come after it.
    at = names.index("certainty")
    columns = [*names[:at], "complete", *names[at:]]
    found = [each | {"complete": report.totals.complete} for each in found]
    return [{key: each[key] for key in columns} for each in found], columns
