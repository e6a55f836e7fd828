"""A loop's variables over many iterations at once, and how long its condition keeps holding."""

from collections.abc import Callable
from typing import NamedTuple, cast

from tflops.base import bounds
from tflops.count.walk.trace import Operands
from tflops.ops.operand import Element, Operand
from tflops.ops.symbolic import Linear, Symbol

_INTEGER_LIMITS = {"int32": 2**31, "int64": 2**63}


class Trend(NamedTuple):
    """A claim about the loop variables: from `start` on, each element keeps changing by its step.

    The steps come from one iteration, so they are a guess until the body is shown to keep them.
    """

    start: Operands
    steps: tuple[tuple[int | None, ...], ...]  # None: the element is hidden

    @classmethod
    def between(cls, before: Operands, now: Operands) -> "Trend":
        return cls(now, tuple(map(_steps, before, now)))

    @property
    def hides_values(self) -> bool:
        return any(None in steps for steps in self.steps)

    def after(self, iterations: int) -> Operands:
        return self._with(lambda value, step: value + step * iterations)

    def throughout(self, symbol: Symbol, later: int = 0) -> Operands:
        """The variables in every iteration that the symbol stands for, or `later` ones on."""
        return self._with(lambda value, step: Linear(symbol, step, value + step * later))

    def _with(self, move: Callable[[int, int], Element]) -> Operands:
        def moved(operand: Operand, steps: tuple[int | None, ...]) -> Operand:
            if not operand.value or all(step == 0 for step in steps):
                return operand
            value = tuple(
                None if step is None else move(cast("int", element), step) if step else element
                for element, step in zip(operand.value, steps, strict=True)
            )
            return operand._replace(value=None if all(e is None for e in value) else value)

        return tuple(map(moved, self.start, self.steps))

    def kept_by(self, expected: Operands, results: Operands) -> "Trend":
        """Hide each element that the body does not give back as expected."""

        def kept(steps: tuple[int | None, ...], a: Operand, b: Operand) -> tuple[int | None, ...]:
            nothing = (None,) * len(steps)
            elements = zip(steps, a.value or nothing, b.value or nothing, strict=False)
            return tuple(step if x is None or x == y else None for step, x, y in elements)

        return self._replace(steps=tuple(map(kept, self.steps, expected, results)))

    def leads_to(self, later: "Trend", iterations: int) -> bool:
        """Whether the counters of a later trend are where this one expects them."""
        expected = zip(self.after(iterations), later.start, self.steps, later.steps, strict=True)
        return all(
            steps == still and a.value == b.value
            for a, b, steps, still in expected
            if len(steps) == 1 and steps[0]
        )

    def without_overflow(self) -> int:
        """The most iterations after which every counter still fits its type."""
        room = [
            (_INTEGER_LIMITS[operand.dtype] - 1 - cast("int", value) * (1 if step > 0 else -1))
            // abs(step)
            for operand, steps in zip(self.start, self.steps, strict=True)
            for value, step in zip(operand.value or (), steps, strict=True)
            if step
        ]
        return min(room, default=bounds.COUNT)


def _steps(before: Operand, now: Operand) -> tuple[int | None, ...]:
    def step(old: Element, new: Element) -> int | None:
        if old == new or new is None:
            return 0
        is_counter = now.dtype in _INTEGER_LIMITS and type(old) is int and type(new) is int
        return cast("int", new) - cast("int", old) if is_counter else None

    values = now.value or ()
    is_alike = before.value is not None and len(before.value) == len(values)
    return tuple(
        map(step, before.value if is_alike and before.value else (None,) * len(values), values)
    )


def longest_stretch(holds_for: Callable[[int], bool], least: int, most: int) -> int:
    """The largest count up to `most` for which a claim is proved, or 0 if not even `least` is."""
    low, high = 0, least
    while high <= most and holds_for(high):
        low, high = high, 2 * high
    high = min(high, most + 1)
    while low and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds_for(middle) else (low, middle)
    return low
