"""The page of a scan."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import isfinite

from tflops.base.units import format_bytes
from tflops.render import charts, fitting, scan
from tflops.render.columns import mflops, total_phrase
from tflops.render.layout import Column, Line, Style, Table, shortened
from tflops.render.names import distinct_short_names, without_shared_folder
from tflops.render.page.frame import answer, document, heading, paragraphs
from tflops.render.page.tables import searchable_table, why_not_exact
from tflops.results.figures import FIGURES
from tflops.results.scan_row import ScanRow

_NAME_WIDTH = 72
_LABEL_WIDTH = 32
_REASON_WIDTH = 60


def scan_page(rows: Sequence[ScanRow], view: scan.ScanView, style: Style) -> str:
    """Write a scan's page. With limits, the models that fit come first."""
    verdict = ""
    misfits = set[str]()
    explained = rows
    if view.has_limits:
        selection = fitting.select(rows)
        verdict = answer(fitting.tally(selection))
        misfits = {row.model for row in rows if row.verdict != "pass"}
        rows = [*selection.fitting, *fitting.nearest_first(rows, misfits)]
        explained = [row for row in rows if row.error or row.model not in misfits]
    listed = rows[: view.top]
    folder, _ = without_shared_folder([row.model for row in listed])
    chart = list(_chart(listed, view, folder, misfits))
    models = [
        heading(f"Models in {folder}" if folder else "Models"),
        _models(listed, view, Style(exact=True, wide=style.wide), folder, misfits),
        paragraphs(scan.not_listed(rows, view)),
    ]
    return document(
        "Model scan",
        verdict,
        paragraphs([Line(scan.tally(rows))]),
        *([*models, *chart] if view.has_limits else [*chart, *models]),
        paragraphs(scan.problems(explained)),
    )


def _models(
    rows: Sequence[ScanRow],
    view: scan.ScanView,
    style: Style,
    folder: str,
    misfits: Collection[str],
) -> str:
    names, *figures = scan.table(rows, view, style)
    if view.by:  # the table then has a line for each group of a row
        rows = [row for row in rows for _ in scan.groups_of(row)]
    figures = [_short_statuses(e, rows) if e.title == "Status" else e for e in figures]
    if not view.columns:
        leading = (view.by and view.by.title(), "FLOPs", "Status", "Precision")
        figures.sort(key=lambda column: (*leading, column.title).index(column.title))
    table = [_names(names, folder)]
    if view.has_limits:
        table.append(Column("Verdict", [_verdict(row, misfits) for row in rows], numeric=False))
    table += figures
    if view.has_limits or not (view.by or view.columns):
        table += _reasons(rows, figures)
    own_names = [row.model.removeprefix(folder) for row in rows]
    return searchable_table(table, own_names, "models", counts="models")


def _names(column: Column, folder: str) -> Column:
    """Shorten the names. Those that would then look alike are left whole."""
    names = [name.removeprefix(folder) for name in column.cells]
    short = dict(zip(names, distinct_short_names(names, _NAME_WIDTH), strict=True))
    uses = Counter(short.values())
    cells = [short[name] if uses[short[name]] == 1 else name for name in names]
    return column._replace(cells=cells, whole=names)


def _short_statuses(column: Column, rows: Sequence[ScanRow]) -> Column:
    """Say only that a model does not run. The page has another column for the reason."""
    pairs = zip(rows, column.cells, strict=True)
    return column._replace(cells=["does not run" if r.runs is False else cell for r, cell in pairs])


def _verdict(row: ScanRow, misfits: Collection[str]) -> str:
    if row.verdict == "pass":
        return "another signature fails" if row.model in misfits else "fits"
    miss = fitting.miss_of(row)
    return f"{miss.kind} by {miss.excess:.1%}" if isfinite(miss.excess) else miss.kind


def _reasons(rows: Sequence[ScanRow], figures: Table) -> Table:
    """Make the column that says why a row fails or has a ?, unless it would be empty."""
    reasons = [
        row.error or row.reason or why_not_exact(figures, position)
        for position, row in enumerate(rows)
    ]
    brief = [shortened(each, _REASON_WIDTH) for each in reasons]
    return [Column("Reason", brief, numeric=False, whole=reasons)] if any(reasons) else []


def _chart(
    rows: Sequence[ScanRow], view: scan.ScanView, folder: str, misfits: Collection[str]
) -> Iterator[str]:
    """Yield the chart of FLOPs against size. A model's point is its costliest signature."""
    size = FIGURES["estimated_high_bytes" if view.settings.quantize else "file_bytes"]
    if not {"flops", size.name}.issubset(view.columns or FIGURES):
        return
    ranked = sorted(rows, key=lambda row: row.figure("flops").counted)
    costliest = list({row.model: row for row in ranked if not row.error}.values())
    files = [re.split(r"[/\\]|::", row.model)[-1].removesuffix(".tflite") for row in costliest]
    points = []
    for row, label in zip(costliest, distinct_short_names(files, _LABEL_WIDTH), strict=True):
        figures = total_phrase(row, "flops", mflops), total_phrase(row, size.name, format_bytes)
        points.append(
            charts.Point(
                label=label,
                x=row.figure(size.name).counted,
                y=row.figure("flops").counted,
                tooltip=f"{row.model}: {', '.join(figures)}",
                is_floor=not row.complete,
                name=row.model.removeprefix(folder),
                is_misfit=row.model in misfits,
            )
        )
    legend = ["Tap a point for its whole name and its figures."]
    if any(point.is_floor for point in points):
        legend.insert(0, "Hollow points are incomplete, and cost at least this.")
    if any(point.is_misfit for point in points):
        legend.insert(0, "Pale points are not known to fit.")
    yield heading(f"FLOPs against {size.label}")
    yield charts.scatter(points)
    yield '<p id="tapped" class="strong" aria-live="polite"></p>'
    yield paragraphs([Line(" ".join(legend))])
