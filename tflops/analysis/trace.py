"""The record of a walk through a subgraph, which the rest of the analysis reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from tflops.graph import Subgraph
from tflops.ops import rule_for
from tflops.ops.node import Operand
from tflops.ops.rule import Cost, Kind, Status

Operands = tuple[Operand, ...]


class Cause(StrEnum):
    """Why a count needs a note. The value is the note's code."""

    UNKNOWN_OPERATOR = "unknown-operator"
    COMPILED_OPERATOR = "compiled-operator"
    UNKNOWN_SHAPE = "unknown-shape"
    BAD_OPERANDS = "bad-operands"
    UNKNOWN_LOOP = "unknown-loop"
    LONG_LOOP = "long-loop"
    STORED_SHAPE = "stored-shape"
    COSTLIEST_BRANCH = "costliest-branch"
    ASSUMED_LOOP = "assumed-loop"
    ASSUMED_OPERATOR = "assumed-operator"


INCOMPLETE = frozenset(
    {
        Cause.UNKNOWN_OPERATOR,
        Cause.COMPILED_OPERATOR,
        Cause.UNKNOWN_SHAPE,
        Cause.BAD_OPERANDS,
        Cause.UNKNOWN_LOOP,
        Cause.LONG_LOOP,
    }
)


class Doubt(NamedTuple):
    cause: Cause
    subject: str
    detail: str = ""


class Outcome(NamedTuple):
    """One run of one operator, without the subgraphs that it calls. Equal operators share it."""

    inputs: tuple[Operand | None, ...]
    outputs: Operands
    status: Status
    cost: Cost
    reason: str | None
    doubt: Doubt | None
    misfit: str | None  # why the operator cannot take its inputs
    settled: bool = False  # nothing in the graph around it can add to this


class Call(NamedTuple):
    run: "Run"
    times: int  # 0 for a run that only bears on memory, such as a cheaper branch


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    """One pass through a subgraph, at given inputs."""

    index: int
    graph: Subgraph
    operands: list[Operand]  # one for each tensor
    outcomes: list[Outcome]  # one for each operator
    calls: Mapping[int, tuple[Call, ...]]  # by the index of the operator that makes them
    cost: Cost  # from here on, callees are included
    doubts: tuple[Doubt, ...]
    size: int  # the work of going over it, in operator visits
    depth: int  # levels of calls

    @property
    def outputs(self) -> Operands:
        return tuple(self.operands[i] for i in self.graph.outputs)

    @property
    def complete(self) -> bool:
        return not any(doubt.cause in INCOMPLETE for doubt in self.doubts)

    @property
    def is_compiled(self) -> bool:
        """Whether an operator hides its weights and tensors, even if its cost is assumed."""
        return any(rule_for(doubt.subject).kind is Kind.COMPILED for doubt in self.doubts)

    def with_callees(self, *, counted_only: bool = False) -> Iterator["Run"]:
        """This run and every run below it, once each."""
        seen, pending = {self}, [self]
        while pending:
            yield (run := pending.pop())
            calls = chain.from_iterable(run.calls.values())
            below = dict.fromkeys(callee for callee, times in calls if times or not counted_only)
            pending += [callee for callee in below if callee not in seen]
            seen.update(below)


class Called(NamedTuple):
    """What an operator's calls come to."""

    calls: tuple[Call, ...]
    outputs: Operands
    cause: Cause | None = None
    reason: str | None = None


Walk = Callable[[int, Operands], Run]
