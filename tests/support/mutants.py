"""Models with an odd structure, which changing bytes rarely makes.

A mutant is a sound model in which an operand, a rank, a type or an option was changed, in any of
its subgraphs. Every figure and command must give a result for it, or a `TflopsError`.
"""

import copy
import random
import struct
import tempfile
import traceback
import warnings
from contextlib import chdir, suppress
from functools import cache
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import tflops
from support import NAMES, fixture
from support.arena_cases import ARENA_CASES
from support.builder import graph, packed, unpacked
from support.command import run
from support.faults import raw_faults
from support.models import (
    NPU_CONVOLUTION,
    blockwise,
    branching,
    ethos_u,
    external_weights,
    loop,
    nested,
    sized_by_the_counter,
    variable_weights,
)
from support.networks import Network
from support.operator_cases import CASES, compressed_weights, model_of
from support.transformer import Transformer
from tflops.base.graph import BITS
from tflops.base.targets import TARGETS as CHIPS

PACKAGE = Path(tflops.__file__).parent
SMALL = [0, 0, 1, 1, 1, 2, 2, 3, 4, 5, -1, -1, -2]
EDGES = [*SMALL, 8, 33, 127, 255, 1024, 65536, 2**31 - 1, -(2**31)]


@cache
def models():
    found = [fixture(name).read_bytes() for name in NAMES]
    found += [loop(0, "LESS", 9, 1, sized_by_the_counter).build(), nested(3, calls=2)]
    found += [g.build() for g in (blockwise(), external_weights(), variable_weights(False))]
    found += [compressed_weights(), branching("STABLEHLO_CASE", lambda g: g.constant(1), 2, 3)]
    found += [model_of(*case[:3]) for case in CASES]
    for add in ARENA_CASES.values():
        add(g := graph())
        found.append(g.build())
    return found


def any_model(draw):
    """The converter's models are few, but have the most structure."""
    return draw.choice(models()[: draw.choice([len(NAMES), None])])


@cache
def language_models():
    return [Transformer(layers=1, baked_mask=baked).build() for baked in (False, True)]


@cache
def networks():
    return [Network(seed, (1, 16, 16)).model.build() for seed in range(40)]


@cache
def npu_model():
    return ethos_u(*NPU_CONVOLUTION)


def scramble_options(draw, options, numbers):
    for name, value in vars(options).items():
        if draw.random() < 0.5 and isinstance(value, int):
            choice = draw.choice(numbers)
            is_wide = name.lower().endswith(
                ("h", "w", "factor", "index", "axis", "mask", "dimension")
            )
            setattr(options, name, choice if is_wide else abs(choice) % 4)
        elif value is None and name.endswith(("s", "hape", "ding", "tion", "Low", "High")):
            setattr(options, name, draw.choices(numbers, k=draw.randrange(5)))


def as_list(vector):
    return [] if vector is None else [int(each) for each in vector]


def drop_operands(draw, table, g, op):
    field = draw.choice(["inputs", "inputs", "outputs"])
    operands = as_list(getattr(op, field))
    at = draw.randrange(len(operands) or 1)
    left_out = [*operands[:at], -1, *operands[at + 1 :]]
    shorter = [[], operands[:at], operands[:at] + operands[at + 1 :]]
    setattr(op, field, draw.choice([*shorter, left_out]))


def swap_operands(draw, table, g, op):
    operands = as_list(op.inputs)
    op.inputs = draw.sample(operands, len(operands))


def rewire(draw, table, g, op):
    """Add or replace an operand, of the operator or of its subgraph."""
    owner, field = draw.choice([op, op, op, g]), draw.choice(["inputs", "inputs", "outputs"])
    operands = as_list(getattr(owner, field))
    at = draw.randint(0, len(operands))
    operands[at : at + draw.randrange(2)] = [draw.randrange(len(g.tensors))]
    setattr(owner, field, operands)


def tensor_of(draw, g, op):
    operands = [i for i in as_list(op.inputs) + as_list(op.outputs) if i >= 0]
    return g.tensors[draw.choice(operands)] if operands else draw.choice(g.tensors)


def change_rank(draw, table, g, op):
    """Most of these keep the number of elements, so that a constant still fits its buffer."""
    tensor = tensor_of(draw, g, op)
    shape = as_list(tensor.shape)
    at = draw.randrange(len(shape) or 1)
    merged = [*shape[:at], min(int(np.prod(shape[at:], dtype=object)), 2**31 - 1)]
    without = shape[:at] + shape[at + 1 :]
    tensor.shape = draw.choice([[], merged, merged, without, [1, *shape], [*shape, 1]])
    tensor.shapeSignature, tensor.hasRank = None, draw.random() < 0.9


def change_size(draw, table, g, op):
    tensor, field = tensor_of(draw, g, op), draw.choice(["shape", "shapeSignature"])
    shape = as_list(tensor.shape) or [1]
    shape[draw.randrange(len(shape))] = draw.choice([0, -1, draw.choice(EDGES)])
    setattr(tensor, field, shape)


def change_type(draw, table, g, op):
    tensor_of(draw, g, op).type = draw.randrange(len(BITS) + 1)


def change_storage(draw, table, g, op):
    """Make a tensor a constant, a variable or neither, or change its quantization."""
    tensor, other = tensor_of(draw, g, op), draw.choice(g.tensors)
    choices = {
        "buffer": [0, other.buffer],
        "isVariable": [not tensor.isVariable],
        "quantization": [None, other.quantization],
    }
    field = draw.choice(list(choices))
    setattr(tensor, field, draw.choice(choices[field]))


def change_values(draw, table, g, op):
    """Such as the axes, paddings or sizes that an operator takes as a constant."""
    tensor = tensor_of(draw, g, op)
    buffer = table.buffers[tensor.buffer]
    if tensor.type == schema.TensorType.INT32 and buffer.data is not None:
        values = draw.choices(EDGES, k=len(buffer.data) // 4)
        buffer.data = np.array(values, "<i4").view(np.uint8)


def change_options(draw, table, g, op):
    if op.customOptions is not None and len(op.customOptions):
        op.customOptions = as_list(op.customOptions)
        op.customOptions[draw.randrange(len(op.customOptions))] = draw.choice(EDGES) % 256
    elif draw.random() < 0.2:
        op.builtinOptions = op.builtinOptions2 = None
        op.builtinOptionsType = op.builtinOptions2Type = 0
    elif options := op.builtinOptions or op.builtinOptions2:
        scramble_options(draw, options, draw.choice([SMALL, EDGES]))


def change_operator(draw, table, g, op):
    """Give its operands to another of the model's operators, or to any built-in one."""
    if draw.random() < 0.5:
        code = schema.OperatorCodeT()
        numbers = [each for each in vars(schema.BuiltinOperator).values() if isinstance(each, int)]
        code.builtinCode = draw.choice(numbers)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        table.operatorCodes.append(code)
        op.opcodeIndex = len(table.operatorCodes) - 1
    else:
        op.opcodeIndex = draw.randrange(len(table.operatorCodes))


def move_operator(draw, table, g, op):
    """Remove it, move it, or run it twice."""
    g.operators.remove(op)
    for _ in range(draw.randrange(3)):
        g.operators.insert(draw.randint(0, len(g.operators)), op)


MUTATIONS = [
    *(drop_operands, drop_operands, swap_operands, rewire, change_rank, change_rank, change_size),
    *(change_type, change_storage, change_values, change_options, change_operator, move_operator),
]


def add_a_sound_signature(table):
    """Copy the first subgraph, so that the odd operator is only in another signature."""
    table.subgraphs.append(copy.deepcopy(table.subgraphs[0]))
    sound, first = schema.SignatureDefT(), schema.SignatureDefT()
    sound.signatureKey, sound.subgraphIndex = "a_sound_one", len(table.subgraphs) - 1
    first.signatureKey = "first"
    table.signatureDefs = [sound, *(table.signatureDefs or [first])]


def mutant(draw):
    sources = [[any_model(draw)], networks(), language_models(), [npu_model()]]
    table = unpacked(draw.choice(draw.choices(sources, [40, 7, 2, 1])[0]))
    graphs = list(table.subgraphs)
    if draw.random() < 0.25:
        add_a_sound_signature(table)
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        if (g := draw.choice(graphs)).operators and g.tensors:
            draw.choice(MUTATIONS)(draw, table, g, draw.choice(g.operators))
    return packed(table)


def commands(draw):
    """Between them, these work out every figure of every signature, and print it."""
    target = ["--target", draw.choice(["all", *sorted(CHIPS)])]
    # To follow every endless loop to the usual bound would take most of the run.
    counting = ["--max-visits", 2000, "--convention", draw.choice(["macs", "all", "converter"])]
    sizes = draw.choice([["--batch", 3], ["--batch", 3, "--rescale"], ["--context", 100]])
    limits = ["--max-flops", 1, "--max-memory", 1, "--max-arena", 1, "--max-peak", 1]
    format = draw.choice(["table", "json", "html", "classic", "model-explorer"])
    yield "scan", "m.tflite", "--zeros", "--rate", 30, *target, *counting, "-f", "csv"
    yield "show", "m.tflite", "--wide", *counting, *draw.choice([[], target, sizes]), "-f", format
    mode = draw.choice(["int8", "int8", "dynamic-range", "float16"])
    yield "show", "m.tflite", "--quantize", mode, *counting, *draw.choice([[], target, sizes])
    yield draw.choice(
        [
            (
                "savings",
                "m.tflite",
                *counting,
                *draw.choice([[], limits[:2], ["--target", "esp32"]]),
            ),
            ("scan", "m.tflite", *limits, *target, "--precision", "int8", *counting),
            ("check", "m.tflite", *limits, *counting),
            ("check", "m.tflite", "--baseline", fixture("branch"), "--max-increase", 0, *counting),
            ("diff", fixture("branch"), "m.tflite", *counting),
            (
                "scan",
                "m.tflite",
                "--by",
                draw.choice(["type", "kind", "precision", "stage"]),
                *counting,
            ),
            ("scan", "m.tflite", "--columns", "flops,params,memory", *sizes, *counting),
        ]
    )


def crash_in(command):
    """The unexpected exception that a command raises, with where it did, or None."""
    try:
        with raw_faults(), warnings.catch_warnings(action="error"):
            run(*command)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [each for each in frames if Path(each.filename).is_relative_to(PACKAGE)][-1]
        place = f"{Path(last.filename).relative_to(PACKAGE)}:{last.lineno}"
        return f"{type(error).__name__} at {place} ({error}), in {' '.join(map(str, command))}"
    return None


def trial(seed):
    """No command crashes on a mutant."""
    draw, model = random.Random(seed), None
    while model is None:
        with suppress(TypeError, OverflowError, struct.error):  # a value that its field cannot hold
            model = mutant(draw)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("m.tflite").write_bytes(model)
        crashes = list(filter(None, map(crash_in, commands(draw))))
        rows = list(tflops.scan("m.tflite", columns="flops", max_visits=2000))
    outcome = "complete" if all(row.complete for row in rows) else "incomplete"
    return ["refused" if any(row.error for row in rows) else outcome], crashes
