"""Who makes and who reads each tensor of a run, for the code that looks for patterns."""

from collections import defaultdict
from collections.abc import Container
from math import prod

from tflops.base.graph import ABSENT, Op, Shape
from tflops.count.walk.trace import Run


class Wiring:
    """Operators of the `transparent` types are seen through: their output is their input."""

    def __init__(self, run: Run, transparent: Container[str] = ()) -> None:
        self.run = run
        self.ops = run.graph.ops
        self.maker: dict[int, int] = {}
        self.readers = defaultdict[int, list[int]](list)
        self._roots: dict[int, int] = {}
        for i, op in enumerate(self.ops):
            self.maker.update(dict.fromkeys(op.outputs, i))
            if op.type in transparent and op.inputs and len(op.outputs) == 1:
                self._roots[op.outputs[0]] = self.root(op.inputs[0])
            else:
                for tensor in self.inputs(op):
                    self.readers[tensor].append(i)
        self._results = set(map(self.root, run.graph.outputs))

    def root(self, tensor: int) -> int:
        return self._roots.get(tensor, tensor)

    def inputs(self, op: Op) -> list[int]:
        return [self.root(tensor) for tensor in op.inputs if tensor != ABSENT]

    def is_constant(self, tensor: int) -> bool:
        return self.run.operands[tensor].constant

    def shape(self, tensor: int) -> Shape:
        return self.run.operands[tensor].shape

    def size(self, tensor: int) -> int:
        return prod(self.shape(tensor))

    def sole_reader(self, tensor: int) -> int | None:
        readers = self.readers.get(tensor, ())
        return readers[0] if len(readers) == 1 and tensor not in self._results else None

    def constant_operand(self, i: int | None, *types: str) -> int | None:
        """The constant, if operator `i` is of these types and applies one to an activation."""
        if i is None or (op := self.ops[i]).type not in types or len(op.outputs) != 1:
            return None
        constants = [t for t in op.inputs if t != ABSENT and self.is_constant(t)]
        if len(op.inputs) != 2 or len(constants) != 1 or ABSENT in op.inputs:
            return None
        return None if op.type == "DIV" and constants[0] == op.inputs[0] else constants[0]
