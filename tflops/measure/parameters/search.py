"""Find the stored weights, by going backwards from the operators that compute.

     a = DEQUANTIZE(w)     b = RESHAPE(a, shape)     y = FULLY_CONNECTED(x, b)

FULLY_CONNECTED computes with `b`. RESHAPE and DEQUANTIZE only pass their data on, so that use goes
back to `a` and then to `w`, which is stored and so is a weight. `shape` is not data, and gets no
use. Uses also go back through the inputs and outputs of called subgraphs.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from math import prod

from tflops.base import bounds
from tflops.base.cost import Kind
from tflops.base.graph import ABSENT, Model, Op, Subgraph, Tensor
from tflops.count.walk.call_graph import FLOWS_OF_AN_INFERENCE, arguments_of, callees_of
from tflops.measure.parameters.records import User, Weight
from tflops.ops import RuleTable
from tflops.ops.rule import Calls, Flow, data_inputs
from tflops.reading.ethos_u import WEIGHTS

Uses = dict[int, User]  # the first use in arithmetic, by tensor or by position

_INDEX_TYPES = ("int32", "int64", "bool", "string", "resource", "variant")
_MAX_SEARCHES = 16  # of one subgraph; after that, all its results count as used
Sources = dict[int, int]  # for the position of an output, the position of the input that it is


class BackwardSearch:
    """The search from one entry subgraph. It collects its findings in its attributes."""

    def __init__(self, model: Model, rules: RuleTable, entry: int) -> None:
        self.model = model
        self.rules = rules
        self._entry = entry
        self._pass_through = _PassThrough(model, rules)
        self._has_packed_weights = any(rules[name].packed_weights for name in model.op_types)
        # The uses found in each subgraph, by the set of its outputs that a caller uses.
        self.searched = defaultdict[int, dict[frozenset[int], Uses]](dict)
        self.initializers: set[int] = set()
        self.weights: dict[Hashable, Weight] = {}
        self.callers: dict[int, User] = {}
        self.kinds: set[Kind] = set()
        self.has_hidden_weights = False

    def search_subgraph(self, index: int, output_uses: Uses, depth: int) -> Uses:
        """Add a subgraph's weights, and return the first use of each of its tensors.

        `output_uses` has the caller's use of each of the subgraph's outputs, by position.
        """
        graph = self.model.subgraphs[index]
        searched = self.searched[index]
        if len(searched) >= _MAX_SEARCHES and output_uses:
            output_uses = dict.fromkeys(range(len(graph.outputs)), min(output_uses.values()))
        if (key := frozenset(output_uses)) in searched:
            return searched[key]
        bounds.enforce("call depth", depth, bounds.CALL_DEPTH)
        results = enumerate(graph.outputs)
        uses = searched[key] = {tensor: output_uses[i] for i, tensor in results if i in output_uses}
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
                self.has_hidden_weights = True
            if rule.calls:
                self._through_call(User(index, i), op, rule.calls, uses, depth)
            use = (
                _first_use_of_outputs(op, uses)
                if rule.passes_through
                else User(index, i, rule.roles is not None)
            )
            if op.type == "READ_VARIABLE" and (use := _first_use_of_outputs(op, uses)):
                uses |= dict.fromkeys(op.inputs[:1], use)  # the handle stands for its variable
            elif use and op.type == "TFLM_DECODE":
                self._add_decoded(graph, op, use)
            elif use:
                for tensor in data_inputs(op, rule):
                    is_table = op.type in lookups and graph.tensors[tensor].constant
                    uses[tensor] = User(index, i, takes_integers=True) if is_table else use
        uses.pop(ABSENT, None)
        self.add_weights(index, uses)
        return uses

    def _through_call(self, caller: User, op: Op, calls: Calls, uses: Uses, depth: int) -> None:
        """Search the subgraphs that an operator calls, and add the uses of its inputs to `uses`."""
        callees = list(dict.fromkeys(calls.subgraphs(op.options)))
        if not callees or not all(0 <= each < len(self.model.subgraphs) for each in callees):
            return  # in a branch that never runs, or the walk would have refused it
        if calls.flow is Flow.ONCE:
            self.initializers.update(callees)
            return
        for callee in callees:
            if callee != self._entry:
                self.callers.setdefault(callee, caller)
        output_uses = {i: uses[tensor] for i, tensor in enumerate(op.outputs) if tensor in uses}
        if calls.flow is Flow.LOOP:
            input_uses = self._through_loop(callees[0], callees[-1], output_uses, depth)
        else:
            input_uses = {}
            for callee in callees:
                input_uses |= self._input_uses(callee, output_uses, depth)
        arguments = enumerate(arguments_of(op, calls.flow))
        uses |= {tensor: input_uses[i] for i, tensor in arguments if i in input_uses}

    def _through_loop(self, condition: int, body: int, output_uses: Uses, depth: int) -> Uses:
        """Return the uses of a loop's inputs, in any iteration or after the loop."""
        carried = output_uses | self._input_uses(condition, {}, depth)
        while True:  # an iteration's outputs are used if the next iteration uses its inputs
            found = self._input_uses(body, carried, depth)
            has_new = not found.keys() <= carried.keys()
            carried |= found
            if not has_new:
                break
        # What a loop changes is its state and no parameter, even if it starts as a constant.
        graph = self.model.subgraphs[body]
        sources = self._pass_through.sources_of(body)
        handles = {i for i, t in enumerate(graph.inputs) if graph.tensors[t].dtype == "resource"}
        return {i: use for i, use in carried.items() if sources.get(i) == i or i in handles}

    def _input_uses(self, callee: int, output_uses: Uses, depth: int) -> Uses:
        """Search a callee, and return the uses of its inputs by position."""
        inner = self.search_subgraph(callee, output_uses, depth + 1)
        inputs = enumerate(self.model.subgraphs[callee].inputs)
        return {i: inner[tensor] for i, tensor in inputs if tensor in inner}

    def add_weights(self, index: int, uses: Mapping[int, User]) -> None:
        """Add as weights those of these used tensors that the file stores."""
        graph = self.model.subgraphs[index]
        tensors = graph.tensors
        stripped = graph.stripped
        inputs = set(graph.inputs)
        found = [(use, i) for i, use in uses.items() if tensors[i].constant or i in stripped]
        for use, i in sorted(found):
            if i not in inputs:
                self._add_weight(graph, i, use, (index, i))

    def _add_weight(self, graph: Subgraph, i: int, use: User, fallback_key: Hashable) -> None:
        tensor = graph.tensors[i]
        key = tensor.constant.location if tensor.constant else ("stripped", fallback_key)
        if tensor.is_variable or key in self.weights:
            return
        # Unquantized integers in arithmetic work out shapes, indices and loop counts.
        is_quantized = tensor.quantization and "int" in tensor.dtype
        if use.takes_integers or is_quantized or tensor.dtype not in _INDEX_TYPES:
            count = self._packed_count(tensor, use) if self._has_packed_weights else None
            elements = abs(prod(tensor.shape) if count is None else count)
            self.weights[key] = Weight(elements, stored_bytes(graph, tensor), tensor.dtype, use)

    def _packed_count(self, tensor: Tensor, user: User) -> int | None:
        """Return the parameters in a tensor if its user packs them, as binary layers do."""
        graph = self.model.subgraphs[user.subgraph]
        op = graph.ops[user.operator]
        position = next((at for at, i in enumerate(op.inputs) if graph.tensors[i] is tensor), -1)
        packed = self.rules[op.type].packed_weights
        return packed(op.options, position, tensor) if packed else None

    def _add_encoded(self, graph: Subgraph, op: Op, user: User) -> None:
        """Add Vela's weights. They are compressed, so only their bytes are known."""
        if (weights := graph.input_of(op, WEIGHTS)) and (stored := weights.constant):
            self.weights.setdefault(stored.location, Weight(0, stored.size, "encoded", user))

    def _add_decoded(self, graph: Subgraph, op: Op, use: User) -> None:
        """Add the weights that TFLM_DECODE unpacks. Each output has two inputs: data and tables."""
        for i, output in enumerate(op.outputs):
            pair = [graph.tensors[t].constant for t in op.inputs[2 * i : 2 * i + 2] if t != ABSENT]
            if stored := [constant for constant in pair if constant]:
                tensor = graph.tensors[output]
                size = sum(constant.size for constant in stored)
                weight = Weight(abs(prod(tensor.shape)), size, tensor.dtype, use)
                self.weights.setdefault(stored[0].location, weight)


def stored_bytes(graph: Subgraph, tensor: Tensor) -> int:
    """Return a tensor's bytes in the file, with its blockwise scales and zero points."""
    if not tensor.constant:
        return 0
    size = tensor.constant.size
    for i in tensor.constant.scales:
        if scales := graph.tensors[i].constant:
            size += scales.size
    return size


def _first_use_of_outputs(op: Op, uses: Uses) -> User | None:
    if len(op.outputs) == 1:
        return uses.get(op.outputs[0])
    return min([uses[tensor] for tensor in op.outputs if tensor in uses], default=None)


class _PassThrough:
    """Finds the inputs that a subgraph only passes on, also through reshapes and calls."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._model = model
        self._rules = rules
        self._known: dict[int, Sources] = {}

    def sources_of(self, index: int, depth: int = 0) -> Sources:
        """Return, for each output that is only a passed-on input, that input's position."""
        if index not in self._known:
            bounds.enforce("call depth", depth, bounds.CALL_DEPTH)
            self._known[index] = {}  # in case it calls itself
            graph = self._model.subgraphs[index]
            sources = {tensor: i for i, tensor in enumerate(graph.inputs)}
            for op in graph.ops:
                sources |= {
                    output: sources[given]
                    for given, output in self._passed_by(op, depth)
                    if given in sources
                }
            results = enumerate(graph.outputs)
            self._known[index] = {i: sources[tensor] for i, tensor in results if tensor in sources}
        return self._known[index]

    def _passed_by(self, op: Op, depth: int) -> list[tuple[int, int]]:
        """Return each input tensor that an operator passes on, with the output that it becomes."""
        rule = self._rules[op.type]
        if rule.passes_through and len(data := data_inputs(op, rule)) == len(op.outputs) == 1:
            return [(data[0], op.outputs[0])]
        callees = callees_of(
            self._model, self._rules, op, FLOWS_OF_AN_INFERENCE - {Flow.PER_ELEMENT}
        )
        if not (rule.calls and callees):
            return []
        if rule.calls.flow is Flow.LOOP:
            agreed = {(i, j) for i, j in self.sources_of(callees[-1], depth + 1).items() if i == j}
        else:
            agreed = set.intersection(
                *(set(self.sources_of(each, depth + 1).items()) for each in callees)
            )
        inputs = arguments_of(op, rule.calls.flow)
        outputs = op.outputs
        return [(inputs[j], outputs[i]) for i, j in agreed if j < len(inputs) and i < len(outputs)]
