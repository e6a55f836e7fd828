"""Turn the patterns that a user gives into files, and test whether a pattern covers an address.

A pattern is a file, a folder, a glob or a URL, and it may end in `::member`. `expand` lists the
files that exist. `matcher` and `any_of` also work for files that do not, such as those of an old
git revision.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.urls import SEPARATOR, is_url, origin_of, split_query, without_secrets
from tflops.sources import globs
from tflops.sources.files import STDIN
from tflops.sources.folders import Candidate, files_under, paths_matching
from tflops.sources.keys import Key, absolute_key, address_of, file_of, is_below, key_of
from tflops.sources.members import split_address
from tflops.sources.sniff import named_like_a_model


def patterns_from(given: object) -> list[str]:
    """Return an API argument as a list of patterns. It may be one path or nested lists."""
    if isinstance(given, str | os.PathLike):
        return [os.fsdecode(given)]
    if isinstance(given, Iterable) and not isinstance(given, bytes | bytearray | memoryview):
        return [pattern for each in given for pattern in patterns_from(each)]
    raise TflopsError(f"expected a path or a glob, not {type(given).__name__}")


def expand(patterns: Iterable[str]) -> Iterator[Candidate]:
    """Yield every file that may hold a model, in a stable order. No folder is visited twice."""
    visited: set[str] = set()
    for pattern in dict.fromkeys(patterns):
        path, inner = split_address(pattern)
        if is_url(path):
            yield from _expand_url(path, SEPARATOR + inner if inner else "")
            continue
        is_literal = not is_glob(path)
        matches = [Candidate(path, required=True)] if is_literal else paths_matching(path)
        if not matches:
            yield Candidate(pattern, True, "nothing matches this pattern")
        for match in matches:
            found = match.address
            if match.error:
                yield match
            elif os.path.isdir(found):
                yield from files_under(found, visited)
            elif is_literal or os.path.isfile(found) or not os.path.exists(found):
                yield match._replace(address=found + SEPARATOR + inner if inner else found)


def _expand_url(url: str, member: str) -> list[Candidate]:
    """Return the files that a URL means. `member` is empty, or starts with `::`."""
    from tflops.sources import remote

    try:
        if is_glob(url):
            path, query = split_query(url)
            root, _ = root_of(url)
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
    """Whether a path has wildcards. The name of an existing file is never taken as a glob."""
    if is_url(path):
        return glob.has_magic(split_query(path)[0].removeprefix(origin_of(path)))
    return path != STDIN and glob.has_magic(path) and not os.path.lexists(path)


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    if split_address(path)[1] or named_like_a_model(split_query(path)[0]):
        return False

    from tflops.sources import remote

    return remote.is_folder(path)


def root_of(pattern: str) -> tuple[str, bool]:
    """Return the folder that a pattern starts from, and whether it searches that folder.

    For example, `models/*/a.tflite` gives `("models", True)`, and the single file `models/a.tflite`
    gives `("models", False)`.
    """
    path = split_address(pattern)[0]
    origin = origin_of(path)
    plain = split_query(path)[0] if is_url(path) else path
    if is_glob(path):
        fixed = origin + re.split(r"[*?[]", plain.removeprefix(origin))[0]
        return os.path.dirname(fixed), True
    return (plain, True) if is_folder(path) else (os.path.dirname(plain), False)


def no_model_in(patterns: Iterable[str]) -> TflopsError:
    return TflopsError(f"no TensorFlow Lite model in {', '.join(map(without_secrets, patterns))}")


class _Pattern(NamedTuple):
    """A pattern that is split up for matching."""

    top: Key  # the file or folder that it names, or the folder where its glob starts
    glob: tuple[str, ...]  # the parts of the glob below `top`
    member: Key  # the member that it names inside each file, if any

    @classmethod
    def of(cls, pattern: str) -> "_Pattern":
        path, inner = split_address(pattern)
        member = key_of(f"file{SEPARATOR}{inner}")[1:] if inner else ()
        if not is_glob(path):
            return cls(absolute_key(path), (), member)
        root = root_of(path)[0]
        parts = PurePath(split_query(path)[0] if is_url(path) else path).parts
        return cls(absolute_key(root), parts[len(PurePath(root).parts) :], member)

    def covers(self, key: Key, *, or_into: bool = False) -> bool:
        file = file_of(key)
        if or_into and is_below(self.top, file):
            return True
        return (
            is_below(file, self.top)
            and globs.matches(file[len(self.top) :], self.glob, or_into=or_into)
            and is_below(key[len(file) :], self.member)
        )


def matcher(pattern: str, *, or_into: bool = False) -> Callable[[str], bool]:
    """Return a function that tells whether the pattern covers an address, existing or not.

    With `or_into`, it is enough that the pattern could cover a file below that address.
    """
    parsed = _Pattern.of(pattern)
    return lambda address: parsed.covers(absolute_key(address), or_into=or_into)


def any_of(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a function that tells whether any of these patterns covers an address.

    Only the patterns that start at the address or above it are tried, so a long list stays quick.
    """
    by_start = defaultdict[Key, list[_Pattern]](list)
    for each in map(_Pattern.of, patterns):
        is_in_one_file = each.member and not each.glob and not os.path.isdir(address_of(each.top))
        by_start[each.top + each.member if is_in_one_file else each.top].append(each)

    def covers(address: str) -> bool:
        key = absolute_key(address)
        nearby = (each for end in range(len(key) + 1) for each in by_start.get(key[:end], ()))
        return any(each.covers(key) for each in nearby)

    return covers if by_start else lambda _: False
