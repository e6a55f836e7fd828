"""Where a baseline's paths lie among the files of today.

Neither a folder of old models nor a saved scan says which folder it stands for. So every way to lay
it over today's files is weighed by how many of its files are found there. Unless one way is clearly
meant, all the plausible ones are kept, and a model that they would pair differently is refused.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from tflops.sources.keys import Key, absolute_key, address_of, is_below, is_hosted, key_of
from tflops.text import shared_start


class Placement(NamedTuple):
    """The baseline's paths below `old` are today's below `new`."""

    new: Key
    old: Key = ()

    def old_key(self, key: Key) -> Key | None:
        if not is_below(key, self.new):
            # A scan names what lies outside its own folder by way of `..`.
            common = len(shared_start([key, self.new]))
            return None if self.old else ("..",) * (len(self.new) - common) + key[common:]
        return self.old + key[len(self.new) :]

    def new_key(self, key: Key) -> Key:
        joined = self.new + key[len(self.old) :]
        return key_of(address_of(joined)) if ".." in joined else joined

    @property
    def is_by_name(self) -> bool:
        return bool(self.old) and self.old[-1:] == self.new[-1:]

    def reduced(self) -> "Placement":
        """The shortest form, which is equal for placements that pair alike."""
        return Placement(self.new[:-1], self.old[:-1]).reduced() if self.is_by_name else self


class Tree:
    """Files by their keys. With `on_disk`, also all those that exist."""

    def __init__(self, files: Iterable[Key] = (), *, on_disk: bool = False) -> None:
        self._children = defaultdict[Key, set[str]](set)
        self._listed: set[Key] | None = set() if on_disk else None
        self.add(files)

    def add(self, files: Iterable[Key]) -> None:
        for file in files:
            for end, name in enumerate(file):
                self._children[file[:end]].add(name)

    def children(self, folder: Key) -> set[str]:
        if self._listed is not None and folder not in self._listed and not is_hosted(folder):
            self._listed.add(folder)
            with suppress(OSError, ValueError):
                root = absolute_key(os.sep)
                self._children[folder].update(
                    os.listdir(address_of(folder) + "/") if folder else root
                )
        return self._children.get(folder, set())

    def has(self, key: Key) -> bool:
        return bool(key) and key[-1] in self.children(key[:-1])


class Placer:
    def __init__(
        self,
        files: Collection[Key],
        today: Tree,
        folder: Key | None,
        homes: Collection[Key],
        is_checked: Callable[[Key], bool],
    ) -> None:
        """`folder` holds the files if the baseline is one. A scan was made in one of `homes`."""
        self._files = files
        self._old = Tree(files)
        self._today = today
        self._is_scan = folder is None
        self._shared = tuple(shared_start(key[:-1] for key in files)) if folder is None else folder
        self._homes = homes
        self._is_checked = is_checked
        self._evidence: dict[Placement, int] = {}

    def placements(self, top: Key, *, is_a_named_folder: bool) -> list[Placement]:
        """The plausible ways to lay the baseline over the models at or below `top`."""
        located = self._located
        around = [each for each in located if _are_nested(each.new_key(self._shared), top)]
        if around or self._is_among_the_checked:
            return self._likeliest_home(around or located)
        moved = self._moved(top, is_a_named_folder)
        is_a_sibling = any(  # `models/b` may be a new neighbour of `models/a`, or its successor
            len(shared_start([each.new_key(self._shared), top])) > len(each.new or self._project)
            and is_below(top, each.new or self._project)
            for each in located
        )
        return located * is_a_sibling + moved or located or [Placement(top, self._shared)]

    @cached_property
    def _located(self) -> list[Placement]:
        """The folders that a scan may have been made in, if its files are still there."""
        if not self._is_scan:
            return []
        is_absolute = self._shared[:1] == ("",) or ":" in "".join(self._shared[:1])
        ways = [Placement(home) for home in ([()] if is_absolute else self._homes)]
        found = [each for each in ways if self._found(each)]
        return found or [each for each in ways if self._shared and self._has(each, self._shared)]

    @cached_property
    def _project(self) -> Key:
        """The repository's root, or else the scan's folder if that is above the working one."""
        here, beside_the_scan = absolute_key(os.curdir), next(iter(self._homes))
        roots = (
            each
            for each in self._homes
            if is_below(here, each) and self._today.has((*each, ".git"))
        )
        return next(roots, beside_the_scan if is_below(here, beside_the_scan) else here)

    @cached_property
    def _is_among_the_checked(self) -> bool:
        """Whether the scanned files are being checked. They then stand for no other folder."""
        files = (each.new_key(file) for each in self._located for file in self._files)
        return any(map(self._is_checked, files))

    def _likeliest_home(self, ways: list[Placement]) -> list[Placement]:
        leader, beside_the_scan = self._leader(ways), Placement(next(iter(self._homes)))
        is_clear = leader and leader in (beside_the_scan, min(ways, key=lambda way: len(way.new)))
        return [leader] if leader and is_clear else ways

    def _moved(self, top: Key, is_a_named_folder: bool) -> list[Placement]:
        """The ways in which `top`, or a folder above it, can take the baseline's place."""
        shared = self._shared
        roots = [shared[:end] for end in range(len(shared) + 1)] if self._is_scan else [shared]
        every = (Placement(top[:end], root) for end in range(1, len(top) + 1) for root in roots)
        distinct = {each.reduced(): each for each in every}
        itself = {Placement(()), *self._located}
        ways = [
            each
            for reduced, each in distinct.items()
            if (self._found(each) or (each.is_by_name and each.old == shared and each.new[1:]))
            and (reduced not in itself or (not self._is_scan and each.new == top))
        ]
        most = max(map(self._found, ways), default=0)
        by_name = [each for each in ways if each.is_by_name and self._found(each) == most]
        if len(by_name) == 1:
            return by_name
        if (leader := self._leader(ways)) and leader.new == top:
            return [leader] if is_a_named_folder else ways
        knows_the_folder = leader and self._old.has(leader.old_key(top) or ())
        return [leader] if leader and leader is ways[0] and knows_the_folder else ways

    def _leader(self, ways: list[Placement]) -> Placement | None:
        """The placement that finds more files than any other, if there is one."""
        most = max(map(self._found, ways), default=0)
        leaders = [each for each in ways if self._found(each) == most]
        return leaders[0] if len(leaders) == 1 else None

    def _has(self, way: Placement, key: Key) -> bool:
        return self._today.has(way.new_key(key))

    def _found(self, way: Placement) -> int:
        """How many of the baseline's files exist where this placement puts them."""
        if way not in self._evidence:
            count, pending = 0, [way.old]
            while pending:
                folder = pending.pop()
                there = self._today.children(way.new_key(folder))
                names = self._old.children(folder)
                for name in (names & there) | (names & {".."}):
                    count += (*folder, name) in self._files
                    pending += [(*folder, name)] * bool(self._old.children((*folder, name)))
            self._evidence[way] = count
        return self._evidence[way]


def _are_nested(a: Key, b: Key) -> bool:
    return is_below(a, b) or is_below(b, a)
