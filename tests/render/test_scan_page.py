"""The pages of a scan and of a sweep, in a real browser."""

from pathlib import Path

import pytest

from support import fixture
from support.builder import mlp, with_mystery, with_signatures
from support.pages import LAPTOP, PHONE, column, is_on_screen

pytestmark = pytest.mark.browser

# A size of N takes 440 x N x N FLOPs.
SWEEP = ["sweep", fixture("any_size"), "--input-shape", "1xNxNx3", "--sizes", "16..64:16"]


def test_the_filter_finds_a_text_anywhere_in_a_name(visit, write):
    for name in ("bisenetv2", "mobilenet_v1_uint8", "dbface", "face_int8"):
        write(f"networks/{name}.tflite", mlp(2, 2))
    page = visit("scan", "networks")
    for words, count in {"net": 2, "face": 2, "bisenet v2": 1, "int8": 1}.items():
        page.fill("#filter", words)
        assert len(column(page, "Model")) == count, words


def test_long_names_look_different_and_a_tap_shows_the_whole(visit, write):
    names = [f"{a}{'x' * 60}{b}{'y' * 90}.tflite" for a, b in ("a1", "a2", "b1")]
    names += [f"{'long_' * 20}bisenetv2_{side}_quant.tflite" for side in (256, 448)]
    for name in names:
        write(f"zoo/{name}", mlp(2, 2))
    page = visit("scan", "zoo", **PHONE)
    short = column(page, "Model")
    assert len(set(short)) == len(names) and short[-1] != names[-1]
    cell = page.locator("#rows td:first-child").last
    cell.tap()
    assert cell.inner_text() == names[-1] and is_on_screen(cell, 390)
    cell.tap()
    assert cell.inner_text() == short[-1]
    page.locator(".point circle").last.tap()
    assert page.inner_text("#tapped").startswith(f"zoo/{names[-1]}: ")


@pytest.mark.parametrize("title", ["Size", "RAM in LiteRT"])
def test_sizes_sort_by_their_value_and_not_by_their_digits(visit, write, title):
    for name, width in {"a": 100, "b": 600, "c": 2}.items():
        write(f"zoo/{name}.tflite", mlp(width, width))
    page = visit("scan", "zoo")
    page.get_by_role("button", name=title).click()
    assert column(page, "Model") == ["b.tflite", "a.tflite", "c.tflite"]


def test_a_question_mark_has_its_reason(visit, write):
    page = visit("scan", fixture("any_size"), "--columns", "ram", **PHONE)
    cell = page.locator("#rows td", has_text="?")
    cell.tap()
    assert cell.inner_text() == "? (an input has an open size)"


@pytest.fixture
def zoo(write):
    """With a limit of 100 FLOPs, the models d and e fit."""
    models = {"a": mlp(10, 20), "b": mlp(10, 6), "c": with_mystery(2, 2), "d": mlp(2, 2)}
    for name, model in {**models, "e": mlp(5, 10), "f": with_signatures(x=1, y=25)}.items():
        write(f"zoo/{name}.tflite", model)
    return ["scan", "zoo", "--max-flops", "100"]


def test_the_models_that_fit_come_first_and_then_the_nearest_misses(visit, zoo):
    page = visit(*zoo, **LAPTOP)
    assert page.inner_text(".answer") == "2 of 6 models fit"
    assert [name[0] for name in column(page, "Model")] == list("debffac")
    assert column(page, "Verdict") == [
        *("fits", "fits", "over on FLOPs by 20.0%", "another signature fails"),
        *("over on FLOPs by 100.0%", "over on FLOPs by 300.0%", "undecided on FLOPs"),
    ]
    assert column(page, "Status") == ["complete"] * 6 + ["incomplete"]
    assert "(120 > 100)" in column(page, "Reason")[2]
    assert page.locator("p.warning, .point.floor:not([data-name='c.tflite'])").count() == 0
    assert all(is_on_screen(each, 1366) for each in page.locator("#rows th").all())


def test_top_cuts_the_table_but_not_the_tally(visit, zoo):
    page = visit(*zoo, "--top", "1")
    assert column(page, "Model") == ["zoo/e.tflite"]
    assert page.inner_text(".answer") == "2 of 6 models fit"
    assert "--top leaves out 6 rows." in page.inner_text("body")
    assert column(visit("scan", "zoo", "--top", "2"), "FLOPs") == ["400", "200"]


def test_a_model_that_does_not_run_says_why(visit, write):
    write("m.tflite", Path(fixture("cnn_dynamic_range")).read_bytes())
    page = visit("scan", "m.tflite", "--target", "cortex-m4")
    assert column(page, "Status") == column(page, "Arena") == ["does not run"]
    page.locator("#rows td").last.click()
    assert "FULLY_CONNECTED is refused" in column(page, "Reason")[0]


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_a_sweep_states_and_draws_its_limit(visit, screen):
    page = visit(*SWEEP, "--max-flops", "0.9M", **screen)
    assert page.inner_text(".answer") == "Largest size that fits: 32"
    text = page.inner_text("body")
    assert "input shape 1xNxNx3" in text and "Limit: FLOPs at most 0.9M" in text
    bars = page.locator("rect.compute").all()
    fills = [bar.evaluate("(bar) => getComputedStyle(bar).fill") for bar in bars]
    assert len(set(fills)) == 3 and fills[2] == fills[3]
    height = page.locator("rect.largest").evaluate("(bar) => bar.height.baseVal.value")
    above = page.locator("line.limit").evaluate("(line) => line.y1.baseVal.value")
    plot = page.locator("svg").bounding_box()["height"]
    assert (plot - above) / height == pytest.approx(900_000 / (440 * 32 * 32), rel=0.01)


def test_a_phone_shows_a_size_with_its_reason(visit):
    page = visit(*SWEEP, "--max-flops", "0.9M", **PHONE)
    size, _, reason, *_ = page.locator("#rows tbody tr").last.locator("td").all()
    assert size.inner_text() == "64" and "over by" in reason.inner_text()
    assert is_on_screen(size, 390) and is_on_screen(reason, 390)


def test_a_sweep_has_a_chart_for_each_limited_figure(visit):
    limits = ["--max-memory", "1MB", "--max-flops", "30M/s", "--rate", "30", "--precision", "int8"]
    page = visit("sweep", fixture("cnn"), "--batch", "N", "--sizes", "1,2", *limits)
    assert page.locator("text.limit").all_text_contents() == ["limit 1.000 MFLOPs", "limit 1MB"]
    text = page.inner_text("body")
    assert all(each in text for each in ("a batch of N", "MFLOPs a second", "the precision int8"))
    assert visit(*SWEEP).locator(".answer, .limit, .legend").count() == 0
