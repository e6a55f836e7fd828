"""What an axis rule sees of an operator, and what it can ask for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tflops.base.errors import SizeRefused, TflopsError
from tflops.base.graph import UNRANKED, Op, OptionValue, Shape
from tflops.ops.axes.axis import Axes, Axis
from tflops.ops.axes.factors import NoRule
from tflops.ops.node import Node


@dataclass
class Seen:
    """What earlier operators showed, where that decides between two readings of a later one."""

    # The new sizes of maps and of single axes, by their stored sizes.
    sizes: defaultdict[Shape, set[Shape]] = field(default_factory=lambda: defaultdict(set))
    windows: set[Hashable] = field(default_factory=set)  # pools that did not cover their map
    flattens: set[int] = field(default_factory=set)  # the stored widths of those that grew
    crops: dict[int, Shape] = field(default_factory=dict)  # new ones, by their operator's output
    has_layers: bool = False  # so the data is no longer the raw input

    def add_map(self, old: Shape, new: Shape) -> None:
        self.sizes[old].add(new)
        for before, after in zip(old, new, strict=True):
            self.sizes[before,].add((after,))


class Neighbour(NamedTuple):
    op: Op
    node: Callable[[], Node]


class Neighbours(NamedTuple):
    """The operators around a tensor of the same subgraph."""

    readers: Callable[[int], Sequence[Neighbour]]
    writer: Callable[[int], Neighbour | None]


@dataclass
class Site:
    place: str
    op: Op
    node: Node  # at the stored size
    inputs: Sequence[Axes | None]
    shape_rule: Callable[[Node], Any] | None
    around: Neighbours
    seen: Seen
    choices: dict[str, None] = field(default_factory=dict)
    operands: dict[int, Callable[[], Shape]] = field(default_factory=dict)
    options: dict[str, Callable[[], OptionValue]] = field(default_factory=dict)
    views: dict[int, Axes] = field(default_factory=dict)
    backwards: list[Callable[[], object]] = field(default_factory=list)

    def axes(self, i: int, rank: int | None = None) -> Axes:
        axes = self.inputs[i] if i < len(self.inputs) else None
        if axes is None or self.node.operand(i).shape == UNRANKED or rank not in (None, len(axes)):
            raise NoRule
        return axes

    def all_axes(self) -> dict[int, Axes]:
        return {i: self.axes(i) for i in range(len(self.inputs)) if self.node.has(i)}

    @property
    def out(self) -> Shape:
        """The first output's stored shape."""
        return self.node.output.shape

    def set_constant(self, i: int, value: Callable[[], Shape]) -> None:
        """Give an operand another value, which is worked out when all sizes are known."""
        self.operands[i] = value

    def view(self, i: int, axes: Axes) -> None:
        """Take an input in another shape, where the converter left out a reshape at batch 1."""
        self.views[i] = axes

    def choose(self, reading: str) -> None:
        """Record the reading taken where the file allows two, as a phrase to follow `place`."""
        self.choices[reading] = None

    def forget(self) -> None:
        """Take back what a rule asked for before it gave up."""
        for asked in (self.choices, self.operands, self.options, self.views, self.backwards):
            asked.clear()

    def refusal(self, why: str) -> TflopsError:
        return TflopsError(f"{self.place} {why}")

    def refusal_of_this_size(self, why: str) -> SizeRefused:
        return SizeRefused(f"{self.place} {why}")

    def require_no_batch(self, axis: Axis) -> Axis:
        """Return an axis that the operator works along, and refuse one that holds the batch."""
        if axis.batch:
            raise self.refusal("would mix the samples of a batch")
        return axis

    def downstream(self, most: int) -> Iterator[Neighbour]:
        """The next few operators, by way of each one's first reader."""
        op = self.op
        for _ in range(most):
            if not (op.outputs and (readers := self.around.readers(op.outputs[0]))):
                return
            yield readers[0]
            op = readers[0].op

    def see_map(self, axes: Sequence[Axis]) -> None:
        if all(axis.is_settled for axis in axes):
            self.seen.add_map(old_sizes(axes), new_sizes(axes))


def old_sizes(axes: Sequence[Axis]) -> Shape:
    return tuple([axis.old for axis in axes])


def new_sizes(axes: Sequence[Axis]) -> Shape:
    return tuple([axis.new for axis in axes])


AxisRule = Callable[[Site], Axes | list[Axes]]  # a list for several outputs
