"""Language models, against the closed form of a transformer."""

from dataclasses import replace
from pathlib import Path

import pytest
from tflite.BuiltinOperator import BuiltinOperator

import tflops
from support import codes, fixture
from support.builder import graph, mlp, packed, unpacked
from support.command import run
from support.packing import litertlm, zipped
from support.transformer import Transformer

SMALL = Transformer()
BAKED = Transformer(baked_mask=True)
PLACEHOLDERS = Transformer(context=521, prefills=(37,))


@pytest.mark.parametrize("sizes", [SMALL, BAKED], ids=["input mask", "baked mask"])
@pytest.mark.parametrize("context", [None, 48, 9, 4096])
def test_any_context_is_as_if_exported_so(sizes, context):
    for signature, tokens in (("prefill_8", 8), ("decode", 1)):
        report = tflops.analyze(sizes.build(), signature=signature, context=context)
        macs = sizes.macs(tokens, context, head=tokens == 1)
        assert (report.totals.macs, report.totals.complete) == (macs, True)
        figures = report.language_model
        assert (figures.tokens, figures.context) == (tokens, context or 48)
        assert (figures.kv_cache_bytes, figures.flops_per_token) == (
            sizes.cache_bytes(context),
            2 * macs // tokens,
        )
    assert report.totals.params == sizes.params


def test_memory_follows_the_context():
    resized, exported = (
        tflops.analyze(SMALL.build(), context=200),
        tflops.analyze(replace(SMALL, context=200).build()),
    )
    assert resized.totals.peak_activation_bytes == exported.totals.peak_activation_bytes


@pytest.mark.parametrize("tied", [False, True])
def test_a_token_reads_the_weights_the_cache_and_one_embedding(tied):
    sizes = Transformer(tied=tied)
    figures = tflops.analyze(sizes.build(), signature="decode").language_model
    unread = 0 if tied else (sizes.vocabulary - 1) * sizes.width
    assert figures.read_bytes_per_token == 4 * (sizes.params - unread) + sizes.cache_bytes()


@pytest.mark.parametrize("rows", [1, 5, 20, 32])
def test_a_lookup_in_a_loop_reads_a_row_in_each_iteration(rows):
    sizes = Transformer(tied=True, looped_rows=rows)
    figures = tflops.analyze(sizes.build(), signature="decode").language_model
    read = sizes.params + rows * sizes.width
    assert figures.read_bytes_per_token == 4 * read + sizes.cache_bytes()


@pytest.mark.parametrize(
    ("asked", "context", "tokens"), [(None, 512, 32), (200, 200, 32), (20, 20, 20)]
)
def test_placeholders_are_replaced_as_in_the_runtime(asked, context, tokens):
    (name,) = {e.name for e in tflops.analyze(PLACEHOLDERS.build()).signatures} - {"decode"}
    report = tflops.analyze(PLACEHOLDERS.build(), context=asked, signature=name)
    assert report.totals.macs == PLACEHOLDERS.macs(tokens, context)
    assert f"521 counts as {context}" in next(
        n.message for n in report.notes if n.code == "placeholder-size"
    )


def with_context_weights():
    table = unpacked(BAKED.build())
    for inner in table.subgraphs[2:]:  # with no softmax after it, the table is no mask
        inner.operators[3].opcodeIndex = inner.operators[1].opcodeIndex
        inner.operators[3].inputs = [*inner.operators[3].inputs] * 2
    return packed(table)


def with_unknown_scores():
    table = unpacked(SMALL.build())
    code = table.operatorCodes[table.subgraphs[2].operators[3].opcodeIndex]
    code.builtinCode, code.deprecatedBuiltinCode, code.customCode = 32, 32, "MySoftmax"
    return packed(table)


@pytest.mark.parametrize(
    ("build", "context", "cause"),
    [
        (PLACEHOLDERS.build, 600, "below its placeholder of 521"),
        (SMALL.build, 4, "8 tokens at once"),
        (lambda: mlp(4, 8), 64, "for language models"),
        (with_context_weights, 64, "the weights"),
        (
            with_unknown_scores,
            64,
            "MySoftmax #3 of subgraph 2 is of a kind that",
        ),
    ],
)
def test_a_context_that_cannot_be_counted(build, context, cause, write):
    assert run("check", write("m", build()), "--context", context, "--max-macs", 1).refused(cause)


def test_every_command_takes_a_context(write):
    path, most = write("zoo/lm.tflite", SMALL.build()), SMALL.macs(8, 100)
    write("zoo/other.tflite", mlp(4, 8))
    assert [
        run("check", path, "--context", n, "--max-macs", most).returncode for n in (100, 101)
    ] == [0, 1]
    as_json = "--signature", "prefill_8", "-f", "json"
    assert run("diff", path, path, "--context", 100, *as_json).json["totals"]["macs"]["new"] == most
    swept = run(
        "sweep", path, "--context", "N", "--sizes", "4..120:8", "--max-macs", most, *as_json
    )
    assert swept.json["largest_fit"] == 100
    scanned = run("scan", "zoo", "--context", 100, "-f", "jsonl")
    assert (scanned.returncode, scanned.lines[0]["macs"], scanned.lines[2]["macs"]) == (0, most, 32)
    assert "does not apply" in scanned.lines[2]["note"]
    write("tflops.toml", f'path = "{path}"\ncontext = 101\nmax-macs = {most}')
    assert run("check").returncode == 1


def test_a_baseline_carries_its_context(write):
    run(write("m", SMALL.build()), "--context", 100, "-o", "old.json")
    (first, _) = tflops.check("m", baseline="old.json", max_increase=0).models
    assert first.limits[0].value == first.limits[0].baseline == 2 * SMALL.macs(8, 100)


@pytest.mark.parametrize("name", ["m.litertlm", "m.task"])
def test_a_bundle_shows_its_language_model(name, write):
    models = {"TF_LITE_EMBEDDER": mlp(4, 8), "TF_LITE_PREFILL_DECODE": SMALL.build()}
    sections = [(key.removeprefix("TF_LITE_"), model, b"") for key, model in models.items()]
    write(name, zipped(models) if name == "m.task" else litertlm(*sections))
    report = tflops.analyze(name, context=100, signature="prefill_8")
    assert (report.totals.macs, [row.macs for row in report.other_models]) == (
        SMALL.macs(8, 100),
        [32],
    )
    shown = run(name).stdout
    assert ["Language", "model", "prefill_8", "decode"] in map(str.split, shown.splitlines())
    assert "embedder" in shown.lower()
    assert tflops.check(name, context=100, max_macs="1G")


def test_a_mask_is_no_parameter_and_gets_a_note():
    (note,) = (n for n in tflops.analyze(BAKED.build()).notes if n.code == "attention-mask")
    assert "9.216 kB" in note.message  # 48 x 48 floats


@pytest.mark.parametrize(
    ("shape", "params"), [((6, 6), 0), ((1, 1, 6, 6), 0), ((2, 6, 6), 72), ((6,), 6)]
)
def test_a_bias_with_an_axis_for_heads_is_a_parameter(shape, params):
    g = graph()
    x = g.input((1, 2, 6, 4))
    g.like(
        "SOFTMAX",
        g.like("ADD", g.op("BATCH_MATMUL", [x, x], (1, 2, 6, 6), adjY=True), g.ones(*shape)),
    )
    assert tflops.analyze(g.build()).totals.params == params


def test_a_layer_belongs_to_the_module_that_owns_its_weights():
    rows = [
        row
        for row in tflops.analyze(Transformer(tied=True).build(), signature="decode").ops
        if row.type == "FULLY_CONNECTED"
    ]
    expected = [
        f"Layer_{i}/Linear_{name}" for i in (0, 1) for name in ("q", "k", "v", "o", "up", "down")
    ]
    assert [row.scope.removeprefix("Net/Body_body/") for row in rows] == [*expected, "lm_head"]


def test_a_keras_layer_is_not_its_activations():
    g = graph()
    g.dense(g.input((1, 4)), 4, name="net/relu/Relu;net/norm/add;net/dense/MatMul")
    assert tflops.analyze(g.build()).ops[0].scope == "net/dense"


def test_depth_is_spent_on_branches_and_a_composite_is_one_layer(write):
    path = write("m", SMALL.build())
    root = run(path, "--by", "scope", "--depth", 1, "-f", "json").json["groups"][0]
    assert (root["name"], [each["name"] for each in root["children"]]) == (
        "Net/Body_body",
        ["Layer_0", "Layer_1", "lm_head"],
    )
    assert root["children"][0]["children"] == []
    by_type = {
        g["name"]: g["layers"] for g in run(path, "--by", "type", "-f", "json").json["groups"]
    }
    assert by_type["odml.sdpa"] == SMALL.layers


def test_precision_shows_how_weights_are_stored(write):
    g = graph()
    g.op(
        "EMBEDDING_LOOKUP",
        [g.input((3,), "int32"), g.ones(9, 4, dtype="int8", zero_point=0)],
        (3, 4),
    )
    for model, name in (
        (write("m", g.build()), "float32, int8 weights"),
        (fixture("cnn_fp16"), "float32×float32, float16 weights"),
    ):
        assert run(model, "--by", "precision", "-f", "json").json["groups"][0]["name"] == name


def test_pytorchs_group_norm():
    g, view, kept = graph(), (1, 2, 3, 16), (1, 2, 1, 1)
    image = g.input((1, 6, 4, 4))
    x = g.op("RESHAPE", [image, g.constant(view)], view)
    mean = g.op("MEAN", [x, g.constant([2, 3])], kept, keepDims=True)
    centred = g.like("SUB", x, mean)
    variance = g.op(
        "MEAN", [g.like("MUL", centred, centred), g.constant([2, 3])], kept, keepDims=True
    )
    scale = g.like("MUL", g.ones(1, 2, 3, 1), g.like("RSQRT", g.like("ADD", variance, g.ones())))
    shift = g.like("ADD", g.like("MUL", scale, g.like("MUL", mean, g.ones())), g.ones(1, 2, 3, 1))
    scale, shift = (
        g.op("RESHAPE", [each, g.constant([1, 6, 1, 1])], (1, 6, 1, 1)) for each in (scale, shift)
    )
    g.like("ADD", g.like("MUL", image, scale), shift)
    assert [block.type for block in tflops.analyze(g.build()).blocks] == ["group_norm"]


def test_any_other_model_is_none():
    report = tflops.analyze(fixture("two_signatures"))
    assert (report.language_model, "placeholder-size" in codes(report)) == (None, False)


def test_a_cache_that_declares_too_few_axes_is_no_crash():
    table = unpacked(Transformer(layers=1, prefills=()).build())
    for tensor in table.subgraphs[0].tensors:
        if len(tensor.shape) == 4:
            tensor.shapeSignature = [1]
    assert tflops.analyze(packed(table)).language_model is None


def test_idle_modules_wait_for_the_view_by_scope(write):
    model = unpacked(Path(fixture("language")).read_bytes())
    for each in model.subgraphs:
        for op in each.operators:
            if model.operatorCodes[op.opcodeIndex].builtinCode == BuiltinOperator.SOFTMAX:
                each.tensors[op.outputs[0]].name = b"Idle/softmax"
    path = write("m.tflite", packed(model))
    plain, by_scope = run(path).stdout, run(path, "--by", "scope").stdout
    assert ("Idle" in plain, "Idle" in by_scope, "left out" in plain) == (False, True, True)
    assert "left out" not in run(fixture("language")).stdout


def test_the_ram_is_not_said_to_be_one_signatures():
    lines = run(fixture("language")).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines if " RAM " in line] == ["With every signature"]
