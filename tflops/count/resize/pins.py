"""Find pins: constants that suit only the stored input size.

A plain resize, which is `--input-shape` without `--rescale`, changes the inputs and nothing else.
Take a decoder whose RESIZE_BILINEAR doubles a 28x28 feature map, and so stores the constant 56x56.
At twice the input size the graph still runs, but it still makes 56x56 where the real network would
make 112x112. Every later layer would be counted too low.

To find such operators, the shapes of the plain resize are compared with those that the axis rules
expect.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape, is_known
from tflops.base.units import format_shape
from tflops.count.resize.follow import CANNOT_FOLLOW, AxisFollower, SubgraphAxes, node_at
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import operator_label
from tflops.ops import RuleTable, axis_rule_of
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.context import AxisContext, new_sizes, old_sizes
from tflops.ops.axes.factors import Uneven, scaled
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule

_REFUSALS = (TflopsError, ShapeMismatch, Uneven, *CANNOT_FOLLOW)


class Pin(NamedTuple):
    """An operator with a constant that suits only the stored size."""

    position: int  # in the entry graph: its own, or that of its caller
    place: str  # the operator's label
    description: str  # what it does wrong, as a phrase to follow the label


def find_pins(stored: Run, resized: Run, inputs: Sequence[Axes], rules: RuleTable) -> list[Pin]:
    """Return the pins, given a run at the stored sizes and the run of the plain resize."""
    follower = _PinFinder(rules, resized)
    follower.follow(stored, inputs)
    with suppress(*_REFUSALS):  # `pins_in` meets the same failures, operator by operator
        follower.resolve_all()
    return list(follower.pins_in(follower.graphs[stored.index], set()))


class _PinFinder(AxisFollower):
    """An `AxisFollower` that does not stop at an operator that it cannot follow.

    It goes on with the sizes that the operator's outputs have in the plain resize.
    """

    def __init__(self, rules: RuleTable, resized: Run) -> None:
        super().__init__(rules)
        self._resized_runs: dict[int, Run] = {}
        pending = [resized]
        while pending:  # keep the first run of each subgraph
            run = pending.pop()
            if run.index not in self._resized_runs:
                self._resized_runs[run.index] = run
                pending += [callee for calls in run.calls.values() for callee, _ in calls][::-1]
        self._resized_nodes = {
            operator_label(run.graph, run.index, position): node_at(run, position)
            for run in self._resized_runs.values()
            for position in range(len(run.graph.ops))
        }
        self._refused: set[str] = set()

    def _output_axes(self, ctx: AxisContext, rule: Rule, callees: list[Run]) -> list[Axes]:
        # A size that the graph computes at run time follows the input, so it pins nothing.
        computes_size = any(each and each.value and not each.constant for each in ctx.node.inputs)
        if rule.calls or not computes_size:
            try:
                return super()._output_axes(ctx, rule, callees)
            except _REFUSALS:
                ctx.discard_changes()
                self._refused.add(ctx.place)
        for old in callees:
            if (new := self._resized_runs.get(old.index)) and old.index not in self.graphs:
                shapes = ((old.operands[i].shape, new.operands[i].shape) for i in old.graph.inputs)
                self.follow(old, [_axes_between(*each) for each in shapes])
        resized = self._resized_nodes.get(ctx.place, ctx.node)
        return list(map(_axes_between, _shapes(ctx.node.outputs), _shapes(resized.outputs)))

    def pins_in(self, subgraph: SubgraphAxes, seen: set[int]) -> Iterator[Pin]:
        """Yield the pins of a subgraph and its callees, except for the subgraphs in `seen`."""
        seen.add(subgraph.run.index)
        for position, ctx in enumerate(subgraph.contexts):
            for callee, _ in subgraph.run.calls.get(position, ()):
                if callee.index in self.graphs and callee.index not in seen:
                    inner = self.pins_in(self.graphs[callee.index], seen)
                    yield from (each._replace(position=position) for each in inner)
            resized = self._resized_nodes.get(ctx.place, ctx.node)
            try:
                description = self._describe_mismatch(ctx, resized, subgraph)
            except _REFUSALS:
                description = None
                self._refused.add(ctx.place)
            if ctx.place in self._refused and self._ignores_the_size(ctx, resized):
                description = "has a constant that keeps its stored output size"
            if description:
                yield Pin(position, ctx.place, description)

    def _ignores_the_size(self, ctx: AxisContext, resized: Node) -> bool:
        """Whether an output axis keeps its stored size, though the same input axis has changed.

        This is the test for an operator that its axis rule could not follow.
        """
        stored = ctx.node
        has_constant = any(each and each.constant for each in stored.inputs)
        if not (axis_rule_of(self._rules[ctx.op.type]) and has_constant):
            return False
        old_inputs = _shapes(stored.inputs)
        new_inputs = _shapes(resized.inputs)
        old_outputs = _shapes(stored.outputs)
        new_outputs = _shapes(resized.outputs)
        if old_outputs == new_outputs or not old_outputs:
            return old_inputs != new_inputs
        if len(old_inputs[0]) != len(old_outputs[0]):
            return False
        axes = zip(old_inputs[0], new_inputs[0], old_outputs[0], new_outputs[0], strict=False)
        return any(
            old_in != new_in and old_out == new_out for old_in, new_in, old_out, new_out in axes
        )

    def _describe_mismatch(
        self, ctx: AxisContext, resized: Node, subgraph: SubgraphAxes
    ) -> str | None:
        """Return how an operator's outputs or weights differ from the expected ones, if they do."""
        for i, shape in zip(ctx.op.outputs, _shapes(resized.outputs), strict=True):
            if (
                is_known(shape)
                and is_known(expected := new_sizes(subgraph.axes[i]))
                and shape != expected
            ):
                return f"makes {format_shape(shape)} where the network has {format_shape(expected)}"
        for operand, axes in zip(ctx.node.inputs, ctx.inputs, strict=True):
            is_a_weight = operand and operand.constant and self._rules[ctx.op.type].roles
            if is_a_weight and axes and (expected := new_sizes(axes)) != old_sizes(axes):
                return f"keeps its weights where the network has {format_shape(expected)}"
        return None


def _shapes(operands: Sequence[Operand | None]) -> list[Shape]:
    return [each.shape for each in operands if each]


def _axes_between(old: Shape, new: Shape) -> Axes:
    """Return axes that go from the old shape to the new one, or stay fixed if those do not pair."""
    if len(old) != len(new) or not (is_known(old) and is_known(new)):
        return tuple(map(fixed_axis, old))
    return tuple(map(Axis.of, map(scaled, old, new)))
