"""The files in a local folder, or that match a glob."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple

from tflops.base.errors import Unavailable, describe
from tflops.base.urls import is_url, without_secrets
from tflops.sources.files import STDIN
from tflops.sources.members import Member, open_source
from tflops.sources.search import each_model, linked_in_a_build
from tflops.sources.sniff import has_no_extension, named_like_firmware

_GIT = ".git"  # Git LFS keeps a second copy of every model there


class Candidate(NamedTuple):
    """A file that may hold a model."""

    address: str
    required: bool  # named outright, so it must hold a model
    error: str | None = None

    @property
    def name(self) -> str:
        return without_secrets(self.address)

    def members(self, folder: str = "") -> Iterable[Member]:
        """Its models, or what kept them from being found."""
        if self.error:
            return [Member(self.name, Unavailable(self.error))]
        return each_model(self.address, folder, required=self.required)

    def why_skipped(self, folder: str = "") -> str | None:
        """A note if this is firmware that only lies in a folder, where it repeats its sources."""
        name = self.name
        is_a_build = named_like_firmware(name) or has_no_extension(name)
        if self.required or self.error or is_url(name) or not is_a_build:
            return None
        if linked_in_a_build(open_source(self.address, folder)[0]):
            return f"{name} is skipped, though a model is linked into it; name it to count it."
        return None


def matching(pattern: str) -> list[Candidate]:
    """Unlike `glob.glob`, this sees what `files_under` sees, and tells of unreadable folders."""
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
            elif (state := (os.path.realpath(path), matched)) not in seen:
                seen.add(state)  # links can lead in circles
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


def files_under(top: str, visited: set[str]) -> Iterator[Candidate]:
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
