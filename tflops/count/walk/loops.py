"""Count a WHILE loop: walk its iterations one by one, and skip those that are proved alike.

The condition and the body are walked with the values of the counters, so the walk ends when the
real loop would. That is too slow for a long loop, so most iterations are skipped. For example:

    i = 0
    while i < 1001:
        x = FULLY_CONNECTED(x)
        i = i + 1

1. Walk one iteration. `i` went from 0 to 1 and no shape changed, so guess that `i` is `1 + n`
   after `n` more iterations. This guess is a `Trend`.
2. Walk the condition with `n` as a symbol that stands for a whole range. `1 + n < 1001` is true for
   all `n` from 0 to 7, from 0 to 15, and so on. A search finds the longest such range, 0 to 999.
3. Walk the body once with that symbol. It returns `2 + n` and the same shapes, which proves the
   guess for the whole range, by induction. Its cost does not depend on `n`.
4. Count 1000 more iterations at that cost, set `i` to 1001, and go on walking. The condition is now
   false, so the loop ends.

If a step of this proof fails, the walk goes on one iteration at a time, and tries again later. If
the data decide when the loop ends, it is counted once and marked as a lower bound, unless the user
gave `--loop-iterations`.

In this module, `state` is the loop variables followed by the resource variables.
"""

from collections import Counter
from collections.abc import Hashable
from operator import attrgetter
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import OPEN, UNRANKED, Subgraph
from tflops.base.text import plural
from tflops.count.walk.trace import Call, CallResult, Operands, Run, Walk
from tflops.count.walk.trend import Trend, largest_count_where
from tflops.count.walk.work_limit import WorkLimit
from tflops.ops.operand import Operand, join
from tflops.ops.symbolic import Linear, Symbol
from tflops.results.certainty import Cause

_shape_and_constness = attrgetter("shape", "constant")
_MIN_SKIP = 8  # fewer iterations than this are quicker to walk than to skip
_MAX_GUESSES = 4  # how often one proof is tried, each time with fewer assumptions
# A loop that is on course to pass the work limit is given up early, but not before this iteration.
_MIN_ITERATIONS_TO_GIVE_UP = 1024


class _Uncountable(Exception):
    """The file does not determine the number of iterations."""


class _Skip(NamedTuple):
    """Iterations that are counted without being walked."""

    iterations: int
    condition_calls: list[Call]
    body_calls: list[Call]
    state: Operands  # after the last of them


class Loop(NamedTuple):
    """One WHILE operator, and what is needed to walk it."""

    walk: Walk
    condition: int  # the index of a subgraph
    body: int  # the index of a subgraph
    body_graph: Subgraph
    depth: int  # the call depth, which tells this loop's symbol from those of the loops around it
    work: WorkLimit

    def count_iterations(self, inputs: Operands, assumed: int | None) -> CallResult:
        """Count the loop. `assumed` is the length to use if the file does not determine one."""
        start = self._unmark_changing_constants(inputs)
        try:
            return self._iterate(start, None)
        except _Uncountable as why:
            if assumed is not None:
                result = self._iterate(start, assumed)
                return result._replace(cause=result.cause or Cause.ASSUMED_LOOP)
            once = self._iterate(start, 1)
            end = self._state_after_any_iterations(start)
            reason = str(why)
            if maximum := self._max_iterations(start, end):
                reason += f", and the file ends it after at most {plural(maximum, 'iteration')}"
            return CallResult(once.calls, end, Cause.UNKNOWN_LOOP, reason)

    def _iterate(self, state: Operands, limit: int | None) -> CallResult:
        """Iterate until the condition is false, or at most `limit` times.

        Without a limit, raise `_Uncountable` if the condition's value is not known.
        """
        condition_runs = Counter[Run]()
        body_runs = Counter[Run]()
        last_condition: Run | None = None
        last_body: Run | None = None
        done = 0  # iterations that were walked or skipped
        walked = 0
        earlier_trend: Trend | None = None
        is_too_long = False
        cause = None
        while True:
            condition = self._walk_condition(state)
            last_condition = _reuse_if_alike(condition, last_condition)
            condition_runs[last_condition] += 1
            if limit is None:
                has_ended = not _must_continue(condition)
            else:
                has_ended = done == limit or _is_false(condition)
            if has_ended:
                break
            if done and (is_too_long or self.work.exhausted):
                cause = Cause.LONG_LOOP
                state = self._state_after_any_iterations(state)
                break

            body = self.walk(self.body, state)
            last_body = _reuse_if_alike(body, last_body)
            body_runs[last_body] += 1
            before = state
            state = self._unmark_changing_constants(body.outputs)
            done += 1
            walked += 1
            if limit is None and state == before:
                raise _Uncountable("its condition never fails")
            # A failed proof costs several walks, so try to skip only after 1, 2, 4, 8, ... of them.
            is_power_of_two = walked.bit_count() == 1
            if not is_power_of_two:
                continue

            trend = Trend.between(before, state)
            remaining = None if limit is None else limit - done
            skip = None
            if _shapes(state) == _shapes(before):
                skip = self._try_to_skip(trend, remaining, condition, body)
            if skip:
                for run, times in skip.condition_calls:
                    condition_runs[run] += times
                for run, times in skip.body_calls:
                    body_runs[run] += times
                state = skip.state
                done += skip.iterations
            elif (
                walked >= _MIN_ITERATIONS_TO_GIVE_UP
                and earlier_trend
                and earlier_trend.predicts(trend, walked // 2)
            ):
                to_come = self._certain_iterations(trend, remaining)
                visits_each = len(body.outcomes) + len(condition.outcomes)
                is_too_long = not self.work.can_afford(to_come * visits_each)
            earlier_trend = trend

        calls = [Call(run, times) for run, times in (*condition_runs.items(), *body_runs.items())]
        reason = plural(done, "iteration")
        if limit is not None and done < limit and not cause:
            reason += ", where the file ends it"
        return CallResult(tuple(calls), state, cause, reason)

    def _try_to_skip(
        self, trend: Trend, remaining: int | None, condition: Run, body: Run
    ) -> _Skip | None:
        """Prove that the next iterations are alike, and count them. Return None if that fails.

        Given variables that follow the trend, the body must return the same shapes, and values
        that are one step further along. `condition` and `body` are the iteration just walked.
        """
        for _ in range(_MAX_GUESSES):
            count = min(
                self._certain_iterations(trend, remaining), trend.iterations_until_overflow()
            )
            count -= count % 2  # `_first_and_last_run` needs an even number
            if count < _MIN_SKIP or self.work.exhausted:
                return None
            symbol = Symbol(self.depth, 0, count - 1)
            symbolic_body = self.walk(self.body, trend.symbolic(symbol))
            if _shapes(symbolic_body.outputs) != _shapes(trend.start):
                return None
            confirmed = trend.confirmed_by(trend.symbolic(symbol, later=1), symbolic_body.outputs)
            if confirmed == trend:
                break
            trend = confirmed  # try again, without the values that did not follow the trend
        else:
            return None
        if remaining is None and count + 1 >= trend.iterations_until_overflow():
            raise _Uncountable("its condition never fails")

        symbolic_condition = self._walk_condition(trend.symbolic(symbol))
        new_doubts = {*symbolic_condition.doubts, *symbolic_body.doubts} - {
            *condition.doubts,
            *body.doubts,
        }
        if not (new_doubts or trend.has_unknown_steps):
            condition_calls = self._first_and_last_run(symbolic_condition, trend, count)
            body_calls = self._first_and_last_run(symbolic_body, trend, count)
            if condition_calls and body_calls:
                return _Skip(count, condition_calls, body_calls, trend.after(count))

        # Skipping would now lose values or sizes, so do it only if the loop is too long to walk.
        can_walk = self.work.can_afford(count * (condition.visits + body.visits))
        if can_walk or any(doubt.cause is not Cause.UNSIZED_WORK for doubt in new_doubts):
            return None
        return _Skip(
            count,
            [Call(symbolic_condition, count)],
            [Call(symbolic_body, count)],
            trend.after(count),
        )

    def _certain_iterations(self, trend: Trend, assumed: int | None, least: int = _MIN_SKIP) -> int:
        """Return for how many more iterations the condition is sure to be true, if the trend holds.

        With an `assumed` number of iterations, the condition need not be known. Then count until a
        comparison of the counters, such as `i < 27`, changes its result. A count below `least` may
        be returned as 0.
        """
        first = self._walk_condition(trend.start) if assumed is not None else None

        def holds_for(count: int) -> bool:
            condition = self._walk_condition(trend.symbolic(Symbol(self.depth, 0, count - 1)))
            if first:
                return _known_comparisons(condition) == _known_comparisons(first)
            return _is_true(condition.outputs[0])

        most = trend.iterations_until_overflow()
        if first and assumed is not None:
            if _is_false(first):
                return 0
            most = min(most, assumed)
            if most < 1 or holds_for(most):
                return assumed
        return largest_count_where(holds_for, least, most)

    def _max_iterations(self, start: Operands, end: Operands) -> int | None:
        """Return the iteration after which a counter ends the loop whatever the data are, if any.

        For `while i < 27 and not done`, that is 27. `end` is the state after any number of
        iterations.
        """

        def with_stable_shapes(state: Operands) -> Operands:
            """Return the state with an open size in place of each size that changes."""
            pairs = zip(self._unmark_changing_constants(state), end, strict=True)
            return tuple(
                operand if _shapes((operand,)) == _shapes((widened,)) else widened
                for operand, widened in pairs
            )

        before = with_stable_shapes(start)
        if self.work.exhausted or not _known_comparisons(self._walk_condition(before)):
            return None
        trend = Trend.between(before, with_stable_shapes(self.walk(self.body, before).outputs))
        count = self._certain_iterations(trend, bounds.COUNT, least=1)
        symbol = Symbol(self.depth, 0, max(0, count - 1))
        if count > trend.iterations_until_overflow():
            return None
        for _ in range(_MAX_GUESSES):
            if not _is_false(self._walk_condition(trend.after(count))):
                break
            results = with_stable_shapes(self.walk(self.body, trend.symbolic(symbol)).outputs)
            confirmed = trend.confirmed_by(trend.symbolic(symbol, later=1), results)
            if confirmed == trend:
                return count + 1
            trend = confirmed
        return None

    def _first_and_last_run(self, symbolic_run: Run, trend: Trend, count: int) -> list[Call] | None:
        """Represent skipped iterations by the first and the last, each counted `count / 2` times.

        Later stages need real sizes, and `symbolic_run` has symbolic ones. If every tensor's size
        is linear in the iteration, one of the two runs needs the most memory, and together they
        move the mean number of bytes. Return None if a size is not linear, or if the costs differ.
        """
        operands = (each for run in symbolic_run.with_callees() for each in run.operands)
        if not all(self._has_linear_size(each) for each in operands if each.dtype != "variant"):
            return None
        ends = [self.walk(symbolic_run.index, trend.after(i)) for i in (0, count - 1)]
        is_alike = all(run.cost == symbolic_run.cost for run in ends)
        return [Call(run, count // 2) for run in ends] if is_alike else None

    def _has_linear_size(self, operand: Operand) -> bool:
        """Whether the number of elements is linear in this loop's iteration.

        Each open size must be linear in some loop's iteration, and only one in this loop's.
        """
        linear = [size for size in operand.linear_sizes if size]
        if operand.shape == UNRANKED or operand.shape.count(OPEN) != len(linear):
            return False
        return len([size for size in linear if size.symbol.depth == self.depth]) <= 1

    def _walk_condition(self, state: Operands) -> Run:
        run = self.walk(self.condition, state)
        if not run.graph.outputs:
            raise damaged("a loop's condition has no result")
        if run.variables != state[len(self.body_graph.inputs) :]:
            raise TflopsError("a loop's condition changes a variable, which tflops cannot follow")
        return run

    def _unmark_changing_constants(self, state: Operands) -> Operands:
        """Return the state without the `constant` flag on variables that the body changes."""
        if not any(each.constant for each in state):
            return state
        tensors = zip(self.body_graph.inputs, self.body_graph.outputs, strict=True)
        changes = [given != returned for given, returned in tensors]
        return tuple(
            each._replace(constant=False) if each.constant and changes[i] else each
            for i, each in enumerate(state)
        )

    def _state_after_any_iterations(self, state: Operands) -> Operands:
        """Return what is known of the state after any number of iterations.

        It forgets each value and size that an iteration changes, until nothing more changes.
        """
        while True:
            results = self._unmark_changing_constants(self.walk(self.body, state).outputs)
            widened = tuple(
                old if old == new else join((old, new))._replace(value=None)
                for old, new in zip(state, results, strict=True)
            )
            if widened == state:
                return state
            state = widened


def _reuse_if_alike(run: Run, previous: Run | None) -> Run:
    """Return `previous` if the runs are alike, so that later stages have fewer runs to measure."""
    return previous if previous and _are_alike(previous, run) else run


def _is_true(truth: Operand) -> bool:
    """Whether a condition is surely not 0, for every value of any symbol in it."""
    if truth.value and isinstance(linear := truth.value[0], Linear):
        return min(linear.ends) > 0 or max(linear.ends) < 0
    return bool(truth.scalar)


def _are_alike(a: Run, b: Run) -> bool:
    """Whether two runs differ only in values that no figure depends on, such as a counter's."""
    if a.calls or b.calls or a.variables != b.variables or a.outcomes != b.outcomes:
        return False
    return list(map(_shape_and_constness, a.operands)) == list(
        map(_shape_and_constness, b.operands)
    )


def _must_continue(condition: Run) -> bool:
    """Whether the loop goes on. Raise `_Uncountable` if the condition's value is not known."""
    truth = condition.outputs[0].scalar
    if truth is None:
        is_open = any(OPEN in operand.shape for operand in condition.operands)
        raise _Uncountable(f"its length depends on {'an open size' if is_open else 'the data'}")
    return bool(truth)


def _is_false(condition: Run) -> bool:
    """Whether the condition is known to be false."""
    return condition.outputs[0].scalar == 0


def _known_comparisons(condition: Run) -> list[Hashable]:
    """Return the boolean results inside a condition whose values are known."""
    found: list[Hashable] = []
    for run in condition.with_callees():
        for op in run.graph.ops:
            for i in op.outputs:
                if run.operands[i].dtype == "bool" and run.operands[i].value:
                    found.append((run.index, i, run.operands[i].value))
    return found


def _shapes(state: Operands) -> list[Hashable]:
    """Return all that describes the operands' shapes, for comparing two states."""
    return [(each.shape, each.linear_sizes, each.content) for each in state]
