"""With all-ones inputs and weights, and no bias or padding, a kernel's outputs sum to its MACs."""

from hypothesis import given
from hypothesis import strategies as st

import tflops
from support.builder import VALID, graph
from support.runtimes import litert

small = st.integers(1, 3)
sizes = st.integers(1, 5)


def assert_agrees(g):
    model = g.build()
    (output,), _ = litert(model)
    report = tflops.analyze(model)
    assert report.totals.complete
    assert report.totals.macs == int(output.sum(dtype="float64")) > 0
    assert report.ops[0].outputs[0] == output.shape


@st.composite
def axes(draw, letters):
    """An input size, a window, and the options, for each spatial axis."""
    extent, window, options = [], [], {"padding": VALID}
    for letter in letters:
        taps, dilation = draw(small), draw(small)
        extent.append((taps - 1) * dilation + draw(sizes))
        window.append(taps)
        options |= {f"stride{letter}": draw(small), f"dilation{letter}Factor": dilation}
    return extent, window, options


@given(axes("HW"), small, small, small, small)
def test_conv_2d(spatial, batch, groups, inputs, outputs):
    (extent, window, options), g = spatial, graph()
    x, w = g.input((batch, *extent, groups * inputs)), g.ones(groups * outputs, *window, inputs)
    g.op("CONV_2D", [x, w, g.constant([0] * groups * outputs, "float32")], **options)
    assert_agrees(g)


@given(axes("HW"), small, sizes, small)
def test_depthwise(spatial, batch, channels, multiplier):
    (extent, window, options), g = spatial, graph()
    x, w = g.input((batch, *extent, channels)), g.ones(1, *window, channels * multiplier)
    bias = g.constant([0] * channels * multiplier, "float32")
    g.op("DEPTHWISE_CONV_2D", [x, w, bias], depthMultiplier=multiplier, **options)
    assert_agrees(g)


@given(axes("DHW"), small, small, small)
def test_conv_3d(spatial, batch, inputs, outputs):
    (extent, window, options), g = spatial, graph()
    g.op(
        "CONV_3D", [g.input((batch, *extent, inputs)), g.ones(*window, inputs, outputs)], **options
    )
    assert_agrees(g)


@given(st.lists(st.tuples(sizes, small, small), min_size=2, max_size=3), small, small, small)
def test_transposed(spatial, batch, inputs, outputs):
    extent, window, strides = zip(*spatial, strict=True)
    grown = [(size - 1) * stride + taps for size, taps, stride in spatial]
    g, is_3d = graph(), len(spatial) == 3
    w = g.ones(*window, outputs, inputs) if is_3d else g.ones(outputs, *window, inputs)
    operands = [g.constant([batch, *grown, outputs]), w, g.input((batch, *extent, inputs))]
    options = {f"stride{k}": step for k, step in zip("WHD", strides[::-1], strict=False)}
    g.op("CONV_3D_TRANSPOSE" if is_3d else "TRANSPOSE_CONV", operands, padding=VALID, **options)
    assert_agrees(g)


@given(st.lists(sizes, max_size=3), sizes, sizes, st.booleans())
def test_fully_connected(rows, inner, units, keep):
    g = graph()
    flattened = rows[-1] if rows and not keep else 1  # K need not be the last axis
    x, w = g.input((*rows, inner)), g.ones(units, inner * flattened)
    g.op("FULLY_CONNECTED", [x, w, -1], keepNumDims=keep)
    assert_agrees(g)


@given(st.data(), st.lists(small, max_size=3), sizes, sizes, sizes, st.booleans(), st.booleans())
def test_batch_matmul(data, batch, rows, inner, columns, adjoint_a, adjoint_b):
    def operand(matrix, adjoint):
        kept = batch[data.draw(st.integers(0, len(batch))) :]
        stretched = [data.draw(st.sampled_from([1, size])) for size in kept]
        return g.input((*stretched, *(matrix[::-1] if adjoint else matrix)))

    g = graph()
    operands = operand((rows, inner), adjoint_a), operand((inner, columns), adjoint_b)
    g.op("BATCH_MATMUL", operands, adjX=adjoint_a, adjY=adjoint_b)
    assert_agrees(g)
