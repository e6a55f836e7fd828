"""The page of one model, in a real browser."""

import pytest

import tflops
from support import fixture
from support.builder import graph, mlp, with_mystery
from support.command import run
from support.pages import LAPTOP, PHONE, column, is_on_screen
from support.transformer import Transformer

pytestmark = pytest.mark.browser


def rows_of(page, title):
    """Return the cells of the table that has a column with this title."""
    table = page.locator("table", has=page.locator(f'th:text-is("{title}")')).first
    return [row.locator("td").all_text_contents() for row in table.locator("tbody tr").all()]


def headings(page):
    return page.locator("h2").all_inner_texts()


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_with_every_target_the_page_opens_with_the_boards(visit, screen):
    page = visit(fixture("cnn"), "--target", "all", **screen)
    boards = {name: rest for name, *rest in rows_of(page, "Target")}
    arena = tflops.analyze(fixture("cnn"), target="cortex-m4").arena_bytes
    assert boards["cortex-m4"][0] == f"{arena:,}" and "same on cortex-m7" in boards["cortex-m4"][1]
    assert boards["esphome-s3"][0] == "does not run" and "SOFTMAX" in boards["esphome-s3"][1]
    assert headings(page)[0] == "On a microcontroller"
    assert page.locator("td", has_text="cortex-m4").first.bounding_box()["y"] < 500
    assert "Arena on all" not in page.inner_text("body")


def test_the_card_says_that_the_target_does_not_run_it(visit):
    page = visit(fixture("cnn_dynamic_range"), "--target", "cortex-m4")
    card = page.locator("dl div", has_text="Arena on cortex-m4").inner_text()
    assert "does not run" in card and "FULLY_CONNECTED is refused" in card


def test_the_names_are_pinned_with_their_heading_and_have_an_edge(visit):
    page = visit(fixture("cnn"), **PHONE)
    page.evaluate("document.getElementById('rows').parentElement.scrollLeft = 300")
    heading, name = (page.locator(f"#rows {tag}:nth-child(3)").first for tag in ("th", "td"))
    assert heading.inner_text() == "Name" and is_on_screen(heading, 390)
    assert heading.bounding_box()["x"] == name.bounding_box()["x"] < 12
    for cell in heading, name:
        assert cell.evaluate("(cell) => getComputedStyle(cell).borderRightWidth") == "2px"


def test_a_tree_keeps_its_indentation_where_names_wrap(visit, write):
    names = "net/" + "outer" * 6 + "{0}/" + "inner" * 6 + "/MatMul"
    g = graph()
    x = g.input((1, 2))
    for outer, inner in [(0, "inner"), (0, "other"), (1, "inner")]:
        x = g.dense(x, 3 + outer, name=names.format(outer).replace("inner", inner))
    page = visit(write("m", g.build()), "--by", "scope", **PHONE)
    cells = page.locator("details[open] td:first-child")
    starts = cells.evaluate_all("""(cells) => cells.map((cell) => {
        const text = document.createRange();
        text.selectNodeContents(cell.firstElementChild ?? cell);
        return [...text.getClientRects()].map((line) => line.left);
    })""")
    root, parent, child, *_ = starts
    assert len(parent) > 1 and len(child) > 1
    assert max(root) + 5 < min(parent) and max(parent) + 5 < min(child)


def test_a_language_model_s_ram_has_the_terminal_s_label(visit, write):
    path = write("m", Transformer().build())
    (line,) = [each for each in run(path).stdout.splitlines() if "With every signature" in each]
    page = visit(path)
    card = page.locator("dl div", has_text="RAM in")
    assert " ".join(card.inner_text().split()) == line
    assert card.bounding_box()["y"] < page.locator("h2", has_text="One run").bounding_box()["y"]


def test_the_ram_has_a_total_and_a_line_on_each_part(visit):
    page = visit(fixture("cnn"), **PHONE)
    *parts, total = rows_of(page, "RAM for")
    assert "pointers" in {name: meaning for name, _, _, meaning in parts}["indirection"]
    assert all(meaning for *_, meaning in parts)
    card = page.locator("dl div", has_text="RAM in").locator("dd").inner_text()
    assert (total[0], f"{total[1]} to {total[2]}") == ("total", card)
    assert is_on_screen(page.locator("th", has_text="What it holds"), 390)


def test_what_is_unknown_has_its_reason(visit, write):
    page = visit(fixture("any_size"))
    assert "an input has an open size" in page.locator("dl div", has_text="RAM in").inner_text()
    text = page.inner_text("body")
    assert "arena head is unknown: it takes only the stored input size" in text
    assert "The FLOPs have a ? for 4 operators: its size is not known" in text
    assert "None" not in text + visit(write("m", with_mystery(2, 2))).inner_text("body")


@pytest.mark.parametrize("has_clipboard", [True, False])
def test_the_code_scrolls_and_is_copied_with_one_tap(visit, has_clipboard):
    page = visit(fixture("cnn_int8"), "--target", "cortex-m4", **PHONE)
    code = page.locator("pre")
    assert is_on_screen(code, 390)
    assert code.evaluate("(code) => { code.scrollLeft = 50; return code.scrollLeft }") == 50
    if not has_clipboard:
        page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy").tap()
    page.get_by_role("button", name="Copied").wait_for()
    page.focus("#filter")
    page.keyboard.press("Control+V")
    assert page.input_value("#filter").split() == code.inner_text().split()


def test_the_operators_outside_the_delegate_are_listed_with_the_reason(visit, write):
    g = graph()
    x = g.dense(g.input((1, 8)), 8)
    g.op("FULLY_CONNECTED", [x, g.like("NEG", g.ones(24, 8)), -1], (1, 24))
    why = "its weights must be stored in the file, not computed"
    rows = rows_of(visit(write("m", g.build())), "Where")
    assert rows[0] == ["FULLY_CONNECTED", "1", why, str(2 * 8 * 24), "#2"]
    assert "Outside the delegate" not in headings(visit(write("m", mlp(8, 8))))


@pytest.mark.parametrize("target", [[], ["--target", "cortex-m4"]])
def test_a_float_model_has_the_precisions_that_savings_lists(visit, target):
    page = visit(fixture("cnn"), *target)
    listed = [line.split() for line in run("savings", fixture("cnn"), *target).stdout.splitlines()]
    rows = rows_of(page, "Change")
    modes = {"int8"} if target else {"int8", "dynamic-range", "float16"}
    assert {row[0] for row in rows} == {"as it is", *modes}
    assert all(" ".join(row).split() in listed for row in rows)
    assert "have not been exported yet" in page.inner_text("body")


@pytest.mark.parametrize("arguments", [["cnn_int8"], ["cnn", "--quantize", "float16"]])
def test_a_quantized_model_has_no_other_precisions(visit, arguments):
    assert "In another precision" not in headings(visit(fixture(arguments[0]), *arguments[1:]))


def test_only_a_model_with_convolutions_has_stages(visit, write):
    assert "By stage" in visit(fixture("cnn")).locator("summary").all_inner_texts()
    assert "By stage" not in visit(write("m", mlp(2, 2))).locator("summary").all_inner_texts()
    page = visit(fixture("cnn"), "--by", "stage")
    assert page.inner_text("details[open] summary") == "By stage"


def test_moved_bytes_sort_by_their_value(visit, write):
    page = visit(write("m", mlp(10, 10, 100, 3000)))
    page.get_by_role("button", name="Moved").click()
    assert column(page, "Moved") == ["1.212 MB", "4.440 kB", "480 B"]
