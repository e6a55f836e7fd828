"""Files as git has them, through the `git` program. Nothing here writes to the work tree."""

import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from functools import cached_property
from tempfile import TemporaryFile
from typing import NamedTuple

from tflops.errors import TflopsError
from tflops.reading.data import Bytes
from tflops.sources.files import chunks_of, spool
from tflops.sources.sniff import LFS_POINTER

_LINK, _SUBMODULE = b"120000", b"160000"
_LARGEST_POINTER = 1024
_MOST_LINKS = 40


class Blob(NamedTuple):
    path: str
    mode: bytes
    id: str
    size: int


def work_tree_of(path: str) -> str | None:
    """The nearest folder at or above this one that has a `.git`."""
    for folder in (os.path.abspath(path), os.path.realpath(path)):
        while not os.path.lexists(os.path.join(folder, ".git")):
            if folder == (folder := os.path.dirname(folder)):
                break
        else:
            return folder
    return None


class Repository:
    def __init__(self, folder: str, purpose: str) -> None:
        if (root := work_tree_of(folder or os.curdir)) is None:
            raise TflopsError(
                f"{os.path.abspath(folder)} is not in a git repository, which {purpose} needs; "
                "run it in a clone, or leave that out"
            )
        self.root = root

    def inside(self, path: str) -> str | None:
        """A path as git spells it, or None if it lies outside."""
        for resolve in (os.path.abspath, os.path.realpath):
            whole, root = resolve(path), os.path.join(resolve(self.root), "")
            if whole.startswith(root):
                return whole.removeprefix(root).replace(os.sep, "/")
        return None

    def tracks(self, path: str) -> bool:
        """Whether a file is committed or staged, under this name or behind a link."""
        return (
            self.inside(path) in self._index or self.inside(os.path.realpath(path)) in self._index
        )

    @cached_property
    def _index(self) -> set[str]:
        listed = self.output("ls-files", "-z", "--cached", "--recurse-submodules")
        return set(os.fsdecode(listed).split("\0"))

    def output(self, *arguments: str) -> bytes:
        return b"".join(self.stream(*arguments))

    def stream(self, *arguments: str, given: bytes = b"") -> Iterator[bytes]:
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"}
        with TemporaryFile() as errors, TemporaryFile() as stdin:
            stdin.write(given)
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", *arguments],
                    cwd=self.root,
                    env=env,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                )
            except FileNotFoundError:
                raise TflopsError("the git program is not on the PATH; install it") from None
            with process:
                assert process.stdout
                yield from chunks_of(process.stdout)
            if process.returncode:
                errors.seek(0)
                said = " ".join(errors.read(400).decode(errors="replace").split())
                raise TflopsError(f"git {arguments[0]} failed: {said}")


class Revision:
    def __init__(self, repository: Repository, ref: str) -> None:
        self.repository = repository
        self.blobs: dict[str, Blob] = {}
        listing = repository.output("ls-tree", "-r", "-l", "-z", "--full-tree", self._commit(ref))
        for line in filter(None, listing.split(b"\0")):
            facts, _, name = line.partition(b"\t")
            (mode, _, id, size), path = facts.split(), os.fsdecode(name)
            self.blobs[path] = Blob(path, mode, id.decode(), int(size) if size.isdigit() else 0)

    def _commit(self, ref: str) -> str:
        """Only the commit's id goes on to other commands, so a ref is never an option."""
        if not ref or ref.startswith("-") or "\0" in ref:
            raise TflopsError(f"{ref!r} is no git revision; name one, as in git:origin/main")
        git = self.repository.output
        is_shallow = git("rev-parse", "--is-shallow-repository").strip() == b"true"
        try:
            found = git("rev-parse", "--verify", "--quiet", ref).decode().strip()
            return git("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}").decode().strip()
        except TflopsError:
            advice = "check its spelling, or run `git fetch`; a remote's branch is origin/NAME"
            if is_shallow:
                advice = (
                    "this clone is shallow, so fetch it with `git fetch --unshallow` or by name, "
                    "or set fetch-depth: 0 in actions/checkout"
                )
            raise TflopsError(f"git has no revision {ref!r}; {advice}") from None

    def blob_at(self, path: str) -> Blob | None:
        """Symbolic links are followed as that revision has them."""
        for _ in range(_MOST_LINKS):
            parts = path.split("/")
            above = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not (blob := next(filter(None, map(self.blobs.get, above)), None)):
                return None
            if blob.mode == _SUBMODULE:
                raise TflopsError(
                    f"{blob.path} is a submodule; check it with a revision of its own"
                )
            if blob.mode != _LINK:
                return blob if blob.path == path else None
            target = os.fsdecode(self.repository.output("cat-file", "blob", blob.id))
            linked = posixpath.join(posixpath.dirname(blob.path), target)
            path = posixpath.normpath(linked + path.removeprefix(blob.path))
            if path.startswith(("/", "../")):
                break
        raise TflopsError("it is a link that leads out of the repository, or in a circle")

    def load(self, blob: Blob) -> Bytes:
        """As a checkout would write it, and through Git LFS even where that is set to skip."""
        stream = self.repository.stream
        data = spool(stream("cat-file", "--filters", f"--path={blob.path}", blob.id))
        if not (pointer := data.read(0, _LARGEST_POINTER)).startswith(LFS_POINTER):
            return data
        try:
            return spool(stream("lfs", "smudge", "--", blob.path, given=pointer))
        except TflopsError as error:
            raise TflopsError(
                f"it is in Git LFS; install that, and run `git lfs fetch` for it ({error})"
            ) from None

    def holds(self, blob: Blob, data: Bytes) -> bool:
        """Whether these are the blob's bytes, which then need not be fetched."""
        if blob.size == data.size:
            algorithm = "sha1" if len(blob.id) == 40 else "sha256"
            return data.digest(algorithm, b"blob %d\0" % data.size).hex() == blob.id
        if blob.size > _LARGEST_POINTER:
            return False
        pointer = self.repository.output("cat-file", "blob", blob.id).decode("latin-1")
        found = re.search(rf"^oid sha256:(\w+)\nsize {data.size}$", pointer, re.M)
        return bool(found and found[1] == data.digest().hex())
