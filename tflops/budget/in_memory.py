"""Check a model that has no file yet, such as the converter's bytes in a training callback."""

import os
from collections.abc import Sequence
from dataclasses import replace

from tflops.base.errors import TflopsError
from tflops.budget.keywords import flag
from tflops.compare.sides import Side, side_of
from tflops.results.report import Report
from tflops.results.settings import Settings
from tflops.sources.members import Member, open_source
from tflops.sources.paths import patterns_from
from tflops.sources.search import main_model

# A report serves a budget under any convention, and whether or not it has these extra figures.
_HARMLESS_SETTINGS = ("convention", "rules", "zeros", "rate", "max_visits", "signature")


def model_in_memory(
    models: Sequence[object], path: str | os.PathLike[str] | None
) -> tuple[str, Member | Report]:
    """Return the path that a model is checked at, and the model under that name."""
    given = models[0] if len(models) == 1 else None
    if isinstance(given, Report):
        name = given.model if path is None else patterns_from(path)[0]
        return name, replace(given, model=name)
    if path is None or not isinstance(given, bytes | bytearray | memoryview):
        raise TflopsError("a path or a Report is for one model alone: its bytes, or its Report")
    name = patterns_from(path)[0]
    member, others = main_model(*open_source(given))
    if others:
        raise TflopsError("these bytes hold several models; save them, and check the file")
    return name, member._replace(name=name)


def side_of_report(report: Report, wanted: Settings) -> Side:
    """Return a report as a model to check. It must have been counted as the budget would count."""
    counted = report.settings
    for name in Settings._fields:
        if name not in _HARMLESS_SETTINGS and getattr(counted, name) != getattr(wanted, name):
            raise TflopsError(
                f"the report was counted with another {flag(name)} than its budget has; "
                "give the model's bytes instead"
            )
    return side_of(report, wanted)
