"""Rules that users write for their own operators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tflops.base import bounds
from tflops.base.cost import Cost, Kind, Status
from tflops.base.errors import TflopsError
from tflops.base.graph import OptionValue, Shape, is_known
from tflops.base.units import as_integer
from tflops.ops.axes.broadcasting import by_shape_rule
from tflops.ops.node import Node
from tflops.ops.operand import Operand
from tflops.ops.rule import Roles, Rule
from tflops.ops.symbolic import BATCH, Undetermined


@dataclass(frozen=True, slots=True)
class Operator:
    """What a `CustomRule` sees. A shape is None for an absent input, or if it is not known."""

    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]
    options: Mapping[str, OptionValue]


@dataclass(frozen=True, slots=True)
class CustomRule:
    """`macs` gives the cost of one run. `outputs` gives a shape for each output.

    Without `outputs`, an operator keeps the output shapes that the file declares, as long as its
    inputs are as the file declares them.
    """

    macs: Callable[[Operator], int]
    outputs: Callable[[Operator], Sequence[Sequence[int]] | Sequence[int]] | None = None


def as_rule(name: str, custom: CustomRule, builtin: Rule) -> Rule:
    """What tflops knows of the operator stays, except for what the user replaces."""
    if builtin.calls or builtin.access:
        raise TflopsError(f"{name} runs subgraphs or keeps a variable, so no rule can replace it")

    def ask(function: Callable[[Operator], Any], node: Node) -> Any:
        inputs = tuple(each and _one_sample(each) for each in node.inputs)
        if any(each and shape is None for each, shape in zip(node.inputs, inputs, strict=True)):
            raise Undetermined
        operator = Operator(inputs, tuple(map(_one_sample, node.outputs)), node.options.values)
        try:
            return function(operator)
        except Exception as error:
            hint = "; give it `outputs` too" if None in operator.outputs else ""
            raise TflopsError(f"the rule for {name} raised {error!r}{hint}") from error

    def cost(node: Node) -> Cost:
        macs = _count(found := ask(custom.macs, node))
        if macs is None:
            raise TflopsError(f"the rule for {name} gave {found!r:.60}, which is not a count")
        return Cost(macs, converter=2 * macs)

    def shape(node: Node) -> list[Shape]:
        assert custom.outputs
        shapes = _shapes(found := ask(custom.outputs, node))
        if shapes is None or len(shapes) != len(node.outputs):
            raise TflopsError(
                f"the rule for {name} gave {found!r:.60}, not a shape for each output"
            )
        return shapes

    return builtin._replace(
        kind=Kind.CUSTOM if builtin.kind is Kind.OPAQUE else builtin.kind,
        formula="given by a rule",
        shape=shape if custom.outputs else builtin.shape,
        axes=by_shape_rule if custom.outputs else builtin.axes,
        cost=cost,
        status=Status.COUNTED,
        roles=builtin.roles or Roles(),
    )


def _one_sample(operand: Operand) -> Shape | None:
    """The shape that a user's function sees: plain numbers, with 1 for a symbolic batch."""
    shape = operand.shape
    if operand.linear_sizes:
        pairs = zip(shape, operand.linear_sizes, strict=True)
        shape = tuple(
            line.slope + line.offset if line and line.symbol == BATCH else size
            for size, line in pairs
        )
    return shape if is_known(shape) else None


def _count(given: object) -> int | None:
    count = None if isinstance(given, str) else as_integer(given)
    return count if count is not None and 0 <= count <= bounds.TOTAL else None


def _shapes(given: object) -> list[Shape] | None:
    """A list of shapes, or one shape alone."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        return None
    items = list(given)
    if not items or not all(isinstance(item, Iterable) for item in items):
        items = [items]
    shapes = [tuple(map(_count, item)) for item in items]
    if any(None in shape for shape in shapes):
        return None
    return [tuple(size or 0 for size in shape) for shape in shapes]
