"""The heap of one interpreter, as the sum of what each of its subgraphs holds."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tflops.base.cost import Status
from tflops.base.graph import Model, byte_size
from tflops.count.walk.trace import Run
from tflops.litert.delegate import is_delegated
from tflops.litert.kernels import NOTHING, Needs, Span, needs_of, summed
from tflops.litert.tensors import tensors_of
from tflops.ops import RuleTable

# The runtime's own records. Their vectors double as they grow, so each is a range.
_INTERPRETER: Span = 30_000, 180_000  # with its table of kernels, and the delegate
_SUBGRAPH: Span = 0, 30_000
_OPERATOR: Span = 200, 4_500
_TENSOR: Span = 112, 500
_WIDENING = 4  # a subgraph that never runs is set up too, in up to this times its tensors


class _Held(NamedTuple):
    """What one subgraph holds, by the names of the parts."""

    weights: Span
    activations: Span
    indirection: Span
    scratch: Span


def parts_of(
    model: Model, own: Iterable[Run], idle: Iterable[Run], rules: RuleTable
) -> dict[str, Span]:
    """The `idle` runs are other signatures'. Their weights are packed, and more may be held."""
    held = _by_subgraph(own, rules)
    for index, each in _by_subgraph((run for run in idle if run.index not in held), rules).items():
        held[index] = _Held(each.weights, *((0, high) for _, high in each[1:]))
    parts = dict(zip(_Held._fields, map(summed, zip(*held.values(), strict=True)), strict=True))
    unwalked = [
        e for i, graph in enumerate(model.subgraphs) if i not in held for e in graph.tensors
    ]
    stored = sum(byte_size(each.shape, each.dtype) or 0 for each in unwalked)
    parts["scratch"] = summed([parts["scratch"], (0, _WIDENING * stored)])
    if "DENSIFY" in model.op_types:  # on Arm, sparse layers stay sparse and need no pointers
        parts |= {name: (0, parts[name][1]) for name in ("weights", "indirection")}
    counts = {
        _INTERPRETER: 1,
        _SUBGRAPH: len(model.subgraphs),
        _OPERATOR: sum(len(graph.ops) for graph in model.subgraphs),
        _TENSOR: sum(len(graph.tensors) for graph in model.subgraphs),
    }
    return parts | {"bookkeeping": summed((n * a, n * b) for (a, b), n in counts.items())}


def _by_subgraph(runs: Iterable[Run], rules: RuleTable) -> dict[int, _Held]:
    """A subgraph that may run in several ways holds what one of them does."""
    ways = defaultdict[int, list[_Held]](list)
    for run in runs:
        taken = list(map(is_delegated, run.graph.ops, run.outcomes))
        for doubt in (True, False) if None in taken else (True,):
            delegated = [doubt if each is None else each for each in taken]
            ways[run.index].append(_held_by(run, delegated, rules))
    return {i: _Held(*map(_either, zip(*each, strict=True))) for i, each in ways.items()}


def _either(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return min(lows), max(highs)


def needs_in(run: Run, delegated: Iterable[bool], rules: RuleTable) -> list[Needs]:
    return [
        needs_of(op, rules[op.type], outcome.inputs, outcome.outputs[0], is_taken)
        if outcome.outputs and outcome.status is not Status.FREE
        else NOTHING
        for op, outcome, is_taken in zip(run.graph.ops, run.outcomes, delegated, strict=True)
    ]


def _held_by(run: Run, delegated: list[bool], rules: RuleTable) -> _Held:
    activations, expanded = tensors_of(run, delegated, rules)
    weights, indirection, scratch = zip(NOTHING, *needs_in(run, delegated, rules), strict=True)
    return _Held(summed([*weights, expanded]), activations, summed(indirection), _either(scratch))
