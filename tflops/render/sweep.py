"""A sweep as a table with a row for each size."""

from collections.abc import Iterator

from tflops.budget.results import Verdict
from tflops.budget.sweep import SweepResult
from tflops.graph import DEFAULT_SIGNATURE
from tflops.render.figures import figure_column
from tflops.render.layout import Column, Line, Part, Style
from tflops.render.writers import Records
from tflops.results.figures import FIGURES, Shown, Totals, figures_on, requested_of
from tflops.results.records import field_names
from tflops.text import plural

_RELEASED_TOTALS = field_names(Totals)[: field_names(Totals).index("moved_bytes") + 1]
# New columns go after the released ones.
CSV_COLUMNS = tuple(
    dict.fromkeys(
        (
            "size",
            *_RELEASED_TOTALS,
            "arena_bytes",
            "fits",
            "reason",
            "certainty",
            "verdict",
            *FIGURES,
        )
    )
)
_FITS = {Verdict.PASS: "yes", Verdict.UNDECIDED: "undecided"}


def records(result: SweepResult) -> Records:
    return [row.to_dict() for row in result.sizes], CSV_COLUMNS


def parts(result: SweepResult, style: Style) -> Iterator[Part]:
    rows = result.sizes
    signature = (
        "" if result.signature in (None, DEFAULT_SIGNATURE) else f"   signature {result.signature}"
    )
    yield (Line(result.model + signature, "strong"),)
    columns = [Column("N", [str(row.size) for row in rows])]
    target = next((row.micro.target for row in rows if row.totals), None)
    counted = [row if row.totals else None for row in rows]
    columns += [
        figure_column(each, counted, style)
        for each in figures_on(target, Shown.IN_A_SWEEP, requested_of(counted))
    ]
    if verdicts := [row.verdict for row in rows if row.verdict]:
        columns.append(Column("Fits", [_FITS.get(each, "no") for each in verdicts], numeric=False))
    if any(row.reason for row in rows):
        columns.append(Column("Reason", [row.reason or "" for row in rows], numeric=False))
    yield columns
    largest = result.largest_fit
    undecided = [
        row for row in rows if row.verdict is Verdict.UNDECIDED and row.size > (largest or 0)
    ]
    if largest:
        doubt = f" (undecided: {plural(len(undecided), 'larger size')})" if undecided else ""
        yield (Line(f"Largest size that fits: {largest}{doubt}", "good"),)
    elif undecided:
        yield (
            Line(
                f"No size is known to fit (undecided: {plural(len(undecided), 'size')}).", "warning"
            ),
        )
    elif verdicts:
        yield (Line("No size fits.", "bad"),)
    yield tuple(Line(f"Note: {message}") for message in _on_rescaling(result))


def _on_rescaling(result: SweepResult) -> list[str]:
    """The rescaling note of the size that fits, which nearly always holds for all sizes."""
    counted = [row for row in result.sizes if row.totals]
    answer = [row for row in counted if row.size == result.largest_fit] or counted[-1:]
    return [note.message for row in answer for note in row.notes if note.code == "rescaled"]
