"""Tables by module and by stage, and a language model on one screen."""

import re

import tflops
from support import fixture
from support.builder import graph
from support.command import run


def stack(widths, wrapper="net"):
    g = graph()
    x = g.input((1, 8))
    for number, width in enumerate(widths):
        x = g.dense(x, width, name=f"{wrapper}/block_{number}/up/MatMul")
        x = g.dense(x, 8, name=f"{wrapper}/block_{number}/down/MatMul")
    return g.build()


def names_and_params(shown):
    rows = [re.split(r"(?<=\S)  +", line) for line in shown.split("\n\n")[1].splitlines()[1:]]
    return [(row[0], row[2]) for row in rows]


def test_a_run_of_equal_modules_takes_one_row(write):
    model = write("m.tflite", stack([16] * 11 + [4, 16, 16]))
    assert names_and_params(run(model, "--by", "scope").stdout)[1:6] == [
        ("  block_0 to _10 (11 layers)", "2,816"),
        ("    each, such as block_1", "256"),
        ("      up", "128"),
        ("      down", "128"),
        ("  block_12", "256"),
    ]
    assert "block_7" in run(model, "--by", "scope", "--wide").stdout
    assert len(run(model, "--by", "scope", "-f", "json").json["groups"][0]["children"]) == 14


def test_the_exporters_wrapper_is_dropped():
    (top,) = tflops.analyze(stack([4, 5], "LiteRTExportableModuleForLM/Llama")).groups("scope")
    assert top.name == "Llama"


def test_a_tied_head_says_that_it_shares_the_embedding(write):
    g = graph()
    table, rows = g.ones(100, 8), g.tensor((1, 8), name="lm/embed/Gather")
    g.connect("EMBEDDING_LOOKUP", [g.input((1,), "int32"), table], [rows])
    g.op("FULLY_CONNECTED", [g.dense(rows, 8, name="lm/mix/MatMul"), table, -1], (1, 100))
    shown = run(write("m.tflite", g.build()), "--by", "scope").stdout
    assert ("  lm_head", "shared") in names_and_params(shown)
    assert "lm_head shares the 800 parameters of the embedding." in shown


def test_cache_tensors_are_counted_and_not_listed(write):
    g = graph()
    caches = [g.input((1, 2, 16, 4), name=f"kv_cache_k_{i}") for i in range(6)]
    g.returns(g.dense(g.input((1, 4), name="x"), 3), *(g.like("RELU", each) for each in caches))
    assert run(write("m.tflite", g.build())).stdout.splitlines()[1:3] == [
        "inputs x=1x4 float32 and 6 cache tensors",
        "outputs 1x3 float32 and 6 cache tensors",
    ]


def test_print_equals_the_command_for_a_language_model():
    assert f"{tflops.analyze(fixture('language'))}\n" == run(fixture("language")).stdout


def test_a_wide_language_model_says_nothing_twice_and_nothing_of_microcontrollers():
    shown = run(fixture("language"), "--wide").stdout
    assert len(re.findall("Moved [0-9]", shown)) == 1
    assert "TFLite Micro arena head is unknown" not in shown and "Signatures" not in shown


def test_stages(write):
    stages = {each.name: each.macs for each in tflops.analyze(fixture("cnn")).groups("stage")}
    convolutions = 16 * 16 * (8 * 27 + 8 * 9 + 16 * 8)
    assert stages == {"16x16": convolutions, "8x8": 0, "(no height and width)": 1024 * 10}
    g = graph()
    g.dense(g.input((1, 4)), 4)
    assert "--by stage" in run(write("m.tflite", g.build()), "--by", "scope").stdout
    assert "--by stage" not in run(fixture("cnn"), "--by", "scope").stdout
