"""Recognise a decoder: a signature that takes tokens, and keeps state from one run to the next."""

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
_ONLY_READ = re.compile(r"encoder|cross")
_TOKENS = re.compile(r"(^|_)(tokens|token_ids|input_ids|embeddings|inputs_embeds)(:0)?$")
_WINDOW = re.compile(r"local|sliding|window")


class Cache(NamedTuple):
    tensor: int
    axis: int  # the one that counts positions


class Decoder(NamedTuple):
    """A signature that prefills or decodes."""

    tokens: int  # the tensor that holds them, or their embeddings
    growing: tuple[Cache, ...]  # as long as the context
    fixed: tuple[int, ...]  # rings, recurrent states and the histories of convolutions
    appends: bool  # the cache comes in without the new tokens, so the context is longer
    steering: tuple[int, ...]  # masks and positions


class Decoders(NamedTuple):
    understood: dict[Signature, Decoder]
    puzzles: dict[Signature, str]  # those that look like one, and what is unclear about each


def decoders_of(model: Model, rules: RuleTable) -> Decoders:
    """The signatures that are decoders, and those that only look like one."""
    found = Decoders({}, {})
    tokens = {
        signature: i
        for signature in model.signatures
        if 0 <= signature.subgraph < len(model.subgraphs)
        and (i := _tokens_of(model, rules, signature)) is not None
    }
    states = {signature: state_of(model, rules, signature) for signature in tokens}
    # A prefill as long as the cache does not show its axis, but then another signature does.
    shown = {
        name: state
        for each in states.values()
        for name, state in each.items()
        if state.axis is not None
    }
    for signature, own in states.items():
        state = {
            name: shown.get(name, each)._replace(tensor=each.tensor) if each.axis is None else each
            for name, each in own.items()
            if each.tensor != tokens[signature] and "mask" not in name
        }
        graph, inputs = model.subgraphs[signature.subgraph], named_inputs(model, signature)
        if puzzle := _puzzle(graph, inputs, state):
            found.puzzles[signature] = puzzle
        elif any(each.axis is not None or _CACHE.search(name) for name, each in state.items()):
            found.understood[signature] = _decoder(graph, inputs, tokens[signature], state)
    return found


def _tokens_of(model: Model, rules: RuleTable, signature: Signature) -> int | None:
    """The input with the tokens: by its name, or else the one that indexes the largest table."""
    graph = model.subgraphs[signature.subgraph]
    if len(graph.inputs) < 2:
        return None
    for name, i in named_inputs(model, signature).items():
        if _TOKENS.search(name):
            return i
    sources = {i: i for i in graph.inputs if graph.tensors[i].dtype in ("int32", "int64")}
    tables = []
    for op in graph.ops if sources else ():
        rule, read = rules[op.type], [sources[i] for i in op.inputs if i in sources]
        if read and rule.kind is Kind.LOOKUP:
            shapes = [graph.tensors[i].shape for i in op.inputs if i not in sources]
            tables += [(prod(shape), read[0]) for shape in shapes if len(shape) == 2]
        elif read and all(graph.tensors[i].dtype.startswith("int") for i in op.outputs):
            sources |= dict.fromkeys(op.outputs, read[0])
    return max(tables)[1] if tables else None


def _puzzle(graph: Subgraph, inputs: Mapping[str, int], state: Mapping[str, State]) -> str | None:
    for name, i in inputs.items():
        if name not in state:
            if _CACHE.search(name) and not _ONLY_READ.search(name):
                return f"no output is the next value of {name[:80]!r}"
        elif (axis := state[name].axis) is None:
            has_positions = state[name].write is not Write.WHOLE or _KEYS_OR_VALUES.search(name)
            if has_positions and not _ONLY_READ.search(name):
                return f"it is not clear which axis of {name[:80]!r} counts positions"
        elif axis >= len(graph.tensors[i].shape):
            return f"its signatures disagree on the axes of {name[:80]!r}"
    return None


def _decoder(
    graph: Subgraph, inputs: Mapping[str, int], tokens: int, state: Mapping[str, State]
) -> Decoder:
    caches = {Cache(i, axis): write for i, write, axis in state.values() if axis is not None}
    growing = [cache for cache, write in caches.items() if write is not Write.RING] or list(caches)
    # Where their lengths differ, the context is that of the caches under the main mask.
    spans = {
        size
        for name, i in inputs.items()
        if "mask" in name and not _WINDOW.search(name)
        for size in graph.tensors[i].shape[-1:]
    }
    new = _count(graph.tensors[tokens].shape)
    spanned = [
        cache
        for cache in growing
        if graph.tensors[cache.tensor].shape[cache.axis]
        + new * (caches[cache] in (Write.APPENDED, Write.BY_THE_CALLER))
        in spans
    ]
    growing = spanned or growing
    fixed = {each.tensor for each in state.values()} - {cache.tensor for cache in growing}
    appends = any(caches[cache] is Write.APPENDED for cache in growing)
    steering = tuple(i for name, i in inputs.items() if "mask" in name or "pos" in name)
    return Decoder(tokens, tuple(growing), tuple(sorted(fixed)), appends, steering)


def _count(tokens: Shape) -> int:
    return tokens[1] if len(tokens) > 1 else prod(tokens)


def lengths_in(decoder: Decoder, shape_of: Callable[[int], Shape]) -> tuple[int, int]:
    """The tokens of one sequence in one run, and the context, which is 0 if nothing grows."""
    tokens = _count(shape_of(decoder.tokens))
    # A damaged file can declare a cache with fewer axes than it stores.
    lengths = [shape_of(cache.tensor)[cache.axis :][:1] for cache in decoder.growing]
    return tokens, max(chain.from_iterable(lengths), default=0) + tokens * decoder.appends
