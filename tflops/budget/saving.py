"""`check --save-baseline`: count each model with its budget's settings, and save that as a scan."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tflops.analysis.scanning import scan_rows
from tflops.budget.coverage import Job
from tflops.budget.results import CheckResult, ModelCheck, Verdict
from tflops.errors import TflopsError
from tflops.results.report import Note
from tflops.results.scan_row import ScanRow
from tflops.saved.files import refuse_overwriting
from tflops.saved.scans import save_scan
from tflops.sources.members import split_address
from tflops.urls import is_url


def save_counts(jobs: Iterable[Job], path: str, config: str | None) -> CheckResult:
    """The file stays as it was unless every model could be counted."""
    refuse_overwriting(path, [config] if config else [])
    rows: list[ScanRow] = []
    for _, member, budgets in jobs:
        if isinstance(budgets, TflopsError):
            rows.append(ScanRow(member.name, error=str(budgets)))
        else:
            rows += [row for each in budgets for row in scan_rows(member, each.terms.settings)]
    checks = tuple(map(_counted, rows))
    if not rows or any(row.error for row in rows):
        message = f"{path} was not saved, because not every model could be counted."
        return CheckResult(checks, None, (Note("baseline-not-saved", message),), saved="")
    # From the budget file's folder, so that it does not matter where the command ran.
    home = os.path.dirname(config or "") or os.curdir
    save_scan((replace(row, model=_relative(row.model, home)) for row in rows), path)
    return CheckResult(checks, None, saved=path)


def _counted(row: ScanRow) -> ModelCheck:
    notes = (Note("incomplete", row.reason, incomplete=True),) if row.reason else ()
    verdict = Verdict.ERROR if row.error else Verdict.PASS
    return ModelCheck(
        row.model, verdict, row.error, row.signature, complete=row.complete, notes=notes
    )


def _relative(address: str, home: str) -> str:
    path = split_address(address)[0]
    if is_url(path):
        return address
    return os.path.relpath(path, home).replace(os.sep, "/") + address.removeprefix(path)
