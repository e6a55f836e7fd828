"""Each feature at its usual size and at ten times that, and the memory that containers take.

    python benchmarks/growth.py

This needs the `test` extra, git, and 1.3 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import tflops

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support.builder import chain, many_signatures, mlp  # noqa: E402
from support.git import commit_all  # noqa: E402
from support.logs import benchmark_log, micro_log, rows_of, table  # noqa: E402
from support.models import loop, sized_by_the_counter  # noqa: E402
from support.packing import uf2  # noqa: E402
from support.server import serving  # noqa: E402
from support.transformer import Transformer  # noqa: E402

TFLOPS = str(Path(sys.executable).with_name("tflops"))
# A child's peak starts at its parent's size, so a small process stands in between.
USAGE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


def usage(*arguments):
    """The processor seconds and the resident megabytes of one command."""
    command = [sys.executable, "-c", USAGE, TFLOPS, *map(str, arguments)]
    return [float(each) for each in subprocess.check_output(command).split()]


def written(name, model):
    Path(name).write_bytes(model)
    return name


def small_models(folder, count):
    os.mkdir(folder)
    return [written(f"{folder}/{i}.tflite", mlp(4 + i // 50, 1 + i % 50)) for i in range(count)]


def features(scale, url):
    prefills = tuple(range(2, 3 * scale + 1))
    decoder = Transformer(context=64, prefills=prefills, layers=100, hidden=32)
    language = written("language.tflite", decoder.build())
    layers = written("layers.tflite", chain(2000 * scale, "CONV_2D"))
    sizes = ["--input-shape", "1xNxNx3", "--sizes", f"32..{31 + 100 * scale}"]
    report = tflops.analyze(layers)
    text_log = benchmark_log(table(rows_of(report, [10] * len(report.ops))))
    ticks_log = micro_log([(row.type, 10) for row in report.ops])
    weights = mlp(*[1000] * (scale + 1))
    small_models(zoo := f"zoo{scale}", 200 * scale)
    commit_all(zoo)
    small_models(hosted := f"hosted{scale}", 50 * scale)
    return {
        "`--context`, on 3 signatures of 100 layers": [language, "--context", 128],
        "A baseline, on the same": ["check", language, "--baseline", language, "--max-increase", 0],
        "100 signatures with five variables each": [
            written("steps.tflite", many_signatures(100 * scale))
        ],
        "`sweep`, over 100 sizes": ["sweep", ROOT / "fixtures/any_size.tflite", *sizes],
        "`--target`, on 2,000 layers": [layers, "--target", "esp32-s3"],
        "`--rescale`, on the same": [layers, "--input-shape", "1x9x9x4", "--rescale"],
        "The report page, on the same": [layers, "--wide", "--format", "html"],
        "`scan --by`, on the same": ["scan", layers, "--by", "kind"],
        "`--sort` and `--rate`, on the same": [layers, "--sort", "moved", "--rate", 30],
        "`--profile`, on the same": [layers, "--profile", written("run.log", text_log.encode())],
        "TFLite Micro's log of the same": [
            *(layers, "--profile", written("micro.log", ticks_log.encode()))
        ],
        "`--measure`, on the same": [layers, "--measure"],
        "`--zeros`, on 4 MB of weights": [written("dense.tflite", weights), "--zeros"],
        "A firmware image of 10 MB": [written("image.bin", bytes(10**7 * scale) + mlp(4, 4))],
        "A UF2 image of 4 MB": [written("image.uf2", uf2(bytes(2**21 * scale) + mlp(4, 4)))],
        "`scan --columns`, on 200 models": ["scan", zoo, "--jobs", 1, "--columns", "flops"],
        "`--baseline git:HEAD`, on the same": [
            *("check", zoo, "--baseline", "git:HEAD", "--max-increase", 0, "--tracked")
        ],
        "`diff git:HEAD`, on the same": ["diff", "git:HEAD", zoo],
        "A web folder of 50 models": ["scan", f"{url}/{hosted}/", "--jobs", 1],
    }


def many_files(count=4000):
    """The same check, with the files named in three ways."""
    files = small_models("zoo", count)
    budgets = (
        f'[[budget]]\npath = "{file}"\nmax-macs = {9999 + i}\n' for i, file in enumerate(files)
    )
    Path("each.toml").write_text("".join(budgets))
    usage("scan", "zoo", "-o", "zoo.csv")
    for flags in (["--max-macs", "1M"], ["--baseline", "zoo.csv", "--max-increase", 0]):
        ways = {"folder": ["zoo"], "files": files, "budgets": ["--config", "each.toml"]}
        seconds = {
            way: min(usage("check", *named, *flags)[0] for _ in range(3))
            for way, named in ways.items()
        }
        files_ratio, budgets_ratio = (
            seconds[way] / seconds["folder"] for way in ("files", "budgets")
        )
        print(f"With {flags[0]}: each file {files_ratio:.2f}, a budget each {budgets_ratio:.2f}")


def first_budget(count=2000):
    """The file that `init FOLDER` writes, against one budget for the same folder."""
    os.mkdir("project")
    with chdir("project"):
        small_models("models", count)
        usage("init", "models")
        limits = 'max-flops = "1G"\nmax-size = "1GB"\nmax-memory = "1GB"\n'
        Path("one.toml").write_text(f'path = "models"\n{limits}')
        written_by_init, one_budget = (
            min(usage("check", "--config", config)[0] for _ in range(3))
            for config in ("tflops.toml", "one.toml")
        )
    ratio = written_by_init / one_budget
    print(
        f"On {count:,} models, the file from `init` takes {ratio:.2f} times as long as one budget."
    )


def upkeep(counts=(100, 1000)):
    """`update` after every model has got a new version, and then to approve them all."""
    seconds = []
    for count in counts:
        os.mkdir(folder := f"upkeep{count}")
        with chdir(folder):
            files = small_models("models", count)
            usage("init", "models")
            for file in files:
                os.rename(file, str(file).replace(".tflite", "_v2.tflite"))
            seconds.append((usage("update")[0], usage("update", "models")[0]))
    tidying, approving = (large / small for small, large in zip(*seconds, strict=True))
    print(f"Ten times the models take {tidying:.1f} times as long to follow with `update`,")
    print(f"and {approving:.1f} times as long to approve.")


def containers(model):
    spellings = np.array([f"0x{byte:02x}, " for byte in range(256)], "S6")
    items = spellings[np.frombuffer(model, np.uint8)].tobytes()
    yield "A C array", written("model.cc", b"const unsigned char model[] = {" + items + b"};\n")
    with zipfile.ZipFile("app.apk", "w") as apk:
        for i in range(10):
            apk.writestr(f"lib{i}.so", b"\x7fELF" + bytes(10**8))
        apk.writestr("assets/model.tflite", model)
    yield "An APK", "app.apk"


def long_loops():
    """Five operators in an iteration, so the first just fits the bound on visits."""
    for iterations in (30_000, 300_000):
        model = loop(0, "LESS", iterations, 1, sized_by_the_counter).build()
        seconds, _ = usage(written("loop.tflite", model))
        print(f"A loop of {iterations:,} iterations that all differ takes {seconds:.1f} s.")


def main():
    with serving() as server:
        usual, tenfold = (
            {name: usage(*arguments) for name, arguments in features(scale, server.url).items()}
            for scale in (1, 10)
        )
    print("| Feature and its usual size | Time | Memory |")
    for name in usual:
        time, memory = (
            large / small for large, small in zip(tenfold[name], usual[name], strict=True)
        )
        print(f"| {name} | {time:.1f} | {memory:.1f} |")
    many_files()
    first_budget()
    upkeep()
    long_loops()
    model = mlp(2900, 2900)
    for name, path in containers(model):
        sizes = f"{os.path.getsize(path) / 1e6:,.0f} MB with a model of {len(model) / 1e6:.0f} MB"
        seconds, megabytes = usage(path)
        print(f"{name} of {sizes} takes {megabytes:.0f} MB and {seconds:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
