"""Limit the work that tflops does on one model, so that no file can make it hang.

Work is measured in visits. One visit is the work of walking one operator once.
"""

from collections.abc import Iterable

from tflops.base import bounds
from tflops.base.graph import Model, Subgraph
from tflops.ops.operand import Operand

_ITEMS_PER_VISIT = 32  # tensors, operands or folded values that take as long as one operator
_ADVICE = "operator visits, which --max-visits raises"


def visits_per_run(graph: Subgraph) -> int:
    """Return the work of one run: a visit per operator, or more if there are very many tensors."""
    operands = sum([len(op.inputs) + len(op.outputs) for op in graph.ops])
    return max(1, len(graph.ops), (len(graph.tensors) + operands) // _ITEMS_PER_VISIT)


def visits_for_values(operands: Iterable[Operand]) -> int:
    """Return the extra work of folding the values of these operands."""
    folded = [len(each.value) for each in operands if each.value and not each.constant]
    return sum(folded) // _ITEMS_PER_VISIT


class WorkLimit:
    """Tracks the visits spent on one model against two limits.

    Past the soft limit, loops are no longer followed, and their count is marked as incomplete.
    Calls cannot be cut short like that, so they may go on to the hard limit, which raises an error.
    """

    def __init__(self, model: Model, max_visits: int | None) -> None:
        operators = sum(len(graph.ops) for graph in model.subgraphs)
        self._spent = 0
        self._soft_limit = (max_visits or bounds.VISITS) + bounds.VISITS_PER_OPERATOR * operators
        self._hard_limit = self._soft_limit + max(self._soft_limit, bounds.VISITS) // 4

    def spend(self, visits: int) -> None:
        self._spent += visits
        self.check(self._spent)

    def check(self, visits: int) -> None:
        """Raise if this many visits are over the hard limit."""
        if visits > self._hard_limit:
            raise bounds.exceeded(_ADVICE, self._hard_limit)

    @property
    def exhausted(self) -> bool:
        """Whether the soft limit has been passed."""
        return self._spent > self._soft_limit

    def can_afford(self, visits: int) -> bool:
        """Whether this many more visits would stay within the soft limit."""
        return self._spent + visits <= self._soft_limit
