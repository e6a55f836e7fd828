"""Recover the module that an operator came from, by the names of its tensors."""

import re

from tflops.graph import ABSENT, Op, Subgraph

_DEEPEST = 32
_MOST_OUTPUTS = 64  # keeps the search short in a model with thousands
_PYTORCH_LEVEL = re.compile(r"(?:\w+\.)+(_*[A-Z]\w*)")  # package.module.Class_attribute


def scope_of(graph: Subgraph, op: Op) -> str:
    """Levels joined by `/`, or empty if the names do not tell."""
    if not op.outputs:
        return ""
    scope = _scope_in(graph.tensors[op.outputs[0]].name)
    if not scope and op.outputs[0] in graph.outputs[:_MOST_OUTPUTS]:
        # The converter renames a model's outputs, but the last layer's weights keep their names.
        weights = [graph.tensors[i] for i in op.inputs[1:2] if i != ABSENT]
        if weights and weights[0].constant:
            return _scope_in(weights[0].name.replace("/ReadVariableOp", ""))
    return scope


def _scope_in(name: str) -> str:
    if "/" not in name and "." not in name:
        return ""
    # Fusion appends other names after `;`, some from layers that merely share a constant.
    levels = name.partition(";")[0].split("/", _DEEPEST)
    if "." in levels[0] and _PYTORCH_LEVEL.fullmatch(levels[0][:512]):
        return "/".join(_without_package(level) for level in levels[:_DEEPEST] if level)
    return "/".join(filter(None, levels[:-1]))  # TensorFlow ends with the operation's own name


def _without_package(level: str) -> str:
    found = _PYTORCH_LEVEL.match(level[:512])
    return level[found.start(1) :] if found else level
