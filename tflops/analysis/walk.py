"""Walk a model from an entry point, operator by operator and into the subgraphs that they call."""

from functools import cached_property
from typing import cast

from tflops import limits
from tflops.analysis.calls import branch, inline, per_element
from tflops.analysis.effort import Effort, visits_in, visits_in_values
from tflops.analysis.evaluate import Trust, assumed, evaluate
from tflops.analysis.inference import Declared
from tflops.analysis.loops import Loop
from tflops.analysis.state import Variable, initial_shapes, variables_of
from tflops.analysis.trace import Call, Called, Doubt, Operands, Outcome, Run
from tflops.errors import TflopsError, damaged
from tflops.graph import ABSENT, OPEN, UNRANKED, Model, Op, Shape, Subgraph, records
from tflops.ops import rule_for
from tflops.ops.node import Operand
from tflops.ops.rule import Calls, Flow, total
from tflops.settings import Settings
from tflops.units import format_shape


class Walker:
    """Walks for one entry point. `resized`: the user chose sizes that the file does not store."""

    def __init__(self, model: Model, settings: Settings, effort: Effort, resized: bool) -> None:
        self._model = model
        self._loop_iterations = settings.loop_iterations
        self._assumed = dict(settings.assume)
        self._resized = resized
        self._runs: dict[tuple[int, Operands], Run] = {}
        self._stack: list[int] = []
        self._effort = effort

    def walk(self, index: int, inputs: Operands) -> Run:
        if index in self._stack:
            raise TflopsError(f"subgraph {index} calls itself, so its cost has no bound")
        run = self._runs.get((index, inputs))
        limits.enforce(
            "call depth", len(self._stack) + (run.depth if run else 0), limits.CALL_DEPTH
        )
        if run is None:
            self._stack.append(index)
            run = self._runs[index, inputs] = self._walk(index, inputs)
            self._stack.pop()
            self._effort.spend(visits_in_values(run) if self._stack else 0)
        self._effort.spend(1)
        self._effort.permit(run.size)
        limits.enforce("a total", max(run.cost), limits.TOTAL)
        return run

    def _walk(self, index: int, inputs: Operands) -> Run:
        graph = self._model.subgraphs[index]
        if len(inputs) != len(graph.inputs):
            raise damaged(f"subgraph {index} takes {len(graph.inputs)} inputs, not {len(inputs)}")
        self._effort.spend(visits := visits_in(graph))
        operand_at = [*_starting_operands(graph, inputs), None]  # so that ABSENT finds None
        operand, declared = operand_at.__getitem__, self._declared(graph).__getitem__
        outcomes, calls, doubts = [], dict[int, tuple[Call, ...]](), list[Doubt]()
        for i, op in enumerate(graph.ops):
            given, promised = tuple(map(operand, op.inputs)), tuple(map(declared, op.outputs))
            outcome = evaluate(op.type, op.options, given, promised)
            if not outcome.settled or op.type in self._assumed:
                outcome = evaluate(
                    op.type, op.options, given, promised, self._trust(graph, op, given)
                )
                outcome, made = self._settle(index, i, outcome)
                doubts += [outcome.doubt] if outcome.doubt else []
                if made:
                    calls[i] = made
            for position, tensor in enumerate(op.outputs):
                operand_at[tensor] = outcome.outputs[position]
            outcomes.append(outcome)
        operands = cast("list[Operand]", operand_at[:-1])
        made_calls = [call for each in calls.values() for call in each]
        costs = [each.cost for each in outcomes] + [run.cost.times(n) for run, n in made_calls]
        doubts += [doubt for run, times in made_calls if times for doubt in run.doubts]
        size = visits + sum(run.size for run, _ in made_calls)
        depth = max((run.depth + 1 for run, _ in made_calls), default=0)
        unique = tuple(dict.fromkeys(doubts))
        return Run(index, graph, operands, outcomes, calls, total(costs), unique, size, depth)

    def _declared(self, graph: Subgraph) -> list[Declared]:
        declared = [tensor[1:4] for tensor in graph.tensors]
        for op, variable in variables_of(graph):
            for i in op.outputs:
                _, signature, dtype = declared[i]
                if signature is None and variable in self._initial_shapes:
                    declared[i] = (shape := self._initial_shapes[variable]), shape, dtype
        return declared

    @cached_property
    def _initial_shapes(self) -> dict[Variable, Shape]:
        return initial_shapes(self._model)

    def _trust(self, graph: Subgraph, op: Op, given: tuple[Operand | None, ...]) -> Trust:
        pairs = [(graph.tensors[t], each) for t, each in zip(op.inputs, given, strict=True) if each]
        if all(tensor.shape == operand.shape for tensor, operand in pairs):
            return Trust.STORED
        if all(self._allows(tensor.signature, operand.shape) for tensor, operand in pairs):
            return Trust.SIGNATURE
        return Trust.NOTHING

    def _allows(self, signature: Shape | None, shape: Shape) -> bool:
        if signature is None or shape == UNRANKED:
            return signature is None and not self._resized
        sizes = zip(signature, shape, strict=False)
        return len(signature) == len(shape) and all(a in (OPEN, b) for a, b in sizes)

    def _settle(self, index: int, i: int, outcome: Outcome) -> tuple[Outcome, tuple[Call, ...]]:
        """Deal with an operator that misfits, is assumed, or calls subgraphs."""
        op = self._model.subgraphs[index].ops[i]
        place = f"{op.type} #{i}" + (f" of subgraph {index}" if index else "")
        if outcome.misfit and self._resized:
            shapes = ", ".join(format_shape(each.shape) for each in outcome.inputs[:8] if each)
            raise TflopsError(
                f"it cannot take this input size: {place} gets {shapes}, but {outcome.misfit}"
            )
        calls = rule_for(op.type).calls
        if calls is None:
            if op.type in self._assumed:
                outcome = assumed(outcome, op.type, self._assumed[op.type])
            return outcome, ()
        called = self._follow(calls, op, outcome)
        if len(called.outputs) != len(op.outputs):
            raise damaged(
                f"{place} has {len(op.outputs)} outputs for {len(called.outputs)} results"
            )
        doubt = Doubt(called.cause, place, called.reason or "") if called.cause else outcome.doubt
        outcome = outcome._replace(outputs=called.outputs, reason=called.reason, doubt=doubt)
        return outcome, called.calls

    def _follow(self, calls: Calls, op: Op, outcome: Outcome) -> Called:
        callees, graphs = calls.subgraphs(op.options), self._model.subgraphs
        if not callees or not all(0 <= callee < len(graphs) for callee in callees):
            raise damaged(f"{op.type} calls a subgraph that does not exist")
        if ABSENT in op.inputs:
            raise damaged(f"{op.type} lacks an input")
        inputs = cast("Operands", outcome.inputs)
        match calls.flow:
            case Flow.LOOP:
                condition, body = callees
                loop = Loop(self.walk, condition, body, graphs[body], self._effort.is_weary)
                return loop.run(inputs, self._loop_iterations)
            case Flow.BRANCH:
                return branch(self.walk, callees, inputs)
            case Flow.INLINE:
                return inline(self.walk, callees[0], inputs)
            case Flow.PER_ELEMENT:
                return per_element(self.walk, callees[0], graphs[callees[0]], op, outcome)
            case Flow.ONCE:
                return Called((), ())


def _starting_operands(graph: Subgraph, inputs: Operands) -> list[Operand]:
    if not graph.tensors:
        return []
    _, shapes, _, dtypes, constants, variables, _ = zip(*graph.tensors, strict=True)
    stored = [None if varies else each for each, varies in zip(constants, variables, strict=True)]
    values = [each and each.value for each in stored]
    operands = records(Operand, shapes, dtypes, map(bool, stored), values)
    for i in graph.stripped:
        operands[i] = operands[i]._replace(constant=True)
    for i, operand in zip(graph.inputs, inputs, strict=True):
        operands[i] = operand
    return operands
