"""Match the rows of a LiteRT profile to a model's operators, and refuse the log of another model.

A row is tied to an operator only if the log proves which one it is: by its index, by the name of
its output, or by its order. Any other row keeps its time, but is reported as unassigned.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isclose

from tflops.base.graph import Model, Op, Subgraph
from tflops.litert.partitions import count_partitions, execution_plan
from tflops.ops import RULES, builtin_rule
from tflops.ops.rule import Flow
from tflops.profiles import delegates
from tflops.profiles.benchmark import Benchmark, LogRow, normalized_names
from tflops.profiles.timing import CallPath, OperatorId, OperatorTime, Timing, wrong_model_error

_SETUP_EVENTS = ("allocatetensors", "modifygraphwithdelegate")


def timing_of(run: Benchmark, model: Model, entry: int) -> Timing:
    """Return the times of a run, for the signature whose subgraph is `entry`."""
    if run.file_bytes and not isclose(run.file_bytes, model.file_bytes, rel_tol=1e-5):
        sizes = f"{run.file_bytes:,.0f} bytes, and this one has {model.file_bytes:,}"
        raise wrong_model_error(f"that file had {sizes}")
    if entry not in run.tables or max(run.tables) >= len(model.subgraphs):
        raise wrong_model_error(f"it is for subgraph {max(run.tables)}")
    matcher = _Matcher(run, model)
    matcher.add(entry, ())
    if not any(matcher.delegated.values()):
        return Timing("us", matcher.times, {})
    rows = [row for table in run.tables.values() for row in table]
    if not delegates.is_xnnpack(rows):
        return Timing("us", matcher.times, matcher.delegated)
    graph = model.subgraphs[entry]
    is_delegated = [matcher.delegated.get((entry, i), False) for i in range(len(graph.ops))]
    plan = execution_plan(graph, is_delegated)
    return Timing("us", matcher.times, matcher.delegated, count_partitions(plan))


def callees_of(op: Op) -> tuple[int, ...]:
    """Return the indices of the subgraphs that an operator calls."""
    calls = builtin_rule(op.type).calls
    return calls.subgraphs(op.options) if calls else ()


def name_of(op: Op, step: OperatorId) -> str:
    """Return a label such as `CONV_2D #3`, or `CONV_2D #2:3` in subgraph 2."""
    subgraph, index = step
    return f"{op.type} #{subgraph}:{index}" if subgraph else f"{op.type} #{index}"


class _Matcher:
    """Goes through a run's tables, and collects each row's time and what was delegated."""

    def __init__(self, run: Benchmark, model: Model) -> None:
        self._run = run
        self._model = model
        self._tables = {
            index: [each for each in table if each.type.lower() not in _SETUP_EVENTS]
            for index, table in run.tables.items()
        }
        ops = (op for graph in model.subgraphs for op in graph.ops)
        self._callers = Counter(index for op in ops for index in set(callees_of(op)))
        self.times: list[OperatorTime] = []
        self.delegated: dict[OperatorId, bool] = {}

    def add(self, subgraph: int, caller: CallPath) -> None:
        """Add the times of a subgraph, and of the subgraphs that it calls."""
        graph = self._model.subgraphs[subgraph]
        table = self._tables.pop(subgraph)
        # Outside the first subgraph, a log has the names of the wrong tensors.
        matched = dict(_match_rows(graph, table, has_names=subgraph == 0))
        off_delegate = set(matched.values())
        if _has_delegate(graph, table, matched):
            self.delegated |= {(subgraph, i): i not in off_delegate for i in range(len(graph.ops))}
            delegates.check_gpu_log(table, graph, off_delegate)
            matched |= self._match_xnnpack_layers(graph, table, off_delegate)
        elif len(matched) == len(table):
            _require_every_operator(graph, off_delegate)
        for position, row in enumerate(table):
            if (index := matched.get(position)) is None:
                self.times.append(OperatorTime(_unmatched_name(row), row.time))
            else:
                self._add_operator(graph.ops[index], (*caller, (subgraph, index)), row)

    def _match_xnnpack_layers(
        self, graph: Subgraph, table: Sequence[LogRow], off_delegate: set[int]
    ) -> dict[int, int]:
        """Return the operator for each of XNNPACK's layer rows, or nothing if order is in doubt."""
        steps = delegates.xnnpack_layer_rows(table)
        layers = delegates.delegated_layers(graph, off_delegate)
        calls = sum(table[position].calls for position in steps)
        # Without the file's size in the log, the number of layers is what tells another model.
        must_agree = len(self._model.subgraphs) == 1 and self._run.file_bytes is None
        if steps and must_agree and calls != len(layers) and not self._run.keeps_order:
            raise wrong_model_error(f"its delegate ran {calls:,} layers, and not {len(layers):,}")
        is_proved = (
            len(steps) == len(layers)
            and len({table[position].calls for position in steps}) == 1
            and all(
                delegates.row_can_be_operator(table[position], graph, index)
                for position, index in zip(steps, layers, strict=True)
            )
            and (self._run.keeps_order or delegates.run_in_file_order(graph, off_delegate, layers))
        )
        return dict(zip(steps, layers, strict=True)) if is_proved else {}

    def _add_operator(self, op: Op, path: CallPath, row: LogRow) -> None:
        """Add one operator's time.

        The time of a WHILE or an IF includes that of its subgraphs. It can be split between them
        and the caller only if no other operator calls those subgraphs.
        """
        name = name_of(op, path[-1])
        calls = builtin_rule(op.type).calls
        time = row.time
        callees = [i for i in dict.fromkeys(callees_of(op)) if i in self._tables]
        if not calls or calls.flow is Flow.ONCE:
            self.times.append(OperatorTime(name, time, path, row.calls))
        elif callees and all(self._callers[i] == 1 for i in callees):
            first = len(self.times)
            for index in callees:
                self.add(index, path)
            inner = sum(each.time for each in self.times[first:])
            self.times.append(OperatorTime(name, max(0.0, time - inner), path, row.calls))
        else:
            self.times.append(OperatorTime(f"{name} with its subgraphs", time))


def _match_rows(
    graph: Subgraph, table: Sequence[LogRow], *, has_names: bool
) -> Iterator[tuple[int, int]]:
    """Yield the position of each row that can be matched, with its operator's index.

    Old logs have no indices, so their rows are matched by order or by output name. Raise an error
    if a row contradicts the model.
    """
    types = [op.type.lower() for op in graph.ops]
    is_in_order = [row.type.lower() for row in table] == types
    names = [
        normalized_names("".join(graph.tensors[i].name for i in op.outputs)) for op in graph.ops
    ]
    by_name = defaultdict[tuple[str, str | None], list[int]](list)
    for i, key in enumerate(zip(types, names, strict=True)):
        by_name[key].append(i)
    for position, row in enumerate(table):
        index = row.index
        op_type = row.type.lower()
        if row.is_kernel:
            continue
        if (
            (index is None or index >= len(types))
            and not _is_operator_type(row)
            and not is_in_order
        ):
            # A delegate's partition is named after the tensors that leave it.
            output_names = (
                normalized_names(graph.tensors[i].name) for op in graph.ops for i in op.outputs
            )
            if has_names and row.outputs and not any(map(row.outputs.startswith, output_names)):
                raise wrong_model_error(f"this one has no output named as that of its {row.type}")
            if index is not None:
                continue
        if index is None and is_in_order:
            index = position
        elif index is None:
            candidates = by_name.get((op_type, row.outputs), [])
            if not candidates and has_names and row.outputs and _is_operator_type(row):
                raise wrong_model_error(f"this one has no {row.type} of that name")
            if len(candidates) == 1 and has_names:
                yield position, candidates[0]
            continue
        if index >= len(types) and "stablehlo_composite" in types:
            continue  # the runtime has put a decomposition in its place
        if index >= len(types) or not types[index].endswith(op_type.partition("/")[0]):
            here = graph.ops[index].type if index < len(types) else "missing"
            raise wrong_model_error(f"its operator {index} is {row.type}, and here it is {here}")
        if has_names and names[index] and row.outputs not in (None, names[index]):
            raise wrong_model_error(f"the output of its {row.type} #{index} has another name")
        yield position, index


def _is_operator_type(row: LogRow) -> bool:
    return row.type.upper() in RULES


def _has_delegate(graph: Subgraph, table: Sequence[LogRow], matched: Mapping[int, int]) -> bool:
    """Whether a delegate other than Flex ran. Flex takes only its own operators."""
    off_delegate = set(matched.values())
    others = [row for position, row in enumerate(table) if position not in matched]
    without_a_row = [op for i, op in enumerate(graph.ops) if i not in off_delegate]
    return any(e.is_kernel or not _is_operator_type(e) for e in others) and any(
        not op.type.startswith("Flex") for op in without_a_row
    )


def _require_every_operator(graph: Subgraph, off_delegate: set[int]) -> None:
    for i, op in enumerate(graph.ops):
        if i not in off_delegate:
            raise wrong_model_error(f"it has no row for {op.type} #{i}")


def _unmatched_name(row: LogRow) -> str:
    return row.type if row.index is None else f"{row.type} #{row.index}"
