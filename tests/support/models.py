"""Small models that several tests and the fuzzer share."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.builder import Model, graph


def loop(start, comparison, bound, step, work=lambda body, i, x: body.dense(x, 4)):
    """`for (i = start; i <comparison> bound; i += step) x = work(x)`"""
    model = Model()
    main, condition, body = model.graph(), model.graph(), model.graph()
    (i, _), (j, x) = ((g.input((), "int32"), g.input((1, 4))) for g in (condition, body))
    condition.op(comparison, [i, condition.constant(bound)], dtype="bool")
    body.returns(body.like("ADD", j, body.constant(step)), work(body, j, x))
    outputs = [main.tensor((), "int32"), main.tensor((1, 4))]
    inputs = [main.constant(start), main.input((1, 4))]
    main.connect("WHILE", inputs, outputs, condSubgraphIndex=1, bodySubgraphIndex=2)
    return main


def sized_by_the_counter(body, i, x):
    shape = body.op("PACK", [i, body.constant(4)], (2,), "int32", valuesCount=2)
    body.dense(body.op("FILL", [shape, body.ones()], (-1, 4)), 1)
    return x


def branching(name, selector, *widths):
    main = Model().graph()
    for width in widths:
        g = main.model.graph()
        x = g.input((1, 4))
        g.dense(g.dense(x, width), 4) if width else g.like("Mystery", x)
    options = {"branchSubgraphIndices": list(range(1, len(widths) + 1))}
    if name == "IF":
        options = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    main.op(name, [selector(main), main.input((1, 4))], (1, 4), **options)
    return main.build()


def nested(levels, calls=1, recursive=False):
    model = Model()
    for level in range(levels + 1):
        g = model.graph()
        x = g.input((1, 4))
        for _ in range(calls if level < levels or recursive else 0):
            callee = (level + 1) % (levels + 1)
            x = g.like("STABLEHLO_COMPOSITE", x, name="my.block", decompositionSubgraphIndex=callee)
    g.dense(x, 4)
    return model.build()


def blockwise():
    g = graph()
    weights = g.tensor((4, 64), "int4", zero_point=0, buffer=g.model.buffer(bytes(128)))
    details = schema.BlockwiseQuantizationT()
    details.scales, details.zeroPoints, details.blockSize = g.ones(4, 2, dtype="float16"), -1, 32
    quantization = g.table.tensors[weights].quantization
    quantization.detailsType, quantization.details = (
        schema.QuantizationDetails.BlockwiseQuantization,
        details,
    )
    g.op("FULLY_CONNECTED", [g.input((1, 64)), weights])
    return g


def external_weights():
    g = graph()
    external = schema.ExternalBufferT()
    external.id, external.length = 77, 96
    g.model.table.externalBuffers = [external]
    g.op("FULLY_CONNECTED", [g.input((1, 4)), g.tensor((6, 4), externalBuffer=77)])
    return g


def variable_weights(rewritten):
    model = Model()
    g, init = model.graph(), model.graph()
    handles = [each.op("VAR_HANDLE", [], dtype="resource", sharedName="w") for each in (g, init)]
    init.connect("ASSIGN_VARIABLE", [handles[1], init.ones(4, 4)], [])
    g.connect("CALL_ONCE", [], [], initSubgraphIndex=init.index)
    (weights,) = g.connect("READ_VARIABLE", [handles[0]], [g.tensor(hasRank=False)])
    y = g.like("FULLY_CONNECTED", g.input((4, 4)), weights)
    if rewritten:
        g.connect("ASSIGN_VARIABLE", [handles[0], y], [])
    g.returns(y)
    return g


BATCH, STEPS, WIDTH, CELLS = 2, 5, 3, 4


def lstm_weights(g, gates=4, projection=None):
    def per_gate(*shape):
        return [-1] * (4 - gates) + [g.ones(*shape) for _ in range(gates)]

    projector = g.ones(projection, CELLS) if projection else -1
    recurrent = per_gate(CELLS, projection or CELLS)
    return [*per_gate(CELLS, WIDTH), *recurrent, -1, -1, -1, *per_gate(CELLS), projector, -1]


HOSTILE = '=cmd|<img src=x onerror="alert(1)">[a](b)\x1b[2J\x9b\n|'


def ethos_u(*commands, product=0):
    """One operator with this command stream, in the first payload format."""
    header = [int.from_bytes(b"COP1", "little"), 1, product << 28 | 7, 0, 2 | len(commands) << 16]
    payload = np.array([*header, *commands], "<u4").view(np.uint8)
    g = graph()
    constants = [g.constant(payload, "uint8"), g.ones(48, dtype="uint8")]
    scratch = g.tensor((640,), "uint8")
    g.op(
        "ethos-u",
        [*constants, scratch, scratch, g.input((1, 4, 4, 8), "int8")],
        (1, 4, 4, 2),
        "int8",
    )
    return g.build()


# Sets the input depth, the output's width, height and depth and a 3x3 window, and convolves.
NPU_CONVOLUTION = [
    *(
        code | (size - 1) << 16
        for code, size in {0x104: 8, 0x111: 4, 0x112: 4, 0x113: 2, 0x120: 3, 0x121: 3}.items()
    ),
    0x002,
]


def until_the_data_say(units):
    """A loop whose length depends on the data, with 8 MACs for each unit in an iteration."""
    model = Model()
    main, condition, body = model.graph(), model.graph(), model.graph()
    total = condition.op(
        "SUM", [condition.input((1, 4)), condition.constant([0, 1])], keepDims=False
    )
    condition.op("LESS", [total, condition.ones()], dtype="bool")
    body.dense(body.dense(body.input((1, 4)), units), 4)
    main.like("WHILE", main.input((1, 4)), condSubgraphIndex=1, bodySubgraphIndex=2)
    return main.build()
