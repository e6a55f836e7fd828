"""One side of a comparison: a model that can be counted at will, or figures that were saved."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tflops.analysis.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.analysis.reporting import report_of, summary_of
from tflops.analysis.stages import Analysis
from tflops.cost import Convention
from tflops.errors import TflopsError, about
from tflops.graph import Model, Signature
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.results.summary import Counted, Summary
from tflops.saved.reports import is_json, report_in
from tflops.saved.scans import rows_in, settings_in
from tflops.saved.summaries import as_listed, as_scanned, under
from tflops.settings import Settings
from tflops.sources.members import Member, Source, open_source
from tflops.sources.search import only_model


class Uncounted:
    """A model that can still be counted in whatever way the other side was."""

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self._model = model
        self._analyses: dict[Settings, Analysis] = {}
        self._summaries: dict[tuple[Signature, Settings], Summary] = {}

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

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Counted:
        analysis = self._analysis(settings._replace(signature=settings.signature and signature))
        with about(self.name):
            chosen = default_signature(chosen_signatures(analysis.stored, signature))
            if rows:
                return report_of(analysis, chosen).settled()
            if (key := (chosen, analysis.settings)) not in self._summaries:
                self._summaries[key] = summary_of(analysis, chosen)
            return self._summaries[key]

    def _analysis(self, settings: Settings) -> Analysis:
        """The analysis for these settings, which all signatures share."""
        if settings not in self._analyses:
            with about(self.name):
                self._analyses[settings] = Analysis(self.name, self._model, settings)
        return self._analyses[settings]


class Saved(NamedTuple):
    """The signatures of one model in a saved report or scan. At most one of them has rows."""

    name: str
    settings: Settings
    counts: dict[str | None, Callable[[Convention], Counted]]  # the default signature is first
    states_settings: bool = True  # a scan from 0.1.0 does not

    @property
    def signatures(self) -> list[str | None]:
        return list(self.counts)

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Counted:
        return self.counts[signature](settings.convention)


Side = Uncounted | Saved


def open_side(source: Source | Report, settings: Settings) -> Side | None:
    """A model or a saved report as one side. None for a saved scan."""
    if isinstance(source, Report):
        return saved_report(source)
    whole, wanted = open_source(source)
    with about(whole.name):
        if rows_in(whole.data):
            return None
        if is_json(whole.data):
            return saved_report(report_in(whole.data))
    return Uncounted(*only_model(whole, wanted, zeros=settings.zeros))


def saved_report(report: Report) -> Saved:
    others = {
        each.name: partial(as_listed, report, each)
        for each in report.signatures
        if each.name != report.signature
    }
    return Saved(
        report.model, report.settings, {report.signature: partial(under, report), **others}
    )


def saved_rows(rows: Sequence[ScanRow], wanted: Settings) -> Saved:
    """The rows of one model. A file that was saved for several budgets has some for each."""
    groups = defaultdict[Settings, list[ScanRow]](list)
    for row in rows:
        groups[settings_in(row)].append(row)
    unlike = {each: sum(a != b for a, b in zip(each, wanted, strict=True)) for each in groups}
    nearest, *others = sorted(groups, key=unlike.__getitem__)
    if others and unlike[others[0]] == unlike[nearest]:
        raise TflopsError("it has this model under several settings, but not these; save it again")
    counts = {row.signature: partial(as_scanned, row) for row in groups[nearest]}
    return Saved(
        rows[0].model,
        nearest,
        dict(counts),
        any(row.settings is not None or row.error for row in rows),
    )


def side_of(model: Member | Report | Sequence[ScanRow], settings: Settings) -> Side:
    if isinstance(model, Member):
        with about(model.name):
            return Uncounted(model.name, model.read(zeros=settings.zeros))
    return saved_report(model) if isinstance(model, Report) else saved_rows(model, settings)
