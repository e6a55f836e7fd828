"""A bound on the work that one model can ask for, so that no file makes the count hang."""

from collections.abc import Iterable

from tflops.base import bounds
from tflops.base.graph import Model, Subgraph
from tflops.ops.operand import Operand

_ITEMS_PER_VISIT = 32  # tensors, operands or folded values that take as long as one operator
_ADVICE = "operator visits, which --max-visits raises"


def visits_in(graph: Subgraph) -> int:
    """The work of one pass: a visit for each operator, or more if it is mostly tensors."""
    operands = sum([len(op.inputs) + len(op.outputs) for op in graph.ops])
    return max(1, len(graph.ops), (len(graph.tensors) + operands) // _ITEMS_PER_VISIT)


def visits_in_values(operands: Iterable[Operand]) -> int:
    folded = [len(each.value) for each in operands if each.value and not each.constant]
    return sum(folded) // _ITEMS_PER_VISIT


class WorkLimit:
    """Loops are given up at the allowance. Nested calls may use a quarter more, and then fail."""

    def __init__(self, model: Model, max_visits: int | None) -> None:
        operators = sum(len(graph.ops) for graph in model.subgraphs)
        self._spent = 0
        self._allowance = (max_visits or bounds.VISITS) + bounds.VISITS_PER_OPERATOR * operators
        self._most = self._allowance + max(self._allowance, bounds.VISITS) // 4

    def spend(self, visits: int) -> None:
        self._spent += visits
        self.permit(self._spent)

    def permit(self, visits: int) -> None:
        if visits > self._most:
            raise bounds.exceeded(_ADVICE, self._most)

    @property
    def exhausted(self) -> bool:
        return self._spent > self._allowance

    def affords(self, visits: int) -> bool:
        return self._spent + visits <= self._allowance
