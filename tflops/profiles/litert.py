"""Time a model's operators, in a child process of `--measure`.

It runs as `python litert.py MODEL RESULT`, with its job as JSON on standard input. LiteRT's Python
interface cannot return times, so this calls its C library. The structures and constants here mirror
that library's headers.
"""

import ctypes
import json
import mmap
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_int32, c_size_t, c_uint64, c_void_p
from functools import cache
from importlib.resources import files
from math import prod
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

_WARM_UP_SECONDS = 0.2
_TIMING_SECONDS = 1.0
_MIN_RUNS = 3
_MAX_RUNS = 200
_CPU = _HOST_MEMORY = _TO_WRITE = 1
_OPERATOR = 2  # this and the next are types of profiler event
_DELEGATE_STEP = 8
_FLOAT32 = 1
_BYTE_TYPES = (3, 9)  # uint8 and int8
_MAX_RANK = 8
_EVENT_CAPACITY = 512 * 1024


class _Event(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("type", c_int),
        ("start", c_uint64),
        ("microseconds", c_uint64),
        ("memory", c_size_t * 6),
        ("node", c_uint64),
        ("subgraph", c_uint64),
        ("source", c_int),
    )


class _Layout(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_uint, 7),
        ("sizes", c_int32 * _MAX_RANK),
        ("strides", c_int32 * _MAX_RANK),
    )


class _TensorType(ctypes.Structure):
    _fields_ = (("element", c_int), ("layout", _Layout))


@cache
def _library() -> ctypes.CDLL:
    (path,) = Path(str(files("ai_edge_litert"))).glob("libLiteRt.*")
    return ctypes.CDLL(str(path))


def _call(name: str, *arguments: Any) -> None:
    """Call the C function `LiteRt<name>`, and exit if it fails."""
    if status := getattr(_library(), f"LiteRt{name}")(*arguments):
        sys.exit(f"{name} failed with status {status}")


def _get(name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
    """Call a function whose last argument is its result, and return that."""
    _call(name, *arguments, byref(result := kind()))
    return result


def _get_list(count: str, item: str, owner: c_void_p, kind: Any = c_void_p) -> list[Any]:
    """Return a list, given the C functions that get its length and one of its items."""
    indices = range(_get(count, owner, kind=c_size_t).value)
    return [_get(item, owner, c_size_t(i), kind=kind) for i in indices]


class _Session:
    """A model that is compiled for the CPU with profiling on, and the buffers to run it with."""

    def __init__(self, path: str, signature: str | None, threads: int) -> None:
        with open(path, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._kept_alive: list[Any] = [data := (ctypes.c_char * len(mapped)).from_buffer(mapped)]
        self._environment = _get("CreateEnvironment", 0, None)
        model = _get("CreateModelFromBuffer", self._environment, data, c_size_t(len(data)))
        self._compiled = _get(
            "CreateCompiledModel", self._environment, model, self._options(threads)
        )
        signatures = _get_list("GetNumModelSignatures", "GetModelSignature", model)
        keys = [_get("GetSignatureKey", each, kind=c_char_p).value for each in signatures]
        index = keys.index(signature.encode()) if signature else 0
        self._signature = signatures[index]
        self._index = c_size_t(index)
        self._buffers: list[Any] = []
        self._profiler = _get("CompiledModelGetProfiler", self._compiled)

    def _options(self, threads: int) -> c_void_p:
        options: c_void_p = _get("CreateOptions")
        _call("SetOptionsHardwareAccelerators", options, _CPU)
        # With clustering off, XNNPACK runs the layers in the file's order.
        runtime = b"enable_profiling = true\ndisable_delegate_clustering = true\n"
        cpu = b"num_threads = %d\n" % threads  # versions differ in the name that they look for
        no_destructor = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)
        self._kept_alive += [runtime, cpu, no_destructor]
        for name, text in {
            b"runtime_options_string": runtime,
            b"xnnpack": cpu,
            b"cpu_options": cpu,
        }.items():
            _call(
                "AddOpaqueOptions", options, _get("CreateOpaqueOptions", name, text, no_destructor)
            )
        return options

    def allocate(self, shapes: list[tuple[str, list[int]]], inferred: dict[str, list[int]]) -> None:
        """Resize the inputs to `shapes`, and make a buffer for each input and output.

        `inferred` has tflops's shape for each output, which is used if it is larger than LiteRT's.
        """
        inputs = self._types("Input")
        outputs = self._types("Output")
        by_name = dict(shapes)
        for i, (name, each) in enumerate(zip(self._names("Input"), inputs, strict=True)):
            shape = by_name.get(name, shapes[i][1])
            if shape != each.layout.sizes[: each.layout.rank]:
                each.layout = _Layout(len(shape), tuple(shape))
                which = self._compiled, self._index, c_size_t(i)
                sizes = each.layout.sizes, c_size_t(len(shape))
                _call("CompiledModelResizeInputTensorNonStrict", *which, *sizes)
        # The file's output shapes may be wrong, as they are after a detector's post-processing.
        layouts = (_Layout * len(outputs))()
        count = c_size_t(len(outputs))
        _call("GetCompiledModelOutputTensorLayouts", self._compiled, self._index, count, layouts, 1)
        for name, each, layout in zip(self._names("Output"), outputs, layouts, strict=True):
            shape = inferred.get(name, [])
            is_larger = shape and prod(shape) > abs(prod(layout.sizes[: layout.rank]))
            each.layout = _Layout(len(shape), tuple(shape)) if is_larger else layout
        for side in (inputs, outputs):
            buffers = (c_void_p * len(side))(*map(self._buffer, side))
            self._buffers += [c_size_t(len(side)), buffers]

    def _names(self, side: str) -> list[str]:
        count, item = f"GetNumSignature{side}s", f"GetSignature{side}Name"
        names = _get_list(count, item, self._signature, c_char_p)
        return [each.value.decode(errors="replace") for each in names]

    def _types(self, side: str) -> list[_TensorType]:
        count, item = f"GetNumSignature{side}s", f"GetSignature{side}TensorByIndex"
        tensors = _get_list(count, item, self._signature)
        return [_get("GetRankedTensorType", each, kind=_TensorType) for each in tensors]

    def _buffer(self, tensor: _TensorType) -> c_void_p:
        """Return a buffer of random float32 or 8-bit values, or else zeros, valid as indices."""
        layout = tensor.layout
        random = np.random.default_rng(0)
        layout.sizes[: layout.rank] = [abs(size) for size in layout.sizes[: layout.rank]]
        capacity = c_size_t(16 * prod(layout.sizes[: layout.rank]) + 64)
        buffer: c_void_p = _get(
            "CreateManagedTensorBuffer", self._environment, _HOST_MEMORY, byref(tensor), capacity
        )
        size = _get("GetTensorBufferPackedSize", buffer, kind=c_size_t).value
        address = c_void_p()
        content = random.bytes(size) if tensor.element in _BYTE_TYPES else bytes(size)
        if tensor.element == _FLOAT32:
            content = random.random(size // 4, np.float32).tobytes()
        _call("LockTensorBuffer", buffer, byref(address), _TO_WRITE)
        ctypes.memmove(address, content, size)
        _call("UnlockTensorBuffer", buffer)
        return buffer

    def runs(self, seconds: float) -> Iterator[list[_Event]]:
        """Run the model for about this long, and yield the events of each run."""
        end = monotonic() + seconds
        for run in range(_MAX_RUNS):
            if run >= _MIN_RUNS and monotonic() > end:
                return
            _call("ResetProfiler", self._profiler)
            _call("StartProfiler", self._profiler)
            _call("RunCompiledModel", self._compiled, self._index, *self._buffers)
            _call("StopProfiler", self._profiler)
            count = _get("GetNumProfilerEvents", self._profiler, kind=c_int).value
            if count >= _EVENT_CAPACITY:
                sys.exit("it runs more operators than the profiler has room for")
            _call("GetProfilerEvents", self._profiler, count, events := (_Event * count)())
            yield [each for each in events if each.type in (_OPERATOR, _DELEGATE_STEP)]


def _mean_times(runs: Iterator[list[_Event]]) -> dict[str, Any]:
    """Return the number of runs and each subgraph's mean times, as fields of `LogRow`.

    A delegate numbers its steps from 0 in each partition, so they are told apart by the operator
    that ran before them.
    """
    times = Counter[Any]()
    calls = Counter[Any]()
    count = 0
    for events in runs:
        count += 1
        latest: dict[int, int] = {}  # by subgraph, the last operator that started
        for event in events:
            if not (is_kernel := event.type == _DELEGATE_STEP):
                latest[event.subgraph] = event.node
            partition = latest.get(event.subgraph)
            tag = event.tag.decode(errors="replace")
            key = event.subgraph, partition, event.node, tag, is_kernel
            times[key] += event.microseconds
            calls[key] += 1
    tables = defaultdict[int, list[dict[str, Any]]](list)
    for key, time in times.items():
        subgraph, _, node, tag, is_kernel = key
        row = {"type": tag, "time": time / count, "calls": calls[key] // count}
        tables[subgraph].append(row | ({"is_kernel": True} if is_kernel else {"index": node}))
    return {"runs": count, "tables": tables}


def main(model: str, result: str) -> None:
    job = json.load(sys.stdin)
    session = _Session(model, job["signature"], job["threads"])
    session.allocate(job["inputs"], job["outputs"])
    _mean_times(session.runs(_WARM_UP_SECONDS))
    Path(result).write_text(json.dumps(_mean_times(session.runs(_TIMING_SECONDS))))


if __name__ == "__main__":
    main(*sys.argv[1:])
