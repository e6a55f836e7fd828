"""Count a loop: step through it, and leap over the iterations that are all alike."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from tflops.analysis.calls import scalar
from tflops.analysis.counters import counter_steps, iterations_left
from tflops.analysis.inference import in_common
from tflops.analysis.trace import Call, Called, Cause, Operands, Run, Walk
from tflops.errors import damaged
from tflops.graph import OPEN, Shape, Subgraph
from tflops.ops.node import Operand
from tflops.text import plural

_SHORTEST_LEAP = 4
_SHORTEST_LOSSY_LEAP = 256  # a leap forgets every changing value that is not a counter


class _Uncountable(Exception):
    """The file does not determine the number of iterations."""


class _Leap(NamedTuple):
    iterations: int
    condition: Run
    body: Run
    last_body: Run  # costs the same, but may need more memory
    state: Operands


class Loop(NamedTuple):
    walk: Walk
    condition: int
    body: int
    graph: Subgraph  # the body's
    is_weary: Callable[[], bool]  # whether unrolling has taken too long

    def run(self, inputs: Operands, assumed: int | None) -> Called:
        if not len(inputs) == len(self.graph.inputs) == len(self.graph.outputs):
            raise damaged("a loop's variables do not match its body")
        start = self._carried(inputs)
        try:
            return self._iterate(start, None)
        except _Uncountable as why:
            called = self._iterate(start, 1 if assumed is None else assumed)
            if assumed is None:
                return Called(
                    called.calls, self._blurred(start, called.outputs), Cause.UNKNOWN_LOOP, str(why)
                )
            return called._replace(cause=called.cause or Cause.ASSUMED_LOOP)

    def _iterate(self, state: Operands, fixed: int | None) -> Called:
        """Run until the condition fails, or a `fixed` number of times."""
        start, tests, passes, done = state, Counter[Run](), Counter[Run](), 0
        cause = None
        while True:
            test = self._test(state)
            tests[test] += 1
            if (not _holds(test)) if fixed is None else done == fixed:
                break
            if done and self.is_weary():
                cause, state = Cause.LONG_LOOP, self._blurred(start, state)
                break
            body = self.walk(self.body, state)
            passes[body] += 1
            before, state, done = state, self._carried(body.outputs), done + 1
            if fixed is None and state == before:
                raise _Uncountable("its condition never fails")
            # A failed attempt costs several passes, so they get rarer.
            if done.bit_count() == 1 and _shapes(state) == _shapes(before):
                leap = self._leap(state, None if fixed is None else fixed - done)
                if leap:
                    tests[leap.condition] += leap.iterations
                    passes[leap.body] += leap.iterations
                    if _shapes(leap.last_body.operands) != _shapes(leap.body.operands):
                        passes[leap.last_body] += 0
                    state, done = leap.state, done + leap.iterations
        calls = tuple(Call(*item) for tally in (tests, passes) for item in tally.items())
        return Called(calls, state, cause, plural(done, "iteration"))

    def _test(self, state: Operands) -> Run:
        run = self.walk(self.condition, state)
        if not run.graph.outputs:
            raise damaged("a loop's condition has no result")
        return run

    def _leap(self, state: Operands, left: float | None) -> _Leap | None:
        """All the iterations that are left, if one of them can stand for the rest."""
        if left is not None and left < _SHORTEST_LEAP:
            return None
        blind = self._changing(state, lambda operand: operand._replace(value=None))
        any_test, any_pass = self._test(blind), self.walk(self.body, blind)
        steps = counter_steps(any_pass, state)
        if left is None and (left := iterations_left(any_test, state, steps)) == inf:
            raise _Uncountable("its condition never fails")
        lossy = any(
            a != b and i not in steps for i, (a, b) in enumerate(zip(state, blind, strict=True))
        )
        if left is None or left < (_SHORTEST_LOSSY_LEAP if lossy else _SHORTEST_LEAP):
            return None

        def after(iterations: int) -> Operands:
            moved = {
                i: (int(scalar(state[i]) or 0) + step * iterations,) for i, step in steps.items()
            }
            return tuple(
                each._replace(value=moved.get(i, each.value)) for i, each in enumerate(blind)
            )

        # With no new doubt when the counters are hidden, they decide no MACs. They may still
        # size other work, as when a body slices its output by the counter, so take samples too.
        count = int(left)
        samples = [after(i) for i in (0, 1, count // 2, count - 1)]
        tests = [self._test(state), *map(self._test, samples)]
        passes = [self.walk(self.body, sample) for sample in (state, *samples)]
        stable = all(_shapes(run.outputs) == _shapes(state) for run in passes)
        if stable and _alike(any_test, tests) and _alike(any_pass, passes):
            return _Leap(count, tests[0], passes[0], passes[-1], after(count))
        return None

    def _changing(self, state: Operands, change: Callable[[Operand], Operand]) -> Operands:
        """Apply `change` to the variables that the body does not just hand on."""
        variables = zip(state, self.graph.inputs, self.graph.outputs, strict=True)
        return tuple(each if taken == given else change(each) for each, taken, given in variables)

    def _carried(self, state: Operands) -> Operands:
        return self._changing(state, lambda operand: operand._replace(constant=False))

    def _blurred(self, start: Operands, end: Operands) -> Operands:
        """What is known of the variables after any number of iterations."""
        common = tuple(a if a == b else in_common((a, b)) for a, b in zip(start, end, strict=True))
        return self._changing(common, lambda operand: operand._replace(value=None))


def _holds(test: Run) -> bool:
    truth = scalar(test.outputs[0])
    if truth is None:
        is_open = any(OPEN in operand.shape for operand in test.operands)
        raise _Uncountable(f"its length depends on {'an open size' if is_open else 'the data'}")
    return bool(truth)


def _shapes(state: Sequence[Operand]) -> list[Shape]:
    return [operand.shape for operand in state]


def _alike(blind: Run, samples: list[Run]) -> bool:
    first = samples[0]
    same_costs = all(run.cost == first.cost for run in samples)
    return same_costs and set(blind.doubts) <= set(first.doubts)
