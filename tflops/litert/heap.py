"""The heap of one interpreter, as the sum of what each of its subgraphs holds."""

from collections.abc import Container, Iterable
from functools import reduce

from tflops.base.graph import Model, byte_size
from tflops.count.walk.trace import Run
from tflops.litert.kernels import Needs, Span, Way, summed, ways_of
from tflops.litert.tensors import activations_of, expanded_bytes, expanders_in

Held = dict[str, Span]  # by the names of the parts

# The runtime's own records. Their vectors double as they grow, so each is a range.
_INTERPRETER: Span = 30_000, 180_000  # with its table of kernels, and the delegate
_SUBGRAPH: Span = 0, 30_000
_OPERATOR: Span = 200, 4_500
_TENSOR: Span = 112, 500
_WIDENING = 4  # a subgraph that never runs is set up too, in up to this times its tensors


class Heap:
    """One interpreter sets up every signature, so they all share this. `runs` are theirs."""

    def __init__(self, model: Model, runs: Iterable[Run]) -> None:
        self._is_sparse = "DENSIFY" in model.op_types
        self._known: dict[Run, Held] = {}
        self._listed = self._by_subgraph(runs)
        self._at_rest = _bookkeeping(model, self._listed)
        for held in self._listed.values():
            _add(self._at_rest, _at_rest(held))

    def parts_for(self, entry: Run) -> Held:
        """The interpreter at rest, but with this signature's subgraphs as they run."""
        parts = dict(self._at_rest)
        for index, held in self._by_subgraph(entry.with_callees()).items():
            _add(parts, _at_rest(self._listed.get(index, {})), times=-1)
            _add(parts, held)
        if self._is_sparse:  # on Arm, sparse layers stay sparse and need no pointers
            parts |= {name: (0, parts[name][1]) for name in ("weights", "indirection")}
        return parts

    def _by_subgraph(self, runs: Iterable[Run]) -> dict[int, Held]:
        held: dict[int, Held] = {}
        for run in runs:
            if run not in self._known:
                self._known[run] = reduce(_either, [_held_in(run, ways) for ways in ways_in(run)])
            new, old = self._known[run], held.get(run.index)
            held[run.index] = _either(old, new) if old else new
        return held


def _bookkeeping(model: Model, running: Container[int]) -> Held:
    idle = [graph for i, graph in enumerate(model.subgraphs) if i not in running]
    counts = [
        (1, _INTERPRETER),
        (len(model.subgraphs), _SUBGRAPH),
        (sum([len(graph.ops) for graph in model.subgraphs]), _OPERATOR),
        (sum([len(graph.tensors) for graph in model.subgraphs]), _TENSOR),
        (sum([byte_size(e.shape, e.dtype) or 0 for g in idle for e in g.tensors]), (0, _WIDENING)),
    ]
    return {"bookkeeping": summed([(n * low, n * high) for n, (low, high) in counts])}


def _at_rest(held: Held) -> Held:
    """While another signature runs, the weights stay packed, and the rest may be held."""
    return {name: (low * (name == "weights"), high) for name, (low, high) in held.items()}


def _add(total: Held, more: Held, times: int = 1) -> None:
    for name, (low, high) in more.items():
        least, most = total.get(name, (0, 0))
        total[name] = least + times * low, most + times * high


def _either(a: Held, b: Held) -> Held:
    """A subgraph that may run in several ways holds what one of them does."""
    return {name: (min(a[name][0], low), max(a[name][1], high)) for name, (low, high) in b.items()}


def ways_in(run: Run) -> list[tuple[Way, ...]]:
    """How each operator runs. Where that is in doubt, there is a second answer."""
    pairs = [
        ways_of(op.type, op.options, outcome.inputs, outcome.outputs)
        for op, outcome in zip(run.graph.ops, run.outcomes, strict=True)
    ]
    eager, shy = zip(*pairs, strict=True) if pairs else ((), ())
    return [eager] if eager == shy else [eager, shy]


def _held_in(run: Run, ways: tuple[Way, ...]) -> Held:
    weights, indirection, scratch = zip(Needs(), *[way.needs for way in ways], strict=True)
    expanders = expanders_in(run)
    expanded = expanded_bytes(run, ways, expanders) if expanders else 0
    return {
        "weights": summed([*weights, (0, expanded)]),
        "activations": activations_of(run, ways, expanders),
        "indirection": summed(indirection),
        "scratch": (0, max([high for _, high in scratch])),
    }
