"""How a model's layers compute, and the float work that stands among integer layers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import operator_label
from tflops.measure.patterns.storage import Origins, origins_in, passed_to
from tflops.ops import RuleTable
from tflops.ops.rule import Flow

_FLOATS = {"float32", "float16", "bfloat16", "float64", "complex64", "complex128"}
_HALVES = ("float16", "bfloat16")
_INTEGERS = ("int16", "uint8", "int8")  # the first that occurs is what a chip must have
_QUANTIZED_WEIGHTS = ("dynamic-range", "weight-only")


class Precision(NamedTuple):
    name: str | None
    float_work: tuple[str, ...] = ()  # the operators that make it mixed


class _Layer(NamedTuple):
    run: Run
    position: int
    precision: str


def precision_of(entry: Run, rules: RuleTable) -> Precision:
    layers = list(_layers(entry, rules, {}, set()))
    macs = Counter[str]()
    for run, position, precision in layers:
        macs[precision] += run.outcomes[position].cost.macs
    integer = [each for each in layers if not _is_float(each.precision)]
    if integer:
        floats = [(each.run, each.position) for each in layers if _is_float(each.precision)]
        between = _Islands(integer, rules).within(entry, is_after=False, is_before=False)
        if found := [*floats, *between]:
            # Conversions are to blame only where nothing else is.
            work = [
                (r, i) for r, i in found if rules[r.graph.ops[i].type].kind != Kind.QUANTIZATION
            ]
            places = (operator_label(run.graph, run.index, i) for run, i in work or found)
            return Precision("mixed", tuple(dict.fromkeys(places)))
    # A converter leaves small layers in float, so one with quantized weights is enough.
    quantized = sorted(filter(macs.__contains__, _QUANTIZED_WEIGHTS), key=lambda name: -macs[name])
    names = (*_INTEGERS, *quantized, "float16", "float32")
    return Precision(next(filter(macs.__contains__, names), None))


def _is_float(precision: str) -> bool:
    return precision in _FLOATS or precision in _QUANTIZED_WEIGHTS


def _layers(run: Run, rules: RuleTable, passed: Origins, seen: set[int]) -> Iterator[_Layer]:
    """The layers of each subgraph that can run. `passed` has the weights behind its inputs."""
    seen.add(run.index)
    graph, origins = run.graph, None
    for position, op in enumerate(graph.ops):
        if roles := rules[op.type].roles:
            first, second = op.input(roles.activation), op.input(roles.weights)
            if first is None or second is None:
                continue
            if run.operands[first].constant and not run.operands[second].constant:
                first, second = second, first
            data = graph.tensors[first]
            stored = weights = graph.tensors[second]
            if data.dtype in _FLOATS and not weights.constant:
                if origins is None:
                    origins = origins_in(graph, rules, passed)
                stored = origins[second].tensor if second in origins else weights
            yield _Layer(run, position, _of_a_layer(data.dtype, weights.dtype, stored.dtype))
        for callee, _ in run.calls.get(position, ()):
            if callee.index not in seen:
                if origins is None:
                    origins = origins_in(graph, rules, passed)
                yield from _layers(callee, rules, passed_to(callee.graph, op, origins), seen)


def _of_a_layer(data: str, weights: str, stored: str) -> str:
    if data not in _FLOATS:
        return data
    if weights not in _FLOATS:
        return "dynamic-range"
    if stored not in _FLOATS:
        return "weight-only"
    return "float16" if data in _HALVES or stored in _HALVES else data


class _Islands:
    """Finds float work that follows one integer layer and leads to another."""

    def __init__(self, integer: list[_Layer], rules: RuleTable) -> None:
        self._rules = rules
        self._layers = defaultdict[int, set[int]](set)  # their positions, by subgraph
        for run, position, _ in integer:
            self._layers[run.index].add(position)
        self._has_layers = dict.fromkeys([each.run.index for each in integer], True)
        self._seen: set[tuple[int, bool, bool]] = set()

    def within(self, run: Run, *, is_after: bool, is_before: bool) -> Iterator[tuple[Run, int]]:
        """`is_after` and `is_before` say so of the subgraph's inputs and its results."""
        graph = run.graph
        floats = {i for i, e in enumerate(run.operands) if e.dtype in _FLOATS and not e.constant}
        if (key := (run.index, is_after, is_before)) in self._seen or not (floats or run.calls):
            return
        self._seen.add(key)
        after = set(graph.inputs if is_after else ())
        layers = self._layers[run.index] | {i for i in run.calls if self._is_layer(run, i)}
        for i, op in enumerate(graph.ops):
            if i in layers or not after.isdisjoint(op.inputs):
                # A size that is worked out from a tensor's shape does not follow its data.
                after.update(each for each in op.outputs if run.operands[each].value is None)
        before = set(graph.outputs if is_before else ())
        for i, op in reversed(list(enumerate(graph.ops))):
            if i in layers or not before.isdisjoint(op.outputs):
                before.update(op.inputs)
        for i, op in enumerate(graph.ops):
            if i not in run.calls and floats.isdisjoint(op.inputs + op.outputs):
                continue
            follows, leads = not after.isdisjoint(op.inputs), not before.isdisjoint(op.outputs)
            if calls := self._rules[op.type].calls:
                repeats = calls.flow is Flow.LOOP and self._is_layer(run, i)
                for callee, _ in run.calls.get(i, ()):
                    yield from self.within(
                        callee, is_after=follows or repeats, is_before=leads or repeats
                    )
            elif follows and leads:
                yield run, i

    def _is_layer(self, run: Run, i: int) -> bool:
        """Whether it is an integer layer, or calls one."""
        callees = (callee for callee, _ in run.calls.get(i, ()))
        return i in self._layers[run.index] or any(map(self._holds_a_layer, callees))

    def _holds_a_layer(self, run: Run) -> bool:
        if run.index not in self._has_layers:
            self._has_layers[run.index] = any(self._is_layer(run, i) for i in run.calls)
        return self._has_layers[run.index]
