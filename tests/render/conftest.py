from pathlib import Path

import pytest

from support.command import run
from support.pages import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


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
