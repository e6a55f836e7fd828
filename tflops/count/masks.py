"""Find attention masks, which are constants and no parameters.

A mask has a row for each query and a column for each key, and perhaps an axis for windows. It has
no axis for heads, unlike most learned biases. It reaches a softmax and no layer before that, unlike
an embedding table. It holds at most two values, unlike a learned bias for a single head.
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
from tflops.count.walk.calls import decomposition_of
from tflops.ops import RuleTable


class _End(IntEnum):
    """Where a tensor's values go. Of several ways, the worst counts."""

    NOWHERE = 0
    SOFTMAX = 1
    ELSEWHERE = 2


class Mask(NamedTuple):
    size: int  # its stored bytes
    is_proved: bool  # if not, its values cannot be read, and it may be a learned bias


def masks_of(model: Model, rules: RuleTable) -> dict[Hashable, Mask]:
    """The attention masks, by the location of their buffers."""
    masks = {}
    for location, tensor in _used_like_masks(model, rules).items():
        is_two_valued = model.values.is_two_valued(tensor)
        if tensor.constant and is_two_valued is not False:
            masks[location] = Mask(tensor.constant.size, is_proved=bool(is_two_valued))
    return masks


def _used_like_masks(model: Model, rules: RuleTable) -> dict[Hashable, Tensor]:
    """The constants that have a mask's shape and go where one does, by their locations."""
    types = model.op_types
    has_scores = "SOFTMAX" in types and not types.isdisjoint(("BATCH_MATMUL", "FULLY_CONNECTED"))
    if not (has_scores or any(rules[name].kind is Kind.ATTENTION for name in types)):
        return {}
    tracer, masks, others = _Tracer(model, rules), {}, set()
    for index, graph in enumerate(model.subgraphs):
        for i, tensor in enumerate(graph.tensors):
            if tensor.constant and (_is_shaped_like_one(tensor) or _is_stack_of_squares(tensor)):
                ends = tracer.ends(index)
                is_mask = _is_shaped_like_one(tensor) or i in tracer.for_all_heads(index)
                if is_mask and ends[i] is _End.SOFTMAX and tensor.shape[-1] in tracer.key_counts:
                    masks[tensor.constant.location] = tensor
                elif ends[i] is not _End.NOWHERE:
                    others.add(tensor.constant.location)
    return {location: tensor for location, tensor in masks.items() if location not in others}


def _is_shaped_like_one(tensor: Tensor) -> bool:
    shape = tensor.shape
    if len(shape) < 2 or len(shape) - shape.count(1) != 2 or shape[-1] == 1:
        return False
    return shape.count(shape[-1]) == 2 or (len(shape) == 4 and shape[:2] == (1, 1))


def _is_stack_of_squares(tensor: Tensor) -> bool:
    """The masks of shifted windows have this shape, but so do the biases of heads."""
    return len(tensor.shape) > 2 and tensor.shape[-2] == tensor.shape[-1] > 1


class _Tracer:
    def __init__(self, model: Model, rules: RuleTable) -> None:
        self._model = model
        self._rules = rules
        self._ends: dict[int, defaultdict[int, _End]] = {}
        self.for_all_heads = cache(self._for_all_heads)
        self.key_counts: set[int] = set()  # the lengths of the rows that go into a softmax

    def ends(self, index: int, depth: int = 0) -> defaultdict[int, _End]:
        if index not in self._ends:
            graph = self._model.subgraphs[index]
            ends = self._ends[index] = defaultdict(lambda: _End.NOWHERE)
            ends.update(dict.fromkeys(graph.outputs, _End.ELSEWHERE))
            for op in reversed(graph.ops):
                for tensor, end in zip(
                    op.inputs, self._through(graph, op, ends, depth), strict=False
                ):
                    ends[tensor] = max(ends[tensor], end)
        return self._ends[index]

    def _for_all_heads(self, index: int) -> set[int]:
        """The tensors that come to be shaped [windows, 1, queries, keys], before any layer."""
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

    def _through(
        self, graph: Subgraph, op: Op, ends: Mapping[int, _End], depth: int
    ) -> Iterable[_End]:
        """Where the values of each of an operator's inputs end up."""
        rule, inner = self._rules[op.type], decomposition_of(self._model, self._rules, op)
        if inner is not None and depth < bounds.CALL_DEPTH:
            return [self.ends(inner, depth + 1)[i] for i in self._model.subgraphs[inner].inputs]
        if op.type == "SOFTMAX" or rule.kind is Kind.ATTENTION:
            others = len(rule.data or ())  # queries, keys and values come before the mask
            if scores := graph.input_of(op, others):
                self.key_counts.update(scores.shape[-1:])
            return [_End.ELSEWHERE] * others + [_End.SOFTMAX]
        if rule.roles or rule.calls or not rule.pure:
            return repeat(_End.ELSEWHERE)
        end = max((ends[i] for i in op.outputs), default=_End.NOWHERE)
        # PyTorch guards against rows that are all masked, with a test that steers a later step.
        is_test = all(graph.tensors[i].dtype == "bool" for i in op.outputs)
        return repeat(_End.NOWHERE if is_test and end is _End.ELSEWHERE else end)
