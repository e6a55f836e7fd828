"""Guess which added model takes the place of which removed one, where their bytes differ."""

import os
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import partial

from tflops.base.urls import SEPARATOR

_SIMILAR = 0.6  # the share of two names that must match, as in `difflib.get_close_matches`
_NEIGHBOURS = 16
_Pairs = Iterator[tuple[str, str]]  # each of an added model and a removed one that it may replace


def predecessors(
    removed: Iterable[str],
    added: Iterable[str],
    same_bytes: Mapping[str, str],
    git_renames: Mapping[str, str],
) -> dict[str, str]:
    """Return the removed model that each added one replaces, for those that replace any.

    Both mappings go from a file's new path to its old one. The evidence is tried from the strongest
    to the weakest. Git's own renames come late, because two unrelated models can look alike to it.
    """
    old_left, new_left = dict.fromkeys(removed), dict.fromkeys(added)
    found: dict[str, str] = {}
    for pairs_among in (
        partial(_by_renamed_file, same_bytes),
        _by_similar_names_in_a_folder,
        _by_the_same_name,
        partial(_by_renamed_file, git_renames),
    ):
        for new, old in list(pairs_among(old_left, new_left)):
            if new in new_left and old in old_left:
                found[new] = old
                del new_left[new], old_left[old]
    # Any other added model may replace one that its folder has lost. Two can share a predecessor.
    removed_in = _by_folder(old_left)
    for new in new_left:
        if candidates := _nearest(new, removed_in[folder_of(new)]):
            found[new] = max(candidates, key=partial(_similarity, new))
    return found


def folder_of(address: str) -> str:
    return os.path.dirname(address.partition(SEPARATOR)[0])


def name_in_folder(address: str) -> str:
    return address.removeprefix(folder_of(address)).lstrip("/")


def _by_folder(addresses: Iterable[str]) -> defaultdict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    for address in sorted(addresses):
        found[folder_of(address)].append(address)
    return found


def _nearest(name: str, in_order: list[str]) -> list[str]:
    """Return the names that sort near one, since to compare all pairs would take quadratic time."""
    position = bisect(in_order, name)
    return in_order[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS]


def _by_renamed_file(renames: Mapping[str, str], _: Iterable[str], added: Iterable[str]) -> _Pairs:
    for new in added:
        file, mark, member = new.partition(SEPARATOR)
        if file in renames:
            yield new, renames[file] + mark + member


def _by_similar_names_in_a_folder(removed: Iterable[str], added: Iterable[str]) -> _Pairs:
    """Yield pairs such as `wake_v2` and `wake_v1`, the most similar first."""
    removed_in = _by_folder(removed)
    scores = {
        (new, old): _similarity(new, old)
        for new in added
        for old in _nearest(new, removed_in[folder_of(new)])
    }
    yield from (
        pair for pair in sorted(scores, key=lambda e: -scores[e]) if scores[pair] >= _SIMILAR
    )


def _by_the_same_name(removed: Iterable[str], added: Iterable[str]) -> _Pairs:
    by_name = {name_in_folder(old): old for old in removed}
    for new in added:
        if name_in_folder(new) in by_name:
            yield new, by_name[name_in_folder(new)]


def _similarity(first: str, second: str) -> float:
    stems = [os.path.splitext(name_in_folder(each))[0] for each in (first, second)]
    return SequenceMatcher(None, stems[0], stems[1]).ratio()
