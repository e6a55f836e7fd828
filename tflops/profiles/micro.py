"""Read what TFLite Micro's profiler prints, which has types and no indices.

Its events follow the operators in order, and a caller comes before those that it calls. So we
follow every way through the model that fits the types, and an event is an operator's if all agree.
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
from tflops.profiles.timing import Place, Timed, Timing, cut_short, of_another_model

_TAG = r"(?P<tag>[a-z][\w.-]{0,99})"
_COMMA = r"[\" ]{0,9}[,;\t][,;\t\" ]{0,9}"
_HEADER = re.compile(
    rf"(?:(?:event|tag|ticks){_COMMA}){{2}}(?:event|tag|ticks)(?:{_COMMA}\w)?", re.I
)
_FORMS = (
    re.compile(
        rf"(?<![\w.-]){_TAG}\s{{1,9}}took\s{{1,9}}(?P<time>\d{{1,20}})\s(?P<unit>ticks|us)\b", re.I
    ),
    re.compile(
        rf"\d{_COMMA}{_TAG}{_COMMA}(?P<time>\d{{1,20}})(?P<unit>)(?:\.0)?[\" \t,;]{{0,99}}$",
        re.I | re.M,
    ),
)
Places = frozenset[Place]


class Event(NamedTuple):
    type: str
    time: int
    unit: str


def events_in(text: str, model: Model) -> list[Event]:
    """The operators' events in a log, without the application's own."""
    types = {name.lower(): name for name in (*RULES, *model.op_types)}
    if re.search("node type", text, re.I):  # the CSV of benchmark_model has rows like these
        return []
    header = _HEADER.search(text)
    if header and re.findall(r"\w+", header[0].lower()) != ["event", "tag", "ticks"]:
        raise TflopsError("its columns must be Event, Tag and Ticks, in that order and no others")
    for form in _FORMS:
        events = [
            Event(types[tag], int(found["time"]), found["unit"].lower() or "ticks")
            for found in form.finditer(text)
            if (tag := found["tag"].lower()) in types
        ]
        if events:
            return events
    return []


def timing_of(events: Sequence[Event], model: Model, entry: int) -> Timing:
    if len({event.unit for event in events}) > 1:
        raise TflopsError("it has times in ticks and in microseconds; keep one kind")
    if not any(event.time for event in events):
        raise TflopsError("every time is 0; give TFLite Micro the board's timer, in micro_time.cc")
    ways, own, unsure = _Ways(model, entry), Counter[Place](), Counter[str]()
    inferences, in_doubt = 0, set[Place]()
    for event, places in ways.whole_inferences(events):
        inferences += ways.start in places
        in_doubt |= places if len(places) > 1 else set()
        if (place := _caller_or_self(places, event)) is None:
            continue
        if place in places:
            own[place], caller = own[place] + event.time, place[:-1]
        else:
            unsure[f"{event.type} in a branch of {name_of(ways.op(place), place[-1])}"] += (
                event.time
            )
            caller = place
        own[caller] -= event.time
    times = [
        Timed(
            name_of(ways.op(place), place[-1]),
            max(0, time) / inferences,
            None if place in in_doubt else place,
        )
        for place, time in own.items()
        if place and not ways.is_setup(place)
    ]
    times += [Timed(name, time / inferences) for name, time in unsure.items()]
    return Timing(events[0].unit, times, {})


def _caller_or_self(places: Places, event: Event) -> Place | None:
    """The operator whose event this is, or its caller if branches that look alike could be meant.

    None for an event deeper inside such branches, whose time the caller already holds.
    """
    if len(places) == 1:
        return next(iter(places))
    shared = min(places, key=len)
    while any(place[: len(shared)] != shared for place in places):
        shared = shared[:-1]
    depths = {min(2, len(place) - len(shared)) for place in places}
    if not shared or len(depths) > 1:
        raise TflopsError(f"a {event.type} in it may be inside a loop or after it")
    return shared if depths == {1} else None


class _Ways:
    """The orders in which a model's operators can run, from one inference into the next."""

    def __init__(self, model: Model, entry: int) -> None:
        self._model = model
        self.start: Place = ((entry, 0),)
        self._after = cache(self._successors)

    def op(self, place: Place) -> Op:
        subgraph, index = place[-1]
        return self._model.subgraphs[subgraph].ops[index]

    def is_setup(self, place: Place) -> bool:
        """What CALL_ONCE runs is no part of an inference."""
        return any(self.op(place[:depth]).type == "CALL_ONCE" for depth in range(1, len(place) + 1))

    def whole_inferences(self, events: Sequence[Event]) -> list[tuple[Event, Places]]:
        """Without the inferences that a CIRCULAR_BUFFER ended early, which do other work."""
        placed = list(zip(events, self._places_of(events), strict=True))
        if "CIRCULAR_BUFFER" not in self._model.op_types:
            return placed
        entry = self.start[0][0]
        last = ((entry, len(self._model.subgraphs[entry].ops) - 1),)
        starts = [i for i, (_, places) in enumerate(placed) if places == {self.start}]
        inferences = (placed[a:b] for a, b in pairwise([*starts, len(placed)]))
        whole = [each for each in inferences if any(places == {last} for _, places in each)]
        if not whole:
            raise cut_short("a CIRCULAR_BUFFER ends each of its inferences early")
        return list(chain.from_iterable(whole))

    def _places_of(self, events: Sequence[Event]) -> list[Places]:
        @cache
        def step(places: Places, op_type: str) -> tuple[Places, Places]:
            fitting = frozenset(place for place in places if self.op(place).type == op_type)
            following = frozenset().union(*map(self._after, fitting))
            bounds.enforce("the ways to read an event", len(following), bounds.LOG_READINGS)
            return fitting, following

        @cache
        def leading_to(places: Places, later: Places) -> Places:
            return frozenset(place for place in places if self._after(place) & later)

        if not self._model.subgraphs[self.start[0][0]].ops:
            raise of_another_model("this one has no operators")
        expected, found = frozenset([self.start]), []
        for number, event in enumerate(events, 1):
            fitting, following = step(expected, event.type)
            if not fitting:
                here = self.op(min(expected)).type
                raise of_another_model(
                    f"its event {number:,} is {event.type} where this one runs {here}, "
                    "unless lines are missing"
                )
            found.append(fitting)
            expected = following
        if self.start not in expected:
            raise cut_short(f"it ends before {name_of(self.op(min(expected)), min(expected)[-1])}")
        later = frozenset([self.start])
        for i in reversed(range(len(found))):
            found[i] = later = leading_to(found[i], later)
        return found

    def _successors(self, place: Place) -> Places:
        bounds.enforce("call depth", len(place) - 1, bounds.CALL_DEPTH)
        flow, callees = self._calls(place)
        entered = callees[:1] if flow is Flow.LOOP else callees
        found = [each for index in entered for each in self._into(place, index)]
        if self.op(place).type == "CIRCULAR_BUFFER":  # until it is full, the inference ends here
            found.append(self.start)
        return frozenset([*found, *(self._past(place) if flow in (None, Flow.ONCE) else ())])

    def _calls(self, place: Place) -> tuple[Flow | None, tuple[int, ...]]:
        calls, callees = builtin_rule(self.op(place).type).calls, callees_of(self.op(place))
        has_work = any(self._model.subgraph(index).ops for index in callees)
        return (calls.flow, callees) if calls and has_work else (None, ())

    def _into(self, caller: Place, subgraph: int) -> Iterator[Place]:
        if self._model.subgraphs[subgraph].ops:
            yield (*caller, (subgraph, 0))
        else:
            yield from self._out_of(caller, subgraph)

    def _past(self, place: Place) -> Iterator[Place]:
        subgraph, index = place[-1]
        if index + 1 < len(self._model.subgraphs[subgraph].ops):
            yield (*place[:-1], (subgraph, index + 1))
        else:
            yield from self._out_of(place[:-1], subgraph) if place[:-1] else [self.start]

    def _out_of(self, caller: Place, subgraph: int) -> Iterator[Place]:
        flow, callees = self._calls(caller)
        if flow is Flow.LOOP:
            condition, body = callees
            yield from self._into(caller, body if subgraph == condition else condition)
        if flow is not Flow.LOOP or subgraph == callees[0]:
            yield from self._past(caller)
