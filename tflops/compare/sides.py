"""One side of a comparison: a model that can be counted at will, or figures that were saved."""

from collections.abc import Sequence
from typing import NamedTuple

from tflops.analysis import Analysis
from tflops.analysis.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.compare.stand_ins import as_listed, as_scanned, under
from tflops.cost import Convention
from tflops.errors import about
from tflops.graph import Model
from tflops.report import (
    Report,
    ScanRow,
)
from tflops.saved import is_json, parse_json, report_from, text_of
from tflops.settings import Settings
from tflops.sources.members import Source, only_model, open_source


class Uncounted:
    """A model that can still be counted in whatever way the other side was."""

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self._model = model
        self._analyses: dict[Settings, Analysis] = {}

    @classmethod
    def of(cls, analysis: Analysis) -> "Uncounted":
        side = cls(analysis.name, analysis.stored)
        side._analyses[analysis.settings] = analysis
        return side

    @property
    def signatures(self) -> list[str | None]:
        return [each.name for each in self._model.signatures]

    def input_names(self, signature: str | None) -> set[str]:
        chosen = default_signature(chosen_signatures(self._model, signature))
        return {name for each in declared_inputs(self._model, chosen) for name in each.names}

    def chosen(self, settings: Settings) -> list[str | None]:
        """The signatures that the settings ask for, with the default one first."""
        analysis = self._analysis(settings)
        return list(
            dict.fromkeys(each.name for each in (analysis.default_signature, *analysis.signatures))
        )

    def report(self, signature: str | None, settings: Settings, *, rows: bool = True) -> Report:
        analysis = self._analysis(settings._replace(signature=settings.signature and signature))
        with about(self.name):
            chosen = default_signature(chosen_signatures(analysis.model, signature))
            return analysis.report(chosen) if rows else analysis.summary(chosen)

    def _analysis(self, settings: Settings) -> Analysis:
        """Kept, so that the work for all signatures together stays linear."""
        if settings not in self._analyses:
            with about(self.name):
                self._analyses[settings] = Analysis(self.name, self._model, settings)
        return self._analyses[settings]


class Saved(NamedTuple):
    """The signatures of one model in a saved report or scan. Some may lack rows or figures."""

    name: str
    reports: dict[str | None, Report]  # the default signature is first
    convention_is_free: bool = True  # a scan lacks the counts that some conventions need

    @property
    def signatures(self) -> list[str | None]:
        return list(self.reports)

    def report(self, signature: str | None, settings: Settings, *, rows: bool = True) -> Report:
        report, convention = self.reports[signature], settings.convention
        if convention is report.convention:
            return report
        is_derivable = self.convention_is_free or convention in (Convention.MACS, Convention.ALL)
        return under(convention, report, is_derivable=is_derivable)


Side = Uncounted | Saved


def open_side(source: Source | Report) -> Side:
    if isinstance(source, Report):
        return saved_report(source)
    whole, wanted = open_source(source)
    with about(whole.name):
        if is_json(whole.data):
            return saved_report(report_from(parse_json(text_of(whole.data), "a saved report")))
    return Uncounted(*only_model(whole, wanted))


def saved_report(report: Report) -> Saved:
    others = {each.name: as_listed(report, each) for each in report.signatures}
    others.pop(report.signature)
    return Saved(report.model, {report.signature: report, **others})


def saved_rows(rows: Sequence[ScanRow]) -> Saved:
    """The rows of one model."""
    reports = {row.signature: as_scanned(row) for row in rows}
    return Saved(rows[0].model, reports, convention_is_free=False)
