"""One side of a comparison: a model that can be counted at will, or figures that were saved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tflops.analysis import Analysis
from tflops.analysis.certainty import certainty_of
from tflops.analysis.inputs import chosen_signatures, declared_inputs, default_signature
from tflops.analysis.walk.trace import Cause
from tflops.cost import Certainty, Convention, least_certain
from tflops.errors import about
from tflops.graph import Model
from tflops.report import (
    Certainties,
    EntryPoint,
    Memory,
    Micro,
    Report,
    ScanRow,
    Totals,
    field_names,
)
from tflops.saved import is_json, parse_json, report_from, text_of
from tflops.settings import Settings, settings_from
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
    others = {each.name: _listed(report, each) for each in report.signatures}
    others.pop(report.signature)
    return Saved(report.model, {report.signature: report, **others})


def _listed(report: Report, entry: EntryPoint) -> Report:
    """What a report tells of a signature that it only lists."""
    settings = (
        report.settings if report.settings.suits_all_signatures else report.settings.without_sizes()
    )
    work = Certainty.EXACT if entry.complete else Certainty.AT_LEAST
    totals = Totals(
        entry.flops,
        entry.macs,
        entry.other_ops,
        0,
        0,
        report.totals.file_bytes,
        None,
        None,
        None,
        entry.complete,
    )
    certainty = Certainties(flops=entry.certainty, macs=work, file_bytes=Certainty.EXACT)
    return replace(
        figures_only(report.model, entry, totals, certainty, settings),
        signatures=report.signatures,
        micro=report.micro,
    )


def saved_rows(rows: Sequence[ScanRow]) -> Saved:
    """The rows of one model."""
    reports = {row.signature: _scanned(row) for row in rows}
    return Saved(rows[0].model, reports, convention_is_free=False)


def _scanned(row: ScanRow) -> Report:
    flops, macs, other_ops = row.flops or 0, row.macs or 0, row.other_ops or 0
    totals = Totals(
        flops=flops,
        macs=macs,
        other_ops=other_ops,
        params=row.params or 0,
        weight_bytes=row.weight_bytes or 0,
        file_bytes=row.file_bytes or 0,
        peak_activation_bytes=row.peak_activation_bytes,
        arena_head_bytes=row.arena_head_bytes,
        state_bytes=row.state_bytes,
        complete=row.complete,
        moved_bytes=row.moved_bytes,
    )
    settings = settings_from(row.settings or {})
    if row.settings is None and row.flops != 2 * macs:
        # The first release did not save its convention, so derive the default one again.
        totals = replace(totals, flops=2 * macs)
    stated = row.certainty or certainty_of(
        totals, Convention.MACS, (), has_foreign_operator=not row.complete
    )
    missing = {
        f: Certainty.UNKNOWN for f in field_names(Certainties) if getattr(row, f, None) is None
    }
    certainty = replace(stated, **missing)
    entry = EntryPoint(
        row.signature, totals.flops, macs, other_ops, 0, 0, row.complete, (), certainty.flops
    )
    report = figures_only(row.model, entry, totals, certainty, settings)
    return replace(report, micro=Micro(settings.target, row.arena_bytes))


def figures_only(
    model: str, entry: EntryPoint, totals: Totals, certainty: Certainties, settings: Settings
) -> Report:
    return Report(
        model=model,
        signature=entry.name,
        convention=settings.convention,
        inputs=entry.inputs,
        totals=totals,
        ops=(),
        blocks=(),
        hints=(),
        memory=Memory(None, (), None, None),
        signatures=(entry,),
        model_params=totals.params,
        model_weight_bytes=totals.weight_bytes,
        notes=(),
        settings=settings,
        certainty=certainty,
    )


def under(convention: Convention, report: Report, *, is_derivable: bool) -> Report:
    """The same report with its FLOPs derived by another convention."""
    flops = convention.flops
    rows = [row if row.flops is None else row._replace(flops=flops(row.cost)) for row in report.ops]
    own = next(each for each in report.signatures if each.name == report.signature)
    certainty = report.certainty.macs
    if convention is not Convention.MACS and report.certainty.other_ops is not Certainty.EXACT:
        certainty = report.certainty.other_ops if convention is Convention.ALL else certainty
    if any(note.code == Cause.COSTLIEST_BRANCH for note in report.notes):
        certainty = least_certain([certainty, Certainty.AT_LEAST])  # another may be the costliest
    return replace(
        report,
        convention=convention,
        totals=replace(report.totals, flops=flops(own.cost)),
        ops=tuple(rows),
        blocks=tuple(
            replace(block, flops=sum(rows[i].flops or 0 for i in block.ops))
            for block in report.blocks
        ),
        signatures=tuple(replace(each, flops=flops(each.cost)) for each in report.signatures),
        settings=report.settings._replace(convention=convention),
        certainty=replace(report.certainty, flops=certainty if is_derivable else Certainty.UNKNOWN),
    )
