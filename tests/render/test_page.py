"""The HTML pages, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest

from support import FIXTURES, NAMES, fixture
from support.builder import chain, graph, mlp
from support.command import run
from support.models import HOSTILE

pytestmark = pytest.mark.browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists() and not os.environ.get("CI"):
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a command's page, and afterwards checks that it fetched nothing and raised nothing."""
    events, contexts = [], []

    def visit(*arguments, **options):
        run(*arguments, "-o", "page.html")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on(
            "request", lambda request: request.is_navigation_request() or events.append(request)
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert events == []


def column(page, title):
    position = page.locator("#rows th").all_inner_texts().index(title) + 1
    return page.locator(f"#rows tbody tr:visible td:nth-child({position})").all_inner_texts()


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
