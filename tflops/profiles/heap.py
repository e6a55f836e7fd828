"""Measure a model's RAM, in a child process of `--measure`.

It runs as `python heap.py MODEL RESULT`, with its job as JSON on standard input. The result is how
much glibc's heap grows from before an interpreter is made until after one inference.
"""

import ctypes
import gc
import json
import sys
from pathlib import Path
from typing import Any


class _MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`. Only `hblkhd` (mapped) and `uordblks` (in use) are read."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def _heap_in_use() -> int:
    mallinfo2 = ctypes.CDLL("libc.so.6").mallinfo2
    mallinfo2.restype = _MallocInfo
    info = mallinfo2()
    return int(info.in_use + info.mapped)


def _run_once(path: str, signature: str | None, inputs: list[tuple[str, list[int]]]) -> Any:
    """Run one inference on zeros, and return the object that keeps its memory allocated."""
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter  # type: ignore[import-untyped]

    interpreter = Interpreter(model_path=path, num_threads=1)
    if signature:
        runner = interpreter.get_signature_runner(signature)
        details = runner.get_input_details()
        runner(**{name: np.zeros(shape, details[name]["dtype"]) for name, shape in inputs})
        return runner
    for each, (_, shape) in zip(interpreter.get_input_details(), inputs, strict=False):
        interpreter.resize_tensor_input(each["index"], shape)
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        interpreter.set_tensor(each["index"], np.zeros(each["shape"], each["dtype"]))
    interpreter.invoke()
    return interpreter


def heap_of(path: str, signature: str | None, inputs: list[tuple[str, list[int]]]) -> int:
    _run_once(path, signature, inputs)  # what the library sets up only once is not the model's
    gc.collect()
    before = _heap_in_use()
    _kept_alive = _run_once(path, signature, inputs)
    return _heap_in_use() - before


if __name__ == "__main__":
    job = json.load(sys.stdin)
    Path(sys.argv[2]).write_text(str(heap_of(sys.argv[1], job["signature"], job["inputs"])))
