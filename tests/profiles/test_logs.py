"""Times from profile logs, each only where the log proves whose it is."""

import csv
import re

import pytest

import tflops
from support import codes, fixture
from support.builder import graph, many_signatures, mlp
from support.command import run
from support.logs import benchmark_log, micro_log, rows_of, table, times_in, trial

MODEL = mlp(100, 1000, 10, 2)
TIMES = [40, 25, 935]
ROWS = rows_of(tflops.analyze(MODEL), TIMES)
LOG = benchmark_log(table(ROWS))
DENSE = "Fully Connected (NC, F32) GEMM"


def each_line(pattern, log=LOG):
    return "".join(pattern.format(i=i, line=line) for i, line in enumerate(log.splitlines(True)))


PASTED = {
    "text": LOG,
    "csv": benchmark_log(table(ROWS, csv=True)),
    "old": table([(kind, name.rpartition(":")[0], time) for kind, name, time in ROWS], starts=True),
    "logcat": each_line("12-25 19:55:01.{i:03} 217 217 I tflite  : {line}"),
    "spaces": re.sub("[\t ]+", " ", LOG),
    "chatter": each_line("{line}W/Thermal: 41.5 C, 12% load\n"),
    "excerpt": table(ROWS).split("\n\n")[0],
    "wrapped": LOG.replace("[layer1]:1", "[lay\ner1]:1"),
    "inner": LOG + "Delegate internal: \n" + table([("Conv", "Delegate/Conv:0", 5)]),
    "microseconds": micro_log([("FULLY_CONNECTED", t) for t in TIMES]).replace("ticks", "us"),
}


@pytest.mark.parametrize("form", PASTED)
def test_a_log_as_it_is_pasted(form):
    assert times_in(MODEL, PASTED[form]) == pytest.approx(TIMES, abs=0.01)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_as_windows_saves_it(encoding):
    report = tflops.analyze(MODEL, profile=LOG.replace("\n", "\r\n").encode(encoding))
    assert report.profile == tflops.Profile("us", 1000.0, ())


@pytest.mark.parametrize("csv", [False, True])
def test_tflite_micro_over_several_inferences(csv):
    events = [("Setup", 7), *(("FULLY_CONNECTED", t * n) for n in (1, 3) for t in TIMES)]
    log = each_line("\x1b[0;32m19:55:01.114 -> {line}", micro_log(events, csv=csv))
    assert times_in(MODEL, log) == [2 * time for time in TIMES]


def test_what_runs_once_is_no_part_of_an_inference():
    model = many_signatures(1, 1)
    types = [row.type for row in tflops.analyze(model).ops]
    first = [("CALL_ONCE", 90), ("VAR_HANDLE", 40), ("ASSIGN_VARIABLE", 40)]
    rest = [(each, 5) for each in types[1:]]
    log = micro_log([*first, *rest, ("CALL_ONCE", 0), *rest])
    assert times_in(model, log) == [None, 5, 5, 5, 5]


def test_a_loop_has_only_its_own_time():
    report = tflops.analyze(fixture("until_converged"))
    by_graph = {}
    for row in report.ops:
        time = 5000 if row.type == "WHILE" else 30
        by_graph.setdefault(row.subgraph, []).append((row.type, f"[{row.name}]:{row.index}", time))
    tables = [
        table(rows, title=f"Subgraph (index: {i})" if i else "Primary graph")
        for i, rows in by_graph.items()
    ]
    found = tflops.analyze(fixture("until_converged"), profile=benchmark_log(*tables).encode())
    (loop,) = [row for row in found.ops if row.type == "WHILE"]
    assert loop.time == pytest.approx(5000 - 30 * sum(row.depth for row in found.ops), abs=0.1)
    alone = tflops.analyze(fixture("until_converged"), profile=tables[0].encode())
    assert "with its subgraphs" in alone.profile.unassigned[0].name


def step(number, time, calls=1, name=DENSE):
    return name, f"Delegate/{name}:{number}", time, calls


def test_xnnpack_s_layers_go_by_order_and_the_rest_is_named():
    rows = [step(0, 40), step(1, 10, name="Convert (NC)"), step(2, 15), ROWS[2]]
    report = tflops.analyze(MODEL, profile=benchmark_log(table(rows)).encode())
    assert [(row.time, row.delegated) for row in report.ops] == [
        (40, True),
        (15, True),
        (935, False),
    ]
    assert report.profile.unassigned == (tflops.Unassigned("Convert (NC)", 10),)
    assert codes(report) == ["off-delegate", "slow-operator"]
    assert "FULLY_CONNECTED #2 (93.5%)" in report.notes[0].message


@pytest.mark.parametrize(
    "rows",
    [
        [step(0, 60, calls=2), step(1, 940)],
        [step(0, 30), step(1, 30, name="Convolution (NHWC, F32) IGEMM"), step(2, 940)],
        [("TfLiteNnapiDelegate", "[layer2]:3", 1000)],
    ],
    ids=["merged", "another kind", "one partition"],
)
def test_rows_that_prove_nothing_keep_their_own_names(rows):
    report = tflops.analyze(MODEL, profile=benchmark_log(table(rows)).encode())
    assert [row.time for row in report.ops] == [None] * 3
    assert sum(each.time for each in report.profile.unassigned) == report.profile.total == 1000


def test_a_layer_that_can_overtake_another_gets_no_time():
    g = graph()
    x = g.input((1, 4))
    g.dense(g.like("SIN", g.dense(x, 4)), 4), g.dense(x, 4)
    log = benchmark_log(table([step(0, 1), step(1, 2), ("SIN", "[t3]:1", 3), step(2, 4)]))
    assert times_in(g.build(), log) == [None, 3, None, None]


DENSE_EVENTS = [("FULLY_CONNECTED", 5)] * 3
REFUSED = {
    "another type": (LOG.replace("FULLY_CONNECTED", "CONV_2D"), "another model"),
    "another name": (LOG.replace("layer1", "other"), "another model"),
    "fewer operators": (benchmark_log(table(ROWS[:2])), "another model"),
    "fewer layers": (benchmark_log(table([step(0, 5)])), "another model"),
    "another size": ("The input model file size (MB): 0.05\n" + LOG, "50,000 bytes"),
    "cut": (LOG[: LOG.index("[layer1]")], "cut short"),
    "lost row": (re.sub(r".*\[layer1\]:1\n", "", LOG), "cut short"),
    "twice": (LOG + LOG, "several"),
    "summary": (table([("CONV_2D", "[Builtin]:0", 5)]), "benchmark_model"),
    "totals": ('"Unique Tag","Total ticks"\nFULLY_CONNECTED, 25\n', "LogCsv"),
    "binary": ("\1\2\3\x1a\x08\x01" * 9, "benchmark_model"),
    "nothing": ("hello\n", "--enable_op_profiling"),
    "micro cut": (micro_log(DENSE_EVENTS[:2]), "cut short"),
    "micro other": (micro_log([*DENSE_EVENTS, ("SOFTMAX", 1)]), "another model"),
    "no timer": (micro_log([("FULLY_CONNECTED", 0)] * 3), "timer"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_log_that_cannot_be_used(case, write):
    log, words = REFUSED[case]
    assert run(write("m", MODEL), "--profile", write("run.log", log)).refused("run.log", words)


@pytest.mark.parametrize(
    "log",
    [
        "Ticks,Tag,Event\n70,FULLY_CONNECTED,0\n30,FULLY_CONNECTED,1\n",
        "Event,Tag,Ticks,Run\n0,FULLY_CONNECTED,70,1\n1,FULLY_CONNECTED,30,1\n",
    ],
)
def test_other_columns_are_not_taken_for_times(log):
    with pytest.raises(tflops.TflopsError, match="its columns must be"):
        times_in(mlp(4, 8, 2), log)


def test_a_log_past_the_limit(write):
    with open(write("run.log", ""), "wb") as file:
        file.truncate(2**25 + 1)
    assert run(write("m", MODEL), "--profile", "run.log").refused("limit")


def test_every_view_has_the_times(write):
    command = write("m", MODEL), "--profile", write("run.log", LOG)
    shown = run(*command, "--sort", "time", "--top", 2).stdout.splitlines()
    assert shown[3].split()[:3] == ["2", "FULLY_CONNECTED", "layer2"]
    assert shown[4].split()[-3:] == ["40.0", "4.0%", "5.00"]  # 200,000 FLOPs in 40 us
    assert run(*command, "--by", "type", "-f", "json").json["groups"][0]["time"] == 1000
    records = csv.DictReader(run(*command, "-f", "csv").stdout.splitlines())
    assert [float(each["time"]) for each in records] == TIMES
    overlay = run(*command, "-f", "model-explorer").json["main"]
    assert (overlay["name"], overlay["results"]["2"]) == ("Time (us)", {"value": 935})
    run(*command, "-o", "saved.json")
    assert tflops.load_report("saved.json") == tflops.analyze("m", profile="run.log")
    assert run(*command, "-o", "run.log").refused("overwrite")
    assert run("m", "--sort", "time").refused("--profile")
    assert "GFLOP/s" not in run("m", "--profile", write("u", micro_log(DENSE_EVENTS))).stdout


def test_generated_runs():
    outcomes = [trial(seed) for seed in range(250, 400)]
    assert [faults for _, faults in outcomes if faults] == []
    labels = [label for found, _ in outcomes for label in found]
    assert labels.count("layers tied") > 30 and labels.count("layers untied") > 3


def test_a_log_that_lost_events_is_refused():
    with pytest.raises(tflops.TflopsError, match="buffer_increase=true"):
        tflops.analyze(MODEL, profile=f"Warning: Dropping ProfileBuffer event.\n{LOG}".encode())
    twice = re.sub(r"1(\s+\[layer1\])", r"2\1", LOG)
    with pytest.raises(tflops.TflopsError, match=r"2 calls of FULLY_CONNECTED #1.*buffer_increase"):
        tflops.analyze(MODEL, profile=twice.encode())


@pytest.mark.parametrize(
    ("logged", "keywords", "is_taken"),
    [
        ("", {"batch": 100}, False),
        ("", {"batch": 100, "rescale": True}, False),
        ("", {"batch": 1, "rescale": True}, True),
        ("100,100", {"batch": 100}, True),
        ("100,100", {}, False),
    ],
)
def test_a_log_is_taken_only_at_its_own_size(logged, keywords, is_taken):
    log = (f"INFO: Input shapes: [{logged}]\n" + LOG).encode()
    if is_taken:
        assert tflops.analyze(MODEL, profile=log, **keywords).profile.total == 1000
    else:
        with pytest.raises(tflops.TflopsError, match="the count is at"):
            tflops.analyze(MODEL, profile=log, **keywords)


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        (["fully_connected 0 -> relu 1", "fully_connected 2", "fully_connected 3"], None),
        (["fully_connected 0", "fully_connected 1"], "2 layers, and not 3"),
        (["fully_connected 0", "pooling_2d 1"], "ran a pooling_2d"),
    ],
)
def test_a_gpu_log_must_suit_the_model(kernels, cause, write):
    rows = [(name, f"Delegate/{name}:{i}", 10) for i, name in enumerate(kernels)]
    done = run(write("m", MODEL), "--profile", write("log", benchmark_log(table(rows))))
    assert done.refused(cause) if cause else done.returncode == 0


def test_only_the_whole_inferences_of_a_streaming_model_count():
    g = graph()
    x = g.input((1, 1, 1, 4))
    for _ in range(2):
        x = g.op("CIRCULAR_BUFFER", [g.dense(x, 4)], (1, 1, 1, 4))
    g.dense(x, 2)
    dense, buffer = "FULLY_CONNECTED", "CIRCULAR_BUFFER"
    early, whole = [(dense, 999), (buffer, 999)], [(dense, 1), (buffer, 2), (dense, 3), (buffer, 4)]
    log = micro_log([*early * 3, *whole, (dense, 5)])
    assert times_in(g.build(), log) == [1, 2, 3, 4, 5]
    with pytest.raises(tflops.TflopsError, match="ends each of its inferences early"):
        times_in(g.build(), micro_log(early))
