"""The stages that all signatures of a model share, from the stored graph to a count."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from tflops.analysis.count import Count, count, refuse_context
from tflops.analysis.inputs import check_names, chosen_signatures, default_signature
from tflops.analysis.language.context import at_context
from tflops.analysis.language.decoders import decoders_of
from tflops.analysis.language.masks import masks_of
from tflops.analysis.language.per_token import language_model_of
from tflops.analysis.micro import Firmware
from tflops.analysis.parameters import ParameterSearch
from tflops.analysis.parameters.found import Parameters, merged
from tflops.analysis.walk.walker import Walker
from tflops.errors import TflopsError
from tflops.graph import Model, Signature
from tflops.ops import RuleTable
from tflops.results.figures import FIGURES, Reading
from tflops.results.report import EntryPoint, LanguageModel, Note
from tflops.settings import Settings


class Listing(NamedTuple):
    """What each report of a model says about all of its signatures."""

    entry_points: tuple[EntryPoint, ...]
    parameters: Parameters  # with shared weights once
    notes: list[Note]


class Analysis:
    """One model under one set of settings."""

    def __init__(self, name: str, model: Model, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.signatures = chosen_signatures(model, settings.signature)
        check_names(model, self.signatures, settings)
        self.rules = rules = RuleTable(settings.rules)
        self._decoders = decoders_of(model, rules)
        self.sized = at_context(model, self._decoders, settings.context, rules)
        self.stored, self.model = model, self.sized.model
        self.firmware = Firmware(model, settings.target)
        self._walker = Walker(self.model, rules, settings)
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

    @cached_property
    def parameters(self) -> ParameterSearch:
        return ParameterSearch(self.model, self.rules, masks_of(self.stored, self.rules))

    def language_model(self, counted: Count) -> LanguageModel | None:
        if not (decoder := self._decoders.get(counted.signature)):
            return None
        parameters = self.parameters.of(counted.signature.subgraph)
        flops = self._flops(counted).exact
        return language_model_of(decoder, counted.run, parameters, self.rules, flops)

    @cached_property
    def listing(self) -> Listing:
        """Every signature. One that cannot be counted does not stand in the way of the others."""
        entry_points, parameters, notes = [], [], []
        for signature in self.model.signatures:
            name = signature.name
            try:
                counted = self._count_for_the_list(signature)
                parameters.append(self.parameters.of(signature.subgraph))
                entry_points.append(self._entry_point(counted))
            except TflopsError as error:
                entry_points.append(EntryPoint(name, 0, 0, 0, 0, 0, complete=False, inputs=()))
                message = f"Signature {name!r} is not counted, nor are its parameters: {error}."
                notes.append(Note("uncounted-signature", message))
        return Listing(tuple(entry_points), merged(parameters), notes)

    def _count_for_the_list(self, signature: Signature) -> Count:
        """One that is only listed keeps its own sizes, unless given ones name its inputs."""
        settings = self.settings
        if signature in self._counts or settings.suits_all_signatures or not settings.has_sizes:
            with suppress(TflopsError):
                return self.count(signature)
        return count(self._walker, signature, settings.without_sizes())

    def _flops(self, counted: Count) -> Reading:
        convention = self.settings.convention
        flops = convention.flops(counted.run.cost)
        return Reading(flops, FIGURES["flops"].certainty(flops, counted.causes, convention))

    def _entry_point(self, counted: Count) -> EntryPoint:
        cost = counted.run.cost
        return EntryPoint(
            name=counted.signature.name,
            flops=self.settings.convention.flops(cost),
            macs=cost.macs,
            other_ops=cost.other_ops,
            bias_ops=cost.bias,
            converter_ops=cost.converter,
            complete=counted.complete,
            inputs=tuple(each.as_reported for each in counted.inputs),
            certainty=self._flops(counted).certainty,
            language_model=self.language_model(counted),
            causes=tuple(sorted(map(str, counted.causes))),
        )
