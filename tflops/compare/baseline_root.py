"""Find out which folder of the checkout a baseline's relative paths start from.

A folder, an archive or a saved scan names its models by relative paths, and does not say where they
start. For example, a scan has `vision/net.tflite`, and the check is of `app/models/vision`. The
candidates for the start are `app/models/vision`, `app/models`, `app` and so on. The one under which
most of the baseline's files exist today wins, which here is `app/models`.

A scan may also have been made of a copy, as in `old/models/net.tflite`. If no candidate has any of
its files, the folders that all its paths start with are dropped one by one, and it is tried again.
"""

from collections.abc import Collection
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.text import shared_start
from tflops.compare.current_files import CurrentFiles
from tflops.sources.keys import Key, absolute_key, address_of, are_nested, key_of


class BaselineRoot(NamedTuple):
    """How to turn a baseline's paths into the paths that those files would have today."""

    root: Key
    dropped_folders: int  # at the start of each of the baseline's paths
    is_confirmed: bool  # some files exist there, and it is at, above or below the checked folders

    def current_path(self, path: Key) -> Key:
        return _joined(self.root, path[self.dropped_folders :])


def find_baseline_root(
    paths: Collection[Key], current: CurrentFiles, *, is_a_scan: bool
) -> BaselineRoot:
    checked_folder = tuple(shared_start(current.folders))
    folder_and_parents = [checked_folder[:end] for end in range(len(checked_folder), 0, -1)]
    common_folders = tuple(shared_start(path[:-1] for path in paths)) if is_a_scan else ()
    for dropped in range(len(common_folders) + 1):
        candidates = folder_and_parents
        if is_a_scan and dropped == 0:  # it may be relative to the budget file, or be absolute
            candidates = [*candidates, absolute_key(current.budget_folder), ()]
        prefix = common_folders[dropped:]
        root = _best_root(candidates, [path[dropped:] for path in paths], prefix, current)
        if root is not None:
            return BaselineRoot(root, dropped, are_nested(_joined(root, prefix), checked_folder))
    return BaselineRoot(checked_folder, len(common_folders), is_confirmed=False)


def _best_root(
    candidates: list[Key], paths: list[Key], prefix: Key, current: CurrentFiles
) -> Key | None:
    """Return the candidate under which most of the paths exist. All paths start with `prefix`."""
    # Absolute paths say nothing about the root, so ignore them unless there are no others.
    paths = [path for path in paths if not _is_absolute(path)] or paths
    are_absolute = any(map(_is_absolute, paths))
    scores = {
        root: _score(root, paths, prefix, current)
        for root in candidates
        if _is_plausible(root, prefix, current, are_absolute=are_absolute)
    }
    highest = max(scores.values(), default=0)
    if highest == 0:
        return None
    best = [root for root, score in scores.items() if score == highest]
    if len({_joined(root, paths[0]) for root in best}) > 1:
        raise TflopsError(
            f"it could stand for {address_of(best[0])} or {address_of(best[1])}; "
            "name the whole folder that it was made of, or use git:REF"
        )
    return best[0]


def _is_plausible(root: Key, prefix: Key, current: CurrentFiles, *, are_absolute: bool) -> bool:
    """Whether a root leads to a folder that is checked, or that a budget names.

    A neighbouring project may well have files of the same names, and must not win because of them.
    """
    is_empty_root = root == ()
    if are_absolute != is_empty_root:  # absolute paths need no root, and relative ones need one
        return False
    project = _joined(root, prefix if are_absolute else prefix[:1])
    return any(are_nested(project, each) for each in (*current.folders, *current.other_folders))


def _score(root: Key, paths: list[Key], prefix: Key, current: CurrentFiles) -> int:
    """Count the paths that exist under a root. Their common folder counts as one more."""
    expected = [*paths, prefix] if prefix else paths
    return len([path for path in expected if current.has(_joined(root, path))])


def _is_absolute(path: Key) -> bool:
    return path[0] == "" or path[0].endswith(":")


def _joined(root: Key, path: Key) -> Key:
    if path and _is_absolute(path):
        return path
    return key_of(address_of(root + path)) if ".." in path else root + path
