"""One side of a comparison. It is either a model, or figures that were saved earlier.

Both kinds answer the same question, `report(signature, settings)`. A model can be counted with any
settings, while a saved side can only give the figures that it was saved with.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Model, Signature
from tflops.count.counter import ModelCounter
from tflops.count.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.measure.figures import ModelFigures
from tflops.measure.reporting import SignatureList, build_report, list_signatures, with_rows
from tflops.results.figures import FIGURES, RAM_FIGURES, Totals
from tflops.results.records import ReadOnly
from tflops.results.report import LiteRT, Micro, Report
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings
from tflops.saved.reports import report_in
from tflops.saved.scans import is_json, rows_in, settings_in
from tflops.sources.members import Member, Source, open_source
from tflops.sources.search import only_model

SignatureName = str | None  # None for a model that declares no signatures


class _Reports:
    """Makes the reports of one model under one set of settings."""

    def __init__(self, counter: ModelCounter, wanted: Collection[str]) -> None:
        self.counter = counter
        self._measure = cache(ModelFigures(counter, wanted).measure)

    def of(self, signature: Signature, *, rows: bool) -> Report:
        figures = self._measure(self.counter.count(signature))
        report = build_report(figures, self._signatures)
        return with_rows(report, figures) if rows else report

    @cached_property
    def _signatures(self) -> SignatureList:
        return list_signatures(self.counter, self._measure)


class ModelSide:
    """A model, which can be counted in whatever way the other side was.

    Its reports have only the `wanted` figures. Each report is made once.
    """

    def __init__(self, name: str, model: Model, wanted: Collection[str] = FIGURES) -> None:
        self.name = name
        self.model = model
        self._wanted = wanted
        self._by_settings: dict[Settings, _Reports] = {}
        self._made: dict[tuple[SignatureName, Settings, bool], Report] = {}

    @property
    def signatures(self) -> list[SignatureName]:
        return [each.name for each in self.model.signatures]

    def with_model(self, model: Model) -> "ModelSide":
        return ModelSide(self.name, model, self._wanted)

    def input_names(self, signature: SignatureName) -> set[str]:
        inputs = declared_inputs(self.model, self._signature_named(signature))
        return {name for each in inputs for name in each.names}

    def selected_signatures(self, settings: Settings) -> list[SignatureName]:
        """Return the signatures that the settings ask for, with the default one first."""
        counter = self._reports(settings).counter
        selected = counter.default_signature, *counter.signatures
        return list(dict.fromkeys(each.name for each in selected))

    def report(self, signature: SignatureName, settings: Settings, *, rows: bool = False) -> Report:
        """Count a signature. The report has a row for each operator only if `rows` is set."""
        if settings.signature:
            settings = settings._replace(signature=signature)
        key = signature, settings, rows
        if key not in self._made:
            reports = self._reports(settings)
            with about(self.name):
                self._made[key] = reports.of(self._signature_named(signature), rows=rows)
        return self._made[key]

    def _signature_named(self, name: SignatureName) -> Signature:
        return default_signature(chosen_signatures(self.model, name))

    def _reports(self, settings: Settings) -> _Reports:
        if settings not in self._by_settings:
            with about(self.name):
                counter = ModelCounter(self.name, self.model, settings)
            self._by_settings[settings] = _Reports(counter, self._wanted)
        return self._by_settings[settings]


class SavedSide(NamedTuple):
    """The signatures of one model in a saved report or scan. At most one of them has rows."""

    name: str
    settings: Settings | None  # None if the file does not say what they were
    reports: dict[SignatureName, Report]  # the default signature is first

    @property
    def signatures(self) -> list[SignatureName]:
        return list(self.reports)

    def selected_signatures(self, settings: Settings) -> list[SignatureName]:
        return self.signatures

    def report(self, signature: SignatureName, settings: Settings, *, rows: bool = False) -> Report:
        """Return the saved report. Of the settings, only the convention can still be applied."""
        return self.reports[signature].with_convention(settings.convention)


Side = ModelSide | SavedSide


def open_side(source: Source | Report, settings: Settings) -> Side | None:
    """Open a model or a saved report. Return None for a saved scan, which may hold many models."""
    if isinstance(source, Report):
        return _side_of_report(source)
    file, wanted_member = open_source(source)
    with about(file.name):
        if rows_in(file.data):
            return None
        if is_json(file.data):
            return _side_of_report(report_in(file.data))
    return ModelSide(*only_model(file, wanted_member, zeros=settings.zeros))


def side_of(model: Member | Report | Sequence[ScanRow], settings: Settings) -> Side:
    """Turn a model that has been found already, or its saved figures, into a side."""
    if isinstance(model, Member):
        with about(model.name):
            return ModelSide(model.name, model.read(zeros=settings.zeros))
    if isinstance(model, Report):
        return _side_of_report(model)
    return _side_of_scan_rows(model, settings)


def matching_signatures(signature: SignatureName, own: Side, other: Side) -> list[SignatureName]:
    """Return the other side's counterpart of a signature in a list, which is empty if it has none.

    If each side has a single signature, the two match whatever their names are.
    """
    if signature in other.signatures:
        return [signature]
    if len(own.signatures) == len(other.signatures) == 1:
        return other.signatures
    return []


def _side_of_report(report: Report) -> SavedSide:
    """Return a side with the report's own signature, and with the totals of those that it lists."""
    if report.litert.partitions is None:
        signatures = [replace(each, totals=_without_ram(each.totals)) for each in report.signatures]
        report = replace(report, totals=_without_ram(report.totals), signatures=tuple(signatures))
    settings = report.settings
    reports = {report.signature: report}
    for listed in report.signatures:
        if listed.name != report.signature:
            reports[listed.name] = Report(
                report.model,
                listed.name,
                listed.totals,
                settings if settings.suits_all_signatures else settings.without_sizes(),
                inputs=listed.inputs,
                signatures=report.signatures,
                micro=report.micro,
                operators=report.operators,
            )
    return SavedSide(report.model, settings, reports)


def _without_ram(totals: Totals) -> Totals:
    """Drop the RAM of a count that has no partitions.

    Such a count was saved before tflops followed the delegate's rules. Its range was worked out in
    another way, so a comparison with it would show growth where the model has none.
    """
    kept = {name: each for name, each in totals.readings.items() if name not in RAM_FIGURES}
    return replace(totals, readings=ReadOnly(kept))


def _side_of_scan_rows(rows: Sequence[ScanRow], wanted: Settings) -> SavedSide:
    """Return a side for one model's rows. Each signature gets its row with the closest settings.

    A scan has rows under several settings if it was saved for several budgets, or one signature at
    a time.
    """
    by_settings = defaultdict[Settings, dict[SignatureName, ScanRow]](dict)
    for row in rows:
        by_settings[settings_in(row)][row.signature] = row
    closest = _closest_settings(by_settings, wanted)
    reports = {
        signature: _report_of_row(by_settings[settings][signature], settings)
        for signature, settings in closest.items()
    }
    states_its_settings = any(row.settings is not None or row.error for row in rows)
    settings = next(iter(closest.values())) if states_its_settings else None
    return SavedSide(rows[0].model, settings, reports)


def _closest_settings(
    by_settings: Mapping[Settings, Collection[SignatureName]], wanted: Settings
) -> dict[SignatureName, Settings]:
    """Choose, for each signature, the saved settings that differ in the fewest options."""

    def differences(settings: Settings) -> int:
        return len([saved for saved, given in zip(settings, wanted, strict=True) if saved != given])

    closest: dict[SignatureName, Settings] = {}
    for settings in sorted(by_settings, key=differences):
        for signature in by_settings[settings]:
            best = closest.setdefault(signature, settings)
            is_a_tie = best != settings and differences(best) == differences(settings)
            if is_a_tie and wanted.signature in (None, signature):
                raise TflopsError(
                    "it has this model under several settings, but not these; save it again"
                )
    return closest


def _report_of_row(row: ScanRow, settings: Settings) -> Report:
    totals = row.totals
    if row.settings is None:  # its FLOPs may follow any convention, so derive them again
        totals = totals.counted_under(settings)
    return Report(
        row.model,
        row.signature,
        _without_ram(totals) if row.partitions is None else totals,
        settings,
        precision=row.precision,
        micro=Micro(settings.target, row.arena_bytes),
        litert=LiteRT(
            min_version=row.min_version,
            flex_ops=row.flex_ops,
            custom_ops=row.custom_ops,
            partitions=row.partitions,
        ),
    )
