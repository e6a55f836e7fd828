"""Profile logs with known times, as benchmark_model and TFLite Micro's profiler write them."""

import random
from collections import Counter

import tflops
from support.builder import Model, graph

_RULE = "=" * 30


def table(rows, *, title="", csv=False, starts=False):
    """Each row is a type, a name, microseconds for one inference, and perhaps a number of calls."""
    total, done, lines = sum(row[2] for row in rows), 0, []
    for op_type, name, time, *calls in rows:
        calls, done = calls[0] if calls else 1, done + time
        cells = [op_type, *["0.000"] * starts, *[f"{time / calls / 1000:.3f}"] * 2]
        cells += [f"{100 * time / total:.3f}%", f"{100 * done / total:.3f}%", "0.000", str(calls)]
        if csv:
            lines.append(", ".join([*cells, name.replace(",", "\t")]))
        else:
            lines.append("".join(f"\t{cell:>9}" for cell in cells) + f"\t{name}")
    header = "\t[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]"
    return "\n".join(
        [
            *[f"{title} profile:"] * bool(title),
            *(f"{_RULE} Run Order {_RULE}", header, *lines, ""),
            *(f"{_RULE} Top by Computation Time {_RULE}", header, *lines[:2], ""),
            f"Number of nodes executed: {len(rows)}",
            f"Timings (microseconds): count=10 first=1 curr=2 min=1 max=2 avg={total} std=1",
            "",
        ]
    )


def benchmark_log(*tables):
    setup = table([("AllocateTensors", "AllocateTensors/0", 500)])
    return (
        f"INFO: Profiling Info for Benchmark Initialization:\n{setup}\n"
        "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:\n" + "\n".join(tables)
    )


def rows_of(report, times):
    return [(r.type, f"[{r.name}]:{r.index}", t) for r, t in zip(report.ops, times, strict=True)]


def micro_log(events, *, csv=False):
    if csv:
        lines = ['"Event","Tag","Ticks"', *(f"{i},{tag},{n}" for i, (tag, n) in enumerate(events))]
    else:
        lines = [f"{tag} took {ticks} ticks (0 ms)." for tag, ticks in events]
    return "\r\n".join(lines) + "\r\n"


def times_in(model, log):
    return [row.time for row in tflops.analyze(model, profile=log.encode()).ops]


def branching_layers(draw):
    """Dense layers and other operators, each on any earlier tensor, and those off the delegate."""
    g = graph()
    tensors = [g.input((1, 4))]
    for _ in range(draw.randint(2, 9)):
        x, kind = draw.choice(tensors[-3:]), draw.random()
        if kind < 0.5:
            tensors.append(g.dense(x, 4))
        else:
            tensors.append(g.like("ADD", x, draw.choice(tensors), fusedActivationFunction=0))
    return g, {i for i in range(len(tensors) - 1) if draw.random() < 0.3}


def partitions(ops, off):
    """As the runtime makes them: sweep for the ready operators of one side, then of the other."""
    pending, made = list(range(len(ops))), {i for op in ops for i in op.outputs}
    while pending:
        side, found = pending[0] in off, []
        for i in list(pending):
            if (i in off) == side and made.isdisjoint(ops[i].inputs):
                made -= set(ops[i].outputs)
                pending.remove(i)
                found.append(i)
        yield side, found


def delegated_run(draw):
    g, off = branching_layers(draw)
    model, ops = g.build(), g.table.operators
    rows, truth, merged = tflops.analyze(model).ops, {}, {}
    for is_off, members in partitions(ops, off):
        for step, i in enumerate(members, draw.choice([0, 0, len(merged)])):
            kernel = "Fully Connected (NC, F32) GEMM" if rows[i].macs else "Add (ND)"
            key = (rows[i].type, f"[{rows[i].name}]:{i}")
            key = key if is_off else (kernel, f"Delegate/{kernel}:{step}")
            truth[0, i] = draw.randint(1, 900)
            merged.setdefault(key, []).append(truth[0, i])
    listed = [(*key, sum(times), len(times)) for key, times in merged.items()]
    return model, benchmark_log(table(listed, csv=draw.random() < 0.3)), truth, sum(truth.values())


def nested(draw, model, depth):
    """A subgraph, and its steps: an operator's type, with the subgraphs that it calls."""
    g, steps = model.graph(), []
    x = g.input((1,))
    for _ in range(draw.randint(1, 3)):
        kind = draw.choice(["ABS", "NEG", "ABS", *["IF", "WHILE"] * bool(depth)])
        if kind == "IF":
            callees = [nested(draw, model, depth - 1) for _ in "ab"]
            test = g.op("LESS", [x, x], (1,), "bool")
            then, otherwise = (index for index, _ in callees)
            x = g.op("IF", [test, x], (1,), thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
            steps += [("LESS", []), ("IF", callees)]
        elif kind == "WHILE":
            test, body = model.graph(), nested(draw, model, depth - 1)
            test.op("GREATER", [test.input((1,)), test.ones(1)], (1,), "bool")
            x = g.like("WHILE", x, condSubgraphIndex=test.index, bodySubgraphIndex=body[0])
            steps.append(("WHILE", [(test.index, [("GREATER", [])]), body]))
        else:
            x = g.like(kind, x)
            steps.append((kind, []))
    return g.index, steps


def micro_run(draw):
    model, truth, events, runs = Model(), Counter(), [], draw.randint(1, 3)

    def run(index, steps):
        spent = 0
        for i, (op_type, callees) in enumerate(steps):
            events.append(event := [op_type, draw.randint(1, 99)])
            truth[index, i] += event[1] / runs
            if op_type == "WHILE":
                callees = [*callees * draw.randint(0, 3), callees[0]]
            event[1] += sum(
                run(*each) for each in ([draw.choice(callees)] if op_type == "IF" else callees)
            )
            spent += event[1]
        return spent

    entry = nested(draw, model, 2)
    total = sum(run(*entry) for _ in range(runs)) / runs
    return model.build(), micro_log(events, csv=draw.random() < 0.3), truth, total


def trial(seed):
    """A time that a row gets is its own, and the times add up."""
    draw = random.Random(seed)
    make = draw.choice([delegated_run, micro_run])
    model, log, truth, total = make(draw)
    try:
        report = tflops.analyze(model, profile=log.encode())
    except tflops.TflopsError as error:
        return ["ambiguous"], [str(error)] * ("inside a loop or after it" not in str(error))
    faults = [
        f"#{row.subgraph}:{row.index} has {row.time}, not {truth[row.subgraph, row.index]}"
        for row in report.ops
        if row.time is not None and abs(row.time - truth[row.subgraph, row.index]) > 0.1
    ]
    faults += [f"{report.profile.total} is not {total}"] * (abs(report.profile.total - total) > 0.5)
    layers = {row.time is not None for row in report.ops if row.macs and row.delegated}
    return [make.__name__, *(["layers untied", "layers tied"][each] for each in layers)], faults
