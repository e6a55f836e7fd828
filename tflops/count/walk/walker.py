"""Walk a subgraph: apply each operator's rule in order, and follow its calls.

`Walker.inference` is the way in, and the main loop is in `Walker._walk_operators`. Branches and
other calls are followed at the end of this file. Loops are in `loops`.
"""

from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from tflops.base import bounds
from tflops.base.cost import Convention, total
from tflops.base.errors import TflopsError, damaged
from tflops.base.graph import ABSENT, UNRANKED, Model, Op, Subgraph
from tflops.count.walk.call_graph import Variable, called_by, reachable
from tflops.count.walk.loops import Loop
from tflops.count.walk.operator import evaluate, for_one_sample, overrides_in, without_folded_values
from tflops.count.walk.outputs import fold_outputs
from tflops.count.walk.trace import Call, CallResult, Doubt, Inputs, Operands, Outcome, Run, Walk
from tflops.count.walk.variables import (
    UNSET,
    VariableContents,
    VariableUsage,
    apply_access,
    merge_with_previous_run,
)
from tflops.count.walk.work_limit import WorkLimit, visits_for_values, visits_per_run
from tflops.ops import RuleTable
from tflops.ops.node import Node, ShapeMismatch
from tflops.ops.operand import Operand, join, plain_operand, stored_operand
from tflops.ops.rule import Calls, Flow
from tflops.ops.symbolic import Undetermined, is_plain, unknown
from tflops.results.certainty import UNSIZED, Cause
from tflops.results.settings import Settings


class _Declarations(NamedTuple):
    """What the file says about a subgraph's tensors. Every walk through it starts from this."""

    operands: list[Operand]  # constants as they are stored, and other tensors as they are declared
    outputs: list[Operands]  # of each operator, as they are declared
    visits: int  # the work of one walk through it


def _declarations_of(graph: Subgraph) -> _Declarations:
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
    return _Declarations(operands, outputs, visits_per_run(graph))


class Walker:
    """Walks the subgraphs of one model. A subgraph is walked only once for the same inputs."""

    def __init__(self, model: Model, rules: RuleTable, settings: Settings) -> None:
        self.model = model
        self.rules = rules
        self.work = WorkLimit(model, settings.max_visits)
        self._settings = settings
        self._overrides = overrides_in(rules, settings)
        self._declarations: dict[int, _Declarations] = {}
        self._call_stack: list[int] = []
        # What each set of initializer subgraphs leaves in the variables.
        self._initialized: dict[tuple[int, ...], VariableContents] = {}
        # Finished runs, by subgraph and inputs. Each selection of variables has its own cache.
        self._runs_by_variables = defaultdict[
            tuple[Variable, ...], dict[tuple[int, Operands], Run]
        ](dict)
        self._select_variables(())

    def inference(self, entry: int, inputs: Operands) -> Run:
        """Walk one inference, from the entry subgraph with these inputs.

        Resource variables keep their contents between inferences. So the walk is repeated, each
        time assuming less about them, until it is valid whatever earlier inferences have left in
        them.
        """
        with np.errstate(all="ignore"):  # folds overflow and divide by zero as the kernels do
            if "VAR_HANDLE" not in self.model.op_types:
                return self.walk(entry, inputs)
            before = self._variables_at_start(entry)
            while True:
                run = self.walk(entry, inputs + before)
                if (after := merge_with_previous_run(before, run.variables)) == before:
                    return run
                before = after

    def _select_variables(self, names: tuple[Variable, ...]) -> None:
        """Choose the variables that the following walks carry, and give each a slot."""
        self._slots = {name: slot for slot, name in enumerate(names)}
        self._runs = self._runs_by_variables[names]

    def _variables_at_start(self, entry: int) -> Operands:
        """Select the variables that an entry subgraph uses, and return their first contents."""
        self.model.subgraph(entry)  # raises if it does not exist
        reached = reachable(self.model, self.rules, [entry])
        initializers = tuple(sorted(called_by(self.model, self.rules, reached, [Flow.ONCE])))
        if initializers not in self._initialized:
            self._initialized[initializers] = self._run_initializers(initializers)
        initial = self._initialized[initializers]
        names = self._usage.variables_used_by(reached)
        self._select_variables(names)
        return tuple(
            self._usage.contents_at_start(name, initial.get(name, UNSET), reached) for name in names
        )

    def _run_initializers(self, initializers: tuple[int, ...]) -> VariableContents:
        """Walk the subgraphs that CALL_ONCE runs, and return what they leave in the variables."""
        names = self._usage.variables_used_by(reachable(self.model, self.rules, initializers))
        self._select_variables(names)
        variables = (UNSET,) * len(names)
        for index in initializers:
            if not self.model.subgraphs[index].inputs:
                variables = self.walk(index, variables).variables
        return dict(zip(names, variables, strict=True))

    @cached_property
    def _usage(self) -> VariableUsage:
        return VariableUsage(self.model, self.rules)

    def walk(self, index: int, inputs: Operands) -> Run:
        """Return the run of a subgraph. `inputs` has its inputs, followed by the variables."""
        if index in self._call_stack:
            raise TflopsError(f"subgraph {index} calls itself, so its cost has no bound")
        if run := self._runs.get((index, inputs)):
            self.work.spend(1)
        else:
            bounds.enforce("call depth", len(self._call_stack), bounds.CALL_DEPTH)
            self._call_stack.append(index)
            try:
                run = self._runs[index, inputs] = self._walk_operators(index, inputs)
            finally:
                self._call_stack.pop()
        if run.calls:
            bounds.enforce("call depth", len(self._call_stack) + run.depth, bounds.CALL_DEPTH)
            bounds.enforce("a total", max(run.cost), bounds.TOTAL)
            self.work.check(run.visits)
        return run

    def _walk_operators(self, index: int, inputs: Operands) -> Run:
        graph = self.model.subgraph(index)
        if index not in self._declarations:
            self._declarations[index] = _declarations_of(graph)
        declared = self._declarations[index]
        arguments, variables = self._split_off_variables(inputs)
        if len(arguments) != len(graph.inputs):
            raise damaged(
                f"subgraph {index} takes {len(graph.inputs)} inputs, not {len(arguments)}"
            )
        self.work.spend(declared.visits)
        operands = declared.operands.copy()
        for tensor, argument in zip(graph.inputs, arguments, strict=True):
            operands[tensor] = argument

        outcomes = []
        calls = {}
        for position, op in enumerate(graph.ops):
            rule = self.rules[op.type]
            given, as_declared, has_values = _inputs_of(graph, op, operands)
            needed = without_folded_values(rule, given) if has_values else given
            outcome = evaluate(
                op.type,
                needed,
                op.options,
                declared.outputs[position],
                as_declared,
                self._overrides,
            )
            if rule.access:
                results, variables = apply_access(self._slots, rule.access, op, outcome, variables)
                if results != outcome.outputs:
                    outcome = outcome._replace(outputs=results)
            elif rule.calls:
                call_result = self._follow_calls(rule.calls, op, outcome, variables)
                results, variables = self._split_off_variables(call_result.outputs)
                outcome = _with_call_result(
                    outcome, call_result, results, operator_label(graph, index, position)
                )
                if call_result.calls:
                    calls[position] = call_result.calls
            outputs = outcome.outputs
            if outcome.can_fold:
                outputs = fold_outputs(rule, Node(given, op.options, outputs))
            for i, tensor in enumerate(op.outputs):
                operands[tensor] = outputs[i]
            outcomes.append(outcome)

        if len(self._call_stack) > 1:  # a callee can run very often, so its values add up
            self.work.spend(visits_for_values(operands) + len(variables) // 16)
        return _sum_up_run(index, graph, operands, outcomes, calls, variables, declared.visits)

    def _follow_calls(
        self, calls: Calls, op: Op, outcome: Outcome, variables: Operands
    ) -> CallResult:
        """Walk the subgraphs that an operator calls."""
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
                loop = Loop(self.walk, condition, body, graph, len(self._call_stack), self.work)
                return loop.count_iterations(inputs, self._settings.loop_iterations)
            case Flow.BRANCH:
                if not op.inputs:
                    raise damaged("a branch has no condition")
                return _follow_branch(self.walk, callees, inputs, self._settings.convention)
            case Flow.INLINE:
                return _follow_inline(self.walk, callees[0], inputs)
            case Flow.PER_ELEMENT:
                node = Node(outcome.inputs, op.options, outcome.outputs)
                graph = self.model.subgraph(callees[0])
                return _follow_per_element(self.walk, callees[0], graph, calls, node, variables)
            case Flow.ONCE:  # it is no part of an inference; see `_run_initializers`
                self.model.subgraph(callees[0])  # raises if it does not exist
                return CallResult((), variables)

    def _split_off_variables(self, operands: Operands) -> tuple[Operands, Operands]:
        """Split operands into a subgraph's own inputs or outputs, and the variables after them."""
        own = len(operands) - len(self._slots)
        return operands[:own], operands[own:]


def _inputs_of(graph: Subgraph, op: Op, operands: list[Operand]) -> tuple[Inputs, bool, bool]:
    """Return an operator's inputs, and two facts about them.

    The first is whether they all have shapes that the file allows. The second is whether any of
    them has a folded value. This runs for every operator, so one loop finds all three.
    """
    inputs: list[Operand | None] = []
    as_declared = True
    has_values = False
    tensors = graph.tensors
    for i in op.inputs:
        if i == ABSENT:
            inputs.append(None)
            continue
        inputs.append(operand := operands[i])
        if operand.shape != tensors[i].declared:
            as_declared = as_declared and tensors[i].allows(operand.shape)
        if operand.value and not operand.constant:
            has_values = True
    for position, shape in op.views:  # only a resized graph has views; see `count/resize/`
        given = operands[op.inputs[position]]
        inputs[position] = Operand(shape, given.dtype, given.constant)
    return tuple(inputs), as_declared, has_values


def operator_label(graph: Subgraph, index: int, position: int) -> str:
    """Return an operator's name for messages, such as "ADD #3" or "ADD #3 of subgraph 2"."""
    return f"{graph.ops[position].type} #{position}" + (f" of subgraph {index}" if index else "")


def _with_call_result(
    outcome: Outcome, call_result: CallResult, results: Operands, place: str
) -> Outcome:
    """Return a calling operator's outcome, with the outputs and any doubt from its calls."""
    if len(results) != len(outcome.outputs):
        raise damaged(f"{place} has {len(outcome.outputs)} outputs for {len(results)} results")
    doubt = (
        Doubt(call_result.cause, place, call_result.reason or "")
        if call_result.cause
        else outcome.doubt
    )
    return outcome._replace(outputs=results, reason=call_result.reason, doubt=doubt)


def _sum_up_run(
    index: int,
    graph: Subgraph,
    operands: list[Operand],
    outcomes: list[Outcome],
    calls: dict[int, tuple[Call, ...]],
    variables: Operands,
    visits: int,
) -> Run:
    """Build a `Run`, adding up the costs and doubts of its operators and its callees.

    It takes the doubts of every branch, because any of them may run.
    """
    costs = [outcome.cost for outcome in outcomes]
    doubts = [outcome.doubt for outcome in outcomes if outcome.doubt]
    depth = 0
    for callee, times in chain.from_iterable(calls.values()):
        costs.append(callee.cost.times(times))
        doubts += callee.doubts
        visits += callee.visits
        depth = max(depth, callee.depth + 1)
    cost = total(costs)
    distinct = tuple(dict.fromkeys(doubts))
    return Run(index, graph, operands, outcomes, calls, variables, cost, distinct, visits, depth)


def _follow_inline(walk: Walk, callee: int, inputs: Operands) -> CallResult:
    """Count a subgraph that runs exactly once, such as that of a composite."""
    run = walk(callee, inputs)
    return CallResult((Call(run, 1),), run.outputs)


def _follow_branch(
    walk: Walk, callees: tuple[int, ...], inputs: Operands, convention: Convention
) -> CallResult:
    """Count the branch that an IF or a CASE takes, or the costliest if the data decide."""
    selector = inputs[0].scalar
    arguments = inputs[1:]
    if selector is not None:
        # An index out of range selects the last branch, and so does any true condition.
        taken = callees[int(selector)] if 0 <= selector < len(callees) else callees[-1]
        return _follow_inline(walk, taken, arguments)

    def costliness(run: Run) -> tuple[int, bool, int, int]:
        """Order by FLOPs. In a tie, a branch with uncounted work is the costlier one."""
        return convention.flops(run.cost), not run.complete, run.cost.macs, run.cost.other_ops

    runs = [walk(callee, arguments) for callee in dict.fromkeys(callees)]
    if len({len(run.outputs) for run in runs}) > 1:
        raise damaged("the branches of an operator differ in their number of results")
    costliest = max(runs, key=costliness)
    outputs = tuple(map(join, zip(*(run.outputs for run in runs), strict=True)))
    calls = tuple(Call(run, 1 if run is costliest else 0) for run in runs)
    return CallResult(calls, outputs, Cause.COSTLIEST_BRANCH, "counted as its costliest branch")


def _follow_per_element(
    walk: Walk, callee: int, graph: Subgraph, calls: Calls, node: Node, variables: Operands
) -> CallResult:
    """Count a subgraph that runs on scalars many times, such as a StableHLO reduction's body."""
    assert calls.times
    outputs = node.outputs + variables
    try:
        times = for_one_sample(calls.times(node))
    except ShapeMismatch as problem:
        return CallResult((), outputs, Cause.BAD_OPERANDS, str(problem))
    except Undetermined:
        times = unknown()
    scalars = tuple(Operand((), graph.tensors[i].dtype) for i in graph.inputs)
    run = walk(callee, scalars + variables)
    if is_plain(times):
        return CallResult((Call(run, times),), outputs)
    cause = Cause.UNKNOWN_SHAPE if run.cost.macs else Cause.UNSIZED_WORK
    return CallResult((Call(run, 0),), outputs, cause, UNSIZED)
