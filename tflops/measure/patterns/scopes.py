"""Recover the module that each operator came from, by the names of its tensors.

A converter that fuses operators joins their names with `;`, and neighbours get in. So a layer
goes to the module that owns its weights, and any other operator to the first name.
"""

import re
from collections.abc import Container, Hashable
from functools import lru_cache

from tflops.base.cost import Kind
from tflops.base.graph import Op, Subgraph, Tensor
from tflops.base.text import shared_start
from tflops.ops import RuleTable

_DEEPEST = 32
_MOST_NAMES = 16
_PYTORCH_LEVEL = re.compile(
    r"(?:(?:\w+|<locals>)\.)+(_*[A-Z]\w*)"
)  # package.module.Class_attribute
_PYTORCH_LAYER = re.compile(r"(?:^|/)[^_/]*(?:Linear|Conv|Dense)[^/]*$")
_TENSORFLOW_LAYER = re.compile(
    r"/(?:Conv[23]D|convolution|depthwise|\w*MatMul|(?:separable_)?conv)\w*$"
)
HEAD = "lm_head"


def scopes_of(graph: Subgraph, rules: RuleTable) -> list[str]:
    """For each operator, levels joined by `/`, or nothing if the names do not tell."""
    results, claimed = set(graph.outputs), set[str]()
    scopes, heads = list[str](), list[int]()
    tables = {
        _location(graph.input_of(op, position))
        for op in graph.ops
        if rules[op.type].kind is Kind.LOOKUP
        for position in range(len(op.inputs))
    } - {None}
    for op in graph.ops:
        name = graph.tensors[op.outputs[0]].name if op.outputs else ""
        roles = rules[op.type].roles
        scope = _owner(op, name, _weights_name(graph, op, roles.weights), claimed) if roles else ""
        scope = scope or _scope_in(name)
        if not scope and not results.isdisjoint(op.outputs):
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
    return _location(graph.input_of(op, weights)) in tables


def _location(tensor: Tensor | None) -> Hashable:
    return tensor and tensor.constant and tensor.constant.location


def _weights_name(graph: Subgraph, op: Op, position: int) -> str:
    weights = graph.input_of(op, position)
    return weights.name if weights and weights.constant else ""


def _owner(op: Op, name: str, weights: str, claimed: set[str]) -> str:
    names = [
        each
        for each in name.split(";", 2 * _MOST_NAMES)[: 2 * _MOST_NAMES]
        if "/" in each or "." in each
    ]
    if names and is_pytorch(names[0]):
        # PyTorch's weights can bear a neighbour's name too, but each module runs its own layer.
        layers = [scope for scope in map(_scope_in, names) if _PYTORCH_LAYER.search(scope)]
        owner = next(
            (scope for scope in layers if scope not in claimed), layers[0] if layers else ""
        )
        claimed.add(owner)
        return owner
    named = {_scope_in(each): each for each in names if _TENSORFLOW_LAYER.search(each[-64:])}
    owners = list(named) if len(named) < 2 else [s for s in named if f"{s}/" in weights]
    if len(owners) != 1 and op.type == "DEPTHWISE_CONV_2D":
        owners = [scope for scope, each in named.items() if "depthwise" in each.split("/")[-1]]
    return owners[0] if len(owners) == 1 else ""


def is_pytorch(name: str) -> bool:
    first = name[:512].partition("/")[0]
    return "." in first and bool(_PYTORCH_LEVEL.fullmatch(first))


def _scope_in(name: str) -> str:
    if "/" not in name and "." not in name:
        return ""
    return _scope_of_path(name.partition(";")[0])


@lru_cache(maxsize=4096)
def _scope_of_path(path: str) -> str:
    levels = path.split("/", _DEEPEST)
    if is_pytorch(path):
        return "/".join(_without_package(level) for level in levels[:_DEEPEST] if level)
    # TensorFlow ends with the operation's own name, which has two levels for this one.
    own = 2 if len(levels) > 2 and levels[-2:] == ["separable_conv2d", "depthwise"] else 1
    return "/".join(filter(None, levels[:-own]))


def _without_package(level: str) -> str:
    found = _PYTORCH_LEVEL.match(level[:512])
    return level[found.start(1) :] if found else level
