"""What an axis rule can see of an operator, and the changes that it can ask for."""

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
class History:
    """What earlier operators showed, which helps to interpret an ambiguous later one."""

    # The new sizes of feature maps, and of their single axes, by their stored sizes.
    sizes: defaultdict[Shape, set[Shape]] = field(default_factory=lambda: defaultdict(set))
    # The type, window and strides of each pool that was not global.
    windows: set[Hashable] = field(default_factory=set)
    # The stored input widths of the dense layers whose input grew.
    scaled_flatten_widths: set[int] = field(default_factory=set)
    # The new crops for a BATCH_TO_SPACE_ND that is still to come, by its output tensor.
    crops: dict[int, Shape] = field(default_factory=dict)
    has_layers: bool = False  # a layer has run, so the data is no longer the raw input

    def add_feature_map(self, old: Shape, new: Shape) -> None:
        self.sizes[old].add(new)
        for before, after in zip(old, new, strict=True):
            self.sizes[before,].add((after,))


class Neighbour(NamedTuple):
    """Another operator of the same subgraph. Its `Node` is built only on demand."""

    op: Op
    node: Callable[[], Node]


class Neighbours(NamedTuple):
    """Looks up the operators that read a tensor, and the one that writes it."""

    readers: Callable[[int], Sequence[Neighbour]]
    writer: Callable[[int], Neighbour | None]


@dataclass
class AxisContext:
    """One operator as its axis rule sees it, and the changes that the rule asks for.

    New values are given as functions. They are called at the end, when all axes are resolved.
    """

    place: str  # the operator's label, for messages
    op: Op
    node: Node  # at the stored size
    inputs: Sequence[Axes | None]
    shape_rule: Callable[[Node], Any] | None
    neighbours: Neighbours
    history: History
    # The remaining fields are filled in by the rule.
    choices: dict[str, None] = field(default_factory=dict)  # an ordered set
    new_constants: dict[int, Callable[[], Shape]] = field(default_factory=dict)
    new_options: dict[str, Callable[[], OptionValue]] = field(default_factory=dict)
    views: dict[int, Axes] = field(default_factory=dict)
    # Steps that pass sizes from the outputs back to the inputs, after the whole graph is followed.
    backward_steps: list[Callable[[], object]] = field(default_factory=list)

    def axes(self, i: int, rank: int | None = None) -> Axes:
        """Return the axes of input `i`. Raise `NoRule` if it is absent or has another rank."""
        axes = self.inputs[i] if i < len(self.inputs) else None
        if axes is None or self.node.operand(i).shape == UNRANKED or rank not in (None, len(axes)):
            raise NoRule
        return axes

    def all_axes(self) -> dict[int, Axes]:
        """Return the axes of every input that is present, by position."""
        return {i: self.axes(i) for i in range(len(self.inputs)) if self.node.has(i)}

    @property
    def output_shape(self) -> Shape:
        """The first output's stored shape."""
        return self.node.output.shape

    def set_constant(self, i: int, value: Callable[[], Shape]) -> None:
        """Give the constant at input `i` a new value."""
        self.new_constants[i] = value

    def set_view(self, i: int, axes: Axes) -> None:
        """Read input `i` as if it were reshaped to these axes.

        At a batch of 1, converters leave out reshapes that a larger batch needs.
        """
        self.views[i] = axes

    def record_choice(self, choice: str) -> None:
        """Tell the user how an ambiguity was decided, in a phrase that follows `place`."""
        self.choices[choice] = None

    def discard_changes(self) -> None:
        """Forget the new constants, options and choices that a rule recorded before it failed."""
        for asked in (
            self.choices,
            self.new_constants,
            self.new_options,
            self.views,
            self.backward_steps,
        ):
            asked.clear()

    def refusal(self, why: str) -> TflopsError:
        """Return the error for an operator that cannot be rescaled with certainty."""
        return TflopsError(f"{self.place} {why}")

    def refusal_of_this_size(self, why: str) -> SizeRefused:
        """Return the error for an operator that might be rescaled to another size than this."""
        return SizeRefused(f"{self.place} {why}")

    def require_no_batch(self, axis: Axis) -> Axis:
        """Return an axis that the operator works along, and refuse one that holds the batch."""
        if axis.batch:
            raise self.refusal("would mix the samples of a batch")
        return axis

    def downstream(self, limit: int) -> Iterator[Neighbour]:
        """Yield up to `limit` following operators, going on to the first reader of each."""
        op = self.op
        for _ in range(limit):
            if not (op.outputs and (readers := self.neighbours.readers(op.outputs[0]))):
                return
            yield readers[0]
            op = readers[0].op

    def record_feature_map(self, axes: Sequence[Axis]) -> None:
        """Remember the old and new size of a feature map, if its axes are resolved."""
        if all(axis.is_resolved for axis in axes):
            self.history.add_feature_map(old_sizes(axes), new_sizes(axes))


def old_sizes(axes: Sequence[Axis]) -> Shape:
    return tuple([axis.old for axis in axes])


def new_sizes(axes: Sequence[Axis]) -> Shape:
    return tuple([axis.new for axis in axes])


AxisRule = Callable[[AxisContext], Axes | list[Axes]]  # a list for several outputs
