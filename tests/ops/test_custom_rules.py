"""Formulas that users give for their own operators."""

from math import prod

import pytest
from flatbuffers import flexbuffers

import tflops
from support.builder import graph, mlp
from tflops import CustomRule


def model(rows=3):
    g = graph()
    x = g.input((rows, 4))
    g.dense(g.op("Mix", [x], (rows, 4), custom=flexbuffers.Dumps({"taps": 5})), 2)
    return g.build()


def mix_macs(op):
    return prod(op.inputs[0]) * op.options["taps"]


RULES = {"Mix": CustomRule(macs=mix_macs, outputs=lambda op: [op.inputs[0]])}


@pytest.mark.parametrize("rows", [3, 10])
def test_a_formula_follows_the_input_size(rows):
    report = tflops.analyze(model(), rules=RULES, input_shapes=(rows, 4))
    assert (report.totals.macs, report.totals.complete) == (rows * (20 + 8), True)
    assert report.certainty.params == "exact"


def test_without_outputs_the_file_is_believed_only_at_its_own_size():
    rules = {"Mix": CustomRule(mix_macs)}
    assert tflops.analyze(model(), rules=rules).totals.macs == 3 * 28
    resized = tflops.analyze(model(), rules=rules, input_shapes=(10, 4)).totals
    assert (resized.at_least["macs"], resized.complete) == (200, False)


def test_an_open_batch_stays_a_batch():
    totals = tflops.analyze(model(rows=-1), rules=RULES).totals
    assert (totals.macs, totals.complete) == (28, True)


def test_rules_belong_to_one_run():
    double = {"FULLY_CONNECTED": CustomRule(lambda op: 2 * prod(op.inputs[1]))}
    counts = [tflops.analyze(mlp(4, 8), rules=each).totals.macs for each in (None, double, None)]
    assert counts == [32, 64, 32]


@pytest.mark.parametrize("jobs", [1, 2])
def test_every_function_takes_rules(jobs, write):
    path = write("m.tflite", model())
    assert [row.macs for row in tflops.scan(path, rules=RULES, jobs=jobs)] == [84]
    assert tflops.check(path, rules=RULES, max_macs=84)
    assert tflops.check(path, rules=RULES, baseline=write("old", model(2)), max_increase="50%")
    assert tflops.diff(path, model(4), rules=RULES).totals["macs"].change == 28


@pytest.mark.parametrize(
    "rule",
    [
        *(CustomRule(lambda _, result=each: result) for each in (-1, 1.5, "3", None, True, [1])),
        CustomRule(lambda op: op.options["absent"]),
        CustomRule(mix_macs, lambda _: [(3, 4), (3, 4)]),
        CustomRule(mix_macs, lambda _: [(3, -4)]),
        CustomRule(mix_macs, lambda _: 1 / 0),
        CustomRule(5),
        mix_macs,
    ],
)
def test_a_faulty_rule_is_named(rule):
    with pytest.raises(tflops.TflopsError, match="the rule for Mix"):
        tflops.analyze(model(), rules={"Mix": rule})


def test_an_assumption_belongs_to_one_run():
    reports = [tflops.analyze(model(), assume=each) for each in (None, {"Mix": 7}, None)]
    counts = [each.figure("macs").counted for each in reports]
    assert counts == [24, 31, 24]
