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
    """One input of a signature, with the shape that it is counted at."""

    name: str
    tensor: Tensor
    declared: Shape  # as the file declares it, with OPEN for each dynamic size
    shape: Shape  # the shape to count at
    given: bool = False  # the user chose the shape, or its batch size

    @property
    def names(self) -> tuple[str, str]:
        """The names that the user can call it by: the signature's and the tensor's."""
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
        """Whether the user changed the stored shape, or set an open size other than the batch."""
        return self.given and (self.shape != self.tensor.shape or OPEN in self.declared[1:])


def has_fixed_sizes(inputs: Sequence[SizedInput]) -> bool:
    """Whether all sizes are known. TFLite Micro takes an open leading axis as the stored 1."""
    return all(is_known(each.shape[1:] if each.has_open_batch else each.shape) for each in inputs)


def chosen_signatures(model: Model, name: str | None) -> list[Signature]:
    """Return the signature with this name, or all signatures if there is no name."""
    if name is None:
        return list(model.signatures)
    if found := [signature for signature in model.signatures if signature.name == name]:
        return found[:1]
    if names := [each.name for each in model.signatures if each.name is not None]:
        raise no_such("signature", name, names)
    raise TflopsError(f"no signature {name!r}; this model names none")


def default_signature(signatures: list[Signature]) -> Signature:
    """Return `serving_default`, or else the signature of subgraph 0, or else the first."""
    return min(signatures, key=lambda each: (each.name != DEFAULT_SIGNATURE, each.subgraph != 0))


def declared_inputs(model: Model, signature: Signature) -> list[SizedInput]:
    """Return a signature's inputs as the file declares them, with an open batch counted as 1."""
    graph = model.subgraph(signature.subgraph)
    names = dict(signature.input_names)
    inputs = []
    for i in graph.inputs:
        tensor = graph.tensors[i]
        declared = tensor.declared
        if declared is None:  # a file that does not state ranks stores a scalar in this way
            declared = UNRANKED if model.states_ranks else ()
        shape = (1, *declared[1:]) if declared[:1] == (OPEN,) else declared
        inputs.append(SizedInput(names.get(i) or tensor.name or f"#{i}", tensor, declared, shape))
    return inputs


def check_input_names(model: Model, signatures: Sequence[Signature], settings: Settings) -> None:
    """Raise if `--input-shape` names an input that none of the signatures has."""
    named = [name for name, _ in settings.input_shapes if name is not None]
    if not named:
        return
    inputs = [each for signature in signatures for each in declared_inputs(model, signature)]
    for name in named:
        if not any(name in each.names for each in inputs):
            raise no_such("input", name, [each.name for each in inputs])


def sized_inputs(model: Model, signature: Signature, settings: Settings) -> list[SizedInput]:
    """Return a signature's inputs with `--input-shape` and `--batch` applied."""
    inputs = declared_inputs(model, signature)
    batched = _inputs_with_a_batch(inputs) if settings.batch else []
    if settings.batch and not batched:
        raise TflopsError("no input has a batch axis; use --input-shape")
    for i, shape in _match_shapes_to_inputs(inputs, settings):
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


def _inputs_with_a_batch(inputs: list[SizedInput]) -> list[int]:
    """Return the positions of the inputs that `--batch` applies to.

    Those are the inputs with an open leading axis. If there are none, they are the inputs of rank
    2 or more whose leading size equals that of the first such input.
    """
    if found := [i for i, each in enumerate(inputs) if each.has_open_batch]:
        return found
    leading = {i: each.declared[0] for i, each in enumerate(inputs) if len(each.declared) > 1}
    first_size = next(iter(leading.values()), None)
    return [i for i, size in leading.items() if size == first_size]


def _match_shapes_to_inputs(
    inputs: list[SizedInput], settings: Settings
) -> list[tuple[int, Shape]]:
    """Return each shape from `--input-shape`, with the position of the input that it is for.

    Shapes without a name go to the remaining inputs in order. If their numbers differ, they go to
    the remaining inputs that have an open size.
    """
    named = [
        (i, shape) for name, shape in settings.input_shapes for i in _inputs_named(inputs, name)
    ]
    unnamed = [shape for name, shape in settings.input_shapes if name is None]
    if not unnamed:
        return named
    free = [i for i in range(len(inputs)) if i not in dict(named)]
    free_and_open = [i for i in free if not is_known(inputs[i].shape)]
    for candidates in (free, free_and_open):
        if len(candidates) == len(unnamed):
            return named + list(zip(candidates, unnamed, strict=True))
    listed = ", ".join(f"{each.name}={format_shape(each.declared)}" for each in inputs) or "none"
    raise TflopsError(f"say which input each shape is for, as NAME=SHAPE; the inputs are {listed}")


def _inputs_named(inputs: list[SizedInput], name: str | None) -> list[int]:
    """Return the positions of the inputs of this name. A signature's name wins over a tensor's."""
    found = [i for i, each in enumerate(inputs) if each.name == name]
    return found or [i for i, each in enumerate(inputs) if each.tensor.name == name]
