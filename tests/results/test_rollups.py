"""`--by`, `--depth` and `--top`."""

import csv
import io

import pytest

from support import CNN_MACS, CNN_PARAMS, fixture
from support.builder import graph, with_mystery
from support.command import run


def groups(model, *flags):
    return {group["name"]: group for group in run(model, "-f", "json", *flags).json["groups"]}


@pytest.mark.parametrize("by", ["op", "type", "kind", "scope", "precision"])
def test_groups_sum_to_the_total(by):
    rows = list(
        csv.DictReader(io.StringIO(run(fixture("cnn"), "--by", by, "--top", 1, "-f", "csv").stdout))
    )
    assert sum(int(row["macs"]) for row in rows) == CNN_MACS
    assert sum(int(row["params"]) for row in rows) == CNN_PARAMS


def test_keras_scopes():
    modules = {
        each["name"]: each for each in groups(fixture("cnn"), "--by", "scope")["net"]["children"]
    }
    assert modules["head"]["macs"] == 10240
    assert {each["name"]: each["params"] for each in modules["block"]["children"]} == {
        "depthwise": 80,
        "pointwise": 144,
    }
    branches = groups(fixture("cnn"), "--by", "scope", "--depth", 1)["net"]["children"]
    assert branches and not any(each["children"] for each in branches)


def test_pytorch_scopes_use_only_the_first_fused_name(write):
    g = graph()
    net = "my.models.Net/torch.nn.modules.linear."
    g.dense(
        g.dense(g.input((1, 4)), 8, name=f"{net}Linear_fc1;{net}Linear_fc2;1"),
        2,
        name=f"{net}Linear_fc2;",
    )
    children = groups(write("m", g.build()), "--by", "scope")["Net"]["children"]
    assert [(each["name"], each["macs"]) for each in children] == [
        ("Linear_fc1", 32),
        ("Linear_fc2", 16),
    ]


def test_the_last_layer_is_placed_by_its_weights(write):
    g = graph()
    output = g.tensor((1, 2), name="StatefulPartitionedCall:0")
    g.connect("FULLY_CONNECTED", [g.input((1, 4)), g.ones(2, 4, name="head/MatMul")], [output])
    assert list(groups(write("m", g.build()), "--by", "scope")) == ["head"]


def test_precision_shows_what_was_left_in_float():
    found = groups(fixture("cnn_dynamic_range"), "--by", "precision")
    assert found["float32×int8"]["macs"] == 10240
    assert found["float32×float32"]["macs"] == CNN_MACS - 10240


def test_a_group_with_unknown_rows_is_not_shown_as_zero(write):
    shown = run(write("m", with_mystery(4, 8)), "--by", "type", "--top", 1).stdout
    assert " ".join(shown.splitlines()[3].split()) == "Mystery 1 ? ? 64 B + ? ?"
