"""Counting a static export at another size. The expected values are those of building again."""

import pytest

import tflops
from support import fixture, networks
from support.builder import SAME, UNIT_STRIDES, VALID, graph
from support.command import generated, run


def conv(g, x, channels=4):
    inputs = [x, g.ones(channels, 1, 1, g.shape_of(x)[3]), g.ones(channels)]
    return g.op("CONV_2D", inputs, (*g.shape_of(x)[:3], channels), **UNIT_STRIDES)


def ending_in(middle, side=8):
    g = graph()
    conv(g, middle(g, conv(g, g.input((1, side, side, 3), name="image")), side))
    return g.build()


def sliced(g, x, side):
    shape = (1, side, side, 2)
    return g.op("SLICE", [x, g.constant([0] * 4), g.constant(shape)], shape)


def enlarged(g, x, side):
    inputs = [x, g.constant([2 * side] * 2)]
    return g.op("RESIZE_BILINEAR", inputs, (1, 2 * side, 2 * side, 4), alignCorners=False)


def deconvolved(g, x, side):
    shape = (1, 2 * side, 2 * side, 4)
    inputs = [g.constant(shape), g.ones(4, 2, 2, 4), x]
    return g.op("TRANSPOSE_CONV", inputs, shape, strideH=2, strideW=2, padding=SAME)


def pooled(g, x, side):
    window = {"filterHeight": side, "filterWidth": side, "padding": VALID}
    return g.op("AVERAGE_POOL_2D", [x], (1, 1, 1, 4), **window, **UNIT_STRIDES)


def flattened(g, x, side):
    row = g.op("RESHAPE", [x, g.constant([-1, 1, 1, 4 * side**2])], (1, 1, 1, 4 * side**2))
    return g.dense(row, 5)


def gathered(g, x, side):
    return g.op("GATHER", [x, g.constant(range(side - 1, -1, -1))], (1, side, side, 4), axis=1)


def cropped(g, x, _):
    return g.op("SLICE", [x, g.constant([0, 1, 1, 0]), g.constant([1, 5, 5, 4])], (1, 5, 5, 4))


def unknown(g, x, _):
    return g.like("Mystery", x)


def notes_of(report):
    return {note.code: note.message for note in report.notes}


@pytest.mark.parametrize(
    ("middle", "operator"),
    [
        (sliced, "SLICE #1"),
        (enlarged, "RESIZE_BILINEAR #1"),
        (deconvolved, "TRANSPOSE_CONV #1"),
        (pooled, "AVERAGE_POOL_2D #1"),
        (flattened, "RESHAPE #1"),
        (gathered, "GATHER #1"),
    ],
)
def test_a_constant_that_pins_a_changed_axis_is_never_silent(middle, operator):
    try:
        report = tflops.analyze(ending_in(middle), input_shapes="1x16x16x3")
    except tflops.TflopsError as refusal:
        message = str(refusal)
    else:
        message = notes_of(report)["pinned-size"]
        assert not report.totals.complete
    assert operator in message and "--rescale" in message


@pytest.mark.parametrize("middle", [sliced, enlarged, deconvolved, pooled, flattened])
@pytest.mark.parametrize("side", [3, 4, 13])
def test_it_is_the_network_that_was_built_there(middle, side):
    report = tflops.analyze(ending_in(middle), input_shapes=(1, side, side, 3), rescale=True)
    rebuilt = tflops.analyze(ending_in(middle, side))
    assert networks.figures_of(report) == networks.figures_of(rebuilt)
    assert [row.outputs for row in report.ops] == [row.outputs for row in rebuilt.ops]
    has_grown = middle is flattened
    assert ("needs retraining" in notes_of(report)["rescaled"]) == has_grown
    assert (report.figure("file_bytes").certainty == "unknown") == has_grown


@pytest.mark.parametrize(
    ("middle", "operator"),
    [(cropped, "SLICE #1"), (gathered, "GATHER #1"), (unknown, "Mystery #1")],
)
def test_it_never_guesses(write, middle, operator):
    model = write("m", ending_in(middle))
    assert run(model, "--input-shape", "1x16x16x3", "--rescale").refused(operator)


def test_a_reading_that_was_chosen_is_named():
    report = tflops.analyze(ending_in(pooled), input_shapes="1x9x9x3", rescale=True)
    assert "AVERAGE_POOL_2D #1 stays a global pool" in notes_of(report)["rescaled"]
    assert report.ops[1].outputs == ((1, 1, 1, 4),)
    assert report.totals.macs == tflops.analyze(ending_in(pooled, 9)).totals.macs


def test_a_budget_is_not_passed_by_a_cropped_inference(write):
    write("m.tflite", ending_in(sliced))
    budget = '[[budget]]\npath = "m.tflite"\ninput-shapes = "1x16x16x3"\nmax-macs = 4000\n'
    write("tflops.toml", budget)
    assert run("check").returncode == 3
    write("tflops.toml", budget + "rescale = true\n")
    done = run("check")
    assert done.returncode == 1 and "rest on --rescale" in done.stdout


def test_a_sweep_finds_the_largest_input_for_a_board(write):
    arena = tflops.analyze(ending_in(enlarged, 20), target="cortex-m4").micro.arena_bytes
    sizes = ["--input-shape", "1xNxNx3", "--sizes", "4..32:4", "--rescale"]
    limit = ["--target", "cortex-m4", "--max-arena", arena]
    shown = run("sweep", write("m", ending_in(enlarged)), *sizes, *limit).stdout
    assert "Largest size that fits: 20" in shown and "as if exported at 1x20x20x3" in shown


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown", "html"])
def test_an_unknown_file_size_in_every_view(form):
    flags = [fixture("cnn_int8"), "--input-shape", "1x64x64x3", "--rescale", "--format", form]
    assert run("show", *flags).returncode == 0
    scanned = run("scan", *flags)
    assert scanned.returncode == 0 and "None" not in scanned.stdout


def test_an_unknown_file_size_is_saved_and_passes_no_limit():
    model, flags = fixture("cnn_int8"), ["--input-shape", "1x64x64x3", "--rescale"]
    assert run(model, *flags, "-o", "saved.json").returncode == 0
    assert tflops.load_report("saved.json").totals.file_bytes is None
    assert run("check", model, *flags, "--max-size", "1GB").returncode == 3
    assert run("diff", "saved.json", model, *flags, "--format", "json").json["ops"] == []
    (row,) = tflops.scan(model, input_shapes="1x64x64x3", rescale=True)
    assert row.file_bytes is None and "rest on --rescale" in row.note


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_and_the_way_back(seed):
    small, large = (networks.Network(seed, shape) for shape in ((1, 24, 17), (1, 48, 31)))
    for stored, wanted in ((small, large), (large, small)):
        shapes = {"t0": wanted.input_shape}
        report = tflops.analyze(stored.model.build(), input_shapes=shapes, rescale=True)
        rebuilt = tflops.analyze(wanted.model.build())
        assert networks.figures_of(report) == networks.figures_of(rebuilt)


@pytest.mark.slow
def test_a_quick_round_of_generated_networks():
    shown = generated("networks", 400)
    assert "400 networks, 0 faults" in shown, shown
    assert int(shown.split("'as rebuilt': ")[1][:3]) > 380


def test_a_constant_that_broadcasts_a_length_back_is_a_pin():
    g = graph()
    x = g.op("ADD", [g.input((1, 24, 4)), g.ones(1, 24, 4)], (1, 24, 4), fusedActivationFunction=0)
    g.dense(x, 8)
    plain, due = (tflops.analyze(g.build(), input_shapes="1x1x4", rescale=r) for r in (False, True))
    assert (plain.macs, plain.at_least.get("macs"), due.macs) == (None, None, 32)
    assert "ADD #0 makes 1x24x4 where the network has 1x1x4" in plain.doubts[0]


def test_more_channels_do_not_make_a_convolution_grouped():
    g = graph()
    inputs = [g.input((1, 4, 4, 1)), g.ones(6, 1, 1, 1), g.ones(6)]
    g.op("CONV_2D", inputs, (1, 4, 4, 6), strideH=1, strideW=1)
    report = tflops.analyze(g.build(), input_shapes="1x4x4x3")
    assert (report.macs, report.at_least["macs"]) == (None, 96)


def test_a_decoder_with_outputs_of_its_own_size_does_not_stop_it():
    g = graph()
    maps = g.dense(g.input((1, 9, 9, 3)), 17)
    outputs = [g.tensor(shape) for shape in ((1, 10, 17, 2), (1, 10, 17), (1, 10), (1,))]
    g.connect("PosenetDecoderOp", [maps, maps, maps], outputs)
    report = tflops.analyze(g.build(), input_shapes="1x20x20x3", rescale=True)
    assert (report.macs, report.outputs[0].shape) == (400 * 3 * 17, (1, 10, 17, 2))
