"""Choose the signature to count, and the sizes of its inputs."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tflops import limits
from tflops.errors import TflopsError, no_such
from tflops.graph import OPEN, UNRANKED, Model, Shape, Signature, Tensor, is_known
from tflops.settings import Settings
from tflops.units import format_shape


class Port(NamedTuple):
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
    def resized(self) -> bool:
        return self.given and (self.shape != self.tensor.shape or OPEN in self.declared[1:])


def chosen_signatures(model: Model, name: str | None) -> list[Signature]:
    """The one with this name, or all of them."""
    if name is None:
        return list(model.signatures)
    if found := [signature for signature in model.signatures if signature.name == name]:
        return found[:1]
    if names := [each.name for each in model.signatures if each.name is not None]:
        raise no_such("signature", name, names)
    raise TflopsError(f"no signature {name!r}; this model names none")


def default_signature(signatures: list[Signature]) -> Signature:
    return min(signatures, key=lambda each: (each.name != "serving_default", each.subgraph != 0))


def declared_ports(model: Model, signature: Signature) -> list[Port]:
    graph, names = model.subgraphs[signature.subgraph], dict(signature.input_names)
    ports = []
    for i in graph.inputs:
        tensor = graph.tensors[i]
        unstated = UNRANKED if model.states_ranks else ()
        declared = unstated if tensor.signature is None else tensor.signature
        shape = (1, *declared[1:]) if declared[:1] == (OPEN,) else declared
        ports.append(Port(names.get(i) or tensor.name or f"#{i}", tensor, declared, shape))
    return ports


def check_names(model: Model, signatures: Sequence[Signature], settings: Settings) -> None:
    """Each named shape must suit an input of at least one of the signatures."""
    named = [name for name, _ in settings.input_shapes if name is not None]
    ports = [port for each in signatures for port in declared_ports(model, each)] if named else []
    for name in named:
        if not any(name in port.names for port in ports):
            raise no_such("input", name, [port.name for port in ports])


def narrowed(model: Model, name: str | None, settings: Settings) -> Settings:
    """For one signature, without the shapes that name only another's inputs."""
    ports = declared_ports(model, default_signature(chosen_signatures(model, name)))
    shapes = (each for each in settings.input_shapes if each[0] is None or _called(ports, each[0]))
    return settings._replace(signature=name, input_shapes=tuple(shapes))


def sized_ports(model: Model, signature: Signature, settings: Settings) -> list[Port]:
    ports = declared_ports(model, signature)
    batched = _batched(ports) if settings.batch else []
    if settings.batch and not batched:
        raise TflopsError("no input has a batch axis; use --input-shape")
    for i, shape in _assigned(ports, settings):
        port = ports[i]
        if port.given and port.shape != shape:
            raise TflopsError(f"input {port.name!r} is given two shapes")
        if port.tensor.signature is not None and len(shape) != len(port.declared):
            raise TflopsError(
                f"input {port.name!r} has rank {len(port.declared)} "
                f"({format_shape(port.declared)}), so it cannot be {format_shape(shape)}"
            )
        if i in batched and shape[0] != settings.batch:
            raise TflopsError(f"a batch of {settings.batch} contradicts {format_shape(shape)}")
        limits.enforce("a tensor's elements", prod(shape), limits.COUNT)
        ports[i] = port._replace(shape=shape, given=True)
    for i in batched:
        ports[i] = ports[i]._replace(shape=(settings.batch or 1, *ports[i].shape[1:]), given=True)
    return ports


def _batched(ports: list[Port]) -> list[int]:
    """The inputs with an open batch axis, or else those that lead with the first one's size."""
    if found := [i for i, port in enumerate(ports) if port.has_open_batch]:
        return found
    leading = {i: port.declared[0] for i, port in enumerate(ports) if len(port.declared) > 1}
    return [i for i, size in leading.items() if size == leading[min(leading)]]


def _assigned(ports: list[Port], settings: Settings) -> list[tuple[int, Shape]]:
    """Match shapes to inputs: by name, then in order, or else to the inputs that are open."""
    named = [(i, shape) for name, shape in settings.input_shapes for i in _called(ports, name)]
    unnamed = [shape for name, shape in settings.input_shapes if name is None]
    if not unnamed:
        return named
    free = [i for i in range(len(ports)) if i not in dict(named)]
    for candidates in (free, [i for i in free if not is_known(ports[i].shape)]):
        if len(candidates) == len(unnamed):
            return named + list(zip(candidates, unnamed, strict=True))
    inputs = ", ".join(f"{port.name}={format_shape(port.declared)}" for port in ports) or "none"
    raise TflopsError(f"say which input each shape is for, as NAME=SHAPE; the inputs are {inputs}")


def _called(ports: list[Port], name: str | None) -> list[int]:
    """A signature's name for an input wins over another input's tensor name."""
    found = [i for i, port in enumerate(ports) if port.name == name]
    return found or [i for i, port in enumerate(ports) if port.tensor.name == name]
