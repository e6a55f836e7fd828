"""Lay a walk out as the report's rows, blocks and hints."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

from tflops.base import bounds
from tflops.base.cost import Convention, Cost, Status, total
from tflops.base.graph import UNRANKED, Op, Options, Program, Shape
from tflops.count.signature import Count
from tflops.count.walk.trace import Outcome, Run
from tflops.measure.liveness import Frame, Liveness
from tflops.measure.parameters.found import Parameters
from tflops.measure.patterns.fusion import find_fusions
from tflops.measure.patterns.norms import LAYER, find_norms, named_type
from tflops.measure.patterns.scopes import scopes_of
from tflops.measure.patterns.storage import (
    Origins,
    nonzero_macs,
    origins_in,
    passed_to,
    stored_weights,
)
from tflops.measure.traffic import moved_by
from tflops.ops.ethos_u import cost_of, kind_of
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Rule
from tflops.results.certainty import INCOMPLETE, OPEN_ENDED, certainty_of_row
from tflops.results.groups import Block
from tflops.results.records import ReadOnly
from tflops.results.report import Hint
from tflops.results.row import Row, RowOptions

Passes = Mapping[Run, int]  # runs of one subgraph, and how often each happens
_WORST_FIRST = (Status.UNKNOWN, Status.ESTIMATED, Status.COUNTED, Status.FREE, Status.SETUP)


class _Caller(NamedTuple):
    """What the rows of a subgraph inherit."""

    depth: int = 0
    frames: Mapping[Frame, int] = MappingProxyType({})  # each with the live bytes of its callers
    composite: str | None = None
    scope: str = ""
    in_block: bool = False
    runs_are_known: bool = True
    origins: Origins = MappingProxyType({})  # of the subgraph's inputs


class Layout:
    def __init__(self, counted: Count, parameters: Parameters, liveness: Liveness | None) -> None:
        entry, variant = counted.run, counted.variant
        self._rules, self._convention = variant.rules, variant.settings.convention
        self._counts_zeros = variant.settings.zeros
        self._has_variables = "VAR_HANDLE" in variant.model.op_types
        self._liveness = liveness
        shown = {run.index for run in entry.with_callees(counted_only=True)}
        self._params = parameters.by_operator(shown)
        self.rows: list[Row] = []
        self.blocks: list[Block] = []
        self.hints: list[Hint] = []
        self._add({entry: 1}, _Caller(frames={Frame(entry): 0}))
        self.blocks.sort(key=lambda block: block.ops)

    def _add(self, passes: Passes, caller: _Caller) -> None:
        run, runs = next(iter(passes)), sum(passes.values())
        bounds.enforce("an operator's runs", runs, bounds.COUNT)
        graph, live, callees = run.graph, self._live(passes, caller), _callees(passes)
        alike: dict[int, Row] = {}  # equal operators share their outcome, and most of their row
        scopes = scopes_of(graph, self._rules)
        origins = origins_in(graph, self._rules, caller.origins)
        positions = []
        for i, op in enumerate(graph.ops):
            if len(passes) > 1:
                outcome, moved = _merged(op, self._rules[op.type], passes, i)
                shared = self._row(op, outcome, 1, caller)._replace(moved_bytes=moved)
            else:
                outcome = run.outcomes[i]
                if id(outcome) not in alike:
                    alike[id(outcome)] = self._row(op, outcome, runs, caller)
                shared = alike[id(outcome)]
            positions.append(len(self.rows))
            weights = stored_weights(op, self._rules[op.type], origins) if origins else None
            row = shared._replace(
                subgraph=run.index,
                index=i,
                name=graph.tensors[op.outputs[0]].name if op.outputs else "",
                scope=(caller.composite and caller.scope) or scopes[i] or caller.scope,
                runs=runs,
                params=self._params.pop((run.index, i), 0),
                live_bytes=live[i],
                weight_type=weights.dtype if weights else None,
                nonzero_macs=self._nonzero(shared.macs, op, outcome, origins),
            )
            if (program := op.options.program) and row.reason == program.npu:
                self.rows += with_npu_layers(
                    row, program, self._convention, counts_zeros=self._counts_zeros
                )
            else:
                self.rows.append(row)
            if i in callees:
                is_open_ended = outcome.doubt and outcome.doubt.cause in OPEN_ENDED
                inherited = caller._replace(
                    depth=caller.depth + 1,
                    frames=self._frames_under(passes, caller, i),
                    composite=row.composite,
                    scope=row.scope,
                    runs_are_known=caller.runs_are_known and not is_open_ended,
                )
                self._add_callees(op, callees[i], inherited._replace(origins=origins))
        if not caller.in_block:
            self._add_patterns(run, runs, positions)

    def _row(self, op: Op, outcome: Outcome, times: int, caller: _Caller) -> Row:
        """A row without the fields that depend on where the operator stands."""
        rule, status, reason = self._rules[op.type], outcome.status, outcome.reason
        work = _work(outcome.cost.times(times), self._convention)
        return Row(
            subgraph=0,
            index=0,
            type=_composite(op) or op.type,
            name="",
            scope="",
            kind=rule.kind,
            status=status,
            reason=reason,
            inputs=tuple(map(_shape, outcome.inputs)),
            outputs=tuple(map(_shape, outcome.outputs)),
            precision=_precision(rule, outcome),
            options=_row_options(op.options),
            runs=0,
            depth=caller.depth,
            params=0,
            live_bytes=None,
            composite=caller.composite or _composite(op),
            certainty=certainty_of_row(
                status, reason, self._convention, runs_are_known=caller.runs_are_known
            ),
            moved_bytes=_moved(op, rule, outcome, times),
            **(dict.fromkeys(work) if status is Status.UNKNOWN else work),
        )

    def _nonzero(self, macs: int | None, op: Op, outcome: Outcome, origins: Origins) -> int | None:
        if macs is None or not self._counts_zeros:
            return None
        rule = self._rules[op.type]
        return nonzero_macs(macs, op, rule, outcome, origins, has_variables=self._has_variables)

    def _add_callees(self, op: Op, callees: Mapping[int, Passes], caller: _Caller) -> None:
        start, composite = len(self.rows) - 1, _composite(op)
        kind = named_type(composite) if composite and not caller.in_block else None
        for passes in callees.values():
            passed = passed_to(next(iter(passes)).graph, op, caller.origins)
            self._add(
                passes, caller._replace(in_block=caller.in_block or bool(kind), origins=passed)
            )
            # Exporters also send layer norm through the group norm composite.
            if kind and [norm.type for norm in find_norms(next(iter(passes)))] == [LAYER]:
                kind = LAYER
        if kind:
            self.blocks.append(Block(kind, tuple(range(start, len(self.rows)))))

    def _add_patterns(self, run: Run, runs: int, positions: list[int]) -> None:
        for each in find_norms(run):
            self.blocks.append(Block(each.type, tuple(positions[i] for i in each.ops)))
        for hint in find_fusions(run, self._rules):
            layer, fused = positions[hint.layer], tuple(positions[i] for i in hint.ops)
            self.hints.append(Hint(layer, fused, hint.saved_ops * runs, hint.saved_params))

    def _live(self, passes: Passes, caller: _Caller) -> Sequence[int | None]:
        """For each operator, the most live bytes in any of its runs."""
        if not self._liveness:
            return [None] * len(next(iter(passes)).outcomes)
        first, *others = (
            [outer + live for live in self._liveness.with_callees(frame)]
            for frame, outer in caller.frames.items()
            if frame.run in passes
        )
        return list(map(max, first, *others)) if others else first

    def _frames_under(self, passes: Passes, caller: _Caller, i: int) -> dict[Frame, int]:
        found: dict[Frame, int] = {}
        for frame, outer in caller.frames.items():
            if self._liveness and frame.run in passes and i in frame.run.calls:
                live = outer + self._liveness.own(frame)[i]
                for inner in self._liveness.callees(frame, i):
                    found[inner] = max(live, found.get(inner, 0))
        return found


def _composite(op: Op) -> str | None:
    return op.options.text("name") or None if op.type == "STABLEHLO_COMPOSITE" else None


def _callees(passes: Passes) -> dict[int, dict[int, Counter[Run]]]:
    """How often each callee runs, by calling operator and then by subgraph."""
    found = defaultdict[int, dict[int, Counter[Run]]](lambda: defaultdict(Counter))
    for caller, runs in passes.items():
        for i, calls in caller.calls.items():
            for run, times in calls:
                if times:
                    found[i][run.index][run] += runs * times
    return found


def _merged(op: Op, rule: Rule, passes: Passes, i: int) -> tuple[Outcome, int | None]:
    """One outcome for runs that differ, and what they move. A size that varies is open."""
    distinct, repeats = dict[int, Outcome](), defaultdict[int, int](int)
    for run, runs in passes.items():
        outcome = distinct[id(run.outcomes[i])] = run.outcomes[i]
        repeats[id(outcome)] += runs
    outcomes = list(distinct.values())
    cost = total([each.cost.times(repeats[id(each)]) for each in outcomes])
    moved = [_moved(op, rule, each, repeats[id(each)]) for each in outcomes]
    worst = min(outcomes, key=lambda each: (_WORST_FIRST.index(each.status), not _in_doubt(each)))
    inputs = zip(*[each.inputs for each in outcomes], strict=True)
    outputs = zip(*[each.outputs for each in outcomes], strict=True)
    merged = worst._replace(
        status=Status.ESTIMATED if worst.status is Status.UNKNOWN and any(cost) else worst.status,
        inputs=tuple(_any_of(each) if each[0] else None for each in inputs),
        outputs=tuple(map(_any_of, outputs)),
        cost=cost,
    )
    return merged, None if None in moved else sum(filter(None, moved))


def _moved(op: Op, rule: Rule, outcome: Outcome, times: int) -> int | None:
    return (once := moved_by(op, rule, outcome)) and once * times


def _work(cost: Cost, convention: Convention) -> dict[str, Any]:
    """The fields of a row that follow from its cost."""
    counts = {
        name: getattr(cost, name) for name in ("macs", "other_ops", "bias_ops", "converter_ops")
    }
    return counts | {"flops": convention.flops(cost)}


def _any_of(operands: Sequence[Operand]) -> Operand:
    return join([Operand(shape, operands[0].dtype) for shape in {each.shape for each in operands}])


def _in_doubt(outcome: Outcome) -> bool:
    return outcome.doubt is not None and outcome.doubt.cause in INCOMPLETE


def _precision(rule: Rule, outcome: Outcome) -> str:
    """The types that it multiplies, or else the type that it makes."""
    inputs, positions = outcome.inputs, rule.roles.factors if rule.roles else ()
    factors = [each for i in positions if i < len(inputs) and (each := inputs[i])]
    typical = factors or outcome.outputs[:1] or [each for each in inputs if each][:1]
    return "×".join([operand.dtype for operand in typical])


def _shape(operand: Operand | None) -> Shape | None:
    return None if operand is None or operand.shape == UNRANKED else operand.shape


@lru_cache(maxsize=4096)
def _row_options(options: Options) -> RowOptions:
    """The options without floats, which decide no count and may be NaN, which JSON lacks."""
    items = options.values.items()
    return ReadOnly((name, value) for name, value in items if not isinstance(value, float))


def with_npu_layers(
    operator: Row, program: Program, convention: Convention, *, counts_zeros: bool
) -> list[Row]:
    """Like any caller, the operator leaves the cost to the rows below it.

    Vela cuts a layer into stripes, and equal commands share one row with their number of runs.
    """
    nonzero = 0 if counts_zeros else None
    caller = operator._replace(
        status=Status.FREE, nonzero_macs=nonzero, **_work(Cost(), convention)
    )
    rows = [caller]
    for index, (layer, count) in enumerate(program.layers):
        cost = cost_of(layer).times(count * operator.runs)
        row = caller._replace(
            index=index,
            type=f"NPU_{layer.name}",
            kind=kind_of(layer),
            status=Status.COUNTED if any(cost) else Status.FREE,
            reason=None,
            inputs=(),
            outputs=(layer.output,),
            precision=f"int{layer.bits}",
            options=ReadOnly(zip(("filter_height", "filter_width"), layer.window, strict=True)),
            runs=count * operator.runs,
            depth=operator.depth + 1,
            params=0,
            nonzero_macs=None if cost.macs else nonzero,
            **_work(cost, convention),
        )
        rows.append(row)
    return rows
