"""One side of a comparison: a model that can be counted at will, or figures that were saved."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model
from tflops.count.analysis import Analysis
from tflops.count.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.measure.reporting import Reporter
from tflops.results.figures import FIGURES
from tflops.results.report import LiteRT, Micro, Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.saved.reports import report_in
from tflops.saved.scans import is_json, rows_in, settings_in
from tflops.sources.members import Member, Source, open_source
from tflops.sources.search import only_model


class Countable:
    """A model that can still be counted in whatever way the other side was."""

    def __init__(self, name: str, model: Model, wanted: Collection[str] = FIGURES) -> None:
        self.name = name
        self._model = model
        self._wanted = wanted
        self._reporters: dict[Settings, Reporter] = {}
        self._reports: dict[tuple[str | None, Settings, bool], Report] = {}

    @property
    def signatures(self) -> list[str | None]:
        return [each.name for each in self._model.signatures]

    def input_names(self, signature: str | None) -> set[str]:
        chosen = default_signature(chosen_signatures(self._model, signature))
        return {name for each in declared_inputs(self._model, chosen) for name in each.names}

    def chosen(self, settings: Settings) -> list[str | None]:
        """The signatures that the settings ask for, with the default one first."""
        analysis = self._reporter(settings).analysis
        return list(
            dict.fromkeys(each.name for each in (analysis.default_signature, *analysis.signatures))
        )

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Report:
        settings = settings._replace(signature=settings.signature and signature)
        if (key := (signature, settings, rows)) not in self._reports:
            reporter = self._reporter(settings)
            with about(self.name):
                chosen = default_signature(chosen_signatures(self._model, signature))
                self._reports[key] = reporter.report(chosen, has_rows=rows)
        return self._reports[key]

    def _reporter(self, settings: Settings) -> Reporter:
        if settings not in self._reporters:
            with about(self.name):
                analysis = Analysis(self.name, self._model, settings)
            self._reporters[settings] = Reporter(analysis, self._wanted)
        return self._reporters[settings]


class Saved(NamedTuple):
    """The signatures of one model in a saved report or scan. At most one of them has rows."""

    name: str
    settings: Settings | None  # None if it does not say what they were
    reports: dict[str | None, Report]  # the default signature is first

    @property
    def signatures(self) -> list[str | None]:
        return list(self.reports)

    def chosen(self, settings: Settings) -> list[str | None]:
        return self.signatures

    def counted(self, signature: str | None, settings: Settings, *, rows: bool = False) -> Report:
        return self.reports[signature].with_convention(settings.convention)


Side = Countable | Saved


def open_side(source: Source | Report, settings: Settings) -> Side | None:
    """A model or a saved report as one side. None for a saved scan."""
    if isinstance(source, Report):
        return _of_a_report(source)
    whole, wanted = open_source(source)
    with about(whole.name):
        if rows_in(whole.data):
            return None
        if is_json(whole.data):
            return _of_a_report(report_in(whole.data))
    return Countable(*only_model(whole, wanted, zeros=settings.zeros))


def side_of(model: Member | Report | Sequence[ScanRow], settings: Settings) -> Side:
    if isinstance(model, Member):
        with about(model.name):
            return Countable(model.name, model.read(zeros=settings.zeros))
    return _of_a_report(model) if isinstance(model, Report) else _of_rows(model, settings)


def _of_a_report(report: Report) -> Saved:
    settings = report.settings
    listed = Report(
        report.model,
        signature=None,
        totals=report.totals,
        settings=settings if settings.suits_all_signatures else settings.without_sizes(),
        signatures=report.signatures,
        micro=report.micro,
    )
    others = {
        each.name: replace(listed, signature=each.name, totals=each.totals, inputs=each.inputs)
        for each in report.signatures
        if each.name != report.signature
    }
    return Saved(report.model, settings, {report.signature: report, **others})


def _of_rows(rows: Sequence[ScanRow], wanted: Settings) -> Saved:
    """The rows of one model. A file that was saved for several budgets has some for each."""
    groups = defaultdict[Settings, list[ScanRow]](list)
    for row in rows:
        groups[settings_in(row)].append(row)
    unlike = {each: sum(a != b for a, b in zip(each, wanted, strict=True)) for each in groups}
    nearest, *others = sorted(groups, key=unlike.__getitem__)
    if others and unlike[others[0]] == unlike[nearest]:
        raise TflopsError("it has this model under several settings, but not these; save it again")
    reports = {row.signature: _of_a_row(row, nearest) for row in groups[nearest]}
    is_stated = any(row.settings is not None or row.error for row in rows)
    return Saved(rows[0].model, nearest if is_stated else None, reports)


def _of_a_row(row: ScanRow, settings: Settings) -> Report:
    """If the row does not say which convention its FLOPs follow, they are derived again."""
    return Report(
        row.model,
        row.signature,
        row.totals.counted_under(settings) if row.settings is None else row.totals,
        settings,
        precision=row.precision,
        micro=Micro(settings.target, row.arena_bytes),
        litert=LiteRT(
            min_version=row.min_version, flex_ops=row.flex_ops, custom_ops=row.custom_ops
        ),
    )
