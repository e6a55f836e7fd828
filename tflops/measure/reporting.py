"""Build a report from the figures of a signature.

A report is about one signature, but it also lists the totals of all the others. So it is built from
two things: that signature's `SignatureFigures`, and a `SignatureList` for the whole model.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.count.counter import ModelCounter
from tflops.count.signature import Count
from tflops.litert import costliest_row, with_delegation
from tflops.measure.figures import SignatureFigures
from tflops.measure.liveness import Liveness, peak_row
from tflops.measure.notes import note_on_hint, notes_on
from tflops.measure.parameters.records import merge_parameters
from tflops.results.certainty import Reading
from tflops.results.figures import Totals
from tflops.results.notes import Note, note
from tflops.results.records import ReadOnly
from tflops.results.report import EntryPoint, LanguageModel, Memory, Report


class SignatureList(NamedTuple):
    """What each report of a model says about all of its signatures."""

    entry_points: tuple[EntryPoint, ...]
    whole_model: Totals  # the weights of all signatures, with shared ones counted once
    notes: list[Note]  # on the signatures that cannot be counted


def list_signatures(
    counter: ModelCounter, measure: Callable[[Count], SignatureFigures]
) -> SignatureList:
    """Count and measure every signature. One that fails gets a note, and stops no other."""
    entry_points = []
    measured = []
    notes = []
    for signature in counter.stored.signatures:
        try:
            figures = measure(counter.count_at_given_or_own_sizes(signature))
            entry_points.append(_entry_point(figures))
            measured.append(figures)
        except TflopsError as error:
            entry_points.append(EntryPoint(signature.name))
            notes.append(note("uncounted-signature", name=signature.name, error=error))
    whole_model = _weights_of_all(measured, has_every_signature=not notes)
    return SignatureList(tuple(entry_points), whole_model, notes)


def build_report(figures: SignatureFigures, signatures: SignatureList) -> Report:
    """Return a report with the totals. `with_rows` adds the operators, which takes longer."""
    counter, count = figures.counter, figures.count
    return Report(
        model=counter.name,
        signature=count.signature.name,
        totals=figures.totals,
        settings=counter.settings._replace(rules=()),
        inputs=tuple(each.as_reported for each in count.inputs),
        outputs=count.outputs,
        precision=figures.precision.name,
        weight_type=figures.parameters.commonest_type,
        hides_weights=figures.is_compiled,
        signatures=signatures.entry_points,
        whole_model=signatures.whole_model,
        notes=(*notes_on(figures), *count.variant.notes, *signatures.notes),
        language_model=_language_model(figures),
        micro=figures.micro,
        litert=figures.litert,
        operators=tuple(sorted(count.variant.model.op_types)),
    )


def with_rows(report: Report, figures: SignatureFigures) -> Report:
    """Add a row for each operator, and everything that refers to rows."""
    layout = figures.layout
    runtime = figures.model.runtime
    entry = figures.count.run
    costliest = costliest_row(report.litert, runtime, entry, layout.rows)
    hint_notes = [note_on_hint(hint, layout.rows) for hint in layout.hints]
    report = replace(
        report,
        litert=replace(report.litert, costliest_op=costliest),
        blocks=tuple(layout.blocks),
        hints=tuple(layout.hints),
        memory=_memory(report, figures),
        notes=(*report.notes, *hint_notes),
    )
    return report.with_rows(tuple(with_delegation(layout.rows, runtime, entry)))


def _entry_point(figures: SignatureFigures) -> EntryPoint:
    count = figures.count
    figures.params()  # the search for parameters can fail too, and must do so here
    return EntryPoint(
        name=count.signature.name,
        totals=figures.totals,
        inputs=tuple(each.as_reported for each in count.inputs),
        language_model=_language_model(figures),
        causes=tuple(sorted(map(str, count.causes))),
    )


def _weights_of_all(measured: list[SignatureFigures], *, has_every_signature: bool) -> Totals:
    weights = merge_parameters(each.parameters for each in measured)
    are_params_exact = has_every_signature and all(each.params().is_exact for each in measured)
    are_bytes_exact = has_every_signature and all(each.weight_bytes().is_exact for each in measured)
    readings = {
        "params": Reading.of(weights.elements, is_exact=are_params_exact),
        "weight_bytes": Reading.of(weights.bytes, is_exact=are_bytes_exact),
    }
    return Totals(ReadOnly(readings), complete=True)


def _language_model(figures: SignatureFigures) -> LanguageModel | None:
    """Return what a token costs, if the signature prefills or decodes."""
    language = figures.counter.language
    decoder = language and language.decoders.recognized.get(figures.count.signature)
    if not decoder:
        return None
    from tflops.measure.per_token import language_model_of

    run, rules = figures.count.run, figures.counter.rules
    found = language_model_of(decoder, run, figures.parameters, rules, figures.flops().value)
    if found and not figures.params().is_exact:
        return replace(found, active_params=None)
    return found


def _memory(report: Report, figures: SignatureFigures) -> Memory:
    """Return where the peak of the activations is, or why that is not known."""
    liveness = figures.liveness
    arena_reason = report.figure("arena_head_bytes").reason
    if not isinstance(liveness, Liveness):
        return Memory(peak_reason=str(liveness), arena_reason=arena_reason)
    return Memory(
        peak_op=peak_row(figures.layout.rows, liveness.peak),
        peak_tensors=liveness.tensors_at_peak(),
        arena_reason=arena_reason,
    )
