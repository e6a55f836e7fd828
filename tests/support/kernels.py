"""Models of one operator, over the ranks, types, options and scales of TFLite Micro's kernels.

Each function draws a sound operator, and `Case` spoils a type, a shape or a scale now and then.
"""

import random
from math import prod

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.builder import graph

TYPES = (
    ["float32"] * 5
    + ["int8"] * 6
    + ["int16"] * 3
    + ["int32", "int32", "int64", "bool", "uint8", "uint32"]
)
QUANTIZED = ("int8", "int16", "uint8")
BIAS = {"int8": "int32", "int16": "int64", "uint8": "int32"}
DRAWS = {}


class Case:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.g, self.inputs = graph(), []
        self.name = self.pick(*DRAWS)
        self.dtype = self.pick(*TYPES)
        DRAWS[self.name](self)

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, chance=0.5):
        return self.random.random() < chance

    def usually(self, usual, *others):
        return self.pick(*others) if self.sometimes(0.12) else usual

    def shape(self, *ranks):
        rank = self.pick(*ranks or (0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 9))
        return [
            self.random.randint(1, 5 if rank < 5 else 3 if rank < 8 else 2) for _ in range(rank)
        ]

    def activation(self):
        return self.pick(0, 0, 0, 0, 0, 1, 1, 2, 3, 4)

    def scale(self, dtype):
        if dtype not in QUANTIZED:
            return (1.0, 0) if dtype == "int32" and self.sometimes(0.05) else None
        if self.sometimes(0.02):
            return None
        scale = self.usually(
            self.pick(0.02, 0.03125, 0.05), 1e-12, 1e-8, 1e-4, 0.5, 1.0, 3.0, 300.0
        )
        if dtype == "int16":
            return scale / 128, self.usually(0, 5)
        return scale, self.pick(0, -7, 11) + 128 * (dtype == "uint8")

    def scale_of(self, tensor):
        found = self.g.table.tensors[tensor].quantization
        return found and (found.scale[0], found.zeroPoint[0])

    def quantize(self, tensor, scale, channels=1, axis=0):
        if scale:
            found = self.g.table.tensors[tensor].quantization = schema.QuantizationParametersT()
            found.scale, found.zeroPoint = [scale[0]] * channels, [scale[1]] * channels
            found.quantizedDimension = axis
        return tensor

    def values(self, shape, dtype):
        """Above the zero point, so that no root, logarithm or division fails on its data."""
        low, high = {"int16": (900, 9000), "uint8": (150, 250), "bool": (0, 2)}.get(
            dtype, (20, 120)
        )
        drawn = self.numbers.integers(low, high, shape)
        return np.array(drawn / 40 if dtype == "float32" else drawn, dtype)

    def x(self, shape, dtype=None, like=None, values=None):
        dtype = self.pick(*TYPES) if self.inputs and self.sometimes(0.02) else dtype or self.dtype
        self.inputs.append(self.values(shape, dtype) if values is None else np.array(values, dtype))
        return self.quantize(self.g.input(shape, dtype), self._scale_like(like, dtype))

    def y(self, shape, dtype=None, like=None, scale=None):
        dtype, shape = (
            self.pick(*TYPES) if self.sometimes(0.04) else dtype or self.dtype,
            list(shape),
        )
        if self.sometimes(0.03):
            shape = self.pick(
                [*shape, 1], [*shape, 2], shape[:-1], [size + 1 for size in shape], shape[::-1]
            )
        scale = scale if scale and self.sometimes(0.85) else self._scale_like(like, dtype)
        return self.quantize(self.g.tensor(shape, dtype), scale if dtype != "float32" else None)

    def _scale_like(self, other, dtype):
        is_copied = other is not None and dtype in QUANTIZED and self.sometimes(0.9)
        return self.scale_of(other) if is_copied else self.scale(dtype)

    def index(self, values):
        dtype = self.usually("int32", "int64")
        if self.sometimes(0.06):
            self.inputs.append(np.array(values, dtype))
            return self.g.input(np.shape(values), dtype)
        return self.g.constant(values, dtype)

    def weights(self, shape, axis=0):
        """With their bias."""
        dtype = self.usually(
            "int8" if self.dtype == "int16" else self.dtype, "int8", "int4", "float32", "int16"
        )
        if dtype == "int4":
            stored = self.numbers.bytes((prod(shape) + 1) // 2)
            w = self.g.tensor(shape, dtype, buffer=self.g.model.buffer(stored))
        else:
            w = self.g.constant(self.numbers.integers(-5, 6, shape), dtype)
        channels = self.usually(self.pick(1, shape[axis]), shape[axis] + 1)
        is_scaled = dtype != "float32" and self.sometimes(0.97)
        self.quantize(
            w, is_scaled and (0.03, self.usually(0, 0, 3)), channels, self.usually(axis, axis, 0, 1)
        )
        if self.sometimes(0.2):
            return w, -1
        dtype = self.usually(BIAS.get(self.dtype, self.dtype), "int32", "int64", "int16", "float32")
        bias = self.g.constant(
            self.numbers.integers(0, 9, self.usually(shape[axis], *[shape[axis]] * 3, 1)), dtype
        )
        scale = (self.scale_of(self.g.table.inputs[0]) or [1])[0] * self.usually(0.03, 0.031, 0.5)
        return w, self.quantize(bias, dtype != "float32" and (scale, 0), channels)

    def op(self, inputs, *outputs, **options):
        self.g.connect(self.name, inputs, outputs, **options)


def draws(names):
    return lambda draw: DRAWS.update(dict.fromkeys(names.split(), draw))


def layer_type(c):
    c.dtype = c.usually(c.pick("float32", "int8", "int8", "int16"), *TYPES)


@draws(
    "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6 ROUND RSQRT SIN SQRT "
    "SQUARE ZEROS_LIKE"
)
def unary(c):
    c.op([c.x(shape := c.shape())], c.y(shape))


@draws("LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION LEAKY_RELU")
def squashing(c):
    layer_type(c)
    made = "int16" if c.name == "SOFTMAX" and c.sometimes(0.2) else c.dtype
    scales = {"TANH": (1 / 128, 0), "L2_NORMALIZATION": (1 / 128, 0), "LOG_SOFTMAX": (1 / 16, 127)}
    scale = (1 / 32768, 0) if c.dtype == "int16" else scales.get(c.name, (1 / 256, -128))
    options = {
        "SOFTMAX": {"beta": c.usually(1.0, 0.0, 0.001, 5.0)},
        "LEAKY_RELU": {"alpha": 0.1},
    }.get(c.name, {})
    if c.name == "L2_NORMALIZATION":
        options = {"fusedActivationFunction": c.usually(0, 1)}
    x = c.x(shape := c.shape())
    c.op([x], c.y(shape, made, scale=scale if made == c.dtype else (1 / 65536, -32768)), **options)


@draws("CAST QUANTIZE DEQUANTIZE")
def converting(c):
    c.op(
        [c.x(shape := c.shape())],
        c.y(shape, "float32" if c.name == "DEQUANTIZE" else c.pick(*TYPES)),
    )


def broadcast_from(c, shape):
    if c.sometimes(0.4):
        return shape
    if c.sometimes(0.04):
        return [*shape[:-1], 7]
    return [size if c.sometimes(0.6) else 1 for size in shape[c.random.randint(0, len(shape)) :]]


COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"


@draws(
    f"ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE "
    f"LOGICAL_AND LOGICAL_OR PRELU {COMPARISONS}"
)
def binary(c):
    if "LOGICAL" in c.name:
        c.dtype = c.usually("bool", *TYPES)
    a = c.x(shape := c.shape())
    is_alpha = c.name == "PRELU" and c.dtype == "int16" and c.sometimes(0.8)
    b = c.x(
        broadcast_from(c, shape), "int8" if is_alpha else None, like=None if c.sometimes() else a
    )
    options = {"fusedActivationFunction": c.activation()} if len(c.name) == 3 else {}
    y = c.y(
        shape, "bool" if c.name in COMPARISONS.split() else None, like=None if c.sometimes() else a
    )
    c.op([a, b] if c.sometimes(0.8) else [b, a], y, **options)


@draws("SELECT_V2")
def select(c):
    x = c.x(shape := c.shape())
    inputs = [c.x(broadcast_from(c, shape), "bool"), x, c.x(broadcast_from(c, shape), like=x)]
    c.op(inputs, c.y(shape, like=x))


@draws("ADD_N PACK CONCATENATION")
def joining(c):
    first = c.x(shape := c.shape())
    count, axis = (
        c.pick(1, 2, 2, 3, 10, 11),
        c.random.randint(0, max(0, len(shape) - (c.name != "PACK"))),
    )
    inputs = [first, *(c.x(shape, like=first) for _ in range(count - 1))]
    if c.name == "ADD_N":
        c.op(inputs, c.y(shape))
    elif c.name == "PACK":
        made = [*shape[:axis], count, *shape[axis:]]
        c.op(inputs, c.y(made, like=first), valuesCount=count, axis=c.pick(axis, axis - len(made)))
    else:
        made = [size * count if at == axis else size for at, size in enumerate(shape)]
        options = {
            "axis": c.pick(axis, axis - len(made)),
            "fusedActivationFunction": c.usually(0, 1),
        }
        c.op(inputs, c.y(made, like=first), **options)


@draws("SPLIT SPLIT_V UNPACK")
def splitting(c):
    shape = c.shape(1, 2, 3, 4, 5, 6, 7)
    axis, x = c.random.randrange(len(shape)), c.x(shape)
    count, named = shape[axis], c.pick(axis, axis - len(shape))
    piece = [*shape[:axis], *[1] * (c.name != "UNPACK"), *shape[axis + 1 :]]
    outputs = [c.y(piece, like=x) for _ in range(count)]
    if c.name == "UNPACK":
        c.op([x], *outputs, num=count, axis=named)
    else:
        inputs = (
            [c.index(named), x] if c.name == "SPLIT" else [x, c.index([1] * count), c.index(named)]
        )
        c.op(inputs, *outputs, numSplits=count)


def window(c, sizes, taps, dilates=True):
    """The options of a sliding window, and its output's height and width."""
    strides, steps = (
        [c.pick(1, 1, 2, 3) for _ in "hw"],
        [c.usually(1, 2) if dilates else 1 for _ in "hw"],
    )
    spans = [(tap - 1) * step + 1 for tap, step in zip(taps, steps, strict=True)]
    is_valid = c.sometimes() and all(map(int.__le__, spans, sizes))
    made = [
        -(-(size - (span - 1) * is_valid) // stride)
        for size, span, stride in zip(sizes, spans, strides, strict=True)
    ]
    options = {
        "padding": int(is_valid),
        "strideH": strides[0],
        "strideW": strides[1],
        "fusedActivationFunction": c.activation(),
    }
    return options | (
        {"dilationHFactor": steps[0], "dilationWFactor": steps[1]} if dilates else {}
    ), made


@draws("CONV_2D DEPTHWISE_CONV_2D")
def convolution(c):
    layer_type(c)
    (batch, *sizes, depth), taps, times = (
        c.shape(4),
        [c.pick(1, 2, 3) for _ in "hw"],
        c.pick(1, 1, 2, 3),
    )
    options, made = window(c, sizes, taps)
    x = c.x([batch, *sizes, depth])
    if c.name == "CONV_2D":
        w, bias = c.weights([depth * times, *taps, c.usually(depth, 1, 1, depth + 1)])
    else:
        w, bias = c.weights([1, *taps, depth * times], axis=3)
        options["depthMultiplier"] = c.usually(times, 0, times + 1)
    c.op(
        [x, w] if bias < 0 and c.sometimes() else [x, w, bias],
        c.y([batch, *made, depth * times]),
        **options,
    )


@draws("TRANSPOSE_CONV")
def transposed(c):
    layer_type(c)
    (batch, *sizes, depth), taps, units = (
        c.shape(4),
        [c.pick(1, 2, 3) for _ in "hw"],
        c.pick(1, 3, 4),
    )
    options, given = window(c, sizes, taps, dilates=False)
    x, made = c.x([batch, *given, depth]), [batch, *sizes, units]
    w, bias = c.weights([units, *taps, depth])
    c.op([c.index(made), w, x, *[bias] * (bias >= 0 or c.sometimes())], c.y(made), **options)


@draws("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(c):
    layer_type(c)
    (batch, *sizes, depth), taps = c.shape(4), [c.pick(1, 2, 3) for _ in "hw"]
    options, made = window(c, sizes, taps, dilates=False)
    x = c.x(c.usually([batch, *sizes, depth], [*sizes, depth]))
    c.op(
        [x],
        c.y([batch, *made, depth], like=x),
        filterHeight=taps[0],
        filterWidth=taps[1],
        **options,
    )


@draws("FULLY_CONNECTED")
def dense(c):
    layer_type(c)
    (*rows, inner), units, keeps = c.shape(1, 2, 2, 3, 4, 5, 6, 7), c.pick(1, 3, 8), c.sometimes()
    x = c.x([*rows, inner])
    w, bias = c.weights([units, c.usually(inner, inner, inner + 1)])
    y = c.y([*rows, units] if keeps else [prod(rows), units])
    options = {
        "keepNumDims": keeps,
        "weightsFormat": c.usually(0, 0, 1),
        "fusedActivationFunction": c.activation(),
    }
    c.op([x, w] if bias < 0 and c.sometimes() else [x, w, bias], y, **options)


@draws("BATCH_MATMUL")
def product(c):
    layer_type(c)
    *outer, rows, inner, columns = c.shape(3, 4, 4, 5, 5, 6, 7)
    flips = {"adjX": c.sometimes(0.3), "adjY": c.sometimes()}
    a = c.x([*outer, *[rows, inner][:: -1 if flips["adjX"] else 1]])
    b = c.x([*broadcast_from(c, outer), *[inner, columns][:: -1 if flips["adjY"] else 1]])
    c.op([a, b], c.y([*outer, rows, columns], scale=(2.0, 0)), **flips)


@draws("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL")
def reduction(c):
    if c.name == "REDUCE_ALL":
        c.dtype = c.usually("bool", *TYPES)
    x, keeps = c.x(shape := c.shape(1, 2, 3, 4, 4, 5, 6, 7)), c.sometimes()
    axes = c.random.sample(range(len(shape)), c.random.randint(1, len(shape)))
    made = [1 if at in axes else size for at, size in enumerate(shape) if keeps or at not in axes]
    named = [c.pick(at, at, at - len(shape)) for at in axes + c.usually([], axes[:1])]
    c.op(
        [x, c.index(named[0] if len(named) == 1 and c.sometimes() else named)],
        c.y(made, like=x),
        keepDims=keeps,
    )


@draws("ARG_MAX ARG_MIN CUMSUM REVERSE_V2 EXPAND_DIMS")
def along_an_axis(c):
    x = c.x(shape := c.shape(1, 2, 3, 4, 5, 6, 7))
    axis = c.random.randrange(len(shape))
    named = c.pick(axis, axis - len(shape))
    if c.name == "CUMSUM":
        c.op([x, c.index(named)], c.y(shape), exclusive=c.sometimes(), reverse=c.sometimes())
    elif c.name == "REVERSE_V2":
        axes = c.random.sample(range(len(shape)), min(len(shape), c.pick(2, 3)))
        c.op([x, c.index(c.pick([named], axes))], c.y(shape, like=x))
    elif c.name == "EXPAND_DIMS":
        c.op(
            [x, c.index(c.pick(axis, [axis], axis - len(shape) - 1))],
            c.y([*shape[:axis], 1, *shape[axis:]], like=x),
        )
    else:
        dtype = c.usually("int32", "int64")
        y = c.y(shape[:axis] + shape[axis + 1 :], dtype)
        c.op(
            [x, c.index(c.pick(named, [named]))],
            y,
            outputType=getattr(schema.TensorType, dtype.upper()),
        )


@draws("RESHAPE SQUEEZE TRANSPOSE SHAPE BROADCAST_TO FILL")
def layout(c):
    shape = c.shape()
    x = c.x(
        {"BROADCAST_TO": broadcast_from(c, shape), "FILL": c.usually([], [1])}.get(c.name, shape)
    )
    order = c.random.sample(range(len(shape)), len(shape))
    turned = [shape[at] for at in order]
    if c.name == "RESHAPE":
        c.op([x, c.index(turned)], c.y(turned, like=x))
    elif c.name == "SQUEEZE":
        gone = [at for at, size in enumerate(shape) if size == 1]
        named = [c.pick(at, at - len(shape)) for at in gone if c.sometimes()]
        gone = [at % len(shape) for at in named] or gone
        c.op(
            [x],
            c.y([size for at, size in enumerate(shape) if at not in gone], like=x),
            squeezeDims=named,
        )
    elif c.name == "TRANSPOSE":
        c.op([x, c.index(c.usually(order, [at - len(shape) for at in order]))], c.y(turned, like=x))
    elif c.name == "SHAPE":
        dtype = c.usually("int32", "int64")
        c.op([x], c.y([len(shape)], dtype), outType=getattr(schema.TensorType, dtype.upper()))
    else:
        c.op([x, c.index(shape)][:: -1 if c.name == "FILL" else 1], c.y(shape, like=x))


@draws("BROADCAST_ARGS")
def broadcast_args(c):
    c.dtype, shape = c.usually("int32", *TYPES), c.shape(1, 2, 4, 6, 7)
    c.op([c.x([len(shape)], values=shape), c.x([1], values=[1])], c.y([len(shape)]))


@draws("PAD PADV2 MIRROR_PAD")
def pad(c):
    x = c.x(shape := c.shape(1, 2, 3, 4, 4, 5, 6, 7))
    pads = [[c.pick(0, 0, min(1, size - 1)) for _ in "ab"] for size in shape]
    value = [c.x(c.pick([], [1]), like=x)] if c.name == "PADV2" else []
    y = c.y([size + sum(each) for size, each in zip(shape, pads, strict=True)], like=x)
    c.op(
        [x, c.index(pads), *value], y, **({"mode": c.pick(0, 1)} if c.name == "MIRROR_PAD" else {})
    )


@draws("SLICE DYNAMIC_UPDATE_SLICE")
def slicing(c):
    x = c.x(shape := c.shape(1, 2, 3, 4, 5, 6, 7))
    starts = [c.random.randrange(size) for size in shape]
    sizes = [size - start for size, start in zip(shape, starts, strict=True)]
    if c.name == "SLICE":
        c.op(
            [x, c.index(starts), c.index([c.usually(size, -1) for size in sizes])],
            c.y(sizes, like=x),
        )
    else:
        c.op([x, c.x(sizes, like=x), c.index(starts)], c.y(shape, like=x))


@draws("STRIDED_SLICE")
def strided_slice(c):
    x = c.x(shape := c.shape(1, 2, 3, 3, 4, 4, 5))
    keys = [
        c.pick(slice(None), slice(0, size, 2), slice(size - 1, None, -1), slice(-1, size), size - 1)
        for size in shape
    ]
    at = c.random.randrange(len(keys))
    keys = c.pick(
        keys,
        keys,
        keys,
        keys[: at + 1],
        [*keys[:at], ..., *keys[at + c.pick(1, 2) :]],
        [*keys[:at], None, *keys[at:]],
    )
    spans = [
        key
        if isinstance(key, slice)
        else slice(key, key + 1)
        if isinstance(key, int)
        else slice(0, 0)
        for key in keys
    ]

    def mask(holds):
        return sum(1 << i for i, pair in enumerate(zip(keys, spans, strict=True)) if holds(*pair))

    bounds = (
        [s.start or 0 for s in spans],
        [s.stop or 0 for s in spans],
        [s.step or 1 for s in spans],
    )
    c.op(
        [x, *map(c.index, bounds)],
        c.y(np.zeros(shape)[tuple(keys)].shape, like=x),
        beginMask=mask(lambda _, span: span.start is None),
        endMask=mask(lambda _, span: span.stop is None),
        ellipsisMask=mask(lambda key, _: key is ...),
        newAxisMask=mask(lambda key, _: key is None),
        shrinkAxisMask=mask(lambda key, _: isinstance(key, int)),
    )


@draws("GATHER GATHER_ND EMBEDDING_LOOKUP")
def lookup(c):
    x, picks = c.x(shape := c.shape(1, 2, 2, 3, 4, 5, 6, 7)), c.shape(0, 1, 1, 2, 3)
    axis = c.random.randrange(len(shape))
    if c.name == "GATHER":
        shared = c.usually(0, min(axis, 1))
        indices = c.index(c.numbers.integers(0, shape[axis], shape[:shared] + picks))
        y = c.y([*shape[:axis], *picks, *shape[axis + 1 :]], like=x)
        c.op([x, indices], y, axis=c.pick(axis, axis - len(shape)), batchDims=shared)
    elif c.name == "GATHER_ND":
        indices = c.index(c.numbers.integers(0, shape[: axis + 1], [*picks, axis + 1]))
        c.op([x, indices], c.y(picks + shape[axis + 1 :], like=x))
    else:
        y = c.y([3, *shape[1:]], c.pick(c.dtype, "float32"), like=x)
        c.op([c.index(c.numbers.integers(0, shape[0], [3])), x], y)


@draws("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(c):
    x, sizes = c.x(shape := c.shape(3, 4, 4, 4, 4, 4)), c.shape(2)
    y = c.y([shape[0], *sizes, shape[-1]], like=x)
    c.op([x, c.index(sizes)], y, alignCorners=c.sometimes(0.3), halfPixelCenters=c.sometimes())


@draws("DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def blocks(c):
    (batch, *sizes, depth), block = c.shape(3, 4, 4, 4, 5), c.pick(1, 2, 3)
    spread, cells = [batch, *(size * block for size in sizes), depth], block ** len(sizes)
    packed = [batch, *sizes, depth * cells] if "DEPTH" in c.name else [batch * cells, *sizes, depth]
    given, made = (spread, packed) if c.name.startswith("SPACE") else (packed, spread)
    x = c.x(given)
    if "DEPTH" in c.name:
        c.op([x], c.y(made, like=x), blockSize=block)
    else:
        c.op([x, c.index([block] * len(sizes)), c.index([[0, 0]] * len(sizes))], c.y(made, like=x))


def stored(c, shape, dtype, scale):
    tensor = c.g.constant(
        c.numbers.integers(-3, 4, shape), c.usually(dtype, *[dtype] * 30, "int8", "float32")
    )
    return c.quantize(tensor, dtype != "float32" and (scale, 0))


def state(c, shape, dtype, scale):
    shape, is_variable = c.usually(shape, *[shape] * 3, [1, 1]), c.sometimes(0.97)
    return c.quantize(
        c.g.tensor(shape, dtype, isVariable=is_variable), dtype != "float32" and (scale, 0)
    )


@draws("SVDF")
def svdf(c):
    layer_type(c)
    (batch, width, units, memory), rank, is_float = c.shape(4), c.pick(1, 2), c.dtype == "float32"
    narrow, held, wide = ["float32"] * 3 if is_float else ["int8", c.pick("int8", "int16"), "int32"]
    inputs = [
        c.x([batch, width]),
        stored(c, [units * rank, width], narrow, 0.1),
        stored(c, [units * rank, memory], held, 0.1),
        c.usually(stored(c, [units], wide, c.usually(0.01, 0.5)), -1),
        state(c, [batch, memory * units * rank], held, 0.1),
    ]
    c.op(inputs, c.y([batch, units]), rank=rank, fusedActivationFunction=c.pick(0, 1, 1))


@draws("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(c):
    layer_type(c)
    (batch, steps, width, cells), is_time_major = c.shape(4), c.sometimes()
    narrow, held, wide = (
        ["float32"] * 3 if c.dtype == "float32" else ["int8", "int16", BIAS.get(c.dtype, "int32")]
    )
    outer = [steps, batch] if is_time_major else [batch, steps]
    x = c.x([*outer, width])
    scale = (c.scale_of(x) or [1])[0] * c.usually(0.1, 5)
    weights = [stored(c, [cells, size], narrow, 0.1) for size in [width] * 4 + [cells] * 4]
    biases = [stored(c, [cells], wide, scale) for _ in range(4)]
    states = [
        state(c, [batch, cells], c.dtype, 0.01),
        state(c, [batch, cells], c.usually(held, c.dtype), 2**-11),
    ]
    inputs = [x, *weights, -1, -1, -1, *biases, -1, -1, *states, *[-1] * c.usually(4, 0)]
    c.op(inputs, c.y([*outer, cells]), timeMajor=is_time_major, fusedActivationFunction=4)


@draws("CIRCULAR_BUFFER")
def circular_buffer(c):
    c.dtype, (batch, slots, *rest) = c.usually("int8", *TYPES), c.shape(4)
    x = c.x([batch, c.usually(1, 2), *rest])
    c.op([x], c.y([batch, slots, *rest], like=x), custom=flexbuffers.Dumps({"cycles_max": 1}))


@draws("TFLite_Detection_PostProcess")
def detection(c):
    c.dtype, boxes, classes, kept = (
        c.usually("float32", *TYPES),
        c.pick(5, 9),
        c.pick(1, 3),
        c.pick(1, 4),
    )
    options = {
        "max_detections": kept,
        "max_classes_per_detection": c.usually(1, 0),
        "num_classes": classes,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": c.usually(0.5, 0.0, 1.5),
        **{f"{axis}_scale": 5.0 for axis in "xyhw"},
    }
    batch = c.usually(1, 2)
    shapes = (
        [batch, boxes, c.usually(4, 3, 6)],
        [batch, boxes, classes + c.usually(1, 0, 2)],
        [boxes, 4],
    )
    outputs = [c.g.tensor(shape) for shape in ([1, kept, 4], [1, kept], [1, kept], [1])]
    c.op(list(map(c.x, shapes)), *outputs[: c.usually(4, 3)], custom=flexbuffers.Dumps(options))
