"""The store for a plain web server, on which a folder is an HTML page of links."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin

from yarl import URL

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.base.text import decode
from tflops.reading.data import Bytes
from tflops.sources.remote.failures import HttpError
from tflops.sources.remote.http import Client, encoded, retried
from tflops.sources.remote.pages import RemotePages
from tflops.sources.remote.ranges import WebFile

_PAGE_TYPES = ("text/html", "application/xhtml+xml")


class Web:
    def __init__(self, headers: Mapping[str, str] | None = None, redirects: int = 0) -> None:
        self._headers = headers
        self._redirects = redirects

    def open(self, url: str, first_bytes: int) -> RemotePages | Bytes:
        file = WebFile(Client(url, self._headers), self._redirects)
        (first,) = file.fetch([(0, first_bytes)])
        return file.whole or RemotePages(file.fetch, file.size or 0, first)

    def is_folder(self, url: str) -> bool:
        client = Client(url)
        return client.run(_is_a_page, client, client.url)

    def files(self, folder: str, depth: int | None) -> list[str]:
        client = Client(folder)
        return client.run(_files, client, depth or bounds.FOLDER_DEPTH + 2)


async def _is_a_page(client: Client, url: URL) -> bool:
    """Whether a URL is a folder's page. The server is asked only if it has no extension."""
    if not url.name or "." in url.name:
        return not url.name
    with suppress(HttpError):  # the error is reported when it is read as a file
        return await _content_type(client, url) in _PAGE_TYPES
    return False


@retried
async def _content_type(client: Client, url: URL) -> str:
    async with client.get(url) as reply:
        return reply.content_type


async def _files(client: Client, depth: int) -> list[str]:
    """Crawl a folder's pages. Return each file's path from the folder, with the query it needs."""
    top = str(client.url.with_query(None)).removesuffix("/") + "/"
    folder_query = client.url.raw_query_string
    queries = defaultdict[str, dict[str, None]](dict)  # of the links to each name
    first_seen: dict[str, str] = {}  # each name as its first link escapes it
    folders = {""}
    pending = [("", _merged_query("", folder_query))]
    while pending:
        inside, own_query = pending.pop()
        bounds.enforce("folder nesting", inside.count("/"), bounds.FOLDER_DEPTH)
        for name, query in await _links_below(client, encoded(top + inside + own_query)):
            name = first_seen.setdefault(unquote(inside + name), inside + name)
            if not await _is_a_page(
                client, encoded(top + name + _merged_query(query, folder_query))
            ):
                queries[name][query] = None
            elif (name := name.removesuffix("/") + "/") not in folders and name.count("/") < depth:
                folders.add(name)
                pending.append((name, _merged_query(query, folder_query)))
        bounds.enforce("links in a folder", len(first_seen), bounds.ARCHIVE_MEMBERS)
    return [
        name + _merged_query(query, folder_query)
        for name, found in queries.items()
        for query in ([""] if "" in found else found)  # a plain link wins over views of its file
    ]


def _merged_query(own: str, folder_query: str) -> str:
    """Return a link's query, followed by the parameters that only the folder's query has."""
    keys = {pair.partition("=")[0] for pair in own.split("&")}
    more = [pair for pair in folder_query.split("&") if pair.partition("=")[0] not in keys]
    query = "&".join(filter(None, [own, *more]))
    return query and f"?{query}"


@retried
async def _links_below(client: Client, folder: URL) -> list[tuple[str, str]]:
    """Return each link that leads into the folder, as a path from the folder and a query."""
    page = bytearray()
    async with client.get(folder) as reply:
        if reply.content_type not in _PAGE_TYPES:
            raise TflopsError("the server gives no list of this folder")
        async for chunk in reply.content.iter_any():
            page += chunk
            bounds.enforce("the bytes of a folder's page", len(page), bounds.PAGE_BYTES)
    folder_urls = [
        each for each in (reply.url, folder) if not each.name
    ]  # it may have been redirected
    return [
        (name, link.raw_query_string)
        for link in links_in(decode(bytes(page)), str(reply.url))
        if (
            name := next(
                filter(None, (_path_from(folder_url, link) for folder_url in folder_urls)), None
            )
        )
    ]


def _path_from(folder: URL, link: URL) -> str | None:
    """Return a link's path from a folder, or None if the link leads outside the folder."""
    steps = folder.parts[:-1] or ("/",)
    is_below = link.parts[: len(steps)] == steps and not {".", ".."} & set(link.parts)
    is_here = (link.host, link.explicit_port) == (folder.host, folder.explicit_port)
    return "/".join(link.raw_parts[len(steps) :]).lstrip("/") if is_here and is_below else None


def links_in(page: str, address: str) -> list[URL]:
    """Return the absolute URL of each link in the HTML page at this address."""
    parser = _LinkParser()
    links = []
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


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: dict[str, list[str]] = {"a": [], "base": []}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self.targets and (target := dict(attrs).get("href")):
            self.targets[tag].append(target.strip())
