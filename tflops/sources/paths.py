"""Expand the files, folders and globs that a user names."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple

from tflops.errors import TflopsError, describe
from tflops.sources.files import STDIN
from tflops.sources.members import SEPARATOR, Member, each_model, named_like_a_model, split_address
from tflops.urls import is_url, origin_of, split_query, without_secrets

_GIT = ".git"  # Git LFS keeps a second copy of every model there


class Candidate(NamedTuple):
    address: str
    required: bool  # named outright, so it must hold a model
    error: str | None = None

    @property
    def name(self) -> str:
        return without_secrets(self.address)

    def members(self, folder: str = "") -> Iterable[Member]:
        """Its models, or what kept them from being found."""
        if self.error:
            return [Member(self.name, TflopsError(self.error))]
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
        if is_url(path):
            yield from _hosted(path, SEPARATOR + inner if inner else "")
            continue
        is_literal = not is_glob(path)
        matches = [Candidate(path, required=True)] if is_literal else _matches(path)
        if not matches:
            yield Candidate(pattern, True, "nothing matches this pattern")
        for match in matches:
            found = match.address
            if match.error:
                yield match
            elif os.path.isdir(found):
                yield from _walk(found, visited)
            elif is_literal or os.path.isfile(found) or not os.path.exists(found):
                yield match._replace(address=found + SEPARATOR + inner if inner else found)


def _hosted(url: str, member: str) -> list[Candidate]:
    from tflops.sources import remote

    try:
        if is_glob(url):
            (path, query), (root, _) = split_query(url), root_of(url)
            found = remote.files_in(f"{root}/{query}", path[len(root) + 1 :])
            if not found:
                raise TflopsError("nothing matches this pattern")
        elif not member and is_folder(url):
            found = remote.files_in(url)
        else:
            return [Candidate(url + member, required=True)]
    except TflopsError as error:
        return [Candidate(url, True, str(error))]
    return [Candidate(each + member, required=False) for each in found]


def is_glob(path: str) -> bool:
    if is_url(path):
        return glob.has_magic(split_query(path)[0].removeprefix(origin_of(path)))
    return path != STDIN and glob.has_magic(path) and not os.path.lexists(path)


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    if SEPARATOR in path.removeprefix(origin_of(path)) or named_like_a_model(split_query(path)[0]):
        return False

    from tflops.sources import remote

    return remote.is_folder(path)


def root_of(pattern: str) -> tuple[str, bool]:
    """The folder that a pattern starts from, and whether it searches it or names one file."""
    path = split_address(pattern)[0]
    origin, plain = origin_of(path), split_query(path)[0] if is_url(path) else path
    if is_glob(path):
        fixed = origin + re.split(r"[*?[]", plain.removeprefix(origin))[0]
        return os.path.dirname(fixed), True
    return (plain, True) if is_folder(path) else (os.path.dirname(plain), False)


def _matches(pattern: str) -> list[Candidate]:
    """Unlike `glob.glob`, this sees what `_walk` sees, and tells of folders that it cannot read."""
    parts = PurePath(pattern).parts
    top = os.curdir + os.sep if pattern.startswith(os.curdir + os.sep) else ""
    found: dict[str, Candidate] = {}
    seen: set[tuple[str, int]] = set()
    pending = [(top, 0)]  # a path, and how many parts of the pattern it has matched
    while pending:
        path, matched = pending.pop()
        try:
            if matched == len(parts) or parts[matched:] == ("**",):
                os.lstat(path := path or os.curdir)
                found[path] = Candidate(path, required=False)
            elif not glob.has_magic(parts[matched]):
                pending.append((os.path.join(path, parts[matched]), matched + 1))
            elif (place := (os.path.realpath(path), matched)) not in seen:
                seen.add(place)  # links can lead in circles
                pending += reversed(_steps(path, parts[matched], matched))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            pass
        except OSError as error:
            found[path] = _unreadable(path, error)
    return [found[path] for path in sorted(found)]


def _steps(folder: str, part: str, matched: int) -> list[tuple[str, int]]:
    names = [name for name in sorted(os.listdir(folder or os.curdir)) if name != _GIT]
    if part != "**":
        return [(os.path.join(folder, name), matched + 1) for name in names if fnmatch(name, part)]
    below = [os.path.join(folder, name) for name in names]
    return [(folder, matched + 1), *((path, matched) for path in below if os.path.isdir(path))]


def _walk(top: str, visited: set[str]) -> Iterator[Candidate]:
    pending = [top]
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield _unreadable(folder, error)
            continue
        below = []
        for entry in entries:
            path = entry.name if folder == os.curdir and entry.name != STDIN else entry.path
            try:
                if entry.is_file():
                    yield Candidate(path, required=False)
                elif entry.is_dir():
                    below += [] if entry.name == _GIT else [path]
                elif path.lower().endswith(".tflite") and not os.path.exists(path):
                    yield Candidate(path, True, "a broken symbolic link")
            except OSError as error:
                if error.errno != errno.ELOOP:
                    yield _unreadable(path, error)
        pending += reversed(below)


def _unreadable(path: str, error: OSError) -> Candidate:
    return Candidate(path, True, f"cannot read this folder: {describe(error)}")


def no_model_in(patterns: Iterable[str]) -> TflopsError:
    return TflopsError(f"no TensorFlow Lite model in {', '.join(patterns)}")
