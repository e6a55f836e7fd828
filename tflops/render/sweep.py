"""A sweep as a table with a row for each size."""

from collections.abc import Iterator, Sequence

from tflops.base.graph import DEFAULT_SIGNATURE
from tflops.base.text import plural
from tflops.budget.results import Verdict
from tflops.budget.sweep import SweepResult, SweepRow
from tflops.render import summary
from tflops.render.columns import figure_column, fits_column
from tflops.render.layout import Column, Line, Paragraph, Part, Style, Table
from tflops.render.writers import Records
from tflops.results.figures import FIGURES, Shown, figures_shown
from tflops.results.notes import RESCALE, Level

# Programs go by a column's place, so a new figure comes after these.
_RELEASED_ORDER = (
    *("size", "flops", "macs", "other_ops", "params", "weight_bytes", "file_bytes"),
    *("peak_activation_bytes", "arena_head_bytes", "state_bytes", "complete", "moved_bytes"),
    *("arena_bytes", "fits", "reason", "certainty", "verdict", "prepared_bytes", "nonzero_macs"),
    *("flops_per_second", "flops_at_least", "at_least"),
)
CSV_COLUMNS = tuple(dict.fromkeys([*_RELEASED_ORDER, *FIGURES]))


def records(result: SweepResult) -> Records:
    flags = {"settings": result.settings.as_given()}
    return [row.to_dict() | flags for row in result.sizes], CSV_COLUMNS


def parts(result: SweepResult, style: Style) -> Iterator[Part]:
    signature = f"   signature {result.signature}" if names_signature(result) else ""
    yield (Line(result.model + signature, "strong"),)
    yield table(result, style)
    yield advice_to_rescale(result)
    yield verdict(result)
    yield notes(result, style)


def names_signature(result: SweepResult) -> bool:
    """Whether the signature has a name that is worth showing."""
    return result.signature not in (None, DEFAULT_SIGNATURE)


def advice_to_rescale(result: SweepResult) -> Paragraph:
    if not any(RESCALE in (row.reason or "") for row in result.sizes):
        return ()
    return (Line(f"{RESCALE.replace('this size', 'each size')}.", "warning"),)


def verdict(result: SweepResult) -> Paragraph:
    """Return the line that names the largest size that fits, if the sweep has limits."""
    has_limits = any(row.verdict for row in result.sizes)
    return (_verdict(result.sizes, result.largest_fit),) if has_limits else ()


def notes(result: SweepResult, style: Style) -> Paragraph:
    """Return the notes on the size that fits, which nearly always hold for all sizes."""
    rows, largest = result.sizes, result.largest_fit
    answers = [row for row in rows if row.size == largest] or [e for e in rows if e.totals][-1:]
    return summary.notes([e for row in answers for e in row.notes if e.level is Level.NOTE], style)


def table(result: SweepResult, style: Style) -> Table:
    rows = result.sizes
    shown = figures_shown(Shown.IN_A_SWEEP, result.settings)
    counted = [row if row.totals else None for row in rows]
    columns = [Column("N", [str(row.size) for row in rows])]
    columns += [figure_column(each, counted, style) for each in shown]
    if verdicts := [row.verdict for row in rows if row.verdict]:
        columns.append(fits_column(verdicts))
    if any(reasons := [(row.reason or "").partition(f". {RESCALE}")[0] for row in rows]):
        columns.append(Column("Reason", reasons, numeric=False))
    return columns


def _verdict(rows: Sequence[SweepRow], largest: int | None) -> Line:
    undecided = sum(row.verdict is Verdict.UNDECIDED and row.size > (largest or 0) for row in rows)
    if largest:
        doubt = f" (undecided: {plural(undecided, 'larger size')})" if undecided else ""
        return Line(f"Largest size that fits: {largest}{doubt}", "good")
    if undecided:
        return Line(f"No size is known to fit (undecided: {plural(undecided, 'size')}).", "warning")
    return Line("No size fits.", "bad")
