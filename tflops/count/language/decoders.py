"""Recognize decoders: signatures that take tokens, and keep state from one run to the next.

Both the prefill and the decode signature of a language model are decoders in this sense.
"""

import re
from collections.abc import Callable, Mapping
from itertools import chain
from math import prod
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.graph import Model, Shape, Signature, Subgraph
from tflops.count.language.state import State, Write, named_inputs, state_of
from tflops.ops import RuleTable

_CACHE = re.compile(r"kv_cache|cache_[kv]_|[kv]_cache|past_key")
_KEYS_OR_VALUES = re.compile(r"cache_[kv](_|$)|(^|_)[kv]_cache|[._](key|value)$")
_CROSS_ATTENTION = re.compile(r"encoder|cross")
_TOKENS = re.compile(r"(^|_)(tokens|token_ids|input_ids|embeddings|inputs_embeds)(:0)?$")
_WINDOW = re.compile(r"local|sliding|window")


class Cache(NamedTuple):
    """An input that is a KV cache."""

    tensor: int
    axis: int  # the one that counts positions


class Decoder(NamedTuple):
    """A signature that prefills or decodes."""

    tokens: int  # the input tensor with the tokens, or with their embeddings
    growing: tuple[Cache, ...]  # the caches whose length follows the context
    fixed: tuple[int, ...]  # other state: ring buffers, recurrent states, convolution histories
    appends: bool  # the cache comes in without the new tokens, so the context is longer
    masks_and_positions: tuple[int, ...]  # input tensors


class Decoders(NamedTuple):
    """The decoders of a model."""

    recognized: dict[Signature, Decoder]
    unclear: dict[Signature, str]  # signatures that look like decoders, and what is unclear


def find_decoders(model: Model, rules: RuleTable) -> Decoders:
    """Return the signatures that are decoders, and those that only look like one."""
    token_inputs = {}
    for signature in model.signatures:
        if 0 <= signature.subgraph < len(model.subgraphs):
            tensor = _token_input(model, rules, signature)
            if tensor is not None:
                token_inputs[signature] = tensor
    states = {signature: state_of(model, rules, signature) for signature in token_inputs}

    # A prefill that fills its whole cache does not show which axis counts positions. Another
    # signature with a cache of the same name then does.
    with_known_axis: dict[str, State] = {}
    for own in states.values():
        with_known_axis |= {name: each for name, each in own.items() if each.axis is not None}

    found = Decoders({}, {})
    for signature, own in states.items():
        tokens = token_inputs[signature]
        state = {}
        for name, each in own.items():
            if each.tensor == tokens or "mask" in name:
                continue
            if each.axis is None and name in with_known_axis:
                each = with_known_axis[name]._replace(tensor=each.tensor)
            state[name] = each
        graph = model.subgraphs[signature.subgraph]
        inputs = named_inputs(model, signature)
        if problem := _what_is_unclear(graph, inputs, state):
            found.unclear[signature] = problem
        elif any(each.axis is not None or _CACHE.search(name) for name, each in state.items()):
            found.recognized[signature] = _decoder(graph, inputs, tokens, state)
    return found


def _token_input(model: Model, rules: RuleTable, signature: Signature) -> int | None:
    """Return the input with the tokens: by its name, or the one that indexes the largest table."""
    graph = model.subgraphs[signature.subgraph]
    if len(graph.inputs) < 2:
        return None
    for name, i in named_inputs(model, signature).items():
        if _TOKENS.search(name):
            return i
    # For each integer tensor, the input that it is computed from.
    sources = {i: i for i in graph.inputs if graph.tensors[i].dtype in ("int32", "int64")}
    tables = []  # the size of each table that is looked up, and the input that indexes it
    for op in graph.ops if sources else ():
        rule = rules[op.type]
        read = [sources[i] for i in op.inputs if i in sources]
        if read and rule.kind is Kind.LOOKUP:
            shapes = [graph.tensors[i].shape for i in op.inputs if i not in sources]
            tables += [(prod(shape), read[0]) for shape in shapes if len(shape) == 2]
        elif read and all(graph.tensors[i].dtype.startswith("int") for i in op.outputs):
            sources |= dict.fromkeys(op.outputs, read[0])
    return max(tables)[1] if tables else None


def _what_is_unclear(
    graph: Subgraph, inputs: Mapping[str, int], state: Mapping[str, State]
) -> str | None:
    """Return why a signature's caches cannot be understood, or None if they can."""
    for name, i in inputs.items():
        if name not in state:
            if _CACHE.search(name) and not _CROSS_ATTENTION.search(name):
                return f"no output is the next value of {name[:80]!r}"
        elif (axis := state[name].axis) is None:
            has_positions = state[name].write is not Write.WHOLE or _KEYS_OR_VALUES.search(name)
            if has_positions and not _CROSS_ATTENTION.search(name):
                return f"it is not clear which axis of {name[:80]!r} counts positions"
        elif axis >= len(graph.tensors[i].shape):
            return f"its signatures disagree on the axes of {name[:80]!r}"
    return None


def _decoder(
    graph: Subgraph, inputs: Mapping[str, int], tokens: int, state: Mapping[str, State]
) -> Decoder:
    """Describe a decoder, by sorting its state into what grows with the context and the rest."""
    caches = {Cache(i, axis): write for i, write, axis in state.values() if axis is not None}
    growing = [cache for cache, write in caches.items() if write is not Write.RING] or list(caches)

    # Sliding-window layers have shorter caches. The context is the length of the main mask.
    mask_lengths: set[int] = set()
    for name, i in inputs.items():
        if "mask" in name and not _WINDOW.search(name):
            mask_lengths.update(graph.tensors[i].shape[-1:])

    def attended_length(cache: Cache) -> int:
        length = graph.tensors[cache.tensor].shape[cache.axis]
        if caches[cache] in (Write.APPENDED, Write.BY_THE_CALLER):  # it lacks the new tokens
            length += _sequence_length(graph.tensors[tokens].shape)
        return length

    growing = [cache for cache in growing if attended_length(cache) in mask_lengths] or growing
    fixed = {each.tensor for each in state.values()} - {cache.tensor for cache in growing}
    appends = any(caches[cache] is Write.APPENDED for cache in growing)
    masks_and_positions = tuple(i for name, i in inputs.items() if "mask" in name or "pos" in name)
    return Decoder(tokens, tuple(growing), tuple(sorted(fixed)), appends, masks_and_positions)


def _sequence_length(tokens: Shape) -> int:
    return tokens[1] if len(tokens) > 1 else prod(tokens)


def tokens_and_context(decoder: Decoder, shape_of: Callable[[int], Shape]) -> tuple[int, int]:
    """Return the tokens per sequence in one run, and the context length.

    The context length is 0 if no cache grows. `shape_of` gives the shape of a tensor.
    """
    tokens = _sequence_length(shape_of(decoder.tokens))
    # A damaged file can declare a cache with fewer axes than it stores.
    lengths = [shape_of(cache.tensor)[cache.axis :][:1] for cache in decoder.growing]
    context = max(chain.from_iterable(lengths), default=0)
    if decoder.appends:
        context += tokens
    return tokens, context
