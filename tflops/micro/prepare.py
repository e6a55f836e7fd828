"""Go through a model as TFLite Micro's Prepare does: refuse operands, and note what it takes."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from tflops.base.cost import Kind
from tflops.base.errors import Unknown
from tflops.base.graph import BITS, OPEN, Model, Op, Shape, Subgraph, Tensor, is_known
from tflops.base.targets import Build, Library
from tflops.base.units import format_shape
from tflops.count.walk.call_graph import variable_handles
from tflops.count.walk.operator import evaluate
from tflops.count.walk.trace import Operands
from tflops.micro import scales
from tflops.micro.esp_nn import ESPHOME_OPERATORS, ESPHOME_VARIABLES
from tflops.micro.kernel import (
    Kernel,
    KernelCall,
    Needs,
    Refused,
    count_of,
    dimensions,
    is_inline,
    refuse_unless,
    require_type,
)
from tflops.micro.kernels import KERNELS
from tflops.ops import builtin_rule
from tflops.ops.operand import Operand, stored_operand
from tflops.ops.shapes import with_size
from tflops.reading.operators import BUILTIN_NAMES

_NOTHING = Needs()
_ASSERTING = ("CONCATENATION",)  # in Espressif's builds, these compare their operands' sizes
_STORABLE = {dtype for dtype in BITS if not dtype.startswith(("int2", "uint4", "float8"))}
_WEIGHTS_OUTSIDE = (
    "its weights lie outside the flatbuffer, where TFLite Micro never loads them, so it would "
    "compute garbage with no error; save the model with its buffers inside, for example by "
    "reading and writing it with LiteRT's flatbuffer_utils"
)


class DoesNotRun(Unknown):
    """The build refuses the model, or would go wrong on it."""


class PreparedGraph(NamedTuple):
    """One subgraph, after its kernels have prepared."""

    tensors: Sequence[Tensor]  # with the shapes that kernels have recomputed
    needs: list[Needs]  # of each operator


class _Graph(NamedTuple):
    """A subgraph as kernels see it. Some of them change their output's shape."""

    tensors: list[Tensor]
    operands: list[Operand | None]  # the same as a rule sees them, and None last, for ABSENT
    with_open_sizes: set[int]


def prepare(model: Model, build: Build) -> list[PreparedGraph]:
    """Raises `Unknown`, with every reason, unless TFLite Micro is sure to run the model."""
    if any(graph.damage for graph in model.subgraphs):
        raise Unknown("one of its subgraphs is damaged")
    refusals, prepared = set(_refusals_of_the_whole(model, build)), []
    for graph in model.subgraphs:
        stored, needs = _as_stored(graph), []
        for op in graph.ops:
            try:
                if kernel := KERNELS.get(op.type):
                    needs.append(_needs(kernel, KernelCall(stored.tensors, op, build), stored))
            except Refused as why:
                refusals.add(f"{op.type} is refused ({why})")
        prepared.append(PreparedGraph(stored.tensors, needs))
    # Firmware can bring its own kernel for a custom operator.
    custom = {name for name in model.op_types.difference(KERNELS) if _may_be_registered(name)}
    lacking = [f"there is no kernel for {name}" for name in model.op_types.difference(KERNELS)]
    if reasons := "; ".join(sorted([*refusals, *lacking])):
        raise DoesNotRun(reasons) if refusals or len(lacking) > len(custom) else Unknown(reasons)
    return prepared


def _as_stored(graph: Subgraph) -> _Graph:
    operands: list[Operand | None] = [
        stored_operand(each.shape, each.dtype, None if each.is_variable else each.constant)
        for each in graph.tensors
    ]
    declared = enumerate([each.declared for each in graph.tensors])
    with_open_sizes = {i for i, shape in declared if shape and OPEN in shape[1:]}
    return _Graph(list(graph.tensors), [*operands, None], with_open_sizes)


def _may_be_registered(name: str) -> bool:
    is_for_another_runtime = name.startswith("Flex") or builtin_rule(name).kind is Kind.COMPILED
    return name not in BUILTIN_NAMES and not is_for_another_runtime


def variable_count(model: Model) -> int:
    graphs = model.subgraphs if "VAR_HANDLE" in model.op_types else ()
    return len({name for graph in graphs for name in variable_handles(graph).values()})


def _refusals_of_the_whole(model: Model, build: Build) -> Iterator[str]:
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    for dtype in {tensor.dtype for tensor in tensors} - _STORABLE:
        yield f"it has no type {dtype}"
    if not all(tensor.constant.inline for tensor in tensors if tensor.constant):
        yield _WEIGHTS_OUTSIDE
    if build.library is Library.ESPHOME:
        for name in (model.op_types & KERNELS.keys()) - ESPHOME_OPERATORS:
            yield f"ESPHome does not register {name}"
        if variable_count(model) > ESPHOME_VARIABLES:
            yield f"ESPHome has room for only {ESPHOME_VARIABLES} variables"


def _needs(kernel: Kernel, k: KernelCall, graph: _Graph) -> Needs:
    tensors = graph.tensors
    if kernel.types:
        data = k.input(kernel.data)
        require_type(data, kernel.types, "data")
        if kernel.keeps_type:
            refuse_unless(k.op.outputs, "it has no output")
            for i in k.op.outputs:
                if tensors[i].dtype != data.dtype:
                    raise Refused(f"{tensors[i].dtype} output from {data.dtype}")
    for position in kernel.constants:
        refuse_unless(is_inline(k.input(position)), f"input {position} must be a constant")
    shape = _recomputed(k, graph) if kernel.recomputes else None
    if shape is not None:
        tensors[k.op.outputs[0]] = k.output()._replace(shape=shape)
        graph.operands[k.op.outputs[0]] = Operand(shape, k.output().dtype)
    for check in kernel.checks:
        check(k)
    if k.op.options.activation:
        scales.of_an_activation(k)
    needs = kernel.prepare(k) if kernel.prepare else _NOTHING
    if kernel.types and not kernel.recomputes:
        _hold_to_its_shapes(k, graph)
    if needs is not _NOTHING and min(0, needs.channels, *needs.blocks, *needs.scratch) < 0:
        raise Refused("a size is negative")
    if shape is None:
        return needs
    return needs._replace(blocks=[dimensions(k.output()), *needs.blocks])


def _hold_to_its_shapes(k: KernelCall, graph: _Graph) -> None:
    """A kernel takes the stored shapes on trust, and halts or overruns where they are wrong.

    An open size is stored as 1, so only the rank is sure to be wrong where there is one.
    """
    is_open = not graph.with_open_sizes.isdisjoint(k.op.inputs + k.op.outputs)
    is_strict = not is_open or (k.has_esp_nn and k.op.type in _ASSERTING)
    for i, made in zip(k.op.outputs, _by_its_rule(k.op, graph, is_strict=is_strict), strict=True):
        shape, stored = made.shape, k.tensors[i].shape
        if (len(shape) != len(stored) if is_open else shape != stored) and is_known(shape):
            raise Refused(
                f"it makes {format_shape(shape)}, but the file stores {format_shape(stored)}"
            )


def _by_its_rule(op: Op, graph: _Graph, *, is_strict: bool = True) -> Operands:
    """The outputs, for the stored shapes of the inputs."""
    operand: Any = graph.operands.__getitem__
    inputs, outputs = tuple(map(operand, op.inputs)), tuple(map(operand, op.outputs))
    if builtin_rule(op.type).access:
        return outputs
    outcome = evaluate(op.type, inputs, op.options, outputs, True, None)
    if is_strict and outcome.mismatch:
        raise Refused(outcome.mismatch)
    return outcome.outputs


def _recomputed(k: KernelCall, graph: _Graph) -> Shape | None:
    stored = k.output().shape
    if k.op.type == "RESHAPE":
        if stored.count(OPEN) != 1 or 0 in stored:
            return None
        return with_size(stored, stored.index(OPEN), count_of(k.input(0)) // -prod(stored))
    shape = _by_its_rule(k.op, graph)[0].shape
    refuse_unless(is_known(shape), "its output has no fixed size")
    # It writes the new sizes over a copy of the stored ones.
    fits = len(shape) == len(stored) or (len(shape) < len(stored) and "GATHER" in k.op.type)
    refuse_unless(fits, "the file stores its output with another rank")
    return shape
