"""Count a language model at the sizes that its runtime would set.

 - `state` and `decoders` recognize the signatures that prefill or decode, and their KV caches. -
`placeholders` replaces the prime numbers that some exports store in place of real sizes. - For
other exports, `--context` resizes the caches with `count/resize/`.
"""

from collections.abc import Sequence

from tflops.base.errors import NoContext, SizeRefused, TflopsError, about
from tflops.base.graph import OPEN, Signature
from tflops.count.inputs import declared_inputs
from tflops.count.language.decoders import Decoder, Decoders, find_decoders, tokens_and_context
from tflops.count.language.placeholders import context_placeholder, without_placeholders
from tflops.count.signature import Count, count, refuse_mismatches
from tflops.count.variant import Variant
from tflops.ops.axes.axis import Axis
from tflops.ops.axes.factors import scaled
from tflops.results.notes import note
from tflops.results.settings import Settings

_REFUSAL = "its context cannot be changed with certainty"
_POSITION_AND_MASK_TYPES = ("int32", "int64", "bool")


class LanguageModelCounter:
    """Counts a model that may have decoders, at the sizes that its runtime would set."""

    def __init__(self, stored: Variant) -> None:
        self.decoders = find_decoders(stored.model, stored.rules)
        self._loaded = _as_loaded(stored, self.decoders)

    def decode_signature(self, signatures: Sequence[Signature]) -> Signature | None:
        """Return the decoder that takes the fewest tokens, or None if there is no decoder."""

        def tokens(signature: Signature) -> int:
            tensors = self._loaded.model.subgraphs[signature.subgraph].tensors
            return tokens_and_context(
                self.decoders.recognized[signature], lambda i: tensors[i].shape
            )[0]

        decoders = filter(self.decoders.recognized.__contains__, signatures)
        return min(decoders, key=lambda each: (tokens(each), each.name != "decode"), default=None)

    def count(self, signature: Signature, settings: Settings) -> Count:
        """Count a signature, at the context length from the settings if it is a decoder."""
        decoder = self.decoders.recognized.get(signature)
        context = settings.context
        if not (decoder and context):
            return count(self._loaded, signature, settings)
        counted = count(_at_context(self._loaded, signature, decoder, context), signature, settings)
        tokens, _ = tokens_and_context(decoder, lambda i: counted.run.operands[i].shape)
        if decoder.growing and tokens > context:
            raise SizeRefused(
                f"it takes {tokens:,} tokens at once, more than a context of {context:,}"
            )
        refuse_mismatches(counted.run, f"a context of {context:,}")
        return counted


def _as_loaded(stored: Variant, decoders: Decoders) -> Variant:
    """Return the model with its placeholder sizes replaced, by `--context` or by defaults."""
    context = stored.settings.context
    placeholder = context_placeholder(stored.model)
    if context is not None and not placeholder:
        if decoders.unclear:
            problem = next(iter(decoders.unclear.values()))
            raise TflopsError(f"{_REFUSAL}: {problem}")
        if not decoders.recognized:
            raise NoContext
    if placeholder and context is not None and context >= placeholder:
        raise SizeRefused(
            f"the runtime takes only a context below its placeholder of {placeholder:,}"
        )
    model, replaced = without_placeholders(stored.model, stored.rules, placeholder, context)
    if not replaced:
        return stored
    advice = " --context N sets another." if placeholder and context is None else ""
    size_note = note("placeholder-size", sizes=", ".join(replaced), advice=advice)
    return stored.with_runtime_sizes(model, size_note)


def _at_context(variant: Variant, signature: Signature, decoder: Decoder, context: int) -> Variant:
    """Return the model with its KV caches resized for this context length.

    Only the caches are given a new size. A mask gets its own from the operator where it meets them.
    """
    from tflops.count.resize import resize_model  # only --context needs it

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
        _, stored_context = tokens_and_context(decoder, lambda i: graph.tensors[i].shape)
        if stored_context == context:
            return variant
        new = old + context - stored_context
        if new < 1:
            raise SizeRefused(f"a context of {context:,} leaves no room for earlier tokens")
        for i, axis in decoder.growing:
            axes[i][axis : axis + 1] = [Axis.of(scaled(old, new))]
        stored = variant.walker.inference(
            signature.subgraph, tuple(each.operand for each in inputs)
        )
        given = [tuple(axes[i]) for i in graph.inputs]
        masks = variant.masks()
        result = resize_model(variant.model, variant.rules, stored, given, masks)
        for tensor, *_ in result.resized_constants:
            is_mask = tensor.constant and tensor.constant.location in masks
            if not (is_mask or tensor.dtype in _POSITION_AND_MASK_TYPES):
                raise TflopsError(f"the weights {tensor.name[:80]!r} span it")
    return variant.with_runtime_sizes(result.model, note("resized-context", context=context))
