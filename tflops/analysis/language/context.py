"""A language model at another context length, as a new graph that is counted like any other."""

from collections.abc import Mapping
from typing import NamedTuple

from tflops.analysis.language.decoders import Decoder
from tflops.analysis.language.masks import masks_of
from tflops.analysis.language.placeholders import context_placeholder, without_placeholders
from tflops.analysis.resize.axes import Axis
from tflops.analysis.resize.growth import Growth, refusal
from tflops.errors import NoContext, SizeRefused
from tflops.graph import OPEN, Model, Signature
from tflops.ops import RuleTable
from tflops.results.report import Note


class Sized(NamedTuple):
    model: Model
    notes: tuple[Note, ...] = ()

    @property
    def is_rewritten(self) -> bool:
        return bool(self.notes)


def at_context(
    model: Model, decoders: Mapping[Signature, Decoder], context: int | None, rules: RuleTable
) -> Sized:
    """With no `context`, placeholders get the sizes that the runtime gives them by default."""
    if not decoders:
        if context is not None:
            raise NoContext("--context is for language models with a KV cache, and this is none")
        return Sized(model)
    placeholder = context_placeholder(model, decoders)
    if placeholder and context is not None and context >= placeholder:
        raise SizeRefused(
            f"the runtime takes only a context below its placeholder of {placeholder:,}"
        )
    model, replaced = without_placeholders(model, rules, placeholder, context)
    notes = []
    if replaced:
        advice = " --context N sets another." if placeholder and context is None else ""
        message = (
            f"The file stores placeholder sizes. As in the runtime, {', '.join(replaced)}.{advice}"
        )
        notes.append(Note("placeholder-size", message))
    if (
        context is not None
        and not placeholder
        and (resized := _resized_to(model, decoders, context, rules))
    ):
        message = f"The model is counted as if it had been exported with a context of {context:,}."
        model, notes = resized, [*notes, Note("resized-context", message)]
    return Sized(model, tuple(notes))


def _resized_to(
    model: Model, decoders: Mapping[Signature, Decoder], context: int, rules: RuleTable
) -> Model | None:
    """None if the model has this context already."""
    caches = [
        (each.subgraph, Axis(*cache))
        for each, decoder in decoders.items()
        for cache in decoder.caches
    ]
    tensors = [(model.subgraphs[index].tensors[axis.tensor], axis.axis) for index, axis in caches]
    sizes = {tensor.shape[axis] for tensor, axis in tensors}
    if any(OPEN in (tensor.declared or ()) for tensor, _ in tensors):
        raise refusal("its cache has an open size, which --input-shape sets")
    if len(sizes) > 1:
        raise refusal("its caches differ in length")
    if (old := sizes.pop()) == context:
        return None
    growth = Growth(model, rules, old, masks_of(model, rules))
    growth.spread_from(caches)
    graphs = (growth.applied(index, context - old) for index in range(len(model.subgraphs)))
    return model._replace(subgraphs=tuple(graphs))
