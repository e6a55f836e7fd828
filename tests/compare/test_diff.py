"""`tflops diff`."""

import pytest

import tflops
from support import CNN_MACS, fixture
from support.builder import graph, mlp, with_mystery
from support.command import run


def changes(old, new):
    return [(each.change, each.macs.change) for each in tflops.diff(old, new).ops]


def test_renamed_tensors_change_nothing():
    assert changes(mlp(4, 8, 8, 2), mlp(4, 8, 8, 2, names="other{}")) == []


@pytest.mark.parametrize("names", ["layer{}", "other{}", ""])
def test_one_inserted_layer_is_one_row(names):
    old, new = mlp(4, 8, 6, 6, 8, 6, 2), mlp(4, 8, 8, 6, 6, 8, 6, 2, names=names)
    assert (changes(old, new), changes(new, old)) == ([("added", 64)], [("removed", -64)])


def test_a_widened_layer_changes_it_and_the_next_largest_first():
    assert changes(mlp(4, 8, 6, 2), mlp(4, 9, 6, 2, names="x{}")) == [
        ("changed", 6),
        ("changed", 4),
    ]


def test_through_the_command(write):
    old, new = write("old", mlp(4, 8, 2)), write("new", mlp(4, 8, 8, 2))
    found = run("diff", old, new, "-f", "json").json
    assert found["totals"]["flops"] == {"old": 96, "new": 224, "change": 128}
    assert found["totals"]["peak_activation_bytes"]["change"] == 64 - 48
    assert [(each["name"], each["layers"]["change"]) for each in found["groups"]] == [
        ("FULLY_CONNECTED", 1)
    ]
    assert (
        "| FLOPs | 96 FLOPs | 224 FLOPs | +128 FLOPs | +133.3% |"
        in run("diff", old, new, "-f", "markdown").stdout
    )
    assert run("diff", old, "gone").refused("gone")


def test_a_model_is_counted_as_the_saved_report_was():
    run(fixture("cnn"), "--convention", "all", "--batch", 3, "-o", "saved.json")
    for sides in (
        ("saved.json", fixture("cnn")),
        (fixture("cnn"), "saved.json"),
        ["saved.json"] * 2,
    ):
        found = run("diff", *sides, "-f", "json").json
        assert (found["convention"], found["ops"], found["notes"]) == ("all", [], [])
        assert found["totals"]["macs"]["new"] == 3 * CNN_MACS


def test_unlike_sides_are_noted():
    encode, step = (
        tflops.analyze(fixture("two_signatures"), signature=n) for n in ("encode", "step")
    )
    assert [note.code for note in tflops.diff(encode, step).notes] == [
        "different-inputs",
        "different-signatures",
    ]
    assert tflops.diff(step, fixture("two_signatures")).ops == ()


def test_an_unknown_cost_is_not_a_saving():
    found = tflops.diff(mlp(4, 8, 8), with_mystery(4, 8))
    assert (found.complete, found.totals["flops"].change) == (False, None)
    assert [(each.type, each.flops.change) for each in found.ops] == [
        ("Mystery", None),
        ("FULLY_CONNECTED", -128),
    ]


def test_a_layer_that_changed_while_branches_swapped_is_one_row():
    def build(is_swapped):
        g = graph()
        x = g.input((1, 4))
        skip = g.like("TANH", x) if is_swapped else None
        y = g.dense(g.dense(x, 8, bias=is_swapped, name=f"a{is_swapped}"), 4)
        g.like("ADD", y, skip or g.like("TANH", x), fusedActivationFunction=0)
        return g.build()

    (op,) = tflops.diff(build(False), build(True)).ops
    assert (op.change, op.params.change) == ("changed", 8)


def test_a_glob_can_be_the_old_side(write):
    for name, old, new in (("a", 8, 16), ("deep/b", 2, 2)):
        write(f"old/{name}.tflite", mlp(4, old))
        write(f"new/{name}.tflite", mlp(4, new))
    write("old/a.bak", mlp(4, 4))  # the folder holds it, and the glob does not
    rows = tflops.diff("old/**/*.tflite", "new").models
    assert [(row.model, row.change) for row in rows] == [
        ("new/a.tflite", "changed"),
        ("new/deep/b.tflite", "unchanged"),
    ]
    assert [each.change for each in rows[0].figures if each.figure == "macs"] == [4 * 16 - 4 * 8]


def test_a_glob_is_not_compared_with_itself(write):
    write("new/a.tflite", mlp(4, 8))
    done = run("check", "new", "--baseline", "new/*.tflite", "--max-increase", "0")
    assert (done.returncode, "compared with itself" in done.stdout + done.stderr) == (2, True)
