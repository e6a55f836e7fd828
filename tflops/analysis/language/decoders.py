"""Recognise a language model by its signatures and its KV cache."""

import re
from collections.abc import Callable
from itertools import chain
from math import prod
from typing import NamedTuple

from tflops.analysis.walk.calls import decomposition_of
from tflops.graph import ABSENT, Model, Shape, Signature, Subgraph
from tflops.ops import RuleTable

_CACHE = re.compile(r"kv_cache|cache_[kv]_|[kv]_cache")
_TOKENS = re.compile(r"(^|_)(tokens|token_ids|input_ids|embeddings|inputs_embeds)(:0)?$")


class Cache(NamedTuple):
    tensor: int
    axis: int  # the one that counts positions


class Decoder(NamedTuple):
    """A signature that takes tokens and a cache, whether it prefills or decodes."""

    tokens: int  # the tensor that holds them, or their embeddings
    caches: tuple[Cache, ...]


def named_inputs(model: Model, signature: Signature) -> dict[str, int]:
    graph, names = model.subgraphs[signature.subgraph], dict(signature.input_names)
    return {names.get(i) or graph.tensors[i].name: i for i in graph.inputs}


def decoders_of(model: Model, rules: RuleTable) -> dict[Signature, Decoder]:
    """Empty for any other model."""
    found = {}
    for signature in model.signatures:
        if signature.name is None or not 0 <= signature.subgraph < len(model.subgraphs):
            continue
        inputs = named_inputs(model, signature)
        caches = {name: i for name, i in inputs.items() if _CACHE.search(name)}
        tokens = [i for name, i in inputs.items() if caches and _TOKENS.search(name)]
        if tokens:
            found[signature] = tokens[0], caches
    if not found:
        return {}
    # A prefill as long as the cache does not show its axis, but then another signature does.
    axes = {
        name: axis
        for signature, (_, caches) in found.items()
        for name, axis in _position_axes(model, rules, signature, caches).items()
    }
    return {
        signature: Decoder(tokens, tuple(Cache(i, axes[name]) for name, i in caches.items()))
        for signature, (tokens, caches) in found.items()
        if all(
            0 <= axes.get(name, -1) < len(model.subgraphs[signature.subgraph].tensors[i].shape)
            for name, i in caches.items()
        )
    }


def _position_axes(
    model: Model, rules: RuleTable, signature: Signature, caches: dict[str, int]
) -> dict[str, int]:
    """The one axis on which a cache is longer than the rows that a run adds to it."""
    graph = model.subgraphs[signature.subgraph]
    updates = _updates(model, rules, graph, set(caches.values()), depth=0)
    # A split cache is not updated in the model, which returns the new rows instead.
    new_rows = {
        name.replace("slice", "cache"): i for i, name in signature.output_names if "slice" in name
    }
    axes = {}
    for name, i in caches.items():
        shape, update = graph.tensors[i].shape, updates.get(i, ())
        if not update and new_rows.get(name) in graph.outputs:
            update = graph.tensors[new_rows[name]].shape
        longer = [
            axis
            for axis, sizes in enumerate(zip(shape, update, strict=False))
            if sizes[0] != sizes[1]
        ]
        if len(longer) == 1 and len(shape) == len(update):
            axes[name] = longer[0]
    return axes


def _updates(
    model: Model, rules: RuleTable, graph: Subgraph, caches: set[int], depth: int
) -> dict[int, Shape]:
    """The shape of what is written into each cache."""
    found = {}
    for op in graph.ops:
        if caches.isdisjoint(op.inputs) or ABSENT in op.inputs:
            continue
        if op.type.endswith("DYNAMIC_UPDATE_SLICE") and len(op.inputs) > 1:
            found[op.inputs[0]] = graph.tensors[op.inputs[1]].shape
        elif op.type == "odml.update_external_kv_cache":  # key, value, positions, and the new rows
            found |= {
                i: graph.tensors[rows].shape
                for i, rows in zip(op.inputs[:2], op.inputs[3:], strict=False)
            }
        elif depth == 0 and (index := decomposition_of(model, rules, op)) is not None:
            inner = model.subgraphs[index]
            outer = dict(zip(inner.inputs, op.inputs, strict=False))
            written = _updates(
                model, rules, inner, {i for i in outer if outer[i] in caches}, depth + 1
            )
            found |= {outer[i]: shape for i, shape in written.items() if i in outer}
    return found


def lengths_in(decoder: Decoder, shape_of: Callable[[int], Shape]) -> tuple[int, int]:
    """The tokens of one sequence in one run, and the context."""
    tokens = shape_of(decoder.tokens)
    # A damaged file can declare a cache with fewer axes than it stores.
    lengths = [shape_of(cache.tensor)[cache.axis :][:1] for cache in decoder.caches]
    context = max(chain.from_iterable(lengths), default=0)
    return (tokens[1] if len(tokens) > 1 else prod(tokens)), context
