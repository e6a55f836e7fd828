"""LiteRT's interpreter, which is what runs a `.tflite` file.

What a subgraph holds depends on how far the interpreter has got with it:

- When the model is loaded, XNNPACK packs the weights of every subgraph.
- When a signature is prepared, its subgraph and those that it calls get their arenas and their
  indirection tables, and the shared workspace grows to fit them.
- A called subgraph gives its arena back each time it has run.

The low end of the RAM is for an app that has run only the chosen signature. The high end is for an
app that has run them all.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tflops.base.graph import Model
from tflops.count.walk.trace import Run
from tflops.litert.bookkeeping import INTERPRETER
from tflops.litert.parts import (
    Parts,
    added,
    between,
    either,
    held_in_common,
    held_once_loaded,
    held_once_prepared,
)
from tflops.litert.sizes import SizedGraph, at_stored_sizes, largest, perhaps
from tflops.litert.subgraph import LoadedSubgraph, SubgraphMemory


class Interpreter:
    """Predicts what the interpreter does with one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_run: dict[Run, LoadedSubgraph] = {}
        self._by_shapes: dict[tuple[int, tuple[object, ...]], LoadedSubgraph] = {}
        self._after_running: dict[tuple[Run, ...], Parts] = {}
        self._after_loading: dict[tuple[Run, ...], Parts] = {}

    def load(self, run: Run) -> LoadedSubgraph:
        """Apply the delegate to a run's subgraph. Iterations with equal shapes share the result."""
        if run not in self._by_run:
            key = id(run.graph), tuple([operand.shape for operand in run.operands])
            if key not in self._by_shapes:
                sized = SizedGraph(run.graph, run.operands, run.outcomes)
                self._by_shapes[key] = LoadedSubgraph(sized)
            self._by_run[run] = self._by_shapes[key]
        return self._by_run[run]

    def partitions(self, entry: Run) -> int:
        return self.load(entry).partitions

    def refusals(self, entry: Run) -> dict[tuple[int, int], str | None]:
        """Return why each operator is not delegated, or None if it is, by subgraph and index."""
        # The operators of a composite count as delegated if XNNPACK takes it as a whole.
        found: dict[tuple[int, int], str | None] = {}
        for run in entry.with_callees():
            found |= {(run.index, index): None for index in range(len(run.graph.ops))}
        for run in self._prepared_with([entry]):
            refusals = self.load(run).delegation.refusals
            found |= {(run.index, index): reason for index, reason in enumerate(refusals)}
        return found

    def kernel_bytes(self, entry: Run) -> dict[tuple[int, int], int]:
        """Return the most that each operator's kernel holds, by subgraph and index."""
        return {
            (run.index, index): kernel.most_bytes
            for run in self._prepared_with([entry])
            for index, kernel in self.load(run).memory.kernels.items()
        }

    def ram(self, entry: Run, all_entries: Sequence[Run]) -> Parts:
        """Return the heap after a signature has run. Raises `Unknown` if it cannot be sized."""
        entries = tuple(entry if each.index == entry.index else each for each in all_entries)
        running = between(self._running((entry,)), self._running(entries))
        return added([self._loading(entries), running])

    def _prepared_with(self, entries: Iterable[Run]) -> Iterator[Run]:
        """Yield these runs, and those below them that XNNPACK does not replace."""
        pending = list(dict.fromkeys(entries))
        seen = set(pending)
        while pending:
            run = pending.pop()
            yield run
            for index, calls in run.calls.items():
                if self.load(run).delegation.refusals[index]:
                    callees = {call.run: None for call in calls if call.run not in seen}
                    seen.update(callees)
                    pending += callees

    def _memories(self, entries: Iterable[Run]) -> dict[int, list[SubgraphMemory]]:
        """Return what each prepared subgraph holds, at each of the sizes that it may run at."""
        loaded = {self.load(run): run.index for run in self._prepared_with(entries)}
        memories = defaultdict[int, list[SubgraphMemory]](list)
        for subgraph, index in loaded.items():
            memories[index].append(subgraph.memory)
        return memories

    def _loading(self, entries: tuple[Run, ...]) -> Parts:
        """Return what the interpreter holds as soon as it has loaded the model."""
        if entries not in self._after_loading:
            prepared = self._memories(entries)
            parts = [{"bookkeeping": INTERPRETER}]
            for index, graph in enumerate(self._model.subgraphs):
                memories = prepared.get(index) or [LoadedSubgraph(at_stored_sizes(graph)).memory]
                parts.append(held_once_loaded(memories[0]))
            self._after_loading[entries] = added(parts)
        return self._after_loading[entries]

    def _running(self, entries: tuple[Run, ...]) -> Parts:
        """Return what the interpreter holds in addition once these signatures have run."""
        if entries not in self._after_running:
            self._after_running[entries] = self._size_running(entries)
        return self._after_running[entries]

    def _size_running(self, entries: tuple[Run, ...]) -> Parts:
        prepared = self._memories(entries)
        entry_indices = {entry.index for entry in entries}
        composites = _composite_subgraphs(self._model)
        parts, composite_arenas = [], []
        for index, memories in prepared.items():
            held = either([held_once_prepared(memory) for memory in memories])
            if index in composites:  # only one composite runs at a time
                composite_arenas.append(perhaps(held.pop("activations")))
            elif index not in entry_indices:
                held = {name: perhaps(size) for name, size in held.items()}
            parts.append(held)
        every_memory = [memory for memories in prepared.values() for memory in memories]
        certain = [self.load(entry).memory for entry in entries]
        shared = between(held_in_common(certain), held_in_common(every_memory))
        return added([*parts, shared, {"activations": largest(composite_arenas)}])


def _composite_subgraphs(model: Model) -> set[int]:
    """Return the subgraphs that composites run."""
    if "STABLEHLO_COMPOSITE" not in model.op_types:
        return set()
    return {
        op.options.number("decomposition_subgraph_index", -1)
        for graph in model.subgraphs
        for op in graph.ops
        if op.type == "STABLEHLO_COMPOSITE"
    }
