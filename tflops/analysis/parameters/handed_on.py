"""Which results of a subgraph are only its inputs again, as a loop's weights are."""

from tflops import bounds
from tflops.analysis.walk.calls import IN_EACH_INFERENCE, arguments_of, callees_of
from tflops.graph import Model, Op
from tflops.ops import RuleTable
from tflops.ops.rule import Flow, data_inputs

Sources = dict[int, int]  # the position of an input, by that of a result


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
        callees = callees_of(self._model, self._rules, op, IN_EACH_INFERENCE - {Flow.PER_ELEMENT})
        if not (rule.calls and callees):
            return []
        if rule.calls.flow is Flow.LOOP:
            agreed = {(i, j) for i, j in self.by(callees[-1], depth + 1).items() if i == j}
        else:
            agreed = set.intersection(*(set(self.by(each, depth + 1).items()) for each in callees))
        inputs, outputs = arguments_of(op, rule.calls.flow), op.outputs
        return [(inputs[j], outputs[i]) for i, j in agreed if j < len(inputs) and i < len(outputs)]
