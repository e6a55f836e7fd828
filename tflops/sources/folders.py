"""List the files in a local folder, or those that match a glob."""

import errno
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from tflops.base.errors import Unavailable, describe
from tflops.base.urls import is_url, without_secrets
from tflops.sources.files import STDIN
from tflops.sources.globs import ANY_FOLDERS, next_steps
from tflops.sources.members import Member, open_source
from tflops.sources.search import each_model, models_in_firmware_file
from tflops.sources.sniff import has_no_extension, named_like_firmware

_GIT = ".git"  # Git LFS keeps a second copy of every model there


class Candidate(NamedTuple):
    """A file that may hold a model."""

    address: str
    required: bool  # whether it is an error to find no model, as when the user named this file
    error: str | None = None  # why the file cannot be read, if that is already known

    @property
    def name(self) -> str:
        return without_secrets(self.address)

    def members(self, folder: str = "") -> Iterable[Member]:
        """Return the models in the file. One that cannot be read has an error as its content."""
        if self.error:
            return [Member(self.name, Unavailable(self.error))]
        return each_model(self.address, folder, required=self.required)

    def why_skipped(self, folder: str = "") -> str | None:
        """Return a note if this file is skipped although a model is linked into it.

        Firmware that is only found in a folder is skipped, because it usually repeats a model that
        lies among the sources beside it.
        """
        name = self.name
        is_firmware = named_like_firmware(name) or has_no_extension(name)
        if self.required or self.error or is_url(name) or not is_firmware:
            return None
        if models_in_firmware_file(open_source(self.address, folder)[0]):
            return f"{name} is skipped, though a model is linked into it; name it to count it."
        return None


def paths_matching(pattern: str) -> list[Candidate]:
    """Return the files and folders that match a glob, in sorted order.

    Unlike `glob.glob`, this finds hidden files as `files_under` does, survives a circle of links,
    and reports a folder that it cannot read.
    """
    parts = PurePath(pattern).parts
    top = os.curdir + os.sep if pattern.startswith(os.curdir + os.sep) else ""
    found: dict[str, Candidate] = {}
    seen: set[tuple[str, int]] = set()
    pending = [(top, 0)]  # a path, and how many parts of the pattern it has matched
    while pending:
        path, matched = pending.pop()
        try:
            if all(part == ANY_FOLDERS for part in parts[matched:]):  # nothing is left to match
                os.lstat(path := path or os.curdir)
                found[path] = Candidate(path, required=False)
            elif not glob.has_magic(parts[matched]):
                pending.append((os.path.join(path, parts[matched]), matched + 1))
            elif (state := (os.path.realpath(path), matched)) not in seen:
                seen.add(state)  # links can lead in circles
                pending += reversed(_steps_on_disk(path, parts, matched))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            pass
        except OSError as error:
            found[path] = _unreadable(path, error)
    return [found[path] for path in sorted(found)]


def _steps_on_disk(folder: str, parts: tuple[str, ...], matched: int) -> list[tuple[str, int]]:
    """Return the paths to try after this folder, each with how many parts it has matched."""
    names = [name for name in sorted(os.listdir(folder or os.curdir)) if name != _GIT]
    steps = []
    for name, now_matched in next_steps(parts, matched, names):
        path = folder if name is None else os.path.join(folder, name)
        if now_matched > matched or os.path.isdir(path):  # `**` goes only into folders
            steps.append((path, now_matched))
    return steps


def files_under(top: str, visited: set[str]) -> Iterator[Candidate]:
    """Yield every file in a folder and below it, following links.

    `visited` holds the real paths of the folders to skip, and gains those that are listed here.
    """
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
                    if entry.name != _GIT:
                        below.append(path)
                elif path.lower().endswith(".tflite") and not os.path.exists(path):
                    yield Candidate(path, True, "a broken symbolic link")
            except OSError as error:
                if error.errno != errno.ELOOP:
                    yield _unreadable(path, error)
        pending += reversed(below)


def _unreadable(path: str, error: OSError) -> Candidate:
    return Candidate(path, True, f"cannot read this folder: {describe(error)}")
