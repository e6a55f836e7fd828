"""Real runtimes as oracles. They can crash on an odd model, so they run in a child process."""

import multiprocessing.util
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import numpy as np


@cache
def _child():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    # A worker of another pool runs no exit handlers, and would wait for this child for ever.
    multiprocessing.util.Finalize(None, pool.shutdown, exitpriority=100)
    return pool


def in_a_helper(function, *arguments):
    try:
        return _child().submit(function, *arguments).result()
    except BrokenProcessPool:
        _child.cache_clear()
        raise


def litert(model, *input_shapes):
    """Run on all-ones inputs. Returns the outputs, and every tensor's shape by its index."""
    return in_a_helper(_run_litert, model, input_shapes)


def _interpreter(model):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_content=model, experimental_op_resolver_type=kernels)


def _outputs(interpreter):
    return [
        interpreter.get_tensor(each["index"]) if all(each["shape"]) else np.zeros(each["shape"])
        for each in interpreter.get_output_details()
    ]


def _run_litert(model, input_shapes):
    interpreter = _interpreter(model)
    for detail, shape in zip(interpreter.get_input_details(), input_shapes, strict=False):
        interpreter.resize_tensor_input(detail["index"], shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    shapes = {
        each["index"]: tuple(each["shape"].tolist()) for each in interpreter.get_tensor_details()
    }
    return _outputs(interpreter), shapes


def litert_outputs(model, inputs):
    """The outputs of one inference after another, for a model with one input."""
    return in_a_helper(_run_in_turn, model, inputs)


def _run_in_turn(model, inputs):
    interpreter, found = _interpreter(model), []
    (detail,) = interpreter.get_input_details()
    for x in inputs:
        interpreter.resize_tensor_input(detail["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        found.append(_outputs(interpreter))
    return found


def micro_arena_head(model):
    return in_a_helper(_run_micro, model)


def _run_micro(model):
    from tflite_micro.python.tflite_micro import runtime

    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)  # the allocator reports to the C-level stderr
        runtime.Interpreter.from_bytes(model, arena_size=1 << 26).print_allocations()
        log.seek(0)
        return int(re.search(rb"Arena allocation head (\d+)", log.read())[1])
