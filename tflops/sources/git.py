"""Read files from git's index and history. Nothing here writes to the work tree."""

import os
import posixpath
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from tempfile import TemporaryFile
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.reading.data import Bytes, InMemory
from tflops.sources.files import chunks_of, spool
from tflops.sources.sniff import LFS_POINTER

_LINK, _SUBMODULE = "120000", "160000"
_MAX_LFS_POINTER_BYTES = 1024
_MAX_LINKS = 40
_HOW_TO_UNSHALLOW = "run `git fetch --unshallow`, or set fetch-depth: 0 in actions/checkout"


def work_tree_of(path: str) -> str | None:
    """Return the nearest folder at or above this path that has a `.git`, or None."""
    for folder in (os.path.abspath(path), os.path.realpath(path)):
        while not os.path.lexists(os.path.join(folder, ".git")):
            parent = os.path.dirname(folder)
            if parent == folder:
                break
            folder = parent
        else:
            return folder
    return None


class Repository:
    """A git work tree, and the means to run git commands in it."""

    def __init__(self, root: str) -> None:
        self.root = root

    def inside(self, path: str) -> str | None:
        """Return a path relative to the root, as git writes it, or None if it lies outside."""
        for resolve in (os.path.abspath, os.path.realpath):
            whole, root = (os.path.join(resolve(each), "") for each in (path, self.root))
            if whole.startswith(root):
                return whole.removeprefix(root)[:-1].replace(os.sep, "/")
        return None

    @cached_property
    def index(self) -> dict[str, tuple["Blob", bool]]:
        """The tracked files by path, each with whether a sparse checkout may leave it out."""
        found = {}
        for fields, path in self.listing("ls-files", "-z", "--stage", "-t"):
            tag, mode, id, _ = fields
            found[path] = Blob(self, path, mode, id), tag == "S"
        return found

    def listing(self, *arguments: str) -> Iterator[tuple[list[str], str]]:
        """Run a command such as `ls-tree -z`, and yield the fields and the path of each entry."""
        for line in filter(None, self.output(*arguments).split("\0")):
            fields, _, path = line.partition("\t")
            yield fields.split(), path

    def output(self, *arguments: str) -> str:
        return os.fsdecode(b"".join(self.stream(*arguments)))

    def answer(self, *arguments: str) -> str:
        """Return a command's output without surrounding space, or "" if the command fails."""
        with suppress(TflopsError):
            return self.output(*arguments).strip()
        return ""

    def stream(self, *arguments: str, stdin_bytes: bytes = b"") -> Iterator[bytes]:
        return _run(arguments, self.root, self._environment, stdin_bytes)

    @cached_property
    def _environment(self) -> dict[str, str]:
        """The environment in which to run git.

        In a hook, git sets variables such as GIT_DIR for the repository that runs the hook. They
        would mislead a command in another repository, such as a submodule, so they are removed.
        """
        whole = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"}
        if not (place := whole.get("GIT_INDEX_FILE") or whole.get("GIT_DIR")):
            return whole

        def ask(option: str, environment: dict[str, str]) -> str:
            return os.fsdecode(b"".join(_run(["rev-parse", option], self.root, environment)))

        # Git hands `-c` settings on to a submodule too.
        local = set(ask("--local-env-vars", whole).split())
        local -= {"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"}
        cleared = {name: value for name, value in whole.items() if name not in local}
        own = os.path.realpath(ask("--absolute-git-dir", cleared).removesuffix("\n"))
        if os.path.dirname(index := os.path.realpath(place)) == own and "GIT_INDEX_FILE" in whole:
            cleared["GIT_INDEX_FILE"] = index  # what is about to be committed
        return cleared


def _run(
    arguments: tuple[str, ...] | list[str],
    folder: str,
    env: dict[str, str],
    stdin_bytes: bytes = b"",
) -> Iterator[bytes]:
    """Run git and yield its output in chunks. Raise `TflopsError` if it fails."""
    with TemporaryFile() as errors, TemporaryFile() as stdin:
        stdin.write(stdin_bytes)
        stdin.seek(0)
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": errors}
        try:
            process = subprocess.Popen(["git", *arguments], cwd=folder, env=env, **streams)  # type: ignore[call-overload]
        except FileNotFoundError:
            raise TflopsError("the git program is not on the PATH; install it") from None
        with process:
            yield from chunks_of(process.stdout)
        if process.returncode:
            errors.seek(0)
            message = " ".join(errors.read(400).decode(errors="replace").split())
            raise TflopsError(f"git {arguments[0]} failed: {message}")


class Blob(NamedTuple):
    """A file in a revision or in the index. A partial clone fetches it only when it is loaded."""

    repository: Repository
    path: str
    mode: str
    id: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE

    @property
    def on_disk(self) -> str:
        return os.path.join(self.repository.root, *self.path.split("/"))

    @property
    def submodule(self) -> Repository | None:
        """The repository that this points to, if it is checked out."""
        is_there = self.is_submodule and os.path.lexists(os.path.join(self.on_disk, ".git"))
        return Repository(self.on_disk) if is_there else None

    def load(self) -> Bytes:
        """Return the content as a checkout would write it, fetching it from Git LFS if needed."""
        stream = self.repository.stream
        data = spool(stream("cat-file", "--filters", f"--path={self.path}", self.id))
        if not (pointer := data.read(0, _MAX_LFS_POINTER_BYTES)).startswith(LFS_POINTER):
            return data
        try:
            return spool(stream("lfs", "smudge", "--", self.path, stdin_bytes=pointer))
        except TflopsError as error:
            raise TflopsError(
                f"it is in Git LFS; install that, and run `git lfs fetch` for it ({error})"
            ) from None

    def holds(self, data: Bytes) -> bool:
        """Whether the blob is these bytes, or Git LFS's pointer to them. Nothing is fetched."""
        return self.id in ids_of(data, len(self.id))


def ids_of(data: Bytes, length: int) -> Iterator[str]:
    """Yield the ids that git can have for these bytes: their own, and their Git LFS pointer's."""

    def id_of(content: Bytes) -> str:
        algorithm = "sha1" if length == 40 else "sha256"
        return content.digest(algorithm, b"blob %d\0" % content.size).hex()

    yield id_of(data)
    pointer = f".github.com/spec/v1\noid sha256:{data.digest().hex()}\nsize {data.size}\n"
    yield id_of(InMemory(LFS_POINTER + pointer.encode()))


def commit_of(repository: Repository, ref: str) -> tuple[str, bool]:
    """Return the commit to compare with for a ref, and whether it is a merge base.

    For a branch, that is the commit where HEAD branched from it. For a tag or an id, it is the
    commit itself. A ref that starts with `-` is refused, because git would take it for an option.
    """
    if not ref or ref.startswith("-") or "\0" in ref:
        raise TflopsError(f"{ref!r} is no git revision; name one, as in git:origin/main")
    git = repository.answer
    verify = ("rev-parse", "--verify", "--quiet")
    is_shallow = repository.output("rev-parse", "--is-shallow-repository").strip() == "true"
    if not (found := git(*verify, ref)) or not (tip := git(*verify, f"{found}^{{commit}}")):
        advice = "check its spelling, or run `git fetch`; a remote's branch is origin/NAME"
        if is_shallow:
            advice = f"this clone is shallow, so fetch it by name, {_HOW_TO_UNSHALLOW}"
        raise TflopsError(f"git has no revision {ref!r}; {advice}")
    name = git(*verify, "--symbolic-full-name", ref)
    if ref in ("HEAD", "@") or not name.startswith(("refs/heads/", "refs/remotes/")):
        return tip, False
    # A commit names its parents even where a shallow clone hides them.
    if f"parent {tip}" in git("cat-file", "commit", "HEAD").partition("\n\n")[0].splitlines():
        return tip, True
    base = git("merge-base", tip, "HEAD", *git(*verify, "MERGE_HEAD").split())
    if is_shallow and (not base or git("rev-list", "--max-parents=0", f"HEAD...{tip}")):
        raise TflopsError(
            f"this clone is too shallow to find where HEAD branched from {ref}; {_HOW_TO_UNSHALLOW}"
        )
    if not base:
        raise TflopsError(f"HEAD shares no history with {ref}; name a commit, such as {tip[:12]}")
    return base, True


class Revision:
    """The files of a repository at one commit."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self._commit = commit
        listed = repository.listing("ls-tree", "-r", "-z", "--full-tree", commit)
        self._blobs = {path: Blob(repository, path, mode, id) for (mode, _, id), path in listed}
        self._submodules: dict[str, Revision] = {}

    def paths(self) -> Iterator[str]:
        """Yield the path of every file, including those in the submodules that are available."""
        for path, blob in self._blobs.items():
            if not blob.is_submodule:
                yield path
                continue
            with suppress(TflopsError):
                yield from (f"{path}/{each}" for each in self._submodule(blob).paths())

    def renames(self) -> dict[str, str]:
        """Return the old path of each file that git sees as renamed since this revision."""
        options = ("--find-renames", "--diff-filter=R", "--name-status", "--no-relative", "-z")
        fields = self.repository.answer("diff", *options, self._commit, "--").split("\0")
        paths = [os.path.join(self.repository.root, each) for each in fields]
        return dict(zip(paths[2::3], paths[1::3], strict=False))  # each is: a score, old, new

    def blob_at(self, path: str) -> Blob | None:
        """Return the file at a path, or None. It follows this commit's links and submodules."""
        for _ in range(_MAX_LINKS):
            parts = path.split("/")
            above = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not (blob := next(filter(None, map(self._blobs.get, above)), None)):
                return None
            if blob.is_submodule:
                return self._submodule(blob).blob_at(path.removeprefix(f"{blob.path}/"))
            if blob.mode != _LINK:
                return blob if blob.path == path else None
            target = self.repository.output("cat-file", "blob", blob.id)
            linked = posixpath.join(posixpath.dirname(blob.path), target)
            path = posixpath.normpath(linked + path.removeprefix(blob.path))
            if path.startswith(("/", "../")):
                break
        raise TflopsError("it is a link that leads out of the repository, or in a circle")

    def _submodule(self, link: Blob) -> "Revision":
        if link.path not in self._submodules:
            inner = link.submodule
            if not (inner and inner.answer("cat-file", "-t", link.id)):
                raise TflopsError(
                    f"the submodule {link.path} lacks its commit {link.id[:12]}; "
                    f"run `git submodule update --init`, and `git fetch origin {link.id}` in it"
                )
            self._submodules[link.path] = Revision(inner, link.id)
        return self._submodules[link.path]
