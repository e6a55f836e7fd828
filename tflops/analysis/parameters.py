"""Which constants are parameters, and which operator uses each first."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from math import prod
from typing import NamedTuple

from tflops import bounds
from tflops.analysis.patterns.training import trained_variables
from tflops.analysis.walk.variables import Variable, uses_in
from tflops.cost import Kind
from tflops.graph import ABSENT, Model, Op, Subgraph, Tensor
from tflops.ops import RuleTable
from tflops.ops.rule import Access, Calls, Flow, data_inputs
from tflops.reading.ethos_u import WEIGHTS

_INDEX_TYPES = ("int32", "int64", "bool", "string", "resource", "variant")


class User(NamedTuple):
    """An operator that computes with a tensor, or calls a subgraph."""

    subgraph: int
    operator: int
    takes_integers: bool = False  # a layer or a lookup, to which even plain integers are weights


class Weight(NamedTuple):
    elements: int
    bytes: int  # as stored
    dtype: str
    user: User  # the first


class Parameters(NamedTuple):
    weights: dict[Hashable, Weight]  # by buffer, so that a shared one counts once
    callers: dict[int, User]  # the first operator that calls each subgraph
    kinds: frozenset[Kind]  # of all operators that can run
    masks: dict[Hashable, int]  # the bytes of the constants that would be weights if not for this
    hides_bytes: bool = False  # a compiled operator keeps weights where they cannot be measured

    @property
    def elements(self) -> int:
        return sum([weight.elements for weight in self.weights.values()])

    @property
    def bytes(self) -> int:
        return sum([weight.bytes for weight in self.weights.values()])

    @property
    def commonest_type(self) -> str | None:
        elements: dict[str, int] = {}
        for weight in self.weights.values():
            elements[weight.dtype] = elements.get(weight.dtype, 0) + weight.elements
        return max(elements, key=lambda dtype: elements[dtype], default=None)

    def by_operator(self, shown: set[int]) -> dict[tuple[int, int], int]:
        """Parameters of a subgraph that has no rows go to its caller."""
        counts = Counter[tuple[int, int]]()
        for weight in self.weights.values():
            user = weight.user
            while user.subgraph not in shown:
                user = self.callers[user.subgraph]
            counts[user.subgraph, user.operator] += weight.elements
        return counts


def merged(each: Iterable[Parameters]) -> Parameters:
    weights = {key: weight for found in each for key, weight in found.weights.items()}
    return Parameters(weights, {}, frozenset(), {})


class ParameterSearch:
    """Finds the parameters of each entry point of a model, once."""

    def __init__(self, model: Model, rules: RuleTable, masks: Mapping[Hashable, int]) -> None:
        self._model = model
        self._masks = masks
        self._rules = rules
        self._found: dict[int, Parameters] = {}

    def of(self, entry: int) -> Parameters:
        if entry not in self._found:
            search = _Search(self._model, self._rules, entry)
            search.uses(entry, None, depth=0)
            if search.initializers:
                search.add_variables(self._trained)
            masks = {
                key: size for key, size in self._masks.items() if search.weights.pop(key, None)
            }
            self._found[entry] = Parameters(
                search.weights, search.callers, frozenset(search.kinds), masks, search.hides_bytes
            )
        return self._found[entry]

    @cached_property
    def _trained(self) -> set[Variable]:
        return trained_variables(self._model, self._rules)


class _Search:
    """Goes backwards from the operators that compute, through those that only hand data on."""

    def __init__(self, model: Model, rules: RuleTable, entry: int) -> None:
        self._graphs = model.subgraphs
        self._rules = rules
        self._entry = entry
        self._known: dict[tuple[int, bool], dict[int, User]] = {}
        self._read: dict[Variable | None, User] = {}
        self._written: set[Variable | None] = set()
        self.initializers: set[int] = set()
        self.weights: dict[Hashable, Weight] = {}
        self.callers: dict[int, User] = {}
        self.kinds: set[Kind] = set()
        self.hides_bytes = False

    def uses(self, index: int, of_outputs: User | None, depth: int) -> dict[int, User]:
        """The first use in arithmetic of each tensor of a subgraph."""
        key = index, of_outputs is not None
        if key in self._known:
            return self._known[key]
        bounds.enforce("call depth", depth, bounds.CALL_DEPTH)
        graph = self._graphs[index]
        uses = self._known[key] = dict.fromkeys(graph.outputs, of_outputs) if of_outputs else {}
        rules = {name: self._rules[name] for name in {op.type for op in graph.ops}}
        self.kinds.update([rule.kind for rule in rules.values()])
        lookups = [name for name, rule in rules.items() if rule.kind is Kind.LOOKUP]
        is_compiled = Kind.COMPILED in self.kinds
        for i in reversed(range(len(graph.ops))):
            op = graph.ops[i]
            rule = rules[op.type]
            if op.options.program:
                self._add_encoded(graph, op, User(index, i))
            elif is_compiled and rule.kind is Kind.COMPILED:
                self.hides_bytes = True
            if rule.calls:
                self._through_call(User(index, i), op, rule.calls, uses, depth)
            use = _later_use(op, uses) if rule.relays else User(index, i, rule.roles is not None)
            if use and op.type == "TFLM_DECODE":
                self._add_decoded(graph, op, use)
            elif use:
                for tensor in data_inputs(op, rule):
                    is_table = op.type in lookups and graph.tensors[tensor].constant
                    uses[tensor] = User(index, i, takes_integers=True) if is_table else use
        uses.pop(ABSENT, None)
        self._collect(index, uses)
        return uses

    def _through_call(
        self, caller: User, op: Op, calls: Calls, uses: dict[int, User], depth: int
    ) -> None:
        callees = dict.fromkeys(calls.subgraphs(op.options))
        if not all(0 <= callee < len(self._graphs) for callee in callees):
            return  # in a branch that never runs, or the walk would have refused it
        if calls.flow is Flow.ONCE:
            self.initializers.update(callees)
            return
        arguments = dict(enumerate(op.inputs[1:] if calls.flow is Flow.BRANCH else op.inputs))
        if calls.flow is Flow.LOOP:
            # What a loop changes is its state, even if it starts as a constant.
            body = self._graphs[[*callees][-1]]
            variables = enumerate(zip(op.inputs, body.inputs, body.outputs, strict=False))
            arguments = {i: outer for i, (outer, taken, given) in variables if taken == given}
        for callee in callees:
            if callee != self._entry:
                self.callers.setdefault(callee, caller)
            of_outputs = None if calls.flow is Flow.LOOP else _later_use(op, uses)
            inner = self.uses(callee, of_outputs, depth + 1)
            for i, tensor in enumerate(self._graphs[callee].inputs):
                if tensor in inner and i in arguments:
                    uses[arguments[i]] = inner[tensor]

    def _collect(self, index: int, uses: dict[int, User]) -> None:
        graph = self._graphs[index]
        tensors, stripped, inputs = graph.tensors, graph.stripped, set(graph.inputs)
        found = [(use, i) for i, use in uses.items() if tensors[i].constant or i in stripped]
        for use, i in sorted(found):
            if i not in inputs:
                self._add(graph, i, use, (index, i))
        for access, variable, tensor in (
            uses_in(graph, self._rules) if Kind.STATE in self.kinds else ()
        ):
            if access is Access.WRITE:
                self._written.add(variable)
            elif tensor in uses:
                self._read.setdefault(variable, uses[tensor])

    def _add(self, graph: Subgraph, i: int, use: User, otherwise: Hashable) -> None:
        tensor = graph.tensors[i]
        if tensor.is_variable or not (use.takes_integers or _holds_quantities(tensor)):
            return
        key = tensor.constant.place if tensor.constant else ("stripped", otherwise)
        if key not in self.weights:
            elements = self._elements(tensor, use)
            self.weights[key] = Weight(elements, stored_bytes(graph, tensor), tensor.dtype, use)

    def _elements(self, tensor: Tensor, user: User) -> int:
        if tensor.dtype == "int32" and len(tensor.shape) > 1:
            op = self._graphs[user.subgraph].ops[user.operator]
            if packed := self._rules[op.type].packed_weights:
                return abs(packed(op.options, tensor.shape))
        return abs(prod(tensor.shape))

    def _add_encoded(self, graph: Subgraph, op: Op, user: User) -> None:
        """Vela's weights are entropy coded, so their bytes are known and their number is not."""
        for i in op.inputs[WEIGHTS:][:1]:
            if i != ABSENT and (stored := graph.tensors[i].constant):
                self.weights.setdefault(stored.place, Weight(0, stored.size, "encoded", user))

    def _add_decoded(self, graph: Subgraph, op: Op, use: User) -> None:
        """Each output is unpacked from two inputs: its encoded data, and the tables for that."""
        for i, output in enumerate(op.outputs):
            pair = [graph.tensors[t].constant for t in op.inputs[2 * i : 2 * i + 2] if t != ABSENT]
            if stored := [constant for constant in pair if constant]:
                tensor, size = graph.tensors[output], sum(constant.size for constant in stored)
                weight = Weight(abs(prod(tensor.shape)), size, tensor.dtype, use)
                self.weights.setdefault(stored[0].place, weight)

    def add_variables(self, trained: set[Variable]) -> None:
        """A variable holds weights if it is trained, or is set once and then only read."""
        for graph in (self._graphs[index] for index in sorted(self.initializers)):
            for access, variable, tensor in uses_in(graph, self._rules):
                # A write through a handle from another subgraph could be to any variable.
                is_state = (
                    not self._written.isdisjoint((variable, None)) and variable not in trained
                )
                use = self._read.get(variable)
                if (
                    access is Access.WRITE
                    and variable
                    and use
                    and not is_state
                    and graph.tensors[tensor].constant
                ):
                    self._add_variable(graph, tensor, use, variable, variable in trained)

    def _add_variable(
        self, graph: Subgraph, i: int, use: User, variable: Variable, is_trained: bool
    ) -> None:
        """Trained variables that start from one buffer, as zeroed biases do, go on to differ."""
        tensor = graph.tensors[i]
        if is_trained:
            size = stored_bytes(graph, tensor)
            self.weights[variable] = Weight(abs(prod(tensor.shape)), size, tensor.dtype, use)
        else:
            self._add(graph, i, use, variable)


def stored_bytes(graph: Subgraph, tensor: Tensor) -> int:
    """With its blockwise scales and zero points."""
    if not tensor.constant:
        return 0
    size = tensor.constant.size
    for i in tensor.constant.scales:
        if scales := graph.tensors[i].constant:
            size += scales.size
    return size


def _later_use(op: Op, uses: dict[int, User]) -> User | None:
    if len(op.outputs) == 1:
        return uses.get(op.outputs[0])
    return min([uses[tensor] for tensor in op.outputs if tensor in uses], default=None)


def _holds_quantities(tensor: Tensor) -> bool:
    """Unquantized integers in arithmetic work out shapes, indices and loop counts."""
    return tensor.dtype not in _INDEX_TYPES or tensor.quantization is not None
