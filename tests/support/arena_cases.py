"""Operators that make TFLite Micro's planner do something of their own."""

import struct

from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.builder import UNIT_STRIDES, VALID, graph
from support.models import BATCH, CELLS, STEPS, WIDTH, lstm_weights


def lstm():
    g = graph()
    x, states = g.input((BATCH, STEPS, WIDTH)), [g.state(BATCH, CELLS) for _ in range(2)]
    operands = [x, *lstm_weights(g), *states, -1, -1, -1, -1]
    g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, (BATCH, STEPS, CELLS), timeMajor=False)
    return g


def quantized(g, name, inputs, shape, dtype="int8", **options):
    g.connect(name, inputs, [g.tensor(shape, dtype, zero_point=0)], **options)


def transposed(g, dtype):
    x, w = (
        g.input((1, 5, 5, 2), dtype, zero_point=0),
        g.ones(3, 2, 2, 2, dtype="int8", zero_point=0),
    )
    operands = [g.constant([1, 6, 6, 3]), w, x]
    quantized(g, "TRANSPOSE_CONV", operands, (1, 6, 6, 3), dtype, padding=VALID, **UNIT_STRIDES)


def reduced(g, name, dtype):
    x = g.input((2, 9, 30), dtype, zero_point=0)
    quantized(g, name, [x, g.constant([1])], (2, 30), dtype, keepDims=False)


def packed_weights(g):
    weights = g.tensor((30, 20), "int4", zero_point=0, buffer=g.model.buffer(bytes(300)))
    operands = [g.input((1, 20), "int8", zero_point=0), weights, -1]
    quantized(g, "FULLY_CONNECTED", operands, (1, 30), keepNumDims=False)


def detection(g):
    options = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 3}
    options["nms_iou_threshold"] = 0.5
    outputs = [g.tensor(shape) for shape in ((1, 7, 4), (1, 7), (1, 7), (1,))]
    operands = [g.input((1, 50, 4)), g.input((1, 50, 4)), g.ones(50, 4)]
    g.connect("TFLite_Detection_PostProcess", operands, outputs, custom=flexbuffers.Dumps(options))


def offline_plan(g):
    g.dense(g.dense(g.input((1, 40)), 8), 24)
    offsets = [-1] * len(g.table.tensors)
    offsets[2] = 112
    entry = schema.MetadataT()
    entry.name = "OfflineMemoryAllocation"
    entry.buffer = g.model.buffer(
        struct.pack(f"<{3 + len(offsets)}i", 1, 1, len(offsets), *offsets)
    )
    g.model.table.metadata = [entry]


ARENA_CASES = {
    "transposed int8": lambda g: transposed(g, "int8"),
    "transposed int16": lambda g: transposed(g, "int16"),
    "mean float": lambda g: reduced(g, "MEAN", "float32"),
    "mean int8": lambda g: reduced(g, "MEAN", "int8"),
    "sum int16": lambda g: reduced(g, "SUM", "int16"),
    "max": lambda g: reduced(g, "REDUCE_MAX", "int8"),
    "all": lambda g: reduced(g, "REDUCE_ALL", "bool"),
    "int4": packed_weights,
    "add_n": lambda g: g.like("ADD_N", *[g.input((9,)) for _ in range(5)]),
    "mirror": lambda g: g.op(
        "MIRROR_PAD", [g.input((5, 5)), g.constant([[1, 1]] * 2)], (7, 7), mode=0
    ),
    "matmul": lambda g: g.op(
        "BATCH_MATMUL", [g.input((2, 3, 9)), g.input((2, 9, 5))], (2, 3, 5), adjX=False
    ),
    "svdf": lambda g: g.op(
        "SVDF",
        [g.input((2, 3)), g.ones(6, 3), g.ones(6, 7), g.ones(3), g.state(2, 42)],
        (2, 3),
        rank=2,
    ),
    "rfft": lambda g: g.op(
        "SignalRfft",
        [g.input((200,))],
        (258,),
        custom=flexbuffers.Dumps({"T": 0, "fft_length": 256}),
    ),
    "detection": detection,
    "offline plan": offline_plan,
}
