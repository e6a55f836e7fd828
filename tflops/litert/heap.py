"""The heap of one interpreter, as the sum of what each of its subgraphs holds."""

from collections.abc import Iterable
from functools import cache, reduce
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

    weights: Span = (0, 0)
    activations: Span = (0, 0)
    indirection: Span = (0, 0)
    scratch: Span = (0, 0)


class Heap:
    """One interpreter sets up every signature, so they all share this. `runs` are theirs."""

    def __init__(self, model: Model, runs: Iterable[Run]) -> None:
        self._held_by = cache(_held_by)
        self._listed = self._by_subgraph(runs)
        self._in_all = _total(self._listed.values())
        idle = (graph for i, graph in enumerate(model.subgraphs) if i not in self._listed)
        stored = sum(byte_size(e.shape, e.dtype) or 0 for graph in idle for e in graph.tensors)
        counts = [
            (1, _INTERPRETER),
            (len(model.subgraphs), _SUBGRAPH),
            (sum(len(graph.ops) for graph in model.subgraphs), _OPERATOR),
            (sum(len(graph.tensors) for graph in model.subgraphs), _TENSOR),
            (stored, (0, _WIDENING)),
        ]
        self._bookkeeping = summed((n * low, n * high) for n, (low, high) in counts)
        self._is_sparse = "DENSIFY" in model.op_types

    def parts_for(self, entry: Run) -> dict[str, Span]:
        """Other signatures' weights are packed, and the rest of what they need may be held."""
        own = self._by_subgraph(entry.with_callees())
        replaced = _total(self._listed[index] for index in own if index in self._listed)
        parts = {"bookkeeping": self._bookkeeping}
        for i, (name, (low, high)) in enumerate(_total(own.values())._asdict().items()):
            if name == "weights":
                low += self._in_all[i][0] - replaced[i][0]
            if self._is_sparse and name in ("weights", "indirection"):
                low = 0  # on Arm, sparse layers stay sparse and need no pointers
            parts[name] = low, high + self._in_all[i][1] - replaced[i][1]
        return parts

    def _by_subgraph(self, runs: Iterable[Run]) -> dict[int, _Held]:
        held: dict[int, _Held] = {}
        for run in runs:
            new, old = self._held_by(run), held.get(run.index)
            held[run.index] = _either(old, new) if old else new
        return held


def _total(held: Iterable[_Held]) -> _Held:
    return _Held(*map(summed, zip(_Held(), *held, strict=True)))


def _either(a: _Held, b: _Held) -> _Held:
    """A subgraph that may run in several ways holds what one of them does."""
    return _Held(*map(_widest, zip(a, b, strict=True)))


def _widest(spans: Iterable[Span]) -> Span:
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


def _held_by(run: Run) -> _Held:
    return reduce(_either, [_held_in(run, ways) for ways in ways_in(run)])


def _held_in(run: Run, ways: tuple[Way, ...]) -> _Held:
    weights, indirection, scratch = zip(Needs(), *[way.needs for way in ways], strict=True)
    expanders = expanders_in(run)
    expanded = expanded_bytes(run, ways, expanders) if expanders else 0
    activations = activations_of(run, ways, expanders)
    return _Held(
        summed([*weights, (0, expanded)]), activations, summed(indirection), _widest(scratch)
    )
