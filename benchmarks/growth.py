"""Each feature at its usual size and at ten times that, and the memory that containers take.

    python benchmarks/growth.py

This needs the `test` extra, and 1.3 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support.builder import chain, many_signatures, mlp  # noqa: E402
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


def features(scale):
    prefills = tuple(range(2, 3 * scale + 1))
    decoder = Transformer(context=64, prefills=prefills, layers=100, hidden=32)
    language = written("language.tflite", decoder.build())
    layers = written("layers.tflite", chain(2000 * scale, "CONV_2D"))
    sizes = ["--input-shape", "1xNxNx3", "--sizes", f"32..{31 + 100 * scale}"]
    return {
        "`--context`, on 3 signatures of 100 layers": [language, "--context", 128],
        "A baseline, on the same": ["check", language, "--baseline", language, "--max-increase", 0],
        "100 signatures with five variables each": [
            written("steps.tflite", many_signatures(100 * scale))
        ],
        "`sweep`, over 100 sizes": ["sweep", ROOT / "fixtures/any_size.tflite", *sizes],
        "`--target`, on 2,000 layers": [layers, "--target", "cortex-m4"],
        "`--rescale`, on the same": [layers, "--input-shape", "1x9x9x4", "--rescale"],
        "The report page, on the same": [layers, "--wide", "--format", "html"],
        "`scan --by`, on the same": ["scan", layers, "--by", "kind"],
    }


def many_files(count=4000):
    """The same check, with the files named in three ways."""
    os.mkdir("zoo")
    files = [written(f"zoo/{i}.tflite", mlp(4, 1 + i % 50)) for i in range(count)]
    budgets = (
        f'[[budget]]\npath = "{file}"\nmax-macs = {999 + i}\n' for i, file in enumerate(files)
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


def containers(model):
    spellings = np.array([f"0x{byte:02x}, " for byte in range(256)], "S6")
    items = spellings[np.frombuffer(model, np.uint8)].tobytes()
    yield "A C array", written("model.cc", b"const unsigned char model[] = {" + items + b"};\n")
    with zipfile.ZipFile("app.apk", "w") as apk:
        for i in range(10):
            apk.writestr(f"lib{i}.so", b"\x7fELF" + bytes(10**8))
        apk.writestr("assets/model.tflite", model)
    yield "An APK", "app.apk"


def main():
    usual, tenfold = (
        {name: usage(*arguments) for name, arguments in features(scale).items()}
        for scale in (1, 10)
    )
    print("| Feature and its usual size | Time | Memory |")
    for name in usual:
        time, memory = (
            large / small for large, small in zip(tenfold[name], usual[name], strict=True)
        )
        print(f"| {name} | {time:.1f} | {memory:.1f} |")
    many_files()
    model = mlp(2900, 2900)
    for name, path in containers(model):
        sizes = f"{os.path.getsize(path) / 1e6:,.0f} MB with a model of {len(model) / 1e6:.0f} MB"
        seconds, megabytes = usage(path)
        print(f"{name} of {sizes} takes {megabytes:.0f} MB and {seconds:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
