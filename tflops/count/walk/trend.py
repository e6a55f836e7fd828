"""Predict the values of a loop's counters in later iterations. `loops` explains the method."""

from collections.abc import Callable
from typing import NamedTuple, cast

from tflops.base import bounds
from tflops.count.walk.trace import Operands
from tflops.ops.operand import Element, Operand
from tflops.ops.symbolic import Linear, Symbol

_INTEGER_LIMITS = {"int32": 2**31, "int64": 2**63}

# How much each element of an operand changes per iteration. None: it follows no fixed step.
_Steps = tuple[int | None, ...]


class Trend(NamedTuple):
    """A guess that each element of the loop variables changes by a fixed step per iteration.

    If `i` went from 3 to 4, the trend starts at 4 and has a step of 1. That stays a guess until
    `confirmed_by` shows that the loop's body always takes this step.
    """

    start: Operands
    steps: tuple[_Steps, ...]  # for each loop variable

    @classmethod
    def between(cls, before: Operands, now: Operands) -> "Trend":
        """Return the trend that one iteration suggests, from the variables before and after it."""
        return cls(now, tuple(map(_steps_between, before, now)))

    @property
    def has_unknown_steps(self) -> bool:
        return any(None in steps for steps in self.steps)

    def after(self, iterations: int) -> Operands:
        """Return the loop variables after this many more iterations."""
        return self._advanced(lambda value, step: value + step * iterations)

    def symbolic(self, symbol: Symbol, later: int = 0) -> Operands:
        """Return the loop variables after `symbol + later` more iterations."""
        return self._advanced(lambda value, step: Linear(symbol, step, value + step * later))

    def _advanced(self, advance: Callable[[int, int], Element]) -> Operands:
        """Return the loop variables with `advance(value, step)` in place of each counter."""

        def new_element(element: Element, step: int | None) -> Element:
            if step is None:
                return None
            return advance(cast("int", element), step) if step else element

        def new_operand(operand: Operand, steps: _Steps) -> Operand:
            if not operand.value or all(step == 0 for step in steps):
                return operand
            value = tuple(map(new_element, operand.value, steps))
            is_unknown = all(element is None for element in value)
            return operand._replace(value=None if is_unknown else value)

        return tuple(map(new_operand, self.start, self.steps))

    def confirmed_by(self, expected: Operands, results: Operands) -> "Trend":
        """Return the trend without the steps of elements whose result is not the expected one."""

        def confirmed(steps: _Steps, expectation: Operand, result: Operand) -> _Steps:
            unknown = (None,) * len(steps)
            elements = zip(
                steps, expectation.value or unknown, result.value or unknown, strict=False
            )
            return tuple(
                step if wanted is None or wanted == actual else None
                for step, wanted, actual in elements
            )

        return self._replace(steps=tuple(map(confirmed, self.steps, expected, results)))

    def predicts(self, later: "Trend", iterations: int) -> bool:
        """Whether the scalar counters of a trend `iterations` later are where this one expects."""
        variables = zip(self.after(iterations), later.start, self.steps, later.steps, strict=True)
        return all(
            steps == later_steps and expected.value == actual.value
            for expected, actual, steps, later_steps in variables
            if len(steps) == 1 and steps[0]
        )

    def iterations_until_overflow(self) -> int:
        """Return the most iterations after which every counter still fits its type."""
        limits = []
        for operand, steps in zip(self.start, self.steps, strict=True):
            for element, step in zip(operand.value or (), steps, strict=True):
                if step:
                    value = cast("int", element)
                    largest = _INTEGER_LIMITS[operand.dtype] - 1
                    room = largest - value if step > 0 else largest + value
                    limits.append(room // abs(step))
        return min(limits, default=bounds.COUNT)


def _steps_between(before: Operand, now: Operand) -> _Steps:
    """Return how much each element of a loop variable changed in one iteration."""

    def step(old: Element, new: Element) -> int | None:
        if old == new or new is None:
            return 0
        is_counter = now.dtype in _INTEGER_LIMITS and type(old) is int and type(new) is int
        return cast("int", new) - cast("int", old) if is_counter else None

    new_values = now.value or ()
    old_values = before.value or ()
    if len(old_values) != len(new_values):
        old_values = (None,) * len(new_values)
    return tuple(map(step, old_values, new_values))


def largest_count_where(holds_for: Callable[[int], bool], least: int, most: int) -> int:
    """Return the largest count from `least` to `most` for which a claim holds, or else 0.

    It doubles the count until the claim fails, and then bisects.
    """
    low = 0
    high = least
    while high <= most and holds_for(high):
        low = high
        high *= 2
    high = min(high, most + 1)
    while low and high - low > 1:
        middle = (low + high) // 2
        if holds_for(middle):
            low = middle
        else:
            high = middle
    return low
