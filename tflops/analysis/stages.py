"""The stages that all signatures of a model share, from the stored graph to a count."""

from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from tflops.analysis.count import Count, count, refuse_context
from tflops.analysis.inputs import check_names, chosen_signatures, default_signature
from tflops.analysis.language.context import as_loaded, at_context
from tflops.analysis.language.decoders import decoders_of, lengths_in
from tflops.analysis.language.masks import masks_of
from tflops.analysis.language.per_token import language_model_of
from tflops.analysis.parameters.found import Parameters, merged
from tflops.analysis.variant import Variant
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
        self.decoders = decoders_of(model, rules)
        self.stored = model
        stored = Variant(model, rules, settings, cache(partial(masks_of, model, rules)))
        self._loaded = as_loaded(stored, self.decoders)
        self._counts: dict[Signature, Count] = {}

    @property
    def default_signature(self) -> Signature:
        return default_signature(self.signatures)

    @property
    def decoding_signature(self) -> Signature:
        """A language model's signature with the fewest tokens, unless the user has given sizes."""
        decoders = [each for each in self.signatures if each in self.decoders.understood]
        if not decoders or self.settings.has_sizes:
            return self.default_signature

        def tokens(signature: Signature) -> int:
            tensors = self._loaded.model.subgraphs[signature.subgraph].tensors
            return lengths_in(self.decoders.understood[signature], lambda i: tensors[i].shape)[0]

        return min(decoders, key=lambda each: (tokens(each), each.name != "decode"))

    def count(self, signature: Signature) -> Count:
        """Size the inputs, walk the operators, and apply each one's formula."""
        if signature not in self._counts:
            self._counts[signature] = self._count(signature, self.settings)
        return self._counts[signature]

    def _count(self, signature: Signature, settings: Settings) -> Count:
        decoder = self.decoders.understood.get(signature)
        if not (decoder and settings.context):
            return count(self._loaded, signature, settings)
        variant = at_context(self._loaded, signature, decoder, settings.context)
        counted = count(variant, signature, settings)
        refuse_context(counted.run, decoder, settings.context)
        return counted

    def language_model(self, counted: Count) -> LanguageModel | None:
        if not (decoder := self.decoders.understood.get(counted.signature)):
            return None
        parameters = counted.parameters
        flops = self._flops(counted).exact
        return language_model_of(decoder, counted.run, parameters, self.rules, flops)

    @cached_property
    def listing(self) -> Listing:
        """Every signature. One that cannot be counted does not stand in the way of the others."""
        entry_points, parameters, notes = [], [], []
        for signature in self.stored.signatures:
            name = signature.name
            try:
                counted = self._count_for_the_list(signature)
                parameters.append(counted.parameters)
                entry_points.append(self._entry_point(counted))
            except TflopsError as error:
                entry_points.append(EntryPoint(name, 0, 0, 0, 0, 0, complete=False, inputs=()))
                message = f"Signature {name!r} is not counted, nor are its parameters: {error}."
                notes.append(Note("uncounted-signature", message))
        return Listing(tuple(entry_points), merged(parameters), notes)

    def _count_for_the_list(self, signature: Signature) -> Count:
        """Count a signature that is only listed, at the given sizes if they are meant for it."""
        settings = self.settings
        if signature in self._counts or settings.suits_all_signatures or not settings.has_sizes:
            with suppress(TflopsError):
                return self.count(signature)
        return self._count(signature, settings.without_sizes())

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
