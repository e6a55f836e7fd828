"""The record of a walk through a subgraph, which the rest of the analysis reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflops.base.cost import Cost, Status
from tflops.base.graph import Subgraph
from tflops.ops.operand import Operand
from tflops.results.certainty import INCOMPLETE, Cause

Operands = tuple[Operand, ...]
Inputs = tuple[Operand | None, ...]  # None for one that is left out


class Doubt(NamedTuple):
    cause: Cause
    subject: str = ""
    detail: str = ""


class Outcome(NamedTuple):
    """One run of one operator, without the subgraphs that it calls. Equal operators share it."""

    inputs: Inputs
    outputs: Operands
    status: Status
    cost: Cost = Cost()
    reason: str | None = None
    doubt: Doubt | None = None
    mismatch: str | None = None  # why the operator cannot take its inputs
    folds: bool = False  # its outputs are small enough for their values to be worked out


class Call(NamedTuple):
    run: "Run"
    times: int  # 0 for a run that is not counted but may happen, such as a cheaper branch


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    """One pass through a subgraph, at given inputs."""

    index: int
    graph: Subgraph
    operands: list[Operand]  # one for each tensor
    outcomes: list[Outcome]  # one for each operator
    calls: Mapping[int, tuple[Call, ...]]  # by the index of the operator that makes them
    variables: Operands  # as they are at the end
    cost: Cost  # from here on, callees are included
    doubts: tuple[Doubt, ...]
    visits: int  # the work of going over it
    depth: int  # levels of calls

    @property
    def outputs(self) -> Operands:
        """Its results, and then the variables."""
        return (*[self.operands[i] for i in self.graph.outputs], *self.variables)

    @property
    def complete(self) -> bool:
        return not any(doubt.cause in INCOMPLETE for doubt in self.doubts)

    def with_callees(self, *, counted_only: bool = False) -> Iterator["Run"]:
        """This run and every run below it, once each."""
        seen, pending = {self}, [self]
        while pending:
            yield (run := pending.pop())
            for calls in run.calls.values():
                for callee, times in calls:
                    if callee not in seen and (times or not counted_only):
                        seen.add(callee)
                        pending.append(callee)


class Called(NamedTuple):
    """What an operator's calls come to."""

    calls: tuple[Call, ...]
    outputs: Operands  # and then the variables
    cause: Cause | None = None
    reason: str | None = None


# A subgraph's index, and its inputs followed by the variables. So branches and loops carry the
# variables just as they carry any other operand.
Walk = Callable[[int, Operands], Run]
