"""Walk a subgraph: look up each operator's rule, apply it, and follow its calls."""

from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from tflops.base import bounds
from tflops.base.cost import total
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import ABSENT, UNRANKED, Model, Op, Subgraph
from tflops.count.walk.branches import branch, inline, per_element
from tflops.count.walk.calls import Variable, called_by, reachable
from tflops.count.walk.loops import Loop
from tflops.count.walk.operator import for_the_formula, outcomes_for
from tflops.count.walk.outputs import folded
from tflops.count.walk.trace import Call, Called, Doubt, Inputs, Operands, Outcome, Run
from tflops.count.walk.variables import UNSET, Accesses, Held, accessed, at_next_start
from tflops.count.walk.work_limit import WorkLimit, visits_in, visits_in_values
from tflops.ops import RuleTable
from tflops.ops.node import Node
from tflops.ops.operand import Operand, plain_operand, stored_operand
from tflops.ops.rule import Calls, Flow
from tflops.results.settings import Settings


class Plan(NamedTuple):
    """What every walk through one subgraph starts from."""

    operands: list[Operand]  # constants as they are stored, and other tensors as they are declared
    outputs: list[Operands]  # of each operator, as they are declared
    visits: int


def plan_of(graph: Subgraph) -> Plan:
    operands = [
        plain_operand(UNRANKED if each.declared is None else each.declared, each.dtype)
        for each in graph.tensors
    ]
    outputs = [tuple(map(operands.__getitem__, op.outputs)) for op in graph.ops]
    for i, tensor in enumerate(graph.tensors):
        if tensor.is_variable:
            operands[i] = plain_operand(tensor.shape, tensor.dtype)
        elif tensor.constant:
            operands[i] = stored_operand(tensor.shape, tensor.dtype, tensor.constant)
    for i in graph.stripped:
        operands[i] = plain_operand(graph.tensors[i].shape, graph.tensors[i].dtype, True)
    return Plan(operands, outputs, visits_in(graph))


class Walker:
    """Walks the subgraphs of one model. Equal calls are worked out once."""

    def __init__(self, model: Model, rules: RuleTable, settings: Settings) -> None:
        self.model = model
        self.rules = rules
        self.work = WorkLimit(model, settings.max_visits)
        self._settings = settings
        self._outcome = outcomes_for(rules, settings)
        self._plans: dict[int, Plan] = {}
        self._stack: list[int] = []
        self._initialized: dict[tuple[int, ...], Held] = {}
        # A run holds only for the variables that it was walked with.
        self._runs_with = defaultdict[tuple[Variable, ...], dict[tuple[int, Operands], Run]](dict)
        self._take_up(())

    def inference(self, entry: int, inputs: Operands) -> Run:
        """One run from an entry point, with the variables as any earlier run may leave them."""
        with np.errstate(all="ignore"):  # folds overflow and divide by zero as the kernels do
            if "VAR_HANDLE" not in self.model.op_types:
                return self.walk(entry, inputs)
            before = self._at_start(entry)
            while True:
                run = self.walk(entry, inputs + before)
                if (after := at_next_start(before, run.variables)) == before:
                    return run
                before = after

    def _take_up(self, names: tuple[Variable, ...]) -> None:
        self._slots = {name: slot for slot, name in enumerate(names)}
        self._runs = self._runs_with[names]

    def _at_start(self, entry: int) -> Operands:
        """Take up the variables that an entry point reaches, and give what they hold."""
        self.model.subgraph(entry)  # it must exist
        reached = reachable(self.model, self.rules, [entry])
        initializers = tuple(sorted(called_by(self.model, self.rules, reached, [Flow.ONCE])))
        if initializers not in self._initialized:
            self._initialized[initializers] = self._initialize(initializers)
        held, names = self._initialized[initializers], self._accesses.names_in(reached)
        self._take_up(names)
        return tuple(self._accesses.at_start(e, held.get(e, UNSET), reached) for e in names)

    def _initialize(self, initializers: tuple[int, ...]) -> Held:
        names = self._accesses.names_in(reachable(self.model, self.rules, initializers))
        self._take_up(names)
        variables = (UNSET,) * len(names)
        for index in initializers:
            if not self.model.subgraphs[index].inputs:
                variables = self.walk(index, variables).variables
        return dict(zip(names, variables, strict=True))

    @cached_property
    def _accesses(self) -> Accesses:
        return Accesses(self.model, self.rules)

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
        graph = self.model.subgraph(index)
        plan = self._plans[index] = self._plans.get(index) or plan_of(graph)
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
            given, as_declared, has_values = _inputs_of(graph, op, operands)
            read = for_the_formula(rule, given) if has_values else given
            # This is `evaluate`, unless it is remembered.
            outcome = self._outcome(op.type, read, op.options, plan.outputs[position], as_declared)
            if rule.access:
                results, variables = accessed(self._slots, rule.access, op, outcome, variables)
                if results != outcome.outputs:
                    outcome = outcome._replace(outputs=results)
            elif rule.calls:
                called = self._follow(rule.calls, op, outcome, variables)
                results, variables = self._split(called.outputs)
                outcome = _after_calls(outcome, called, results, place_of(graph, index, position))
                if called.calls:
                    calls[position] = called.calls
            outputs = outcome.outputs
            if outcome.folds:
                outputs = folded(rule, Node(given, op.options, outputs))
            for i, tensor in enumerate(op.outputs):
                operands[tensor] = outputs[i]
            outcomes.append(outcome)

        if len(self._stack) > 1:
            self.work.spend(visits_in_values(operands) + len(variables) // 16)
        return _run(index, graph, operands, outcomes, calls, variables, plan.visits)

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
                graph = self.model.subgraph(callees[0])
                return per_element(self.walk, callees[0], graph, calls, node, variables)
            case Flow.ONCE:
                self.model.subgraph(callees[0])  # it must exist
                return Called((), variables)

    def _split(self, operands: Operands) -> tuple[Operands, Operands]:
        """A subgraph's own inputs or results, and the variables after them."""
        own = len(operands) - len(self._slots)
        return operands[:own], operands[own:]


def _inputs_of(graph: Subgraph, op: Op, operands: list[Operand]) -> tuple[Inputs, bool, bool]:
    """An operator's inputs, whether the file declares their shapes, and whether any is folded."""
    inputs: list[Operand | None] = []
    as_declared, has_values, tensors = True, False, graph.tensors
    for i in op.inputs:
        if i == ABSENT:
            inputs.append(None)
            continue
        inputs.append(operand := operands[i])
        if operand.shape != tensors[i].declared:
            as_declared = as_declared and tensors[i].allows(operand.shape)
        if operand.value and not operand.constant:
            has_values = True
    for position, shape in op.views:
        given = operands[op.inputs[position]]
        inputs[position] = Operand(shape, given.dtype, given.constant)
    return tuple(inputs), as_declared, has_values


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
    """Sum up a run. It takes the doubts of every branch, because any of them may run."""
    costs = [outcome.cost for outcome in outcomes]
    doubts = [outcome.doubt for outcome in outcomes if outcome.doubt]
    depth = 0
    for callee, times in chain.from_iterable(calls.values()):
        costs.append(callee.cost.times(times))
        doubts += callee.doubts
        visits += callee.visits
        depth = max(depth, callee.depth + 1)
    cost, distinct = total(costs), tuple(dict.fromkeys(doubts))
    return Run(index, graph, operands, outcomes, calls, variables, cost, distinct, visits, depth)
