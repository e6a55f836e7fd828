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
    """One operator, as the functions of a `CustomRule` see it.

    Attributes:
        inputs: The shape of each input, or None for an optional input that is left out.
        outputs: The shape of each output, or None if it is not known.
        options: The operator's options, by name.
    """

    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]
    options: Mapping[str, OptionValue]


@dataclass(frozen=True, slots=True)
class CustomRule:
    """Your own formula for the cost of an operator, usually one that tflops does not know.

    Pass rules as `rules={"OperatorName": rule}`. A rule is applied only where the shapes of all the
    operator's inputs are known.

    Args:
        macs: A function that takes an `Operator`, and returns the number of multiply-accumulates
            in one run of it.
        outputs: A function that takes an `Operator`, and returns a list with the shape of each
            output. Without it, an unknown operator keeps the output shapes that the file declares,
            but only as long as its inputs have the declared shapes. So give it if you count at
            other input sizes.

    This model has a dense layer of 32 MACs, followed by "MyOp" on a tensor of 1x8:

    >>> tflops.analyze("custom.tflite").totals.complete
    False
    >>> rule = tflops.CustomRule(
    ...     macs=lambda op: 3 * op.inputs[0][0] * op.inputs[0][1],
    ...     outputs=lambda op: [op.inputs[0]],
    ... )
    >>> totals = tflops.analyze("custom.tflite", rules={"MyOp": rule}).totals
    >>> totals.macs, totals.complete
    (56, True)
    """

    macs: Callable[[Operator], int]
    outputs: Callable[[Operator], Sequence[Sequence[int]] | Sequence[int]] | None = None


def as_rule(name: str, custom: CustomRule, builtin: Rule) -> Rule:
    """Return the built-in rule with the user's cost, and the user's shapes if there are any."""
    if builtin.calls or builtin.access:
        raise TflopsError(f"{name} runs subgraphs or keeps a variable, so no rule can replace it")

    def call_user(function: Callable[[Operator], Any], node: Node) -> Any:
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
        found = call_user(custom.macs, node)
        macs = _as_count(found)
        if macs is None:
            raise TflopsError(f"the rule for {name} gave {found!r:.60}, which is not a count")
        return Cost(macs, converter=2 * macs)

    def shape(node: Node) -> list[Shape]:
        assert custom.outputs
        found = call_user(custom.outputs, node)
        shapes = _as_shapes(found)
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
    """Return the shape that a user's function sees: plain numbers, with a batch size of 1."""
    shape = operand.shape
    if operand.linear_sizes:
        pairs = zip(shape, operand.linear_sizes, strict=True)
        shape = tuple(
            line.slope + line.offset if line and line.symbol == BATCH else size
            for size, line in pairs
        )
    return shape if is_known(shape) else None


def _as_count(given: object) -> int | None:
    """Return a user's result as a count, or None if it is not a valid one."""
    count = None if isinstance(given, str) else as_integer(given)
    return count if count is not None and 0 <= count <= bounds.TOTAL else None


def _as_shapes(given: object) -> list[Shape] | None:
    """Return a user's list of shapes, or single shape, as a list. Return None if it is invalid."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        return None
    items = list(given)
    if not items or not all(isinstance(item, Iterable) for item in items):
        items = [items]
    shapes = [tuple(map(_as_count, item)) for item in items]
    if any(None in shape for shape in shapes):
        return None
    return [tuple(size or 0 for size in shape) for shape in shapes]
