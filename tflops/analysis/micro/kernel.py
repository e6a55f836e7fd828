"""The vocabulary of the kernel table."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from tflops.cost import Unknown
from tflops.graph import ABSENT, Op, Tensor, byte_size
from tflops.targets import Build

_LETTERS = {"f": "float32", "b": "int8", "s": "int16", "i": "int32", "l": "int64", "o": "bool"}
_LETTERS |= {"u": "uint8", "w": "uint32", "q": "uint64", "h": "float16"}
# A narrow element takes a whole byte, and a resource's handle four.
_HELD_AS = {"int4": "int8", "uint4": "int8", "int2": "int8", "resource": "int32"}
ANY = "fbsilouwh"


class Refused(Exception):
    """The kernel does not take these operands, or what it asks for cannot be told."""


class KernelCall(NamedTuple):
    """An operator as its kernel sees it, which is by the stored shapes."""

    tensors: Sequence[Tensor]
    op: Op
    build: Build
    pointer_bytes: int = 4

    def has(self, i: int) -> bool:
        return i < len(self.op.inputs) and self.op.inputs[i] != ABSENT

    def input(self, i: int, rank: int | None = None) -> Tensor:
        if not self.has(i):
            raise Refused(f"input {i} is missing")
        tensor = self.tensors[self.op.inputs[i]]
        return tensor if rank is None else of_rank(tensor, rank)

    def output(self, rank: int | None = None) -> Tensor:
        if not self.op.outputs:
            raise Refused("it has no output")
        tensor = self.tensors[self.op.outputs[0]]
        return tensor if rank is None else of_rank(tensor, rank)

    @property
    def all(self) -> list[Tensor]:
        return [self.tensors[i] for i in self.op.inputs + self.op.outputs if i != ABSENT]

    @property
    def has_cmsis_nn(self) -> bool:
        return self.build is not Build.REFERENCE

    def number(self, option: str, default: int = 0) -> int:
        return self.op.options.number(option, default)


def of_rank(tensor: Tensor, rank: int) -> Tensor:
    if len(tensor.shape) != rank:
        raise Refused(f"a tensor must have rank {rank}")
    return tensor


class Needs(NamedTuple):
    """What a kernel allocates in Prepare, in bytes and in order."""

    blocks: Sequence[int] = ()  # these stay, in the tail
    scratch: Sequence[int] = ()  # these are planned with the tensors, in the head


class Kernel(NamedTuple):
    """All that tflops knows about one of TFLite Micro's kernels."""

    types: str = ""  # letters for the data operand's types that run; empty if it has none
    options: tuple[int, int] = (0, 1)  # the bytes and the alignment of its parsed options
    init: int | tuple[int, int] = 0  # its state: with reference kernels, and with CMSIS-NN
    prepare: Callable[[KernelCall], Needs] | None = None
    accepts: Callable[[KernelCall], None] | None = None  # raises `Refused`
    data: int | None = None  # the position of the data operand, if not that of the activation
    constants: tuple[int, ...] = ()  # inputs that must be constant
    recomputes: bool = False  # it works out its output's shape, and keeps that
    more_init: Callable[[KernelCall], list[int]] | None = None
    # The arena that it holds while it prepares, given the tail before and after its blocks.
    preparing: Callable[[KernelCall, int, int], int] | None = None


@cache
def types_in(letters: str) -> frozenset[str]:
    return frozenset(_LETTERS[letter] for letter in letters)


def require_type(tensor: Tensor, letters: str, role: str) -> None:
    if tensor.dtype not in types_in(letters):
        raise Refused(f"{tensor.dtype} {role}")


def is_quantized(tensor: Tensor) -> bool:
    return tensor.dtype in ("int8", "int16")


def scale_count(tensor: Tensor) -> int:
    return tensor.quantization.scales if tensor.quantization else 0


def count_of(tensor: Tensor) -> int:
    return prod(tensor.shape)


def bytes_of(tensor: Tensor) -> int:
    size = byte_size(tensor.shape, _HELD_AS.get(tensor.dtype, tensor.dtype))
    if size is None:
        raise Unknown(f"tensor {tensor.name[:80]!r} has no fixed size")
    return size


def described(*tensors: Tensor) -> int:
    """The bytes of the structs that describe these tensors to a kernel or to the application."""
    scaled = [
        scale_count(t) for t in tensors if t.quantization and t.quantization.zero_point is not None
    ]
    return 32 * len(tensors) + sum(16 + 4 * scales for scales in scaled)


def rounded_up(size: int, alignment: int = 16) -> int:
    return -(-size // alignment) * alignment
