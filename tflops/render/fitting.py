"""A scan with limits: the models that fit, the nearest misses, and a count of the rest."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import isfinite
from typing import NamedTuple

from tflops.base.text import plural
from tflops.render.layout import Column, Line, Paragraph
from tflops.results.scan_row import Miss, ScanRow

_NEAREST_MISSES = 5
_UNREADABLE = Miss("could not be counted")


class Selection(NamedTuple):
    fitting: list[ScanRow]  # every signature of each model that fits
    nearest: list[ScanRow]  # for each of the nearest misses, the signature that is furthest over
    others: Counter[str]  # the number of the other models, by why they do not fit


def select(rows: Sequence[ScanRow]) -> Selection:
    """Split a scan's models. One fits only if all of its signatures do."""
    worst: dict[str, ScanRow] = {}
    for row in sorted(rows, key=lambda row: miss_of(row).excess):
        if row.verdict != "pass":
            worst[row.model] = row
    misses = sorted(worst.values(), key=lambda row: miss_of(row).excess)
    nearest = [row for row in misses[:_NEAREST_MISSES] if isfinite(miss_of(row).excess)]
    others = Counter(miss_of(row).kind for row in misses[len(nearest) :])
    return Selection([row for row in rows if row.model not in worst], nearest, others)


def nearest_first(rows: Sequence[ScanRow], misfits: Collection[str]) -> list[ScanRow]:
    """Return all rows of the models that do not fit, from the nearest miss to the furthest."""
    excess = dict.fromkeys(misfits, 0.0)
    for row in rows:
        if row.verdict != "pass":
            excess[row.model] = max(excess[row.model], miss_of(row).excess)
    return sorted((row for row in rows if row.model in excess), key=lambda row: excess[row.model])


def miss_of(row: ScanRow) -> Miss:
    return row.miss or _UNREADABLE


def how_far_over(rows: Sequence[ScanRow]) -> Column:
    cells = [
        ", ".join(f"{label} +{excess:.1%}" for label, excess in miss_of(row).excess_by_limit)
        for row in rows
    ]
    return Column("Over by", cells, numeric=False)


def the_rest(selection: Selection) -> Paragraph:
    if not selection.others:
        return ()
    counts = [Line(f"  {count:,}: {kind}") for kind, count in selection.others.most_common()]
    title = f"{plural(selection.others.total(), 'other model')}, which CSV and JSON list:"
    return Line(title), *counts


def tally(selection: Selection) -> Line:
    fitting = len({row.model for row in selection.fitting})
    total = fitting + len(selection.nearest) + selection.others.total()
    text = f"{fitting:,} of {plural(total, 'model')} {'fits' if fitting == 1 else 'fit'}"
    return Line(text, "good" if fitting else "bad")
