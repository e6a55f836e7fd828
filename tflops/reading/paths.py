"""Expand the files, folders and globs that a user names."""

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from typing import NamedTuple

from tflops.errors import TflopsError, describe
from tflops.reading.files import STDIN
from tflops.reading.sources import SEPARATOR, Member, each_model, split_address


class Candidate(NamedTuple):
    address: str
    required: bool  # named outright, so it must hold a model
    error: str | None = None

    def members(self, folder: str = "") -> Iterable[Member]:
        """Its models, or what kept them from being found."""
        if self.error:
            return [Member(self.address, TflopsError(self.error))]
        return each_model(self.address, folder, required=self.required)


def patterns_from(given: object) -> list[str]:
    """One path or glob, or any number of them."""
    if isinstance(given, str | os.PathLike):
        return [os.fsdecode(given)]
    if isinstance(given, Iterable) and not isinstance(given, bytes | bytearray | memoryview):
        return [pattern for each in given for pattern in patterns_from(each)]
    raise TflopsError(f"expected a path or a glob, not {type(given).__name__}")


def expand(patterns: Iterable[str]) -> Iterator[Candidate]:
    """Every file that may hold a model, in a stable order. A folder is visited only once."""
    visited: set[str] = set()
    for pattern in dict.fromkeys(patterns):
        path, inner = split_address(pattern)
        literal = path == STDIN or os.path.lexists(path) or not glob.has_magic(path)
        matches = [path] if literal else _matches(path)
        if not matches:
            yield Candidate(pattern, True, "nothing matches this pattern")
        for match in matches:
            if os.path.isdir(match):
                yield from _walk(match, visited)
            elif literal or os.path.isfile(match) or not os.path.exists(match):
                yield Candidate(match + SEPARATOR + inner if inner else match, literal)


def _matches(pattern: str) -> list[str]:
    """Like `glob.glob`, whose `**` follows symbolic links in circles."""
    head, stars, tail = pattern.replace(os.sep, "/").partition("**")
    if not stars or head[-1:] not in ("", "/") or tail[:1] not in ("", "/"):
        return sorted(glob.glob(pattern))
    if not tail.strip("/"):
        return sorted(glob.glob(head)) if head else [os.curdir]
    found: set[str] = set()
    for top in glob.glob(head) if head else [os.curdir]:
        for folder, children, _ in os.walk(top):
            children[:] = [child for child in children if not fnmatch(child, ".*")]
            below = _matches(os.path.join(glob.escape(folder), tail.lstrip("/")))
            found.update(map(os.path.normpath, below))
    return sorted(found)


def _walk(top: str, visited: set[str]) -> Iterator[Candidate]:
    pending = [top]
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            yield Candidate(folder, True, f"cannot read this folder: {describe(error)}")
            continue
        below = []
        for name in names:
            path = name if folder == os.curdir and name != STDIN else os.path.join(folder, name)
            if os.path.isfile(path):
                yield Candidate(path, False)
            elif os.path.isdir(path):
                if name != ".git":  # Git LFS keeps a second copy of every model there
                    below.append(path)
            elif name.lower().endswith(".tflite") and not os.path.exists(path):
                yield Candidate(path, True, "a broken symbolic link")
        pending += reversed(below)


def no_model_in(patterns: Iterable[str]) -> TflopsError:
    return TflopsError(f"no TensorFlow Lite model in {', '.join(patterns)}")
