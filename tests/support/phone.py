"""Generated networks, and what LiteRT really does with them: its partitions and its heap.

A network is a random graph in one precision. It draws on every operator that has packed weights
or scratch, and on operators and options that XNNPACK refuses, which split it into partitions.
"""

import gc
import random
import tempfile
from concurrent.futures.process import BrokenProcessPool
from math import prod
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import tflops
from support.builder import RELU, SAME, VALID, graph
from support.runtimes import in_a_helper

# For each precision, the type of the data and the type in which weights are stored.
PRECISIONS = {
    "float32": ("float32", "float32"),
    "float16": ("float32", "float16"),
    "weight-only": ("float32", "int8"),
    "dynamic-range": ("float32", "int8"),
    "dynamic-int4": ("float32", "int4"),
    "int8": ("int8", "int8"),
    "uint8": ("uint8", "uint8"),
    "int16": ("int16", "int8"),
}
_MOST_ELEMENTS = 600_000
_LAYERS = []


def layer(*precisions, weight=1):
    """Register a method that adds a layer, for these precisions or else for all."""

    def register(method):
        _LAYERS.extend([(method, precisions or tuple(PRECISIONS))] * weight)
        return method

    return register


FLOAT = ("float32", "float16", "weight-only", "dynamic-range", "dynamic-int4")
EIGHT_BIT = ("int8", "uint8")


def quantization(scales, zero_point=0, axis=0):
    found = schema.QuantizationParametersT()
    found.scale, found.zeroPoint = list(scales), [zero_point] * len(scales)
    found.quantizedDimension = axis
    return found


class Network:
    """Each layer takes a tensor of rank 4 and returns another."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.precision = list(PRECISIONS)[seed % len(PRECISIONS)]
        self.dtype, self.weight_type = PRECISIONS[self.precision]
        self.zero_point = {"int8": self.pick(0, -128, 5), "uint8": 128}.get(self.dtype, 0)
        self.g = graph()
        shape = (self.pick(1, 1, 1, 2), *self.sizes(2, 12, 72), self.random.randint(1, 40))
        self.made = [self.tensor(shape)]
        self.g.table.inputs = self.made[:]
        layers = [method for method, precisions in _LAYERS if self.precision in precisions]
        for _ in range(self.random.randint(1, 14)):
            small = [each for each in self.made if prod(self.shape(each)) <= _MOST_ELEMENTS]
            x = small[-1] if self.random.random() < 0.8 else self.pick(*small)
            self.made.append(self.pick(*layers)(self, x))
        operators = self.g.table.operators
        read = {tensor for op in operators for tensor in op.inputs}
        self.g.returns(*(t for op in operators for t in op.outputs if t not in read))

    def pick(self, *choices):
        return self.random.choice(choices)

    def sizes(self, count, least, most):
        return [self.random.randint(least, most) for _ in range(count)]

    def shape(self, x):
        return self.g.shape_of(x)

    def tensor(self, shape, dtype=None, scale=1.0, zero_point=None):
        dtype = dtype or self.dtype
        if dtype not in ("int8", "uint8", "int16"):
            return self.g.tensor(shape, dtype)
        zero_point = self.zero_point if zero_point is None else zero_point
        return self.g.tensor(shape, dtype, quantization=quantization([scale], zero_point))

    def op(self, name, inputs, shape, dtype=None, scale=1.0, **options):
        return self.g.connect(name, inputs, [self.tensor(shape, dtype, scale)], **options)[0]

    def ints(self, *values):
        return self.g.constant(values)

    def scales(self, channels):
        return [0.01 + i / 1e5 for i in range(1 if self.dtype == "uint8" else channels)]

    def stored(self, shape, dtype, **fields):
        data = bytes((prod(shape) + 1) // 2) if dtype == "int4" else np.ones(shape, dtype).tobytes()
        return self.g.tensor(shape, dtype, buffer=self.g.model.buffer(data), **fields)

    def weights(self, *shape, axis=0):
        if self.weight_type in ("float32", "float16"):
            weights = self.stored(shape, self.weight_type)
        else:
            scales = self.scales(shape[axis])
            found = quantization(scales, 128 * (self.dtype == "uint8"), axis * (len(scales) > 1))
            weights = self.stored(shape, self.weight_type, quantization=found)
        is_expanded = self.precision in ("float16", "weight-only")
        return self.g.op("DEQUANTIZE", [weights], shape) if is_expanded else weights

    def bias(self, channels):
        if self.dtype == "float32":
            return self.weights(channels) if self.precision == "float16" else self.g.ones(channels)
        dtype = "int64" if self.dtype == "int16" else "int32"
        return self.stored([channels], dtype, quantization=quantization(self.scales(channels)))

    def constant(self, *shape):
        if self.dtype == "float32":
            return self.weights(*shape) if self.precision == "float16" else self.g.ones(*shape)
        return self.stored(shape, self.dtype, quantization=quantization([1.0], self.zero_point))

    def window(self, x, size, stride, dilation=1):
        """Return a window's options, and the height and width of its output."""
        reach, sides = (size - 1) * dilation + 1, self.shape(x)[1:3]
        padding = self.pick(SAME, VALID) if min(sides) >= reach else SAME
        out = [-(-(side - (reach - 1) * (padding == VALID)) // stride) for side in sides]
        return {"padding": padding, "strideH": stride, "strideW": stride}, out

    def convolve(self, name, x, shape_of_weights, channels, axis, **more):
        size, stride = self.pick(1, 1, 3, 3, 5, 7), self.pick(1, 1, 2)
        dilation = self.pick(1, 1, 1, 2) if stride == 1 else 1
        options, out = self.window(x, size, stride, dilation)
        weights = self.weights(*shape_of_weights(size), axis=axis)
        return self.op(
            name,
            [x, weights, self.bias(channels)],
            (self.shape(x)[0], *out, channels),
            dilationHFactor=dilation,
            dilationWFactor=dilation,
            **options,
            **more,
        )

    @layer(weight=6)
    def conv(self, x):
        depth = self.shape(x)[3]
        groups = self.pick(1, 1, 1, 1, 2) if depth % 2 == 0 else 1
        channels = groups * self.random.randint(1, 48)
        shape = lambda size: (channels, size, size, depth // groups)  # noqa: E731
        return self.convolve("CONV_2D", x, shape, channels, axis=0)

    @layer("float32", "float16")
    def conv_with_computed_weights(self, x):
        batch, height, width, depth = self.shape(x)
        weights = self.g.like("NEG", self.weights(8, 3, 3, depth))
        inputs = [x, weights, self.bias(8)]
        return self.op("CONV_2D", inputs, (batch, height, width, 8), strideH=1, strideW=1)

    @layer("float32", "float16", "weight-only", "dynamic-range", "int16", *EIGHT_BIT, weight=3)
    def depthwise(self, x):
        multiplier = self.pick(1, 1, 1, 2)
        channels = self.shape(x)[3] * multiplier
        shape = lambda size: (1, size, size, channels)  # noqa: E731
        return self.convolve("DEPTHWISE_CONV_2D", x, shape, channels, 3, depthMultiplier=multiplier)

    def computed(self, shape):
        """Return an int32 tensor with these values, which XNNPACK does not take as a constant."""
        parts = [self.g.constant(size) for size in shape]
        return self.g.op("PACK", parts, [len(shape)], "int32", valuesCount=len(shape))

    @layer("float32", "float16", "weight-only", "dynamic-range", *EIGHT_BIT, weight=2)
    def transpose_conv(self, x):
        batch, height, width, depth = self.shape(x)
        size, stride, channels = self.pick(1, 2, 3, 4), self.pick(1, 2), self.random.randint(1, 24)
        shape = (batch, height * stride, width * stride, channels)
        target = self.computed(shape) if self.random.random() < 0.3 else self.ints(*shape)
        inputs = [target, self.weights(channels, size, size, depth), x]
        return self.op("TRANSPOSE_CONV", inputs, shape, strideH=stride, strideW=stride)

    @layer("float32")
    def conv_3d(self, x):
        batch, height, width, depth = self.shape(x)
        volume = self.reshape_to(x, (batch, 1, height, width, depth))
        steps = dict.fromkeys(("strideD", "strideH", "strideW"), 1)
        size, shape = self.pick(1, 3), (batch, 1, height, width, 6)
        if self.pick(True, False):
            y = self.op("CONV_3D", [volume, self.g.ones(1, size, size, depth, 6)], shape, **steps)
        else:
            inputs = [self.ints(*shape), self.g.ones(1, size, size, 6, depth), volume]
            y = self.op("CONV_3D_TRANSPOSE", inputs, shape, **steps)
        return self.reshape_to(y, (batch, height, width, 6))

    @layer(weight=3)
    def dense(self, x):
        *rows, depth = self.shape(x)
        units = self.random.randint(1, 96)
        inputs = [x, self.weights(units, depth), self.pick(self.bias, lambda _: -1)(units)]
        if self.pick(True, False):
            return self.op("FULLY_CONNECTED", inputs, (*rows, units), keepNumDims=True)
        flat = self.op("FULLY_CONNECTED", inputs, (prod(rows), units), keepNumDims=False)
        return self.reshape_to(flat, (*rows, units))

    @layer(*FLOAT, "int8", "int16", weight=2)
    def matmul(self, x):
        batch, height, width, depth = self.shape(x)
        if self.precision in ("float32", "dynamic-range") and self.pick(True, False):
            inputs = [x, self.weights(depth, 20, axis=1)]
            return self.op("BATCH_MATMUL", inputs, (batch, height, width, 20), adjY=False)
        if self.pick(True, False):
            return self.op("BATCH_MATMUL", [x, x], (batch, height, width, width), adjY=True)
        swapped = self.op("TRANSPOSE", [x, self.ints(0, 1, 3, 2)], (batch, height, depth, width))
        return self.op("BATCH_MATMUL", [x, swapped], (batch, height, width, width), adjY=False)

    @layer(weight=2)
    def pool(self, x):
        size, stride = self.pick(1, 2, 3, 5), self.pick(1, 2, 3)
        options, out = self.window(x, size, stride)
        shape = (self.shape(x)[0], *out, self.shape(x)[3])
        name = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
        return self.op(name, [x], shape, filterHeight=size, filterWidth=size, **options)

    @layer()
    def resize(self, x):
        batch, _, _, depth = self.shape(x)
        size = self.sizes(2, 8, 90)
        name = self.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        target = self.computed(size) if self.random.random() < 0.2 else self.ints(*size)
        return self.op(name, [x, target], (batch, *size, depth), alignCorners=False)

    @layer(weight=2)
    def pad(self, x):
        batch, height, width, depth = self.shape(x)
        more = self.pick(0, 0, 0, 2)
        paddings = [[0, 0], [1, 1], [1, 2], [0, more]]
        stored = self.g.constant(paddings, self.pick("int32", "int32", "int64"))
        padded = self.op("PAD", [x, stored], (batch, height + 2, width + 3, depth + more))
        return self.conv(padded) if self.pick(True, False) else padded

    @layer(weight=3)
    def binary(self, x):
        shape = self.shape(x)
        alike = [each for each in self.made if self.shape(each) == shape]
        sizes = self.pick(None, None, (1,), shape[3:])
        other = self.constant(*sizes) if sizes else self.pick(*alike or [x])
        name = self.pick("ADD", "MUL", "SUB", "MAXIMUM")
        if name == "MAXIMUM":
            return self.op(name, [x, other], shape)
        activation = self.pick(0, 0, RELU)
        if self.dtype in EIGHT_BIT and self.random.random() < 0.2:  # scales that are far apart
            wide = self.op(name, [x, other], shape, scale=2.0**11, fusedActivationFunction=0)
            return self.op("QUANTIZE", [wide], shape)
        return self.op(name, [x, other], shape, fusedActivationFunction=activation)

    @layer(*FLOAT, *EIGHT_BIT, weight=2)
    def unary(self, x):
        floats = ("GELU", "SQUARE", "ABS", "TANH", "SIGN", "LOG_SOFTMAX")
        name = self.pick("RELU", "RELU6", "HARD_SWISH", *floats * (self.dtype == "float32"))
        if name == "GELU":
            return self.op(name, [x], self.shape(x), approximate=False)
        return self.op(name, [x], self.shape(x))

    @layer(*FLOAT, *EIGHT_BIT)
    def leaky_relu(self, x):
        return self.op("LEAKY_RELU", [x], self.shape(x), alpha=self.pick(0.1, 0.001, 0.0))

    @layer(*FLOAT)
    def softmax(self, x):
        return self.op("SOFTMAX", [x], self.shape(x), beta=self.pick(1.0, 1.0, 0.5))

    @layer(*FLOAT)
    def prelu(self, x):
        slope = self.pick(x, self.constant(self.shape(x)[3]))
        return self.op("PRELU", [x, slope], self.shape(x))

    @layer(*EIGHT_BIT)
    def float_island(self, x):
        shape = self.shape(x)
        y = self.op("DEQUANTIZE", [x], shape, "float32")
        for _ in range(self.pick(1, 2)):
            y = self.op(self.pick("ABS", "ELU", "SIGN"), [y], shape, "float32")
        return self.op("QUANTIZE", [y], shape)

    @layer(weight=2)
    def reduce(self, x):
        source = x
        if self.dtype == "float32" and self.pick(True, False):
            source = self.op("MUL", [x, x], self.shape(x), fusedActivationFunction=0)
        name = self.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX")
        axes = self.pick((1, 2), (3,))
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shape(x))]
        reduced = self.op(name, [source, self.ints(*axes)], shape, keepDims=True)
        return self.op("ADD", [x, reduced], self.shape(x), fusedActivationFunction=0)

    def reshape_to(self, x, shape):
        return self.op("RESHAPE", [x, self.ints(*shape)], shape)

    @layer(weight=2)
    def reshape(self, x):
        shape = self.shape(x)
        flat = self.op("RESHAPE", [x, self.ints(self.pick(-1, prod(shape)))], [prod(shape)])
        target = self.computed(shape) if self.random.random() < 0.3 else self.ints(*shape)
        return self.op("RESHAPE", [flat, target], shape)

    @layer()
    def expand_and_squeeze(self, x):
        shape = self.shape(x)
        expanded = self.op("EXPAND_DIMS", [x, self.g.constant(0)], (1, *shape))
        return self.op("SQUEEZE", [expanded], shape, squeezeDims=[0])

    @layer()
    def concatenate_and_split(self, x):
        *rows, depth = self.shape(x)
        count = self.pick(2, 2, 3, 5, 6)
        joined = self.op("CONCATENATION", [x] * count, (*rows, depth * count), axis=3)
        parts = [self.tensor((*rows, depth)) for _ in range(count)]
        return self.g.connect("SPLIT", [self.g.constant(3), joined], parts, numSplits=count)[0]

    @layer()
    def slice(self, x):
        batch, height, width, depth = self.shape(x)
        start, step = self.ints(0, 0, 0, 0), self.pick(1, 2)
        if self.pick(True, False):
            inputs = [x, start, self.ints(-1, -(-height // 2), width, depth)]
            return self.op("SLICE", inputs, (batch, -(-height // 2), width, depth))
        inputs = [x, start, self.ints(*self.shape(x)), self.ints(1, step, 1, 1)]
        shape = (batch, -(-height // step), width, depth)
        return self.op("STRIDED_SLICE", inputs, shape, beginMask=0)

    @layer(*FLOAT, *EIGHT_BIT)
    def space_to_depth(self, x):
        batch, height, width, depth = self.shape(x)
        if height % 2 or width % 2:
            return self.op(
                "TILE", [x, self.ints(1, 2, 2, 1)], (batch, 2 * height, 2 * width, depth)
            )
        deep = self.op(
            "SPACE_TO_DEPTH", [x], (batch, height // 2, width // 2, 4 * depth), blockSize=2
        )
        return self.op("DEPTH_TO_SPACE", [deep], self.shape(x), blockSize=2)

    @layer(*FLOAT)
    def add_n(self, x):
        return self.op("ADD_N", [x, x, x], self.shape(x))

    @layer("float32", "dynamic-range")
    def lstm(self, x):
        batch, height, width, depth = self.shape(x)
        rows, units = batch * height, self.random.randint(4, 64)

        def matrix(columns):
            if self.precision == "float32":
                return self.g.ones(units, columns)
            return self.stored((units, columns), "int8", quantization=quantization([0.01]))

        inputs = [self.reshape_to(x, (rows, width, depth))]
        inputs += [matrix(columns) for columns in (depth, units) for _ in range(4)]
        inputs += [-1] * 3 + [self.g.ones(units) for _ in range(4)] + [-1] * 2
        inputs += [self.g.state(rows, units), self.g.state(rows, units)]
        y = self.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (rows, width, units), timeMajor=False)
        return self.reshape_to(y, (batch, height, width, units))

    @layer("float32")
    def fft(self, x):
        batch, height, _, _ = self.shape(x)
        shape = (batch, height, 32, 17)
        spectrum = self.op("RFFT2D", [x, self.ints(32, 32)], shape, "complex64")
        return self.op("COMPLEX_ABS", [spectrum], shape)

    @layer("float32", "int8")
    def variable(self, x):
        name, shape = f"v{len(self.made)}", self.shape(x)
        handle = self.g.op("VAR_HANDLE", [], (), "resource", sharedName=name)
        self.g.connect("ASSIGN_VARIABLE", [handle, x], [])
        return self.op("READ_VARIABLE", [handle], shape)

    @layer("float32", "dynamic-range")
    def attention(self, x):
        body = self.g.model.graph()
        query, _, _ = (body.input(self.shape(x)) for _ in range(3))
        body.like("RELU", query)
        options = {"decompositionSubgraphIndex": body.index, "compositeAttributes": NO_ATTRIBUTES}
        name = self.pick("odml.scaled_dot_product_attention", "odml.other")
        output = self.tensor(self.shape(x))
        return self.g.connect("STABLEHLO_COMPOSITE", [x, x, x], [output], name=name, **options)[0]

    @layer("float32")
    def half_precision(self, x):
        shape = self.shape(x)
        y = self.op("CAST", [x], shape, "float16")
        y = self.op("ADD", [y, y], shape, "float16", fusedActivationFunction=0)
        return self.op("CAST", [self.op("TANH", [y], shape, "float16")], shape)


NO_ATTRIBUTES = [0, 0, 1, 0, 0, 36, 1]  # an empty FlexBuffers map


def observed(path):
    """Return LiteRT's partitions, the operators that it leaves out of them, and its heap."""
    from ai_edge_litert.interpreter import Interpreter

    from tflops.profiles.heap import heap_of

    try:
        interpreter = Interpreter(model_path=path, num_threads=1)
        interpreter.allocate_tensors()
        nodes = interpreter._get_ops_details()
        del interpreter
        gc.collect()
        heap = heap_of(path, None, [])
    except (RuntimeError, ValueError):
        return None
    ops = [node for node in nodes if node["op_name"] != "DELEGATE"]
    partitions = [node for node in nodes if node["op_name"] == "DELEGATE"]
    made_by = {int(tensor): op for op in ops for tensor in op["outputs"]}
    # The runtime shows only a partition's borders, so its operators are found from its outputs.
    delegated = set()
    for partition in partitions:
        pending = [int(tensor) for tensor in partition["outputs"]]
        while pending:
            op = made_by.get(pending.pop())
            if op and op["index"] not in delegated:
                delegated.add(op["index"])
                pending += [int(t) for t in op["inputs"] if t not in partition["inputs"]]
    return len(partitions), {op["index"] for op in ops} - delegated, heap


def trial(seed):
    network = Network(seed)
    model = network.g.build()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "network.tflite")).write_bytes(model)
        try:
            real = in_a_helper(observed, str(path))
        except BrokenProcessPool:
            real = None
    if real is None:
        return ["LiteRT does not run it"], []
    partitions, left_out, heap = real
    report, faults = tflops.analyze(model), []
    found = report.litert
    if found.partitions != partitions:
        faults.append(f"{found.partitions} partitions, and LiteRT has {partitions}")
    # An operator on a variable need not lead to an output, so the search above may miss it.
    rows = [row for row in report.ops if row.depth == 0 and "VAR" not in row.type]
    has_variables = len(rows) < len([row for row in report.ops if row.depth == 0])
    for row in rows:
        is_seen_delegated = row.index not in left_out
        if row.xnnpack != is_seen_delegated and (is_seen_delegated or not has_variables):
            faults.append(f"{row.type} #{row.index} is predicted wrongly: {row.xnnpack_reason}")
    if found.reason or not found.ram_low_bytes <= heap <= found.ram_high_bytes:
        predicted = found.reason or f"{found.ram_low_bytes} to {found.ram_high_bytes}"
        faults.append(f"the heap is {heap}, and the prediction is {predicted}")
    labels = [network.precision, "several partitions" if partitions > 1 else "one partition"]
    if not found.reason and heap > 10**6:
        is_narrow = found.ram_high_bytes <= 1.3 * found.ram_low_bytes
        labels.append("large and narrow" if is_narrow else "large and wide")
    return labels, faults
