"""The HTML pages, in a real browser."""

from pathlib import Path

import pytest

import tflops
from support import FIXTURES, NAMES, fixture
from support.builder import chain, fan, graph, mlp, with_mystery
from support.command import run
from support.logs import micro_log
from support.models import HOSTILE
from support.pages import column, is_on_screen, program

pytestmark = pytest.mark.browser


def test_the_table_sorts_and_filters(visit, write):
    page = visit(write("m", mlp(3, 3, 400, 2)))
    page.get_by_role("button", name="MACs").click()
    assert column(page, "MACs") == ["1,200", "800", "9"]
    page.get_by_role("button", name="MACs").click()
    assert column(page, "MACs") == ["9", "800", "1,200"]
    page.fill("#filter", "LAYER2")
    assert column(page, "MACs") == ["800"]


def test_cost_and_memory_share_an_axis(visit, write):
    page = visit(write("m", mlp(10, 10, 20)))
    compute, memory = (
        [bar.bounding_box() for bar in page.locator(f"rect.{kind}").all()]
        for kind in ("compute", "memory")
    )
    assert [bar["x"] for bar in compute] == [bar["x"] for bar in memory]
    assert compute[1]["height"] == pytest.approx(2 * compute[0]["height"], rel=0.01)
    assert memory[1]["height"] == pytest.approx(1.5 * memory[0]["height"], rel=0.01)


def test_incompleteness_is_at_the_top(visit):
    page = visit(fixture("any_size"))
    assert "--input-shape" in page.locator("p.warning").first.inner_text()
    assert page.locator("dd").first.inner_text() == "unknown"


@pytest.mark.parametrize("command", [["show", fixture("norms")], ["scan", FIXTURES]])
def test_light_and_dark_at_phone_width(visit, command):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(*command, color_scheme=scheme, viewport={"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_five_thousand_operators(visit, write):
    page = visit(write("m", chain(5000, "CONV_2D")))
    assert page.locator("#rows tbody tr").count() == 5000
    assert page.locator("rect.compute").count() <= 300
    page.fill("#filter", "t4999")
    assert page.locator("#shown").inner_text() == "1 of 5000 rows"


def test_a_scan_has_a_labelled_point_for_each_model(visit):
    labels = visit("scan", FIXTURES).locator(".point text").all_text_contents()
    assert sorted(labels) == NAMES


@pytest.mark.parametrize("command", ["show", "scan"])
def test_text_from_a_model_stays_text(visit, command, write):
    g = graph()
    g.like(
        HOSTILE,
        g.dense(g.input((1, 2)), 2, name=f"</td></title><script>alert(1)</script>{HOSTILE}"),
    )
    page = visit(command, write("<img src=x>.tflite", g.build()))
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert '<img src=x onerror="alert(1)">' in page.locator("body").inner_text()


def test_the_filter_prefers_a_row_s_own_name_and_then_takes_the_whole(visit, write):
    name = "net/block{}/MatMul;net/depthwise/Relu;net/blocklayer1/BiasAdd"
    page = visit(write("m", mlp(2, 2, 2, names=name)))
    found = {"depthwise": 2, "block1": 1, "net/block1": 1, "connected 1x2": 2, "(": 0, "lock": 2}
    for words, count in found.items():
        page.fill("#filter", words)
        assert len(column(page, "Name")) == count, words
        assert page.locator("rect.compute:not(.out)").count() == count


def test_a_scan_s_filter_takes_whole_paths_and_counts_models(visit, write):
    for name in ("palm", "face", "hand"):
        write(f"zoo/{'long_' * 12}{name}_{'tail_' * 12}x/{name[::-1]}.tflite", mlp(2, 2))
    write("zoo/two.tflite", Path(fixture("two_signatures")).read_bytes())
    page = visit("scan", "zoo")
    page.fill("#filter", "palm")
    assert page.locator("#shown").inner_text() == "1 of 4 models"
    assert page.locator(".point:not(.out) text").all_text_contents() == ["mlap"]


def test_an_incomplete_point_is_drawn_over_the_others(visit, write):
    write("zoo/a.tflite", with_mystery(9, 9))
    write("zoo/b.tflite", mlp(2, 2))
    assert "floor" in visit("scan", "zoo").locator(".point").last.get_attribute("class")


def test_a_laptop_shows_every_column_of_a_scan(visit, write):
    write(f"zoo/{'a_long_name_' * 12}.tflite", with_mystery(900, 900))
    write("zoo/b.tflite", Path(fixture("any_size")).read_bytes())
    write("zoo/c.tflite", mlp(3000, 1000))
    page = visit("scan", "zoo", viewport={"width": 1366, "height": 768})
    assert all(is_on_screen(each, 1366) for each in page.locator("#rows th").all())
    assert "--input-shape" in page.locator("#rows td:last-child[title]").last.get_attribute("title")


def test_a_phone_shows_each_group_beside_its_time(visit, write):
    log = write("log", micro_log([("FULLY_CONNECTED", time) for time in (5, 70)]))
    model = write("m", mlp(900, 900, 900, names="net/" + "a_long_block_name" * 4 + "{}/MatMul"))
    page = visit(model, "--profile", log, viewport={"width": 390, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    for table in page.locator("details table, #rows").all():
        assert is_on_screen(table.locator("th", has_text="Time (ticks)"), 390)
    assert page.locator("#rows button").first.bounding_box()["height"] >= 44


def test_print_has_every_row(visit, write):
    page = visit(write("m", mlp(*[2] * 70)))
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every("
                         "(each) => each.scrollHeight <= each.clientHeight)")  # fmt: skip


def test_no_section_is_empty_and_the_arena_has_a_heading(visit, write):
    page = visit(write("m", with_mystery(2, 2)))
    assert page.locator("h2 + h2").count() == 0
    page = visit(write("m", mlp(2, 2)), "--target", "cortex-m4")
    assert {"On a microcontroller", "On a phone"} <= {*page.locator("h2").all_inner_texts()}


def test_a_scan_tells_precisions_and_statuses_apart(visit, write):
    for dtype in ("int8", "uint8"):
        g = graph()
        g.op("FULLY_CONNECTED", [g.input((1, 2), dtype), g.ones(2, 2, dtype=dtype)], (1, 2), dtype)
        write(f"zoo/{len(dtype)}.tflite", g.build())
    write("zoo/odd.tflite", with_mystery(2, 2))
    page = visit("scan", "zoo")
    assert column(page, "Precision") == ["int8", "uint8", "float32"]
    assert "Mystery" in column(page, "Reason")[2]
    for words, count in {"int8": 1, "uint8": 1, "complete": 2, "incomplete": 1}.items():
        page.fill("#filter", words)
        assert len(column(page, "Model")) == count


def test_the_axis_has_the_operators_own_numbers(visit):
    page = visit(fixture("lstm"))
    last = max(row.index for row in tflops.analyze(fixture("lstm")).ops if not row.depth)
    chart = page.locator(".bars").last
    bars = {
        bar.text_content().split("#")[1].split(": ")[0]: bar for bar in chart.locator("rect").all()
    }
    ticks = chart.locator("text.x").all()
    assert int(ticks[-1].text_content()) > last // 2
    for tick in ticks:
        label, bar = tick.bounding_box(), bars[tick.text_content()].bounding_box()
        assert bar["x"] < label["x"] + label["width"] / 2 < bar["x"] + bar["width"]


def test_unknown_work_is_neither_zero_nor_one(visit, write):
    chart = visit(write("m", with_mystery(4))).locator(".bars").first
    assert chart.locator("text.y").all_text_contents() == ["0"]
    assert "not known" in chart.locator("rect.unknown").text_content()
    chart = visit(fixture("pooled_rows"), "--convention", "all").locator(".bars").first
    assert chart.locator("rect.unknown").count()


def test_the_peak_s_tensors_have_names(visit, write):
    text = visit(write("m", fan(12))).locator("table", has_text="Tensors at the peak").inner_text()
    assert all(f"t{i}\t" in text for i in range(1, 13)) and "more" not in text


def test_sorting_goes_to_the_top_and_puts_the_unknown_last(visit, write):
    page = visit(write("m", with_mystery(*range(2, 60))))
    for _ in "down", "up":
        page.evaluate("document.getElementById('rows').parentElement.scrollTop = 500")
        page.get_by_role("button", name="MACs").click()
        assert page.evaluate("document.getElementById('rows').parentElement.scrollTop") == 0
        assert column(page, "MACs")[-1] == "?"


def test_the_filter_holds_after_back(visit, write):
    page = visit(write("m", mlp(2, 2, 2)))
    page.fill("#filter", "layer1")
    page.goto(Path(write("other.html", "<p>Elsewhere")).absolute().as_uri())
    page.go_back()
    page.wait_for_selector("#shown:has-text('1 of 2')")
    assert column(page, "Name") == ["layer1"]


@pytest.mark.parametrize(("command", "name"), [("show", "Name"), ("scan", "Model")])
def test_a_phone_shows_a_name_with_its_cost(visit, write, command, name):
    model = mlp(900, 900, 900, names="net/" + "a_long_block_name/" * 3 + "{}/MatMul")
    path = write("a_model_with_a_long_name_" * 3 + ".tflite", model)
    page = visit(command, path, viewport={"width": 390, "height": 740})
    for title in (name, "FLOPs"):
        box = page.get_by_role("button", name=title, exact=True).locator("..").bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 390


def test_the_page_has_the_times(visit, write):
    log = write("log", micro_log([("FULLY_CONNECTED", time) for time in (5, 70)]))
    page = visit(write("m", mlp(2, 2, 2)), "--profile", log, "--sort", "time")
    assert page.locator("rect.time").count() == 2
    assert column(page, "Time (ticks)") == ["70", "5"]


@pytest.mark.filterwarnings("ignore")  # the driver's own
def test_firefox_sorts_and_filters(write):
    """Playwright cannot drive Debian's Firefox, so Mozilla's own driver does."""
    from marionette_driver.marionette import Marionette

    run(write("m", mlp(3, 3, 400, 2)), "-o", "page.html")
    firefox = Marionette(bin=program("firefox-esr"), headless=True, port=0, gecko_log="gecko.log")
    shown = """return [...document.querySelectorAll("#rows tbody tr:not([hidden])")]
        .map((row) => row.cells[3].textContent)"""
    try:
        firefox.start_session()
        firefox.navigate(Path("page.html").absolute().as_uri())
        firefox.find_element("xpath", "//button[text()='FLOPs']").click()
        assert firefox.execute_script(shown) == ["2,400", "1,600", "18"]
        firefox.find_element("id", "filter").send_keys("layer2")
        assert firefox.execute_script(shown) == ["1,600"]
        assert len(firefox.find_elements("css selector", "rect.compute:not(.out)")) == 1
        firefox.find_element("id", "filter").clear()
        firefox.find_element("id", "filter").send_keys("ayer")
        for order in (["2,400", "1,600", "18"], ["18", "1,600", "2,400"]):
            firefox.find_element("xpath", "//button[text()='Moved']").click()
            assert firefox.execute_script(shown) == order
    finally:
        firefox.cleanup()
