"""A program written a second way, as one subgraph.

Loops are unrolled, calls are inlined, variables that are only read become constants, and float16
weights become float32. It works on the schema's tables, and shares no code with tflops.
"""

from copy import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.builder import Model

MOST_OPERATORS = 700
STATE = ("table", "number")  # the variables that an inference writes
REWRITTEN = {"IF": "branch", "WHILE": "loop"} | {
    name: name.lower()
    for name in (
        "STABLEHLO_COMPOSITE",
        "CALL_ONCE",
        "VAR_HANDLE",
        "ASSIGN_VARIABLE",
        "READ_VARIABLE",
    )
}


class TooLong(Exception):
    pass


class Unrolled:
    def __init__(self, model, decisions):
        """`decisions` are those of one inference, in order."""
        self.source, self.decisions = model.table, iter(decisions)
        self.names = {code: name for name, code in model.codes.items()}
        self.model, self.buffers, self.values = Model(), {}, {}
        self.possible, self.run = set(), set()  # subgraphs, each by the calls that lead to it
        self.dequantized, self.expanded = {}, set()
        self.g, main = self.model.graph(), self.source.subgraphs[0]
        self.g.table.inputs = [self.copied(main.tensors[i]) for i in main.inputs]
        self.g.returns(*self.inline(0, self.g.table.inputs, path=()))

    def build(self):
        return self.model.build()

    @property
    def is_whole(self):
        """Every branch and every body ran."""
        return self.possible <= self.run

    def copied(self, tensor, data=None):
        """A constant keeps one buffer, however often it is copied."""
        new = copy(tensor)
        if tensor.buffer:
            if tensor.buffer not in self.buffers:
                stored = self.source.buffers[tensor.buffer].data.tobytes()
                self.buffers[tensor.buffer] = self.model.buffer(data or stored)
            new.buffer = self.buffers[tensor.buffer]
        self.g.table.tensors.append(new)
        return len(self.g.table.tensors) - 1

    def inline(self, index, arguments, path):
        graph = self.source.subgraphs[index]
        self.run.add((*path, index))
        tensors = dict(zip(graph.inputs, arguments, strict=True)) | {-1: -1}
        for position, op in enumerate(graph.operators):
            name, here = self.names[op.opcodeIndex], (*path, index, position)
            if name == "DEQUANTIZE":
                tensors[op.outputs[0]] = self.widened(graph.tensors[op.inputs[0]])
                self.dequantized[self.g, tensors[op.outputs[0]]] = index, position
                continue
            for i in op.inputs:
                if i not in tensors:
                    tensors[i] = self.copied(graph.tensors[i])
            inputs = [tensors[i] for i in op.inputs]
            self.note_reads(inputs)
            outputs = [graph.tensors[i] for i in op.outputs]
            results = getattr(self, REWRITTEN.get(name, "operator"))(op, inputs, outputs, here)
            tensors.update(zip(op.outputs, results, strict=True))
        results = [
            tensors[i] if i in tensors else self.copied(graph.tensors[i]) for i in graph.outputs
        ]
        self.note_reads(results)
        return results

    def note_reads(self, tensors):
        if not self.g.index:
            self.expanded |= {self.dequantized.get((self.g, i)) for i in tensors} - {None}

    def widened(self, tensor):
        halves = self.source.buffers[tensor.buffer].data.view(np.float16)
        i = self.copied(tensor, halves.astype(np.float32).tobytes())
        self.g.table.tensors[i].type = schema.TensorType.FLOAT32
        return i

    def operator(self, op, inputs, outputs, _):
        if len(self.g.table.operators) > MOST_OPERATORS:
            raise TooLong
        new = copy(op)
        new.opcodeIndex = self.model.code(self.names[op.opcodeIndex])
        new.inputs, new.outputs = inputs, list(map(self.copied, outputs))
        self.g.table.operators.append(new)
        return new.outputs

    # The operators that do not stay as they are. A handle is its variable's name.

    def stablehlo_composite(self, op, inputs, _, path):
        return self.inline(op.builtinOptions2.decompositionSubgraphIndex, inputs, path)

    def branch(self, op, inputs, _, path):
        branches = op.builtinOptions.elseSubgraphIndex, op.builtinOptions.thenSubgraphIndex
        self.possible |= {(*path, each) for each in branches}
        return self.inline(branches[next(self.decisions)], inputs[1:], path)

    def loop(self, op, state, _, path):
        self.possible.add((*path, op.builtinOptions.bodySubgraphIndex))
        while self.inline(op.builtinOptions.condSubgraphIndex, state, path) and next(
            self.decisions
        ):
            state = self.inline(op.builtinOptions.bodySubgraphIndex, state, path)
        return state

    def call_once(self, op, *_):
        main, self.g = self.g, self.model.graph()
        self.g.returns(*self.inline(op.builtinOptions.initSubgraphIndex, [], path=()))
        main.connect("CALL_ONCE", [], [], initSubgraphIndex=self.g.index)
        self.g = main
        return []

    def var_handle(self, op, *_):
        return [op.builtinOptions.sharedName]

    def handle(self, name):
        return self.g.op("VAR_HANDLE", [], (), "resource", sharedName=name, container="")

    def assign_variable(self, op, inputs, *rest):
        name, value = inputs
        if name in STATE:
            return self.operator(op, [self.handle(name), value], *rest)
        self.values[name] = self.g.table.tensors[value]
        return []

    def read_variable(self, op, inputs, outputs, path):
        if inputs[0] in STATE:
            return self.operator(op, [self.handle(inputs[0])], outputs, path)
        self.g.table.tensors.append(self.values[inputs[0]])
        whole, shape = len(self.g.table.tensors) - 1, outputs[0].shape
        return [self.g.op("SLICE", [whole, self.g.constant([0, 0]), self.g.constant(shape)], shape)]
