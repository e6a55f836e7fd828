"""Small networks as functions of their size, so that rescaling can be held to building again."""

import random
from math import prod

import numpy as np
from flatbuffers import flexbuffers

import tflops
from support.builder import SAME, VALID, Model

CHANNELS = (4, 8, 12, 16, 24)
SIDES = (12, 16, 17, 20, 24, 25, 31, 32, 48)  # some equal a channel count
FIGURES = (
    *("macs", "other_ops", "params", "weight_bytes", "peak_activation_bytes", "moved_bytes"),
    *("prepared_bytes", "arena_head_bytes", "arena_bytes"),
)


class TooSmall(Exception):
    """The network cannot be built at this size."""


class Network:
    """Every draw is made whatever the size is, so a seed gives one architecture."""

    def __init__(self, seed, shape):
        self.draw, self.model = random.Random(seed), Model()
        self.storage = self.draw.choice(["float32", "float32", "float16", "int8"])
        self.g = self.model.graph()
        batch, height, width = shape
        if self.draw.random() < 0.3:  # PyTorch's layout
            self.input_shape = (batch, 3, height, width)
            x = self.transpose(self.input(self.input_shape), 0, 2, 3, 1)
        else:
            self.input_shape = (batch, height, width, 3)
            x = self.input(self.input_shape)
        x = self.conv(x)
        for body in self.draw.choices(self.BODIES, k=self.draw.randint(1, 4)):
            x = body(self, x)
        self.g.returns(self.draw.choice(self.HEADS)(self, x))

    def tensor(self, shape):
        if min(shape) < 1:
            raise TooSmall
        if self.storage == "int8":
            return self.g.tensor(shape, "int8", zero_point=0)
        return self.g.tensor(shape)

    def input(self, shape):
        self.g.table.inputs.append(self.tensor(shape))
        return self.g.table.inputs[-1]

    def op(self, name, inputs, shape=None, /, **options):
        output = self.tensor(shape or self.shape(inputs[0]))
        return self.g.connect(name, inputs, [output], **options)[0]

    def shape(self, x):
        return self.g.shape_of(x)

    def weights(self, *shape, as_int="int8"):
        if self.storage == "int8":
            return self.g.ones(*shape, dtype=as_int, zero_point=0)
        stored = self.g.ones(*shape, dtype=self.storage)
        return stored if self.storage == "float32" else self.op("DEQUANTIZE", [stored])

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.g.constant(shape)], shape)

    def transpose(self, x, *order):
        shape = [self.shape(x)[i] for i in order]
        return self.op("TRANSPOSE", [x, self.g.constant(order)], shape)

    def concatenate(self, axis, *parts):
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(each)[axis] for each in parts)
        return self.op("CONCATENATION", parts, shape, axis=axis)

    def add(self, a, b, name="ADD"):
        shape = np.broadcast_shapes(self.shape(a), self.shape(b))
        return self.op(name, [a, b], shape, fusedActivationFunction=0)

    def cut(self, x, axis, start, size):
        begin, shape = [0] * len(self.shape(x)), list(self.shape(x))
        begin[axis], shape[axis] = start, size
        return self.op("SLICE", [x, self.g.constant(begin), self.g.constant(shape)], shape)

    def dense(self, x, units):
        *rows, inner = self.shape(x)
        inputs = [x, self.weights(units, inner), -1]
        return self.op("FULLY_CONNECTED", inputs, (*rows, units), keepNumDims=True)

    def window(self, x, size, stride, padding):
        batch, *sides, _ = self.shape(x)
        reach = 1 if padding == SAME else size
        options = {"strideH": stride, "strideW": stride, "padding": padding}
        return (batch, *((side - reach) // stride + 1 for side in sides)), options

    def conv(self, x, channels=None, size=3, stride=1, padding=SAME):
        channels = channels or self.draw.choice(CHANNELS)
        shape, options = self.window(x, size, stride, padding)
        kernel = self.weights(channels, size, size, self.shape(x)[3])
        inputs = [x, kernel, self.weights(channels, as_int="int32")]
        return self.op("CONV_2D", inputs, (*shape, channels), **options)

    def resize(self, x, height, width):
        batch, _, _, channels = self.shape(x)
        name = self.draw.choice(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
        inputs = [x, self.g.constant([height, width])]
        return self.op(name, inputs, (batch, height, width, channels), alignCorners=False)

    # Bodies, from a map to a map.

    def strided(self, x):
        return self.conv(x, stride=2, padding=self.draw.choice([SAME, VALID]))

    def padded(self, x):
        batch, height, width, channels = self.shape(x)
        margins = self.g.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
        x = self.op("PAD", [x, margins], (batch, height + 2, width + 2, channels))
        return self.conv(x, stride=self.draw.choice([1, 2]), padding=VALID)

    def pooled(self, x):
        shape, options = self.window(x, 2, 2, self.draw.choice([SAME, VALID]))
        shape = (*shape, self.shape(x)[3])
        return self.op("MAX_POOL_2D", [x], shape, filterHeight=2, filterWidth=2, **options)

    def residual(self, x):
        channels = self.shape(x)[3]
        inputs = [x, self.weights(1, 3, 3, channels), self.weights(channels, as_int="int32")]
        options = self.window(x, 3, 1, SAME)[1]
        y = self.op("DEPTHWISE_CONV_2D", inputs, depthMultiplier=1, **options)
        return self.add(x, self.conv(y, channels, size=1))

    def excited(self, x):
        batch, _, _, channels = self.shape(x)
        mean = self.op("MEAN", [x, self.g.constant([1, 2])], (batch, channels), keepDims=False)
        gate = self.reshape(self.dense(mean, channels), batch, 1, 1, channels)
        return self.add(x, gate, "MUL")

    def skipped(self, x):
        below = self.conv(x, stride=2)
        return self.concatenate(3, x, self.resize(below, *self.shape(x)[1:3]))

    def deconvolved(self, x):
        below = self.conv(x, stride=2)
        kernel = self.weights(self.shape(x)[3], 3, 3, self.shape(below)[3])
        inputs = [self.g.constant(self.shape(x)), kernel, below]
        options = self.window(x, 3, 2, SAME)[1]
        return self.add(x, self.op("TRANSPOSE_CONV", inputs, self.shape(x), **options))

    def doubled(self, x):
        _, height, width, _ = self.shape(x)
        return self.conv(self.resize(x, 2 * height, 2 * width), 4)

    def shuffled(self, x):
        *outer, channels = self.shape(x)
        x = self.transpose(self.reshape(x, *outer, 2, channels // 2), 0, 1, 2, 4, 3)
        x = self.reshape(x, *outer, channels)
        halves = [self.cut(x, 3, start, channels // 2) for start in (0, channels // 2)]
        return self.concatenate(3, halves[0], self.conv(halves[1], channels // 2))

    def attended(self, x):
        batch, height, width, channels = self.shape(x)
        tokens = self.reshape(x, batch, height * width, channels)
        tokens = self.add(tokens, self.weights(1, height * width, channels))
        queries, keys = self.dense(tokens, channels), self.dense(tokens, channels)
        shape = (batch, height * width, height * width)
        scores = self.op("BATCH_MATMUL", [queries, keys], shape, adjY=True)
        mixed = self.op("BATCH_MATMUL", [scores, tokens], self.shape(tokens), adjY=False)
        return self.reshape(mixed, batch, height, width, channels)

    def called(self, x, channels):
        outer, self.g = self.g, self.model.graph()
        y = self.conv(self.skipped(self.input(outer.shape_of(x))), channels)
        index, self.g = self.g.returns(y), outer
        return index

    def composite(self, x):
        options = {"name": "my.block", "compositeAttributes": list(flexbuffers.Dumps({}))}
        index = self.called(x, self.shape(x)[3])
        return self.op("STABLEHLO_COMPOSITE", [x], decompositionSubgraphIndex=index, **options)

    def branched(self, x):
        then, otherwise = (self.called(x, self.shape(x)[3]) for _ in range(2))
        inputs = [self.g.input((1,), "bool"), x]
        options = {"thenSubgraphIndex": then, "elseSubgraphIndex": otherwise}
        return self.op("IF", inputs, self.shape(x), **options)

    # Heads.

    def classified(self, x):
        batch, height, width, channels = self.shape(x)
        options = self.window(x, 1, 1, VALID)[1] | {"filterHeight": height, "filterWidth": width}
        x = self.op("AVERAGE_POOL_2D", [x], (batch, 1, 1, channels), **options)
        return self.dense(self.reshape(x, batch, channels), 10)

    def flattened(self, x):
        batch, *rest = self.shape(x)
        return self.dense(self.reshape(x, batch, prod(rest)), 5)

    def detected(self, x):
        """Two levels of boxes in one list, as in YOLO."""
        levels = [self.conv(x, 6), self.conv(x, 6, stride=2)]
        batch = self.shape(x)[0]
        boxes = [self.reshape(each, batch, prod(self.shape(each)[1:3]), 6) for each in levels]
        boxes = self.concatenate(1, *boxes)
        return self.add(self.cut(boxes, 2, 0, 2), self.weights(1, self.shape(boxes)[1], 2))

    BODIES = (strided, padded, pooled, residual, excited, skipped, deconvolved, doubled, shuffled)
    BODIES += (attended, composite, branched)
    HEADS = (classified, flattened, detected, conv)


def figures_of(report):
    return {name: report.figure(name) for name in FIGURES}


def wrong_plain_resize(data, shape):
    """Where `--rescale` answers, a plain resize agrees with it, or is a lower bound of it."""
    try:
        plain, rescaled = (
            tflops.analyze(data, input_shapes={"t0": shape}, rescale=each) for each in (False, True)
        )
    except tflops.TflopsError:
        return
    is_pinned = any(note.code == "pinned-size" for note in plain.notes)
    for name in ["macs"] if is_pinned else ["macs", "other_ops", "peak_activation_bytes"]:
        ours, due = plain.figure(name), rescaled.figure(name)
        if due.is_exact and (ours != due if ours.is_exact else ours.counted > due.value):
            yield f"without --rescale at {shape}: {name} is {ours}, and not {due.value}"


def trial(seed):
    draw = random.Random(-seed - 1)
    old = (1, draw.choice(SIDES), draw.choice(SIDES))
    new = (draw.choice([1, 1, 1, 3]), draw.choice(SIDES), draw.choice(SIDES))
    if draw.random() < 0.5:
        old, new = ((batch, side, side) for batch, side, _ in (old, new))
    try:
        stored, rebuilt = Network(seed, old), Network(seed, new)
    except TooSmall:
        return ["too small"], []
    data, faults = stored.model.build(), []

    def counted(data, at=None, rescale=True):
        shape = at and {"t0": at.input_shape}
        return tflops.analyze(data, input_shapes=shape, rescale=rescale, target="cortex-m4")

    def compare(what, report, expected, names=FIGURES):
        seen, expected = figures_of(report), figures_of(expected)
        faults.extend(
            f"{what}, {old} to {new}: {name} is {seen[name]}, and not {expected[name]}"
            for name in names
            if seen[name] != expected[name]
        )

    compare("at its own size", counted(data, stored), counted(data))
    expected = counted(rebuilt.model.build())
    batch, height, width, channels = rebuilt.input_shape
    for shape in (rebuilt.input_shape, (batch, height, width, 3 * channels), (1, 1, 1, channels)):
        faults += wrong_plain_resize(data, shape)
    try:
        report = counted(data, rebuilt)
    except tflops.TflopsError:
        return ["refused"], faults
    has_chosen = any("two readings" in note.message for note in report.notes)
    if has_chosen and figures_of(report) != figures_of(expected):
        return ["another reading, which the note names"], faults
    compare("rescaled", report, expected)
    return ["as rebuilt"], faults
