"""Compare whole processes with the peers, by time and by instructions, and print the ratios.

    python benchmarks/speed.py CALC_FLOPS.py MOBILENET_V2.tflite ZOO [--tensorscope COMMAND]

ZOO is a folder of real, distinct models. This needs the `test` extra, and valgrind. A missed target
is marked in the table. The exit code is 0 whenever everything could be measured.
"""

import argparse
import compileall
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support import builder  # noqa: E402

TFLOPS = str(Path(sys.executable).with_name("tflops"))
EMPTY_TYPER = """
import numpy, tflite, typer
def main(model: str, top: int = 0): pass
typer.run(main)
"""
LOOPED_SCRIPT = """
import runpy, sys, time
from pathlib import Path
calc_flops = runpy.run_path(sys.argv[1])["calc_flops"]
start = time.perf_counter()
for path in sorted(Path(sys.argv[2]).rglob("*.tflite")):
    try:
        calc_flops(path)
    except Exception as error:
        print(path, error)
print(time.perf_counter() - start)
"""
LOOPED_TFLOPS = """
import sys, time
from tflops import scan
start = time.perf_counter()
list(scan(sys.argv[1]))
print(time.perf_counter() - start)
"""
# A child's peak starts at its parent's size, so a small process stands in between.
RESIDENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def instructions(command):
    """Unlike a time, this is the same in every run, given one thread and fixed hashes."""
    valgrind = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        "--cachegrind-out-file=/dev/null",
    ]
    steady = os.environ | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([*valgrind, *command], capture_output=True, check=True, env=steady)
    return int(re.search(rb"I +refs: +([\d,]+)", done.stderr)[1].replace(b",", b""))


def compare(work, ours, theirs, target, pairs):
    """The median of the ratios within pairs, which the machine's drift affects least."""
    return judged(work, [(seconds(ours), seconds(theirs)) for _ in range(pairs)], target)


def judged(work, times, target):
    ratio = statistics.median(a / b for a, b in times)
    a, b = map(statistics.median, zip(*times, strict=True))
    return report(
        work, f"{ratio:.2f} ({a:.3f} s / {b:.3f} s)", target or "", ratio <= (target or ratio)
    )


def report(work, figure, target, met):
    print(f"| {work} | {figure} | {target or ''} | {'' if met else 'MISSED'} |", flush=True)
    return met


def start_up(script, model, tensorscope):
    yield compare("MobileNetV2, against the script", [TFLOPS, model], [*script, model], 1.3, 15)
    if tensorscope:
        yield compare(
            "MobileNetV2, against tensorscope",
            [TFLOPS, model],
            [tensorscope, "analyze", model],
            1.0,
            15,
        )
    flags = [model, "--top", "10"]
    yield compare("with options, against the script", [TFLOPS, *flags], [*script, model], None, 15)
    empty = [sys.executable, "-c", EMPTY_TYPER, *flags]
    yield compare("with options, against an empty typer command", [TFLOPS, *flags], empty, 1.2, 15)


def large_file(folder):
    builder.huge(path := folder / "huge.tflite")
    command = [sys.executable, "-c", RESIDENT, TFLOPS, path, "--format", "json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    document, kibibytes = printed.rsplit(maxsplit=1)
    megabytes = int(kibibytes) * 1024 / 1e6
    right = json.loads(document)["totals"]["macs"] == 3 * 16384**2
    yield report("a 3 GB model, resident MB", f"{megabytes:.0f}", 100, right and megabytes < 100)


def large_graphs(script, folder):
    def written(model):
        path = folder / f"{len(os.listdir(folder))}.tflite"
        path.write_bytes(model)
        return path

    for op in ("CONV_2D", "ADD"):
        long, short = (written(builder.chain(length, op)) for length in (100_000, 10_000))
        yield compare(f"100,000 {op}, against the script", [TFLOPS, long], [*script, long], 1.0, 3)
        yield compare(f"100,000 {op}, against 10,000", [TFLOPS, long], [TFLOPS, short], 12, 3)
    wide, narrow = (written(builder.fan(width)) for width in (50_000, 5_000))
    yield compare(
        "50,000 parallel branches, against 5,000", [TFLOPS, wide], [TFLOPS, narrow], 12, 3
    )


def after_imports(script, zoo, work):
    """Each pair starts new processes, so that no cache is warm."""

    def own_time(*arguments):
        done = subprocess.run([sys.executable, "-c", *arguments], capture_output=True, check=True)
        return float(done.stdout.split()[-1])

    times = [(own_time(LOOPED_TFLOPS, zoo), own_time(LOOPED_SCRIPT, script, zoo)) for _ in range(7)]
    return judged(work, times, 0.8)


def scans(script, zoo):
    models = len(set(map(Path.read_bytes, zoo.rglob("*.tflite"))))
    looped = [sys.executable, "-c", LOOPED_SCRIPT, script[1], zoo]
    yield after_imports(script[1], zoo, f"{models} models with tflops.scan, after imports")
    scan = [TFLOPS, "scan", zoo, "--jobs"]
    yield compare("--jobs 2, against the looped script", [*scan, "2"], looped, 1.0, 7)
    theirs = instructions(looped)
    for work, flags, target in (
        ("the table", [], 1.15),
        ("flops", ["--columns", "flops"], 0.8),
        ("every figure", ["--format", "csv"], 1.5),
    ):
        ours = instructions(command := [*scan, "1", *flags])
        figure = f"{ours / theirs:.2f} ({ours / 1e6:,.0f} M / {theirs / 1e6:,.0f} M)"
        met = target is None or ours <= target * theirs
        yield report(f"--jobs 1, {work}, in instructions", figure, target, met)
        yield compare(f"--jobs 1, {work}, timed", command, looped, None, 7)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("script", "mobilenet", "zoo"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tensorscope")
    given = parser.parse_args()
    script = [sys.executable, given.script]
    compileall.compile_dir(ROOT / "tflops", quiet=1)  # as an installer does
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [
            *start_up(script, given.mobilenet, given.tensorscope),
            *large_file(Path(folder)),
            *large_graphs(script, Path(folder)),
            *scans(script, given.zoo),
        ]
    print(f"{sum(met)} of {len(met)} figures are within their targets.")


if __name__ == "__main__":
    main()
