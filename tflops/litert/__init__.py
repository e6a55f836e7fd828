"""What a model needs of LiteRT, which runs it on phones and desktops.

The heap of one interpreter is the sum of what each of its subgraphs holds.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from tflops.base.cost import Status
from tflops.base.errors import Unknown
from tflops.base.graph import Model, byte_size
from tflops.base.text import some_of
from tflops.count.walk.trace import Run
from tflops.litert.delegate import OWN_CUSTOM
from tflops.litert.kernels import NOTHING, Span, Way, summed, ways_of
from tflops.litert.tensors import activations_of, expanded_bytes, expanders_in
from tflops.results.records import ReadOnly
from tflops.results.report import LiteRT, Range
from tflops.results.row import Row

Held = dict[str, Span]  # by the names of the parts

# The runtime's own records. Their vectors double as they grow, so each is a range.
_INTERPRETER: Span = 30_000, 180_000  # with its table of kernels, and the delegate
_SUBGRAPH: Span = 0, 30_000
_OPERATOR: Span = 200, 4_500
_TENSOR: Span = 112, 500
_WIDENING = 4  # a subgraph that never runs is set up too, in up to this times its tensors
_PARTS = ("weights", "activations", "indirection", "scratch", "state", "bookkeeping")
_DOMINANT = 1 / 3  # of the high end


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
    needs = [way.needs for way in ways if way.needs is not NOTHING]
    weights, indirection, scratch = zip(NOTHING, *needs, strict=True)
    expanders = expanders_in(run)
    expanded = expanded_bytes(run, ways, expanders) if expanders else 0
    return {
        "weights": summed([*weights, (0, expanded)]),
        "activations": activations_of(run, ways, expanders),
        "indirection": summed(indirection),
        "scratch": (0, max([high for _, high in scratch])),
    }


def with_heap(needs: LiteRT, heap: Callable[[], Heap | Unknown], run: Run, state: int) -> LiteRT:
    """Add the range to what the model needs in order to load. Raises `Unknown` if it has none."""
    if needs.version_reason:
        raise Unknown(needs.version_reason)
    added = (*(needs.flex_ops or ()), *(needs.custom_ops or ()))
    if unseen := [name for name in added if name not in OWN_CUSTOM]:
        raise Unknown(f"the stock runtime has no kernel for {some_of(unseen, 3)}")
    statuses = (outcome.status for each in run.with_callees() for outcome in each.outcomes)
    if not run.complete and Status.UNKNOWN in statuses:
        raise Unknown("not every operator could be sized")
    if isinstance(found := heap(), Unknown):
        raise Unknown(*found.args)
    parts = found.parts_for(run) | {"state": (state, state)}
    low, high = summed(parts.values())
    named = ReadOnly({name: Range(*parts[name]) for name in _PARTS})
    return replace(needs, ram_low_bytes=low, ram_high_bytes=high, parts=named)


def costliest_row(litert: LiteRT, run: Run, rows: Sequence[Row]) -> int | None:
    """The position of the operator whose own weights, pointers and scratch dominate the heap."""
    if not litert.ram_high_bytes:
        return None
    costs = {
        (each.index, i): summed(way.needs)[1]
        for each in run.with_callees()
        for i, way in enumerate(ways_in(each)[0])
    }
    of_rows = [costs.get((row.subgraph, row.index), 0) for row in rows]
    most = max(of_rows, default=0)
    return of_rows.index(most) if most >= _DOMINANT * litert.ram_high_bytes else None
