"""Loops, branches, composites and the subgraphs that run for each element."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tflops
from support import codes, fixture
from support.builder import Model
from support.models import branching, loop, nested, sized_by_the_counter
from support.runtimes import litert


def macs(model, **keywords):
    totals = tflops.analyze(model, **keywords).totals
    return totals.macs if totals.complete else None


def test_keras_lstm():
    report = tflops.analyze(fixture("lstm"))
    assert report.totals.macs == 12 * (4 * 8 * (6 + 8) + 8 * 2)
    assert report.totals.params == 4 * 8 * (6 + 8 + 1) + 8 * 2 + 2
    assert {(row.depth, row.runs) for row in report.ops} == {(0, 1), (1, 12), (1, 13)}


@pytest.mark.parametrize("rows", [1, 3, 9, 10**9])
def test_nested_loops_follow_the_input_size(rows):
    assert macs(fixture("nested_loops"), batch=rows) == rows * 5 * rows * 16


def test_a_loop_whose_shapes_grow():
    report = tflops.analyze(fixture("growing_loop"))
    (dense,) = (row for row in report.ops if row.macs)
    assert (dense.macs, dense.runs, dense.outputs) == (sum(range(1, 7)) * 16, 6, ((-1, 4),))


COMPARISONS = ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "NOT_EQUAL"]


@given(st.integers(-40, 40), st.sampled_from(COMPARISONS), st.integers(-40, 40), st.integers(1, 4))
def test_trip_counts_agree_with_litert(start, comparison, bound, step):
    falls = comparison.startswith("GREATER") or (comparison == "NOT_EQUAL" and bound < start)
    assume(comparison != "NOT_EQUAL" or (bound - start) % step == 0)
    step *= -1 if falls else 1
    model = loop(start, comparison, bound, step).build()
    (end, _), _ = litert(model)
    assert macs(model) == (int(end) - start) // step * 16


def test_a_long_loop_is_solved_and_not_unrolled():
    assert macs(loop(0, "LESS", 2 * 10**9, 1).build()) == 2 * 10**9 * 16


@pytest.mark.parametrize("step", [0, -1])
def test_a_loop_that_never_ends_is_incomplete(step):
    report = tflops.analyze(loop(0, "LESS", 5, step).build())
    assert "never fails" in report.doubts[0]
    assert (report.totals.macs, report.totals.at_least["macs"]) == (None, 4 * 4)  # one iteration


def test_work_that_depends_on_the_counter_is_summed():
    assert macs(loop(0, "LESS", 100, 1, sized_by_the_counter).build()) == 4 * sum(range(100))


def test_too_many_unlike_iterations_are_incomplete():
    report = tflops.analyze(loop(0, "LESS", 10**8, 1, sized_by_the_counter).build())
    assert "long-loop" in codes(report)
    (walked,) = (row.runs for row in report.ops if row.type == "FULLY_CONNECTED")
    # Iteration i has i rows of 4 MACs, and the lower bound is that of the iterations walked.
    assert 1 < walked < 10**8
    assert (report.totals.macs, report.totals.at_least["macs"]) == (None, 4 * sum(range(walked)))


def test_a_branch_on_the_counter_is_followed_each_time():
    def every_seventh(body, i, x):
        seventh = body.op(
            "EQUAL", [body.like("FLOOR_MOD", i, body.constant(7)), body.constant(3)], dtype="bool"
        )
        then, otherwise = body.model.graph(), body.model.graph()
        then.dense(then.input((1, 4)), 4)
        otherwise.returns(otherwise.input((1, 4)))
        return body.op("IF", [seventh, x], (1, 4), thenSubgraphIndex=3, elseSubgraphIndex=4)

    assert macs(loop(0, "LESS", 70, 1, every_seventh).build()) == 10 * 16


def test_a_length_that_depends_on_the_data():
    report = tflops.analyze(fixture("until_converged"))
    assert (report.macs, report.at_least["macs"], report.complete) == (None, 64, False)
    assert "--loop-iterations" in report.doubts[0]
    for count in (0, 7, 10**12):
        assert macs(fixture("until_converged"), loop_iterations=count) == count * 64


def test_loop_iterations_leave_known_loops_alone():
    assert macs(loop(0, "LESS", 5, 1).build(), loop_iterations=99) == 5 * 16


def test_a_branch_on_the_data_counts_the_costliest():
    report = tflops.analyze(fixture("branch"))
    assert (report.totals.macs, codes(report)) == (512, ["costliest-branch"])
    assert report.totals.params == 64 + 512 + 1  # both branches, and the threshold


@pytest.mark.parametrize(("condition", "width"), [(True, 2), (False, 9)])
def test_a_constant_condition_selects_its_branch(condition, width):
    assert macs(branching("IF", lambda g: g.constant(condition, "bool"), 2, 9)) == 8 * width


@pytest.mark.parametrize(("index", "width"), [(0, 2), (1, 9), (-1, 5), (3, 5)])
def test_case(index, width):
    assert macs(branching("STABLEHLO_CASE", lambda g: g.constant(index), 2, 9, 5)) == 8 * width


def test_a_branch_that_may_run_and_cannot_be_counted_is_incomplete():
    assert macs(branching("IF", lambda g: g.input((), "bool"), 9, None)) is None
    assert macs(branching("IF", lambda g: g.constant(True, "bool"), 9, None)) == 72


def test_a_composite_counts_as_its_decomposition_under_its_own_name():
    report = tflops.analyze(nested(1, calls=2))
    assert [(row.type, row.macs) for row in report.ops] == [
        ("my.block", 0),
        ("FULLY_CONNECTED", 16),
    ] * 2
    assert report.totals.params == 16


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nested(2, recursive=True), "calls itself"),
        (nested(500), "call depth"),
        (nested(30, calls=2), "operator visits"),
    ],
    ids=["recursive", "deep", "multiplying"],
)
def test_absurd_calls_are_refused(model, message):
    with pytest.raises(tflops.TflopsError, match=message):
        tflops.analyze(model)


@pytest.mark.slow
def test_signatures_share_one_allowance():
    main = loop(0, "LESS", 10**8, 1, sized_by_the_counter)
    for i in range(100):
        main.model.signature(str(i), main)
    assert [each.complete for each in tflops.analyze(main.build()).signatures] == [False] * 100


def test_a_reducer_counts_for_each_element():
    model = Model()
    main, body = model.graph(), model.graph()
    body.like("STABLEHLO_ADD", body.input(), body.input())
    main.op(
        "STABLEHLO_REDUCE",
        [main.input((5, 6)), main.ones()],
        (5,),
        dimensions=[1],
        bodySubgraphIndex=1,
    )
    assert [(row.runs, row.other_ops) for row in tflops.analyze(model.build()).ops] == [
        (1, 0),
        (30, 30),
    ]


def test_a_counter_as_a_condition_is_not_followed_to_the_limit():
    model = Model()
    main, body = model.graph(), model.graph()
    i, x = body.input((), "int32"), body.input((1, 4))
    body.returns(body.like("ADD", i, body.constant(1)), body.dense(x, 4))
    inputs, outputs = (
        [main.constant(1), main.input((1, 4))],
        [main.tensor((), "int32"), main.tensor((1, 4))],
    )
    main.connect("WHILE", inputs, outputs, condSubgraphIndex=1, bodySubgraphIndex=1)
    assert "its condition never fails" in tflops.analyze(model.build()).doubts[0]
