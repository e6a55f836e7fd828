"""Count a loop: follow it one iteration at a time, and leap over those that are proved alike."""

from collections import Counter
from collections.abc import Hashable
from operator import attrgetter
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import OPEN, UNRANKED, Subgraph
from tflops.base.text import plural
from tflops.count.walk.trace import Call, Called, Operands, Run, Walk
from tflops.count.walk.trip_counts import Trend, longest_stretch
from tflops.count.walk.work_limit import WorkLimit
from tflops.ops.operand import Operand, join
from tflops.ops.symbolic import Linear, Symbol
from tflops.results.certainty import Cause

_footprint = attrgetter("shape", "constant")
_SHORTEST_LEAP = 8
_MOST_WIDENINGS = 4
_PATIENCE = 1024  # iterations, before a loop that heads far past the work limit is given up


class _Uncountable(Exception):
    """The file does not determine the number of iterations."""


class _Leap(NamedTuple):
    iterations: int
    tests: list[Call]
    passes: list[Call]
    state: Operands


class Loop(NamedTuple):
    walk: Walk
    condition: int
    body: int
    graph: Subgraph  # the body's
    depth: int  # of calls, which tells its iterations from those of the loops around it
    work: WorkLimit

    def run(self, inputs: Operands, assumed: int | None) -> Called:
        start = self._carried(inputs)
        try:
            return self._iterate(start, None)
        except _Uncountable as why:
            if assumed is not None:
                called = self._iterate(start, assumed)
                return called._replace(cause=called.cause or Cause.ASSUMED_LOOP)
            once, end, reason = self._iterate(start, 1), self._after_any_number(start), str(why)
            if cap := self._cap(start, end):
                reason += f", and the file ends it after at most {plural(cap, 'iteration')}"
            return Called(once.calls, end, Cause.UNKNOWN_LOOP, reason)

    def _iterate(self, state: Operands, fixed: int | None) -> Called:
        """Run until the condition fails, or at most a `fixed` number of times."""
        tests, passes = Counter[Run](), Counter[Run]()
        done, followed, cause, earlier = 0, 0, None, None
        is_hopeless, last_test, last_pass = False, None, None
        while True:
            test = self._test(state)
            tests[last_test := _standing_for(test, last_test)] += 1
            if done == fixed or (not _holds(test) if fixed is None else _fails(test)):
                break
            if done and (is_hopeless or self.work.exhausted):
                cause, state = Cause.LONG_LOOP, self._after_any_number(state)
                break
            body = self.walk(self.body, state)
            passes[last_pass := _standing_for(body, last_pass)] += 1
            before, state = state, self._carried(body.outputs)
            done, followed = done + 1, followed + 1
            if fixed is None and state == before:
                raise _Uncountable("its condition never fails")
            if followed.bit_count() > 1:
                continue  # a failed leap costs several passes, so attempts get rarer

            trend, left = Trend.between(before, state), None if fixed is None else fixed - done
            if _shapes(state) == _shapes(before) and (leap := self._leap(trend, left, test, body)):
                for tally, calls in ((tests, leap.tests), (passes, leap.passes)):
                    for run, times in calls:
                        tally[run] += times
                state, done = leap.state, done + leap.iterations
            elif followed >= _PATIENCE and earlier and earlier.leads_to(trend, followed // 2):
                left = self._certain_iterations(trend, left)
                is_hopeless = not self.work.affords(left * len(body.outcomes + test.outcomes))
            earlier = trend
        every = [*tests.items(), *passes.items()]
        reason = plural(done, "iteration")
        if fixed is not None and done < fixed and not cause:
            reason += ", where the file ends it"
        return Called(tuple(Call(*each) for each in every), state, cause, reason)

    def _leap(self, trend: Trend, left: int | None, test: Run, body: Run) -> _Leap | None:
        """Prove that the next iterations are alike, with the iteration's number as a symbol.

        Given variables that follow the trend, the body must give back the same shapes, and
        values that are one step further along. `test` and `body` are the iteration just made.
        """
        for _ in range(_MOST_WIDENINGS):
            count = self._certain_iterations(trend, left)
            count = min(count, trend.without_overflow()) // 2 * 2  # `_by_its_ends` halves it
            if count < _SHORTEST_LEAP or self.work.exhausted:
                return None
            symbol = Symbol(self.depth, 0, count - 1)
            any_pass = self.walk(self.body, trend.throughout(symbol))
            if _shapes(any_pass.outputs) != _shapes(trend.start):
                return None
            kept = trend.kept_by(trend.throughout(symbol, later=1), any_pass.outputs)
            if kept == trend:
                break
            trend = kept
        else:
            return None
        if left is None and count + 1 >= trend.without_overflow():
            raise _Uncountable("its condition never fails")

        any_test = self._test(trend.throughout(symbol))
        new_doubts = {*any_test.doubts, *any_pass.doubts} - {*test.doubts, *body.doubts}
        if not (new_doubts or trend.hides_values):
            tests = self._by_its_ends(any_test, trend, count)
            passes = self._by_its_ends(any_pass, trend, count)
            if tests and passes:
                return _Leap(count, tests, passes, trend.after(count))
        # This leap would forget values or sizes, so it is only for what is too long to follow.
        is_affordable = self.work.affords(count * (test.visits + body.visits))
        if is_affordable or any(doubt.cause is not Cause.UNSIZED_WORK for doubt in new_doubts):
            return None
        return _Leap(count, [Call(any_test, count)], [Call(any_pass, count)], trend.after(count))

    def _certain_iterations(
        self, trend: Trend, assumed: int | None, least: int = _SHORTEST_LEAP
    ) -> int:
        """The number of further iterations for which the condition is sure to hold.

        With an `assumed` length, it is the number for which the condition may hold: until a test on
        the counters, such as `i < 27`, changes its answer.
        """
        first = self._test(trend.start) if assumed is not None else None

        def holds_for(count: int) -> bool:
            test = self._test(trend.throughout(Symbol(self.depth, 0, count - 1)))
            return _answers(test) == _answers(first) if first else _is_true(test.outputs[0])

        most = trend.without_overflow()
        if first and assumed is not None:
            if _fails(first):
                return 0
            if (most := min(most, assumed)) < 1 or holds_for(most):
                return assumed
        return longest_stretch(holds_for, least, most)

    def _cap(self, start: Operands, end: Operands) -> int | None:
        """The iteration after which a counter ends the loop, whatever the data are."""

        def steady(state: Operands) -> Operands:
            """Without the sizes that change."""
            pairs = zip(self._carried(state), end, strict=True)
            return tuple(a if _shapes((a,)) == _shapes((b,)) else b for a, b in pairs)

        before = steady(start)
        if self.work.exhausted or not _answers(self._test(before)):
            return None
        trend = Trend.between(before, steady(self.walk(self.body, before).outputs))
        count = self._certain_iterations(trend, bounds.COUNT, least=1)
        symbol = Symbol(self.depth, 0, max(0, count - 1))
        for _ in range(_MOST_WIDENINGS if count <= trend.without_overflow() else 0):
            if not _fails(self._test(trend.after(count))):
                break
            results = steady(self.walk(self.body, trend.throughout(symbol)).outputs)
            if (kept := trend.kept_by(trend.throughout(symbol, later=1), results)) == trend:
                return count + 1
            trend = kept
        return None

    def _by_its_ends(self, any_run: Run, trend: Trend, count: int) -> list[Call] | None:
        """Stand in for a leap's iterations by its first and its last run, for half of them each.

        If every tensor's size is linear in the iteration, one of the two needs the most memory, and
        together they move the mean number of bytes.
        """
        operands = (each for run in any_run.with_callees() for each in run.operands)
        if not all(self._is_linear(each) for each in operands if each.dtype != "variant"):
            return None
        ends = [self.walk(any_run.index, trend.after(i)) for i in (0, count - 1)]
        is_alike = all(run.cost == any_run.cost for run in ends)
        return [Call(run, count // 2) for run in ends] if is_alike else None

    def _is_linear(self, operand: Operand) -> bool:
        lines = [line for line in operand.linear_sizes if line]
        own = sum(line.symbol.depth == self.depth for line in lines)
        return operand.shape != UNRANKED and operand.shape.count(OPEN) == len(lines) and own <= 1

    def _test(self, state: Operands) -> Run:
        run = self.walk(self.condition, state)
        if not run.graph.outputs:
            raise damaged("a loop's condition has no result")
        if run.variables != state[len(self.graph.inputs) :]:
            raise TflopsError("a loop's condition changes a variable, which tflops cannot follow")
        return run

    def _carried(self, state: Operands) -> Operands:
        """A variable that the body changes is no constant, even if it starts as one."""
        if not any(each.constant for each in state):
            return state
        changes = [a != b for a, b in zip(self.graph.inputs, self.graph.outputs, strict=True)]
        return tuple(
            each._replace(constant=False) if each.constant and changes[i] else each
            for i, each in enumerate(state)
        )

    def _after_any_number(self, state: Operands) -> Operands:
        """What is known of the state after any number of iterations, found by widening it."""
        while True:
            results = self._carried(self.walk(self.body, state).outputs)
            widened = tuple(
                old if old == new else join((old, new))._replace(value=None)
                for old, new in zip(state, results, strict=True)
            )
            if widened == state:
                return state
            state = widened


def _standing_for(run: Run, previous: Run | None) -> Run:
    """One run stands for those like it, which later stages then go over only once."""
    return previous if previous and _are_alike(previous, run) else run


def _is_true(truth: Operand) -> bool:
    """A number holds as a condition for as long as it is not 0."""
    if truth.value and isinstance(line := truth.value[0], Linear):
        return min(line.ends) > 0 or max(line.ends) < 0
    return bool(truth.scalar)


def _are_alike(a: Run, b: Run) -> bool:
    """Whether two runs differ only in values that no figure depends on, such as a counter's."""
    if a.calls or b.calls or a.variables != b.variables or a.outcomes != b.outcomes:
        return False
    return list(map(_footprint, a.operands)) == list(map(_footprint, b.operands))


def _holds(test: Run) -> bool:
    truth = test.outputs[0].scalar
    if truth is None:
        is_open = any(OPEN in operand.shape for operand in test.operands)
        raise _Uncountable(f"its length depends on {'an open size' if is_open else 'the data'}")
    return bool(truth)


def _fails(test: Run) -> bool:
    return test.outputs[0].scalar == 0


def _answers(test: Run) -> list[Hashable]:
    """The results of the comparisons in a condition, as far as they are known."""
    return [
        (run.index, i, run.operands[i].value)
        for run in test.with_callees()
        for op in run.graph.ops
        for i in op.outputs
        if run.operands[i].dtype == "bool" and run.operands[i].value
    ]


def _shapes(state: Operands) -> list[Hashable]:
    return [(each.shape, each.linear_sizes, each.content) for each in state]
