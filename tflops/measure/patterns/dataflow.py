"""Look up the producer and the readers of each tensor, for the code that matches patterns."""

from collections import defaultdict
from collections.abc import Container
from math import prod

from tflops.base.graph import ABSENT, Op, Shape
from tflops.count.walk.trace import Run


class Dataflow:
    """The connections between the operators of one run, which are named by their positions.

    Operators of the `transparent` types are looked through. If RESHAPE is one of them, a reader of
    a reshape's output counts as a reader of its input.
    """

    def __init__(self, run: Run, transparent: Container[str] = ()) -> None:
        self.run = run
        self.ops = run.graph.ops
        self.producer: dict[int, int] = {}
        self.readers = defaultdict[int, list[int]](list)
        self._sources: dict[int, int] = {}
        for i, op in enumerate(self.ops):
            self.producer.update(dict.fromkeys(op.outputs, i))
            if op.type in transparent and op.inputs and len(op.outputs) == 1:
                self._sources[op.outputs[0]] = self.source(op.inputs[0])
            else:
                for tensor in self.inputs(op):
                    self.readers[tensor].append(i)
        self._graph_outputs = set(map(self.source, run.graph.outputs))

    def source(self, tensor: int) -> int:
        """Return the tensor that this one comes from through transparent operators, or itself."""
        return self._sources.get(tensor, tensor)

    def inputs(self, op: Op) -> list[int]:
        """Return the source of each input that an operator has."""
        return [self.source(tensor) for tensor in op.inputs if tensor != ABSENT]

    def is_constant(self, tensor: int) -> bool:
        return self.run.operands[tensor].constant

    def shape(self, tensor: int) -> Shape:
        return self.run.operands[tensor].shape

    def size(self, tensor: int) -> int:
        return prod(self.shape(tensor))

    def sole_reader(self, tensor: int) -> int | None:
        """Return the only operator that reads a tensor, if nothing else needs the tensor."""
        readers = self.readers.get(tensor, ())
        return readers[0] if len(readers) == 1 and tensor not in self._graph_outputs else None

    def constant_operand(self, i: int | None, *types: str) -> int | None:
        """Return the constant that operator `i` applies to an activation, as in `x * c`.

        Return None if the operator is not of one of these types, or has another form, such as `c /
        x`.
        """
        if i is None or (op := self.ops[i]).type not in types or len(op.outputs) != 1:
            return None
        constants = [t for t in op.inputs if t != ABSENT and self.is_constant(t)]
        if len(op.inputs) != 2 or len(constants) != 1 or ABSENT in op.inputs:
            return None
        return None if op.type == "DIV" and constants[0] == op.inputs[0] else constants[0]
