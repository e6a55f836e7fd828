"""`tflops scan`."""

import gc
import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pandas
import pytest

import tflops
from support import FIXTURES, fixture
from support.builder import chain, mlp, with_mystery
from support.command import COMMAND, on_terminal, run, run_process

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, links or terminals")
MACS = list(range(1, 41))


@pytest.fixture
def zoo(write):
    for macs in MACS:
        write(f"zoo/{macs // 10}/m{macs:02}.tflite", mlp(1, macs))
    return "zoo"


@pytest.fixture
def mixed(write):
    write("mixed/a.bin", mlp(4, 8))
    write("mixed/b.tflite", "version https://git-lfs.github.com/spec/v1\n")
    write("mixed/c.tflite", with_mystery(9, 9))
    write("mixed/d.tflite", fixture("two_signatures").read_bytes())
    write("mixed/notes.txt", "not a model")
    return "mixed"


def test_one_row_for_each_model_and_signature(mixed):
    done = run("scan", mixed, "-f", "jsonl")
    rows = [
        (Path(row["model"]).name, row["signature"], row["macs"], row["complete"])
        for row in done.lines
    ]
    assert rows == [
        ("a.bin", None, 32, True),
        ("b.tflite", None, None, False),
        ("c.tflite", None, None, False),
        ("d.tflite", "encode", 2560, True),
        ("d.tflite", "step", 256, True),
    ]
    assert (
        done.returncode,
        "LFS" in done.lines[1]["error"],
        "Mystery" in done.lines[2]["reason"],
    ) == (2, True, True)
    assert (
        done.lines
        == [row.to_dict() for row in tflops.scan(mixed)]
        == run("scan", mixed, "-f", "json").json
    )


def test_rows_hold_the_totals_of_a_report():
    for row in tflops.scan(FIXTURES, convention="all"):
        totals = tflops.analyze(row.model, signature=row.signature, convention="all").to_dict()[
            "totals"
        ]
        assert totals.items() <= row.to_dict().items()


def test_hidden_parameters_are_not_zero(write):
    (row,) = tflops.scan(write("m", with_mystery(2, 2, name="ethos-u")), assume={"ethos-u": 5})
    assert (row.macs, row.params, row.weight_bytes) == (9, None, None)


def test_the_table_fits_sorts_and_tallies(mixed, write):
    write("mixed/" + "long-" * 30 + ".tflite", mlp(99, 99))
    lines = run("scan", mixed, "--sort", "flops", env={"COLUMNS": "80"}).stdout.splitlines()
    assert max(map(len, lines[:7])) <= 80
    assert "long-" in lines[1]
    assert lines[-2] == "5 models: 3 complete, 1 incomplete, 1 unreadable"
    assert run("scan", mixed, "--sort", "flop").refused("did you mean 'flops'")


def test_pandas_reads_the_streams(zoo):
    as_csv = pandas.read_csv(io.StringIO(run("scan", zoo, "-f", "csv").stdout))
    as_jsonl = pandas.read_json(io.StringIO(run("scan", zoo, "-f", "jsonl").stdout), lines=True)
    for table in (as_csv, as_jsonl):
        assert (list(table.macs), table.macs.dtype, table.complete.dtype) == (MACS, "int64", "bool")


def test_globs(zoo):
    assert [row.macs for row in tflops.scan("zoo/**/m?5.tflite", "zoo/4")] == [5, 15, 25, 35, 40]


def test_finding_no_model_is_an_error(write):
    write("empty/notes.txt", "text")
    done = run("scan", "empty", "-f", "csv")
    assert done.refused("no TensorFlow Lite model in empty")
    assert done.stdout == ""


@posix
def test_link_loops_and_unreadable_folders(zoo, monkeypatch):
    def scandir(path, real=os.scandir):
        if path == "zoo/4":
            raise PermissionError(13, "Permission denied")
        return real(path)

    os.symlink("..", "zoo/0/up")
    os.symlink("self", "zoo/self")
    os.mkfifo("zoo/pipe")
    monkeypatch.setattr(os, "scandir", scandir)
    rows = list(tflops.scan(zoo))
    assert [row.macs for row in rows] == [*MACS[:-1], None]
    assert "permission denied" in rows[-1].error


@pytest.mark.parametrize("jobs", [[], ["--jobs", 1], ["--jobs", 3]])
def test_the_order_does_not_depend_on_jobs(zoo, jobs):
    assert [row["macs"] for row in run("scan", zoo, "-f", "jsonl", *jobs).lines] == MACS


def test_a_handful_of_files_starts_no_pool(mixed):
    assert (
        "multiprocessing"
        not in run_process("scan", mixed, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    )


DYING_WORKERS = """
import multiprocessing, os, sys
import tflops
from tflops.measure.scanning import Scanner

def rows(job, candidate, real=Scanner.rows):
    if candidate.address.endswith(("m17.tflite", "m33.tflite")):
        os._exit(1)
    return real(job, candidate)

Scanner.rows = rows
if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    print([row.macs or row.error for row in tflops.scan("zoo", jobs=2)])
"""


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=posix)])
def test_a_dead_worker_costs_one_row(method, zoo, write):
    done = subprocess.run(
        [sys.executable, write("scan.py", DYING_WORKERS), method], capture_output=True, text=True
    )
    expected = [
        "its worker died (BrokenProcessPool)" if macs in (17, 33) else macs for macs in MACS
    ]
    assert done.stdout == f"{expected}\n", done.stderr


@posix
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_leaves_whole_rows(jobs, write):
    write("zoo/0", chain(500))
    for i in range(1, 3000):
        os.link("zoo/0", f"zoo/{i}")
    arguments = [*COMMAND, "scan", "zoo", "-f", "csv", "--jobs", jobs]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(arguments, start_new_session=True, **pipes, **restore) as process:
        header = process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        rows, errors = process.stdout.readlines(), process.stderr.read()
    assert (process.returncode, errors) == (130, "")
    assert 0 < len(rows) < 3000
    assert {(row.count(","), row[-1]) for row in rows} == {(header.count(","), "\n")}


@posix
def test_a_progress_bar_on_a_terminal_only(zoo):
    assert "/40 files" in on_terminal("scan", zoo, stream="stderr")
    assert run("scan", zoo).stderr == ""


def test_only_a_window_of_files_is_in_flight(write):
    class Counting(ThreadPoolExecutor):
        submitted = 0

        def submit(self, function, job, batch):
            self.submitted += len(batch)
            return super().submit(function, job, batch)

    model = mlp(2, 2)
    for i in range(3000):
        write(f"zoo/{i}", model)
    with Counting(1) as executor:
        assert len(list(islice(tflops.scan("zoo", executor=executor), 5))) == 5
    assert executor.submitted < 2200


@pytest.mark.dask
def test_a_dask_cluster(zoo):
    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        os.chdir(zoo)  # the workers stay where they started
        assert [row.macs for row in tflops.scan(".", executor=client.get_executor())] == MACS


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_garbage_collector_stays_as_the_caller_set_it(write, is_enabled):
    paths = [write("good.tflite", with_mystery(4, 8)), write("cut.tflite", mlp(4, 8)[:100])]
    while_counting = set()
    rule = tflops.CustomRule(lambda _: while_counting.add(gc.isenabled()) or 0)
    (gc.enable if is_enabled else gc.disable)()
    try:
        rows = tflops.scan(paths, rules={"Mystery": rule})
        assert [gc.isenabled() for _ in rows] == [is_enabled] * 2
        assert while_counting == {is_enabled}
    finally:
        gc.enable()
