"""Text as editors and shells save it, and text that is safe to print."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from io import BytesIO, TextIOWrapper
from itertools import takewhile
from typing import IO

# Controls, line separators, direction overrides, and the surrogates of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNDECODED = re.compile("[\udc80-\udcff]+")
# Left to choose among all code pages, chardet reads "modèle" in Windows-1252 as another word.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def open_text(file: IO[bytes], sample: bytes) -> TextIOWrapper:
    """Read a file as text with Unix line ends, in the encoding that a sample of it has."""
    from chardet import detect

    found = detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return TextIOWrapper(file, found["encoding"], errors="replace")


def decode(data: bytes) -> str:
    """Return bytes as text. The encoding is detected from all of them, as most may be ASCII."""
    return open_text(BytesIO(data), data).read()


def printable(text: str) -> str:
    """Return the text with escapes for the characters that a terminal would obey and not show."""
    if text.isprintable():
        return text
    text = _UNDECODED.sub(_as_utf_8, text)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _as_utf_8(undecoded: re.Match[str]) -> str:
    """Decode the bytes of a file's name that Python left undecoded, as in an ASCII locale."""
    return undecoded[0].encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def shared_start(paths: Iterable[Sequence[str]]) -> list[str]:
    """Return the characters that all texts start with, or the parts that all paths start with."""
    columns = zip(*paths, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class UniqueNames:
    """Numbers a name from its second use on: `net`, `net#2`."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def __call__(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self(f"{name}#{self._uses[name]}")


def some_of(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
