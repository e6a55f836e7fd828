"""Go backwards from the operators that compute, through those that only hand data on."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from math import prod

from tflops.base import bounds
from tflops.base.cost import Kind
from tflops.base.graph import ABSENT, Model, Op, Subgraph, Tensor
from tflops.count.walk.call_graph import FLOWS_OF_AN_INFERENCE, arguments_of, callees_of
from tflops.measure.parameters.found import User, Weight
from tflops.ops import RuleTable
from tflops.ops.rule import Calls, Flow, data_inputs
from tflops.reading.ethos_u import WEIGHTS

Uses = dict[int, User]  # the first use in arithmetic, by tensor or by a result's position

_INDEX_TYPES = ("int32", "int64", "bool", "string", "resource", "variant")
_MOST_SEARCHES = 16  # of one subgraph; after that, all its results count as used
Sources = dict[int, int]  # the position of an input, by that of a result


class Search:
    def __init__(self, model: Model, rules: RuleTable, entry: int) -> None:
        self.model = model
        self.rules = rules
        self._entry = entry
        self._handed_on = HandedOn(model, rules)
        self._has_packed_weights = any(rules[name].packed_weights for name in model.op_types)
        # For each subgraph, by the results that its callers use.
        self.searched = defaultdict[int, dict[frozenset[int], Uses]](dict)
        self.initializers: set[int] = set()
        self.weights: dict[Hashable, Weight] = {}
        self.callers: dict[int, User] = {}
        self.kinds: set[Kind] = set()
        self.hides_bytes = False

    def uses(self, index: int, of_results: Uses, depth: int) -> Uses:
        """The use of each tensor of a subgraph, given those of its results."""
        graph, searched = self.model.subgraphs[index], self.searched[index]
        if len(searched) >= _MOST_SEARCHES and of_results:
            of_results = dict.fromkeys(range(len(graph.outputs)), min(of_results.values()))
        if (key := frozenset(of_results)) in searched:
            return searched[key]
        bounds.enforce("call depth", depth, bounds.CALL_DEPTH)
        results = enumerate(graph.outputs)
        uses = searched[key] = {tensor: of_results[i] for i, tensor in results if i in of_results}
        rules = {name: self.rules[name] for name in {op.type for op in graph.ops}}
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
            if op.type == "READ_VARIABLE" and (use := _later_use(op, uses)):
                uses |= dict.fromkeys(op.inputs[:1], use)  # the handle stands for its variable
            elif use and op.type == "TFLM_DECODE":
                self._add_decoded(graph, op, use)
            elif use:
                for tensor in data_inputs(op, rule):
                    is_table = op.type in lookups and graph.tensors[tensor].constant
                    uses[tensor] = User(index, i, takes_integers=True) if is_table else use
        uses.pop(ABSENT, None)
        self.collect(index, uses)
        return uses

    def _through_call(self, caller: User, op: Op, calls: Calls, uses: Uses, depth: int) -> None:
        callees = list(dict.fromkeys(calls.subgraphs(op.options)))
        if not callees or not all(0 <= each < len(self.model.subgraphs) for each in callees):
            return  # in a branch that never runs, or the walk would have refused it
        if calls.flow is Flow.ONCE:
            self.initializers.update(callees)
            return
        for callee in callees:
            if callee != self._entry:
                self.callers.setdefault(callee, caller)
        of_results = {i: uses[tensor] for i, tensor in enumerate(op.outputs) if tensor in uses}
        if calls.flow is Flow.LOOP:
            of_inputs = self._through_loop(callees[0], callees[-1], of_results, depth)
        else:
            of_inputs = {}
            for callee in callees:
                of_inputs |= self._of_inputs(callee, of_results, depth)
        arguments = enumerate(arguments_of(op, calls.flow))
        uses |= {tensor: of_inputs[i] for i, tensor in arguments if i in of_inputs}

    def _through_loop(self, condition: int, body: int, of_results: Uses, depth: int) -> Uses:
        """The uses of a loop's operands, by the next iteration or after the loop."""
        carried = of_results | self._of_inputs(condition, {}, depth)
        while not (found := self._of_inputs(body, carried, depth)).keys() <= carried.keys():
            carried |= found
        # What a loop changes is its state, even if it starts as a constant.
        graph, kept = self.model.subgraphs[body], self._handed_on.by(body)
        handles = {i for i, t in enumerate(graph.inputs) if graph.tensors[t].dtype == "resource"}
        return {i: use for i, use in (carried | found).items() if kept.get(i) == i or i in handles}

    def _of_inputs(self, callee: int, of_results: Uses, depth: int) -> Uses:
        inner = self.uses(callee, of_results, depth + 1)
        inputs = enumerate(self.model.subgraphs[callee].inputs)
        return {i: inner[tensor] for i, tensor in inputs if tensor in inner}

    def collect(self, index: int, uses: Mapping[int, User]) -> None:
        """Add as weights those of these tensors that the file stores."""
        graph = self.model.subgraphs[index]
        tensors, stripped, inputs = graph.tensors, graph.stripped, set(graph.inputs)
        found = [(use, i) for i, use in uses.items() if tensors[i].constant or i in stripped]
        for use, i in sorted(found):
            if i not in inputs:
                self._add(graph, i, use, (index, i))

    def _add(self, graph: Subgraph, i: int, use: User, otherwise: Hashable) -> None:
        tensor = graph.tensors[i]
        key = tensor.constant.location if tensor.constant else ("stripped", otherwise)
        if tensor.is_variable or key in self.weights:
            return
        # Unquantized integers in arithmetic work out shapes, indices and loop counts.
        is_quantized = tensor.quantization and "int" in tensor.dtype
        if use.takes_integers or is_quantized or tensor.dtype not in _INDEX_TYPES:
            count = self._packed(tensor, use) if self._has_packed_weights else None
            elements = abs(prod(tensor.shape) if count is None else count)
            self.weights[key] = Weight(elements, stored_bytes(graph, tensor), tensor.dtype, use)

    def _packed(self, tensor: Tensor, user: User) -> int | None:
        """The parameters in a tensor, if its user does not take one for each element."""
        graph = self.model.subgraphs[user.subgraph]
        op = graph.ops[user.operator]
        position = next((at for at, i in enumerate(op.inputs) if graph.tensors[i] is tensor), -1)
        packed = self.rules[op.type].packed_weights
        return packed(op.options, position, tensor) if packed else None

    def _add_encoded(self, graph: Subgraph, op: Op, user: User) -> None:
        """Vela's weights are entropy coded, so their bytes are known and their number is not."""
        if (weights := graph.input_of(op, WEIGHTS)) and (stored := weights.constant):
            self.weights.setdefault(stored.location, Weight(0, stored.size, "encoded", user))

    def _add_decoded(self, graph: Subgraph, op: Op, use: User) -> None:
        """Each output is unpacked from two inputs: its encoded data, and the tables for that."""
        for i, output in enumerate(op.outputs):
            pair = [graph.tensors[t].constant for t in op.inputs[2 * i : 2 * i + 2] if t != ABSENT]
            if stored := [constant for constant in pair if constant]:
                tensor, size = graph.tensors[output], sum(constant.size for constant in stored)
                weight = Weight(abs(prod(tensor.shape)), size, tensor.dtype, use)
                self.weights.setdefault(stored[0].location, weight)


def stored_bytes(graph: Subgraph, tensor: Tensor) -> int:
    """A tensor's bytes in the file, with its blockwise scales and zero points."""
    if not tensor.constant:
        return 0
    size = tensor.constant.size
    for i in tensor.constant.scales:
        if scales := graph.tensors[i].constant:
            size += scales.size
    return size


def _later_use(op: Op, uses: Uses) -> User | None:
    if len(op.outputs) == 1:
        return uses.get(op.outputs[0])
    return min([uses[tensor] for tensor in op.outputs if tensor in uses], default=None)


class HandedOn:
    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._model = model
        self._rules = rules
        self._known: dict[int, Sources] = {}

    def by(self, index: int, depth: int = 0) -> Sources:
        """The inputs that a subgraph returns unchanged, also through reshapes and calls."""
        if index not in self._known:
            bounds.enforce("call depth", depth, bounds.CALL_DEPTH)
            self._known[index] = {}  # in case it calls itself
            graph = self._model.subgraphs[index]
            sources = {tensor: i for i, tensor in enumerate(graph.inputs)}
            for op in graph.ops:
                sources |= {b: sources[a] for a, b in self._pairs(op, depth) if a in sources}
            results = enumerate(graph.outputs)
            self._known[index] = {i: sources[tensor] for i, tensor in results if tensor in sources}
        return self._known[index]

    def _pairs(self, op: Op, depth: int) -> list[tuple[int, int]]:
        """Each input that an operator hands on, with the output that it becomes."""
        rule = self._rules[op.type]
        if rule.relays and len(data := data_inputs(op, rule)) == len(op.outputs) == 1:
            return [(data[0], op.outputs[0])]
        callees = callees_of(
            self._model, self._rules, op, FLOWS_OF_AN_INFERENCE - {Flow.PER_ELEMENT}
        )
        if not (rule.calls and callees):
            return []
        if rule.calls.flow is Flow.LOOP:
            agreed = {(i, j) for i, j in self.by(callees[-1], depth + 1).items() if i == j}
        else:
            agreed = set.intersection(*(set(self.by(each, depth + 1).items()) for each in callees))
        inputs, outputs = arguments_of(op, rule.calls.flow), op.outputs
        return [(inputs[j], outputs[i]) for i, j in agreed if j < len(inputs) and i < len(outputs)]
