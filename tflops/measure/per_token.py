"""What one token of a language model costs."""

from collections.abc import Hashable, Iterable
from fractions import Fraction
from math import prod
from typing import NamedTuple

from tflops.base.graph import Tensor, byte_size, is_known
from tflops.count.language.decoders import Decoder, tokens_and_context
from tflops.count.walk.trace import Run
from tflops.measure.parameters.found import Parameters
from tflops.measure.patterns.storage import Origins, origins_in, passed_to, stored_weights
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.results.report import LanguageModel

_STEERING_TYPES = ("int32", "int64", "bool")


class _Picked(NamedTuple):
    """The share of each table that one run picks, by its buffer. It can be above 1."""

    embeddings: dict[Hashable, Fraction]
    experts: dict[Hashable, Fraction]


def language_model_of(
    decoder: Decoder, run: Run, parameters: Parameters, rules: RuleTable, flops: int | None
) -> LanguageModel | None:
    """The cost of a token. Pass None for `flops` if the count is not exact."""
    shape = run.operands[decoder.tokens].shape
    tokens, context = (
        prod(shape[:2]),
        tokens_and_context(decoder, lambda i: run.operands[i].shape)[1],
    )
    growing = _bytes_of(run, [cache.tensor for cache in decoder.growing])
    fixed, others = _bytes_of(run, decoder.fixed), _bytes_of(run, _read_each_run(decoder, run))
    if growing is None or fixed is None or not (tokens and is_known(shape)):
        return None
    if decoder.growing and not context:
        return None
    picked, weights = _picked(run, rules), parameters.weights
    unread = sum(
        int(weights[location].bytes * _rest(share))
        for location, share in (picked.embeddings | picked.experts).items()
        if location in weights
    )
    idle = sum(
        int(weights[location].elements * _rest(share / tokens))
        for location, share in picked.experts.items()
        if location in weights
    )
    read = growing + fixed + (others or 0) + parameters.bytes - unread
    return LanguageModel(
        tokens=tokens,
        context=context,
        kv_cache_bytes=growing + fixed,
        flops_per_token=None if flops is None else flops // tokens,
        read_bytes_per_token=None if flops is None or others is None else read // tokens,
        fixed_cache_bytes=fixed,
        active_params=parameters.elements - idle if idle else None,
    )


def _rest(share: Fraction) -> Fraction:
    return max(Fraction(0), 1 - share)


def _bytes_of(run: Run, tensors: Iterable[int]) -> int | None:
    sizes = [byte_size(run.operands[i].shape, run.operands[i].dtype) for i in tensors]
    return None if None in sizes else sum(filter(None, sizes))


def _read_each_run(decoder: Decoder, run: Run) -> list[int]:
    """Inputs that serve as weights do: adapters, and the keys and values of cross-attention."""
    graph = run.graph
    read = {i for op in graph.ops for i in op.inputs}
    known = {decoder.tokens, *decoder.fixed, *(cache.tensor for cache in decoder.growing)}
    return [
        i
        for i in read.intersection(graph.inputs) - known - set(decoder.masks_and_positions)
        if graph.tensors[i].dtype not in _STEERING_TYPES
    ]


def _picked(entry: Run, rules: RuleTable) -> _Picked:
    """A lookup reads only its rows, unless a layer reads the whole table, as a tied head does."""
    found, whole = _Picked({}, {}), set[Hashable]()

    def pick(shares: dict[Hashable, Fraction], table: Tensor, share: Fraction) -> None:
        if table.constant:
            shares[table.constant.location] = shares.get(table.constant.location, 0) + share

    def visit(run: Run, passed: Origins) -> None:
        origins = origins_in(run.graph, rules, passed)
        for i, op in enumerate(run.graph.ops):
            weights = stored_weights(op, rules[op.type], origins)
            if routed := rules[op.type].routed:
                share = routed(Node(run.outcomes[i].inputs, op.options, ()))
                for tensor in origins.keys() & op.inputs:
                    pick(found.experts, origins[tensor].tensor, share)
            elif weights and weights.constant and rules[op.type].roles:
                whole.add(weights.constant.location)
            elif weights and (size := abs(prod(weights.shape))):
                rows = sum(abs(prod(each.shape)) for each in run.outcomes[i].outputs[:1])
                holds_matrices = len(weights.shape) - weights.shape.count(1) > 2
                shares = found.experts if holds_matrices else found.embeddings
                pick(shares, weights, Fraction(rows, size))
            for callee, _ in run.calls.get(i, ())[:2]:
                visit(callee, passed_to(callee.graph, op, origins))

    visit(entry, {})
    return _Picked(*({k: share for k, share in each.items() if k not in whole} for each in found))
