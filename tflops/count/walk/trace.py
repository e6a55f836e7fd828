"""The records that a walk produces. All figures are later measured from them.

An `Outcome` describes one operator, and a `Run` describes one pass through a subgraph. A run refers
to the runs of the subgraphs that it calls, so the entry subgraph's run describes a whole inference.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflops.base.cost import Cost, Status
from tflops.base.graph import Subgraph
from tflops.ops.operand import Operand
from tflops.results.certainty import INCOMPLETE, Cause

Operands = tuple[Operand, ...]
Inputs = tuple[Operand | None, ...]  # None for an optional input that is left out


class Doubt(NamedTuple):
    """A reason why a count may not be exact."""

    cause: Cause
    subject: str = ""  # the operator or input that it is about
    detail: str = ""  # words for the note that explains it


class Outcome(NamedTuple):
    """The outputs and cost of running one operator once, without the subgraphs that it calls.

    Operators with equal types, inputs and options usually share one `Outcome` object.
    """

    inputs: Inputs
    outputs: Operands
    status: Status
    cost: Cost = Cost()
    reason: str | None = None  # the remark in the operator's row, such as "12 iterations"
    doubt: Doubt | None = None
    mismatch: str | None = None  # why the operator cannot take its inputs
    can_fold: bool = False  # its outputs are small enough for their values to be worked out


class Call(NamedTuple):
    """A run of a called subgraph, and how many times the calling operator makes it."""

    run: "Run"
    times: int  # 0 for a run that is not counted but may happen, such as a cheaper branch


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    """One pass through a subgraph, at given inputs."""

    index: int  # of the subgraph
    graph: Subgraph
    operands: list[Operand]  # one for each tensor
    outcomes: list[Outcome]  # one for each operator
    calls: Mapping[int, tuple[Call, ...]]  # by the index of the operator that makes them
    variables: Operands  # the contents of the resource variables at the end of the run
    # The remaining fields include the subgraphs that it calls.
    cost: Cost
    doubts: tuple[Doubt, ...]
    visits: int  # how much work it is for tflops to go through it; see `work_limit`
    depth: int  # the number of levels of calls below it

    @property
    def outputs(self) -> Operands:
        """The subgraph's outputs, followed by the resource variables."""
        return (*[self.operands[i] for i in self.graph.outputs], *self.variables)

    @property
    def complete(self) -> bool:
        """Whether no work was left out of the count."""
        return not any(doubt.cause in INCOMPLETE for doubt in self.doubts)

    def with_callees(self, *, counted_only: bool = False) -> Iterator["Run"]:
        """Yield this run and every run below it, once each.

        With `counted_only`, leave out the runs that are called 0 times, such as a cheaper branch.
        """
        seen = {self}
        pending = [self]
        while pending:
            run = pending.pop()
            yield run
            for calls in run.calls.values():
                for callee, times in calls:
                    if callee not in seen and (times or not counted_only):
                        seen.add(callee)
                        pending.append(callee)


class CallResult(NamedTuple):
    """The result of following an operator, such as IF or WHILE, into its subgraphs."""

    calls: tuple[Call, ...]
    outputs: Operands  # the operator's outputs, followed by the resource variables
    cause: Cause | None = None  # why the count of the calls is in doubt, if it is
    reason: str | None = None  # the remark in the operator's row


# The type of `Walker.walk`. It takes a subgraph's index, and its inputs followed by the resource
# variables. That way branches and loops carry variables just as they carry any other operand.
Walk = Callable[[int, Operands], Run]
