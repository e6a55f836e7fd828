"""Take axes forwards through a graph, by each operator's rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.base.graph import ABSENT
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import place_of
from tflops.ops import RuleTable, axis_rule_of
from tflops.ops.axes.axis import Axes, Axis, batch_of, fixed_axis
from tflops.ops.axes.factors import NoRule, Uneven
from tflops.ops.axes.site import Neighbour, Neighbours, Seen, Site, old_sizes
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.rule import Flow, Rule
from tflops.ops.symbolic import Undetermined

NO_RULE = (NoRule, Undetermined, LookupError, ValueError, ArithmeticError)


class Followed(NamedTuple):
    """The axes of one subgraph. Each use of a constant has its own, in the operator's site."""

    run: Run
    axes: dict[int, Axes]  # by tensor
    sites: list[Site]  # by operator


class Follower:
    def __init__(self, rules: RuleTable) -> None:
        self.graphs: dict[int, Followed] = {}
        self._rules = rules
        self._seen = Seen()
        self._sites: list[tuple[Site, Sequence[Axes]]] = []  # with their outputs, as they run

    def follow(self, run: Run, inputs: Sequence[Axes]) -> list[Axes]:
        """The axes of the subgraph's results."""
        graph = run.graph
        if followed := self.graphs.get(run.index):  # its callers share one set of shapes
            for tensor, argument in zip(graph.inputs, inputs, strict=True):
                _joined(followed.axes[tensor], argument)
            return [_axes_of(followed, tensor) for tensor in graph.outputs]
        followed = Followed(run, dict(zip(graph.inputs, inputs, strict=True)), [])
        self.graphs[run.index], around = followed, _neighbours(run)
        for position, op in enumerate(graph.ops):
            rule, place = self._rules[op.type], place_of(graph, run.index, position)
            given = [None if i == ABSENT else _axes_of(followed, i) for i in op.inputs]
            site = Site(place, op, node_at(run, position), given, rule.shape, around, self._seen)
            with blaming(site):
                outputs = self._through(
                    site, rule, [callee for callee, _ in run.calls.get(position, ())]
                )
            followed.axes.update(zip(op.outputs, outputs, strict=True))
            followed.sites.append(site)
            self._sites.append((site, outputs))
            self._seen.has_layers |= rule.roles is not None
        return [_axes_of(followed, tensor) for tensor in graph.outputs]

    def settle(self) -> None:
        """Decide each axis that still waits: first those that lead back to a constant, then all."""
        for site, _ in reversed(self._sites):
            with blaming(site):
                for go_back in site.backwards:
                    go_back()
        for site, outputs in self._sites:
            with blaming(site):
                for axis in (axis for axes in outputs for axis in axes):
                    if axis.new < 1 <= axis.old:
                        raise ShapeMismatch(f"nothing is left of an axis of {axis.old}")

    def _through(self, site: Site, rule: Rule, callees: list[Run]) -> list[Axes]:
        stored = [each.shape for each in site.node.outputs]
        try:
            outputs = self._by_rule(site, rule, callees)
            outputs += [tuple(map(fixed_axis, shape)) for shape in stored[len(outputs) :]]
            if list(map(old_sizes, outputs)) != stored:
                raise NoRule
        except (*NO_RULE, ShapeMismatch) as problem:
            if not any(axis.is_scaled for axes in site.inputs for axis in axes or ()):
                site.forget()
                return [tuple(map(fixed_axis, shape)) for shape in stored]
            if rule.kind is Kind.COMPILED or site.op.options.program:
                raise site.refusal("is compiled for the stored size") from None
            raise problem from None
        if any(len(batch_of(axes)) > 1 for axes in outputs):
            raise site.refusal("would mix the samples of a batch")
        return outputs

    def _by_rule(self, site: Site, rule: Rule, callees: list[Run]) -> list[Axes]:
        if rule.calls and rule.calls.flow in (Flow.INLINE, Flow.BRANCH):
            is_branch = rule.calls.flow is Flow.BRANCH
            if is_branch and site.node.operand(0).value:
                raise NoRule  # the other branch was not walked, and may be the one to run now
            arguments = list(site.all_axes().values())[is_branch:]
            first, *others = [self.follow(callee, arguments) for callee in callees]
            for results in others:
                first = list(map(_joined, first, results))
            return first
        if not (follow := axis_rule_of(rule)):
            raise NoRule
        found = follow(site)
        return found if isinstance(found, list) else [found]


@contextmanager
def blaming(site: Site) -> Iterator[None]:
    try:
        yield
    except (ShapeMismatch, Uneven) as problem:
        raise site.refusal_of_this_size(f"cannot take the new size: {problem}") from None
    except NO_RULE:
        raise site.refusal("has no rule that would follow an axis through it") from None


def node_at(run: Run, position: int) -> Node:
    op = run.graph.ops[position]
    inputs = tuple([None if i == ABSENT else run.operands[i] for i in op.inputs])
    return Node(inputs, op.options, tuple([run.operands[i] for i in op.outputs]))


def _axes_of(followed: Followed, tensor: int) -> Axes:
    if tensor in followed.axes:
        return followed.axes[tensor]
    axes = tuple(map(Axis, followed.run.operands[tensor].shape))
    if not followed.run.graph.tensors[tensor].constant:  # a state, or weights with no data
        followed.axes[tensor] = axes
    return axes


def _joined(ours: Axes, theirs: Axes) -> Axes:
    if old_sizes(ours) != old_sizes(theirs):
        raise NoRule
    return tuple(map(Axis.joined, ours, theirs))


def _neighbours(run: Run) -> Neighbours:
    readers, writers = defaultdict[int, list[Neighbour]](list), dict[int, Neighbour]()
    for position, op in enumerate(run.graph.ops):
        neighbour = Neighbour(op, partial(node_at, run, position))
        writers |= dict.fromkeys(op.outputs, neighbour)
        for tensor in op.inputs:
            readers[tensor].append(neighbour)
    return Neighbours(readers.__getitem__, writers.get)
