"""Time a model on this machine. LiteRT can crash, so `litert.py` runs it in a child process."""

import json
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tflops.base import bounds
from tflops.base.errors import TflopsError, install_advice
from tflops.base.graph import Model, Shape, Signature, is_known
from tflops.base.text import plural
from tflops.profiles import with_timing
from tflops.profiles.benchmark import Benchmark, LogRow
from tflops.profiles.matching import timing_of
from tflops.results.notes import note
from tflops.results.report import Report
from tflops.sources.members import Member

_RUNTIME = "ai-edge-litert"
# The versions that can be used, since its C interface is not stable.
_OLDEST = (2, 1, 6)
_TOO_NEW = (2, 5)


def measured(
    report: Report, member: Member, model: Model, signature: Signature, threads: int
) -> Report:
    """Run the model with LiteRT, and return the report with its times and its measured RAM."""
    version = _runtime_version()
    if member.weights_size is not None:
        raise TflopsError("--measure cannot run a model whose weights are in another section")
    for each in report.inputs:
        if each.shape is None or not is_known(each.shape):
            raise TflopsError(f"--measure needs a size for input {each.name!r}; add --input-shape")
    job = {
        "signature": signature.name,
        "inputs": [(each.name, each.shape) for each in report.inputs],
        "outputs": _output_shapes(report, model, signature),
        "threads": threads,
    }
    result = _run_child("litert.py", member, job)
    if platform.libc_ver()[0] == "glibc":
        with suppress(TflopsError):  # the times stand without it
            heap = _run_child("heap.py", member, job)
            report = replace(report, litert=replace(report.litert, measured_bytes=heap))
    tables = {int(i): [LogRow(**each) for each in rows] for i, rows in result["tables"].items()}
    if signature.subgraph not in tables:
        raise TflopsError("LiteRT ran no operator, so there is nothing to measure")
    remark = note(
        "measured",
        runs=plural(result["runs"], "run"),
        processor=_processor(),
        runtime=f"{_RUNTIME} {version}",
        threads=plural(threads, "thread"),
    )
    timing = timing_of(Benchmark(tables, keeps_order=True), model, signature.subgraph)
    return with_timing(report, timing, remark)


def _output_shapes(report: Report, model: Model, signature: Signature) -> dict[str, Shape]:
    """Return the shape that tflops inferred for each output, by name.

    LiteRT learns a computed size only as it runs, and would overrun an output buffer that is
    smaller.
    """
    graph = model.subgraphs[signature.subgraph]
    shapes = {
        tensor: shape
        for row in report.ops
        if (row.subgraph, row.depth) == (signature.subgraph, 0)
        for tensor, shape in zip(graph.ops[row.index].outputs, row.outputs, strict=False)
        if shape is not None and is_known(shape)
    }
    names = signature.output_names or [(i, graph.tensors[i].name) for i in graph.outputs]
    return {name: shapes[tensor] for tensor, name in names if tensor in shapes}


def _runtime_version() -> str:
    try:
        version = metadata.version(_RUNTIME)
    except metadata.PackageNotFoundError:
        raise TflopsError(f"--measure needs {_RUNTIME}; {install_advice('measure')}") from None
    if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < _TOO_NEW:
        raise TflopsError(
            f"--measure knows {_RUNTIME} 2.1.6 to 2.4, and not {version}; "
            f"{install_advice('measure')}"
        )
    return version


def _run_child(script: str, member: Member, job: dict[str, Any]) -> Any:
    """Run a script of this folder on a copy of the model, and return its JSON result."""
    with TemporaryDirectory(prefix="tflops-") as folder:
        model, result = Path(folder, "model.tflite"), Path(folder, "result.json")
        with model.open("wb") as file:
            file.writelines(member.data.chunks())
        # With -P, nothing is imported from the script's folder or the working one.
        command = [sys.executable, "-P", os.fspath(Path(__file__).with_name(script))]
        try:
            done = subprocess.run(
                [*command, model, result],
                input=json.dumps(job).encode(),
                capture_output=True,
                timeout=bounds.MEASURING_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise bounds.exceeded("the seconds of --measure", bounds.MEASURING_SECONDS) from None
        if done.returncode == 0:
            return json.loads(result.read_bytes())
    lines = done.stderr.decode(errors="replace").splitlines()
    errors = [line.removeprefix("ERROR:").strip() for line in lines if line.startswith("ERROR")]
    cause = next((each for each in errors if not each.startswith("[")), "".join(lines[-1:]))
    if done.returncode < 0:
        cause = f"it crashed with signal {-done.returncode}"
    raise TflopsError(f"LiteRT cannot run it at this size on this machine: {cause[:300]}")


def _processor() -> str:
    """Return the name of this machine's processor, or of its board on a Raspberry Pi.

    On Linux, `platform` knows only the architecture, so /proc/cpuinfo is read first.
    """
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"^(?:model name|Model)\s*: (.+)", info.read_text(), re.M)
    return named[1] if named else platform.processor() or platform.machine()
