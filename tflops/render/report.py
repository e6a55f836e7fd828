"""A report as a table of operators or of groups, or as flat records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from tflops.base.cost import Convention, Kind, Status
from tflops.base.graph import Model
from tflops.base.text import plural, some_of
from tflops.base.units import format_count, format_share
from tflops.render import columns, devices, language, phone, summary
from tflops.render.language import other_models, token_table
from tflops.render.layout import Column, Line, Paragraph, Part, Style, Table, shortened
from tflops.render.names import with_names
from tflops.results.certainty import Certainty
from tflops.results.groups import By, Group, largest_first, leaves, rollup, summed
from tflops.results.records import keys_of, picked, plain
from tflops.results.report import Report
from tflops.results.row import Row

_MOST_MODULES = 12
_LONG_TABLE = 30  # rows
_SHARE_THAT_MATTERS = 0.01  # of the time, or of the parameters
_MOST_UNASSIGNED = 12
_MOST_TYPES = 5
_MOST_TENSORS = 12
_MOSTLY = 0.9  # of the FLOPs
_PLAIN = Style()
_IDLE = "Modules with no FLOPs and few parameters are left out; --by scope lists them."
_IN_WORDS = {By.OP: "operator", By.SCOPE: "module"}


class ReportView(NamedTuple):
    """Which rows of a report to show, and in what order."""

    by: By = By.OP
    depth: int | None = None
    top: int | None = None
    sort: str | None = None  # a field of a row
    graph: Model | None = None  # for a format that names its subgraphs
    hides_idle: bool = False  # groups that cost next to nothing


def parts(report: Report, view: ReportView, style: Style) -> list[Part]:
    if report.micro.builds and view == ReportView(graph=view.graph) and not style.shows_all:
        # The question is which board it needs, so the operators can wait.
        totals = summary.work(report, style) + summary.sizes(report, style)
        notes = summary.notes(report.notes, style)
        return [(summary.heading(report),), *devices.micro_parts(report.micro), totals, notes]
    where = language.of_signature(report)
    by = _IN_WORDS.get(view.by, view.by)
    return [
        summary.heading_lines(report),
        language.lead(report),
        token_table(report),
        (Line(f"One run{where}, by {by}", "strong"),) if where else (),
        *tables(report, view, style),
        unassigned(report, None if style.shows_all else _MOST_UNASSIGNED),
        summary.work(report, style) + summary.sizes(report, style),
        phone.remarks(report, style),
        phone.ram_table(report) if style.wide else (),
        summary.traffic(report) if style.wide or not (view.by is By.OP or view.hides_idle) else (),
        summary.memory(report) if style.wide else (),
        summary.peak_tensors(report, _MOST_TENSORS) if style.wide else (),
        *devices.micro_parts(report.micro),
        summary.other_signatures(report),
        other_models(report),
        summary.notes(report.notes, style),
    ]


def by_module(report: Report, view: ReportView) -> ReportView:
    """Return the view by scope, at the greatest depth that fits on a screen."""
    total = report.figure("params").counted

    def rows_at(depth: int) -> int:
        tree = tree_of(report, ReportView(By.SCOPE, depth))
        return len([group for _, group in tree if not _is_idle(group, total)])

    depths = (depth for depth in (3, 2) if rows_at(depth) <= _MOST_MODULES)
    return view._replace(by=By.SCOPE, depth=next(depths, 1), hides_idle=True)


def tables(report: Report, view: ReportView, style: Style) -> list[Part]:
    if view.by is not By.OP:
        tree = tree_of(report, view, style)
        total = report.figure("params").counted
        hides = view.hides_idle and not style.shows_all
        shown_groups = [(name, g) for name, g in tree if not (hides and _is_idle(g, total))]
        remarks = list(_remarks_on_scopes(report)) if view.by is By.SCOPE else []
        if len(shown_groups) < len(tree):
            remarks.append(Line(_IDLE))
        return [group_table(report, shown_groups, view, style), tuple(remarks)]
    rows = in_order(report.ops, view.sort or ("flops" if view.top else None))
    if view.top or style.shows_all:
        shown = rows[: view.top]
        others = rows[len(shown) :]
        return [operator_table(report, shown, others, plural(len(others), "other"), view, style)]
    is_long = len(rows) > _LONG_TABLE and view.sort in (None, "flops", "time")
    hidden = _without_work(report) if is_long else _setup(report)
    shown = [row for row in rows if id(row) not in hidden]
    folded = [row for row in rows if id(row) in hidden]
    label = f"{len(folded):,} with no FLOPs" if is_long else plural(len(folded), "setup operator")
    table = operator_table(report, shown, folded, label, view, style)
    return [table, _by_type(folded) if is_long and folded else ()]


def _remarks_on_scopes(report: Report) -> Iterator[Line]:
    for name, table in _tied_heads(report).items():
        yield Line(f"{name} shares the {format_count(table)} parameters of the embedding.")
    flops = sum(row.flops or 0 for row in report.ops)
    unnamed = sum(row.flops or 0 for row in report.ops if not row.scope)
    has_no_names = not any(row.scope for row in report.ops) or unnamed > _MOSTLY * flops
    if has_no_names and not report.language_model:
        yield Line(
            "Its tensors have no useful names. --by stage groups layers by their output size."
        )


def _tied_heads(report: Report) -> dict[str, int]:
    """Return the modules whose weights are an embedding's table, with the size of that table."""
    tables = {row.params for row in report.ops if row.kind is Kind.LOOKUP and row.params}
    heads = {}
    for row in report.ops:
        if tables and row.macs and row.weight_type and row.scope and len(row.inputs) > 1:
            size = prod(row.inputs[1] or ())
            if size in tables and row.params < size:
                heads[row.scope.rpartition("/")[2]] = size
    return heads


def in_order(rows: Sequence[Row], sort: str | None) -> list[Row]:
    return sorted(rows, key=largest_first(sort)) if sort else list(rows)


def _has_time(row: Row, report: Report) -> bool:
    return bool(report.profile and (row.time or 0) > _SHARE_THAT_MATTERS * report.profile.total)


def _setup(report: Report) -> set[int]:
    """Return the ids of the setup rows to fold. Ids are quicker to compare than rows."""
    return {id(r) for r in report.ops if r.status is Status.SETUP and not _has_time(r, report)}


def _without_work(report: Report) -> set[int]:
    """Return the ids of the rows to fold because they have no FLOPs.

    A row is not folded if its count is in doubt, or if it calls a row that is shown.
    """
    hidden = set()
    depth_below = 0
    for row in reversed(report.ops):
        is_sure = row.certainty is Certainty.EXACT or row.status in (Status.FREE, Status.SETUP)
        if row.flops == 0 and is_sure and row.depth >= depth_below and not _has_time(row, report):
            hidden.add(id(row))
        else:
            depth_below = row.depth
    return hidden


def _by_type(rows: Sequence[Row]) -> Paragraph:
    """List the folded operators by type, with as many types as fit on one line."""
    counts = [f"{n:,} {name}" for name, n in Counter(row.type for row in rows).most_common()]
    for most in range(_MOST_TYPES, 0, -1):
        line = f"Folded (--wide lists them): {some_of(counts, most)}"
        if most < len(counts):
            line += " types"
        if len(line) <= 100:
            return (Line(line),)
    return (Line("--wide lists them."),)


def operator_table(
    report: Report,
    rows: Sequence[Row],
    others: Sequence[Row],
    label: str,
    view: ReportView,
    style: Style,
) -> Table:
    """Make a table of `rows`, followed by one row with this label that adds up the `others`."""
    items: columns.Items = [*rows, summed(label, others)] if others else rows
    table = columns.identity(rows, style)
    if others:
        table = [_with_cell(each, label if each.title == "Operator" else "") for each in table]
    table += measures(report, items, view, style)
    table += columns.traffic(items, style) if style.wide else []
    table += columns.statuses(items, report, style)
    if style.wide:
        details = columns.details(rows, style)
        return table + ([_with_cell(each, "") for each in details] if others else details)
    spare = [style.unit("MACs"), "Params", "Output", "Runs"]
    if view.sort == "params":
        spare.remove("Params")
    return with_names(table, rows, style, at=2, spare=spare)


def _with_cell(column: Column, cell: str) -> Column:
    return column._replace(cells=[*column.cells, cell])


def measures(report: Report, items: columns.Items, view: ReportView, style: Style) -> Table:
    """Make the columns of counts, and those that --zeros, a profile or --sort add."""
    flops = report.figure("flops").counted
    is_plain = view.by is By.OP and not style.wide
    has_macs = style.shows_all or report.convention is not Convention.MACS
    table = columns.figure_columns(items, flops, style, has_macs=has_macs)
    table += columns.nonzero(items, flops, style) if report.settings.zeros else []
    table += columns.times(items, report.profile) if report.profile else []
    table += columns.traffic(items, style)[:1] if view.sort == "moved_bytes" and is_plain else []
    return table + (columns.live(items, style) if view.sort == "live_bytes" else [])


def unassigned(report: Report, most: int | None = None) -> Table:
    if not (report.profile and (found := report.profile.unassigned)):
        return []
    shown = found[:most]
    rest = found[len(shown) :]
    rows = [(shortened(each.name, columns.NAME_WIDTH), each.time) for each in shown]
    if rest:
        rows.append((plural(len(rest), "other"), sum(each.time for each in rest)))
    names = Column("Not tied to an operator", [name for name, _ in rows], numeric=False)
    return [names, *columns.time_and_share([time for _, time in rows], report.profile)]


def groups_in(report: Report, view: ReportView, *, folds_runs: bool = False) -> tuple[Group, ...]:
    sort = view.sort or "flops"
    return rollup(
        report.ops, report.blocks, view.by, view.depth, view.top, sort, folds_runs=folds_runs
    )


def tree_of(report: Report, view: ReportView, style: Style = _PLAIN) -> list[tuple[str, Group]]:
    """Return the groups in the order of a table, each with its indented name.

    A run of equal modules takes one row, unless the style is wide.
    """
    return list(_indented(groups_in(report, view, folds_runs=not style.wide)))


def group_table(
    report: Report, tree: list[tuple[str, Group]], view: ReportView, style: Style
) -> Table:
    total = report.figure("params").counted
    groups = [group for _, group in tree]
    params, *figures = measures(report, groups, view, style)
    heads = _tied_heads(report) if view.by is By.SCOPE else {}
    cells = [
        "shared" if group.params == 0 and group.name.rpartition("/")[2] in heads else cell
        for group, cell in zip(groups, params.cells, strict=True)
    ]
    shares = [format_share(group.figure("params").counted or None, total) for group in groups]
    return [
        Column(
            view.by.title(), [n for n, _ in tree], numeric=False, whole=[g.name for g in groups]
        ),
        Column("Layers", list(map(style.integers(), [group.layers for group in groups]))),
        params._replace(cells=cells),
        Column("Param share", shares),
        *figures,
        *columns.traffic(groups, style),
    ]


def _is_idle(group: Group, all_params: int) -> bool:
    has_few_params = group.params is not None and group.params <= _SHARE_THAT_MATTERS * all_params
    return group.flops == 0 and has_few_params and not group.time


def _indented(groups: Sequence[Group], indent: str = "") -> Iterator[tuple[str, Group]]:
    for group in groups:
        yield indent + shortened(group.name, columns.NAME_WIDTH), group
        yield from _indented(group.children, indent + "  ")


def document(report: Report, view: ReportView) -> dict[str, Any]:
    if view.by is By.OP:
        return report.to_dict()
    groups = plain(groups_in(report, view._replace(top=None)))
    return report.to_dict() | {"by": view.by.value, "groups": groups}


def records(report: Report, view: ReportView) -> tuple[list[dict[str, Any]], list[str]]:
    """Return flat records that add up to the totals, and their columns, for CSV and JSON Lines."""
    items: Sequence[Row | Group] = in_order(report.ops, view.sort)
    names = keys_of(Row)
    if view.by is not By.OP:
        items = list(leaves(groups_in(report, view._replace(top=None))))
        names = (*(name for name in Group.KEYS if name != "children"), "flops_at_least")
    # `complete` keeps its place among the columns, and newer ones come after it.
    at = names.index("certainty")
    found = [
        picked(each, names[:at]) | {"complete": report.complete} | picked(each, names[at:])
        for each in items
    ]
    return found, [*names[:at], "complete", *names[at:]]
