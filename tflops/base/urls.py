"""Tell URLs from paths, and keep their secrets out of everything that is printed or saved."""

import re
from typing import NamedTuple

SEPARATOR = "::"  # between a file and a member of it

# A password may hold anything that its owner did not escape, but it does not look like a port.
_CREDENTIALS = r"[^/?#{0}]*@|[^/?#:@\[\s]*:(?!\d+(?:[/?#]|[:,.']?(?:\s|$)|::)|/)[^@\n]*@"
# A scheme has two letters or more, because one letter is a drive. After hf://, @ starts a revision.
_START = re.compile(
    rf"(hf://|[a-z][a-z0-9+.-]+://)((?<!\bhf://)(?:{_CREDENTIALS.format('')}))?([^/?#]*)", re.I
)
# Other schemes have no queries of their own, so there a bare ? belongs to a glob.
_WEB_QUERY, _SIGNED_QUERY = re.compile(r"[?#]"), re.compile(r"\?(?=[\w-]+=)")
_HAS_NO_MEMBERS = re.compile(r"(/|\.(tflite|lite|tfl|litert)(\.gz|\.xz|\.bz2)?)$", re.I)

_CREDENTIALS_IN_TEXT = re.compile(r"(?<=\w://)(?<!\bhf://)(?:" + _CREDENTIALS.format(r"\s") + ")")
_QUERY_IN_TEXT = re.compile(
    r"(?:(https?://[^?#\s]{0,4096})(?:\?|#(?!\d+\b))|(\w://[^?\s]{0,4096})\?[\w-]+=)"
    r"(?:(?![:,.']?(?:\s|$)).)*",
    re.I,
)


class Url(NamedTuple):
    """An address as it was typed. Each part keeps its punctuation, and may be empty."""

    scheme: str
    credentials: str
    host: str
    path: str
    query: str  # with any fragment
    member: str

    @property
    def origin(self) -> str:
        return self.scheme + self.credentials + self.host

    @property
    def file(self) -> str:
        return self.origin + self.path + self.query


def url_in(address: str) -> Url | None:
    """Return the parts of a URL, or None for a path."""
    if not (start := _START.match(address)):
        return None
    rest = address[start.end() :]
    path, mark, member = rest.partition(SEPARATOR)
    found = (_WEB_QUERY if is_web(address) else _SIGNED_QUERY).search(path)
    path, query = (path[: found.start()], path[found.start() :]) if found else (path, "")
    if query and (_HAS_NO_MEMBERS.search(path) or re.search("[=&]", member)):
        query, mark, member = rest[len(path) :], "", ""  # so this :: is a part of the query
    return Url(start[1], start[2] or "", start[3], path, query, mark + member)


def is_url(address: str) -> bool:
    return bool(_START.match(address))


def is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def origin_of(address: str) -> str:
    """Return all that comes before a URL's path, or "" for an address that is not a URL."""
    return url.origin if (url := url_in(address)) else ""


def split_query(address: str) -> tuple[str, str]:
    """Split a URL into the part before its query, and the query with its question mark."""
    return (url.origin + url.path, url.query) if (url := url_in(address)) else (address, "")


def without_secrets(address: str) -> str:
    """Return a path as it is, or a URL without its user, password, query and fragment."""
    url = url_in(address)
    return url.scheme + url.host + url.path + url.member if url else address


def scrubbed(text: str) -> str:
    """Remove credentials and queries from the URLs in a message.

    This is only a last defence, because it cannot know for certain where a URL ends.
    """
    if "://" not in text:
        return text
    return _QUERY_IN_TEXT.sub(r"\1\2", _CREDENTIALS_IN_TEXT.sub("", text))


def git_ref_in(address: object) -> str | None:
    """Return the REF of `git:REF`, or None for any other address."""
    is_revision = isinstance(address, str) and address[:4].lower() == "git:" and not is_url(address)
    return str(address)[4:].strip() if is_revision else None
