"""Find normalization layers among the small operators that the converter split them into.

Exporters write a norm in many ways, so it is matched by what it computes. Take a layer norm:

    m = MEAN(x)
    v = MEAN(SQUARED_DIFFERENCE(x, m))
    i = RSQRT(v + epsilon)
    y = x * i + (beta - m * i)

1. Start at the square root, and go backwards to the one tensor whose mean square it takes.
2. Go forwards from the root, and expand each tensor into a sum of products of `x`, its mean `m` and
   the inverse deviation `i`. Signs and constant factors are dropped, so `y` has the terms
   {"ix", "im", ""}, where "" is a constant. The form `(x - m) * i` gives {"ix", "im"}.
3. The first tensor with such terms is the normalized one. Without "im" it is an RMS norm. Otherwise
   the axes of the mean tell whether it is a layer, group, instance or batch norm.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from math import prod

from tflops.base.graph import Shape
from tflops.count.walk.trace import Run
from tflops.measure.patterns.dataflow import Dataflow
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.reduction import reduced_axes
from tflops.ops.symbolic import Undetermined
from tflops.results.groups import Block

_LAYOUT = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "BROADCAST_TO")
_TRANSPARENT = frozenset((*_LAYOUT, "CAST", "QUANTIZE", "DEQUANTIZE"))
_ROOTS = ("RSQRT", "SQRT", "POW")
_AVERAGES = ("MEAN", "SUM")
_ARITHMETIC = ("ADD", "SUB", "MUL", "DIV", "NEG")
_IN_VARIANCE = (*_AVERAGES, *_ARITHMETIC, "SQUARE", "SQUARED_DIFFERENCE", "POW", "MAXIMUM", "RELU")
_MAX_OPS = 16  # on either side of the square root

Terms = frozenset[str]  # a sum of products, such as {"ix", "im"}

LAYER = "layer_norm"
_GROUP = "group_norm"
_INSTANCE = "instance_norm"
_BATCH = "batch_norm"
_TYPES = (LAYER, _GROUP, _INSTANCE, _BATCH, "rms_norm")


def find_norms(run: Run) -> list[Block]:
    """Return the norms of one run. They name operators by their positions in its subgraph."""
    types = [op.type for op in run.graph.ops]
    if set(types).isdisjoint((*_ROOTS, "MUL")):
        return []
    flow = Dataflow(run, _TRANSPARENT)
    found = []
    taken: set[int] = set()  # the operators that are already part of a norm
    for match, starts in ((_match_norm_at_root, _ROOTS), (_match_batch_norm, ("MUL",))):
        for i, name in enumerate(types):
            if name in starts and i not in taken and (norm := match(flow, i)):
                ops = {*norm.ops, *_transparent_ops_between(flow, set(norm.ops))}
                if taken.isdisjoint(ops):
                    taken |= ops
                    found.append(Block(norm.type, tuple(sorted(ops))))
    return found


def _transparent_ops_between(flow: Dataflow, members: set[int]) -> Iterator[int]:
    """Yield the reshapes and conversions that connect one operator of a norm to another."""
    for member in members:
        for tensor in flow.ops[member].inputs:
            source = flow.source(tensor)
            if flow.producer.get(source) not in members:
                continue
            for _ in range(_MAX_OPS):
                if tensor == source or flow.source(tensor) == tensor:
                    break
                producer = flow.producer[tensor]
                yield producer
                inputs = flow.ops[producer].inputs
                tensor = inputs[0] if inputs else source


def _match_batch_norm(flow: Dataflow, scale: int) -> Block | None:
    """Match a batch norm, which at inference is a constant scale and shift for each channel."""
    factor = flow.constant_operand(scale, "MUL")
    if factor is None or flow.ops[scale].options.activation:
        return None
    shift = flow.sole_reader(flow.ops[scale].outputs[0])
    offset = flow.constant_operand(shift, "ADD", "SUB")
    if shift is None or offset is None:
        return None
    channels = flow.size(factor)
    per_channel = channels > 1 and channels in flow.shape(factor)
    return Block(_BATCH, (scale, shift)) if per_channel and flow.size(offset) == channels else None


def _match_norm_at_root(flow: Dataflow, root: int) -> Block | None:
    """Match a norm that divides by the square root that operator `root` takes."""
    if len(flow.ops[root].outputs) != 1 or not (variance := _match_variance(flow, root)):
        return None
    centred, members = variance
    x = _before_centring(flow, centred)
    inverse = flow.ops[root].outputs[0]
    pending = deque(flow.readers[inverse][:_MAX_OPS])
    for _ in range(_MAX_OPS):
        if not pending:
            break
        op = flow.ops[pending.popleft()]
        expander = _TermExpander(flow, x, inverse)
        terms = expander.terms(op.outputs[0]) if op.outputs else None
        if terms and "ix" in terms and terms <= {"ix", "im", ""}:
            members |= expander.ops
            averages = [i for i in sorted(members) if flow.ops[i].type in _AVERAGES]
            if (len(averages) > 1 or centred != x) and "im" not in terms:
                pending += flow.readers[op.outputs[0]][:_MAX_OPS]
                continue  # the mean is yet to be taken off
            affine, gamma = _match_scale_and_shift(
                flow, op.outputs[0], expander.gamma, shifted="" in terms
            )
            kind = _classify_norm(flow, x, averages[-1], gamma) if "im" in terms else "rms_norm"
            centring = [flow.producer[centred]] if centred != x else []
            return Block(kind, (*members, *centring, *affine))
        if terms:
            pending += flow.readers[op.outputs[0]][:_MAX_OPS]
    return None


def _match_variance(flow: Dataflow, root: int) -> tuple[int, set[int]] | None:
    """Return the one tensor whose mean square the root takes, and the operators on the way."""
    members: set[int] = set()
    frontier: set[int] = set()  # the activations that the members read and do not produce
    i = root
    while len(members) < _MAX_OPS:
        members.add(i)
        op = flow.ops[i]
        data = flow.inputs(op)[: 1 if op.type in _AVERAGES else 2]
        frontier = frontier - set(op.outputs) | {t for t in data if not flow.is_constant(t)}
        if len(frontier) == 1 and _is_mean_square(flow, members - {root}):
            return frontier.pop(), members
        i = max((flow.producer.get(tensor, -1) for tensor in frontier), default=-1)
        if i < 0 or i in members or flow.ops[i].type not in _IN_VARIANCE:
            break
    return None


def _is_mean_square(flow: Dataflow, members: set[int]) -> bool:
    """Whether these operators include both a square and an average."""
    ops = [flow.ops[i] for i in sorted(members)]
    types = [op.type for op in ops]
    squares = (
        op.type in ("SQUARE", "SQUARED_DIFFERENCE", "POW")
        or (op.type == "MUL" and len(set(flow.inputs(op))) == 1)
        for op in ops
    )
    # A bare sum of squares is an L2 norm.
    divided = any(flow.constant_operand(i, "MUL", "DIV") is not None for i in members)
    return ("MEAN" in types or ("SUM" in types and divided)) and any(squares)


def _before_centring(flow: Dataflow, tensor: int) -> int:
    """Return `x` if the tensor is `x` minus its mean, and else the tensor itself."""
    if (producer := flow.producer.get(tensor)) is not None and flow.ops[producer].type in (
        "SUB",
        "ADD",
    ):
        for x in flow.inputs(flow.ops[producer])[:2]:
            if _TermExpander(flow, x, None).terms(tensor) == frozenset("xm"):
                return x
    return tensor


def _match_scale_and_shift(
    flow: Dataflow, tensor: int, gamma: int | None, shifted: bool
) -> tuple[list[int], int | None]:
    """Return the operators that scale and shift a normalized tensor, and the scale.

    `gamma` is the scale if it was already applied, and `shifted` says the same of the shift.
    """
    found = []
    reader = flow.sole_reader(tensor)
    # The converter fuses the scale into the layers that follow, and keeps it for the residual.
    scales = [i for i in flow.readers[tensor] if flow.constant_operand(i, "MUL") is not None]
    if gamma is None and len(scales) == 1:
        (reader,) = scales
    if gamma is None and (gamma := flow.constant_operand(reader, "MUL")) is not None:
        assert reader is not None
        found.append(reader)
        shifted = False
        reader = flow.sole_reader(flow.ops[reader].outputs[0])
    if reader is not None and not shifted and flow.constant_operand(reader, "ADD") is not None:
        found.append(reader)
    return found, gamma


class _TermExpander:
    """Expands tensors into terms, and collects the operators and the scale that it meets."""

    def __init__(self, flow: Dataflow, x: int, inverse: int | None) -> None:
        self._wiring = flow
        self._known: dict[int | None, Terms | None] = {
            x: frozenset("x"),
            inverse: frozenset("i"),
        }
        self.ops: set[int] = set()
        self.gamma: int | None = None

    def terms(self, tensor: int) -> Terms | None:
        """Return a tensor's terms, or None if it is not made of `x`, `m`, `i` and constants."""
        if self._wiring.is_constant(tensor):
            return frozenset([""])
        if tensor not in self._known:
            self._known[tensor] = None
            producer = self._wiring.producer.get(tensor)
            if producer is not None and len(self.ops) < _MAX_OPS:
                self.ops.add(producer)
                self._known[tensor] = self._terms_of_operator(producer)
        return self._known[tensor]

    def _terms_of_operator(self, i: int) -> Terms | None:
        op = self._wiring.ops[i]
        if op.type not in _AVERAGES + _ARITHMETIC:
            return None
        data = self._wiring.inputs(op)[: 1 if op.type in _AVERAGES else 2]
        parts = [terms for tensor in data if (terms := self.terms(tensor))]
        if not parts or len(parts) < len(data):
            return None
        if op.type in _AVERAGES:
            return frozenset("m") if parts[0] <= {"x", "m"} else None
        if op.type not in ("MUL", "DIV"):
            return parts[0] | parts[-1]
        product = frozenset("".join(sorted(a + b)) for a in parts[0] for b in parts[-1])
        if any("i" in term for term in product) and self.gamma is None:
            factor = self._wiring.constant_operand(i, "MUL")
            # A lone number, such as the -1 before the mean, is no learnt scale.
            self.gamma = factor if factor is not None and self._wiring.size(factor) > 1 else None
        return product if max(map(len, product)) <= 2 else None


def _classify_norm(flow: Dataflow, x: int, average: int, gamma: int | None) -> str:
    """Return the type of the norm that averages `x` in operator `average`.

    `gamma` is its learned scale, if it has one. Below, `source` is the shape of `x`, and `view` is
    the shape that it is reshaped to for the average.
    """
    outcome = flow.run.outcomes[average]
    source = flow.shape(x)
    view = outcome.inputs[0].shape if outcome.inputs[0] else ()
    axes = set(range(1, len(view)))
    with suppress(ShapeMismatch, Undetermined):
        axes = set(reduced_axes(Node(outcome.inputs, flow.ops[average].options, ())))
    last = len(view) - 1
    averaged = prod(view[axis] for axis in axes)
    scales = flow.size(gamma) if gamma is not None else 1

    if len(view) > len(source) and {1, last} <= axes and last - 1 not in axes:
        return _INSTANCE if view[last] == 1 else _GROUP  # [batch, ..., groups, channels in each]
    if last not in axes and (0 in axes or axes == set(range(1, last))):
        return _BATCH if 0 in axes else _INSTANCE
    if len(source) < 3 or scales == averaged or (axes == {last} and view == source):
        return LAYER
    spans_only_the_last = {axis for axis in axes if view[axis] > 1} == {last}
    if scales == 1 and spans_only_the_last and _is_transposed(view, source):
        return LAYER
    statistics = prod(source[1:]) // (averaged or 1)  # the number of means per sample
    channels = (scales,) if scales > 1 else (source[1], source[-1])
    if averaged == source[-1] and scales == 1:
        return LAYER
    if statistics in channels:
        return _INSTANCE
    grouped = view != source and statistics > 0 and any(c % statistics == 0 for c in channels)
    return _GROUP if grouped else LAYER


def _is_transposed(view: Shape, source: Shape) -> bool:
    """Whether the channels were moved from axis 1 to the end, where a layer norm needs them."""
    return view != source and view == (source[0], *source[2:], source[1])


def norm_type_in_name(composite: str) -> str | None:
    """Return the type of norm that a composite's name ends with, if any."""
    return next((kind for kind in _TYPES if composite.endswith(kind)), None)
