"""Which subgraphs call which, and what they hand to each other."""

from collections.abc import Container, Iterable

from tflops.base.graph import Model, Op
from tflops.ops import RuleTable
from tflops.ops.rule import Flow

IN_EACH_INFERENCE = frozenset(Flow) - {Flow.ONCE}


def callees_of(model: Model, rules: RuleTable, op: Op, flows: Container[Flow]) -> list[int]:
    """The subgraphs that an operator calls, without any that the file lacks."""
    calls = rules[op.type].calls
    named = calls.subgraphs(op.options) if calls and calls.flow in flows else ()
    return [index for index in named if 0 <= index < len(model.subgraphs)]


def called_by(
    model: Model, rules: RuleTable, callers: Iterable[int], flows: Container[Flow]
) -> set[int]:
    calling = (op for index in callers for op in model.subgraphs[index].ops if rules[op.type].calls)
    return {index for op in calling for index in callees_of(model, rules, op, flows)}


def reachable(
    model: Model,
    rules: RuleTable,
    entries: Iterable[int],
    flows: Container[Flow] = IN_EACH_INFERENCE,
) -> set[int]:
    reached, new = set[int](), set(entries)
    while new:
        reached |= new
        new = called_by(model, rules, new, flows) - reached
    return reached


def decomposition_of(model: Model, rules: RuleTable, op: Op) -> int | None:
    """The subgraph of a composite."""
    return next(iter(callees_of(model, rules, op, [Flow.INLINE])), None)


def arguments_of(op: Op, flow: Flow) -> tuple[int, ...]:
    """The tensors that become a called subgraph's inputs."""
    return op.inputs[1:] if flow is Flow.BRANCH else op.inputs
