"""Give a model with a fixed context another one, by following the cache's axis through the graph.

The context often equals an unrelated size, so no size is ever replaced for its value.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable

from tflops.analysis.resize.axes import SHAPE_OPERANDS, Axis, Links, Site, links_of
from tflops.analysis.walk.calls import decomposition_of
from tflops.analysis.walk.walker import place_of
from tflops.errors import TflopsError
from tflops.graph import ABSENT, Model, Op, Shape, Subgraph, Tensor
from tflops.ops import RuleTable

Place = tuple[int, int]  # a subgraph, and a tensor or an operator in it


def refusal(why: str) -> TflopsError:
    return TflopsError(f"its context cannot be changed with certainty, because {why}")


class Growth:
    """For each axis, how many times it holds the context. An axis that is not listed stays."""

    def __init__(
        self, model: Model, rules: RuleTable, context: int, masks: Container[Hashable]
    ) -> None:
        self._model = model
        self._rules = rules
        self._context = context
        self._masks = masks
        self._times: list[dict[Axis, int]] = [{} for _ in model.subgraphs]
        self._pending: list[tuple[int, Axis]] = []
        self._links: dict[Place, Links] = {}
        self._users = defaultdict[Place, list[int]](list)
        self._twins = defaultdict[Place, list[Place]](list)  # across the border of a composite
        for index, graph in enumerate(model.subgraphs):
            for position, op in enumerate(graph.ops):
                if (inner := decomposition_of(model, rules, op)) is None:
                    for tensor in {*op.inputs, *op.outputs}:
                        self._users[index, tensor].append(position)
                    continue
                border = model.subgraphs[inner].inputs + model.subgraphs[inner].outputs
                for outside, inside in zip(op.inputs + op.outputs, border, strict=False):
                    self._twins[index, outside].append((inner, inside))
                    self._twins[inner, inside].append((index, outside))

    def spread_from(self, caches: Iterable[tuple[int, Axis]]) -> None:
        for index, axis in caches:
            self._mark(index, axis, 1)
        while self._pending:
            index, axis = self._pending.pop()
            times = self._times[index][axis]
            for other, tensor in self._twins[index, axis.tensor]:
                self._mark(other, Axis(tensor, axis.axis), times)
            for position in self._users[index, axis.tensor]:
                self._through(index, position, axis, times)

    def _mark(self, index: int, axis: Axis, times: int) -> None:
        shape = (
            self._model.subgraphs[index].tensors[axis.tensor].shape if axis.tensor != ABSENT else ()
        )
        if axis.axis >= len(shape) or times * self._context > shape[axis.axis]:
            raise refusal("its stored shapes contradict each other")
        if times > self._times[index].get(axis, 0):
            self._times[index][axis] = times
            self._pending.append((index, axis))

    def _through(self, index: int, position: int, axis: Axis, times: int) -> None:
        graph = self._model.subgraphs[index]
        site = Site(graph, op := graph.ops[position])
        if (index, position) not in self._links:
            self._links[index, position] = links_of(site, self._rules[op.type])
        links = self._links[index, position]
        linked = [b if a == axis else a for a, b in links.pairs if axis in (a, b)]
        if not linked and axis not in links.free:
            raise refusal(
                f"tflops cannot follow its axis through {place_of(graph, index, position)}"
            )
        for other in linked:
            self._mark(index, other, times)
        if op.type == "CONCATENATION" and not linked and axis.tensor in op.inputs:
            parts = (self._times[index].get(Axis(i, axis.axis), 0) for i in op.inputs)
            self._mark(index, Axis(op.outputs[0], axis.axis), sum(parts))

    def applied(self, index: int, change: int) -> Subgraph:
        graph, times = self._model.subgraphs[index], self._times[index]
        if not times:
            return graph
        tensors = list(graph.tensors)
        for i in (grown := {axis.tensor for axis in times}):
            tensor = tensors[i]
            if tensor.constant and not self._is_positional(tensor):
                raise refusal(f"the weights {tensor.name[:80]!r} span it")
            sizes = enumerate(tensor.shape)
            tensors[i] = tensor.resized(
                tuple(n + change * times.get(Axis(i, a), 0) for a, n in sizes)
            )
        ops = tuple(
            op
            if grown.isdisjoint(op.inputs + op.outputs)
            else self._with_new_sizes(Site(graph, op), tensors)
            for op in graph.ops
        )
        return graph._replace(tensors=tuple(tensors), ops=ops)

    def _is_positional(self, tensor: Tensor) -> bool:
        is_mask = tensor.constant is not None and tensor.constant.place in self._masks
        return is_mask or tensor.dtype in ("int32", "int64", "bool")

    def _with_new_sizes(self, site: Site, tensors: list[Tensor]) -> Op:
        """Operands that spell a size get copies of their own, since others may share them."""
        inputs = list(site.op.inputs)
        for position, value in self._size_operands(site, tensors).items():
            stored = tensors[inputs[position]].constant if position < len(inputs) else None
            if not (stored and stored.value and len(stored.value) == len(value)):
                raise refusal(f"a size of {site.op.type} is not a constant")
            tensors.append(
                tensors[inputs[position]]._replace(constant=stored._replace(value=value))
            )
            inputs[position] = len(tensors) - 1
        return site.op._replace(inputs=tuple(inputs))

    def _size_operands(self, site: Site, tensors: list[Tensor]) -> dict[int, Shape]:
        op = site.op
        new = tensors[op.outputs[0]].shape if op.outputs else ()
        if op.type in SHAPE_OPERANDS:
            return {SHAPE_OPERANDS[op.type]: new}
        try:
            if op.type == "RANGE":
                return {1: (site.value(0)[0] + site.value(2)[0] * new[0],)}
            if op.type == "SLICE":
                return {1: self._slice_starts(site, tensors[op.inputs[0]].shape, new), 2: new}
        except (LookupError, ValueError):
            raise refusal(f"the bounds of {op.type} are not constants") from None
        return {}

    def _slice_starts(self, site: Site, whole: Shape, part: Shape) -> Shape:
        """Where a slice starts decides no cost, as long as it lies inside."""
        old = zip(site.shape(site.op.inputs[0]), site.shape(site.op.outputs[0]), strict=True)
        for (old_whole, old_part), sizes in zip(old, zip(whole, part, strict=True), strict=True):
            if old_whole != sizes[0] and old_part == sizes[1] >= self._context - 1:
                raise refusal("a slice may or may not span it")
        return tuple(
            min(start, a - b) for start, a, b in zip(site.value(1), whole, part, strict=True)
        )
