"""List the current files of a repository, including those that are not on disk.

A sparse checkout leaves files out, and a submodule may not be checked out. Their models still ship,
so a check must read them from git, or else report that it cannot.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from tflops.base.errors import NotCheckedOut, TflopsError
from tflops.base.urls import SEPARATOR, is_url
from tflops.sources.folders import Candidate
from tflops.sources.git import Blob, Repository, work_tree_of
from tflops.sources.keys import absolute_key, address_of, relative_unless_absolute
from tflops.sources.members import Member, split_address
from tflops.sources.paths import expand, matcher, root_of
from tflops.sources.search import shipped_in
from tflops.sources.sniff import named_like_a_document


class Absent(NamedTuple):
    """A file that a sparse checkout leaves out, or a submodule that is not checked out."""

    address: str
    blob: Blob
    error: None = None

    def members(self) -> Iterable[Member]:
        if self.blob.is_submodule:
            why = "it is a submodule that is not checked out; run `git submodule update --init`"
            return [Member(self.address, NotCheckedOut(f"{why}, or exclude it"))]
        path, inner = split_address(self.address)
        try:
            return shipped_in(Member(path, self.blob.load()), self.address if inner else "")
        except TflopsError as error:
            return [Member(path, NotCheckedOut(f"it is not checked out, and {error}"))]


File = Candidate | Absent


class Checkout:
    """Answers questions about the work tree, and asks git about each repository only once.

    Outside a repository, the files are just those on disk.
    """

    def __init__(self) -> None:
        self._root_of = cache(work_tree_of)
        self._repository_at = cache(Repository)
        self._absent = cache(_absent_in)

    def repository(self, folder: str, purpose: str) -> Repository:
        """Return the repository around a folder. `purpose` names what needs it, for the error."""
        if (root := self._root_of(folder or os.curdir)) is None:
            raise TflopsError(
                f"{os.path.abspath(folder)} is not in a git repository, which {purpose} needs; "
                "run it in a clone, or leave that out"
            )
        return self._repository_at(root)

    def outermost(self, folder: str, home: str, purpose: str) -> Repository:
        """Return the repository around a folder, going up from a submodule to its parent.

        It stops going up at the first repository that contains `home`.
        """
        found = self.repository(folder, purpose)
        while found.inside(home) is None and (root := self._root_of(os.path.dirname(found.root))):
            outer = self._repository_at(root)
            if found.root == root or outer.inside(found.root) not in outer.index:
                break
            found = outer
        return found

    def tracks(self, path: str) -> bool:
        """Whether a file is committed or staged, under this name or behind a link."""
        repository = self.repository(os.path.dirname(path), "--tracked")
        names = (repository.inside(each) for each in (path, os.path.realpath(path)))
        return any(name in repository.index for name in names)

    def expand(self, pattern: str) -> list[File]:
        """Return the files that a pattern covers, including those that only git has."""
        # A firmware image ships too, so here it counts as if it had been named.
        found = [
            each._replace(required=True) if each.why_skipped() else each
            for each in expand([pattern])
        ]
        absent = list(self.absent_under(pattern))
        if absent:  # so it is no mistake that the pattern leads to nothing on disk
            found = [each for each in found if os.path.lexists(split_address(each.address)[0])]
        return [*found, *absent]

    def absent_under(self, pattern: str) -> Iterator[Absent]:
        """Yield the files that a pattern covers in git's index, but that are not on disk."""
        path, inner = split_address(pattern)
        if is_url(path) or "\0" in path or os.path.isfile(path):
            return
        root = self._root_of(root_of(path)[0] or os.curdir)
        covers = matcher(path)
        covers_part_of = matcher(path, or_into=True)
        for blob in self._absent(self._repository_at(root)) if root else ():
            name = relative_unless_absolute(pattern, blob.on_disk)
            if blob.is_submodule and covers_part_of(name):
                yield Absent(name, blob)
            elif covers(name) and not named_like_a_document(name):
                yield Absent(name + (SEPARATOR + inner if inner else ""), blob)

    def has(self, path: str) -> bool:
        """Whether a file is on disk, or a sparse checkout leaves it out."""
        if os.path.lexists(path := address_of(absolute_key(path))):
            return True
        if not (root := self._root_of(os.path.dirname(path))):
            return False
        repository = self._repository_at(root)
        if not self._absent(repository):
            return False
        _, is_left_out = repository.index.get(str(repository.inside(path)), (None, False))
        return is_left_out


def _absent_in(repository: Repository) -> list[Blob]:
    """Return the files and submodules that are not checked out, at any depth of submodule."""
    found = []
    with suppress(TflopsError):  # with no git, or a `.git` that is none, the disk is all there is
        for blob, is_skipped in repository.index.values():
            if inner := blob.submodule:
                found += _absent_in(inner)
            elif blob.is_submodule or (is_skipped and not os.path.lexists(blob.on_disk)):
                found.append(blob)
    return found


def files_in(repository: Repository, *, untracked: bool) -> Iterator[str]:
    """Yield the path of each tracked file, including those in checked-out submodules.

    With `untracked`, also yield the files that git neither tracks nor ignores.
    """
    for blob, _ in repository.index.values():
        inner = blob.submodule
        yield from files_in(inner, untracked=untracked) if inner else [blob.on_disk]
    if untracked:
        others = repository.output("ls-files", "-z", "--others", "--exclude-standard")
        yield from (os.path.join(repository.root, each) for each in others.split("\0") if each)
