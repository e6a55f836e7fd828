"""From counts to reports."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.graph import UNRANKED, Signature
from tflops.count.analysis import Analysis
from tflops.count.signature import Count
from tflops.litert import costliest_row, with_delegation
from tflops.measure.liveness import Liveness, peak_row
from tflops.measure.measures import Measurer, Measures
from tflops.measure.parameters.found import merged
from tflops.measure.remarks import note_on_hint, notes_on
from tflops.results.certainty import Reading
from tflops.results.figures import FIGURES, Totals
from tflops.results.notes import Note, note
from tflops.results.records import ReadOnly
from tflops.results.report import EntryPoint, Input, LanguageModel, Memory, Report


class _Listing(NamedTuple):
    """What each report of a model says about all of its signatures."""

    entry_points: tuple[EntryPoint, ...]
    whole_model: Totals
    notes: list[Note]


class Reporter:
    """Makes the reports of one model, with only the `wanted` figures worked out."""

    def __init__(self, analysis: Analysis, wanted: Collection[str] = FIGURES) -> None:
        self.analysis = analysis
        self.measures = measures = cache(Measurer(analysis).of)
        self._totals = cache(lambda counted: measures(counted).totals(wanted))

    def report(self, signature: Signature, *, has_rows: bool = True) -> Report:
        analysis, counted = self.analysis, self.analysis.count(signature)
        measures, totals = self.measures(counted), self._totals(counted)
        report = Report(
            model=analysis.name,
            signature=signature.name,
            totals=totals,
            settings=analysis.settings._replace(rules=()),
            inputs=tuple(each.as_reported for each in counted.inputs),
            outputs=_outputs(counted),
            precision=measures.precision.name,
            weight_type=measures.parameters.commonest_type,
            hides_weights=measures.is_compiled,
            signatures=self._listing.entry_points,
            whole_model=self._listing.whole_model,
            notes=(*notes_on(measures), *counted.variant.notes, *self._listing.notes),
            language_model=_language_model(measures),
            micro=measures.micro,
            litert=measures.litert,
        )
        return _with_rows(report, measures) if has_rows else report

    @cached_property
    def _listing(self) -> _Listing:
        """Every signature. One that cannot be counted does not stand in the way of the others."""
        entry_points, measured, notes = [], [], []
        for signature in self.analysis.stored.signatures:
            try:
                counted = self.analysis.count_for_the_list(signature)
                entry_points.append(self._entry_point(counted))
                measured.append(self.measures(counted))
            except TflopsError as error:
                entry_points.append(EntryPoint(signature.name))
                notes.append(note("uncounted-signature", name=signature.name, error=error))
        return _Listing(tuple(entry_points), _whole_model(measured, is_whole=not notes), notes)

    def _entry_point(self, counted: Count) -> EntryPoint:
        measures = self.measures(counted)
        measures.params()  # this may fail as well
        return EntryPoint(
            name=counted.signature.name,
            totals=self._totals(counted),
            inputs=tuple(each.as_reported for each in counted.inputs),
            language_model=_language_model(measures),
            causes=tuple(sorted(map(str, counted.causes))),
        )


def _whole_model(measured: list[Measures], *, is_whole: bool) -> Totals:
    weights = merged(each.parameters for each in measured)
    readings = {
        name: Reading.of(
            count, is_exact=is_whole and all(getattr(e, name)().is_exact for e in measured)
        )
        for name, count in {"params": weights.elements, "weight_bytes": weights.bytes}.items()
    }
    return Totals(ReadOnly(readings), complete=True)


def _outputs(counted: Count) -> tuple[Input, ...]:
    graph, names = counted.run.graph, dict(counted.signature.output_names)
    operands = {i: counted.run.operands[i] for i in graph.outputs}
    return tuple(
        Input(names.get(i) or graph.tensors[i].name, None if shape == UNRANKED else shape, dtype)
        for i, (shape, dtype, *_) in operands.items()
    )


def _language_model(measures: Measures) -> LanguageModel | None:
    language = measures.analysis.language
    if not (decoder := language and language.decoders.understood.get(measures.counted.signature)):
        return None
    from tflops.measure.per_token import language_model_of

    run, rules = measures.counted.run, measures.analysis.rules
    found = language_model_of(decoder, run, measures.parameters, rules, measures.flops().value)
    return found if not found or measures.params().is_exact else replace(found, active_params=None)


def _with_rows(report: Report, measures: Measures) -> Report:
    layout, liveness = measures.layout, measures.liveness
    memory = Memory(arena_reason=report.figure("arena_head_bytes").reason)
    if isinstance(liveness, Liveness):
        at = peak_row(layout.rows, liveness.peak)
        memory = replace(memory, peak_op=at, peak_tensors=liveness.tensors_at_peak())
    else:
        memory = replace(memory, peak_reason=str(liveness))
    runtime, entry = measures.runtime, measures.counted.run
    costliest = costliest_row(report.litert, runtime, entry, layout.rows)
    return replace(
        report,
        litert=replace(report.litert, costliest_op=costliest),
        blocks=tuple(layout.blocks),
        hints=tuple(layout.hints),
        memory=memory,
        notes=(*report.notes, *(note_on_hint(hint, layout.rows) for hint in layout.hints)),
    ).with_rows(tuple(with_delegation(layout.rows, runtime, entry)))
