"""Choose the signature to count, and the sizes of its inputs."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError, no_such
from tflops.base.graph import (
    DEFAULT_SIGNATURE,
    OPEN,
    UNRANKED,
    Model,
    Shape,
    Signature,
    Tensor,
    is_known,
)
from tflops.base.units import format_shape
from tflops.ops.operand import Operand
from tflops.results.report import Input
from tflops.results.settings import Settings


class SizedInput(NamedTuple):
    """One input of a signature."""

    name: str
    tensor: Tensor
    declared: Shape  # with open sizes
    shape: Shape  # to count at
    given: bool = False  # the user chose the shape, or its batch size

    @property
    def names(self) -> tuple[str, str]:
        return self.name, self.tensor.name

    @property
    def has_open_batch(self) -> bool:
        return self.declared[:1] == (OPEN,)

    @property
    def is_presumed_batch(self) -> bool:
        """Whether its open leading axis counts as 1 without the user having said so."""
        return self.has_open_batch and not self.given and self.shape[0] != OPEN

    @property
    def operand(self) -> Operand:
        return Operand(self.shape, self.tensor.dtype)

    @property
    def as_reported(self) -> Input:
        return Input(self.name, None if self.shape == UNRANKED else self.shape, self.tensor.dtype)

    @property
    def at_stored_sizes(self) -> Shape:
        """The stored shape, with the user's sizes only on the axes that the file leaves open."""
        if len(self.declared) != len(self.shape) or self.declared == UNRANKED:
            return self.shape
        pairs = zip(self.declared, self.shape, strict=True)
        return tuple([given if stored == OPEN else stored for stored, given in pairs])

    @property
    def resized(self) -> bool:
        return self.given and (self.shape != self.tensor.shape or OPEN in self.declared[1:])


def has_fixed_sizes(inputs: Sequence[SizedInput]) -> bool:
    """Whether all sizes are known. TFLite Micro takes an open leading axis as the stored 1."""
    return all(is_known(each.shape[1:] if each.has_open_batch else each.shape) for each in inputs)


def chosen_signatures(model: Model, name: str | None) -> list[Signature]:
    """The signature with this name, or all signatures if there is no name."""
    if name is None:
        return list(model.signatures)
    if found := [signature for signature in model.signatures if signature.name == name]:
        return found[:1]
    if names := [each.name for each in model.signatures if each.name is not None]:
        raise no_such("signature", name, names)
    raise TflopsError(f"no signature {name!r}; this model names none")


def default_signature(signatures: list[Signature]) -> Signature:
    return min(signatures, key=lambda each: (each.name != DEFAULT_SIGNATURE, each.subgraph != 0))


def declared_inputs(model: Model, signature: Signature) -> list[SizedInput]:
    graph, names = model.subgraph(signature.subgraph), dict(signature.input_names)
    inputs = []
    for i in graph.inputs:
        tensor = graph.tensors[i]
        unstated = UNRANKED if model.states_ranks else ()
        declared = unstated if tensor.declared is None else tensor.declared
        shape = (1, *declared[1:]) if declared[:1] == (OPEN,) else declared
        inputs.append(SizedInput(names.get(i) or tensor.name or f"#{i}", tensor, declared, shape))
    return inputs


def check_names(model: Model, signatures: Sequence[Signature], settings: Settings) -> None:
    """Each named shape must suit an input of at least one of the signatures."""
    named = [name for name, _ in settings.input_shapes if name is not None]
    inputs = [each for s in signatures for each in declared_inputs(model, s)] if named else []
    for name in named:
        if not any(name in each.names for each in inputs):
            raise no_such("input", name, [each.name for each in inputs])


def sized_inputs(model: Model, signature: Signature, settings: Settings) -> list[SizedInput]:
    inputs = declared_inputs(model, signature)
    batched = _batched(inputs) if settings.batch else []
    if settings.batch and not batched:
        raise TflopsError("no input has a batch axis; use --input-shape")
    for i, shape in _assigned(inputs, settings):
        each = inputs[i]
        if each.given and each.shape != shape:
            raise TflopsError(f"input {each.name!r} is given two shapes")
        if each.tensor.declared is not None and len(shape) != len(each.declared):
            raise TflopsError(
                f"input {each.name!r} has rank {len(each.declared)} "
                f"({format_shape(each.declared)}), so it cannot be {format_shape(shape)}"
            )
        if i in batched and shape[0] != settings.batch:
            raise TflopsError(f"a batch of {settings.batch} contradicts {format_shape(shape)}")
        bounds.enforce("a tensor's elements", prod(shape), bounds.COUNT)
        inputs[i] = each._replace(shape=shape, given=True)
    for i in batched:
        inputs[i] = inputs[i]._replace(
            shape=(settings.batch or 1, *inputs[i].shape[1:]), given=True
        )
    return inputs


def _batched(inputs: list[SizedInput]) -> list[int]:
    """The inputs with an open batch axis, or else those that lead with the first one's size."""
    if found := [i for i, each in enumerate(inputs) if each.has_open_batch]:
        return found
    leading = {i: each.declared[0] for i, each in enumerate(inputs) if len(each.declared) > 1}
    return [i for i, size in leading.items() if size == leading[min(leading)]]


def _assigned(inputs: list[SizedInput], settings: Settings) -> list[tuple[int, Shape]]:
    """Match shapes to inputs: by name, then in order, or else to the inputs that are open."""
    named = [(i, shape) for name, shape in settings.input_shapes for i in _called(inputs, name)]
    unnamed = [shape for name, shape in settings.input_shapes if name is None]
    if not unnamed:
        return named
    free = [i for i in range(len(inputs)) if i not in dict(named)]
    for candidates in (free, [i for i in free if not is_known(inputs[i].shape)]):
        if len(candidates) == len(unnamed):
            return named + list(zip(candidates, unnamed, strict=True))
    listed = ", ".join(f"{each.name}={format_shape(each.declared)}" for each in inputs) or "none"
    raise TflopsError(f"say which input each shape is for, as NAME=SHAPE; the inputs are {listed}")


def _called(inputs: list[SizedInput], name: str | None) -> list[int]:
    """The inputs of this name. A name in the signature wins over a tensor's name."""
    found = [i for i, each in enumerate(inputs) if each.name == name]
    return found or [i for i, each in enumerate(inputs) if each.tensor.name == name]
