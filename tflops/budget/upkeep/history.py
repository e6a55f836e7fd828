"""What git knows about the models of a budget file. Outside a repository, it knows nothing."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property

from tflops.base.errors import TflopsError
from tflops.sources.files import load
from tflops.sources.git import Blob, Repository, Revision, ids_of, work_tree_of
from tflops.sources.keys import relative
from tflops.sources.members import split_address


class History:
    def __init__(self, config: str) -> None:
        root = work_tree_of(os.path.dirname(config) or os.curdir)
        self._repository = Repository(root) if root else None
        self._config = config
        self._revision = cache(self._read_revision)
        self._before_deletions: list[Revision] = []

    @cached_property
    def at_creation(self) -> Revision | None:
        """The commit that added the budget file. A model that it left out then is not new."""
        commits = self._log(self._config, "--diff-filter=A", "-1")
        return self._revision(commits or "HEAD")

    @cached_property
    def at_last_edit(self) -> Revision | None:
        """The last commit that changed the budget file, which was presumably up to date then."""
        return self._revision(self._log(self._config, "-1") or "HEAD")

    def is_in(self, revision: Revision | None, address: str) -> bool:
        return self._blob(revision, address) is not None

    def files_at_last_edit(self) -> Iterator[str]:
        if revision := self.at_last_edit:
            root = revision.repository.root
            yield from (relative(os.path.join(root, path)) for path in revision.paths())

    def is_ignored(self, address: str) -> bool:
        """Whether git ignores a path, as it does a model that a build makes."""
        path = self._inside(address)
        return bool(
            path and self._repository and self._repository.answer("check-ignore", f"./{path}")
        )

    def last_version(self, address: str) -> Blob | None:
        """Return a file as it was before it was moved or deleted."""
        for revision in (self._revision("HEAD"), *self._before_deletions):
            if blob := self._blob(revision, address):
                return blob
        deletion = self._log(address, "--diff-filter=D", "--no-renames", "-1")
        if deletion and (revision := self._revision(f"{deletion}^")):
            self._before_deletions.append(revision)  # other files often went with it
            return self._blob(revision, address)
        return None

    def same_bytes(self, gone: Collection[str], present: Collection[str]) -> dict[str, str]:
        """Return the old path of each present file that has the bytes of a gone one."""
        old_paths = defaultdict[str, list[str]](list)
        for path in gone:
            if blob := self.last_version(path):
                old_paths[blob.id].append(path)
        if not old_paths:
            return {}
        found = {}
        id_length = len(next(iter(old_paths)))
        for path in present:
            with suppress(OSError, TflopsError):
                ids = ids_of(load(path), id_length)
                equals = next((old_paths[each] for each in ids if old_paths.get(each)), [])
                namesakes = [e for e in equals if os.path.basename(e) == os.path.basename(path)]
                if equals:
                    found[path] = (namesakes or equals)[0]
                    equals.remove(found[path])
        return found

    def renames(self) -> dict[str, str]:
        """Return the old path of each file that git sees as renamed, once that is staged."""
        found = self.at_last_edit.renames() if self.at_last_edit else {}
        return {relative(new): relative(old) for new, old in found.items()}

    def _inside(self, address: str) -> str | None:
        return self._repository.inside(split_address(address)[0]) if self._repository else None

    def _blob(self, revision: Revision | None, address: str) -> Blob | None:
        if revision and (path := self._inside(address)):
            with suppress(TflopsError):
                return revision.blob_at(path)
        return None

    def _log(self, address: str, *options: str) -> str:
        if not (self._repository and (path := self._inside(address))):
            return ""
        options = ("--format=%H", "--no-show-signature", "--no-follow", *options)
        return self._repository.answer("log", *options, "--", f":(literal){path}")

    def _read_revision(self, commit: str) -> Revision | None:
        with suppress(TflopsError):  # there may be no commit yet
            return Revision(self._repository, commit) if self._repository else None
        return None
