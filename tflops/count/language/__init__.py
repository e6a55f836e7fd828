"""Language models: their decoders, their placeholder sizes, and other context lengths."""

from collections.abc import Sequence

from tflops.base.errors import SizeRefused
from tflops.base.graph import Signature
from tflops.count.language.context import as_loaded, at_context
from tflops.count.language.decoders import decoders_of, lengths_in
from tflops.count.signature import Count, count, refuse_mismatches
from tflops.count.variant import Variant
from tflops.results.settings import Settings


class Language:
    """Counts a model that may have decoders, at the sizes that its runtime would set."""

    def __init__(self, stored: Variant) -> None:
        self.decoders = decoders_of(stored.model, stored.rules)
        self._loaded = as_loaded(stored, self.decoders)

    def decoding_among(self, signatures: Sequence[Signature]) -> Signature | None:
        """The decoder with the fewest tokens."""

        def tokens(signature: Signature) -> int:
            tensors = self._loaded.model.subgraphs[signature.subgraph].tensors
            return lengths_in(self.decoders.understood[signature], lambda i: tensors[i].shape)[0]

        decoders = filter(self.decoders.understood.__contains__, signatures)
        return min(decoders, key=lambda each: (tokens(each), each.name != "decode"), default=None)

    def count(self, signature: Signature, settings: Settings) -> Count:
        decoder, context = self.decoders.understood.get(signature), settings.context
        if not (decoder and context):
            return count(self._loaded, signature, settings)
        counted = count(at_context(self._loaded, signature, decoder, context), signature, settings)
        tokens, _ = lengths_in(decoder, lambda i: counted.run.operands[i].shape)
        if decoder.growing and tokens > context:
            raise SizeRefused(
                f"it takes {tokens:,} tokens at once, more than a context of {context:,}"
            )
        refuse_mismatches(counted.run, f"a context of {context:,}")
        return counted
