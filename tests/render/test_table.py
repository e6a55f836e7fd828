"""A table that says what to change: names, folding and order."""

import pytest

import tflops
from support import NAMES, fixture
from support.builder import graph, mlp, with_mystery
from support.command import run
from support.logs import micro_log


def table_of(*arguments):
    return [line.split() for line in run(*arguments).stdout.split("\n\n")[1].splitlines()[1:]]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("unet/dec0_a/Relu;unet/dec0_a/BiasAdd;unet/dec0_a/MatMul", "dec0_a"),
        ("my.Net/my.Block_ffn1/torch.nn.modules.linear.Linear_up;", "ffn1.up"),
    ],
)
def test_a_row_has_the_name_in_the_user_s_code(name, short, write):
    old, new = (write(f"{n}.tflite", mlp(4, n, names=name)) for n in (4, 8))
    assert table_of(old)[0][2] == short
    assert f" {short} " in run("check", new, "--max-flops", 1).stdout
    assert f" {short} " in run("diff", old, new).stdout


def test_names_stay_within_100_columns(write):
    long = write("m", mlp(4000, 400, 4, names="net/" + "block/" * 30 + "x" * 90 + "{}/MatMul"))
    commands = [["check", long, "--max-flops", 1], ["diff", fixture("cnn"), long], [long]]
    for command in commands + [[fixture(name)] for name in NAMES]:
        tables = [part for part in run(*command).stdout.split("\n\n") if " Name " in part]
        assert all(len(line) <= 100 for part in tables for line in part.splitlines()), command
        assert tables or command == [fixture("language")]


def mostly_free():
    g = graph()
    x = g.dense(g.input((1, 4)), 4)
    for name in ["RELU"] * 30 + ["TANH"] * 5 + ["Mystery"]:
        x = g.like(name, x)
    return g.build()


def test_a_long_table_folds_the_rows_with_no_flops(write):
    model = write("m", mostly_free())
    assert [row[1] for row in table_of(model)] == ["FULLY_CONNECTED", "Mystery", "with"]
    assert "30 RELU, 5 TANH" in run(model).stdout
    assert len(table_of(model, "--wide")) == 37
    events = [(row.type, 900 if row.index == 7 else 1) for row in tflops.analyze(model).ops]
    assert table_of(model, "--profile", write("log", micro_log(events)))[1][:2] == ["7", "RELU"]


def test_the_order_decides_what_top_keeps(write):
    g = graph()
    wide = g.dense(g.input((50, 2)), 20)  # 2,000 MACs, and 40 parameters
    g.like("RELU", wide)  # 8,000 bytes moved and alive
    g.dense(g.input((1, 30)), 30)  # 900 parameters
    model = write("m", g.build())
    first = {
        order: table_of(model, "--sort", order, "--top", 1)[0][0]
        for order in ("flops", "params", "moved", "MEMORY")
    }
    assert first == {"flops": "0", "params": "2", "moved": "1", "MEMORY": "1"}
    assert table_of(model, "--sort", "memory", "--by", "type")[0][0] == "RELU"
    assert [row["index"] for row in run(model, "--sort", "params", "-f", "jsonl").lines] == [
        2,
        0,
        1,
    ]
    assert run(model, "--sort", "speed").refused("flops, params, moved, memory, time")


def test_groups_in_python(write):
    model = write("m.tflite", mlp(2, 3, 4, names="net/layer{}/MatMul"))
    (net,) = tflops.analyze(model).groups("scope")
    assert [(each.name, each.macs) for each in net.children] == [("layer1", 12), ("layer0", 6)]
    good, bad = tflops.scan(model, write("n.tflite", b"x"), by="type")
    assert [(each.name, each.layers) for each in good.groups] == [("FULLY_CONNECTED", 2)]
    assert bad.error and bad.groups == ()
    with pytest.raises(tflops.TflopsError, match="choose from type, kind"):
        tflops.analyze(model).groups("op")


def test_a_compiled_model_gives_its_cause_once(write):
    shown = run(write("m", with_mystery(4, name="edgetpu-custom-op"))).stdout
    assert shown.count("compiled") == 1


def test_small_courtesies():
    assert [each["type"] for each in run("ops", "Conv2D", "-f", "json").json] == ["CONV_2D"]
    assert run("help").stdout == run("--help").stdout
    assert "--max-flops" in run("help", "check").stdout
    assert run(fixture("cnn"), "-o", "x.XLSX").refused(".csv")
