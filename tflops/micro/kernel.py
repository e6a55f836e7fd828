"""The vocabulary of the kernel table."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple, cast

from tflops.base.errors import Unknown
from tflops.base.graph import ABSENT, Op, Tensor, byte_size
from tflops.base.targets import Build, Library

Types = frozenset[str]
F32, F16, BOOL = (frozenset([name]) for name in ("float32", "float16", "bool"))
I8, I16, I32, I64 = (frozenset([f"int{bits}"]) for bits in (8, 16, 32, 64))
U8, U32, U64 = (frozenset([f"uint{bits}"]) for bits in (8, 32, 64))
ANY = F32 | F16 | BOOL | I8 | I16 | I32 | I64 | U8 | U32

# A narrow element takes a whole byte, and a resource's handle four.
_HELD_AS = {"int4": "int8", "uint4": "int8", "int2": "int8", "resource": "int32"}
_CMSIS_NN, _WITH_ESP_NN = Library.CMSIS_NN, (Library.ESP_NN, Library.ESPHOME)
_TFLITE_TENSOR, _TFLITE_TENSOR_WITH_WIDE_ENUMS = 32, 40
_AFFINE_QUANTIZATION = 16  # with the length of its list of zero points


class Refused(Exception):
    """The kernel does not take these operands, or goes wrong on them."""


class KernelCall(NamedTuple):
    """An operator as its kernel sees it, which is by the stored shapes."""

    tensors: Sequence[Tensor]
    op: Op
    build: Build

    def has(self, i: int) -> bool:
        return self.op.input(i) is not None

    def input(self, i: int, rank: int | None = None) -> Tensor:
        tensors, op, _ = self
        if i >= len(op.inputs) or (at := op.inputs[i]) == ABSENT:
            raise Refused(f"input {i} is missing")
        tensor = tensors[at]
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
        return self.build.library is _CMSIS_NN

    @property
    def has_esp_nn(self) -> bool:
        return self.build.library in _WITH_ESP_NN

    def values(self, i: int) -> tuple[int, ...] | None:
        """An input's values, if it is a small constant."""
        constant = self.input(i).constant
        return cast("tuple[int, ...] | None", constant and constant.value)

    def described(self, *tensors: Tensor) -> int:
        return described(self.build, tensors)

    def number(self, option: str, default: int = 0) -> int:
        return self.op.options.number(option, default)


def of_rank(tensor: Tensor, rank: int) -> Tensor:
    if len(tensor.shape) != rank:
        raise Refused(f"a tensor must have rank {rank}")
    return tensor


def refuse_unless(condition: object, why: str) -> None:
    if not condition:
        raise Refused(why)


class Needs(NamedTuple):
    """What a kernel allocates in Prepare, in bytes and in order."""

    blocks: Sequence[int] = ()  # these stay, in the tail
    scratch: Sequence[int] = ()  # these are planned with the tensors, in the head
    channels: int = 0  # before its blocks, it keeps a multiplier and a shift for each of these


class Struct(NamedTuple):
    """The C structure into which an operator's options are parsed."""

    size: int
    align: int
    with_wide_enums: int | None = None  # its size then, if it holds an enum

    def on(self, build: Build) -> "Struct":
        is_wide = build.has_wide_enums and self.with_wide_enums
        return Struct(self.with_wide_enums or 0, align=4) if is_wide else self


class ByLibrary(NamedTuple):
    """A size that differs between libraries. One that is left out uses the reference kernel."""

    reference: int
    cmsis_nn: int | None = None
    esp_nn: int | None = None
    esphome: int | None = None

    def on(self, build: Build) -> int:
        return getattr(self, build.library.name.lower()) or self.reference


Check = Callable[[KernelCall], None]  # raises `Refused`


class Kernel(NamedTuple):
    """All that tflops knows about one of TFLite Micro's kernels."""

    types: Types = frozenset()  # those of the data operand that run; empty if it has none
    checks: tuple[Check, ...] = ()  # what else it asks for, as it prepares or as it runs
    options: Struct = Struct(size=0, align=1)
    state: int | ByLibrary = 0  # what Init allocates
    tables: Callable[[KernelCall], list[int]] | None = None  # and what it allocates after that
    prepare: Callable[[KernelCall], Needs] | None = None
    data: int = 0  # the position of the data operand
    keeps_type: bool = True  # its outputs have the data operand's type
    constants: tuple[int, ...] = ()  # inputs that must be constant
    recomputes: bool = False  # it works out its output's shape, and keeps that
    # The arena that it holds while it prepares, given the tail before and after its blocks.
    preparing: Callable[[KernelCall, int, int], int] | None = None


def require_type(tensor: Tensor, types: Types, role: str) -> None:
    if tensor.dtype not in types:
        raise Refused(f"{tensor.dtype} {role}")


def is_inline(tensor: Tensor) -> bool:
    return tensor.constant is not None and tensor.constant.inline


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


def described(build: Build, tensors: Sequence[Tensor]) -> int:
    """The bytes of the structs that describe these tensors to a kernel or to the application."""
    own = _TFLITE_TENSOR_WITH_WIDE_ENUMS if build.has_wide_enums else _TFLITE_TENSOR
    scaled = [
        t.quantization.scales for t in tensors if t.quantization and t.quantization.zero_points
    ]
    return own * len(tensors) + sum(_AFFINE_QUANTIZATION + 4 * scales for scales in scaled)


def dimensions(tensor: Tensor) -> int:
    """The bytes of a copy of its shape."""
    return 4 + 4 * len(tensor.shape)
