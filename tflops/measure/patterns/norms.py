"""Find normalization layers by their structure, in the small operators that they were cut into."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from math import prod

from tflops.base.graph import Shape
from tflops.count.walk.trace import Run
from tflops.measure.patterns.wiring import Wiring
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
_MOST_OPS = 16  # on either side of the square root

# A tensor is described as a sum of products of the input x, its mean m, and i = 1/deviation.
# Signs and constant factors are left out, so "" is a constant and (x - m)·i is {"ix", "im"}.
Products = frozenset[str]
LAYER, _GROUP, _INSTANCE, _BATCH = "layer_norm", "group_norm", "instance_norm", "batch_norm"
_TYPES = (LAYER, _GROUP, _INSTANCE, _BATCH, "rms_norm")


def find_norms(run: Run) -> list[Block]:
    """The blocks of one run, with positions in its own subgraph."""
    types = [op.type for op in run.graph.ops]
    if set(types).isdisjoint((*_ROOTS, "MUL")):
        return []
    wiring = Wiring(run, _TRANSPARENT)
    found, taken = [], set[int]()
    for match, starts in ((_standardization, _ROOTS), (_batch_norm, ("MUL",))):
        for i, name in enumerate(types):
            if name in starts and i not in taken and (norm := match(wiring, i)):
                ops = {*norm.ops, *_between(wiring, set(norm.ops))}
                if taken.isdisjoint(ops):
                    taken |= ops
                    found.append(Block(norm.type, tuple(sorted(ops))))
    return found


def _between(wiring: Wiring, members: set[int]) -> Iterator[int]:
    """The reshapes and conversions that join one member to another."""
    for member in members:
        for tensor in wiring.ops[member].inputs:
            root = wiring.root(tensor)
            for _ in range(_MOST_OPS if wiring.maker.get(root) in members else 0):
                if tensor != root and wiring.root(tensor) != tensor:
                    yield wiring.maker[tensor]
                    tensor = (wiring.ops[wiring.maker[tensor]].inputs or (root,))[0]


def _batch_norm(wiring: Wiring, scale: int) -> Block | None:
    """Match a batch norm, which at inference is a constant scale and shift for each channel."""
    factor = wiring.constant_operand(scale, "MUL")
    if factor is None or wiring.ops[scale].options.activation:
        return None
    shift = wiring.sole_reader(wiring.ops[scale].outputs[0])
    offset = wiring.constant_operand(shift, "ADD", "SUB")
    if shift is None or offset is None:
        return None
    channels = wiring.size(factor)
    per_channel = channels > 1 and channels in wiring.shape(factor)
    return (
        Block(_BATCH, (scale, shift)) if per_channel and wiring.size(offset) == channels else None
    )


def _standardization(wiring: Wiring, root: int) -> Block | None:
    """Layer, group, instance and RMS norm all divide by the root of a mean square."""
    if len(wiring.ops[root].outputs) != 1 or not (variance := _variance(wiring, root)):
        return None
    x, members = variance
    inverse = wiring.ops[root].outputs[0]
    centred, x = x, _before_centring(wiring, x)
    pending, tried = deque(wiring.readers[inverse][:_MOST_OPS]), 0
    while pending and (tried := tried + 1) <= _MOST_OPS:
        op, algebra = wiring.ops[pending.popleft()], _Algebra(wiring, x, inverse)
        terms = algebra.terms(op.outputs[0]) if op.outputs else None
        if terms and "ix" in terms and terms <= {"ix", "im", ""}:
            members |= algebra.ops
            averages = [i for i in sorted(members) if wiring.ops[i].type in _AVERAGES]
            if (len(averages) > 1 or centred != x) and "im" not in terms:
                pending += wiring.readers[op.outputs[0]][:_MOST_OPS]
                continue  # the mean is yet to be taken off
            affine, gamma = _affine(wiring, op.outputs[0], algebra.gamma, shifted="" in terms)
            kind = norm_type(wiring, x, averages[-1], gamma) if "im" in terms else "rms_norm"
            centring = [wiring.maker[centred]] if centred != x else []
            return Block(kind, (*members, *centring, *affine))
        if terms:
            pending += wiring.readers[op.outputs[0]][:_MOST_OPS]
    return None


def _variance(wiring: Wiring, root: int) -> tuple[int, set[int]] | None:
    """Go back from the root to the one tensor whose mean square it takes."""
    members, i = set[int](), root
    frontier = set[int]()
    while len(members) < _MOST_OPS:
        members.add(i)
        op = wiring.ops[i]
        data = wiring.inputs(op)[: 1 if op.type in _AVERAGES else 2]
        frontier = frontier - set(op.outputs) | {t for t in data if not wiring.is_constant(t)}
        if len(frontier) == 1 and _is_mean_square(wiring, members - {root}):
            return frontier.pop(), members
        i = max((wiring.maker.get(tensor, -1) for tensor in frontier), default=-1)
        if i < 0 or i in members or wiring.ops[i].type not in _IN_VARIANCE:
            break
    return None


def _is_mean_square(wiring: Wiring, members: set[int]) -> bool:
    ops = [wiring.ops[i] for i in sorted(members)]
    types = [op.type for op in ops]
    squares = (
        op.type in ("SQUARE", "SQUARED_DIFFERENCE", "POW")
        or (op.type == "MUL" and len(set(wiring.inputs(op))) == 1)
        for op in ops
    )
    # A bare sum of squares is an L2 norm.
    divided = any(wiring.constant_operand(i, "MUL", "DIV") is not None for i in members)
    return ("MEAN" in types or ("SUM" in types and divided)) and any(squares)


def _before_centring(wiring: Wiring, tensor: int) -> int:
    """If the tensor is x minus its mean, then x, and else the tensor itself."""
    if (maker := wiring.maker.get(tensor)) is not None and wiring.ops[maker].type in ("SUB", "ADD"):
        for x in wiring.inputs(wiring.ops[maker])[:2]:
            if _Algebra(wiring, x, None).terms(tensor) == frozenset("xm"):
                return x
    return tensor


def _affine(
    wiring: Wiring, tensor: int, gamma: int | None, shifted: bool
) -> tuple[list[int], int | None]:
    """The scale and the shift that follow, unless they are already in."""
    found, reader = [], wiring.sole_reader(tensor)
    # The converter fuses the scale into the layers that follow, and keeps it for the residual.
    scales = [i for i in wiring.readers[tensor] if wiring.constant_operand(i, "MUL") is not None]
    if gamma is None and len(scales) == 1:
        (reader,) = scales
    if gamma is None and (gamma := wiring.constant_operand(reader, "MUL")) is not None:
        assert reader is not None
        found, shifted = [reader], False
        reader = wiring.sole_reader(wiring.ops[reader].outputs[0])
    if reader is not None and not shifted and wiring.constant_operand(reader, "ADD") is not None:
        found.append(reader)
    return found, gamma


class _Algebra:
    """Works out a tensor's terms, and collects the operators on the way."""

    def __init__(self, wiring: Wiring, x: int, inverse: int | None) -> None:
        self._wiring = wiring
        self._known: dict[int | None, Products | None] = {
            x: frozenset("x"),
            inverse: frozenset("i"),
        }
        self.ops: set[int] = set()
        self.gamma: int | None = None

    def terms(self, tensor: int) -> Products | None:
        if self._wiring.is_constant(tensor):
            return frozenset([""])
        if tensor not in self._known:
            self._known[tensor] = None
            maker = self._wiring.maker.get(tensor)
            if maker is not None and len(self.ops) < _MOST_OPS:
                self.ops.add(maker)
                self._known[tensor] = self._result(maker)
        return self._known[tensor]

    def _result(self, i: int) -> Products | None:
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


def norm_type(wiring: Wiring, x: int, average: int, gamma: int | None) -> str:
    """The kind of norm that averages `x` in operator `average`, with the learnt scale `gamma`."""
    outcome = wiring.run.outcomes[average]
    source, view = wiring.shape(x), outcome.inputs[0].shape if outcome.inputs[0] else ()
    axes = set(range(1, len(view)))
    with suppress(ShapeMismatch, Undetermined):
        axes = set(reduced_axes(Node(outcome.inputs, wiring.ops[average].options, ())))
    last = len(view) - 1
    averaged = prod(view[axis] for axis in axes)
    scales = wiring.size(gamma) if gamma is not None else 1

    if len(view) > len(source) and {1, last} <= axes and last - 1 not in axes:
        return _INSTANCE if view[last] == 1 else _GROUP  # [batch, ..., groups, channels in each]
    if last not in axes and (0 in axes or axes == set(range(1, last))):
        return _BATCH if 0 in axes else _INSTANCE
    if len(source) < 3 or scales == averaged or (axes == {last} and view == source):
        return LAYER
    spans_only_the_last = {axis for axis in axes if view[axis] > 1} == {last}
    if scales == 1 and spans_only_the_last and _is_transposed(view, source):
        return LAYER
    statistics = prod(source[1:]) // (averaged or 1)  # for each sample
    channels = (scales,) if scales > 1 else (source[1], source[-1])
    if averaged == source[-1] and scales == 1:
        return LAYER
    if statistics in channels:
        return _INSTANCE
    grouped = view != source and statistics > 0 and any(c % statistics == 0 for c in channels)
    return _GROUP if grouped else LAYER


def _is_transposed(view: Shape, source: Shape) -> bool:
    """The channels were moved to the end, which is where a layer norm wants them."""
    return view != source and view == (source[0], *source[2:], source[1])


def named_type(composite: str) -> str | None:
    """The kind that a composite's name states."""
    return next((kind for kind in _TYPES if composite.endswith(kind)), None)
