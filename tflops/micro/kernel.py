"""The records from which the table in `kernels.py` is built, and helpers for its rules.

A `Kernel` describes one kernel of TFLite Micro. Its checks and formulas each take a `KernelCall`,
which is one operator of a model on one build. A check raises `Refused` if the kernel would not run,
and a formula returns the bytes that the kernel allocates.
"""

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

# In the arena, an element of under 8 bits takes a whole byte, and a resource's handle takes four.
_STORED_AS = {"int4": "int8", "uint4": "int8", "int2": "int8", "resource": "int32"}
_CMSIS_NN = Library.CMSIS_NN
_WITH_ESP_NN = (Library.ESP_NN, Library.ESPHOME)
# The bytes of C structs, on a 32-bit core.
_TFLITE_TENSOR = 32
_TFLITE_TENSOR_WITH_WIDE_ENUMS = 40
_AFFINE_QUANTIZATION = 16  # with the length of its list of zero points


class Refused(Exception):
    """The kernel rejects these operands, or would crash or compute a wrong result on them."""


class KernelCall(NamedTuple):
    """One operator on one build. Its tensors have the shapes that the file stores."""

    tensors: Sequence[Tensor]
    op: Op
    build: Build

    def has(self, i: int) -> bool:
        """Whether the optional input at this position is present."""
        return self.op.input(i) is not None

    def input(self, i: int, rank: int | None = None) -> Tensor:
        """Return an input. Raise `Refused` if it is missing, or does not have the given rank."""
        tensors, op, _ = self
        if i >= len(op.inputs) or (at := op.inputs[i]) == ABSENT:
            raise Refused(f"input {i} is missing")
        tensor = tensors[at]
        return tensor if rank is None else with_rank(tensor, rank)

    def output(self, rank: int | None = None) -> Tensor:
        """Return the first output. Raise `Refused` if it is missing, or has another rank."""
        if not self.op.outputs:
            raise Refused("it has no output")
        tensor = self.tensors[self.op.outputs[0]]
        return tensor if rank is None else with_rank(tensor, rank)

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are present, and then the outputs."""
        return [self.tensors[i] for i in self.op.inputs + self.op.outputs if i != ABSENT]

    @property
    def has_cmsis_nn(self) -> bool:
        return self.build.library is _CMSIS_NN

    @property
    def has_esp_nn(self) -> bool:
        return self.build.library in _WITH_ESP_NN

    def values(self, i: int) -> tuple[int, ...] | None:
        """Return an input's values if it is a small constant, and otherwise None."""
        constant = self.input(i).constant
        return cast("tuple[int, ...] | None", constant and constant.value)

    def struct_bytes(self, *tensors: Tensor) -> int:
        return struct_bytes(self.build, tensors)

    def number(self, option: str, default: int = 0) -> int:
        """Return the value of an integer or boolean option."""
        return self.op.options.number(option, default)


def with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Return the tensor, or raise `Refused` if it has another rank."""
    if len(tensor.shape) != rank:
        raise Refused(f"a tensor must have rank {rank}")
    return tensor


def refuse_unless(condition: object, why: str) -> None:
    if not condition:
        raise Refused(why)


class Needs(NamedTuple):
    """What a kernel allocates in Prepare, in bytes and in order."""

    blocks: Sequence[int] = ()  # persistent buffers, which go in the arena's tail
    scratch: Sequence[int] = ()  # temporary buffers, which are planned with the tensors in the head
    channels: int = 0  # how many multipliers, and as many shifts, it allocates before the blocks


class OptionsStruct(NamedTuple):
    """The C structure into which an operator's options are parsed."""

    size: int
    align: int
    with_wide_enums: int | None = None  # its size where enums take four bytes, if it has any

    def for_build(self, build: Build) -> "OptionsStruct":
        if build.has_wide_enums and self.with_wide_enums:
            return OptionsStruct(self.with_wide_enums, align=4)
        return self


class ByLibrary(NamedTuple):
    """A size that depends on the kernel library. One that is left out is the reference's."""

    reference: int
    cmsis_nn: int | None = None
    esp_nn: int | None = None
    esphome: int | None = None

    def for_build(self, build: Build) -> int:
        if build.library is Library.CMSIS_NN:
            return self.cmsis_nn or self.reference
        if build.library is Library.ESP_NN:
            return self.esp_nn or self.reference
        if build.library is Library.ESPHOME:
            return self.esphome or self.reference
        return self.reference


Check = Callable[[KernelCall], None]  # raises `Refused`


class Kernel(NamedTuple):
    """What one of TFLite Micro's kernels accepts, and what it allocates in the arena."""

    types: Types = frozenset()  # the types that its data input may have; empty if it has none
    checks: tuple[Check, ...] = ()  # its other requirements, in Prepare or in Invoke
    options: OptionsStruct = OptionsStruct(size=0, align=1)
    state: int | ByLibrary = 0  # the bytes of the struct that Init allocates
    init_blocks: Callable[[KernelCall], list[int]] | None = None  # what Init allocates after that
    prepare: Callable[[KernelCall], Needs] | None = None  # what Prepare allocates
    data: int = 0  # the position of the data input
    keeps_type: bool = True  # whether its outputs must have the data input's type
    constants: tuple[int, ...] = ()  # the positions of the inputs that must be constant
    recomputes_shape: bool = False  # whether it replaces its output's stored shape with its own
    # The most arena that is in use during its Prepare, which makes temporary tensor structs.
    # The arguments are the call, and the size of the tail before and after that Prepare.
    prepare_peak: Callable[[KernelCall, int, int], int] | None = None


def require_type(tensor: Tensor, types: Types, role: str) -> None:
    if tensor.dtype not in types:
        raise Refused(f"{tensor.dtype} {role}")


def is_inline(tensor: Tensor) -> bool:
    """Whether it is a constant whose data is inside the flatbuffer."""
    return tensor.constant is not None and tensor.constant.inline


def is_quantized(tensor: Tensor) -> bool:
    return tensor.dtype in ("int8", "int16")


def scale_count(tensor: Tensor) -> int:
    return tensor.quantization.scales if tensor.quantization else 0


def element_count(tensor: Tensor) -> int:
    return prod(tensor.shape)


def tensor_bytes(tensor: Tensor) -> int:
    """Return the bytes that a tensor takes in the arena, before alignment."""
    size = byte_size(tensor.shape, _STORED_AS.get(tensor.dtype, tensor.dtype))
    if size is None:
        raise Unknown(f"tensor {tensor.name[:80]!r} has no fixed size")
    return size


def struct_bytes(build: Build, tensors: Sequence[Tensor]) -> int:
    """Return the bytes of these tensors' `TfLiteTensor` structs, with their quantization."""
    each = _TFLITE_TENSOR_WITH_WIDE_ENUMS if build.has_wide_enums else _TFLITE_TENSOR
    total = each * len(tensors)
    for tensor in tensors:
        if tensor.quantization and tensor.quantization.zero_points:
            total += _AFFINE_QUANTIZATION + 4 * tensor.quantization.scales
    return total


def shape_array_bytes(tensor: Tensor) -> int:
    """Return the bytes of a `TfLiteIntArray` that holds a copy of the tensor's shape."""
    return 4 + 4 * len(tensor.shape)
