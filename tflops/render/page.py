"""A report or a scan as one HTML file that needs no network."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from hashlib import sha256
from itertools import repeat
from pathlib import Path
from typing import cast

from tflops.base.units import format_bytes
from tflops.budget.sweep import SweepResult
from tflops.render import charts, columns, devices, phone, scan, summary, sweep
from tflops.render.charts import Bar
from tflops.render.columns import headlines, mflops, total_phrase
from tflops.render.language import of_signature, other_models, token_table, whole_model
from tflops.render.layout import (
    Code,
    Column,
    Line,
    Paragraph,
    Part,
    Style,
    Table,
    for_html,
    shortened,
)
from tflops.render.names import distinct_short_names, layer_name, without_shared_folder
from tflops.render.report import ReportView, group_table, measures, tree_of, unassigned
from tflops.results.certainty import Certainty
from tflops.results.figures import FIGURES, Shown
from tflops.results.groups import By
from tflops.results.report import Report
from tflops.results.row import label_of
from tflops.results.scan_row import ScanRow

_EXACT = Style(exact=True)
_WIDE = _EXACT._replace(wide=True)
_OPERATOR_NAME_WIDTH, _MODEL_NAME_WIDTH, _REASON_WIDTH = 36, 48, 60
_ON_TIME = ("measured", "off-delegate", "slow-operator")  # notes that go under its chart
_MOST_TENSORS = 500
_SORTED_COLUMNS = {
    "flops": "FLOPs",
    "params": "Params",
    "moved_bytes": "Moved",
    "live_bytes": "Live",
    "time": "Time",
}
_ROLLUPS = (By.KIND, By.TYPE, By.PRECISION, By.SCOPE)


def report_page(report: Report, view: ReportView, style: Style) -> str:
    notes = summary.notes(report.notes, _EXACT)
    remarks = summary.notes([e for e in report.notes if e.code not in _ON_TIME], _EXACT)
    where = for_html(of_signature(report))
    shown = view.by if view.by in _ROLLUPS else By.KIND
    return _page(
        report.model,
        _lines([Line("   ".join(summary.facts(report)))]),
        _lines([line for line in notes if line.tone != "plain"]),
        _cards(whole_model(report)),
        as_html(token_table(report)),
        where and f"<h2>One run{where}</h2>",
        _cards(headlines(report, Shown.ON_THE_PAGE)),
        _lines(
            [
                *summary.work(report, _EXACT),
                *summary.traffic(report),
                *summary.other_signatures(report),
                *other_models(report),
            ]
        ),
        *_work_and_time(report, where),
        *_section("On a phone", phone.remarks(report, _WIDE), phone.ram_table(report)),
        *_activations(report, where),
        *_section("On a microcontroller", *devices.micro_parts(report.micro)),
        *_section("Notes", tuple(line for line in remarks if line.tone == "plain")),
        f"<h2>Where the cost is{where}</h2>",
        *(
            f"<details{' open' if by is shown else ''}><summary>By {by}</summary>"
            f"{_table(_groups(report, ReportView(by, view.depth, sort=view.sort)))}</details>"
            for by in _ROLLUPS
        ),
        f"<h2>Operators{where}</h2>",
        _searchable(
            _operators(report, style),
            [f"{row.scope} {layer_name(row)}" for row in report.ops],
            sort=_SORTED_COLUMNS.get(view.sort or "", ""),
        ),
        as_html(unassigned(report)),
    )


def _section(title: str, *parts: Part) -> list[str]:
    """Nothing, if it would be empty."""
    return [f"<h2>{title}</h2>", *map(as_html, parts)] if any(parts) else []


def _work_and_time(report: Report, where: str) -> Iterator[str]:
    rows, ticks = report.ops, charts.operator_ticks(report.ops)
    work = [Bar(label_of(r), r.flops or 0, r.certainty is Certainty.EXACT) for r in rows]
    yield f"<h2>FLOPs for each operator{where}</h2>"
    yield charts.bars(work, ticks, "", "compute")
    if report.profile:
        times = [Bar(label_of(row), row.time or 0) for row in rows]
        yield f"<h2>Time for each operator, in {report.profile.unit}</h2>"
        yield charts.bars(times, ticks, "", "time")
        yield _lines(summary.notes([e for e in report.notes if e.code in _ON_TIME], _EXACT))


def _activations(report: Report, where: str) -> Iterator[str]:
    rows, lines = report.ops, summary.memory(report)
    if report.peak_activation_bytes is None:
        yield from _section("Live activations", lines)
        return
    live = [Bar(label_of(r), r.live_bytes or 0, r.live_bytes is not None) for r in rows]
    yield f"<h2>Live activations{where}</h2>"
    yield charts.bars(live, charts.operator_ticks(rows), "B", "memory")
    yield _lines(lines) + as_html(summary.peak_tensors(report, _MOST_TENSORS))


def _subject_first(columns: Table) -> Table:
    """Measured time leads if there is any, and then the FLOPs."""
    leading = ("Time (us)", "Time (ticks)", "Time %", "FLOPs", "Share")
    return sorted(columns, key=lambda each: (*leading, each.title).index(each.title))


def _groups(report: Report, view: ReportView) -> Table:
    names, *figures = group_table(report, tree_of(report, view), view, _EXACT)
    return [names, *_subject_first(figures)]


def _operators(report: Report, style: Style) -> Table:
    """A name and its cost come first, so that a phone shows them together."""
    rows = report.ops
    number, operator, *shapes = columns.identity(rows, _EXACT)
    names = [shortened(layer_name(row), _OPERATOR_NAME_WIDTH) for row in rows]
    return [
        number,
        operator,
        Column("Name", names, numeric=False, whole=[row.name for row in rows]),
        *_subject_first(measures(report, rows, ReportView(), _EXACT)),
        *shapes,
        Column("Precision", [row.precision for row in rows], numeric=False),
        *columns.traffic(rows, _EXACT),
        *columns.live(rows, _EXACT),
        *columns.statuses(rows, report, _EXACT),
        *(columns.details(rows, _EXACT)[:-1] if style.wide else []),
    ]


def scan_page(rows: Sequence[ScanRow], view: scan.ScanView, style: Style) -> str:
    names, *others = scan.table(rows, view, _WIDE if style.wide else _EXACT)
    folder, rest = without_shared_folder(names.cells)
    if not view.columns:
        leading = (view.by and view.by.title(), "FLOPs", "Status", "Precision")
        others.sort(key=lambda column: (*leading, column.title).index(column.title))
    table = [
        names._replace(cells=distinct_short_names(rest, _MODEL_NAME_WIDTH), whole=names.cells),
        *others,
    ]
    if not (view.by or view.columns):
        reasons = [row.error or row.reason or "" for row in rows]
        brief = [shortened(each, _REASON_WIDTH) for each in reasons]
        table += [Column("Reason", brief, numeric=False, whole=reasons)] * any(reasons)
    models = [row.model for row in rows for _ in (scan.groups_of(row) if view.by else [row])]
    has_a_chart = {"flops", "file_bytes"}.issubset(view.columns or FIGURES)
    return _page(
        "Model scan",
        _lines([Line(scan.tally(rows))]),
        *(_scan_chart(rows) if has_a_chart else ()),
        f"<h2>Models{for_html(folder and f' in {folder}')}</h2>",
        _searchable(table, models, counts="models"),
        _lines(scan.problems(rows)),
    )


def _scan_chart(rows: Sequence[ScanRow]) -> list[str]:
    # One point for each model: its costliest signature.
    ranked = sorted(rows, key=lambda row: row.figure("flops").counted)
    readable = {row.model: row for row in ranked if not row.error}
    points = [
        charts.Point(
            re.split(r"[/\\]|::", row.model)[-1].removesuffix(".tflite"),
            row.figure("file_bytes").counted,
            row.figure("flops").counted,
            f"{row.model}: {total_phrase(row, 'flops', mflops)}, {format_bytes(row.file_bytes)}",
            not row.complete,
            row.model,
        )
        for row in readable.values()
    ]
    legend = (
        "Hollow points are incomplete, and cost at least this. Hover for figures and hidden labels."
    )
    return ["<h2>FLOPs against file size</h2>", charts.scatter(points), _lines([Line(legend)])]


def sweep_page(result: SweepResult) -> str:
    _, table, *verdict = sweep.parts(result, _EXACT)
    readings = [(row.size, row.figure("flops")) for row in result.sizes]
    flops = [Bar(f"N = {n}", each.counted, each.is_exact) for n, each in readings]
    ticks = {i: str(row.size) for i, row in enumerate(result.sizes)}
    return _page(
        result.model,
        *(_lines(cast("Paragraph", lines)) for lines in verdict),
        "<h2>FLOPs for each size, in order</h2>",
        charts.bars(flops, ticks, "", "compute"),
        _searchable(cast("Table", table), [""] * len(result.sizes)),
    )


def _page(title: str, *sections: str) -> str:
    style, script = (
        Path(__file__).with_name(f"page.{kind}").read_text("ascii") for kind in ("css", "js")
    )
    # Only our own script may run, and nothing may be fetched, whatever a model's names hold.
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(filter(None, sections))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{for_html(title)} - tflops</title>
<style>{style}</style>
</head>
<body>
<h1>{for_html(title)}</h1>
{body}
<script>{script}</script>
</body>
</html>
"""


def as_html(part: Part) -> str:
    if isinstance(part, Code):
        return "<pre>" + "\n".join(map(for_html, part.lines)) + "</pre>" if part else ""
    return _lines(part) if isinstance(part, tuple) else _table(part) if part else ""


def _lines(lines: Iterable[Line]) -> str:
    return "".join(f'<p class="{line.tone}">{for_html(line.text.strip())}</p>' for line in lines)


def _cards(figures: Mapping[str, str]) -> str:
    cards = (
        f"<div><dt>{for_html(name)}</dt><dd>{for_html(text)}</dd></div>"
        for name, text in figures.items()
    )
    return f"<dl>{''.join(cards)}</dl>" if figures else ""


def _searchable(table: Table, names: Sequence[str], sort: str = "", counts: str = "rows") -> str:
    """`names` are the rows' own, and `sort` is how the title starts of the first sorted column."""
    search = '<input type="search" id="filter" placeholder="Filter" aria-label="Filter the rows">'
    tally = f'<output id="shown" data-sort="{sort}" data-counts="{counts}"></output>'
    return search + tally + _table(table, names)


def _table(table: Table, names: Sequence[str] | None = None) -> str:
    """With the rows' `names`, it is the one that sorts and filters."""
    sortable = names is not None

    @cache
    def cell(text: str, numeric: bool) -> str:
        if not numeric:
            return f'<td class="text">{for_html(text)}</td>'
        return (
            f"<td>{for_html(re.sub('(?<![.0-9])[0-9]{4,}', lambda n: f'{int(n[0]):,}', text))}</td>"
        )

    def header(column: Column) -> str:
        title = f"<button>{for_html(column.title)}</button>" if sortable else for_html(column.title)
        return f"<th>{title}</th>" if column.numeric else f'<th class="text">{title}</th>'

    def cells(column: Column) -> list[str]:
        return [
            cell(text, column.numeric)
            if text == brief
            else f'<td class="text" title="{for_html(text)}">{for_html(brief)}</td>'
            for brief, text in zip(column.cells, column.whole or column.cells, strict=True)
        ]

    columns = list(map(cells, table))
    tags = [f'<tr data-name="{for_html(name)}">' for name in names or ()] or repeat("<tr>")
    rows = "\n".join(f"{''.join(row)}</tr>" for row in zip(tags, *columns, strict=False))
    opening = '<table id="rows">' if sortable else "<table>"
    head = "".join(map(header, table))
    content = f"<thead><tr>{head}</tr></thead><tbody>\n{rows}</tbody>"
    return f'<div class="scroll">{opening}{content}</table></div>'
