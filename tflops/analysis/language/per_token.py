"""What one token of a language model costs."""

from collections import Counter
from collections.abc import Hashable
from math import prod

from tflops.analysis.language.decoders import Decoder, lengths_in
from tflops.analysis.parameters.found import Parameters
from tflops.analysis.patterns.storage import Origins, origins_in, passed_to, stored_weights
from tflops.analysis.walk.trace import Run
from tflops.graph import byte_size, is_known
from tflops.ops import RuleTable
from tflops.results.report import LanguageModel


def language_model_of(
    decoder: Decoder, run: Run, parameters: Parameters, rules: RuleTable, flops: int | None
) -> LanguageModel | None:
    """`flops` is None unless it is exact."""
    shapes = {
        i: run.operands[i].shape for i in (decoder.tokens, *(c.tensor for c in decoder.caches))
    }
    sizes = [
        byte_size(shapes[cache.tensor], run.operands[cache.tensor].dtype)
        for cache in decoder.caches
    ]
    tokens = prod(shapes[decoder.tokens][:2])
    context = lengths_in(decoder, lambda i: shapes[i])[1]
    if None in sizes or not (tokens and context) or not is_known(shapes[decoder.tokens]):
        return None
    cache_bytes = sum(filter(None, sizes))
    read_bytes = cache_bytes + parameters.bytes - _unread_table_bytes(run, parameters, rules)
    return LanguageModel(
        tokens=tokens,
        context=context,
        kv_cache_bytes=cache_bytes,
        flops_per_token=None if flops is None else flops // tokens,
        read_bytes_per_token=None if flops is None else read_bytes // tokens,
    )


def _unread_table_bytes(entry: Run, parameters: Parameters, rules: RuleTable) -> int:
    """A lookup reads only its rows, unless a layer reads the whole table, as a tied head does."""
    looked_up, multiplied = Counter[Hashable](), set[Hashable]()

    def visit(run: Run, passed: Origins) -> None:
        origins = origins_in(run.graph, rules, passed)
        for i, op in enumerate(run.graph.ops):
            weights = stored_weights(op, rules[op.type], origins)
            if weights and weights.constant and rules[op.type].roles:
                multiplied.add(weights.constant.place)
            elif weights and weights.constant:
                looked_up[weights.constant.place] += sum(
                    abs(prod(each.shape)) for each in run.outcomes[i].outputs[:1]
                )
            for callee, _ in run.calls.get(i, ())[:2]:
                visit(callee, passed_to(callee.graph, op, origins))

    visit(entry, {})
    tables = [
        (parameters.weights.get(place), count)
        for place, count in looked_up.items()
        if place not in multiplied
    ]
    return sum(
        table.bytes - table.bytes * count // table.elements
        for table, count in tables
        if table and count < table.elements
    )
