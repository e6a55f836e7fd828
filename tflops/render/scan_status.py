"""How the models of a scan came out, with each cause of trouble said once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tflops.render.layout import Line, Tone
from tflops.results.scan_row import ScanRow
from tflops.text import plural

_PARTICULARS = re.compile(r"'[^']*'|\([^)]*\)|\S*[0-9]\S*")
_STATUSES = ("complete", "incomplete", "unreadable")


def status(row: ScanRow) -> str:
    return _STATUSES[2 if row.error else not row.complete]


def tally(rows: Sequence[ScanRow]) -> str:
    """The number of models with each status. A model has that of its worst signature."""
    ranked = sorted(rows, key=lambda row: _STATUSES.index(status(row)))
    counts = Counter({row.model: status(row) for row in ranked}.values())
    return f"{plural(counts.total(), 'model')}: " + ", ".join(
        f"{counts[s]:,} {s}" for s in _STATUSES
    )


def problems(rows: Sequence[ScanRow]) -> tuple[Line, ...]:
    """Each error, and then each cause of incompleteness and each note once, commonest first."""
    errors = [Line(f"{row.model}: {row.error}", "bad") for row in rows if row.error]
    causes = _counted([(row.model, row.reason) for row in rows if row.reason], "warning")
    notes = _counted([(row.model, row.note) for row in rows if row.note], "plain")
    return (*errors, *causes, *notes)


def _counted(remarks: Sequence[tuple[str, str]], tone: Tone) -> Iterator[Line]:
    """Remarks that differ only in names and numbers are one, and the first stands for them all."""
    alike = defaultdict[str, dict[str, str]](dict)
    for model, remark in remarks:
        alike[_PARTICULARS.sub("", remark)].setdefault(model, remark)
    for models in sorted(alike.values(), key=len, reverse=True):
        model, remark = next(iter(models.items()))
        count = f"{len(models):,} models, such as " if len(models) > 1 else ""
        yield Line(f"{count}{model}: {remark}", tone)
