"""Tell URLs from paths, and keep their secrets out of everything that is printed or saved."""

import re

# A scheme has two letters or more, because one letter is a drive.
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]+://[^/]*", re.I)
# A password may hold a slash that its owner did not escape. After hf://, an @ starts a revision.
_CREDENTIALS = re.compile(r"(?<=\w://)(?<!\bhf://)(?:[^/\s]*|[^/:@\[\s]*:(?!\d*/)[^@\s]*)@")
_WEB_QUERY = re.compile(r"(https?://[^?\n]{0,4096})\?(?:(?!::|[:,.']?(?:\s|$)).)*", re.I)
# Other schemes have no queries of their own, so there a bare ? belongs to a glob.
_SIGNED_QUERY = re.compile(r"(\w://[^?\s]{0,4096})\?[\w-]+=(?:(?!::|[:,.']?(?:\s|$)).)*")


def origin_of(address: str) -> str:
    """The scheme and the host. It is empty for a path."""
    found = _ORIGIN.match(address)
    return found[0] if found else ""


def is_url(address: str) -> bool:
    return bool(origin_of(address))


def is_web(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def split_query(url: str) -> tuple[str, str]:
    """The query keeps its question mark."""
    path, mark, query = url.partition("?")
    return (path, mark + query) if is_web(url) or "=" in query else (url, "")


def without_secrets(text: str) -> str:
    """Every URL in the text, without its user, its password and its query."""
    if "://" not in text:
        return text
    return _SIGNED_QUERY.sub(r"\1", _WEB_QUERY.sub(r"\1", _CREDENTIALS.sub("", text)))


def git_ref_in(address: object) -> str | None:
    """The REF of `git:REF`."""
    is_revision = isinstance(address, str) and address[:4].lower() == "git:" and not is_url(address)
    return str(address)[4:].strip() if is_revision else None
