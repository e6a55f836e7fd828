"""Language models: their decoders, their placeholder sizes, and other context lengths."""

from collections.abc import Sequence

from tflops.base.errors import NoContext, SizeRefused, TflopsError, about
from tflops.base.graph import OPEN, Signature
from tflops.count.inputs import declared_inputs
from tflops.count.language.decoders import Decoder, Decoders, decoders_of, lengths_in
from tflops.count.language.placeholders import context_placeholder, without_placeholders
from tflops.count.resize import resized
from tflops.count.signature import Count, count, refuse_mismatches
from tflops.count.variant import Variant
from tflops.ops.axes.axis import Axis
from tflops.ops.axes.factors import scaled
from tflops.results.notes import note
from tflops.results.settings import Settings

_REFUSAL = "its context cannot be changed with certainty"
_POSITIONAL = ("int32", "int64", "bool")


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


def as_loaded(stored: Variant, decoders: Decoders) -> Variant:
    """The model with its placeholder sizes replaced, by `context` or by the runtime's defaults."""
    context = stored.settings.context
    placeholder = context_placeholder(stored.model)
    if context is not None and not placeholder:
        for puzzle in decoders.puzzles.values():
            raise TflopsError(f"{_REFUSAL}: {puzzle}")
        if not decoders.understood:
            raise NoContext
    if placeholder and context is not None and context >= placeholder:
        raise SizeRefused(
            f"the runtime takes only a context below its placeholder of {placeholder:,}"
        )
    model, replaced = without_placeholders(stored.model, stored.rules, placeholder, context)
    if not replaced:
        return stored
    advice = " --context N sets another." if placeholder and context is None else ""
    remark = note("placeholder-size", sizes=", ".join(replaced), advice=advice)
    return stored.in_the_runtime(model, remark)


def at_context(variant: Variant, signature: Signature, decoder: Decoder, context: int) -> Variant:
    """The model with its caches resized. A mask takes its new size where it meets a cache."""
    if not decoder.growing:
        return variant
    inputs = declared_inputs(variant.model, signature)
    graph = variant.model.subgraphs[signature.subgraph]
    axes = {i: list(map(Axis, each.shape)) for i, each in zip(graph.inputs, inputs, strict=True)}
    with about(_REFUSAL):
        if any(OPEN in (graph.tensors[cache.tensor].declared or ()) for cache in decoder.growing):
            raise TflopsError("its cache has an open size, which --input-shape sets")
        sizes = {graph.tensors[i].shape[axis] for i, axis in decoder.growing}
        if len(sizes) > 1:
            raise TflopsError("its caches differ in length")
        old = sizes.pop()
        _, stored_context = lengths_in(decoder, lambda i: graph.tensors[i].shape)
        if stored_context == context:
            return variant
        if (new := old + context - stored_context) < 1:
            raise SizeRefused(f"a context of {context:,} leaves no room for earlier tokens")
        for i, axis in decoder.growing:
            axes[i][axis : axis + 1] = [Axis.of(scaled(old, new))]
        stored = variant.walker.inference(
            signature.subgraph, tuple(each.operand for each in inputs)
        )
        given, masks = [tuple(axes[i]) for i in graph.inputs], variant.masks()
        result = resized(variant.model, variant.rules, stored, given, masks)
        for tensor, *_ in result.grown:
            is_mask = tensor.constant and tensor.constant.location in masks
            if not (is_mask or tensor.dtype in _POSITIONAL):
                raise TflopsError(f"the weights {tensor.name[:80]!r} span it")
    return variant.in_the_runtime(result.model, note("resized-context", context=context))
