"""A model as plain, immutable values. Only its `ValueReader` refers back to the file."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from math import prod
from types import MappingProxyType
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError, damaged

Shape = tuple[int, ...]
OptionValue = int | float | str | tuple[int, ...]

OPEN = -1  # a dimension whose size is not known
UNRANKED: Shape = (-2,)  # a shape of which not even the rank is known
ABSENT = -1  # the tensor index of an optional operand that is left out

# In the order of the schema's TensorType. None: the size does not follow from the shape.
BITS: dict[str, int | None] = {
    "float32": 32,
    "float16": 16,
    "int32": 32,
    "uint8": 8,
    "int64": 64,
    "string": None,
    "bool": 8,
    "int16": 16,
    "complex64": 64,
    "int8": 8,
    "float64": 64,
    "complex128": 128,
    "uint64": 64,
    "resource": 0,
    "variant": None,
    "uint32": 32,
    "uint16": 16,
    "int4": 4,
    "bfloat16": 16,
    "int2": 2,
    "uint4": 4,
    "float8_e4m3fn": 8,
    "float8_e5m2": 8,
}

# The types whose values can feed a shape or a condition, and the most elements that we keep.
FOLDABLE = {
    **dict.fromkeys(("int32", "int64", "int16", "uint32", "bool"), bounds.FOLDED_VALUES),
    **dict.fromkeys(("int8", "uint8"), bounds.FOLDED_BYTES),
    **dict.fromkeys(("float32", "float16", "float64"), bounds.FOLDED_FLOATS),
}


def is_known(shape: Shape) -> bool:
    return OPEN not in shape and shape != UNRANKED


@lru_cache(maxsize=4096)
def byte_size(shape: Shape, dtype: str) -> int | None:
    bits = BITS.get(dtype)
    if bits == 0:
        return 0
    return (prod(shape) * bits + 7) // 8 if bits and is_known(shape) else None


def busiest(lifetimes: Iterable[tuple[int, int, int]]) -> tuple[int, int]:
    """Return the largest total size that is in use at once, and the first step at which it is.

    A lifetime is a size, with the steps of its first and last use.
    """
    changes = defaultdict[int, int](int)
    for size, first, last in lifetimes:
        changes[first] += size
        changes[last + 1] -= size
    ticks = sorted(changes) or [0]
    in_use = list(accumulate(map(changes.__getitem__, ticks)))
    return (most := max(in_use)), ticks[in_use.index(most)]


class NpuLayer(NamedTuple):
    """One command of an NPU that computes. A layer of the source model may take several."""

    name: str
    output: Shape
    window: tuple[int, int]  # its taps
    depth: int  # how many input channels each output sums over
    bits: int  # of its input


class Program(NamedTuple):
    """The command stream of an operator that was compiled for an NPU."""

    npu: str | None
    layers: tuple[tuple[NpuLayer, int], ...]  # each with the number of times that it runs
    problem: str | None = None  # why it could not be decoded to its end


class Options:
    """An operator's options, under the schema's names in snake case.

    A file can attach any options table to any operator, so each getter names the type it wants.
    """

    __slots__ = ("activation", "program", "values")

    def __init__(
        self, items: Iterable[tuple[str, OptionValue]] = (), program: Program | None = None
    ) -> None:
        self.program = program
        self.values = MappingProxyType(dict(items))
        fused = self.text("fused_activation_function", "NONE")
        self.activation = None if fused == "NONE" else fused

    def number(self, name: str, default: int = 0) -> int:
        value = self.values.get(name)
        return int(value) if isinstance(value, int) else default

    def real(self, name: str) -> float:
        value = self.values.get(name)
        return value if isinstance(value, int | float) else 0.0

    def numbers(self, name: str) -> tuple[int, ...]:
        value = self.values.get(name)
        return value if isinstance(value, tuple) else ()

    def text(self, name: str, default: str = "") -> str:
        value = self.values.get(name)
        return value if isinstance(value, str) else default


NO_OPTIONS = Options()


class Constant(NamedTuple):
    """Where a tensor's stored data is, and how large."""

    location: Hashable  # equal for tensors that share their bytes
    size: int  # in bytes, with a sparse tensor's index arrays
    inline: bool  # inside the flatbuffer proper
    value: tuple[float, ...] | None = None  # only for the small ones that can feed a shape
    scales: tuple[int, ...] = ()  # the tensors with its blockwise scales and zero points
    is_sparse: bool = False
    index_bytes: int = 0  # the part of its size that a sparse tensor's index arrays take
    nonzero: int | None = None  # how many of its elements are not zero, if they were counted


class Quantization(NamedTuple):
    scales: int  # how many it has
    zero_points: int
    scale: float  # the first
    zero_point: int  # the first, or 0
    axis: int  # along which it has several


class Tensor(NamedTuple):
    name: str
    shape: Shape  # as stored: open dimensions read 1
    declared: Shape | None  # with OPEN dimensions; None if the file does not give the rank
    dtype: str
    constant: Constant | None
    is_variable: bool
    quantization: Quantization | None

    def resized(self, shape: Shape) -> "Tensor":
        """Return a copy with this shape. Open sizes stay open, and a constant keeps what fits."""
        declared = self.declared and tuple(
            OPEN if old == OPEN else new for old, new in zip(self.declared, shape, strict=False)
        )
        constant = self.constant
        if constant and constant.value is not None:
            is_enough = len(constant.value) >= prod(shape)
            constant = constant._replace(value=constant.value[: prod(shape)] if is_enough else None)
        if constant and shape != self.shape:
            constant = constant._replace(nonzero=None)
        return self._replace(shape=shape, declared=declared, constant=constant)

    def allows(self, shape: Shape) -> bool:
        """Whether the file provides for this tensor to have this shape."""
        if shape == self.declared or self.dtype in ("variant", "resource"):
            return True
        if self.declared is None:
            return shape in (self.shape, UNRANKED)
        return _fits(shape, self.declared)


@lru_cache(maxsize=4096)
def _fits(shape: Shape, declared: Shape) -> bool:
    if shape == UNRANKED or len(shape) != len(declared):
        return False
    return all(allowed in (OPEN, size) for allowed, size in zip(declared, shape, strict=True))


class Op(NamedTuple):
    type: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Options
    version: int = 1
    # Inputs that it takes in another shape, by position. Only a rescaled graph has any.
    views: tuple[tuple[int, Shape], ...] = ()

    def input(self, position: int) -> int | None:
        """Return the index of an input's tensor, or None if that input is left out."""
        is_given = position < len(self.inputs) and self.inputs[position] != ABSENT
        return self.inputs[position] if is_given else None


class Subgraph(NamedTuple):
    tensors: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stripped: frozenset[int]  # tensors that are read but never filled: weights with no data
    name: str = ""
    damage: str | None = None  # why it could not be read; it is then empty

    def input_of(self, op: Op, position: int) -> Tensor | None:
        return None if (i := op.input(position)) is None else self.tensors[i]


DEFAULT_SIGNATURE = "serving_default"


class Signature(NamedTuple):
    """An entry point. A model that declares none has one, unnamed, on subgraph 0."""

    name: str | None
    subgraph: int
    input_names: tuple[tuple[int, str], ...] = ()  # tensor index, name
    output_names: tuple[tuple[int, str], ...] = ()


class LanguageBundle(NamedTuple):
    """The sizes of the tokenizers that a `.litertlm` file holds beside its language model."""

    sentencepiece_bytes: int
    hugging_face_bytes: int  # compressed


@dataclass(frozen=True)
class ValueReader:
    """Reads a constant's values on request. It takes no part in comparing two models."""

    # Whether the tensor holds at most two different values. None if they cannot be read.
    is_two_valued: Callable[[Tensor], bool | None] = field(compare=False, repr=False)


class Model(NamedTuple):
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...]
    op_types: frozenset[str]  # in all subgraphs, so that a stage can tell when it has no work
    file_bytes: int
    states_ranks: bool  # if not, an empty shape may be a scalar's or an unknown one
    values: ValueReader
    offline_plan: tuple[int, ...] | None = None  # TFLite Micro's arena offset for each tensor
    is_compressed: bool = False  # TFLite Micro unpacks its weights as it runs
    is_linked: bool = False  # into a firmware image, so `file_bytes` is only a lower bound
    op_codes: tuple[tuple[str, int], ...] = ()  # each type and version that the file lists
    bundle: LanguageBundle | None = None  # if it is a section of a `.litertlm` file

    def subgraph(self, index: int) -> Subgraph:
        """Return the subgraph at an index from the file. Raise if it is missing or damaged."""
        if not 0 <= index < len(self.subgraphs):
            raise damaged(f"it refers to subgraph {index}, which does not exist")
        if damage := self.subgraphs[index].damage:
            raise TflopsError(damage)
        return self.subgraphs[index]
