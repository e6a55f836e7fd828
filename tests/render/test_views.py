"""What each view shows its reader, and the formats of other tools."""

import csv

import pytest

import tflops
from support import CNN_MACS, fixture
from support.builder import Model, graph, mlp, with_mystery
from support.command import run
from tflops.render.names import distinct_short_names, without_shared_folder


def with_float16_weights(layers):
    g = graph()
    x = g.input((1, 4))
    for _ in range(layers):
        weights = g.op("DEQUANTIZE", [g.ones(4, 4, dtype="float16")], (4, 4))
        x = g.like("FULLY_CONNECTED", x, weights, -1)
    g.returns(x)
    return g.build()


def test_the_default_view_folds_setup_and_leaves_memory_to_wide(write):
    model = write("a.tflite", with_float16_weights(5))
    plain, wide = run(model).stdout, run(model, "--wide").stdout
    assert "5 setup operators" in plain
    assert (plain.count(" DEQUANTIZE  "), wide.count(" DEQUANTIZE  ")) == (0, 5)
    assert all(line in wide and line not in plain for line in ("Peak at", "arena head"))


def test_markdown_honours_top(write):
    text = run(write("a.tflite", mlp(*[4] * 9)), "-f", "markdown", "--top", "3").stdout
    assert text.count("CONNECTED") == 3 and "5 others" in text


def test_two_models_lead_to_scan_and_diff():
    assert run("show", "a.tflite", "b.tflite").refused("tflops scan", "tflops diff")


def test_classic_is_the_text_of_tflite_flops(write):
    assert run(write("a.tflite", mlp(1000, 1000, 300)), "-f", "classic").stdout == (
        "OP_NAME            | M FLOPS\n"
        "------------------------------\n"
        "FULLY_CONNECTED    | 2.0\n"
        "FULLY_CONNECTED    | 0.6\n"
        "------------------------------\n"
        "Total: 2.6 M FLOPS\n"
    )


def test_classic_says_twice_that_a_count_is_incomplete(write):
    done = run(write("a.tflite", with_mystery(4, 8)), "-f", "classic")
    assert "INCOMPLETE" in done.stdout.splitlines()[-1] and "incomplete" in done.stderr


@pytest.mark.parametrize(
    ("name", "signature", "expected"),
    [(None, None, "main"), (None, "serve", "serve"), ("net", "serve", "net")],
)
def test_the_overlay_has_the_ids_of_model_explorer(write, name, signature, expected):
    """These are the ids that the adapter of ai-edge-model-explorer 0.1.34 gives."""
    g = (model := Model()).graph()
    g.returns(g.dense(g.dense(x := g.input((1, 4)), 8), 2))
    model.table.subgraphs[0].name = name
    if signature:
        model.signature(signature, g, x=x)
    overlay = run(write("a.tflite", model.build()), "-f", "model-explorer").json
    assert list(overlay) == [expected]
    assert overlay[expected]["results"] == {"0": {"value": 64}, "1": {"value": 32}}


def test_the_overlay_gives_no_number_for_what_is_unknown(write):
    overlay = run(write("a.tflite", with_mystery(4, 8)), "-f", "model-explorer").json
    assert {"value": "?"} in overlay["main"]["results"].values()


def test_results_show_as_tables_and_have_a_short_repr():
    hostile = mlp(*[2] * 300, names="<script>{}")
    report = tflops.analyze(fixture("cnn_int8"))
    assert f"{report}\n" == run(fixture("cnn_int8")).stdout
    checked = tflops.check(*[hostile] * 20, max_flops=1)
    for result in (report, tflops.diff(hostile, mlp(3, 3)), checked):
        assert "<table>" in result._repr_html_() and "<script>" not in result._repr_html_()
        assert len(repr(result)) < 800


def test_a_sweep_prints_as_the_command_does():
    model, flags = fixture("any_size"), ("--input-shape", "1xNxNx3", "--max-flops", "10M")
    result = tflops.sweep(model, [96, 192], input_shapes="1xNxNx3", max_flops="10M")
    assert "Largest size that fits: 96" in str(result)
    assert f"{result}\n" == run("sweep", model, "--sizes", "96,192", *flags).stdout
    assert "<table>" in result._repr_html_()


def test_a_scan_has_inputs_and_precision(write):
    models = fixture("cnn_int8"), write("a.tflite", with_float16_weights(1))
    rows = list(csv.reader(run("scan", *models, "-f", "csv").stdout.splitlines()))
    assert [row[19:21] for row in rows] == [
        ["inputs", "precision"],
        ["1x32x32x3", "int8"],
        ["1x4", "float16"],
    ]
    assert "1x32x32x3" in run("scan", *models).stdout


@pytest.mark.parametrize("by", ["type", "kind", "precision"])
def test_a_scan_by_group_sums_to_each_model_and_keeps_errors(by):
    arguments = "scan", fixture("cnn_int8"), "gone.tflite", "--by", by, "-j", "2"
    *groups, missing = run(*arguments, "-f", "jsonl").lines
    assert sum(group["macs"] for group in groups) == CNN_MACS
    assert (missing["group"], missing["error"]) == (None, "no such file or directory")
    assert all(groups[0]["group"][:4] in run(*arguments, "-f", f).stdout for f in ("table", "html"))


def test_a_cause_of_incompleteness_is_listed_once(write):
    for i in range(2, 8):
        write(f"zoo/{i}.tflite", with_mystery(i, i, name="Mystery" if i > 2 else "Enigma"))
    text = run("scan", "zoo").stdout
    assert "5 models, such as" in text
    assert [sum(name in line for line in text.splitlines()) for name in ("Mystery", "Enigma")] == [
        1,
        1,
    ]


def test_long_names_show_the_part_that_differs():
    assert without_shared_folder(["zoo/net_a", "zoo/net_b"]) == ("zoo/", ["net_a", "net_b"])
    names = [f"{'a' * 60}/{middle}/{'z' * 60}" for middle in ("one", "two")] + ["b" * 60 + "/end"]
    one, two, other = distinct_short_names(names, 36)
    assert "one" in one and "two" in two and other.endswith("/end")
    assert max(map(len, (one, two, other))) <= 36
