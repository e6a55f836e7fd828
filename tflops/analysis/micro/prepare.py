"""Go through a model as TFLite Micro's Prepare does: refuse operands, and note what it takes."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple, cast

from tflops.analysis.micro.kernel import Kernel, KernelCall, Needs, Refused, count_of, require_type
from tflops.analysis.micro.kernels import KERNELS
from tflops.analysis.micro.layers import dimensions, is_inline
from tflops.cost import Unknown
from tflops.graph import BITS, OPEN, Model, Shape, Tensor, is_known
from tflops.ops import builtin_rule
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Operand
from tflops.ops.shapes import with_size
from tflops.ops.symbolic import Undetermined
from tflops.targets import Build

_NOTHING = Needs()
_STORABLE = {dtype for dtype in BITS if not dtype.startswith(("int2", "uint4", "float8"))}


class Prepared(NamedTuple):
    """One subgraph."""

    tensors: Sequence[Tensor]  # with the shapes that kernels have recomputed
    needs: list[Needs]  # of each operator


def prepare(model: Model, build: Build, pointer_bytes: int) -> list[Prepared]:
    """Raises `Unknown` with every operator that TFLite Micro would not run."""
    if any(graph.damage for graph in model.subgraphs):
        raise Unknown("one of its subgraphs is damaged")
    refusals: dict[str, None] = {}
    prepared = []
    for graph in model.subgraphs:
        tensors, needs = list(graph.tensors), []
        for op in graph.ops:
            if (kernel := KERNELS.get(op.type)) is None:
                refusals[f"there is no kernel for {op.type}"] = None
                continue
            try:
                needs.append(_needs(kernel, KernelCall(tensors, op, build, pointer_bytes), tensors))
            except (Refused, ShapeMismatch) as why:
                refusals[f"{op.type} is refused ({why})"] = None
        for dtype in {tensor.dtype for tensor in tensors} - _STORABLE:
            refusals[f"it has no type {dtype}"] = None
        prepared.append(Prepared(tensors, needs))
    if refusals:
        raise Unknown("; ".join(sorted(refusals)))
    return prepared


def _needs(kernel: Kernel, k: KernelCall, tensors: list[Tensor]) -> Needs:
    if kernel.types:
        if not k.op.outputs and not builtin_rule(k.op.type).access:
            raise Refused("it has no output")
        require_type(k.input(_data_position(k.op.type)), kernel.types, "data")
    for position in kernel.constants:
        if not is_inline(k.input(position)):
            raise Refused(f"input {position} must be a constant")
    shape = _recomputed(k) if kernel.recomputes else None
    if shape is not None:
        tensors[k.op.outputs[0]] = k.output()._replace(shape=shape)
    if kernel.accepts:
        kernel.accepts(k)
    needs = kernel.prepare(k) if kernel.prepare else _NOTHING
    for size in (*needs.blocks, *needs.scratch):
        if size < 0:
            raise Refused("a size is negative")
    return (
        needs if shape is None else needs._replace(blocks=[dimensions(k.output()), *needs.blocks])
    )


@cache
def _data_position(op_type: str) -> int:
    roles = builtin_rule(op_type).roles
    return KERNELS[op_type].data or (roles.activation if roles else 0)


def _recomputed(k: KernelCall) -> Shape | None:
    stored = k.output().shape
    if k.op.type == "RESHAPE":
        if stored.count(OPEN) != 1 or 0 in stored:
            return None
        return with_size(stored, stored.index(OPEN), count_of(k.input(0)) // -prod(stored))
    inputs = tuple(
        Operand(each.shape, each.dtype) for each in map(k.input, range(len(k.op.inputs)))
    )
    shape_rule = builtin_rule(k.op.type).shape
    if not (shape_rule and all(is_known(each.shape) for each in inputs)):
        raise Refused("an input has no fixed size")
    try:
        return cast("Shape", shape_rule(Node(inputs, k.op.options, (Operand(stored, ""),))))
    except Undetermined:
        raise Refused("its options are missing") from None
