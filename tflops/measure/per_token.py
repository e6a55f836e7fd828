"""Measure what one token of a language model costs: FLOPs, bytes read, and cache size."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from fractions import Fraction
from math import prod
from typing import NamedTuple

from tflops.base.graph import Shape, Tensor, byte_size, is_known
from tflops.count.language.decoders import Decoder, tokens_and_context
from tflops.count.walk.trace import Run
from tflops.measure.parameters.records import Parameters
from tflops.measure.patterns.storage import StoredForms, passed_to, stored_forms_in, stored_weights
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.results.report import LanguageModel

_POSITION_AND_MASK_TYPES = ("int32", "int64", "bool")


class _FractionsRead(NamedTuple):
    """The fraction of each embedding table and of each expert tensor that one run reads.

    The keys are buffer locations. A fraction is above 1 if the run reads rows more than once.
    """

    embeddings: dict[Hashable, Fraction]
    experts: dict[Hashable, Fraction]

    def add(self, other: "_FractionsRead", times: int) -> None:
        """Add what a called subgraph reads, for each time that it is called."""
        for location, fraction in other.embeddings.items():
            self.embeddings[location] += times * fraction
        for location, fraction in other.experts.items():
            self.experts[location] += times * fraction


def language_model_of(
    decoder: Decoder, run: Run, parameters: Parameters, rules: RuleTable, flops: int | None
) -> LanguageModel | None:
    """Return the cost of a token, or None if the sizes are not known.

    Pass None for `flops` if the count is not exact.
    """
    shape = run.operands[decoder.tokens].shape
    tokens = prod(shape[:2])
    _, context = tokens_and_context(decoder, lambda i: run.operands[i].shape)
    growing = _bytes_of(run, [cache.tensor for cache in decoder.growing])
    fixed = _bytes_of(run, decoder.fixed)
    others = _bytes_of(run, _weight_like_inputs(decoder, run))
    if growing is None or fixed is None or not (tokens and is_known(shape)):
        return None
    if decoder.growing and not context:
        return None
    fractions = _fractions_read(run, rules)
    weights = parameters.weights
    unread_bytes = sum(
        int(weights[location].bytes * _unread(fraction))
        for location, fraction in (fractions.embeddings | fractions.experts).items()
        if location in weights
    )
    inactive_params = sum(
        int(weights[location].elements * _unread(fraction / tokens))
        for location, fraction in fractions.experts.items()
        if location in weights
    )
    read_bytes = growing + fixed + (others or 0) + parameters.bytes - unread_bytes
    return LanguageModel(
        tokens=tokens,
        context=context,
        kv_cache_bytes=growing + fixed,
        flops_per_token=None if flops is None else flops // tokens,
        read_bytes_per_token=None if flops is None or others is None else read_bytes // tokens,
        fixed_cache_bytes=fixed,
        active_params=parameters.elements - inactive_params if inactive_params else None,
    )


def _unread(fraction: Fraction) -> Fraction:
    return max(Fraction(0), 1 - fraction)


def _bytes_of(run: Run, tensors: Iterable[int]) -> int | None:
    sizes = [byte_size(run.operands[i].shape, run.operands[i].dtype) for i in tensors]
    return None if None in sizes else sum(filter(None, sizes))


def _weight_like_inputs(decoder: Decoder, run: Run) -> list[int]:
    """Return the inputs that are read in full on every run, like weights.

    Examples are LoRA adapters, and the keys and values of cross-attention.
    """
    graph = run.graph
    read = {i for op in graph.ops for i in op.inputs}
    known = {decoder.tokens, *decoder.fixed, *(cache.tensor for cache in decoder.growing)}
    return [
        i
        for i in read.intersection(graph.inputs) - known - set(decoder.masks_and_positions)
        if graph.tensors[i].dtype not in _POSITION_AND_MASK_TYPES
    ]


def _fractions_read(entry: Run, rules: RuleTable) -> _FractionsRead:
    """Return the fraction of each table that a run reads.

    A lookup reads only the rows that it picks. A table is left out if a layer reads all of it
    anyway, as a tied output head does.
    """
    read_in_full: set[Hashable] = set()
    visited: dict[Hashable, _FractionsRead] = {}

    def visit(run: Run, passed: StoredForms) -> _FractionsRead:
        key = (run, tuple((i, id(form.tensor)) for i, form in passed.items()))
        if key in visited:
            return visited[key]
        found = visited[key] = _FractionsRead(defaultdict(Fraction), defaultdict(Fraction))
        forms = stored_forms_in(run.graph, rules, passed)
        for i, op in enumerate(run.graph.ops):
            weights = stored_weights(op, rules[op.type], forms)
            if routed := rules[op.type].expert_share:
                fraction = routed(Node(run.outcomes[i].inputs, op.options, ()))
                for tensor in forms.keys() & op.inputs:
                    _add_fraction(found.experts, forms[tensor].tensor, fraction)
            elif weights and weights.constant and rules[op.type].roles:
                read_in_full.add(weights.constant.location)
            elif weights and (elements := _elements(weights.shape)):
                picked = sum(_elements(each.shape) for each in run.outcomes[i].outputs[:1])
                holds_matrices = len(weights.shape) - weights.shape.count(1) > 2
                tables = found.experts if holds_matrices else found.embeddings
                _add_fraction(tables, weights, Fraction(picked, elements))
            for callee, times in run.calls.get(i, ()):
                inner = visit(callee, passed_to(callee.graph, op, forms))
                found.add(inner, max(times, 1))  # a cheaper branch has no times, but may be taken
        return found

    total = visit(entry, {})
    for location in read_in_full:
        total.embeddings.pop(location, None)
        total.experts.pop(location, None)
    return total


def _elements(shape: Shape) -> int:
    """Return the number of elements, with each open size counted as 1."""
    return prod(size for size in shape if size >= 0)


def _add_fraction(tables: dict[Hashable, Fraction], table: Tensor, fraction: Fraction) -> None:
    if table.constant:
        tables[table.constant.location] += fraction
