"""How a budget file writes a path, so that one file serves every system and every locale.

Either slash separates folders. A backslash in a name, and a byte that is not UTF-8, which TOML
cannot hold, are written as `\\xNN`.
"""

import os
import re

from tflops.base.urls import SEPARATOR, is_url
from tflops.sources.keys import in_this_locale
from tflops.sources.members import split_address

_ESCAPE_OR_BACKSLASH = re.compile(r"\\x(5c|[89a-f][0-9a-f])|\\")
_FIRST_SURROGATE = 0xDC00  # Python keeps an undecodable byte of a file name as this plus the byte


def path_as_written(path: str) -> str:
    """Return the text that `path_from` reads as this path."""
    stored = path.replace("\\", r"\x5c").encode("utf-8", "surrogateescape")
    return stored.decode("utf-8", "backslashreplace")


def path_from(written: str, folder: str) -> str:
    """Return the path that a budget file in `folder` means, still relative to that folder.

    A backslash separates folders unless another reading names a file that exists, since
    `models\\x86` is an ordinary path on Windows.
    """
    if is_url(written):
        return written
    if "\\" in written:
        file, mark, member = written.partition(SEPARATOR)
        literal = file + mark + member.replace("\\", "/")
        for reading in (_ESCAPE_OR_BACKSLASH.sub(_unescaped, written), literal):
            path = in_this_locale(reading)
            if os.path.lexists(os.path.join(folder, split_address(path, folder)[0])):
                return path
    return in_this_locale(written.replace("\\", "/"))


def _unescaped(found: re.Match[str]) -> str:
    if not found[1]:
        return "/"
    return "\\" if found[1] == "5c" else chr(_FIRST_SURROGATE + int(found[1], 16))
