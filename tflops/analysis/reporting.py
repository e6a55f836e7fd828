"""From measures to results: a report, or a summary without rows."""

from collections.abc import Callable
from typing import Any

from tflops.analysis.liveness import peak_row
from tflops.analysis.measures import Measures
from tflops.analysis.notes import note_on_hint, notes_on
from tflops.analysis.stages import Analysis
from tflops.cost import Unknown
from tflops.graph import Signature
from tflops.results.figures import FIGURES, Certainties, Totals
from tflops.results.report import Memory, Note, Report
from tflops.results.scan_row import ScanRow
from tflops.results.summary import Summary

Recipes = dict[str, Callable[[], Any]]  # how to work out each field of a record


def summary_of(analysis: Analysis, signature: Signature) -> Summary:
    recipes = _Parts(Measures(analysis, signature)).of_a_summary()
    return Summary.lazily(lambda name: recipes[name]())


def report_of(
    analysis: Analysis, signature: Signature, other_models: tuple[ScanRow, ...] = ()
) -> Report:
    parts = _Parts(Measures(analysis, signature))
    recipes = parts.of_a_report() | {"other_models": lambda: other_models}
    return Report.lazily(lambda name: recipes[name]())


class _Parts:
    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._analysis = measures.analysis

    def of_a_summary(self) -> Recipes:
        measures, analysis, counted = self._measures, self._analysis, self._measures.counted
        return {
            "model": lambda: analysis.name,
            "signature": lambda: counted.signature.name,
            "convention": lambda: analysis.settings.convention,
            "inputs": lambda: tuple(each.as_reported for each in counted.inputs),
            "totals": lambda: Totals.lazily(self._total),
            "certainty": lambda: Certainties.lazily(lambda name: measures.figure(name).certainty),
            "settings": lambda: analysis.settings._replace(rules=()),
            "micro": lambda: measures.micro,
            "memory": lambda: Memory.lazily(self._of_memory),
            "signatures": lambda: analysis.listing.entry_points,
            "notes": self._notes,
        }

    def of_a_report(self) -> Recipes:
        analysis, measures = self._analysis, self._measures
        return self.of_a_summary() | {
            "ops": lambda: tuple(measures.layout.rows),
            "blocks": lambda: tuple(measures.layout.blocks),
            "hints": lambda: tuple(measures.layout.hints),
            "model_params": lambda: analysis.listing.parameters.elements,
            "model_weight_bytes": lambda: analysis.listing.parameters.bytes,
            "language_model": lambda: analysis.language_model(self._measures.counted),
            "profile": lambda: None,
            "notes": lambda: (
                *self._notes(),
                *(note_on_hint(hint, measures.layout.rows) for hint in measures.layout.hints),
            ),
        }

    def _total(self, name: str) -> int | None:
        measures = self._measures
        return measures.amount(name).value if name in FIGURES else measures.counted.complete

    def _of_memory(self, name: str) -> Any:
        if name == "arena_reason":
            return self._measures.why_no_arena_head
        if isinstance(liveness := self._measures.liveness, Unknown):
            return getattr(Memory(None, (), str(liveness), None), name)
        if name == "peak_op":
            return peak_row(self._measures.layout.rows, liveness.peak)
        return liveness.tensors_at_peak() if name == "peak_tensors" else None

    def _notes(self) -> tuple[Note, ...]:
        analysis, measures = self._analysis, self._measures
        return (*notes_on(measures), *measures.counted.variant.notes, *analysis.listing.notes)
