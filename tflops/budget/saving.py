"""`check --save-baseline`: count each model with its budget's settings, and save that as a scan."""

import os
from dataclasses import replace

from tflops.base.errors import TflopsError, about
from tflops.budget.coverage import Coverage
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.compare.baselines import of_a_scan
from tflops.measure.scanning import scan_rows
from tflops.results.notes import note
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.saved.files import refuse_overwriting
from tflops.saved.scans import rows_in, save_scan, scan_format
from tflops.sources.keys import address_of, relative
from tflops.sources.members import open_source
from tflops.sources.paths import any_of


def save_counts(coverage: Coverage, path: str) -> CheckResult:
    """The file stays as it was unless every model could be counted."""
    scan_format(path)
    refuse_overwriting(path, [coverage.config] if coverage.config else [])
    others, rows = _rows_of_other_models(coverage, path), list[ScanRow]()
    for member, budgets in coverage.models(needs_limits=False):
        if isinstance(budgets, TflopsError):
            rows.append(ScanRow(member.name, error=str(budgets)))
            continue
        for each in budgets:
            rows += scan_rows(member, each.terms.settings, COLUMNS)
    checks = tuple(map(_counted, rows))
    if not rows or any(row.error for row in rows):
        return CheckResult(checks, None, (note("baseline-not-saved", path=path),), saved="")
    # From the budget file's folder, so that it does not matter where the command ran.
    rows = [replace(row, model=relative(row.model, coverage.home)) for row in rows]
    fresh = {row.model for row in rows}
    kept = [row for row in others if row.model not in fresh]
    save_scan(sorted([*kept, *rows], key=lambda row: row.model), path)
    return CheckResult(checks, None, saved=path)


def _rows_of_other_models(coverage: Coverage, path: str) -> list[ScanRow]:
    """The rows that the file already has, for models that are not being counted."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return []
    with about(f"{path} is left as it is"):
        if (rows := rows_in(open_source(path)[0].data)) is None:
            raise TflopsError("it is no saved scan; remove it, or name another file")
        baseline = of_a_scan(rows, coverage.today(coverage.applied))
    if not baseline.is_placed:
        return rows
    is_counted = any_of(coverage.patterns(coverage.applied))
    return [
        replace(row, model=relative(name, coverage.home))
        for file in baseline.files
        for member, entry in baseline.models_in(file).items()
        if isinstance(entry, list) and not is_counted(name := address_of(file + member))
        for row in entry
    ]


def _counted(row: ScanRow) -> ModelCheck:
    notes = (note("incomplete", doubt=row.reason),) if row.reason else ()
    verdict = Verdict.ERROR if row.error else Verdict.PASS
    return ModelCheck(
        row.model, verdict, row.error, row.signature, complete=row.complete, notes=notes
    )
