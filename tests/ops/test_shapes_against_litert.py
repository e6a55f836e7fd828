"""Inferred shapes and folded values are those that LiteRT has after a resize and a run."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tflops
from support import fixture
from support.builder import SAME, VALID, graph, unpacked
from support.runtimes import litert

sizes = st.integers(1, 6)
shapes = st.lists(sizes, min_size=1, max_size=4)


def assert_same_shapes(model, *input_shapes):
    _, actual = litert(model, *input_shapes)
    ops = unpacked(model).subgraphs[0].operators
    rows = [row for row in tflops.analyze(model, input_shapes=input_shapes).ops if not row.depth]
    assert [row.outputs for row in rows] == [tuple(actual[t] for t in op.outputs) for op in ops]


@pytest.mark.parametrize("name", ["cnn", "cnn_int8", "lstm", "norms", "growing_loop", "sparse"])
def test_at_the_stored_size(name):
    assert_same_shapes(fixture(name).read_bytes())


@given(sizes, sizes, sizes)
@pytest.mark.slow
def test_resized_fixtures(a, b, c):
    resized = {
        "cnn": (a, 32, 32, 3),
        "any_size": (a, 2 * b, 2 * c, 3),
        "attention": (a, b, 16),
        "spectrogram": (1, 64 + 13 * a * b),
        "nested_loops": (a, 4),
    }
    for name, shape in resized.items():
        assert_same_shapes(fixture(name).read_bytes(), shape)


def axis_of(draw, shape, extra=0):
    return draw(st.integers(-len(shape) - extra, len(shape) + extra - 1))


def each(draw, shape, low, high):
    return [draw(st.integers(low, high)) for _ in shape]


def strided_slice(g, draw, x, shape):
    masks = {name: draw(st.integers(0, 2 ** len(shape) - 1)) for name in ("beginMask", "endMask")}
    begins, ends = each(draw, shape, -7, 7), each(draw, shape, -7, 7)
    strides = [draw(st.sampled_from([1, 1, 2, 3, -1, -2])) for _ in shape]
    special = draw(st.sampled_from(["shrinkAxisMask", "newAxisMask", "ellipsisMask", None]))
    if special:
        axis = axis_of(draw, shape) % len(shape)
        masks[special], strides[axis], begins[axis] = 1 << axis, 1, begins[axis] % shape[axis]
    g.op("STRIDED_SLICE", [x, *map(g.constant, (begins, ends, strides))], **masks)


def slice_(g, draw, x, shape):
    begins = [draw(st.integers(0, size - 1)) for size in shape]
    lengths = [draw(st.integers(-1, size - at)) for size, at in zip(shape, begins, strict=True)]
    g.op("SLICE", [x, g.constant(begins), g.constant(lengths)])


def reduce(g, draw, x, shape):
    name = draw(st.sampled_from(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD"]))
    axes = [axis_of(draw, shape) for _ in range(draw(st.integers(1, 3)))]
    g.op(name, [x, g.constant(axes)], keepDims=draw(st.booleans()))


def split_v(g, draw, x, shape):
    axis = axis_of(draw, shape)
    parts = g.constant([draw(st.integers(0, shape[axis])), -1])
    g.connect("SPLIT_V", [x, parts, g.constant(axis)], [g.tensor(), g.tensor()], numSplits=2)


def unpack(g, draw, x, shape):
    axis = axis_of(draw, shape)
    g.connect("UNPACK", [x], [g.tensor() for _ in range(shape[axis])], num=shape[axis], axis=axis)


def image(g, x, shape):
    return g.op("RESHAPE", [x, g.constant([1, *[*shape, 1, 1][:2], -1])])


def pool(g, draw, x, shape):
    window = {"filterHeight": draw(st.integers(1, shape[0])), "filterWidth": 1}
    strides = {"strideH": draw(sizes), "strideW": draw(sizes)}
    padding = draw(st.sampled_from([SAME, VALID]))
    g.op("MAX_POOL_2D", [image(g, x, shape)], padding=padding, **window, **strides)


def blocks(g, draw, x, shape):
    height, width = [*shape, 1][:2]
    block, margins = g.constant([2, 3]), g.constant([[0, -height % 2], [-width % 3, 3]])
    spread = g.op("SPACE_TO_BATCH_ND", [image(g, x, shape), block, margins])
    g.op("BATCH_TO_SPACE_ND", [spread, block, margins])


def depth(g, draw, x, shape):
    doubled = g.op("TILE", [image(g, x, shape), g.constant([1, 2, 2, 1])])
    g.op("DEPTH_TO_SPACE", [g.op("SPACE_TO_DEPTH", [doubled], blockSize=2)], blockSize=2)


def computed_shape(g, draw, x, shape):
    """Arithmetic on a shape, whose result only shows in the shape that it gives to a tensor."""
    value = g.op("SHAPE", [x], dtype="int32", outType=2)
    names = ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM"]
    for name in draw(st.lists(st.sampled_from(names), max_size=3)):
        operand = g.constant([draw(st.sampled_from([-3, -2, 2, 3])) for _ in shape])
        value = g.op(name, [value, operand], dtype="int32")
    value = g.op("FLOOR_MOD", [value, g.constant(7)], dtype="int32")
    g.op("FILL", [g.op("REVERSE_V2", [value, g.constant([0])], dtype="int32"), g.ones()])


def summarised_shape(g, draw, x, shape):
    value, first = g.op("SHAPE", [x], dtype="int32", outType=2), g.constant(0)
    ids = g.constant([i // 2 for i in range(len(shape))])
    flags = {"exclusive": draw(st.booleans()), "reverse": draw(st.booleans())}
    results = [
        g.op("CUMSUM", [value, first], dtype="int32", **flags),
        g.op("SEGMENT_SUM", [value, ids], dtype="int32"),
        g.op("UNSORTED_SEGMENT_PROD", [value, ids, g.constant(3)], dtype="int32"),
    ]
    largest = g.op("ARG_MAX", [value, first], dtype="int32", outputType=2)
    results.append(
        g.op(
            "ONE_HOT",
            [largest, g.constant(4), g.constant(3), g.constant(1)],
            dtype="int32",
            axis=-1,
        )
    )
    for result in results:
        g.op("FILL", [g.op("MAXIMUM", [result, g.constant(1)], dtype="int32"), g.ones()])


def counted_range(g, draw, x, shape):
    size = g.op(
        "GATHER", [g.op("SHAPE", [x], dtype="int32", outType=2), g.constant(0)], dtype="int32"
    )
    scaled = g.op("MUL", [g.op("CAST", [size]), g.constant(draw(sizes) / 4, "float32")])
    limit = g.op(
        "CAST", [g.op(draw(st.sampled_from(["CEIL", "FLOOR", "ROUND"])), [scaled])], dtype="int32"
    )
    g.op("RANGE", [g.constant(0), limit, g.constant(draw(sizes))], dtype="int32")


LAYERS = {
    **{
        f.__name__: f for f in (strided_slice, slice_, reduce, split_v, unpack, pool, blocks, depth)
    },
    **{f.__name__: f for f in (computed_shape, summarised_shape, counted_range)},
    "transpose": lambda g, d, x, s: g.op(
        "TRANSPOSE", [x, g.constant(d(st.permutations(range(len(s)))))]
    ),
    "pad": lambda g, d, x, s: g.op("PAD", [x, g.constant([each(d, "ab", 0, 3) for _ in s])]),
    "tile": lambda g, d, x, s: g.op("TILE", [x, g.constant(each(d, s, 1, 3))]),
    "expand": lambda g, d, x, s: g.op("EXPAND_DIMS", [x, g.constant(axis_of(d, s, 1))]),
    "squeeze": lambda g, d, x, s: g.op("SQUEEZE", [x], squeezeDims=[]),
    "pack": lambda g, d, x, s: g.op("PACK", [x, x], valuesCount=2, axis=axis_of(d, s, 1)),
    "concatenate": lambda g, d, x, s: g.op("CONCATENATION", [x, x, x], axis=axis_of(d, s)),
    "gather": lambda g, d, x, s: g.op(
        "GATHER", [x, g.constant(np.zeros((2, 3)))], axis=axis_of(d, s)
    ),
    "gather_nd": lambda g, d, x, s: g.op(
        "GATHER_ND", [x, g.constant(np.zeros((2, d(st.integers(1, len(s))))))]
    ),
    "broadcast": lambda g, d, x, s: g.op("MUL", [x, g.ones(d(sizes), *[1] * (len(s) - 1), s[-1])]),
    "broadcast_to": lambda g, d, x, s: g.op("BROADCAST_TO", [x, g.constant([d(sizes), *s])]),
    "arg_max": lambda g, d, x, s: g.op(
        "ARG_MAX", [x, g.constant([axis_of(d, s)])], dtype="int32", outputType=2
    ),
    "top_k": lambda g, d, x, s: g.connect(
        "TOPK_V2", [x, g.constant(d(st.integers(1, s[-1])))], [g.tensor(), g.tensor((), "int32")]
    ),
    "resize": lambda g, d, x, s: g.op(
        "RESIZE_BILINEAR", [image(g, x, s), g.constant(each(d, "hw", 1, 9))], alignCorners=False
    ),
    "diagonal": lambda g, d, x, s: g.op("MATRIX_DIAG", [x]),
    "one_hot": lambda g, d, x, s: g.op(
        "ONE_HOT",
        [g.op("CAST", [x], dtype="int32"), g.constant(d(sizes)), g.ones(), g.ones()],
        axis=d(st.integers(-1, len(s))),
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
@given(data=st.data(), shape=shapes)
def test_one_layer(layer, data, shape):
    g = graph()
    LAYERS[layer](g, data.draw, g.input([-1] * len(shape)), shape)
    g.model.table.operatorCodes[0].version = 2 if layer == "broadcast_to" else 1
    assume(np.prod(shape) < 400)
    assert_same_shapes(g.build(), tuple(shape))
