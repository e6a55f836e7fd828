"""`tflops sweep`."""

import pytest

import tflops
from support import fixture
from support.builder import graph, with_mystery
from support.command import run


def pairs():
    """It takes only even lengths, and has 12 MACs for each."""
    g = graph()
    g.dense(g.op("RESHAPE", [g.input((1, -1, 4)), g.constant([-1, 8])], (-1, 8)), 3)
    return g.build()


def test_the_largest_size_that_fits(write):
    arguments = ["sweep", write("m", pairs()), "--input-shape", "1xNx4", "--sizes", "1..9"]
    done = run(*arguments, "--max-macs", 90, "-f", "json")
    assert (done.returncode, done.json["largest_fit"]) == (0, 6)
    rows = done.json["sizes"]
    assert [row["macs"] for row in rows] == [None if n % 2 else 12 * n for n in range(1, 10)]
    assert "do not fill" in rows[0]["reason"]
    assert "Largest size that fits: 6" in run(*arguments, "--max-macs", 90).stdout
    assert run(*arguments, "--max-macs", 1).returncode == 1


@pytest.mark.parametrize("format", ["table", "jsonl", "csv", "markdown", "html"])
def test_each_format_from_a_pipe(format):
    done = run(
        "sweep",
        "-",
        "--batch",
        "N",
        "--sizes",
        "1,7",
        "-f",
        format,
        stdin=fixture("cnn").read_bytes(),
    )
    assert done.returncode == 0
    assert any(figure in done.stdout for figure in ("1.634", "1634304", "1,634,304"))


def test_an_incomplete_count_is_undecided(write):
    result = tflops.sweep(with_mystery(4, 8), [1, 2], batch="N", max_macs=32)
    assert [(row.fits, row.verdict) for row in result.sizes] == [
        (False, "undecided"),
        (False, "over"),
    ]
    assert (result.largest_fit, result.exit_code) == (None, 3)
    assert tflops.sweep(with_mystery(4, 8), [1, 2], batch="N", max_macs=31).exit_code == 1
    arguments = ["sweep", write("m", with_mystery(4, 8)), "--batch=N", "--sizes=1", "--max-macs=32"]
    assert " undecided " in run(*arguments).stdout
    assert ",reason,certainty,verdict," in run(*arguments, "-f", "csv").stdout


def test_shapes_by_name_and_as_tuples():
    for shapes in ({"image": (1, "N", "N", 3)}, "image=1xnxNx3", (1, "N", "N", 3)):
        result = tflops.sweep(fixture("any_size"), "32;64", input_shapes=shapes)
        assert [row.inputs[0].shape for row in result.sizes] == [(1, 32, 32, 3), (1, 64, 64, 3)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--sizes 8", "put N where"),
        ("--batch N --sizes 9..1", "no size or range"),
        ("--batch N --sizes 1,024", "no size or range"),
        ("--batch N --sizes 1..2000000000", "10,000"),
        ("--input-shape NxN --sizes 8", "has rank 4"),
    ],
)
def test_wrong_usage(arguments, cause):
    assert run("sweep", fixture("cnn"), *arguments.split()).refused(cause)


def test_the_advice_to_rescale_is_given_once():
    shown = run("sweep", fixture("cnn"), "--input-shape", "1xNxNx3", "--sizes", "40,48,56").stdout
    assert (shown.count("cannot take this input size"), shown.count("--rescale")) == (3, 1)
