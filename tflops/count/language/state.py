"""The state of a signature: inputs that go out again, and how a run writes to each."""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Op, Shape, Signature, Subgraph
from tflops.count.walk.calls import decomposition_of
from tflops.ops import RuleTable

_CONVERSIONS = ("CAST", "QUANTIZE", "DEQUANTIZE")
_MOST_DEPTH = 2  # of composites inside composites


class Write(Enum):
    IN_PLACE = auto()  # new rows replace some of the old ones
    RING = auto()  # the same, by a choice between the old and the new for every row
    APPENDED = auto()  # it goes out longer than it came in
    BY_THE_CALLER = auto()  # a split cache, of which only the new rows go out
    WHOLE = auto()  # it has no axis for positions


class State(NamedTuple):
    tensor: int
    write: Write
    axis: int | None = None  # the one that counts positions, if the signature shows it


def named_inputs(model: Model, signature: Signature) -> dict[str, int]:
    graph, names = model.subgraphs[signature.subgraph], dict(signature.input_names)
    return {names.get(i) or graph.tensors[i].name: i for i in graph.inputs}


def state_of(model: Model, rules: RuleTable, signature: Signature) -> dict[str, State]:
    """The state, by input name. An output pairs with an input by data flow, or else by name."""
    graph, inputs = model.subgraphs[signature.subgraph], named_inputs(model, signature)
    outputs = {_stem(name): i for i, name in signature.output_names if i in graph.outputs}
    traced = _written(model, rules, graph, depth=0)
    written = {traced[i].tensor: traced[i] for i in graph.outputs if i in traced}
    found = {}
    for name, i in inputs.items():
        shape, output = graph.tensors[i].shape, outputs.get(_stem(name))
        if i in written:
            found[name] = written[i]
        elif output is not None and graph.tensors[output].shape == shape:
            found[name] = State(i, Write.WHOLE)
        elif output is not None:
            found[name] = State(
                i, Write.BY_THE_CALLER, _odd_axis(shape, graph.tensors[output].shape)
            )
    return found | _unnamed(graph, inputs, found, traced)


def _stem(name: str) -> str:
    """What an input's name shares with that of its next value."""
    plain = re.sub(r"past_key_values?|present", "kv", name).replace("slice", "cache")
    return re.sub(r"(?:^|_)(?:past|new|next|updated|in|out|input|output)(?=_|$)|[\W_]", "", plain)


def _unnamed(
    graph: Subgraph,
    inputs: Mapping[str, int],
    known: Mapping[str, State],
    traced: Mapping[int, State],
) -> dict[str, State]:
    """Beside a cache, an input with an output just like it is state too, whatever their names."""
    if all(state.write is Write.WHOLE for state in known.values()):
        return {}

    def form(i: int) -> tuple[Shape, str]:
        return graph.tensors[i].shape, graph.tensors[i].dtype

    spare = Counter(form(i) for i in graph.outputs if i not in traced)
    spare.subtract(form(each.tensor) for each in known.values() if each.write is Write.WHOLE)
    found = {}
    for name, i in inputs.items():
        if name not in known and spare[form(i)] > 0 and "int" not in graph.tensors[i].dtype:
            spare[form(i)] -= 1
            found[name] = State(i, Write.WHOLE)
    return found


def _written(model: Model, rules: RuleTable, graph: Subgraph, depth: int) -> dict[int, State]:
    """The tensors that are an input of the subgraph with new rows in it."""
    sources, found = {i: i for i in graph.inputs}, dict[int, State]()
    for op in graph.ops:
        if ABSENT in op.inputs or not (op.inputs and op.outputs):
            continue
        if op.type in _CONVERSIONS:
            if op.inputs[0] in sources:
                sources[op.outputs[0]] = sources[op.inputs[0]]
            if op.inputs[0] in found:
                found[op.outputs[0]] = found[op.inputs[0]]
        elif not sources.keys().isdisjoint(op.inputs):
            for output, state in _writes_of(model, rules, graph, op, depth):
                if state.tensor in sources:
                    found[output] = state._replace(tensor=sources[state.tensor])
    return found


def _writes_of(
    model: Model, rules: RuleTable, graph: Subgraph, op: Op, depth: int
) -> list[tuple[int, State]]:
    """Each output that is one of the operator's inputs with new rows in it."""
    inputs, shapes = op.inputs, [graph.tensors[i].shape for i in op.inputs]
    states = []
    if op.type.endswith("DYNAMIC_UPDATE_SLICE") and len(inputs) > 1:
        states = [State(inputs[0], Write.IN_PLACE, _odd_axis(shapes[0], shapes[1]))]
    elif op.type == "odml.update_external_kv_cache":  # key, value, positions, and their new rows
        pairs = zip(inputs[:2], shapes, shapes[3:], strict=False)
        states = [State(i, Write.IN_PLACE, _odd_axis(old, new)) for i, old, new in pairs]
    elif op.type == "CONCATENATION" and len(shapes[0]) > 2:
        states = [State(inputs[0], Write.APPENDED, op.options.number("axis") % len(shapes[0]))]
    elif op.type == "SELECT_V2" and len(inputs) == 3 and len(shapes[2]) > 2:
        states = [State(inputs[2], Write.RING, _odd_axis(shapes[0], (1,) * len(shapes[2])))]
    elif depth < _MOST_DEPTH and (index := decomposition_of(model, rules, op)) is not None:
        inner = model.subgraphs[index]
        outer = dict(zip(inner.inputs, inputs, strict=False))
        written = _written(model, rules, inner, depth + 1)
        return [
            (output, written[i]._replace(tensor=outer.get(written[i].tensor, ABSENT)))
            for output, i in zip(op.outputs, inner.outputs, strict=False)
            if i in written
        ]
    return list(zip(op.outputs, states, strict=False))


def _odd_axis(ours: Shape, theirs: Shape) -> int | None:
    """The only axis on which two shapes differ."""
    axes = [axis for axis, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
    return axes[0] if len(axes) == 1 and len(ours) == len(theirs) else None
