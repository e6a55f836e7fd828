"""Write small models operator by operator, with LiteRT's own schema bindings."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU = schema.ActivationFunctionType.RELU
UNIT_STRIDES = {"strideH": 1, "strideW": 1}
_OPTIONS = {
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "BATCH_MATMUL": "BatchMatMul",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    "BIDIRECTIONAL_SEQUENCE_RNN": "BidirectionalSequenceRNN",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTM",
    "STABLEHLO_COMPOSITE": "StableHLOComposite",
    **{name: name for name in ("RNN", "LSTM", "SVDF")},
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"), "Pool2D"),
    **dict.fromkeys(
        ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ALL"), "Reducer"
    ),
}


class Graph:
    """A subgraph. Methods return tensor indices."""

    def __init__(self, model):
        self.model = model
        self.index = len(model.table.subgraphs)
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.operators = [], []
        self.table.inputs, self.table.outputs = [], []
        model.table.subgraphs.append(self.table)
        model.graphs.append(self)

    def tensor(self, shape=(), dtype="float32", name=None, zero_point=None, **fields):
        """A size of -1 is open, and is stored as 1 just as the converter does."""
        tensor = schema.TensorT()
        tensor.shape = [1 if size < 0 else size for size in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        tensor.type = getattr(schema.TensorType, dtype.upper()) if isinstance(dtype, str) else dtype
        tensor.name = f"t{len(self.table.tensors)}" if name is None else name
        tensor.hasRank = True
        if zero_point is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [1.0], [zero_point]
        vars(tensor).update(fields)
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1

    def input(self, shape=(), dtype="float32", **fields):
        self.table.inputs.append(self.tensor(shape, dtype, **fields))
        return self.table.inputs[-1]

    def constant(self, values, dtype="int32", **fields):
        array = np.asarray(values, dtype)
        return self.tensor(array.shape, dtype, buffer=self.model.buffer(array.tobytes()), **fields)

    def ones(self, *shape, dtype="float32", **fields):
        return self.constant(np.ones(shape), dtype, **fields)

    def state(self, *shape):
        return self.tensor(shape, isVariable=True)

    def op(self, name, inputs, /, shape=(), dtype="float32", **options):
        """Add an operator with one output of this stored shape."""
        output = self.tensor(shape, dtype)
        self.connect(name, inputs, [output], **options)
        return output

    def connect(self, name, inputs, outputs, /, custom=None, **options):
        op = schema.OperatorT()
        op.opcodeIndex, op.inputs, op.outputs = self.model.code(name), list(inputs), list(outputs)
        op.customOptions = custom and list(custom)
        if options:
            kind = _OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            table = getattr(schema, kind + "T")()
            assert set(options) <= set(vars(table)), vars(table)
            vars(table).update(options)
            if hasattr(schema.BuiltinOptions, kind):
                op.builtinOptionsType, op.builtinOptions = (
                    getattr(schema.BuiltinOptions, kind),
                    table,
                )
            else:
                op.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
                op.builtinOptions2 = table
        self.table.operators.append(op)
        self.table.outputs = list(outputs)
        return outputs

    def shape_of(self, tensor):
        found = self.table.tensors[tensor]
        return tuple(found.shapeSignature or found.shape)

    def dense(self, x, units, name=None, bias=False, **options):
        *rows, inner = self.shape_of(x)
        inputs = [x, self.ones(units, inner), self.ones(units) if bias else -1]
        output = self.tensor((*rows, units), name=name)
        return self.connect("FULLY_CONNECTED", inputs, [output], keepNumDims=True, **options)[0]

    def like(self, name, /, *inputs, **options):
        """Add an operator whose output is shaped and typed like its first input."""
        return self.op(
            name, inputs, self.shape_of(inputs[0]), self.table.tensors[inputs[0]].type, **options
        )

    def returns(self, *tensors):
        self.table.outputs = list(tensors)
        return self.index

    def build(self):
        return self.model.build()


class Model:
    def __init__(self):
        self.table = schema.ModelT()
        self.table.version = 3
        self.table.subgraphs, self.table.operatorCodes = [], []
        self.table.buffers, self.table.signatureDefs = [schema.BufferT()], []
        self.codes, self.graphs = {}, []

    def graph(self):
        return Graph(self)

    def buffer(self, data=b"", **fields):
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(data, np.uint8) if data else None
        vars(buffer).update(fields)
        self.table.buffers.append(buffer)
        return len(self.table.buffers) - 1

    def code(self, name):
        if name not in self.codes:
            code = schema.OperatorCodeT()
            number = name if isinstance(name, int) else getattr(schema.BuiltinOperator, name, None)
            if number is None:
                number, code.customCode = schema.BuiltinOperator.CUSTOM, name
            code.builtinCode, code.deprecatedBuiltinCode = number, min(number, 127)
            self.codes[name] = len(self.table.operatorCodes)
            self.table.operatorCodes.append(code)
        return self.codes[name]

    def signature(self, name, graph, **inputs):
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex, signature.inputs = name, graph.index, []
        for key, tensor in inputs.items():
            signature.inputs.append(schema.TensorMapT())
            signature.inputs[-1].name, signature.inputs[-1].tensorIndex = key, tensor
        self.table.signatureDefs.append(signature)

    def build(self):
        return packed(self.table)


def graph():
    return Model().graph()


def packed(table):
    builder = flatbuffers.Builder(1024)
    builder.Finish(table.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpacked(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def node_def(name, attributes):
    """A Flex operator's options: its name, and its attributes as a protocol buffer."""

    def varint(number):
        number %= 2**64
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    def field(number, content):
        return bytes([number << 3 | 2]) + varint(len(content)) + content

    def value(given):
        if isinstance(given, list):
            return field(1, field(3, b"".join(map(varint, given))))
        return field(2, given.encode()) if isinstance(given, str) else b"\x18" + varint(given)

    entries = (field(1, key.encode()) + field(2, value(each)) for key, each in attributes.items())
    return flexbuffers.Dumps([name, b"".join(field(5, entry) for entry in entries)])


def mlp(*widths, names="layer{}"):
    """Dense layers with no bias, so the MACs are the products of neighbouring widths."""
    g = graph()
    x = g.input((1, widths[0]), name="x")
    for i, units in enumerate(widths[1:]):
        x = g.dense(x, units, name=names.format(i))
    return g.build()


def with_signatures(**units):
    """Each signature is a dense layer from 4 inputs to its number of units."""
    model = Model()
    for name, count in units.items():
        g = model.graph()
        g.dense(g.input((1, 4)), count)
        model.signature(name, g)
    return model.build()


def with_mystery(*widths, name="Mystery"):
    """An `mlp` that ends in an operator that nobody knows."""
    g = graph()
    x = g.input((1, widths[0]), name="x")
    for units in widths[1:]:
        x = g.dense(x, units)
    g.like(name, x)
    return g.build()


def chain(length, op="ADD"):
    g = graph()
    x, weights, bias = g.input((1, 4, 4, 4)), g.ones(4, 1, 1, 4), g.ones(4)
    for _ in range(length):
        if op == "CONV_2D":
            x = g.like(op, x, weights, bias, **UNIT_STRIDES)
        else:
            x = g.like(op, x, x, fusedActivationFunction=0)
    return g.build()


def fan(width):
    """One input to `width` branches, all alive at once, and then summed one by one."""
    g = graph()
    x = g.input((1, 4))
    total, *branches = (g.like("RELU", x) for _ in range(width))
    for branch in branches:
        total = g.like("ADD", total, branch, fusedActivationFunction=0)
    return g.build()


def huge(path, layers=3, width=16384):
    """Dense layers whose float weights lie after the flatbuffer, in a sparse file."""
    g, size, start = graph(), 4 * width * width, 2**16
    x = g.input((1, width))
    for i in range(layers):
        weights = g.tensor(
            (width, width), buffer=g.model.buffer(offset=start + i * size, size=size)
        )
        x = g.like("FULLY_CONNECTED", x, weights, -1)
    with open(path, "wb") as file:
        file.write(g.build())
        file.truncate(start + layers * size)


def many_signatures(count, variables=5):
    """Each has variables of its own, which it adds its input to. One subgraph sets them all."""
    model = Model()
    graphs, start = [model.graph() for _ in range(count)], model.graph()
    for g in graphs:
        x = g.input((1, 4))
        g.connect("CALL_ONCE", [], [], initSubgraphIndex=start.index)
        for name in (f"{g.index}.{i}" for i in range(variables)):
            first, handle = (
                each.op("VAR_HANDLE", [], (), "resource", sharedName=name) for each in (start, g)
            )
            start.connect("ASSIGN_VARIABLE", [first, start.ones(1, 4)], [])
            x = g.like("ADD", x, g.op("READ_VARIABLE", [handle], (1, 4)))
            g.connect("ASSIGN_VARIABLE", [handle, x], [])
        g.returns(x)
        model.signature(f"step_{g.index}", g)
    return model.build()
