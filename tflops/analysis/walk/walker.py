"""Walk a subgraph: look up each operator's rule, apply it, and follow its calls."""

from functools import lru_cache
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from tflops import bounds
from tflops.analysis.walk.branches import branch, inline, per_element
from tflops.analysis.walk.folds import can_fold, folded
from tflops.analysis.walk.loops import Loop
from tflops.analysis.walk.operator import assumed, evaluate, for_the_formula
from tflops.analysis.walk.trace import Call, Called, Doubt, Operands, Outcome, Run
from tflops.analysis.walk.variables import Variables
from tflops.analysis.walk.work_limit import WorkLimit, visits_in, visits_in_values
from tflops.cost import total
from tflops.errors import TflopsError, damaged
from tflops.graph import ABSENT, UNRANKED, Model, Op, Shape, Subgraph
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.ops.operand import Operand
from tflops.ops.rule import Calls, Flow, Rule
from tflops.settings import Settings


class _Plan(NamedTuple):
    """What every walk through one subgraph starts from."""

    operands: list[Operand]  # constants as they are stored, and other tensors as they are declared
    outputs: list[Operands]  # of each operator, as they are declared
    visits: int


class Walker:
    """Walks the subgraphs of one model. Equal operators and equal calls are worked out once."""

    def __init__(self, model: Model, rules: RuleTable, settings: Settings) -> None:
        self.model = model
        self.rules = rules
        self.work = WorkLimit(model, settings.max_visits)
        self.variables = Variables(model, self.rules)
        self._settings = settings
        self._assumed = dict(settings.assume)
        self._plans: dict[int, _Plan] = {}
        self._outcomes: dict[tuple[str, Node], Outcome] = {}
        self._runs: dict[tuple[int, Operands], Run] = {}
        self._stack: list[int] = []

    def inference(self, entry: int, inputs: Operands) -> Run:
        """One run from an entry point, with the variables as any earlier run may leave them."""
        with np.errstate(all="ignore"):  # folds overflow and divide by zero as the kernels do
            before = self.variables.at_start(self.walk, entry)
            while True:
                run = self.walk(entry, inputs + before)
                if (after := self.variables.at_next_start(before, run.variables)) == before:
                    return run
                before = after

    def walk(self, index: int, inputs: Operands) -> Run:
        if index in self._stack:
            raise TflopsError(f"subgraph {index} calls itself, so its cost has no bound")
        if run := self._runs.get((index, inputs)):
            self.work.spend(1)
        else:
            bounds.enforce("call depth", len(self._stack), bounds.CALL_DEPTH)
            self._stack.append(index)
            try:
                run = self._runs[index, inputs] = self._walk(index, inputs)
            finally:
                self._stack.pop()
        if run.calls:
            bounds.enforce("call depth", len(self._stack) + run.depth, bounds.CALL_DEPTH)
            bounds.enforce("a total", max(run.cost), bounds.TOTAL)
            self.work.permit(run.visits)
        return run

    def _walk(self, index: int, inputs: Operands) -> Run:
        graph, plan = self.model.subgraph(index), self._plan(index)
        arguments, variables = self._split(inputs)
        if len(arguments) != len(graph.inputs):
            raise damaged(
                f"subgraph {index} takes {len(graph.inputs)} inputs, not {len(arguments)}"
            )
        self.work.spend(plan.visits)
        operands = plan.operands.copy()
        for tensor, argument in zip(graph.inputs, arguments, strict=True):
            operands[tensor] = argument

        outcomes, calls = [], {}
        for position, op in enumerate(graph.ops):
            rule = self.rules[op.type]
            given = tuple([None if tensor == ABSENT else operands[tensor] for tensor in op.inputs])
            node = Node(
                for_the_formula(rule, given),
                op.options,
                plan.outputs[position],
                _is_as_declared(graph, op, operands),
            )
            outcome = self._outcome(op.type, rule, node)
            if rule.access:
                outcome, variables = self.variables.access(rule.access, op, outcome, variables)
            elif rule.calls:
                called = self._follow(rule.calls, op, outcome, variables)
                results, variables = self._split(called.outputs)
                outcome = _after_calls(outcome, called, results, place_of(graph, index, position))
                if called.calls:
                    calls[position] = called.calls
            outputs = (
                folded(rule, Node(given, op.options, outcome.outputs))
                if outcome.folds
                else outcome.outputs
            )
            for tensor, output in zip(op.outputs, outputs, strict=True):
                operands[tensor] = output
            outcomes.append(outcome)

        if len(self._stack) > 1:
            self.work.spend(visits_in_values(operands) + len(variables) // 16)
        return _run(index, graph, operands, outcomes, calls, variables, plan.visits)

    def _outcome(self, op_type: str, rule: Rule, node: Node) -> Outcome:
        if (outcome := self._outcomes.get(key := (op_type, node))) is None:
            outcome = evaluate(op_type, rule, node)
            if op_type in self._assumed and not rule.calls:
                outcome = assumed(outcome, op_type, self._assumed[op_type])
            if can_fold(rule, outcome.outputs) and not outcome.mismatch:
                outcome = outcome._replace(folds=True)
            self._outcomes[key] = outcome
        return outcome

    def _follow(self, calls: Calls, op: Op, outcome: Outcome, variables: Operands) -> Called:
        callees = calls.subgraphs(op.options)
        if not callees:
            raise damaged(f"{op.type} calls no subgraph")
        if ABSENT in op.inputs:
            raise damaged(f"{op.type} lacks an input")
        inputs = cast("Operands", outcome.inputs) + variables
        match calls.flow:
            case Flow.LOOP:
                condition, body = callees
                graph = self.model.subgraph(body)
                if not len(op.inputs) == len(graph.inputs) == len(graph.outputs):
                    raise damaged("a loop's variables do not match its body")
                loop = Loop(self.walk, condition, body, graph, len(self._stack), self.work)
                return loop.run(inputs, self._settings.loop_iterations)
            case Flow.BRANCH:
                if not op.inputs:
                    raise damaged("a branch has no condition")
                return branch(self.walk, callees, inputs, self._settings.convention)
            case Flow.INLINE:
                return inline(self.walk, callees[0], inputs)
            case Flow.PER_ELEMENT:
                node = Node(outcome.inputs, op.options, outcome.outputs)
                return per_element(
                    self.walk, callees[0], self.model.subgraph(callees[0]), calls, node, variables
                )
            case Flow.ONCE:
                self.model.subgraph(callees[0])  # it must exist
                return Called((), variables)

    def _split(self, operands: Operands) -> tuple[Operands, Operands]:
        """A subgraph's own inputs or results, and the variables after them."""
        own = len(operands) - len(self.variables)
        return operands[:own], operands[own:]

    def _plan(self, index: int) -> _Plan:
        if index not in self._plans:
            graph = self.model.subgraphs[index]
            declared = [_declared(tensor.declared, tensor.dtype) for tensor in graph.tensors]
            outputs = [tuple([declared[tensor] for tensor in op.outputs]) for op in graph.ops]
            for i, tensor in enumerate(graph.tensors):
                if tensor.is_variable:
                    declared[i] = Operand(tensor.shape, tensor.dtype)
                elif tensor.constant or i in graph.stripped:
                    value = tensor.constant.value if tensor.constant else None
                    declared[i] = Operand(tensor.shape, tensor.dtype, True, value)
            self._plans[index] = _Plan(declared, outputs, visits_in(graph))
        return self._plans[index]


@lru_cache(maxsize=4096)
def _declared(shape: Shape | None, dtype: str) -> Operand:
    return Operand(UNRANKED if shape is None else shape, dtype)


def _is_as_declared(graph: Subgraph, op: Op, operands: list[Operand]) -> bool:
    """Whether the file allows for the inputs' shapes, so that its word on the outputs holds."""
    for i in op.inputs:
        if i != ABSENT and not graph.tensors[i].allows(operands[i].shape):
            return False
    return True


def place_of(graph: Subgraph, index: int, position: int) -> str:
    return f"{graph.ops[position].type} #{position}" + (f" of subgraph {index}" if index else "")


def _after_calls(outcome: Outcome, called: Called, results: Operands, place: str) -> Outcome:
    if len(results) != len(outcome.outputs):
        raise damaged(f"{place} has {len(outcome.outputs)} outputs for {len(results)} results")
    doubt = Doubt(called.cause, place, called.reason or "") if called.cause else outcome.doubt
    return outcome._replace(outputs=results, reason=called.reason, doubt=doubt)


def _run(
    index: int,
    graph: Subgraph,
    operands: list[Operand],
    outcomes: list[Outcome],
    calls: dict[int, tuple[Call, ...]],
    variables: Operands,
    visits: int,
) -> Run:
    """Add up. A branch that is not counted may run all the same, so its doubts hold too."""
    costs = [outcome.cost for outcome in outcomes]
    doubts = [outcome.doubt for outcome in outcomes if outcome.doubt]
    depth = 0
    for callee, times in chain.from_iterable(calls.values()):
        costs.append(callee.cost.times(times))
        doubts += callee.doubts
        visits += callee.visits
        depth = max(depth, callee.depth + 1)
    distinct = tuple(dict.fromkeys(doubts))
    return Run(
        index, graph, operands, outcomes, calls, variables, total(costs), distinct, visits, depth
    )
