"""Find the constants that break an inference when only the inputs are given other sizes."""

from collections.abc import Iterator
from contextlib import suppress

from tflops.base.cost import Kind
from tflops.base.graph import is_known
from tflops.count.resize.follow import node_at
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import place_of
from tflops.ops import RuleTable
from tflops.ops.axes.site import Pin, Seen
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.symbolic import Undetermined

_ON_MAPS = (Kind.CONVOLUTION, Kind.POOLING, Kind.RESIZE)


def pins_between(stored: Run, given: Run, rules: RuleTable) -> dict[str, Pin]:
    """The operators whose constants do not suit the given size, in the order of running."""
    seen, visited = Seen(), set[int]()

    def compare(old: Run, new: Run) -> Iterator[tuple[str, Pin]]:
        visited.add(old.index)
        for position, op in enumerate(old.graph.ops):
            rule, nodes = rules[op.type], (node_at(old, position), node_at(new, position))
            if rule.pins and all(map(_has_known_shapes, nodes)):
                with suppress(
                    ShapeMismatch, Undetermined, ValueError, LookupError, ArithmeticError
                ):
                    if pin := rule.pins(*nodes, seen):
                        yield place_of(old.graph, old.index, position), pin
            if rule.kind in _ON_MAPS or op.type.endswith("PAD"):
                _see_maps(seen, *nodes, rule.roles.activation if rule.roles else 0)
            seen.has_layers |= rule.roles is not None
            partners = {run.index: run for run, _ in new.calls.get(position, ())[::-1]}
            for callee, _ in old.calls.get(position, ()):
                if callee.index in partners and callee.index not in visited:
                    yield from compare(callee, partners[callee.index])

    return dict(compare(stored, given))


def _has_known_shapes(node: Node) -> bool:
    return all(is_known(each.shape) for each in (*node.inputs, *node.outputs) if each)


def _see_maps(seen: Seen, old: Node, new: Node, data: int) -> None:
    maps = ((*node.inputs[data:][:1], *node.outputs[:1]) for node in (old, new))
    for before, after in zip(*maps, strict=True):
        if before and after and len(before.shape) == len(after.shape) == 4:
            seen.add_map(before.shape[1:3], after.shape[1:3])
