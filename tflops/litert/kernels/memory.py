"""What a kernel is given, and the kinds of memory that it can hold."""

from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.base.graph import Options, is_known
from tflops.count.walk.trace import Inputs, Operands
from tflops.litert.sizes import NO_BYTES, ByteRange, total
from tflops.ops.operand import Operand


class KernelMemory(NamedTuple):
    weights: ByteRange = NO_BYTES  # packed or transposed copies, which are kept
    indirection: ByteRange = NO_BYTES  # tables of pointers, which are kept
    temporaries: tuple[ByteRange, ...] = ()  # in the arena or the workspace, while it runs
    own_scratch: ByteRange = NO_BYTES  # allocated apart from the arena, and kept
    packed_factors: tuple[ByteRange, ...] = ()  # in one buffer that all builtin kernels share

    @property
    def most_bytes(self) -> int:
        sizes = self.weights, self.indirection, *self.temporaries, self.own_scratch
        return total([*sizes, *self.packed_factors]).high


NO_MEMORY = KernelMemory()


class KernelCall(NamedTuple):
    """An operator at the shapes that it runs at. Its methods raise `Unknown` for odd operands."""

    type: str
    options: Options
    inputs: Inputs
    outputs: Operands

    def input(self, position: int, rank: int | None = None) -> Operand:
        operand = self.inputs[position] if position < len(self.inputs) else None
        return self._checked(operand, rank)

    def output(self, rank: int | None = None) -> Operand:
        return self._checked(self.outputs[0] if self.outputs else None, rank)

    def has_input(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def _checked(self, operand: Operand | None, rank: int | None) -> Operand:
        if operand is None:
            raise Unknown(f"a {self.type} lacks an operand")
        if not is_known(operand.shape):
            raise Unknown("the size of a tensor is not known")
        if rank is not None and len(operand.shape) != rank:
            found = len(operand.shape)
            raise Unknown(f"a {self.type} has an operand of rank {found}, and needs rank {rank}")
        return operand
