"""Prove which operator each row of a LiteRT profile is, and refuse the log of another model."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isclose

from tflops.base.graph import Model, Op, Subgraph
from tflops.litert.partitions import count_partitions, execution_plan
from tflops.ops import RULES, builtin_rule
from tflops.ops.rule import Flow
from tflops.profiles import delegates
from tflops.profiles.benchmark import Benchmark, LogRow, squeezed
from tflops.profiles.timing import Place, Step, Timed, Timing, of_another_model

_NO_OPERATORS = ("allocatetensors", "modifygraphwithdelegate")


def timing_of(run: Benchmark, model: Model, entry: int) -> Timing:
    if run.file_bytes and not isclose(run.file_bytes, model.file_bytes, rel_tol=1e-5):
        sizes = f"{run.file_bytes:,.0f} bytes, and this one has {model.file_bytes:,}"
        raise of_another_model(f"that file had {sizes}")
    if entry not in run.tables or max(run.tables) >= len(model.subgraphs):
        raise of_another_model(f"it is for subgraph {max(run.tables)}")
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
    calls = builtin_rule(op.type).calls
    return calls.subgraphs(op.options) if calls else ()


def name_of(op: Op, step: Step) -> str:
    subgraph, index = step
    return f"{op.type} #{subgraph}:{index}" if subgraph else f"{op.type} #{index}"


class _Matcher:
    def __init__(self, run: Benchmark, model: Model) -> None:
        self._run, self._model = run, model
        self._tables = {
            index: [each for each in table if each.type.lower() not in _NO_OPERATORS]
            for index, table in run.tables.items()
        }
        ops = (op for graph in model.subgraphs for op in graph.ops)
        self._callers = Counter(index for op in ops for index in set(callees_of(op)))
        self.times: list[Timed] = []
        self.delegated: dict[Step, bool] = {}

    def add(self, subgraph: int, caller: Place) -> None:
        graph, table = self._model.subgraphs[subgraph], self._tables.pop(subgraph)
        # Outside the first subgraph, a log has the names of the wrong tensors.
        proved = dict(_proved(graph, table, has_names=subgraph == 0))
        own = set(proved.values())
        if _has_delegate(graph, table, proved):
            self.delegated |= {(subgraph, i): i not in own for i in range(len(graph.ops))}
            delegates.refuse_another_models_gpu_log(table, graph, own)
            proved |= self._layers(graph, table, own)
        elif len(proved) == len(table):
            _require_every_operator(graph, own)
        for position, row in enumerate(table):
            if (index := proved.get(position)) is None:
                self.times.append(Timed(_unproved_name(row), row.time))
            else:
                self._add_operator(graph.ops[index], (*caller, (subgraph, index)), row)

    def _layers(self, graph: Subgraph, table: Sequence[LogRow], own: set[int]) -> dict[int, int]:
        steps = delegates.layer_steps(table)
        layers = delegates.delegated_layers(graph, own)
        calls = sum(table[position].calls for position in steps)
        is_plain = len(self._model.subgraphs) == 1 and self._run.file_bytes is None
        if steps and is_plain and calls != len(layers) and not self._run.keeps_order:
            raise of_another_model(f"its delegate ran {calls:,} layers, and not {len(layers):,}")
        is_proved = (
            len(steps) == len(layers)
            and len({table[position].calls for position in steps}) == 1
            and all(map(delegates.suits, [table[p] for p in steps], [graph] * len(layers), layers))
            and (self._run.keeps_order or delegates.cannot_reorder(graph, own, layers))
        )
        return dict(zip(steps, layers, strict=True)) if is_proved else {}

    def _add_operator(self, op: Op, place: Place, row: LogRow) -> None:
        """A caller's time holds its subgraphs', which can be taken out if they are its alone."""
        name, calls = name_of(op, place[-1]), builtin_rule(op.type).calls
        time = row.time
        callees = [i for i in dict.fromkeys(callees_of(op)) if i in self._tables]
        if not calls or calls.flow is Flow.ONCE:
            self.times.append(Timed(name, time, place, row.calls))
        elif callees and all(self._callers[i] == 1 for i in callees):
            first = len(self.times)
            for index in callees:
                self.add(index, place)
            inner = sum(each.time for each in self.times[first:])
            self.times.append(Timed(name, max(0.0, time - inner), place, row.calls))
        else:
            self.times.append(Timed(f"{name} with its subgraphs", time))


def _proved(
    graph: Subgraph, table: Sequence[LogRow], *, has_names: bool
) -> Iterator[tuple[int, int]]:
    """A row's position, and its operator. Old logs have no indices, so order or names must do."""
    types = [op.type.lower() for op in graph.ops]
    is_in_order = [row.type.lower() for row in table] == types
    names = [squeezed("".join(graph.tensors[i].name for i in op.outputs)) for op in graph.ops]
    by_name = defaultdict[tuple[str, str | None], list[int]](list)
    for i, key in enumerate(zip(types, names, strict=True)):
        by_name[key].append(i)
    for position, row in enumerate(table):
        index, op_type = row.index, row.type.lower()
        if row.is_kernel:
            continue
        if (index is None or index >= len(types)) and not _is_op(row) and not is_in_order:
            # A delegate's partition is named after the tensors that leave it.
            made = (squeezed(graph.tensors[i].name) for op in graph.ops for i in op.outputs)
            if has_names and row.outputs and not any(map(row.outputs.startswith, made)):
                raise of_another_model(f"this one has no output named as that of its {row.type}")
            if index is not None:
                continue
        if index is None and is_in_order:
            index = position
        elif index is None:
            alike = by_name.get((op_type, row.outputs), [])
            if not alike and has_names and row.outputs and _is_op(row):
                raise of_another_model(f"this one has no {row.type} of that name")
            if len(alike) == 1 and has_names:
                yield position, alike[0]
            continue
        if index >= len(types) and "stablehlo_composite" in types:
            continue  # the runtime has put a decomposition in its place
        if index >= len(types) or not types[index].endswith(op_type.partition("/")[0]):
            here = graph.ops[index].type if index < len(types) else "missing"
            raise of_another_model(f"its operator {index} is {row.type}, and here it is {here}")
        if has_names and names[index] and row.outputs not in (None, names[index]):
            raise of_another_model(f"the output of its {row.type} #{index} has another name")
        yield position, index


def _is_op(row: LogRow) -> bool:
    return row.type.upper() in RULES


def _has_delegate(graph: Subgraph, table: Sequence[LogRow], proved: Mapping[int, int]) -> bool:
    """Whether a delegate other than Flex ran. Flex takes only its own operators."""
    own = set(proved.values())
    others = [row for position, row in enumerate(table) if position not in proved]
    lacking = [op for i, op in enumerate(graph.ops) if i not in own]
    return any(e.is_kernel or not _is_op(e) for e in others) and any(
        not op.type.startswith("Flex") for op in lacking
    )


def _require_every_operator(graph: Subgraph, own: set[int]) -> None:
    for i, op in enumerate(graph.ops):
        if i not in own:
            raise of_another_model(f"it has no row for {op.type} #{i}")


def _unproved_name(row: LogRow) -> str:
    return row.type if row.index is None else f"{row.type} #{row.index}"
