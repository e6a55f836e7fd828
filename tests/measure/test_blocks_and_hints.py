"""Normalization blocks, and the places where a scale or shift could fold away."""

import numpy as np
import pytest

import tflops
from support import codes, fixture
from support.builder import RELU, UNIT_STRIDES, Model, graph, packed, unpacked
from support.command import run

NORMS = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]


def types(model, **keywords):
    return [block.type for block in tflops.analyze(model, **keywords).blocks]


def test_each_kind_is_found_by_structure_and_not_by_name():
    table = unpacked(fixture("norms").read_bytes())
    for tensor in table.subgraphs[0].tensors:
        tensor.name = "layer_norm"
    assert types(packed(table)) == NORMS


def test_blocks_hold_all_of_the_arithmetic_once():
    report = tflops.analyze(fixture("norms"), convention="all")
    members = [i for block in report.blocks for i in block.ops]
    assert len(members) == len(set(members))
    outside = {row.type for i, row in enumerate(report.ops) if i not in members}
    assert outside <= {"CONV_2D", "DEPTHWISE_CONV_2D", "TANH", "RESHAPE"}
    assert report.blocks[0].flops == 2 * 6 * 6 * 8

    groups = run(fixture("norms"), "--by", "kind", "--convention", "all", "-f", "json").json[
        "groups"
    ]
    by_kind = {group["name"]: group["flops"] for group in groups}
    assert by_kind["normalization"] == sum(block.flops for block in report.blocks)
    assert sum(by_kind.values()) == report.totals.flops


def test_blocks_are_found_at_open_sizes_too():
    assert (
        types(fixture("attention"))
        == types(fixture("attention"), input_shapes="1x9x16")
        == ["layer_norm"]
    )


def root_mean_square(g, average="MEAN"):
    x = g.input((2, 5, 8))
    spread = g.op(average, [g.like("MUL", x, x), g.constant([-1])], (2, 5, 1), keepDims=True)
    return g.like("DIV", x, g.like("SQRT", g.like("ADD", spread, g.ones())))


@pytest.mark.parametrize(("average", "expected"), [("MEAN", ["rms_norm"]), ("SUM", [])])
def test_an_l2_norm_is_not_an_rms_norm(average, expected):
    g = graph()
    root_mean_square(g, average)
    assert types(g.build()) == expected


@pytest.mark.parametrize("name", ["odml.rms_norm", "vendor.anything"])
def test_composites(name):
    model = Model()
    main = model.graph()
    root_mean_square(model.graph())
    main.like("STABLEHLO_COMPOSITE", main.input((2, 5, 8)), name=name, decompositionSubgraphIndex=1)
    report = tflops.analyze(model.build())
    assert [(block.type, block.other_ops) for block in report.blocks] == [
        ("rms_norm", report.totals.other_ops)
    ]


SHAPE = (1, 4, 4, 4)


def conv(g, weights=None, **options):
    weights = g.ones(4, 1, 1, 4) if weights is None else weights
    return g.like("CONV_2D", g.input(SHAPE), weights, g.ones(4), **UNIT_STRIDES, **options)


def batch_norm(g, x):
    return g.like("ADD", g.like("MUL", x, g.ones(4)), g.ones(4))


def test_an_unfused_batch_norm_can_fold():
    g = graph()
    batch_norm(g, conv(g))
    report = tflops.analyze(g.build())
    (hint,) = report.hints
    assert (hint.layer, hint.ops, hint.saved_ops, hint.saved_params) == (0, (1, 2), 2 * 64, 8)
    assert codes(report) == ["foldable"]


def test_a_layer_with_no_bias_gains_one():
    g = graph()
    batch_norm(g, g.dense(g.input((3, 5)), 4))
    (hint,) = tflops.analyze(g.build()).hints
    assert (hint.saved_ops, hint.saved_params) == (12, 4)


def test_folding_stops_at_an_activation():
    g = graph()
    g.like("ADD", g.like("MUL", conv(g), g.ones(4), fusedActivationFunction=RELU), g.ones(4))
    assert [hint.ops for hint in tflops.analyze(g.build()).hints] == [(1,)]


def shared_weights(g):
    weights = g.ones(4, 1, 1, 4)
    g.like("ADD", conv(g, weights), g.like("MUL", conv(g, weights), g.ones(4)))


def implicit_relu(g):
    y = g.tensor(SHAPE, "int8", zero_point=-128)
    g.connect("CONV_2D", [g.input(SHAPE, "int8"), g.ones(4, 1, 1, 4)], [y], **UNIT_STRIDES)
    batch_norm(g, y)


UNFOLDABLE = {
    "fused activation": lambda g: batch_norm(g, conv(g, fusedActivationFunction=RELU)),
    "activation between": lambda g: batch_norm(g, g.like("TANH", conv(g))),
    "two consumers": lambda g: g.like("ADD", y := conv(g), batch_norm(g, y)),
    "also an output": lambda g: g.returns(y := conv(g), batch_norm(g, y)),
    "not constant": lambda g: g.like("MUL", conv(g), g.input((4,))),
    "for each row": lambda g: g.like("MUL", conv(g), g.constant(np.ones((4, 1)), "float32")),
    "a reciprocal": lambda g: g.op("DIV", [g.ones(4), conv(g)], SHAPE),
    "computed weights": lambda g: batch_norm(g, conv(g, g.input((4, 1, 1, 4)))),
    "shared weights": shared_weights,
    "implicit relu": implicit_relu,
}


@pytest.mark.parametrize("case", UNFOLDABLE)
def test_no_hint_where_folding_would_change_the_result(case):
    g = graph()
    UNFOLDABLE[case](g)
    report = tflops.analyze(g.build())
    assert report.totals.complete
    assert report.hints == ()


@pytest.mark.parametrize(
    ("view", "axes", "scale", "expected"),
    [
        ((2, 6, 6, 8), [3], (8,), "layer_norm"),
        ((2, 6, 6, 8), [1, 2], (8,), "instance_norm"),
        ((2, 6, 6, 8), [0, 1, 2], (8,), "batch_norm"),
        ((2, 6, 6, 2, 4), [1, 2, 4], (8,), "group_norm"),
        ((2, 6, 6, 8, 1), [1, 2, 4], (8,), "instance_norm"),
        ((2, 3, 96), [2], (6, 1, 1), "group_norm"),
        ((2, 6, 48), [2], (6, 1, 1), "instance_norm"),
    ],
)
def test_the_averaged_axes_tell_the_types_apart(view, axes, scale, expected):
    g, shape = graph(), (2, 6, 6, 8)
    x = g.op("RESHAPE", [g.input(shape), g.constant(view)], view)

    def mean(tensor):
        kept = [1 if axis in axes else size for axis, size in enumerate(view)]
        return g.op("MEAN", [tensor, g.constant(axes)], kept, keepDims=True)

    centred = g.like("SUB", x, mean(x))
    inverse = g.like("RSQRT", g.like("ADD", mean(g.like("SQUARE", centred)), g.ones()))
    normal = g.op("RESHAPE", [g.like("MUL", centred, inverse), g.constant(shape)], shape)
    g.like("MUL", normal, g.ones(*scale))
    assert types(g.build()) == [expected]


def test_a_scale_that_only_the_residual_still_gets_belongs_to_its_norm():
    g = graph()
    normal = root_mean_square(g)
    residual = g.like("ADD", g.like("MUL", normal, g.ones(8)), g.ones(8))
    g.like("ADD", residual, g.dense(normal, 8))
    assert types(g.build()) == ["rms_norm"]
