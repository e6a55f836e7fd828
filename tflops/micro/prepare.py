"""Go through a model as TFLite Micro's Prepare step does.

For each operator, this applies the checks of its row in `kernels.py`, and records what the kernel
allocates. TFLite Micro does not resize tensors, so everything here uses the shapes that the file
stores.
"""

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
    element_count,
    is_inline,
    refuse_unless,
    require_type,
    shape_array_bytes,
)
from tflops.micro.kernels import KERNELS
from tflops.ops import builtin_rule
from tflops.ops.operand import Operand, stored_operand
from tflops.ops.shapes import with_size
from tflops.reading.operators import BUILTIN_NAMES

_NO_NEEDS = Needs()
_SIZE_CHECKED_ON_ESP = (
    "CONCATENATION",
)  # in Espressif's builds, these compare their operands' sizes
_SUPPORTED_TYPES = {dtype for dtype in BITS if not dtype.startswith(("int2", "uint4", "float8"))}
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


class _KernelView(NamedTuple):
    """A subgraph as kernels see it. Some of them change their output's shape."""

    tensors: list[Tensor]
    operands: list[Operand | None]  # the tensors as the rules in `ops/` take them; None for ABSENT
    with_open_sizes: set[int]  # the tensors with an open size on any axis but the first


def prepare(model: Model, build: Build) -> list[PreparedGraph]:
    """Return each subgraph with what its kernels allocate.

    Raise `DoesNotRun`, with every reason, if the build would not run the model. Raise a plain
    `Unknown` if that cannot be told, as when the only obstacle is a custom operator.
    """
    if any(graph.damage for graph in model.subgraphs):
        raise Unknown("one of its subgraphs is damaged")
    refusals = set(_model_refusals(model, build))
    prepared = []
    for graph in model.subgraphs:
        stored = _kernel_view(graph)
        needs = []
        for op in graph.ops:
            try:
                if kernel := KERNELS.get(op.type):
                    needs.append(
                        _prepare_operator(kernel, KernelCall(stored.tensors, op, build), stored)
                    )
            except Refused as why:
                refusals.add(f"{op.type} is refused ({why})")
        prepared.append(PreparedGraph(stored.tensors, needs))
    # Firmware can bring its own kernel for a custom operator.
    custom = {name for name in model.op_types.difference(KERNELS) if _is_custom_operator(name)}
    missing_kernels = [
        f"there is no kernel for {name}" for name in model.op_types.difference(KERNELS)
    ]
    if reasons := "; ".join(sorted([*refusals, *missing_kernels])):
        raise (
            DoesNotRun(reasons)
            if refusals or len(missing_kernels) > len(custom)
            else Unknown(reasons)
        )
    return prepared


def _kernel_view(graph: Subgraph) -> _KernelView:
    operands: list[Operand | None] = [
        stored_operand(each.shape, each.dtype, None if each.is_variable else each.constant)
        for each in graph.tensors
    ]
    declared = enumerate([each.declared for each in graph.tensors])
    with_open_sizes = {i for i, shape in declared if shape and OPEN in shape[1:]}
    return _KernelView(list(graph.tensors), [*operands, None], with_open_sizes)


def _is_custom_operator(name: str) -> bool:
    """Whether firmware could register a kernel of its own for this operator."""
    is_for_another_runtime = name.startswith("Flex") or builtin_rule(name).kind is Kind.COMPILED
    return name not in BUILTIN_NAMES and not is_for_another_runtime


def variable_count(model: Model) -> int:
    """Return the number of distinct resource variables in the model."""
    graphs = model.subgraphs if "VAR_HANDLE" in model.op_types else ()
    return len({name for graph in graphs for name in variable_handles(graph).values()})


def _model_refusals(model: Model, build: Build) -> Iterator[str]:
    """Yield the reasons against the model that are not about one operator's operands."""
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    for dtype in {tensor.dtype for tensor in tensors} - _SUPPORTED_TYPES:
        yield f"it has no type {dtype}"
    if not all(tensor.constant.inline for tensor in tensors if tensor.constant):
        yield _WEIGHTS_OUTSIDE
    if build.library is Library.ESPHOME:
        for name in (model.op_types & KERNELS.keys()) - ESPHOME_OPERATORS:
            yield f"ESPHome does not register {name}"
        if variable_count(model) > ESPHOME_VARIABLES:
            yield f"ESPHome has room for only {ESPHOME_VARIABLES} variables"


def _prepare_operator(kernel: Kernel, call: KernelCall, graph: _KernelView) -> Needs:
    """Return what one operator's kernel allocates, or raise `Refused`.

    If the kernel recomputes its output's shape, `graph` is updated with that shape.
    """
    tensors = graph.tensors
    if kernel.types:
        data = call.input(kernel.data)
        require_type(data, kernel.types, "data")
        if kernel.keeps_type:
            refuse_unless(call.op.outputs, "it has no output")
            for i in call.op.outputs:
                if tensors[i].dtype != data.dtype:
                    raise Refused(f"{tensors[i].dtype} output from {data.dtype}")
    for position in kernel.constants:
        refuse_unless(is_inline(call.input(position)), f"input {position} must be a constant")
    shape = _recomputed_shape(call, graph) if kernel.recomputes_shape else None
    if shape is not None:
        tensors[call.op.outputs[0]] = call.output()._replace(shape=shape)
        graph.operands[call.op.outputs[0]] = Operand(shape, call.output().dtype)
    for check in kernel.checks:
        check(call)
    if call.op.options.activation:
        scales.check_fused_activation(call)
    needs = kernel.prepare(call) if kernel.prepare else _NO_NEEDS
    if kernel.types and not kernel.recomputes_shape:
        _check_stored_shapes(call, graph)
    if needs is not _NO_NEEDS and min(0, needs.channels, *needs.blocks, *needs.scratch) < 0:
        raise Refused("a size is negative")
    if shape is None:
        return needs
    return needs._replace(blocks=[shape_array_bytes(call.output()), *needs.blocks])


def _check_stored_shapes(call: KernelCall, graph: _KernelView) -> None:
    """Refuse an operator whose stored output shapes do not follow from its inputs.

    A kernel trusts the stored shapes, and halts or overruns a buffer if they are wrong. An open
    size is stored as 1, so only the ranks are compared if the operator has one.
    """
    is_open = not graph.with_open_sizes.isdisjoint(call.op.inputs + call.op.outputs)
    is_strict = not is_open or (call.has_esp_nn and call.op.type in _SIZE_CHECKED_ON_ESP)
    for i, inferred in zip(
        call.op.outputs, _inferred_outputs(call.op, graph, is_strict=is_strict), strict=True
    ):
        shape = inferred.shape
        stored = call.tensors[i].shape
        differs = len(shape) != len(stored) if is_open else shape != stored
        if differs and is_known(shape):
            raise Refused(
                f"it makes {format_shape(shape)}, but the file stores {format_shape(stored)}"
            )


def _inferred_outputs(op: Op, graph: _KernelView, *, is_strict: bool = True) -> Operands:
    """Return the outputs that the operator's rule infers from the stored input shapes.

    With `is_strict`, raise `Refused` if the inputs do not fit each other.
    """
    operand: Any = graph.operands.__getitem__
    inputs, outputs = tuple(map(operand, op.inputs)), tuple(map(operand, op.outputs))
    if builtin_rule(op.type).access:
        return outputs
    outcome = evaluate(op.type, inputs, op.options, outputs, True, None)
    if is_strict and outcome.mismatch:
        raise Refused(outcome.mismatch)
    return outcome.outputs


def _recomputed_shape(call: KernelCall, graph: _KernelView) -> Shape | None:
    """Return the output shape that the kernel computes, or None if it keeps the stored one."""
    stored = call.output().shape
    if call.op.type == "RESHAPE":
        if stored.count(OPEN) != 1 or 0 in stored:
            return None
        return with_size(stored, stored.index(OPEN), element_count(call.input(0)) // -prod(stored))
    shape = _inferred_outputs(call.op, graph)[0].shape
    refuse_unless(is_known(shape), "its output has no fixed size")
    # It writes the new sizes over a copy of the stored ones.
    fits = len(shape) == len(stored) or (len(shape) < len(stored) and "GATHER" in call.op.type)
    refuse_unless(fits, "the file stores its output with another rank")
    return shape
