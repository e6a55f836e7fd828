"""Real runtimes as oracles. They can crash on an odd model, so they run in a child process."""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import numpy as np


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _in_child(function, *arguments):
    try:
        return _child().submit(function, *arguments).result()
    except BrokenProcessPool:
        _child.cache_clear()
        raise


def litert(model, *input_shapes):
    """Run on all-ones inputs. Returns the outputs, and every tensor's shape by its index."""
    return _in_child(_run_litert, model, input_shapes)


def _run_litert(model, input_shapes):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    for detail, shape in zip(interpreter.get_input_details(), input_shapes, strict=False):
        interpreter.resize_tensor_input(detail["index"], shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    outputs = [
        interpreter.get_tensor(each["index"]) if all(each["shape"]) else np.zeros(each["shape"])
        for each in interpreter.get_output_details()
    ]
    shapes = {
        each["index"]: tuple(each["shape"].tolist()) for each in interpreter.get_tensor_details()
    }
    return outputs, shapes


def micro_arena_head(model):
    return _in_child(_run_micro, model)


def _run_micro(model):
    from tflite_micro.python.tflite_micro import runtime

    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)  # the allocator reports to the C-level stderr
        runtime.Interpreter.from_bytes(model, arena_size=1 << 26).print_allocations()
        log.seek(0)
        return int(re.search(rb"Arena allocation head (\d+)", log.read())[1])
