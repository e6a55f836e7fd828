"""Memory, parameters and trip counts where loops, branches and variables meet."""

import numpy as np
import pytest

import tflops
from support import codes, fixture
from support.builder import Model, graph
from support.command import run
from support.runtimes import litert


def looped(start, declared, step, bound=3, model=None, ends_early=False):
    """`for (i = 0; i < bound; i++) state = step(body, i, *state)`. Gives the state at the end."""
    main = model.graphs[0]
    test, body = model.graph(), model.graph()
    (i, x, *_), (j, *state) = (
        [g.input((), "int32"), *(g.input(*each) for each in declared)] for g in (test, body)
    )
    goes_on = test.op("LESS", [i, test.constant(bound)], dtype="bool")
    if ends_early:
        total = test.op("SUM", [x, test.constant([0, 1])], keepDims=False)
        is_open = test.op("GREATER", [total, test.constant(0, "float32")], dtype="bool")
        test.op("LOGICAL_AND", [goes_on, is_open], dtype="bool")
    body.returns(body.like("ADD", j, body.constant(1)), *step(body, j, *state))
    outputs = [main.tensor((), "int32"), *(main.tensor(*each) for each in declared)]
    options = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    return main.connect("WHILE", [main.constant(0), *start], outputs, **options)[1:]


def test_the_peak_has_what_a_loop_carries_between_iterations():
    def resize(body, i, x):
        side = body.op(
            "GATHER", [body.constant([[100, 100], [100, 100], [1, 1]]), i], (2,), "int32"
        )
        return [body.op("RESIZE_BILINEAR", [x, side], (1, -1, -1, 1))]

    g = graph()
    looped([g.input((1, 1, 1, 1))], [((1, -1, -1, 1),)], resize, model=g.model)
    report = tflops.analyze(g.build())
    # The old and the new image, the new counter and the side.
    assert report.totals.peak_activation_bytes == 2 * 4 * 100 * 100 + 4 + 8
    assert sum(each.bytes for each in report.memory.peak_tensors) == 80_012
    assert max(row.live_bytes for row in report.ops) == 80_012
    assert report.ops[report.memory.peak_op].type == "RESIZE_BILINEAR"
    assert tflops.check(g.build(), max_memory="4KiB").exit_code == 1


def test_a_state_that_starts_as_a_constant_is_held_twice():
    g = graph()
    looped([g.ones(100, 4)], [((100, 4),)], lambda b, _, x: [b.like("NEG", x)], model=g.model)
    totals = tflops.analyze(g.build()).totals
    assert (totals.peak_activation_bytes, totals.params) == (2 * 1600 + 4, 0)


def test_weights_that_are_used_after_a_loop():
    g = graph()
    start, declared = [g.input((1, 4)), g.ones(4, 4)], [((1, 4),), ((4, 4),)]
    x, w = looped(start, declared, lambda b, _, x, w: [b.like("NEG", x), w], model=g.model)
    assert tflops.analyze(g.build()).totals.params == 0
    g.like("FULLY_CONNECTED", x, w)
    assert tflops.analyze(g.build()).totals.params == 16


def with_a_variable(make_value):
    model = Model()
    g, start = model.graph(), model.graph()
    own, its = (each.op("VAR_HANDLE", [], (), "resource", sharedName="w") for each in (g, start))
    start.connect("ASSIGN_VARIABLE", [its, make_value(start)], [])
    g.connect("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    return g, own


def halves(g):
    return g.op("DEQUANTIZE", [g.ones(4, 4, dtype="float16")], (4, 4))


@pytest.mark.parametrize(("value", "size"), [(lambda g: g.ones(4, 4), 64), (halves, 32)])
@pytest.mark.parametrize("is_written", [False, True])
def test_a_variable_whose_handle_goes_into_a_loop(value, size, is_written):
    def step(body, _, x, handle):
        y = body.like("FULLY_CONNECTED", x, body.op("READ_VARIABLE", [handle], (4, 4)))
        if is_written:
            body.connect("ASSIGN_VARIABLE", [handle, y], [])
        return [y, handle]

    g, handle = with_a_variable(value)
    looped([g.input((4, 4)), handle], [((4, 4),), ((), "resource")], step, model=g.model)
    totals = tflops.analyze(g.build()).totals
    assert (totals.params, totals.weight_bytes) == ((0, 0) if is_written else (16, size))


def test_a_read_keeps_its_fixed_shape():
    g, handle = with_a_variable(lambda start: start.ones(5, 4))
    y = g.dense(g.op("READ_VARIABLE", [handle], (2, 4)), 3)
    totals = tflops.analyze(g.build()).totals
    assert totals.macs == np.prod(litert(g.build())[1][y]) * 4 == 24
    assert totals.state_bytes == 5 * 4 * 4


@pytest.mark.parametrize("cap", [1, 2, 5, 27, 10**6])
def test_the_file_caps_an_assumed_loop(cap):
    g = graph()
    start = [g.input((1, 4))]
    looped(start, [((1, 4),)], lambda b, _, x: [b.dense(x, 4)], cap, g.model, ends_early=True)
    for assumed in (0, 3, 26, 27, 448, 10**9):
        report = tflops.analyze(g.build(), loop_iterations=assumed)
        assert (report.totals.macs, report.totals.complete) == (16 * min(cap, assumed), True)
        assert ("where the file ends it" in report.notes[0].message) == (cap < assumed)
    assert f"after at most {cap:,} iteration" in tflops.analyze(g.build()).doubts[0]


def test_a_loop_with_no_cap_names_none():
    report = tflops.analyze(fixture("until_converged"))
    assert "unknown-loop" in codes(report) and "at most" not in report.doubts[0]
    assert (report.totals.macs, report.totals.at_least["macs"]) == (None, 8 * 8)  # one iteration


def test_float16_weights_are_prepared_at_twice_their_size():
    totals = tflops.analyze(fixture("cnn_fp16")).totals
    assert totals.prepared_bytes == 2 * totals.weight_bytes == 4 * totals.params
    assert "Prepared 42.79 kB" in run(fixture("cnn_fp16"), "--wide").stdout
    assert "Prepared" not in str(tflops.analyze(fixture("cnn")))


def test_only_what_an_inference_reads_stays_prepared():
    g = graph()
    filled = g.op("FILL", [g.constant([2048, 2048]), g.ones()], (2048, 2048))
    turned = g.like("TRANSPOSE", filled, g.constant([1, 0]))
    g.like("ADD", turned, g.input((1, 2048)))
    assert tflops.analyze(g.build()).figure("prepared_bytes") == (4 * 2048 * 2048, "exact")
