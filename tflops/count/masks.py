"""Find the constants that are attention masks, so that they are not counted as parameters.

A constant is a mask if it passes three tests:

- Its shape has a row for each query, a column for each key, and perhaps an axis for windows. It
  has no axis for attention heads, unlike most learned biases.
- It reaches a softmax without passing through a layer, unlike an embedding table.
- It has at most two distinct values, unlike a learned bias for a single head.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from enum import IntEnum
from functools import cache
from itertools import repeat
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.cost import Kind
from tflops.base.graph import Model, Op, Subgraph, Tensor
from tflops.count.walk.call_graph import composite_subgraph
from tflops.ops import RuleTable


class _Destination(IntEnum):
    """Where a tensor's values end up. If they go several ways, the highest member counts."""

    NOWHERE = 0
    SOFTMAX = 1
    ELSEWHERE = 2


class Mask(NamedTuple):
    """A constant that is used as an attention mask."""

    size: int  # its stored bytes
    is_proved: bool  # if not, its values cannot be read, and it may be a learned bias


def find_masks(model: Model, rules: RuleTable) -> dict[Hashable, Mask]:
    """Return the attention masks, by the location of their buffers."""
    masks = {}
    for location, tensor in _used_like_masks(model, rules).items():
        is_two_valued = model.values.is_two_valued(tensor)
        if tensor.constant and is_two_valued is not False:
            masks[location] = Mask(tensor.constant.size, is_proved=bool(is_two_valued))
    return masks


def _used_like_masks(model: Model, rules: RuleTable) -> dict[Hashable, Tensor]:
    """Return the constants that have a mask's shape and only reach a softmax, by location."""
    types = model.op_types
    has_scores = "SOFTMAX" in types and not types.isdisjoint(("BATCH_MATMUL", "FULLY_CONNECTED"))
    if not (has_scores or any(rules[name].kind is Kind.ATTENTION for name in types)):
        return {}
    tracer = _DestinationTracer(model, rules)
    masks = {}
    used_otherwise = set()  # tensors can share a buffer, and all of them must be masks
    for index, graph in enumerate(model.subgraphs):
        for i, tensor in enumerate(graph.tensors):
            if tensor.constant and (_has_mask_shape(tensor) or _is_stack_of_squares(tensor)):
                destination = tracer.destinations(index)[i]
                has_no_heads = _has_mask_shape(tensor) or i in tracer.shared_by_heads(index)
                spans_keys = tensor.shape[-1] in tracer.key_counts
                if has_no_heads and spans_keys and destination is _Destination.SOFTMAX:
                    masks[tensor.constant.location] = tensor
                elif destination is not _Destination.NOWHERE:
                    used_otherwise.add(tensor.constant.location)
    return {location: mask for location, mask in masks.items() if location not in used_otherwise}


def _has_mask_shape(tensor: Tensor) -> bool:
    """Whether it is a square matrix, apart from axes of 1, or is shaped [1, 1, queries, keys]."""
    shape = tensor.shape
    if len(shape) < 2 or len(shape) - shape.count(1) != 2 or shape[-1] == 1:
        return False
    return shape.count(shape[-1]) == 2 or (len(shape) == 4 and shape[:2] == (1, 1))


def _is_stack_of_squares(tensor: Tensor) -> bool:
    """Whether it is shaped [..., n, n], as both shifted-window masks and per-head biases are."""
    return len(tensor.shape) > 2 and tensor.shape[-2] == tensor.shape[-1] > 1


class _DestinationTracer:
    """Finds where each tensor's values end up, by going backwards through a subgraph."""

    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._model = model
        self._rules = rules
        self._destinations: dict[int, defaultdict[int, _Destination]] = {}
        self.shared_by_heads = cache(self._shared_by_heads)
        self.key_counts: set[int] = set()  # the lengths of the rows that go into a softmax

    def destinations(self, index: int, depth: int = 0) -> defaultdict[int, _Destination]:
        """Return the destination of each tensor of a subgraph."""
        if index not in self._destinations:
            graph = self._model.subgraphs[index]
            destinations = self._destinations[index] = defaultdict(lambda: _Destination.NOWHERE)
            destinations.update(dict.fromkeys(graph.outputs, _Destination.ELSEWHERE))
            for op in reversed(graph.ops):
                of_inputs = self._destinations_of_inputs(graph, op, destinations, depth)
                for tensor, destination in zip(op.inputs, of_inputs, strict=False):
                    destinations[tensor] = max(destinations[tensor], destination)
        return self._destinations[index]

    def _shared_by_heads(self, index: int) -> set[int]:
        """Return the tensors that become [windows, 1, queries, keys] without passing a layer."""
        graph = self._model.subgraphs[index]
        found = {
            i
            for i, tensor in enumerate(graph.tensors)
            if len(tensor.shape) > 3 and tensor.shape[-3] == 1 < tensor.shape[-4]
        }
        for op in reversed(graph.ops):
            if not (found.isdisjoint(op.outputs) or self._rules[op.type].roles):
                found.update(op.inputs)
        return found

    def _destinations_of_inputs(
        self, graph: Subgraph, op: Op, destinations: Mapping[int, _Destination], depth: int
    ) -> Iterable[_Destination]:
        """Return the destination of each of an operator's inputs, given those of its outputs."""
        rule = self._rules[op.type]
        inner = composite_subgraph(self._model, self._rules, op)
        if inner is not None and depth < bounds.CALL_DEPTH:
            return [
                self.destinations(inner, depth + 1)[i] for i in self._model.subgraphs[inner].inputs
            ]
        if op.type == "SOFTMAX" or rule.kind is Kind.ATTENTION:
            position = len(rule.data or ())  # of a softmax's input, or of fused attention's mask
            if scores := graph.input_of(op, position):
                self.key_counts.update(scores.shape[-1:])
            return [_Destination.ELSEWHERE] * position + [_Destination.SOFTMAX]
        if rule.roles or rule.calls or not rule.pure:
            return repeat(_Destination.ELSEWHERE)
        destination = max((destinations[i] for i in op.outputs), default=_Destination.NOWHERE)
        # PyTorch guards against rows that are all masked, with a test that feeds a later select.
        is_test = all(graph.tensors[i].dtype == "bool" for i in op.outputs)
        return repeat(
            _Destination.NOWHERE
            if is_test and destination is _Destination.ELSEWHERE
            else destination
        )
