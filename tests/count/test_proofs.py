"""A count is complete only if it follows from the file, and then it is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflops
from support import codes, fixture
from support.builder import SAME, UNIT_STRIDES, Model, graph, node_def
from support.models import loop, sized_by_the_counter
from support.runtimes import litert
from tflops.ops.indexing import sliced_length
from tflops.ops.symbolic import MAYBE, Linear, Size, Symbol


def macs(g, **keywords):
    totals = tflops.analyze(g.build(), **keywords).totals
    return totals.macs if totals.complete else None


def uncounted(g, **keywords):
    """The types of the operators that keep a count from being complete."""
    report = tflops.analyze(g.build(), **keywords)
    assert (report.totals.macs, report.totals.complete) == (None, False)
    return [row.type for row in report.ops if row.macs is None]


SMALL = st.integers(-6, 6)
OPERATIONS = "a + b, a - b, a * b, a // b, a % b, a < b, a <= b, a > b, a >= b, a == b, a != b"


@given(st.tuples(SMALL, SMALL), st.tuples(SMALL, SMALL), st.integers(0, 5))
def test_what_symbols_claim_holds_for_each_of_their_values(first, second, high):
    symbol = Symbol(1, 0, high)
    a, b = (Size(Linear(symbol, *line)) if line[0] else line[1] for line in (first, second))
    for operation in OPERATIONS.split(", "):
        if operation in ("a // b", "a % b") and second == (0, 0):
            continue
        claim = eval(operation, {"a": a, "b": b})
        if claim is MAYBE or (isinstance(claim, Size) and not claim.linear):
            continue
        for t in range(high + 1):
            values = {"a": first[0] * t + first[1], "b": second[0] * t + second[1]}
            line = claim.linear if isinstance(claim, Size) else None
            assert eval(operation, values) == (line.slope * t + line.offset if line else claim)


@given(st.integers(0, 5), st.none() | SMALL, st.none() | SMALL, st.sampled_from([-3, -1, 1, 2]))
def test_slices_agree_with_python(size, start, stop, step):
    part = slice(start, stop, step)
    assert sliced_length(size, part, stop_is_length=False) == len(range(size)[part])


def rows_from(g, x, start):
    bounds = [g.constant([start]), g.constant([0]), g.constant([1])]
    return g.op("STRIDED_SLICE", [x, *bounds], (-1, 4), endMask=1)


def test_the_tail_of_a_selection_is_not_empty():
    g = graph()
    places = g.op("WHERE", [g.input((20_000, 1, 1, 1), "bool")], (-1, 4), "int64")
    g.dense(rows_from(g, g.op("CAST", [places], (-1, 4)), 16_000), 3)
    assert uncounted(g) == ["FULLY_CONNECTED"]


def test_what_does_not_depend_on_an_unknown_size_is_known():
    # However many rows are selected, their sum is one row, which meets a 4x3 matrix.
    totals = tflops.analyze(fixture("pooled_rows")).totals
    assert (totals.macs, totals.complete) == (4 * 3, True)


def test_a_declared_size_is_no_proof_against_the_data():
    g = graph()
    part = g.op("SLICE", [g.input((9, 4)), g.constant([0, 0]), g.input((2,), "int32")], (1, 4))
    g.dense(part, 3)
    assert uncounted(g) == ["FULLY_CONNECTED"]


def test_an_assumption_says_nothing_about_an_open_output():
    g = graph()
    g.dense(g.op("Partition", [g.input((100, 4))], (-1, 4)), 3)
    assert uncounted(g, assume={"Partition": 0}) == ["FULLY_CONNECTED"]


def test_a_layer_of_constants_still_runs():
    g = graph()
    g.dense(g.ones(2, 4), 3)
    assert macs(g) == 24


def every_tenth(body, i, x):
    due = body.op(
        "EQUAL", [body.like("FLOOR_MOD", i, body.constant(10)), body.constant(7)], dtype="bool"
    )
    count = body.op(
        "RESHAPE", [body.op("CAST", [due], (), "int32"), body.constant([1])], (1,), "int32"
    )
    row = body.op(
        "STRIDED_SLICE",
        [body.ones(1, 4), body.constant([0]), count, body.constant([1])],
        (-1, 4),
        offset=False,
    )
    return body.op("CONCATENATION", [x, row], (-1, 4), axis=0)


def test_a_row_that_is_appended_now_and_then():
    main = loop(0, "LESS", 400, 1, every_tenth)
    main.dense(main.table.outputs[1], 1)
    assert macs(main) == (1 + 40) * 4


def test_a_loop_of_unknown_length_leaves_what_it_may_grow_unknown():
    main = loop(0, "LESS", 400, 1, every_tenth)
    main.table.operators[0].inputs[0] = main.input((), "int32")
    assert tflops.analyze(main.build()).ops[0].outputs[1] == (-1, 4)


def test_iterations_with_a_window_that_moves_with_the_counter_are_skipped():
    def one_row(body, i, x):
        ends = [
            body.op("PACK", [n], (1,), "int32", valuesCount=1)
            for n in (i, body.like("ADD", i, body.constant(1)))
        ]
        table = body.op("FILL", [body.constant([10**7, 4]), body.ones()], (10**7, 4))
        body.dense(
            body.op("STRIDED_SLICE", [table, *ends, body.constant([1])], (-1, 4), offset=False), 4
        )
        return x

    # Past the table's end the window is empty, which is another cost.
    assert macs(loop(0, "LESS", 10**7, 1, one_row)) == 16 * 10**7
    assert macs(loop(10**7 - 100, "LESS", 10**7 + 100, 1, one_row)) == 16 * 100


def test_a_counter_that_is_multiplied():
    main = loop(1, "LESS", 10**6, 1)
    body = main.model.table.subgraphs[2]
    body.operators[0].opcodeIndex = main.model.code("MUL")
    main.model.table.buffers[body.tensors[body.operators[0].inputs[1]].buffer].data = np.array(
        [3], "<i4"
    ).view(np.uint8)
    (end, _), _ = litert(main.build())
    assert (end, macs(main)) == (3**13, 13 * 16)


def test_a_bound_on_a_multiple_of_the_counter():
    main = loop(0, "LESS", 10**9, 1)
    condition = main.model.graphs[1]
    (compare,) = condition.table.operators
    condition.table.operators.clear()
    compare.inputs[0] = condition.like("MUL", compare.inputs[0], condition.constant(7))
    condition.table.operators.append(compare)
    condition.returns(*compare.outputs)
    assert macs(main) == -(-(10**9) // 7) * 16


@pytest.mark.slow
def test_150000_visits_are_followed_and_the_limit_can_be_raised():
    def long(iterations):  # five operators in an iteration
        return loop(0, "LESS", iterations, 1, sized_by_the_counter)

    assert macs(long(30_000)) == 4 * sum(range(30_000))
    stopped = tflops.analyze(long(2000).build(), max_visits="1k")
    assert "--max-visits" in stopped.doubts[0]
    assert macs(long(2000), max_visits="11k") == 4 * sum(range(2000))


def flex(g, name, inputs, shape=(), dtype="variant", **attributes):
    return g.op(f"Flex{name}", inputs, shape, dtype, custom=node_def(name, attributes))


def written_list(length, *row_counts, **attributes):
    g = graph()
    items = flex(g, "TensorListReserve", [g.constant(-1), g.constant(length)])
    for i, rows in enumerate(row_counts):
        items = flex(
            g, "TensorListSetItem", [items, g.constant(i), g.input((rows, 4))], **attributes
        )
    return g, items


def test_a_list_grows_when_it_is_written_past_its_end():
    g, items = written_list(1, 2, 2, 2, resize_if_index_out_of_bounds=1)
    g.dense(flex(g, "TensorListStack", [items, g.constant(-1)], (-1, -1, 4), "float32"), 1)
    assert macs(g) == 3 * 2 * 4


@pytest.mark.parametrize(("index", "rows"), [(0, 2), (1, 5), (2, 3), (None, None)])
def test_the_elements_of_a_list_can_differ(index, rows):
    g, items = written_list(3, 2, 5, 3)
    place = g.input((), "int32") if index is None else g.constant(index)
    g.dense(flex(g, "TensorListGetItem", [items, place, g.constant(-1)], (-1, 4), "float32"), 1)
    assert macs(g) == (rows and rows * 4)


def test_a_variable_that_grows_from_one_inference_to_the_next():
    model = Model()
    main, start = model.graph(), model.graph()
    handles = [g.op("VAR_HANDLE", [], (), "resource", sharedName="history") for g in (main, start)]
    start.connect("ASSIGN_VARIABLE", [handles[1], start.ones(1, 4)], [])
    main.connect("CALL_ONCE", [], [], initSubgraphIndex=1)
    history = main.op("READ_VARIABLE", handles[:1], (-1, 4))
    longer = main.op("CONCATENATION", [history, main.input((1, 4))], (-1, 4), axis=0)
    main.connect("ASSIGN_VARIABLE", [handles[0], longer], [])
    main.dense(longer, 2)
    assert (macs(main), tflops.analyze(main.build()).totals.state_bytes) == (None, None)


def sliding(g):
    image = g.op("EXPAND_DIMS", [g.input((-1, 6, 3)), g.constant(0)], (1, -1, 6, 3))
    g.op(
        "CONV_2D",
        [image, g.ones(2, 3, 3, 3), g.ones(2)],
        (1, -1, 6, 2),
        padding=SAME,
        **UNIT_STRIDES,
    )


def contracting(g):
    x = g.input((-1, 4))
    g.op("BATCH_MATMUL", [x, x], (4, 4), adjX=True)


def pairing(g):
    x = g.input((-1, 4))
    g.op("BATCH_MATMUL", [x, x], (-1, -1), adjY=True)


def cropping(g):
    g.dense(rows_from(g, g.input((-1, 4)), 16_000), 3)


@pytest.mark.parametrize(
    ("build", "why", "at_one"),
    [
        (sliding, "a window slides", 324),
        (contracting, "contracts", 16),
        (pairing, "proportion", 4),
        (cropping, "proportion", 0),
    ],
)
def test_a_leading_axis_that_is_no_batch(build, why, at_one):
    build(g := graph())
    (doubt,) = tflops.analyze(g.build()).doubts
    assert all(words in doubt for words in (why, "--input-shape", "--batch"))
    assert macs(g, batch=1) == at_one


def test_a_loop_over_the_leading_axis_is_no_batch():
    assert "a loop's length" in tflops.analyze(fixture("nested_loops")).doubts[0]
    # For each of 3 rows, all 3 rows are multiplied 5 times by a 4x4 matrix.
    assert tflops.analyze(fixture("nested_loops"), batch=3).totals.macs == 3 * 5 * (3 * 4 * 4)


def test_a_model_that_can_take_only_one_sample_is_exact():
    sliding(g := graph())
    g.op("RESHAPE", [g.table.inputs[0], g.constant([1, 18])], (1, 18))
    assert macs(g) == 324


def test_check_holds_each_figure_for_every_branch():
    model = Model()
    main, products, sums = model.graph(), model.graph(), model.graph()
    products.dense(products.input((1, 8)), 8)
    x = sums.input((1, 8))
    for _ in range(100):
        x = sums.like("TANH", x)
    main.op(
        "IF",
        [main.input((), "bool"), main.input((1, 8))],
        (1, 8),
        thenSubgraphIndex=1,
        elseSubgraphIndex=2,
    )
    data = model.build()
    assert [tflops.analyze(data, convention=c).totals.flops for c in ("macs", "all")] == [128, 800]
    assert tflops.check(data, convention="all", max_flops=799).exit_code == 1
    assert tflops.check(data, convention="all", max_macs=63).exit_code == 1


def test_a_dense_layer_that_is_a_product_and_a_sum_gets_a_note():
    g = graph()
    products = g.op("MUL", [g.input((1, 1, 16)), g.ones(8, 16)], (1, 8, 16))
    g.op("SUM", [products, g.constant([2])], (1, 8), keepDims=False)
    assert "mostly-other-ops" in codes(tflops.check(g.build(), max_flops=1).models[0])
    with_all = tflops.analyze(g.build(), convention="all")
    assert "mostly-other-ops" not in codes(with_all)
    assert (with_all.totals.macs, with_all.totals.flops) == (0, 8 * 16 + 8 * 16)


def as_rows(g, values):
    """A dense layer with one MAC for each element, which shows a size that a fold decides."""
    return g.dense(g.op("RESHAPE", [values, g.constant([-1, 1])], (-1, 1)), 1)


@pytest.mark.parametrize("length", [3, 8, 1024, 8192, 32768, 2**20])
def test_a_logarithm_folds_as_in_litert(length):
    g = graph()
    size = g.op("CAST", [g.op("SHAPE", [g.input((length,))], (1,), "int32", outType=2)], (1,))
    power = g.like("CEIL", g.like("DIV", g.like("LOG", size), g.constant([np.log(2)], "float32")))
    count = g.op("CAST", [g.like("POW", g.constant([2], "float32"), power)], (1,), "int32")
    as_rows(g, g.op("FILL", [count, g.ones()], (-1,)))
    assert macs(g) == litert(g.build())[0][0].size


@given(st.integers(-9, 9), st.integers(1, 30), st.sampled_from([0.1, 0.3, 0.7]))
def test_a_float_range_is_as_long_as_in_litert(start, count, step):
    g = graph()
    bounds = [start * step, (start + count) * step, step]
    as_rows(g, g.op("RANGE", [g.constant(each, "float32") for each in bounds], (-1,)))
    assert macs(g) == litert(g.build())[0][0].size


@pytest.mark.parametrize(
    ("begin", "end", "stride", "mask"), [(1, 4, 2, 0), (1, 2, 1, 1), (5, -2, -1, 0)]
)
def test_a_slice_with_an_offset_is_as_long_as_in_litert(begin, end, stride, mask):
    g = graph()
    bounds = [g.constant([each]) for each in (begin, end, stride)]
    as_rows(g, g.op("STRIDED_SLICE", [g.input((8,)), *bounds], (-1,), offset=True, endMask=mask))
    assert macs(g) == litert(g.build())[0][0].size


def test_a_float_that_fits_no_integer_decides_no_size():
    g = graph()
    count = g.op("CAST", [g.like("MUL", *[g.constant([1e10], "float32")] * 2)], (1,), "int32")
    as_rows(g, g.op("FILL", [count, g.input()], (-1,)))
    assert uncounted(g) == ["FULLY_CONNECTED"]


def test_sizes_that_clash_are_called_so():
    g = graph()
    inputs = [g.constant([1, 1, 64, 2]), g.ones(2, 1, 5, 4), g.input((-1, 1, 32, 4))]
    g.op("TRANSPOSE_CONV", inputs, (-1, 1, 64, 2), padding=1, strideW=2, strideH=1)
    assert "sizes clash" in tflops.analyze(g.build()).doubts[0]
    assert uncounted(g) == ["TRANSPOSE_CONV"]


def test_weights_without_operators_are_no_model():
    g = graph()
    g.ones(4, 4)
    report = tflops.analyze(g.build())
    assert (report.totals.complete, report.certainty.params) == (False, "unknown")


def test_a_buffer_that_is_too_short():
    g = graph()
    g.op(
        "FULLY_CONNECTED",
        [g.input((1, 4)), g.tensor((6, 4), buffer=g.model.buffer(bytes(20)))],
        (1, 6),
    )
    assert "short-weights" in codes(tflops.analyze(g.build()))
    assert "short-weights" not in codes(tflops.analyze(fixture("sparse")))


def test_a_remainder_of_an_unknown_size_is_not_folded():
    g = graph()
    shape = g.op("SHAPE", [g.input((1, 3), shapeSignature=[-1, 3])], (2,), "int32")
    g.like("STABLEHLO_REMAINDER", shape, g.constant([2, 2]))
    assert tflops.analyze(g.build()).totals.macs == 0
