"""A sweep as a table with a row for each size."""

from collections.abc import Iterator

from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.base.text import plural
from tflops.budget.results import Verdict
from tflops.budget.sweep import SweepResult
from tflops.render import summary
from tflops.render.figures import figure_column
from tflops.render.layout import Column, Line, Part, Style
from tflops.render.writers import Records
from tflops.results.figures import FIGURES, Shown, figures_shown
from tflops.results.notes import RESCALE, Level

# Programs go by a column's place, so a new figure comes after these.
_PLACED = (
    *("size", "flops", "macs", "other_ops", "params", "weight_bytes", "file_bytes"),
    *("peak_activation_bytes", "arena_head_bytes", "state_bytes", "complete", "moved_bytes"),
    *("arena_bytes", "fits", "reason", "certainty", "verdict", "prepared_bytes", "nonzero_macs"),
    *("flops_per_second", "flops_at_least", "at_least"),
)
CSV_COLUMNS = tuple(dict.fromkeys([*_PLACED, *FIGURES]))
_FITS = {Verdict.PASS: "yes", Verdict.UNDECIDED: "undecided"}


def records(result: SweepResult) -> Records:
    flags = {"settings": result.settings.as_given()}
    return [row.to_dict() | flags for row in result.sizes], CSV_COLUMNS


def parts(result: SweepResult, style: Style) -> Iterator[Part]:
    rows = result.sizes
    signature = (
        "" if result.signature in (None, DEFAULT_SIGNATURE) else f"   signature {result.signature}"
    )
    yield (Line(result.model + signature, "strong"),)
    columns = [Column("N", [str(row.size) for row in rows])]
    counted = [row if row.totals else None for row in rows]
    columns += [
        figure_column(each, counted, style)
        for each in figures_shown(Shown.IN_A_SWEEP, result.settings)
    ]
    if verdicts := [row.verdict for row in rows if row.verdict]:
        columns.append(Column("Fits", [_FITS.get(each, "no") for each in verdicts], numeric=False))
    reasons = [row.reason or "" for row in rows]
    if any(reasons):
        cells = [each.partition(f". {RESCALE}")[0] for each in reasons]
        columns.append(Column("Reason", cells, numeric=False))
    yield columns
    if any(RESCALE in each for each in reasons):
        yield (Line(f"{RESCALE.replace('this size', 'each size')}.", "warning"),)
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
    # The notes on the size that fits nearly always hold for all sizes.
    answers = [row for row in rows if row.size == largest] or [e for e in counted if e][-1:]
    yield summary.notes([e for row in answers for e in row.notes if e.level is Level.NOTE], style)
