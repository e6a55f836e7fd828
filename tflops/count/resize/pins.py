"""Find the constants that suit only the stored size, by the rules that follow axes.

A plain resize changes the inputs and nothing else. It is the network at the new size only if each
operator then makes what its rule says that it should, with the weights that it has.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.graph import Shape, is_known
from tflops.base.units import format_shape
from tflops.count.resize.follow import NO_RULE, Followed, Follower, node_at
from tflops.count.walk.trace import Run
from tflops.count.walk.walker import place_of
from tflops.ops import RuleTable, axis_rule_of
from tflops.ops.axes.axis import Axes, Axis, fixed_axis
from tflops.ops.axes.factors import Uneven, scaled
from tflops.ops.axes.site import Site, new_sizes, old_sizes
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule

_REFUSALS = (TflopsError, ShapeMismatch, Uneven, *NO_RULE)


class Pin(NamedTuple):
    position: int  # in the entry graph: its own, or that of its caller
    place: str
    how: str


def pins_between(stored: Run, given: Run, inputs: Sequence[Axes], rules: RuleTable) -> list[Pin]:
    follower = _Lenient(rules, given)
    follower.follow(stored, inputs)
    with suppress(*_REFUSALS):  # each axis that cannot settle is found below
        follower.settle()
    return list(follower.pins_in(follower.graphs[stored.index], set()))


class _Lenient(Follower):
    """Goes on past an operator that it cannot follow, with the sizes that the plain walk has."""

    def __init__(self, rules: RuleTable, given: Run) -> None:
        super().__init__(rules)
        self._given: dict[int, Run] = {}
        pending = [given]
        while pending:  # of a loop's runs, the first
            if (run := pending.pop()).index not in self._given:
                self._given[run.index] = run
                pending += [callee for calls in run.calls.values() for callee, _ in calls][::-1]
        self._walked = {
            place_of(run.graph, run.index, position): node_at(run, position)
            for run in self._given.values()
            for position in range(len(run.graph.ops))
        }
        self._refused: set[str] = set()

    def _through(self, site: Site, rule: Rule, callees: list[Run]) -> list[Axes]:
        # A size that is worked out as it runs is no constant.
        if rule.calls or not any(e and e.value and not e.constant for e in site.node.inputs):
            try:
                return super()._through(site, rule, callees)
            except _REFUSALS:
                site.forget()
                self._refused.add(site.place)
        for old in callees:
            if (new := self._given.get(old.index)) and old.index not in self.graphs:
                shapes = ((old.operands[i].shape, new.operands[i].shape) for i in old.graph.inputs)
                self.follow(old, [_between(*each) for each in shapes])
        walked = self._walked.get(site.place, site.node)
        return list(map(_between, _shapes(site.node.outputs), _shapes(walked.outputs)))

    def pins_in(self, followed: Followed, seen: set[int]) -> Iterator[Pin]:
        seen.add(followed.run.index)
        for position, site in enumerate(followed.sites):
            for callee, _ in followed.run.calls.get(position, ()):
                if callee.index in self.graphs and callee.index not in seen:
                    inner = self.pins_in(self.graphs[callee.index], seen)
                    yield from (each._replace(position=position) for each in inner)
            walked = self._walked.get(site.place, site.node)
            try:
                how = self._fault_of(site, walked, followed)
            except _REFUSALS:
                how = None
                self._refused.add(site.place)
            if site.place in self._refused and self._ignores_the_size(site, walked):
                how = "has a constant that keeps its stored output size"
            if how:
                yield Pin(position, site.place, how)

    def _ignores_the_size(self, site: Site, walked: Node) -> bool:
        """Whether an operator that its rule cannot follow keeps an output axis as it is stored,
        though the input's axis in that place has changed."""
        rule, stored = self._rules[site.op.type], site.node
        if not (axis_rule_of(rule) and any(each and each.constant for each in stored.inputs)):
            return False
        was, now = _shapes(stored.inputs), _shapes(walked.inputs)
        made, makes = _shapes(stored.outputs), _shapes(walked.outputs)
        if made == makes or not made:
            return was != now
        axes = zip(was[0], now[0], made[0], makes[0], strict=False)
        return len(was[0]) == len(made[0]) and any(a != b and c == d for a, b, c, d in axes)

    def _fault_of(self, site: Site, walked: Node, followed: Followed) -> str | None:
        for i, shape in zip(site.op.outputs, _shapes(walked.outputs), strict=True):
            if is_known(shape) and is_known(due := new_sizes(followed.axes[i])) and shape != due:
                return f"makes {format_shape(shape)} where the network has {format_shape(due)}"
        for operand, axes in zip(site.node.inputs, site.inputs, strict=True):
            is_a_weight = operand and operand.constant and self._rules[site.op.type].roles
            if is_a_weight and axes and (due := new_sizes(axes)) != old_sizes(axes):
                return f"keeps its weights where the network has {format_shape(due)}"
        return None


def _shapes(operands: Sequence[Operand | None]) -> list[Shape]:
    return [each.shape for each in operands if each]


def _between(old: Shape, new: Shape) -> Axes:
    if len(old) != len(new) or not (is_known(old) and is_known(new)):
        return tuple(map(fixed_axis, old))
    return tuple(map(Axis.of, map(scaled, old, new)))
