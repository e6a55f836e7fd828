"""Work out a model's precision, such as float32, dynamic-range or int8.

The precision comes from the types of the layers, which are the operators with MACs. A model is
"mixed" if it has both integer and float layers, or any float operator between two integer layers.
Float operators before the first layer or after the last do not make it mixed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import operator_label
from tflops.measure.patterns.storage import StoredForms, passed_to, stored_forms_in
from tflops.ops import RuleTable
from tflops.ops.rule import Flow

_FLOATS = {"float32", "float16", "bfloat16", "float64", "complex64", "complex128"}
_HALVES = ("float16", "bfloat16")
_INTEGERS = ("int16", "uint8", "int8")  # most demanding first, as that one names the model
_QUANTIZED_WEIGHTS = ("dynamic-range", "weight-only")
PRECISIONS = ("float32", "float16", *_QUANTIZED_WEIGHTS, *_INTEGERS, "mixed")


class Precision(NamedTuple):
    """A model's precision. The name is None if no layer has a known one."""

    name: str | None
    float_work: tuple[str, ...] = ()  # the operators that make it mixed


class _Layer(NamedTuple):
    run: Run
    position: int
    precision: str


def precision_of(entry: Run, rules: RuleTable) -> Precision:
    """Return the precision of an inference."""
    layers = list(_layers(entry, rules, {}, set()))
    if float_work := _float_work_among_integers(entry, layers, rules):
        return Precision("mixed", float_work)
    macs = Counter[str]()
    for run, position, precision in layers:
        macs[precision] += run.outcomes[position].cost.macs
    # A converter leaves small layers in float, so one with quantized weights is enough.
    quantized = sorted(_QUANTIZED_WEIGHTS, key=lambda name: -macs[name])
    for name in (*_INTEGERS, *quantized, "float16", "float32"):
        if name in macs:
            return Precision(name)
    return Precision(None)


def _float_work_among_integers(
    entry: Run, layers: list[_Layer], rules: RuleTable
) -> tuple[str, ...]:
    """Return the labels of the operators that make a model with integer layers mixed."""
    integer_layers = [each for each in layers if not _is_float(each.precision)]
    if not integer_layers:
        return ()
    found = [(each.run, each.position) for each in layers if _is_float(each.precision)]
    islands = _FloatIslands(integer_layers, rules)
    found += islands.find_in(entry, follows_layer=False, precedes_layer=False)
    # QUANTIZE and DEQUANTIZE are named only if there is no other float work.
    work = [(run, i) for run, i in found if rules[run.graph.ops[i].type].kind != Kind.QUANTIZATION]
    labels = [operator_label(run.graph, run.index, i) for run, i in work or found]
    return tuple(dict.fromkeys(labels))


def _is_float(precision: str) -> bool:
    return precision in _FLOATS or precision in _QUANTIZED_WEIGHTS


def _layers(run: Run, rules: RuleTable, passed: StoredForms, seen: set[int]) -> Iterator[_Layer]:
    """Yield the layers of a run and its callees, once for each subgraph.

    `passed` has the stored tensors behind the subgraph's inputs.
    """
    seen.add(run.index)
    graph = run.graph
    forms = None  # traced only if they are needed
    for position, op in enumerate(graph.ops):
        if roles := rules[op.type].roles:
            first = op.input(roles.activation)
            second = op.input(roles.weights)
            if first is None or second is None:
                continue
            if run.operands[first].constant and not run.operands[second].constant:
                first, second = second, first  # the weights are on the left
            data = graph.tensors[first]
            stored = weights = graph.tensors[second]
            if data.dtype in _FLOATS and not weights.constant:
                if forms is None:
                    forms = stored_forms_in(graph, rules, passed)
                stored = forms[second].tensor if second in forms else weights
            yield _Layer(run, position, _layer_precision(data.dtype, weights.dtype, stored.dtype))
        for callee, _ in run.calls.get(position, ()):
            if callee.index not in seen:
                if forms is None:
                    forms = stored_forms_in(graph, rules, passed)
                yield from _layers(callee, rules, passed_to(callee.graph, op, forms), seen)


def _layer_precision(data: str, weights: str, stored: str) -> str:
    """Name a layer's precision from the types of its data, and its weights as read and stored."""
    if data not in _FLOATS:
        return data
    if weights not in _FLOATS:
        return "dynamic-range"
    if stored not in _FLOATS:
        return "weight-only"
    return "float16" if data in _HALVES or stored in _HALVES else data


class _FloatIslands:
    """Finds the float operators that follow one integer layer and lead to another."""

    def __init__(self, integer: list[_Layer], rules: RuleTable) -> None:
        self._rules = rules
        self._layers = defaultdict[int, set[int]](set)  # their positions, by subgraph
        for run, position, _ in integer:
            self._layers[run.index].add(position)
        self._has_layers = dict.fromkeys([each.run.index for each in integer], True)
        self._seen: set[tuple[int, bool, bool]] = set()

    def find_in(
        self, run: Run, *, follows_layer: bool, precedes_layer: bool
    ) -> Iterator[tuple[Run, int]]:
        """Yield each such operator in a run and its callees, as its run and its position.

        `follows_layer` says whether the subgraph's inputs come from an integer layer, and
        `precedes_layer` whether its outputs lead to one.
        """
        graph = run.graph
        floats = {
            i for i, each in enumerate(run.operands) if each.dtype in _FLOATS and not each.constant
        }
        key = (run.index, follows_layer, precedes_layer)
        if key in self._seen or not (floats or run.calls):
            return
        self._seen.add(key)
        after_layer = set(graph.inputs if follows_layer else ())
        layers = self._layers[run.index] | {
            i for i in run.calls if self._runs_integer_layer(run, i)
        }
        for i, op in enumerate(graph.ops):
            if i in layers or not after_layer.isdisjoint(op.inputs):
                # A size that is worked out from a tensor's shape does not follow its data.
                after_layer.update(each for each in op.outputs if run.operands[each].value is None)
        before_layer = set(graph.outputs if precedes_layer else ())
        for i, op in reversed(list(enumerate(graph.ops))):
            if i in layers or not before_layer.isdisjoint(op.outputs):
                before_layer.update(op.inputs)
        for i, op in enumerate(graph.ops):
            if i not in run.calls and floats.isdisjoint(op.inputs + op.outputs):
                continue
            follows = not after_layer.isdisjoint(op.inputs)
            leads = not before_layer.isdisjoint(op.outputs)
            if calls := self._rules[op.type].calls:
                # All of a loop's body lies between its layer in one iteration and in the next.
                repeats = calls.flow is Flow.LOOP and self._runs_integer_layer(run, i)
                for callee, _ in run.calls.get(i, ()):
                    yield from self.find_in(
                        callee, follows_layer=follows or repeats, precedes_layer=leads or repeats
                    )
            elif follows and leads:
                yield run, i

    def _runs_integer_layer(self, run: Run, i: int) -> bool:
        """Whether operator `i` is an integer layer, or calls a subgraph with one."""
        callees = (callee for callee, _ in run.calls.get(i, ()))
        return i in self._layers[run.index] or any(map(self._has_integer_layer, callees))

    def _has_integer_layer(self, run: Run) -> bool:
        if run.index not in self._has_layers:
            self._has_layers[run.index] = any(self._runs_integer_layer(run, i) for i in run.calls)
        return self._has_layers[run.index]
