"""Count the signatures of one model under one set of settings."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from tflops.base.errors import NoContext, TflopsError
from tflops.base.graph import Model, Signature
from tflops.count.inputs import check_input_names, chosen_signatures, default_signature
from tflops.count.masks import find_masks
from tflops.count.signature import Count, count
from tflops.count.variant import Variant
from tflops.ops import RuleTable
from tflops.results.notes import note
from tflops.results.settings import Settings

if TYPE_CHECKING:
    from tflops.count.language import LanguageModelCounter


class ModelCounter:
    """Counts the signatures of one model on demand, and remembers each count."""

    def __init__(self, name: str, model: Model, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.rules = RuleTable(settings.rules)
        masks = cache(partial(find_masks, model, self.rules))  # found only if they are needed
        self._variant = Variant(model, self.rules, settings, masks)
        if settings.quantize:
            self._variant = _quantized(self._variant, settings.quantize)
        self.stored = self._variant.model  # at the sizes that the file has
        self.signatures = chosen_signatures(self.stored, settings.signature)
        check_input_names(self.stored, self.signatures, settings)
        self.language = _language_model_counter(self._variant)
        self._counts: dict[Signature, Count] = {}

    @property
    def default_signature(self) -> Signature:
        """The signature to report if the user names none.

        For a language model that is the one that decodes a token, unless the user gave sizes.
        """
        language = None if self.settings.has_sizes else self.language
        decoding = language and language.decode_signature(self.signatures)
        return decoding or default_signature(self.signatures)

    def count(self, signature: Signature) -> Count:
        """Count a signature at the user's input sizes. Raise if it cannot take them."""
        if signature not in self._counts:
            self._counts[signature] = self._count(signature, self.settings)
        return self._counts[signature]

    def count_at_given_or_own_sizes(self, signature: Signature) -> Count:
        """Count a signature at the user's input sizes if they apply to it, or else at its own.

        A report lists all signatures of a model, but `--input-shape` is usually meant for one.
        """
        settings = self.settings
        if signature in self._counts or settings.suits_all_signatures or not settings.has_sizes:
            with suppress(TflopsError):
                return self.count(signature)
        return self._count(signature, settings.without_sizes())

    def _count(self, signature: Signature, settings: Settings) -> Count:
        if self.language:
            return self.language.count(signature, settings)
        return count(self._variant, signature, settings)


def _quantized(variant: Variant, mode: str) -> Variant:
    from tflops.count.quantize import quantized  # few counts need it

    result = quantized(variant.model, mode, variant.rules)
    remark = note("quantized", mode=mode, more="".join(f" {each}" for each in result.caveats))
    return replace(variant, model=result.model, notes=(remark,), file_size=result.file_size)


def _language_model_counter(stored: Variant) -> "LanguageModelCounter | None":
    """Return a counter for language models, or None if the model surely is not one.

    A language model has a signature that takes state beside its tokens, or is named like one.
    """
    model = stored.model
    input_counts = {i: len(graph.inputs) for i, graph in enumerate(model.subgraphs)}
    for signature in model.signatures:
        has_several_inputs = input_counts.get(signature.subgraph, 0) > 1
        if has_several_inputs or str(signature.name).startswith(("prefill", "decode")):
            # Imported here, so that other models do not pay for it at start-up.
            from tflops.count.language import LanguageModelCounter

            return LanguageModelCounter(stored)
    if stored.settings.context is not None:
        raise NoContext
    return None
