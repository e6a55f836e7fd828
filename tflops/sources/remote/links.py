"""The links on a web server's page."""

from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from yarl import URL

from tflops.base.errors import TflopsError
from tflops.sources.remote.http import encoded


def links_in(page: str, address: str) -> list[URL]:
    parser, links = _Parser(), []
    try:
        parser.feed(page)
        parser.close()
    except (AssertionError, ValueError):  # on a malformed `<![`, and on `&#` with many digits
        raise TflopsError("this folder's page is not valid HTML") from None
    for base in parser.targets["base"][:1]:
        with suppress(ValueError):
            address = urljoin(address, base)
    for target in parser.targets["a"]:
        with suppress(ValueError):  # a browser could not follow it either
            links.append(encoded(urljoin(address, target)))
    return links


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: dict[str, list[str]] = {"a": [], "base": []}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self.targets and (target := dict(attrs).get("href")):
            self.targets[tag].append(target.strip())
