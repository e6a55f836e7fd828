"""Recover the scope of each operator: the path of the module that it came from.

The path is in the name of the operator's output. For example, `model/block1/conv/Conv2D` gives the
scope `model/block1/conv`.

A converter that fuses operators joins their names with `;`, and names of neighbouring modules get
in too. So a layer goes to the module that owns its weights, and any other operator goes to the
first name.
"""

import re
from collections.abc import Container, Hashable
from functools import lru_cache

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph, Tensor
from tflops.base.text import shared_start
from tflops.ops import RuleTable

_MAX_LEVELS = 32
_MAX_NAMES = 16
# One level of a PyTorch path, which has the form package.module.Class_attribute.
_PYTORCH_LEVEL = re.compile(r"(?:(?:\w+|<locals>)\.)+(_*[A-Z]\w*)")
_PYTORCH_LAYER = re.compile(r"(?:^|/)[^_/]*(?:Linear|Conv|Dense)[^/]*$")
_TENSORFLOW_LAYER = re.compile(
    r"/(?:Conv[23]D|convolution|depthwise|\w*MatMul|(?:separable_)?conv)\w*$"
)
HEAD = "lm_head"


def scopes_of(graph: Subgraph, rules: RuleTable) -> list[str]:
    """Return each operator's scope, with `/` between levels. It is empty if no name has one."""
    graph_outputs = set(graph.outputs)
    claimed: set[str] = set()  # the PyTorch modules that already have a layer
    scopes: list[str] = []
    heads: list[int] = []  # the positions of a language model's output layers
    tables = {
        _location(graph.input_of(op, position))
        for op in graph.ops
        if rules[op.type].kind is Kind.LOOKUP
        for position in range(len(op.inputs))
    } - {None}
    for op in graph.ops:
        name = graph.tensors[op.outputs[0]].name if op.outputs else ""
        roles = rules[op.type].roles
        scope = (
            _layer_scope(op, name, _weights_name(graph, op, roles.weights), claimed)
            if roles
            else ""
        )
        scope = scope or _scope_in(name)
        if not scope and not graph_outputs.isdisjoint(op.outputs):
            weights = _weights_name(graph, op, roles.weights if roles else 1)
            # The converter renames a model's outputs, but not the last layer's weights.
            scope = _scope_in(weights.replace("/ReadVariableOp", ""))
        if not scope and roles and ("logits" in name or _is_tied(graph, op, roles.weights, tables)):
            heads.append(len(scopes))  # its weights are the embedding table, which has no path
        scopes.append(scope)
    for i in heads:
        shared = shared_start(scope.split("/") for scope in set(scopes) if scope)
        scopes[i] = "/".join([*shared, HEAD])
    return scopes


def _is_tied(graph: Subgraph, op: Op, weights: int, tables: Container[Hashable]) -> bool:
    """Whether a layer's weights are also the table of a lookup."""
    return _location(graph.input_of(op, weights)) in tables


def _location(tensor: Tensor | None) -> Hashable:
    return tensor and tensor.constant and tensor.constant.location


def _weights_name(graph: Subgraph, op: Op, position: int) -> str:
    weights = graph.input_of(op, position)
    return weights.name if weights and weights.constant else ""


def _layer_scope(op: Op, name: str, weights: str, claimed: set[str]) -> str:
    """Return the scope of a layer, given the names of its output and its weights, or ""."""
    names = [
        each
        for each in name.split(";", 2 * _MAX_NAMES)[: 2 * _MAX_NAMES]
        if "/" in each or "." in each
    ]
    if names and is_pytorch(names[0]):
        # PyTorch's weights can bear a neighbour's name too, but each module runs its own layer.
        layers = [scope for scope in map(_scope_in, names) if _PYTORCH_LAYER.search(scope)]
        unclaimed = [scope for scope in layers if scope not in claimed]
        owner = (unclaimed or layers or [""])[0]
        claimed.add(owner)
        return owner
    named = {_scope_in(each): each for each in names if _TENSORFLOW_LAYER.search(each[-64:])}
    owners = list(named) if len(named) < 2 else [s for s in named if f"{s}/" in weights]
    if len(owners) != 1 and op.type == "DEPTHWISE_CONV_2D":
        owners = [scope for scope, each in named.items() if "depthwise" in each.split("/")[-1]]
    return owners[0] if len(owners) == 1 else ""


def is_pytorch(name: str) -> bool:
    """Whether a tensor's name starts with the path of a PyTorch module."""
    first = name[:512].partition("/")[0]
    return "." in first and bool(_PYTORCH_LEVEL.fullmatch(first))


def _scope_in(name: str) -> str:
    """Return the scope in the first of the names that are joined by `;`."""
    if "/" not in name and "." not in name:
        return ""
    return _scope_of_path(name.partition(";")[0])


@lru_cache(maxsize=4096)
def _scope_of_path(path: str) -> str:
    levels = path.split("/", _MAX_LEVELS)
    if is_pytorch(path):
        return "/".join(_without_package(level) for level in levels[:_MAX_LEVELS] if level)
    # TensorFlow ends with the operation's own name, which has two levels for this one.
    own = 2 if len(levels) > 2 and levels[-2:] == ["separable_conv2d", "depthwise"] else 1
    return "/".join(filter(None, levels[:-own]))


def _without_package(level: str) -> str:
    found = _PYTORCH_LEVEL.match(level[:512])
    return level[found.start(1) :] if found else level
