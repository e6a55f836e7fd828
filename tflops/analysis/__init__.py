"""Graph to report. `Analysis.measure` and `Analysis.report` are the list of stages."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Unpack

from tflops.analysis.certainty import of_flops
from tflops.analysis.context import at_context
from tflops.analysis.count import Count, count, refuse_context
from tflops.analysis.inputs import (
    check_names,
    chosen_signatures,
    default_signature,
    has_fixed_sizes,
)
from tflops.analysis.liveness import liveness_of, memory_of
from tflops.analysis.micro import Firmware
from tflops.analysis.notes import first_doubt, note_on_hint, notes_on
from tflops.analysis.parameters import ParameterSearch, merged
from tflops.analysis.patterns.language import decoders_of
from tflops.analysis.patterns.masks import masks_of
from tflops.analysis.per_token import language_model_of
from tflops.analysis.rows import Layout
from tflops.analysis.state import state_bytes
from tflops.analysis.totals import Listing, Measured, entry_point, scan_row, totals_of
from tflops.analysis.walk.walker import Walker
from tflops.cost import Certainty, Kind
from tflops.errors import NoContext, TflopsError, about
from tflops.graph import Model, Signature
from tflops.ops import RuleTable
from tflops.report import EntryPoint, LanguageModel, Note, Report, ScanRow
from tflops.settings import Counting, Settings, settings_from
from tflops.sources.members import Member, Source, main_model, open_source


def analyze(model: Source, **counting: Unpack[Counting]) -> Report:
    """Count one inference of a model, given as a path or as bytes.

    The keywords are the command line's counting flags, and `rules` for operators of your own.
    """
    return report_and_graph(model, settings_from(counting))[0]


def report_and_graph(
    model: Source, settings: Settings, *, plans_head: bool = True
) -> tuple[Report, Model]:
    """The arena head takes a quarter of the time, so a view that omits it need not plan it."""
    main, others = main_model(*open_source(model))
    with about(main.name):
        analysis = Analysis(main.name, main.read(), settings, plans_head=plans_head)
        report = analysis.report(analysis.default_signature)
    for_others = Settings(convention=settings.convention, rules=settings.rules)
    rows = tuple(row for each in others for row in scan_rows(each, for_others))
    return replace(report, other_models=rows), analysis.stored


def scan_rows(member: Member, settings: Settings) -> Iterator[ScanRow]:
    """The totals of each signature, or what went wrong."""
    return (row for row, _ in scanned(member, settings))


def scanned(
    member: Member, settings: Settings
) -> Iterator[tuple[ScanRow, Callable[[], Report] | None]]:
    """Each row of a scan, with a way to its full report if it could be counted."""
    note = None
    try:
        model = member.read()
        try:
            analysis = Analysis(member.name, model, settings)
        except NoContext:
            analysis = Analysis(member.name, model, settings._replace(context=None))
            note = "--context does not apply, because it is no language model with a KV cache."
    except TflopsError as error:
        yield ScanRow(member.name, error=str(error)), None
        return
    for signature in analysis.signatures:
        try:
            measured = analysis.measure(signature)
        except TflopsError as error:
            yield ScanRow(member.name, signature.name, error=str(error)), None
        else:
            reason = first_doubt(measured.counted)
            row = scan_row(member.name, measured, analysis.settings, reason, note)
            yield row, partial(analysis.report, signature)


class Analysis:
    """One model under one set of settings. Its signatures share their common work."""

    def __init__(
        self, name: str, model: Model, settings: Settings, *, plans_head: bool = True
    ) -> None:
        self.name = name
        self.settings = settings
        self.signatures = chosen_signatures(model, settings.signature)
        check_names(model, self.signatures, settings)
        self._rules = rules = RuleTable(settings.rules)
        self._decoders = decoders_of(model, rules)
        self._sized = at_context(model, self._decoders, settings.context, rules)
        self.stored, self.model = model, self._sized.model
        self._walker = Walker(self.model, rules, settings)
        self._parameters = ParameterSearch(self.model, rules, masks_of(model, rules))
        self._firmware = Firmware(model, settings.target, plans_head=plans_head)
        self._counts: dict[Signature, Count] = {}

    @property
    def default_signature(self) -> Signature:
        return default_signature(self.signatures)

    def count(self, signature: Signature) -> Count:
        """Size the inputs, walk the operators, and apply each one's formula."""
        if signature not in self._counts:
            counted = count(self._walker, signature, self.settings)
            if self.settings.context and signature in self._decoders:
                refuse_context(counted.run, self._decoders[signature], self.settings.context)
            self._counts[signature] = counted
        return self._counts[signature]

    def measure(self, signature: Signature) -> Measured:
        counted = self.count(signature)
        parameters = self._parameters.of(signature.subgraph)
        liveness = liveness_of(counted.run, is_compiled=Kind.COMPILED in parameters.kinds)
        is_resized = self._sized.is_rewritten or any(each.resized for each in counted.inputs)
        is_as_stored = not is_resized and has_fixed_sizes(counted.inputs)
        arena_head = self._firmware.arena_head(is_as_stored=is_as_stored)
        micro = self._firmware.report(is_as_stored=not is_resized)
        state = state_bytes(counted.run, self._rules)
        convention = self.settings.convention
        return totals_of(
            counted,
            parameters,
            liveness,
            arena_head,
            micro,
            state,
            self.model.file_bytes,
            convention,
        )

    def summary(self, signature: Signature) -> Report:
        """The report without its rows, which is all that a budget needs."""
        return self._summary(self.measure(signature))

    def report(self, signature: Signature) -> Report:
        measured = self.measure(signature)
        summary = self._summary(measured)
        layout = Layout(measured, self._rules, self.settings.convention)
        return replace(
            summary,
            ops=tuple(layout.rows),
            blocks=tuple(layout.blocks),
            hints=tuple(layout.hints),
            memory=memory_of(measured.liveness, measured.arena_head, layout.rows),
            notes=(*summary.notes, *(note_on_hint(hint, layout.rows) for hint in layout.hints)),
        )

    def _summary(self, measured: Measured) -> Report:
        return Report(
            model=self.name,
            signature=measured.counted.signature.name,
            convention=self.settings.convention,
            inputs=tuple(each.as_reported for each in measured.counted.inputs),
            totals=measured.totals,
            ops=(),
            blocks=(),
            hints=(),
            memory=memory_of(measured.liveness, measured.arena_head, rows=()),
            signatures=self._listing.entry_points,
            model_params=self._listing.params,
            model_weight_bytes=self._listing.weight_bytes,
            notes=(
                *notes_on(self.stored, measured, self.settings),
                *self._sized.notes,
                *self._listing.notes,
            ),
            settings=self.settings._replace(rules=()),
            certainty=measured.certainty,
            language_model=self._language_model(measured.counted),
            micro=measured.micro,
        )

    def _language_model(self, counted: Count) -> LanguageModel | None:
        if not (decoder := self._decoders.get(counted.signature)):
            return None
        convention, parameters = (
            self.settings.convention,
            self._parameters.of(counted.signature.subgraph),
        )
        is_exact = of_flops(counted.causes, convention, counted.complete) is Certainty.EXACT
        flops = convention.flops(counted.run.cost) if is_exact else None
        return language_model_of(decoder, counted.run, parameters, self._rules, flops)

    @cached_property
    def _listing(self) -> Listing:
        """Every signature. One that cannot be counted does not stand in the way of the others."""
        entry_points, parameters, notes = [], [], []
        for signature in self.model.signatures:
            try:
                counted = self._count_for_the_list(signature)
                parameters.append(self._parameters.of(signature.subgraph))
                entry_points.append(
                    entry_point(counted, self.settings.convention, self._language_model(counted))
                )
            except TflopsError as error:
                entry_points.append(
                    EntryPoint(signature.name, 0, 0, 0, 0, 0, complete=False, inputs=())
                )
                message = (
                    f"Signature {signature.name!r} is not counted, nor are its parameters: {error}."
                )
                notes.append(Note("uncounted-signature", message))
        shared = merged(parameters)
        return Listing(tuple(entry_points), shared.elements, shared.bytes, notes)

    def _count_for_the_list(self, signature: Signature) -> Count:
        """One that is only listed keeps its own sizes, unless given ones name its inputs."""
        settings = self.settings
        if signature in self._counts or settings.suits_all_signatures or not settings.has_sizes:
            with suppress(TflopsError):
                return self.count(signature)
        return count(self._walker, signature, settings.without_sizes())
