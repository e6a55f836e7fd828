"""Which constants are parameters, and which operator uses each first."""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import prod
from typing import NamedTuple

from tflops import limits
from tflops.analysis.state import Variable, variables_of
from tflops.graph import ABSENT, Model, Op, Subgraph, Tensor
from tflops.ops import rule_for
from tflops.ops.rule import Calls, Flow, Kind, Rule

Place = tuple[int, int]  # a subgraph, and an operator in it
_INDEX_TYPES = ("int32", "int64", "bool", "string", "resource", "variant")
Weight = tuple[int, int, Place]  # its elements, its bytes as stored, and its first user


class Parameters(NamedTuple):
    weights: dict[Hashable, Weight]  # by buffer, so that a shared one counts once
    callers: dict[int, Place]  # the first operator that calls each subgraph

    def by_operator(self, shown: set[int]) -> Counter[Place]:
        """Parameters of a subgraph that has no rows go to its caller."""
        counts = Counter[Place]()
        for elements, _, user in self.weights.values():
            while user[0] not in shown:
                user = self.callers[user[0]]
            counts[user] += elements
        return counts


def sizes(weights: Iterable[Weight]) -> tuple[int, int]:
    """Elements, and bytes as stored."""
    listed = list(weights)
    return sum(elements for elements, _, _ in listed), sum(size for _, size, _ in listed)


def parameters_of(model: Model, entry: int) -> Parameters:
    search = _Search(model, entry)
    search.uses(entry, None, depth=0)
    search.add_variables()
    return Parameters(search.weights, search.callers)


# The user, and whether it is a layer or a lookup, to which even plain integers are weights.
_Use = tuple[Place, bool]


class _Search:
    """Goes backwards from the operators that compute, through those that only hand data on."""

    def __init__(self, model: Model, entry: int) -> None:
        self._graphs = model.subgraphs
        self._entry = entry
        self._known: dict[tuple[int, bool], dict[int, _Use]] = {}
        self._read: dict[Variable | None, _Use] = {}
        self._written: set[Variable | None] = set()
        self._initializers: set[int] = set()
        self.weights: dict[Hashable, Weight] = {}
        self.callers: dict[int, Place] = {}

    def uses(self, index: int, of_outputs: _Use | None, depth: int) -> dict[int, _Use]:
        """The first use in arithmetic of each tensor of a subgraph."""
        key = index, of_outputs is not None
        if key in self._known:
            return self._known[key]
        limits.enforce("call depth", depth, limits.CALL_DEPTH)
        graph = self._graphs[index]
        uses = self._known[key] = dict.fromkeys(graph.outputs, of_outputs) if of_outputs else {}
        rules = {name: rule_for(name) for name in {op.type for op in graph.ops}}
        for i in reversed(range(len(graph.ops))):
            op = graph.ops[i]
            rule = rules[op.type]
            if rule.calls:
                self._through_call((index, i), op, rule.calls, uses, depth)
            use = _later_use(op, uses) if rule.relays else ((index, i), bool(rule.factors))
            if use and op.type == "TFLM_DECODE":
                self._add_decoded(graph, op, use)
            elif use:
                for tensor in _data_inputs(op, rule):
                    uses[tensor] = use
                if rule.kind is Kind.LOOKUP:
                    tables = [t for t in _data_inputs(op, rule) if graph.tensors[t].constant]
                    uses.update(dict.fromkeys(tables, (use[0], True)))
        uses.pop(ABSENT, None)
        self._collect(index, uses)
        return uses

    def _through_call(
        self, place: Place, op: Op, calls: Calls, uses: dict[int, _Use], depth: int
    ) -> None:
        callees = dict.fromkeys(calls.subgraphs(op.options))
        if not all(0 <= callee < len(self._graphs) for callee in callees):
            return  # in a branch that never runs, or the walk would have refused it
        if calls.flow is Flow.ONCE:
            self._initializers.update(callees)
            return
        arguments = dict(enumerate(op.inputs[1:] if calls.flow is Flow.BRANCH else op.inputs))
        if calls.flow is Flow.LOOP:
            # What a loop changes is its state, even if it starts as a constant.
            body = self._graphs[[*callees][-1]]
            variables = enumerate(zip(op.inputs, body.inputs, body.outputs, strict=False))
            arguments = {i: outer for i, (outer, taken, given) in variables if taken == given}
        for callee in callees:
            if callee != self._entry:
                self.callers.setdefault(callee, place)
            of_outputs = None if calls.flow is Flow.LOOP else _later_use(op, uses)
            inner = self.uses(callee, of_outputs, depth + 1)
            for i, tensor in enumerate(self._graphs[callee].inputs):
                if tensor in inner and i in arguments:
                    uses[arguments[i]] = inner[tensor]

    def _collect(self, index: int, uses: dict[int, _Use]) -> None:
        graph = self._graphs[index]
        tensors, stripped, inputs = graph.tensors, graph.stripped, set(graph.inputs)
        found = [(use, i) for i, use in uses.items() if tensors[i].constant or i in stripped]
        for use, i in sorted(found):
            if i not in inputs:
                self._add(graph, i, use, (index, i))
        for op, variable in variables_of(graph):
            if op.type == "ASSIGN_VARIABLE":
                self._written.add(variable)
            elif read := _later_use(op, uses):
                self._read.setdefault(variable, read)

    def _add(self, graph: Subgraph, i: int, use: _Use, otherwise: Hashable) -> None:
        tensor, (user, takes_integers) = graph.tensors[i], use
        if tensor.is_variable or not (takes_integers or _holds_quantities(tensor)):
            return
        size = 0
        if stored := tensor.constant:
            size = stored.size
            for scale in stored.scales:
                size += scales.size if (scales := graph.tensors[scale].constant) else 0
        key = stored.place if stored else ("stripped", otherwise)
        self.weights.setdefault(key, (abs(prod(tensor.shape)), size, user))

    def _add_decoded(self, graph: Subgraph, op: Op, use: _Use) -> None:
        """Each output is unpacked from two inputs: its encoded data, and the tables for that."""
        for i, output in enumerate(op.outputs):
            pair = [graph.tensors[t].constant for t in op.inputs[2 * i : 2 * i + 2] if t != ABSENT]
            if stored := [constant for constant in pair if constant]:
                elements = abs(prod(graph.tensors[output].shape))
                weight = (elements, sum(constant.size for constant in stored), use[0])
                self.weights.setdefault(stored[0].place, weight)

    def add_variables(self) -> None:
        """A variable that is set once and then only read holds weights."""
        if None in self._written:
            return  # a write through a handle that could be any variable's
        for index in self._initializers:
            graph = self._graphs[index]
            for op, variable in variables_of(graph):
                use = None if variable in self._written else self._read.get(variable)
                if (
                    variable
                    and use
                    and len(op.inputs) == 2
                    and graph.tensors[op.inputs[1]].constant
                ):
                    self._add(graph, op.inputs[1], use, variable)


def _data_inputs(op: Op, rule: Rule) -> Iterable[int]:
    return (
        op.inputs if rule.data is None else [op.inputs[i] for i in rule.data if i < len(op.inputs)]
    )


def _later_use(op: Op, uses: dict[int, _Use]) -> _Use | None:
    return min((uses[tensor] for tensor in op.outputs if tensor in uses), default=None)


def _holds_quantities(tensor: Tensor) -> bool:
    """Unquantized integers in arithmetic work out shapes, indices and loop counts."""
    return tensor.dtype not in _INDEX_TYPES or tensor.zero_point is not None
