"""Build a report's rows, blocks and hints from a count.

Each operator gets one row, and the rows of a called subgraph follow the row of its caller. If a
subgraph runs many times, as a loop's body does, each of its rows adds up all those runs. Blocks
group the rows of one normalization layer, and hints point out operators that could be fused.
"""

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
from tflops.measure.parameters.records import Parameters
from tflops.measure.patterns.fusion import find_fusions
from tflops.measure.patterns.norms import LAYER, find_norms, norm_type_in_name
from tflops.measure.patterns.scopes import scopes_of
from tflops.measure.patterns.storage import (
    StoredForms,
    nonzero_macs,
    passed_to,
    stored_forms_in,
    stored_weights,
)
from tflops.measure.traffic import operator_traffic
from tflops.ops.ethos_u import cost_of, kind_of
from tflops.ops.operand import Operand, join
from tflops.ops.rule import Rule
from tflops.results.certainty import INCOMPLETE, OPEN_ENDED, certainty_of_row
from tflops.results.groups import Block
from tflops.results.records import ReadOnly
from tflops.results.report import Hint
from tflops.results.row import Row, RowOptions

RunCounts = Mapping[Run, int]  # the distinct runs of one subgraph, and how often each happens
_WORST_FIRST = (Status.UNKNOWN, Status.ESTIMATED, Status.COUNTED, Status.FREE, Status.SETUP)


class _Caller(NamedTuple):
    """What the rows of a subgraph inherit from the operators that call it."""

    depth: int = 0
    frames: Mapping[Frame, int] = MappingProxyType({})  # each with the live bytes of its callers
    composite: str | None = None
    scope: str = ""
    in_block: bool = False
    runs_are_known: bool = True
    forms: StoredForms = MappingProxyType({})  # of the subgraph's inputs


class RowBuilder:
    """Builds `rows`, `blocks` and `hints`. Without `liveness`, the rows have no live bytes."""

    def __init__(self, counted: Count, parameters: Parameters, liveness: Liveness | None) -> None:
        entry = counted.run
        variant = counted.variant
        self._rules = variant.rules
        self._convention = variant.settings.convention
        self._counts_zeros = variant.settings.zeros
        self._has_variables = "VAR_HANDLE" in variant.model.op_types
        self._liveness = liveness
        shown = {run.index for run in entry.with_callees(counted_only=True)}
        self._params = parameters.by_operator(shown)
        self.rows: list[Row] = []
        self.blocks: list[Block] = []
        self.hints: list[Hint] = []
        self._add_subgraph({entry: 1}, _Caller(frames={Frame(entry): 0}))
        self.blocks.sort(key=lambda block: block.ops)

    def _add_subgraph(self, run_counts: RunCounts, caller: _Caller) -> None:
        """Add a row for each operator of a subgraph, each followed by the rows of its callees."""
        run = next(iter(run_counts))
        runs = sum(run_counts.values())
        bounds.enforce("an operator's runs", runs, bounds.COUNT)
        graph = run.graph
        live = self._live_bytes(run_counts, caller)
        callees = _callees(run_counts)
        base_rows: dict[int, Row] = {}  # equal operators share their outcome, and most of their row
        scopes = scopes_of(graph, self._rules)
        forms = stored_forms_in(graph, self._rules, caller.forms)
        positions = []  # of each operator's row
        for i, op in enumerate(graph.ops):
            if len(run_counts) > 1:
                outcome, moved = _merge_outcomes(op, self._rules[op.type], run_counts, i)
                base = self._base_row(op, outcome, 1, caller)._replace(moved_bytes=moved)
            else:
                outcome = run.outcomes[i]
                if id(outcome) not in base_rows:
                    base_rows[id(outcome)] = self._base_row(op, outcome, runs, caller)
                base = base_rows[id(outcome)]
            positions.append(len(self.rows))
            weights = stored_weights(op, self._rules[op.type], forms) if forms else None
            params, weight_bytes = self._params.pop((run.index, i), (0, 0))
            row = base._replace(
                subgraph=run.index,
                index=i,
                name=graph.tensors[op.outputs[0]].name if op.outputs else "",
                scope=(caller.composite and caller.scope) or scopes[i] or caller.scope,
                runs=runs,
                params=params,
                weight_bytes=weight_bytes,
                live_bytes=live[i],
                weight_type=weights.dtype if weights else None,
                nonzero_macs=self._nonzero_macs(base.macs, op, outcome, forms),
            )
            if (program := op.options.program) and row.reason == program.npu:
                self.rows += _with_npu_layers(
                    row, program, self._convention, counts_zeros=self._counts_zeros
                )
            else:
                self.rows.append(row)
            if i in callees:
                is_open_ended = outcome.doubt and outcome.doubt.cause in OPEN_ENDED
                inherited = caller._replace(
                    depth=caller.depth + 1,
                    frames=self._callee_frames(run_counts, caller, i),
                    composite=row.composite,
                    scope=row.scope,
                    runs_are_known=caller.runs_are_known and not is_open_ended,
                )
                self._add_callees(op, callees[i], inherited._replace(forms=forms))
        if not caller.in_block:
            self._add_patterns(run, runs, positions)

    def _base_row(self, op: Op, outcome: Outcome, times: int, caller: _Caller) -> Row:
        """Return a row without the fields that depend on the operator's place in the graph."""
        rule = self._rules[op.type]
        status = outcome.status
        reason = outcome.reason
        work = _cost_fields(outcome.cost.times(times), self._convention)
        return Row(
            subgraph=0,
            index=0,
            type=_composite_name(op) or op.type,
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
            composite=caller.composite or _composite_name(op),
            certainty=certainty_of_row(
                status, reason, self._convention, runs_are_known=caller.runs_are_known
            ),
            moved_bytes=_moved_bytes(op, rule, outcome, times),
            **(dict.fromkeys(work) if status is Status.UNKNOWN else work),
        )

    def _nonzero_macs(
        self, macs: int | None, op: Op, outcome: Outcome, forms: StoredForms
    ) -> int | None:
        if macs is None or not self._counts_zeros:
            return None
        rule = self._rules[op.type]
        return nonzero_macs(macs, op, rule, outcome, forms, has_variables=self._has_variables)

    def _add_callees(self, op: Op, callees: Mapping[int, RunCounts], caller: _Caller) -> None:
        """Add the rows of an operator's callees, and a block if it is a composite for a norm."""
        start = len(self.rows) - 1
        composite = _composite_name(op)
        norm_type = norm_type_in_name(composite) if composite and not caller.in_block else None
        for run_counts in callees.values():
            passed = passed_to(next(iter(run_counts)).graph, op, caller.forms)
            self._add_subgraph(
                run_counts,
                caller._replace(in_block=caller.in_block or bool(norm_type), forms=passed),
            )
            # Exporters also send layer norm through the group norm composite.
            if norm_type and [norm.type for norm in find_norms(next(iter(run_counts)))] == [LAYER]:
                norm_type = LAYER
        if norm_type:
            self.blocks.append(Block(norm_type, tuple(range(start, len(self.rows)))))

    def _add_patterns(self, run: Run, runs: int, positions: list[int]) -> None:
        """Add the blocks and hints of one subgraph. `positions` has each operator's row."""
        for each in find_norms(run):
            self.blocks.append(Block(each.type, tuple(positions[i] for i in each.ops)))
        for hint in find_fusions(run, self._rules):
            layer = positions[hint.layer]
            fused = tuple(positions[i] for i in hint.ops)
            self.hints.append(Hint(layer, fused, hint.saved_ops * runs, hint.saved_params))

    def _live_bytes(self, run_counts: RunCounts, caller: _Caller) -> Sequence[int | None]:
        """Return, for each operator, the most live bytes in any of its runs."""
        if not self._liveness:
            return [None] * len(next(iter(run_counts)).outcomes)
        by_frame = []
        for frame, outer in caller.frames.items():
            if frame.run in run_counts:
                by_frame.append([outer + live for live in self._liveness.with_callees(frame)])
        return list(map(max, *by_frame)) if len(by_frame) > 1 else by_frame[0]

    def _callee_frames(self, run_counts: RunCounts, caller: _Caller, i: int) -> dict[Frame, int]:
        """Return the frames that operator `i` calls, each with the live bytes of its callers."""
        found: dict[Frame, int] = {}
        for frame, outer in caller.frames.items():
            if self._liveness and frame.run in run_counts and i in frame.run.calls:
                live = outer + self._liveness.own_bytes(frame)[i]
                for inner in self._liveness.callees(frame, i):
                    found[inner] = max(live, found.get(inner, 0))
        return found


def _composite_name(op: Op) -> str | None:
    if op.type != "STABLEHLO_COMPOSITE":
        return None
    return op.options.text("name") or None


def _callees(run_counts: RunCounts) -> dict[int, dict[int, Counter[Run]]]:
    """Return how often each called run happens, by calling operator and then by subgraph."""
    found = defaultdict[int, dict[int, Counter[Run]]](lambda: defaultdict(Counter))
    for caller, runs in run_counts.items():
        for i, calls in caller.calls.items():
            for run, times in calls:
                if times:
                    found[i][run.index][run] += runs * times
    return found


def _merge_outcomes(
    op: Op, rule: Rule, run_counts: RunCounts, i: int
) -> tuple[Outcome, int | None]:
    """Return one outcome for operator `i` over runs that differ, and the bytes that it moves.

    The costs are added up, the status is the worst one, and a size that varies becomes open.
    """
    distinct: dict[int, Outcome] = {}  # by id, which is quicker than hashing an outcome
    repeats = defaultdict[int, int](int)
    for run, runs in run_counts.items():
        outcome = distinct[id(run.outcomes[i])] = run.outcomes[i]
        repeats[id(outcome)] += runs
    outcomes = list(distinct.values())
    cost = total([each.cost.times(repeats[id(each)]) for each in outcomes])
    moved = [_moved_bytes(op, rule, each, repeats[id(each)]) for each in outcomes]
    worst = min(outcomes, key=lambda each: (_WORST_FIRST.index(each.status), not _in_doubt(each)))
    inputs = zip(*[each.inputs for each in outcomes], strict=True)
    outputs = zip(*[each.outputs for each in outcomes], strict=True)
    merged = worst._replace(
        status=Status.ESTIMATED if worst.status is Status.UNKNOWN and any(cost) else worst.status,
        inputs=tuple(_common_shape(each) if each[0] else None for each in inputs),
        outputs=tuple(map(_common_shape, outputs)),
        cost=cost,
    )
    return merged, None if None in moved else sum(filter(None, moved))


def _moved_bytes(op: Op, rule: Rule, outcome: Outcome, times: int) -> int | None:
    once = operator_traffic(op, rule, outcome)
    return None if once is None else once * times


def _cost_fields(cost: Cost, convention: Convention) -> dict[str, Any]:
    """Return the fields of a row that follow from its cost."""
    return {
        "macs": cost.macs,
        "other_ops": cost.other_ops,
        "bias_ops": cost.bias_ops,
        "converter_ops": cost.converter_ops,
        "flops": convention.flops(cost),
    }


def _common_shape(operands: Sequence[Operand]) -> Operand:
    """Return an operand that is open in each size on which these operands differ."""
    return join([Operand(shape, operands[0].dtype) for shape in {each.shape for each in operands}])


def _in_doubt(outcome: Outcome) -> bool:
    return outcome.doubt is not None and outcome.doubt.cause in INCOMPLETE


def _precision(rule: Rule, outcome: Outcome) -> str:
    """Return the types that an operator multiplies, such as "int8×int8", or else its output's."""
    inputs = outcome.inputs
    positions = rule.roles.factors if rule.roles else ()
    factors = [each for i in positions if i < len(inputs) and (each := inputs[i])]
    typical = factors or outcome.outputs[:1] or [each for each in inputs if each][:1]
    return "×".join([operand.dtype for operand in typical])


def _shape(operand: Operand | None) -> Shape | None:
    return None if operand is None or operand.shape == UNRANKED else operand.shape


@lru_cache(maxsize=4096)
def _row_options(options: Options) -> RowOptions:
    """Return the options without floats. They affect no count, and JSON cannot store a NaN."""
    items = options.values.items()
    return ReadOnly((name, value) for name, value in items if not isinstance(value, float))


def _with_npu_layers(
    operator: Row, program: Program, convention: Convention, *, counts_zeros: bool
) -> list[Row]:
    """Return the row of an Ethos-U operator, followed by a row for each layer of its program.

    As with any caller, the cost is in the rows below it. Vela cuts a layer into stripes, so equal
    commands share one row that has their number of runs.
    """
    nonzero = 0 if counts_zeros else None
    caller = operator._replace(
        status=Status.FREE, nonzero_macs=nonzero, **_cost_fields(Cost(), convention)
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
            **_cost_fields(cost, convention),
        )
        rows.append(row)
    return rows
