"""A bound on the work that one model can ask for, so that no file makes the count hang."""

from tflops import limits
from tflops.analysis.trace import Run
from tflops.graph import Model, Subgraph

_VISITS_TO_ENTER = 4
_ITEMS_PER_VISIT = 16  # tensors, operands or folded values that take as long as one operator


def visits_in(graph: Subgraph) -> int:
    operands = sum([len(op.inputs) + len(op.outputs) for op in graph.ops])
    return _VISITS_TO_ENTER + len(graph.ops) + (len(graph.tensors) + operands) // _ITEMS_PER_VISIT


def visits_in_values(run: Run) -> int:
    folded = (operand.value or () for operand in run.operands if not operand.constant)
    return sum(map(len, folded)) // _ITEMS_PER_VISIT


class Effort:
    """Loops stop unrolling at the allowance. Only calls that multiply reach twice that."""

    def __init__(self, model: Model) -> None:
        self._spent = 0
        self._allowance = limits.visits(sum(len(graph.ops) for graph in model.subgraphs))

    def spend(self, visits: int) -> None:
        self._spent += visits
        self.permit(self._spent)

    def permit(self, visits: int) -> None:
        limits.enforce("operator visits", visits, 2 * self._allowance)

    def is_weary(self) -> bool:
        return self._spent > self._allowance
