"""The heap of one interpreter, as the sum of what each of its subgraphs holds."""

from collections.abc import Iterable
from typing import NamedTuple

from tflops.base.graph import Model, byte_size
from tflops.count.walk.trace import Run
from tflops.litert.kernels import Needs, Span, Way, summed, ways_of
from tflops.litert.tensors import activations_of, expanded_bytes, expanders_in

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


def parts_of(model: Model, own: Iterable[Run], idle: Iterable[Run]) -> dict[str, Span]:
    """The `idle` runs are other signatures'. Their weights are packed, and more may be held."""
    held = _by_subgraph(own)
    for index, each in _by_subgraph(run for run in idle if run.index not in held).items():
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


def _by_subgraph(runs: Iterable[Run]) -> dict[int, _Held]:
    """A subgraph that may run in several ways holds what one of them does."""
    held: dict[int, _Held] = {}
    for run in runs:
        for ways in ways_in(run):
            new, old = _held_by(run, ways), held.get(run.index)
            held[run.index] = _Held(*map(_either, zip(old, new, strict=True))) if old else new
    return held


def _either(spans: Iterable[Span]) -> Span:
    lows, highs = zip(*spans, strict=True)
    return min(lows), max(highs)


def ways_in(run: Run) -> list[tuple[Way, ...]]:
    """How each operator runs. Where that is in doubt, there is a second answer."""
    pairs = [
        ways_of(op.type, op.options, outcome.inputs, outcome.outputs)
        for op, outcome in zip(run.graph.ops, run.outcomes, strict=True)
    ]
    eager, shy = zip(*pairs, strict=True) if pairs else ((), ())
    return [eager] if eager == shy else [eager, shy]


def _held_by(run: Run, ways: tuple[Way, ...]) -> _Held:
    weights, indirection, scratch = zip(Needs(), *[way.needs for way in ways], strict=True)
    expanders = expanders_in(run)
    expanded = expanded_bytes(run, ways, expanders) if expanders else 0
    activations = activations_of(run, ways, expanders)
    return _Held(
        summed([*weights, (0, expanded)]), activations, summed(indirection), _either(scratch)
    )
