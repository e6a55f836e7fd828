"""One model under one set of settings: its signatures, and the count of each."""

from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

from tflops.base.errors import NoContext, TflopsError
from tflops.base.graph import Model, Signature
from tflops.count.inputs import check_names, chosen_signatures, default_signature
from tflops.count.masks import masks_of
from tflops.count.signature import Count, count
from tflops.count.variant import Variant
from tflops.ops import RuleTable
from tflops.results.settings import Settings

if TYPE_CHECKING:
    from tflops.count.language import Language


class Analysis:
    def __init__(self, name: str, model: Model, settings: Settings) -> None:
        self.name = name
        self.stored = model
        self.settings = settings
        self.signatures = chosen_signatures(model, settings.signature)
        check_names(model, self.signatures, settings)
        self.rules = rules = RuleTable(settings.rules)
        self._variant = Variant(model, rules, settings, cache(partial(masks_of, model, rules)))
        self.language = _language_of(self._variant)
        self._counts: dict[Signature, Count] = {}

    @property
    def default_signature(self) -> Signature:
        """For a language model the decoded token, unless the user has given sizes."""
        language = None if self.settings.has_sizes else self.language
        decoding = language and language.decoding_among(self.signatures)
        return decoding or default_signature(self.signatures)

    def count(self, signature: Signature) -> Count:
        """Size the inputs, walk the operators, and apply each one's formula."""
        if signature not in self._counts:
            self._counts[signature] = self._count(signature, self.settings)
        return self._counts[signature]

    def count_for_the_list(self, signature: Signature) -> Count:
        """Count a signature that is only listed, at the given sizes if they are meant for it."""
        settings = self.settings
        if signature in self._counts or settings.suits_all_signatures or not settings.has_sizes:
            with suppress(TflopsError):
                return self.count(signature)
        return self._count(signature, settings.without_sizes())

    def _count(self, signature: Signature, settings: Settings) -> Count:
        if self.language:
            return self.language.count(signature, settings)
        return count(self._variant, signature, settings)


def _language_of(stored: Variant) -> "Language | None":
    """A language model takes its state beside its tokens, or names its signatures as one."""
    model = stored.model
    inputs = {i: len(graph.inputs) for i, graph in enumerate(model.subgraphs)}
    if any(
        inputs.get(each.subgraph, 0) > 1 or str(each.name).startswith(("prefill", "decode"))
        for each in model.signatures
    ):
        from tflops.count.language import Language

        return Language(stored)
    if stored.settings.context is not None:
        raise NoContext
    return None
