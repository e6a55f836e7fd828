"""Read the log of TFLite Micro's profiler, and match its events to a model's operators.

An event, such as `CONV_2D took 120 ticks`, has an operator's type but not its index. Events are in
the order in which operators start, so a WHILE or an IF comes before the operators that it calls.

The model's control flow is followed like a nondeterministic automaton. A forward pass finds the
operators that each event could be, given the events before it. A backward pass drops those that the
later events rule out. For example, if one branch of an IF runs ADD, MUL and the other ADD, TANH,
then an ADD could be in either, until the next event settles it. An event's time goes to an operator
only if just that one remains.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.base.graph import Model, Op
from tflops.ops import RULES, builtin_rule
from tflops.ops.rule import Flow
from tflops.profiles.matching import callees_of, name_of
from tflops.profiles.timing import (
    CallPath,
    OperatorTime,
    Timing,
    truncated_log_error,
    wrong_model_error,
)

_TAG = r"(?P<tag>[a-z][\w.-]{0,99})"
_COMMA = r"[\" ]{0,9}[,;\t][,;\t\" ]{0,9}"
_HEADER = re.compile(
    rf"(?:(?:event|tag|ticks){_COMMA}){{2}}(?:event|tag|ticks)(?:{_COMMA}\w)?", re.I
)
_EVENT_FORMATS = (
    re.compile(
        rf"(?<![\w.-]){_TAG}\s{{1,9}}took\s{{1,9}}(?P<time>\d{{1,20}})\s(?P<unit>ticks|us)\b", re.I
    ),
    re.compile(
        rf"\d{_COMMA}{_TAG}{_COMMA}(?P<time>\d{{1,20}})(?P<unit>)(?:\.0)?[\" \t,;]{{0,99}}$",
        re.I | re.M,
    ),
)
CallPaths = frozenset[CallPath]


class Event(NamedTuple):
    type: str
    time: int
    unit: str


def events_in(text: str, model: Model) -> list[Event]:
    """Return the operators' events in a log, without those that the application added."""
    types = {name.lower(): name for name in (*RULES, *model.op_types)}
    if re.search("node type", text, re.I):  # the CSV of benchmark_model has rows like these
        return []
    header = _HEADER.search(text)
    if header and re.findall(r"\w+", header[0].lower()) != ["event", "tag", "ticks"]:
        raise TflopsError("its columns must be Event, Tag and Ticks, in that order and no others")
    for form in _EVENT_FORMATS:
        events = [
            Event(types[tag], int(found["time"]), found["unit"].lower() or "ticks")
            for found in form.finditer(text)
            if (tag := found["tag"].lower()) in types
        ]
        if events:
            return events
    return []


def timing_of(events: Sequence[Event], model: Model, entry: int) -> Timing:
    """Return each operator's mean time over the inferences in the log."""
    if len({event.unit for event in events}) > 1:
        raise TflopsError("it has times in ticks and in microseconds; keep one kind")
    if not any(event.time for event in events):
        raise TflopsError("every time is 0; give TFLite Micro the board's timer, in micro_time.cc")
    control_flow = _ControlFlow(model, entry)
    own_time = Counter[CallPath]()  # without the time of the operators that each one calls
    branch_time = Counter[str]()  # of the events that could be in either of two branches
    ambiguous: set[CallPath] = set()
    inferences = 0
    for event, paths in control_flow.complete_inferences(events):
        if control_flow.start in paths:
            inferences += 1
        if len(paths) > 1:
            ambiguous |= paths
        if (path := _caller_or_self(paths, event)) is None:
            continue
        if path in paths:
            own_time[path] += event.time
            caller = path[:-1]
        else:
            caller_name = name_of(control_flow.op(path), path[-1])
            branch_time[f"{event.type} in a branch of {caller_name}"] += event.time
            caller = path
        own_time[caller] -= event.time
    times = [
        OperatorTime(
            name_of(control_flow.op(path), path[-1]),
            max(0, time) / inferences,
            None if path in ambiguous else path,
        )
        for path, time in own_time.items()
        if path and not control_flow.is_setup(path)
    ]
    times += [OperatorTime(name, time / inferences) for name, time in branch_time.items()]
    return Timing(events[0].unit, times, {})


def _caller_or_self(paths: CallPaths, event: Event) -> CallPath | None:
    """Return the event's operator, or their caller if it could be in several branches.

    Return None for an event that is nested deeper in such branches, because the time of the event
    around it already includes it.
    """
    if len(paths) == 1:
        return next(iter(paths))
    shared = min(paths, key=len)
    while any(path[: len(shared)] != shared for path in paths):
        shared = shared[:-1]
    depths = {min(2, len(path) - len(shared)) for path in paths}
    if not shared or len(depths) > 1:
        raise TflopsError(f"a {event.type} in it may be inside a loop or after it")
    return shared if depths == {1} else None


class _ControlFlow:
    """The orders in which a model's operators can run, from one inference into the next."""

    def __init__(self, model: Model, entry: int) -> None:
        self._model = model
        self.start: CallPath = ((entry, 0),)
        self._after = cache(self._successors)

    def op(self, path: CallPath) -> Op:
        subgraph, index = path[-1]
        return self._model.subgraphs[subgraph].ops[index]

    def is_setup(self, path: CallPath) -> bool:
        """Whether it is a CALL_ONCE or is run by one, and so is no part of an inference."""
        return any(self.op(path[:depth]).type == "CALL_ONCE" for depth in range(1, len(path) + 1))

    def complete_inferences(self, events: Sequence[Event]) -> list[tuple[Event, CallPaths]]:
        """Return each event with the operators that it can be.

        An inference that a CIRCULAR_BUFFER ended early is left out, because it does only some of
        the work.
        """
        located = list(zip(events, self._possible_operators(events), strict=True))
        if "CIRCULAR_BUFFER" not in self._model.op_types:
            return located
        entry = self.start[0][0]
        last = ((entry, len(self._model.subgraphs[entry].ops) - 1),)
        starts = [i for i, (_, paths) in enumerate(located) if paths == {self.start}]
        inferences = (located[a:b] for a, b in pairwise([*starts, len(located)]))
        whole = [each for each in inferences if any(paths == {last} for _, paths in each)]
        if not whole:
            raise truncated_log_error("a CIRCULAR_BUFFER ends each of its inferences early")
        return list(chain.from_iterable(whole))

    def _possible_operators(self, events: Sequence[Event]) -> list[CallPaths]:
        """Return the operators that each event can be, by a forward and a backward pass."""

        @cache
        def step(paths: CallPaths, op_type: str) -> tuple[CallPaths, CallPaths]:
            fitting = frozenset(path for path in paths if self.op(path).type == op_type)
            following = frozenset().union(*map(self._after, fitting))
            bounds.enforce("the ways to read an event", len(following), bounds.LOG_READINGS)
            return fitting, following

        @cache
        def leading_to(paths: CallPaths, later: CallPaths) -> CallPaths:
            return frozenset(path for path in paths if self._after(path) & later)

        if not self._model.subgraphs[self.start[0][0]].ops:
            raise wrong_model_error("this one has no operators")
        expected = frozenset([self.start])
        found = []
        for number, event in enumerate(events, 1):
            fitting, following = step(expected, event.type)
            if not fitting:
                here = self.op(min(expected)).type
                raise wrong_model_error(
                    f"its event {number:,} is {event.type} where this one runs {here}, "
                    "unless lines are missing"
                )
            found.append(fitting)
            expected = following
        if self.start not in expected:
            raise truncated_log_error(
                f"it ends before {name_of(self.op(min(expected)), min(expected)[-1])}"
            )
        later = frozenset([self.start])
        for i in reversed(range(len(found))):
            found[i] = later = leading_to(found[i], later)
        return found

    def _successors(self, path: CallPath) -> CallPaths:
        """Return the operators that can start next after this one has started."""
        bounds.enforce("call depth", len(path) - 1, bounds.CALL_DEPTH)
        flow, callees = self._calls(path)
        entered = callees[:1] if flow is Flow.LOOP else callees
        found = [each for index in entered for each in self._first_in(path, index)]
        if self.op(path).type == "CIRCULAR_BUFFER":  # until it is full, the inference ends here
            found.append(self.start)
        return frozenset([*found, *(self._next_after(path) if flow in (None, Flow.ONCE) else ())])

    def _calls(self, path: CallPath) -> tuple[Flow | None, tuple[int, ...]]:
        """Return how an operator calls subgraphs and which, unless all of them are empty."""
        calls = builtin_rule(self.op(path).type).calls
        callees = callees_of(self.op(path))
        has_work = any(self._model.subgraph(index).ops for index in callees)
        return (calls.flow, callees) if calls and has_work else (None, ())

    def _first_in(self, caller: CallPath, subgraph: int) -> Iterator[CallPath]:
        """Yield the operators that can start first once `caller` enters this subgraph."""
        if self._model.subgraphs[subgraph].ops:
            yield (*caller, (subgraph, 0))
        else:
            yield from self._next_after_return(caller, subgraph)

    def _next_after(self, path: CallPath) -> Iterator[CallPath]:
        """Yield the operators that can start next once this one has finished."""
        subgraph, index = path[-1]
        if index + 1 < len(self._model.subgraphs[subgraph].ops):
            yield (*path[:-1], (subgraph, index + 1))
        else:
            caller = path[:-1]
            yield from self._next_after_return(caller, subgraph) if caller else [self.start]

    def _next_after_return(self, caller: CallPath, subgraph: int) -> Iterator[CallPath]:
        """Yield the operators that can start next once this subgraph returns to `caller`."""
        flow, callees = self._calls(caller)
        if flow is Flow.LOOP:
            condition, body = callees
            yield from self._first_in(caller, body if subgraph == condition else condition)
        if flow is not Flow.LOOP or subgraph == callees[0]:
            yield from self._next_after(caller)
