"""Follow the axes of the inputs through a graph, by applying each operator's axis rule.

`ops/axes/` explains the method, and has the rules.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.graph import ABSENT
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import operator_label
from tflops.ops import RuleTable, axis_rule_of
from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis
from tflops.ops.axes.context import AxisContext, History, Neighbour, Neighbours, old_sizes
from tflops.ops.axes.factors import NoRule, Uneven
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.rule import Flow, Rule
from tflops.ops.symbolic import Undetermined

# What an axis rule raises on an operator that it was not written for.
CANNOT_FOLLOW = (NoRule, Undetermined, LookupError, ValueError, ArithmeticError)


class SubgraphAxes(NamedTuple):
    """The axes of one subgraph's tensors.

    Constants are not in `axes`. Each use of a constant has its own axes, which are among the inputs
    of that operator, because two users may need the constant at different sizes.
    """

    run: Run
    axes: dict[int, Axes]  # by tensor
    contexts: list[AxisContext]  # by operator


class AxisFollower:
    """Finds the new size of every axis. Call `follow` on the entry run, and then `resolve_all`."""

    def __init__(self, rules: RuleTable) -> None:
        self.graphs: dict[int, SubgraphAxes] = {}
        self._rules = rules
        self._history = History()
        # Every operator so far, in order, with the axes of its outputs.
        self._contexts: list[tuple[AxisContext, Sequence[Axes]]] = []

    def follow(self, run: Run, inputs: Sequence[Axes]) -> list[Axes]:
        """Follow axes through a subgraph, and return the axes of its outputs."""
        graph = run.graph
        if subgraph := self.graphs.get(run.index):  # all its callers must agree on its shapes
            for tensor, argument in zip(graph.inputs, inputs, strict=True):
                _unify_shapes(subgraph.axes[tensor], argument)
            return [_axes_of(subgraph, tensor) for tensor in graph.outputs]
        subgraph = SubgraphAxes(run, dict(zip(graph.inputs, inputs, strict=True)), [])
        self.graphs[run.index] = subgraph
        neighbours = _neighbours(run)
        for position, op in enumerate(graph.ops):
            rule = self._rules[op.type]
            place = operator_label(graph, run.index, position)
            given = [None if i == ABSENT else _axes_of(subgraph, i) for i in op.inputs]
            ctx = AxisContext(
                place, op, node_at(run, position), given, rule.shape, neighbours, self._history
            )
            callees = [call.run for call in run.calls.get(position, ())]
            with errors_naming_operator(ctx):
                outputs = self._output_axes(ctx, rule, callees)
            subgraph.axes.update(zip(op.outputs, outputs, strict=True))
            subgraph.contexts.append(ctx)
            self._contexts.append((ctx, outputs))
            if rule.roles is not None:
                self._history.has_layers = True
        return [_axes_of(subgraph, tensor) for tensor in graph.outputs]

    def resolve_all(self) -> None:
        """Give every unresolved axis its new size, and raise if an axis would become empty.

        Sizes are first passed backwards to the constants that have to match them.
        """
        for ctx, _ in reversed(self._contexts):
            with errors_naming_operator(ctx):
                for propagate in ctx.backward_steps:
                    propagate()
        for ctx, outputs in self._contexts:
            with errors_naming_operator(ctx):
                for axis in (axis for axes in outputs for axis in axes):
                    if axis.new < 1 and axis.old > 0:
                        raise ShapeMismatch(f"nothing is left of an axis of {axis.old}")

    def _output_axes(self, ctx: AxisContext, rule: Rule, callees: list[Run]) -> list[Axes]:
        """Return the axes of an operator's outputs, checked against their stored shapes.

        An operator that cannot be followed does no harm if none of its inputs changes size.
        """
        stored = [each.shape for each in ctx.node.outputs]
        try:
            outputs = self._apply_rule(ctx, rule, callees)
            outputs += [tuple(map(fixed_axis, shape)) for shape in stored[len(outputs) :]]
            if list(map(old_sizes, outputs)) != stored:
                raise NoRule
        except (*CANNOT_FOLLOW, ShapeMismatch) as problem:
            if not any(axis.is_scaled for axes in ctx.inputs for axis in axes or ()):
                ctx.discard_changes()
                return [tuple(map(fixed_axis, shape)) for shape in stored]
            if rule.kind is Kind.COMPILED or ctx.op.options.program:
                raise ctx.refusal("is compiled for the stored size") from None
            raise problem from None
        if any(len(batch_of(axes)) > 1 for axes in outputs):
            raise ctx.refusal("would mix the samples of a batch")
        return outputs

    def _apply_rule(self, ctx: AxisContext, rule: Rule, callees: list[Run]) -> list[Axes]:
        """Apply an operator's axis rule, or follow the axes through the subgraphs that it calls."""
        if rule.calls and rule.calls.flow in (Flow.INLINE, Flow.BRANCH):
            is_branch = rule.calls.flow is Flow.BRANCH
            if is_branch and ctx.node.operand(0).value:
                raise NoRule  # the other branch was not walked, and may be the one to run now
            arguments = list(ctx.all_axes().values())
            if is_branch:
                arguments = arguments[1:]  # without the condition
            first, *others = [self.follow(callee, arguments) for callee in callees]
            for results in others:
                first = list(map(_unify_shapes, first, results))
            return first
        if not (follow := axis_rule_of(rule)):
            raise NoRule
        found = follow(ctx)
        return found if isinstance(found, list) else [found]


@contextmanager
def errors_naming_operator(ctx: AxisContext) -> Iterator[None]:
    """Turn the failure of an axis rule into an error for the user that names the operator."""
    try:
        yield
    except (ShapeMismatch, Uneven) as problem:
        raise ctx.refusal_of_this_size(f"cannot take the new size: {problem}") from None
    except CANNOT_FOLLOW:
        raise ctx.refusal("is of a kind that tflops cannot resize") from None


def node_at(run: Run, position: int) -> Node:
    """Return an operator of a run as a `Node`, with the inputs and outputs that it had."""
    op = run.graph.ops[position]
    inputs = tuple([None if i == ABSENT else run.operands[i] for i in op.inputs])
    return Node(inputs, op.options, tuple([run.operands[i] for i in op.outputs]))


def _axes_of(subgraph: SubgraphAxes, tensor: int) -> Axes:
    """Return a tensor's axes. A tensor that no operator writes starts with unresolved ones."""
    if tensor in subgraph.axes:
        return subgraph.axes[tensor]
    axes = tuple(map(Axis, subgraph.run.operands[tensor].shape))
    if not subgraph.run.graph.tensors[tensor].constant:  # a state, or weights with no data
        subgraph.axes[tensor] = axes
    return axes


def _unify_shapes(ours: Axes, theirs: Axes) -> Axes:
    """Unify the axes of two tensors that must have the same shape."""
    if old_sizes(ours) != old_sizes(theirs):
        raise NoRule
    return tuple(map(Axis.unify, ours, theirs))


def _neighbours(run: Run) -> Neighbours:
    readers = defaultdict[int, list[Neighbour]](list)
    writers: dict[int, Neighbour] = {}
    for position, op in enumerate(run.graph.ops):
        neighbour = Neighbour(op, partial(node_at, run, position))
        writers |= dict.fromkeys(op.outputs, neighbour)
        for tensor in op.inputs:
            readers[tensor].append(neighbour)
    return Neighbours(readers.__getitem__, writers.get)
