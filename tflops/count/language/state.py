"""Find the state of a signature: the inputs whose next value is one of its outputs.

A KV cache is the usual example. How the graph writes to it shows which axis counts positions.
"""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from tflops.base.graph import ABSENT, Model, Op, Shape, Signature, Subgraph
from tflops.count.walk.call_graph import composite_subgraph
from tflops.ops import RuleTable

_CONVERSIONS = ("CAST", "QUANTIZE", "DEQUANTIZE")
_MAX_COMPOSITE_DEPTH = 2  # how far to look into nested composites


class Write(Enum):
    """How a run updates a piece of state."""

    IN_PLACE = auto()  # new rows replace some of the old ones
    RING = auto()  # the same, by a choice between the old and the new for every row
    APPENDED = auto()  # it goes out longer than it came in
    BY_THE_CALLER = auto()  # a split cache, of which only the new rows go out
    WHOLE = auto()  # it has no axis for positions


class State(NamedTuple):
    """An input that is state, and how a run updates it."""

    tensor: int
    write: Write
    axis: int | None = None  # the one that counts positions, if the signature shows it


def named_inputs(model: Model, signature: Signature) -> dict[str, int]:
    """Return the input tensors of a signature, by name."""
    graph = model.subgraphs[signature.subgraph]
    names = dict(signature.input_names)
    return {names.get(i) or graph.tensors[i].name: i for i in graph.inputs}


def state_of(model: Model, rules: RuleTable, signature: Signature) -> dict[str, State]:
    """Return a signature's state, by input name.

    An output is paired with an input by data flow, or else by name, or else by shape.
    """
    graph = model.subgraphs[signature.subgraph]
    inputs = named_inputs(model, signature)
    outputs = {_pairing_key(name): i for i, name in signature.output_names if i in graph.outputs}
    traced = _updated_inputs(model, rules, graph, depth=0)
    written = {traced[i].tensor: traced[i] for i in graph.outputs if i in traced}
    found = {}
    for name, i in inputs.items():
        shape = graph.tensors[i].shape
        output = outputs.get(_pairing_key(name))
        if i in written:
            found[name] = written[i]
        elif output is not None and graph.tensors[output].shape == shape:
            found[name] = State(i, Write.WHOLE)
        elif output is not None:
            axis = _only_differing_axis(shape, graph.tensors[output].shape)
            found[name] = State(i, Write.BY_THE_CALLER, axis)
    return found | _state_paired_by_shape(graph, inputs, found, traced)


def _pairing_key(name: str) -> str:
    """Return the part of a name that an input shares with the output that is its next value.

    For example, `past_key_values.0.key` and `present.0.key` both give `kv0key`.
    """
    plain = re.sub(r"past_key_values?|present", "kv", name).replace("slice", "cache")
    return re.sub(r"(?:^|_)(?:past|new|next|updated|in|out|input|output)(?=_|$)|[\W_]", "", plain)


def _state_paired_by_shape(
    graph: Subgraph,
    inputs: Mapping[str, int],
    known: Mapping[str, State],
    traced: Mapping[int, State],
) -> dict[str, State]:
    """Return the remaining inputs that an unpaired output matches in shape and type.

    That is enough evidence only in a signature that is already known to have a cache.
    """
    if all(state.write is Write.WHOLE for state in known.values()):
        return {}

    def shape_and_type(i: int) -> tuple[Shape, str]:
        return graph.tensors[i].shape, graph.tensors[i].dtype

    unpaired = Counter(shape_and_type(i) for i in graph.outputs if i not in traced)
    unpaired.subtract(
        shape_and_type(each.tensor) for each in known.values() if each.write is Write.WHOLE
    )
    found = {}
    for name, i in inputs.items():
        if (
            name not in known
            and unpaired[shape_and_type(i)] > 0
            and "int" not in graph.tensors[i].dtype
        ):
            unpaired[shape_and_type(i)] -= 1
            found[name] = State(i, Write.WHOLE)
    return found


def _updated_inputs(
    model: Model, rules: RuleTable, graph: Subgraph, depth: int
) -> dict[int, State]:
    """Return the tensors that are an input of the subgraph with new rows written into it."""
    sources = {i: i for i in graph.inputs}  # the input that each tensor is a conversion of
    found: dict[int, State] = {}
    for op in graph.ops:
        if ABSENT in op.inputs or not (op.inputs and op.outputs):
            continue
        if op.type in _CONVERSIONS:
            if op.inputs[0] in sources:
                sources[op.outputs[0]] = sources[op.inputs[0]]
            if op.inputs[0] in found:
                found[op.outputs[0]] = found[op.inputs[0]]
        elif not sources.keys().isdisjoint(op.inputs):
            for output, state in _updates_by(model, rules, graph, op, depth):
                if state.tensor in sources:
                    found[output] = state._replace(tensor=sources[state.tensor])
    return found


def _updates_by(
    model: Model, rules: RuleTable, graph: Subgraph, op: Op, depth: int
) -> list[tuple[int, State]]:
    """Return each output that is one of the operator's inputs with new rows written into it."""
    inputs = op.inputs
    shapes = [graph.tensors[i].shape for i in inputs]
    states = []
    if op.type.endswith("DYNAMIC_UPDATE_SLICE") and len(inputs) > 1:
        states = [State(inputs[0], Write.IN_PLACE, _only_differing_axis(shapes[0], shapes[1]))]
    elif op.type == "odml.update_external_kv_cache":  # key, value, positions, and their new rows
        pairs = zip(inputs[:2], shapes, shapes[3:], strict=False)
        states = [State(i, Write.IN_PLACE, _only_differing_axis(old, new)) for i, old, new in pairs]
    elif op.type == "CONCATENATION" and len(shapes[0]) > 2:
        states = [State(inputs[0], Write.APPENDED, op.options.number("axis") % len(shapes[0]))]
    elif op.type == "SELECT_V2" and len(inputs) == 3 and len(shapes[2]) > 2:
        states = [
            State(inputs[2], Write.RING, _only_differing_axis(shapes[0], (1,) * len(shapes[2])))
        ]
    elif (
        depth < _MAX_COMPOSITE_DEPTH and (index := composite_subgraph(model, rules, op)) is not None
    ):
        inner = model.subgraphs[index]
        outer = dict(zip(inner.inputs, inputs, strict=False))
        written = _updated_inputs(model, rules, inner, depth + 1)
        return [
            (output, written[i]._replace(tensor=outer.get(written[i].tensor, ABSENT)))
            for output, i in zip(op.outputs, inner.outputs, strict=False)
            if i in written
        ]
    return list(zip(op.outputs, states, strict=False))


def _only_differing_axis(ours: Shape, theirs: Shape) -> int | None:
    """Return the axis on which two shapes differ, or None unless there is exactly one."""
    axes = [axis for axis, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
    return axes[0] if len(axes) == 1 and len(ours) == len(theirs) else None
