"""`check --save-baseline`: count each model with its budget's settings, and save that as a scan."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.budget.coverage import Coverage
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.compare.baselines import baseline_of_scan
from tflops.measure.scanning import scan_rows
from tflops.results.notes import note
from tflops.results.report import Report
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.saved.files import check_safe_to_write
from tflops.saved.scans import rows_in, save_scan, scan_format, settings_in
from tflops.sources.keys import address_of, relative
from tflops.sources.members import open_source
from tflops.sources.paths import any_of


def save_counts(coverage: Coverage, path: str) -> CheckResult:
    """Save the figures of the covered models. The file stays as it was if any model fails."""
    scan_format(path)  # a wrong extension is refused before anything is counted
    check_safe_to_write(path, [coverage.config] if coverage.config else [])
    earlier = _saved_rows(coverage, path)
    rows: list[ScanRow] = []
    for member, budgets in coverage.models(needs_limits=False):
        if isinstance(member, Report):
            raise TflopsError("a baseline is saved from models, and not from a report")
        if isinstance(budgets, TflopsError):
            rows.append(ScanRow(member.name, error=str(budgets)))
            continue
        for each in budgets:
            if each.budget.settings.quantize:
                raise TflopsError(
                    "a count with --quantize is of a model that does not exist yet, so it cannot "
                    "be a baseline; export the model, and save that"
                )
            rows += scan_rows(member, each.budget.settings, COLUMNS)
    checks = tuple(map(_as_result, rows))
    if not rows or any(row.error for row in rows):
        return CheckResult(checks, None, (note("baseline-not-saved", path=path),), saved="")
    # From the budget file's folder, so that it does not matter where the command ran.
    rows = [replace(row, model=relative(row.model, coverage.config_folder)) for row in rows]
    kept = _not_replaced(earlier, rows)
    save_scan(sorted([*kept, *rows], key=lambda row: row.model), path)
    return CheckResult(checks, None, saved=path)


class _SavedRow(NamedTuple):
    row: ScanRow
    is_covered: bool  # this run looks for its model, which is therefore gone if it is not counted


def _saved_rows(coverage: Coverage, path: str) -> list[_SavedRow]:
    """Return the rows that the file already has, with their paths from the budget file's folder."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return []
    with about(f"{path} is left as it is"):
        if (rows := rows_in(open_source(path)[0].data)) is None:
            raise TflopsError("it is no saved scan; remove it, or name another file")
        baseline = baseline_of_scan(rows, coverage.current_files(coverage.budgets))
    if not baseline.is_placed:
        return [_SavedRow(row, is_covered=False) for row in rows]
    is_named = any_of(coverage.patterns(coverage.budgets))
    is_excluded = any_of(coverage.excluded)
    found = []
    for file in baseline.files:
        for member, entry in baseline.models_in(file).items():
            name = address_of(file + member)
            is_left_out = is_excluded(name) and os.path.lexists(address_of(file))
            is_covered = is_named(name) and not is_left_out
            for row in entry if isinstance(entry, list) else ():
                found.append(
                    _SavedRow(
                        replace(row, model=relative(name, coverage.config_folder)), is_covered
                    )
                )
    return found


def _not_replaced(earlier: list[_SavedRow], fresh: list[ScanRow]) -> Iterator[ScanRow]:
    """Yield the earlier rows of the models and signatures that this run has left out."""
    models = {row.model for row in fresh}
    whole_models = {row.model for row in fresh if settings_in(row).signature is None}
    signatures = {(row.model, row.signature) for row in fresh}
    for row, is_covered in earlier:
        if row.model not in models:
            is_kept = not is_covered
        else:
            is_replaced = row.model in whole_models or (row.model, row.signature) in signatures
            is_kept = not (is_replaced or row.error)
        if is_kept:
            yield row


def _as_result(row: ScanRow) -> ModelCheck:
    notes = (note("incomplete", doubt=row.reason),) if row.reason else ()
    verdict = Verdict.ERROR if row.error else Verdict.PASS
    return ModelCheck(
        row.model, verdict, row.error, row.signature, complete=row.complete, notes=notes
    )
