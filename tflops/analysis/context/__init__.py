"""A language model at another context length, as a new graph that is counted like any other."""

from collections.abc import Mapping
from typing import NamedTuple

from tflops.analysis.context.fixed import resized_to
from tflops.analysis.context.placeholders import context_placeholder, without_placeholders
from tflops.analysis.patterns.language import Decoder
from tflops.errors import NoContext, SizeRefused
from tflops.graph import Model, Signature
from tflops.ops import RuleTable
from tflops.report import Note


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
        and (resized := resized_to(model, decoders, context, rules))
    ):
        message = f"The model is counted as if it had been exported with a context of {context:,}."
        model, notes = resized, [*notes, Note("resized-context", message)]
    return Sized(model, tuple(notes))
