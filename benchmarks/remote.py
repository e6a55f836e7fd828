"""The bytes and rounds that hosted models take: python benchmarks/remote.py [MODEL ...]

It serves them on loopback, with a generated model of 3 GB whose weights lie outside its graph.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import tflops

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.builder import huge
from support.server import counting_rounds, serving


def measure(path):
    with serving(path.parent) as server, counting_rounds() as rounds:
        report = tflops.analyze(f"{server.url}/{path.name}")
    local, size, sent = tflops.analyze(path), path.stat().st_size, sum(server.sent)
    assert replace(report, model=local.model, other_models=local.other_models) == local
    figures = f"{size:,} | {sent:,} | {sent / size:.2%} | {len(server.requests)} | {len(rounds)}"
    print(f"| {path.name} | {figures} |")


if __name__ == "__main__":
    print("| Model | Size | Bytes fetched | Share | Requests | Rounds |")
    with tempfile.TemporaryDirectory() as folder:
        huge(generated := Path(folder) / "generated.tflite")
        for model in (generated, *map(Path, sys.argv[1:])):
            measure(model)
