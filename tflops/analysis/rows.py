"""Lay a walk out as the report's rows, blocks and hints."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tflops import limits
from tflops.analysis.folding import find_folds
from tflops.analysis.inference import in_common
from tflops.analysis.memory import Liveness
from tflops.analysis.norm_types import LAYER, named_type
from tflops.analysis.norms import find_norms
from tflops.analysis.parameters import Parameters
from tflops.analysis.scopes import scope_of
from tflops.analysis.trace import INCOMPLETE, Outcome, Run
from tflops.graph import UNRANKED, Op, Options, Shape
from tflops.ops import rule_for
from tflops.ops.node import Operand
from tflops.ops.rule import Status, total
from tflops.report import Block, Hint, Row, RowOptions
from tflops.settings import Convention

Passes = Mapping[Run, int]  # runs of one subgraph, and how often each happens
_Shared = tuple[object, ...]  # the fields of a row that equal operators have in common
_WORST_FIRST = (Status.UNKNOWN, Status.ESTIMATED, Status.COUNTED, Status.FREE, Status.SETUP)


class _Context(NamedTuple):
    depth: int = 0
    live_bytes: int = 0  # of the callers
    composite: str | None = None
    scope: str = ""
    in_block: bool = False


class Layout:
    def __init__(
        self, entry: Run, convention: Convention, parameters: Parameters, liveness: Liveness | None
    ) -> None:
        self._convention = convention
        self._liveness = liveness
        shown = {run.index for run in entry.with_callees(counted_only=True)}
        self._params = parameters.by_operator(shown)
        self.rows: list[Row] = []
        self.blocks: list[Block] = []
        self.hints: list[Hint] = []
        self._add({entry: 1}, _Context())
        self.blocks.sort(key=lambda block: block.ops)

    def _add(self, passes: Passes, context: _Context) -> None:
        run, runs = next(iter(passes)), sum(passes.values())
        limits.enforce("an operator's runs", runs, limits.COUNT)
        live = self._live(passes, context)
        callees = _callees(passes)
        graph, rows, params = run.graph, self.rows, self._params
        outcomes, repeats = run.outcomes, runs
        if len(passes) > 1:
            outcomes, repeats = [_merged(passes, i) for i in range(len(graph.ops))], 1
        positions, known = [], dict[int, _Shared]()
        for i, (op, outcome) in enumerate(zip(graph.ops, outcomes, strict=True)):
            if not (shared := known.get(id(outcome))):
                shared = known[id(outcome)] = self._shared(op, outcome, repeats)
            composite = op.options.text("name") if op.type == "STABLEHLO_COMPOSITE" else None
            name = graph.tensors[op.outputs[0]].name if op.outputs else ""
            scope = scope_of(graph, op) or context.scope
            place = run.index, i, composite or op.type, name, scope
            own_params = params.pop((run.index, i), 0)
            setting = runs, context.depth, own_params, live[i], context.composite or composite
            positions.append(len(rows))
            rows.append(Row._make(place + shared + setting))
            if i in callees:
                self._add_callees(callees[i], context, self._own_bytes(passes, i), composite)
        if not context.in_block:
            self._add_patterns(run, runs, positions)

    def _shared(self, op: Op, outcome: Outcome, repeats: int) -> _Shared:
        cost = outcome.cost.times(repeats)
        counts = self._convention.flops(cost), cost.macs, cost.other_ops, cost.bias, cost.converter
        return (
            rule_for(op.type).kind,
            outcome.status,
            outcome.reason,
            *((None,) * len(counts) if outcome.status is Status.UNKNOWN else counts),
            tuple(map(_shape, outcome.inputs)),
            tuple(map(_shape, outcome.outputs)),
            _precision(op, outcome),
            _row_options(op.options),
        )

    def _add_callees(
        self, callees: Mapping[int, Passes], context: _Context, live: int, composite: str | None
    ) -> None:
        start = len(self.rows) - 1
        kind = named_type(composite) if composite and not context.in_block else None
        inner = _Context(
            context.depth + 1,
            context.live_bytes + live,
            context.composite or composite,
            self.rows[start].scope,
            context.in_block or kind is not None,
        )
        for passes in callees.values():
            self._add(passes, inner)
            # Exporters also send layer norm through the group norm composite.
            if kind and [norm.type for norm in find_norms(next(iter(passes)))] == [LAYER]:
                kind = LAYER
        if kind:
            self._add_block(kind, tuple(range(start, len(self.rows))))

    def _add_patterns(self, run: Run, runs: int, positions: list[int]) -> None:
        for kind, ops in find_norms(run):
            self._add_block(kind, tuple(positions[i] for i in ops))
        for layer, ops, saved_ops, saved_params in find_folds(run):
            folded = tuple(positions[i] for i in ops)
            self.hints.append(Hint(positions[layer], folded, saved_ops * runs, saved_params))

    def _add_block(self, kind: str, ops: tuple[int, ...]) -> None:
        counts = [(r.flops, r.macs, r.other_ops, r.params) for r in map(self.rows.__getitem__, ops)]
        sums = (sum(filter(None, column)) for column in zip(*counts, strict=True))
        self.blocks.append(Block(kind, ops, *sums))

    def _live(self, passes: Passes, context: _Context) -> Sequence[int | None]:
        if not self._liveness:
            return [None] * len(next(iter(passes)).outcomes)
        columns = zip(*map(self._liveness.with_callees, passes), strict=True)
        return [context.live_bytes + max(column) for column in columns]

    def _own_bytes(self, passes: Passes, i: int) -> int:
        return max(self._liveness.own(run)[i] for run in passes) if self._liveness else 0


def _callees(passes: Passes) -> dict[int, dict[int, Counter[Run]]]:
    """By calling operator, then by called subgraph."""
    found = defaultdict[int, dict[int, Counter[Run]]](lambda: defaultdict(Counter))
    for caller, runs in passes.items():
        for i, calls in caller.calls.items():
            for run, times in calls:
                if times:
                    found[i][run.index][run] += runs * times
    return found


def _merged(passes: Passes, i: int) -> Outcome:
    """An operator whose runs differ. Its cost is their sum, and a size that varies is open."""
    outcomes = [run.outcomes[i] for run in passes]
    worst = min(outcomes, key=lambda each: (_WORST_FIRST.index(each.status), not _in_doubt(each)))
    costs = [each.cost.times(runs) for each, runs in zip(outcomes, passes.values(), strict=True)]
    inputs = zip(*(each.inputs for each in outcomes), strict=True)
    outputs = zip(*(each.outputs for each in outcomes), strict=True)
    partly_known = worst.status is Status.UNKNOWN and any(map(any, costs))
    return worst._replace(
        status=Status.ESTIMATED if partly_known else worst.status,
        inputs=tuple(in_common(each) if each[0] else None for each in inputs),
        outputs=tuple(map(in_common, outputs)),
        cost=total(costs),
    )


def _in_doubt(outcome: Outcome) -> bool:
    return outcome.doubt is not None and outcome.doubt.cause in INCOMPLETE


def _precision(op: Op, outcome: Outcome) -> str:
    """The types that it multiplies, or else the type that it makes."""
    inputs = outcome.inputs
    factors = [each for i in rule_for(op.type).factors if i < len(inputs) and (each := inputs[i])]
    typical = factors or outcome.outputs[:1] or [each for each in inputs if each][:1]
    return "×".join([operand.dtype for operand in typical])


def _shape(operand: Operand | None) -> Shape | None:
    return None if operand is None or operand.shape == UNRANKED else operand.shape


@lru_cache(maxsize=4096)
def _row_options(options: Options) -> RowOptions:
    """Without the floats, which decide no count and may be NaN, which JSON cannot hold."""
    items = options.values.items()
    return RowOptions((name, value) for name, value in items if not isinstance(value, float))
