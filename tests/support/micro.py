"""Hold the arena and its refusals to the `tflite-micro` wheel, and what that computes to LiteRT."""

import os
import pickle
import re
import resource
import signal
import tempfile

import numpy as np

import tflops
from support.kernels import Case
from support.runtimes import in_a_helper

# The wheel does not check these, and can be right by chance. Other builds assert most of them.
UNCHECKED = {
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "PAD", "PADV2"), ("(int64 ",)),
    "DEPTHWISE_CONV_2D": ["its depth multiplier", "int64 bias"],
    "FULLY_CONNECTED": ["its weights have a zero point", "int64 bias"],
}


def forked(function, *arguments):
    """The result or None, with the log. A kernel can abort, or spoil its process's memory."""
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as result:
        if not (child := os.fork()):
            try:
                os.dup2(log.fileno(), 2)
                signal.alarm(10)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
                resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24))
                result.write(pickle.dumps(function(*arguments)))
                result.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        log.seek(0), result.seek(0)
        found = result.read()
        return pickle.loads(found) if found else None, log.read().decode(errors="replace")


def by_the_wheel(runtime, model, inputs, count):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 22)
    interpreter.print_allocations()
    for i, values in enumerate(inputs):
        interpreter.set_input(values, i)
    assert not interpreter.invoke()
    return [interpreter.get_output(i) for i in range(count)]


def by_litert(litert, model, inputs):
    kernels = litert.OpResolverType.BUILTIN_REF
    interpreter = litert.Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def agree(ours, theirs):
    """A few values, or the same few throughout, can agree by chance."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype or ours.size < 6:
        return False
    if ours.dtype == bool:
        return ours.size > 15 and 0.2 < ours.mean() < 0.8 and (ours == theirs).all()
    slack = 1e-4 if ours.dtype == "float32" else 1
    return len(np.unique(ours)) > 4 and np.allclose(ours, theirs, rtol=1e-4, atol=slack)


def observed(model, inputs, count):
    """The wheel's head if it runs the model, its log, and whether LiteRT gives the same outputs."""
    from ai_edge_litert import interpreter as litert
    from tflite_micro.python.tflite_micro import runtime

    ours, log = forked(by_the_wheel, runtime, model, inputs, count)
    if ours is None:
        return None, log, False
    theirs, _ = forked(by_litert, litert, model, inputs)
    head = int(re.search(r"Arena allocation head (\d+)", log)[1])
    return head, log, bool(theirs) and all(map(agree, ours, theirs))


def trial(seed):
    case = Case(seed)
    model = case.g.build()
    head, log, agrees = in_a_helper(observed, model, case.inputs, len(case.g.table.outputs))
    report = tflops.analyze(model, target="reference")
    ours, reason = report.totals.arena_head_bytes, report.micro.reason
    if (ours is None) != (report.micro.arena_bytes is None):
        return ["fault"], [f"{case.name} has a head or an arena, but not both"]
    if ours is not None:
        said = " ".join(line for line in log.splitlines() if "RecordingMicro" not in line)
        fault = f"{case.name} has a head of {ours}, and the wheel's is {head}: {said[-300:]}"
        return ["a figure"], [fault] * (ours != head)
    if not agrees:
        return ["refused, and fails" if head is None else "refused, and not confirmed"], []
    if any(words in reason for words in UNCHECKED.get(case.name, ())):
        return ["refused, and unchecked in the wheel"], []
    return ["fault"], [f"{case.name} runs, but {reason}"]
