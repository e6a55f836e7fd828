"""Hybrids, sliding windows, experts and adapters, against the closed forms of a transformer."""

import random
from dataclasses import replace

import pytest

import tflops
from support import codes, fixture
from support.builder import graph, many_signatures, packed, unpacked
from support.command import run
from support.transformer import Transformer

KINDS = {
    "hybrid": Transformer(history=3),
    "short ring": Transformer(window=16),
    "long ring": Transformer(window=64),
    "ring as long as the context": Transformer(window=48),
    "experts": Transformer(experts=8),
    "adapters": Transformer(adapter=4),
    "optimum": Transformer(appends=True, prefills=()),
    "unnamed": Transformer(has_names=False),
    "unnamed hybrid": Transformer(has_names=False, history=3),
}


def decoded(sizes, **flags):
    return tflops.analyze(sizes.build(), signature="decode", **flags)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("context", [None, 32, 300])
def test_the_context_changes_only_what_grows(kind, context):
    sizes = KINDS[kind]
    report = decoded(sizes, context=context)
    assert report.figure("macs") == (sizes.macs(1, context, head=True), "exact")
    figures = report.language_model
    assert (figures.context, figures.kv_cache_bytes, figures.fixed_cache_bytes) == (
        context or 48,
        sizes.cache_bytes(context),
        sizes.fixed_bytes,
    )


@pytest.mark.parametrize("seed", range(25))
def test_a_token_of_any_mixture(seed):
    draw = random.Random(seed)
    sizes = Transformer(
        context=draw.choice([16, 24, 48]),
        experts=draw.choice([0, 4, 64]),
        adapter=draw.choice([0, 3]),
        **draw.choice([{}, {"history": draw.randint(1, 4)}, {"window": draw.choice([16, 32])}]),
    )
    context = draw.randint(9, 200)
    report = decoded(sizes, context=context)
    idle = sizes.layers * 3 * max(0, sizes.experts - 2) * sizes.width * sizes.hidden
    adapters = sizes.layers * 2 * sizes.adapter * sizes.width
    read = sizes.params - idle + adapters - (sizes.vocabulary - 1) * sizes.width
    figures = report.language_model
    assert figures.read_bytes_per_token == 4 * read + sizes.cache_bytes(context)
    assert figures.active_params == (sizes.params - idle if idle else None)
    assert figures == decoded(replace(sizes, context=context * 2), context=context).language_model


def test_int4_experts_are_two_to_a_byte_and_their_scales_are_no_parameters():
    sizes = Transformer(experts=8, expert_type="int4")
    assert decoded(sizes).totals.params == sizes.params


def test_a_mixture_moves_only_its_active_experts():
    few, many = (decoded(Transformer(experts=n)).totals.moved_bytes for n in (2, 64))
    assert few == many


@pytest.mark.parametrize(("asked", "context"), [(None, 64), (32, 32)])
def test_a_ring_is_no_placeholder(asked, context):
    sizes = Transformer(context=67, window=64)
    report = decoded(sizes, context=asked)
    assert (report.language_model.context, report.totals.macs) == (
        context,
        sizes.macs(1, context, head=True),
    )


def with_a_strange_cache(sizes):
    table = unpacked(sizes.build())
    for code in table.operatorCodes:
        if code.builtinCode == 151:  # DYNAMIC_UPDATE_SLICE
            code.builtinCode, code.deprecatedBuiltinCode, code.customCode = 32, 32, "MyUpdate"
    return packed(table)


def test_a_decoder_that_is_not_understood_says_so(write):
    model = with_a_strange_cache(Transformer())
    report = tflops.analyze(model)
    assert (report.language_model, "unknown-decoder" in codes(report)) == (None, True)
    assert run(write("m", model), "--context", 9).refused("which axis of 'kv_cache_k_0'")


def test_placeholders_go_whether_or_not_the_decoder_is_understood():
    report = tflops.analyze(with_a_strange_cache(Transformer(context=67)), assume={"MyUpdate": 0})
    assert report.totals.macs == Transformer().macs(8, 64)


def test_one_kv_head_has_a_reshape_for_a_transpose():
    g = graph()
    tokens, cache = (
        g.input((1, 1), "int32", name="tokens"),
        g.input((1, 56, 1, 20), name="kv_cache_k_0"),
    )
    new = g.op(
        "RESHAPE",
        [g.op("GATHER", [g.ones(9, 20), tokens], (1, 1, 20)), g.constant([1, 1, 1, 20])],
        (1, 1, 1, 20),
    )
    cache = g.like("DYNAMIC_UPDATE_SLICE", cache, new, g.constant([0] * 4))
    keys = g.op("RESHAPE", [cache, g.constant([1, 1, 20, 56])], (1, 1, 20, 56))
    g.returns(cache, g.op("BATCH_MATMUL", [new, keys], (1, 1, 1, 56)))
    assert tflops.analyze(g.build(), context=80).totals.macs == 20 * 80


def test_people_and_programs_get_a_decoded_token(write):
    sizes = Transformer(window=16, experts=8)
    shown, page = (run(write("m", sizes.build()), "-f", each).stdout for each in ("table", "html"))
    below_the_heading = shown.split("\n\n")[1]
    assert below_the_heading.startswith(
        f"Parameters of the whole model {sizes.params / 1e3:.2f} k   Active"
    )
    assert all(
        each in shown for each in ("fixed in size", "One run in decode, by module", "lm_head")
    )
    assert page.index("of the whole model") < page.index("<h2>Operators in decode</h2>")
    assert run("m", "-f", "json").json["signature"] == tflops.analyze("m").signature == "decode"
    assert "whole model" not in run(fixture("two_signatures")).stdout


def test_the_masks_of_windows_are_no_parameters_and_the_bias_of_heads_is():
    g, stack = graph(), (4, 6, 6)
    x = g.input((4, 2, 6, 3))
    masks = g.op(
        "SELECT_V2", [g.ones(*stack, dtype="bool"), g.constant(-100), g.ones(*stack)], stack
    )
    masks = g.op("RESHAPE", [masks, g.constant([4, 1, 6, 6])], (4, 1, 6, 6))
    bias = g.op("ADD", [masks, g.ones(1, 2, 6, 6)], (4, 2, 6, 6))
    g.like("SOFTMAX", g.like("ADD", g.op("BATCH_MATMUL", [x, x], (4, 2, 6, 6), adjY=True), bias))
    report = tflops.analyze(g.build())
    assert (report.totals.params, "attention-mask" in codes(report)) == (72, True)


def test_scopes_of_a_local_class_and_of_a_tied_head_with_any_name():
    g = graph()
    g.dense(g.input((1, 4)), 4, name="__main__.make.<locals>.Net/torch.nn.Linear_fc;1")
    assert tflops.analyze(g.build()).ops[0].scope == "Net/Linear_fc"
    assert decoded(Transformer(tied=True, has_names=False)).ops[-1].scope.endswith("/lm_head")


def test_a_layer_norm_after_a_transpose():
    g = graph()
    x = g.op("TRANSPOSE", [g.input((1, 4, 9)), g.constant([0, 2, 1])], (1, 9, 4))
    mean = g.op("MEAN", [x, g.constant([0, 2])], (1, 9, 1), keepDims=True)
    squares = g.like("SQUARED_DIFFERENCE", x, mean)
    variance = g.op("MEAN", [squares, g.constant([0, 2])], (1, 9, 1), keepDims=True)
    g.like("MUL", g.like("SUB", x, mean), g.like("RSQRT", g.like("ADD", variance, g.ones())))
    assert [block.type for block in tflops.analyze(g.build()).blocks] == ["layer_norm"]


def test_the_lists_of_a_gradient_keep_their_shapes():
    g = graph()
    items = g.op("TensorListFromTensor", [g.input((3, 4)), g.constant([4])], (), "variant")
    total = g.op(
        "VariantAddN", [items, g.op("VariantZerosLike", [items], (), "variant")], (), "variant"
    )
    shapes = [
        g.op(f"{prefix}TensorListElementShape", [total], (1,), "int32") for prefix in ("", "Flex")
    ]
    g.op(
        "FULLY_CONNECTED",
        [g.op("TensorListStack", [total, shapes[0]], (-1, 4)), g.ones(5, 4), -1],
        (-1, 5),
    )
    assert tflops.analyze(g.build()).figure("macs") == (3 * 4 * 5, "exact")


def test_each_signature_has_the_state_of_its_own_variables(write):
    assert {row.state_bytes for row in tflops.scan(write("m", many_signatures(20)))} == {5 * 16}


def test_a_sum_of_no_lists_has_no_negative_cost():
    g = graph()
    g.op("VariantAddN", [], (2,), "variant")
    g.like("RELU", g.input((1, 4)))
    rows = tflops.analyze(g.build()).ops
    assert all(min(row.cost) >= 0 for row in rows)
    assert [row.other_ops for row in rows] == [0, 4]
