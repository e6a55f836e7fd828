"""A report as a table of operators or of groups, or as flat records."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from tflops.cost import Status
from tflops.graph import Model, Shape
from tflops.ops import builtin_rule
from tflops.render import firmware, language, summary
from tflops.render.figures import and_more, intensity
from tflops.render.language import other_models, token_table
from tflops.render.layout import Column, Line, Part, Style, Table, shortened
from tflops.render.names import told_apart
from tflops.results.certainty import Certainty
from tflops.results.records import field_names, plain
from tflops.results.report import Report
from tflops.results.rollup import By, Group, costliest, leaves, rollup, without_setup
from tflops.results.row import Row, RowOptions, number_of
from tflops.units import format_shape, format_share

_NAME_WIDTH = 60
_MOST_MODULES = 48
_IN_WORDS = {By.OP: "operator", By.SCOPE: "module"}
_MARKED = (Status.UNKNOWN, Status.ESTIMATED, Status.SETUP)


class View(NamedTuple):
    by: By = By.OP
    depth: int | None = None
    top: int | None = None
    wide: bool = False
    graph: Model | None = None  # for a format that names its subgraphs


def parts(report: Report, view: View, style: Style) -> list[Part]:
    where, by = language.of_signature(report), _IN_WORDS.get(view.by, view.by)
    return [
        summary.heading(report),
        language.lead(report),
        token_table(report),
        (Line(f"One run{where}, by {by}", "strong"),) if where else (),
        table(report, view, style),
        summary.totals(report, style),
        summary.traffic(report) if view.wide or view.by is not By.OP else (),
        summary.memory(report) if view.wide or report.micro.target else summary.peak_reason(report),
        *firmware.parts(report.micro),
        summary.other_signatures(report),
        other_models(report),
        summary.notes(report.notes, style),
    ]


def by_module(report: Report, view: View) -> View:
    """As deep as fits on a screen or two."""
    depths = (
        depth
        for depth in (3, 2)
        if len(list(_indented(rollup(report, By.SCOPE, depth)))) <= _MOST_MODULES
    )
    return view._replace(by=By.SCOPE, depth=next(depths, 1))


def table(report: Report, view: View, style: Style) -> Table:
    if view.by is not By.OP:
        return group_table(report, view, style)
    if view.top:
        rows, others = costliest(report, view.top)
    else:
        rows, others = (
            (list(report.ops), None) if view.wide or style.exact else without_setup(report)
        )
    columns = operator_table(rows, report.totals.flops, style, wide=view.wide)
    if others is None:
        return columns
    figures = figure_columns([others], report.totals.flops, style) + traffic([others], style)
    folded = {column.title: column.cells for column in figures}
    folded["Operator"] = [others.name]
    folded["Status"] = ["incomplete" if others.unknown else ""]
    return [c._replace(cells=[*c.cells, *folded.get(c.title, [""])]) for c in columns]


def operator_table(rows: Sequence[Row], total: int, style: Style, *, wide: bool = False) -> Table:
    shapes = cache(_shapes)
    columns = [
        Column("#", list(map(number_of, rows))),
        Column("Operator", ["  " * row.depth + row.type for row in rows], numeric=False),
        Column("Output", [shapes(row.outputs[:1]) for row in rows], numeric=False),
    ]
    if any(row.runs != 1 for row in rows):
        columns.append(Column("Runs", list(map(style.integers(), [row.runs for row in rows]))))
    columns += figure_columns(rows, total, style)
    columns += traffic(rows, style) if wide else []
    statuses = [_status(row) for row in rows]
    if any(statuses):
        columns.append(Column("Status", statuses, numeric=False))
    return columns + _details(rows, style) if wide else columns


def _status(row: Row) -> str:
    if row.status in _MARKED:
        return str(row.status)
    return row.reason or ""


def figure_columns(items: Sequence[Row] | Sequence[Group], total: int, style: Style) -> Table:
    count, share = style.counts(total), cache(lambda flops: format_share(flops or None, total))
    integer = style.integers()

    @cache
    def work(amount: int | None, certainty: Certainty) -> str:
        is_said = certainty is Certainty.EXACT or amount is None
        return count(amount) if is_said else and_more(count(amount))

    def params(item: Row | Group) -> str:
        return and_more(integer(item.params)) if item.hides_weights else integer(item.params)

    return [
        Column("Params", list(map(params, items))),
        Column(style.unit("MACs"), [work(item.macs, item.certainty) for item in items]),
        Column(style.unit("FLOPs"), [work(item.flops, item.certainty) for item in items]),
        Column("Share", [share(item.flops) for item in items]),
    ]


def traffic(items: Sequence[Row] | Sequence[Group], style: Style) -> Table:
    def moved(item: Row | Group) -> str:
        text = style.bytes(item.moved_bytes)
        is_said = item.certainty is Certainty.EXACT or item.moved_bytes is None
        return text if is_said else and_more(text)

    ratios = [intensity(item.flops, item.moved_bytes, item.certainty) for item in items]
    return [Column("Moved", list(map(moved, items))), Column("FLOPs/B", ratios)]


def _shapes(shapes: tuple[Shape | None, ...]) -> str:
    known = [format_shape(shape) for shape in shapes if shape is not None]
    return ", ".join(known) if known or not shapes else "?"


def _details(rows: Sequence[Row], style: Style) -> Table:
    names = [row.name for row in rows] if style.exact else short_names(rows, _NAME_WIDTH)
    cells = {
        "Inputs": [shortened(_shapes(row.inputs), 200) for row in rows],
        "Kernel": list(map(_kernel, rows)),
        "Stride": [_per_axis(row.options, "stride_{}") for row in rows],
        "Padding": [_word(row.options, "padding") for row in rows],
        "Dilation": [_per_axis(row.options, "dilation_{}_factor") for row in rows],
        "Activation": [_word(row.options, "fused_activation_function") for row in rows],
        "Name": names,
    }
    return [Column(title, column, numeric=False) for title, column in cells.items()]


def short_names(rows: Sequence[Row], width: int) -> list[str]:
    def own(row: Row) -> str:
        """The converter joins the names of fused operators with semicolons."""
        names, module = row.name.split(";"), row.scope.rpartition("/")[2]
        return next((name for name in names if name.endswith(module)), names[0])

    return told_apart(list(map(own, rows)), width)


def _kernel(row: Row) -> str:
    roles = builtin_rule(row.type).roles
    if roles and roles.window and (weights := next(iter(row.inputs[roles.weights :]), None)):
        return format_shape([weights[axis] for axis in roles.window if axis < len(weights)])
    sizes = (row.options.get(f"filter_{side}") for side in ("height", "width"))
    return "x".join(str(size) for size in sizes if size is not None)


def _per_axis(options: RowOptions, pattern: str) -> str:
    return "x".join(str(options[name]) for name in map(pattern.format, "dhw") if name in options)


def _word(options: RowOptions, name: str) -> str:
    value = options.get(name)
    return value if isinstance(value, str) and value != "NONE" else ""


def group_table(report: Report, view: View, style: Style) -> Table:
    tree = list(_indented(rollup(report, view.by, view.depth, view.top)))
    groups, totals = [group for _, group in tree], report.totals
    params, *figures = figure_columns(groups, totals.flops, style)
    params_share = Column(
        "Param share", [format_share(g.params or None, totals.params) for g in groups]
    )
    return [
        Column(view.by.title(), [name for name, _ in tree], numeric=False),
        Column("Layers", list(map(style.integers(), [group.layers for group in groups]))),
        params,
        params_share,
        *figures,
        *traffic(groups, style),
    ]


def _indented(groups: Sequence[Group], indent: str = "") -> Iterator[tuple[str, Group]]:
    for group in groups:
        yield indent + shortened(group.name, _NAME_WIDTH), group
        yield from _indented(group.children, indent + "  ")


def document(report: Report, view: View) -> dict[str, Any]:
    if view.by is By.OP:
        return report.to_dict()
    groups = plain(rollup(report, view.by, view.depth))
    return report.to_dict() | {"by": view.by.value, "groups": groups}


def records(report: Report, view: View) -> tuple[list[dict[str, Any]], list[str]]:
    """Rows that sum to the totals, and their columns. Each says whether that sum is complete."""
    if view.by is By.OP:
        found, names = plain(report.ops), field_names(Row)
    else:
        found = plain(tuple(leaves(rollup(report, view.by, view.depth))))
        names = tuple(name for name in field_names(Group) if name != "children")
    # `complete` keeps its place among the columns, and newer ones come after it.
    at = names.index("certainty")
    columns = [*names[:at], "complete", *names[at:]]
    found = [each | {"complete": report.totals.complete} for each in found]
    return [{key: each[key] for key in columns} for each in found], columns
