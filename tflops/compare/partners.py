"""Find each model's old self in a baseline: at the same path, or where it has moved from."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tflops.compare.baselines import Archive, Lone
from tflops.compare.old_models import Baseline, Models, Old, by_member
from tflops.compare.placement import Placement, Tree
from tflops.errors import TflopsError
from tflops.sources.keys import Key, absolute_key, address_of, file_of, is_below, is_hosted
from tflops.sources.members import Member, split_address
from tflops.sources.names import may_hold_a_model
from tflops.sources.paths import expand, matcher, root_of
from tflops.sources.search import each_model
from tflops.urls import is_url


class Partner(NamedTuple):
    old: Old
    moved_from: str | None = None


class Scope(NamedTuple):
    """What the user named: a file, a folder or a glob."""

    top: Key  # the folder that it starts from
    is_a_folder: bool
    covers: Callable[[str], bool]
    file: Key | None = None  # if it is only one


def scope_of(pattern: str, today: Tree) -> Scope:
    (root, is_whole), key = root_of(pattern), absolute_key(pattern)
    if is_url(pattern):
        today.add(file_of(absolute_key(each.address)) for each in expand([pattern]))
    top = absolute_key(root)
    return Scope(top, is_whole and top == key, matcher(pattern), None if is_whole else file_of(key))


class _Location(NamedTuple):
    placement: Placement
    file: Key  # as the baseline has it
    member: Key

    @property
    def today(self) -> Key:
        return self.placement.new_key(self.file) + self.member


class Partners:
    """One baseline, and which of its models have been paired so far."""

    def __init__(self, baseline: Baseline | Lone, today: Tree) -> None:
        self.baseline = baseline
        self._today = today
        self._placed: dict[tuple[Key, bool], list[Placement]] = {}
        self._latest: tuple[Hashable, Models] = None, {}
        self._paired: set[Key] = set()
        self._in_files = defaultdict[Key, dict[Key, _Location]](dict)  # of the paired files
        self._moves: dict[Key, _Location] = {}
        self._gone: dict[Placement, list[Key]] = {}
        self._searched: set[Hashable] = set()
        self._by_print = defaultdict[Hashable, list[_Location]](list)

    def of(
        self, new: Old, name: str, scope: Scope, is_like: Callable[[Old], bool]
    ) -> Partner | None:
        """A model's old self. `is_like` recognises it by its figures, where only a scan has it."""
        if isinstance(self.baseline, Lone):
            return Partner(self.baseline.model)
        key = absolute_key(name)
        if isinstance(self.baseline, Archive) and (member := key[len(file_of(key)) :]):
            return Partner(old) if (old := self.baseline.members.get(member)) else None
        location, moved_from = self._at_the_same_path(key, scope), None
        if not (location and self._old(location)):
            if not (
                location := self._moves.get(key) or self._before_its_move(new, key, scope, is_like)
            ):
                return None
            self._moves[key], moved_from = location, _spelt_like(name, location.today)
        found = self._old(location) or []
        if isinstance(found, Member) and _are_one_file(found.name, name):
            raise TflopsError("it would be compared with itself; use a copy of it, or git:REF")
        self._paired |= {key, location.today}
        return Partner(found, moved_from)

    def removed(self, scope: Scope, like: str) -> Iterator[tuple[str, Old]]:
        """The old models in a scope that none of today's has been paired with, each only once."""
        if isinstance(self.baseline, Lone):
            return
        files = [scope.file] if scope.file else list(self._in_files)
        locations = [each for file in files for each in self._in_files.get(file, {}).values()]
        with suppress(TflopsError):  # each model has reported it
            placements = [] if scope.file else self.placements(scope)
            for placement in placements if len(placements) == 1 else ():
                gone = self._gone_files(placement)
                covered = (
                    each for each in gone if scope.covers(address_of(placement.new_key(each)))
                )
                locations += [
                    location for file in covered for location in self._locations(placement, file)
                ]
        for location in locations:
            if location.today not in self._paired and scope.covers(address_of(location.today)):
                self._paired.add(location.today)
                yield _spelt_like(like, location.today), self._old(location) or []

    def placements(self, scope: Scope) -> list[Placement]:
        assert not isinstance(self.baseline, Lone)
        if (key := (scope.top, scope.is_a_folder)) not in self._placed:
            self._placed[key] = self.baseline.placements(scope.top, is_a_named_folder=key[1])
        return self._placed[key]

    def _at_the_same_path(self, key: Key, scope: Scope) -> _Location | None:
        file, found = file_of(key), dict[Key | None, Placement]()
        for placement in self.placements(scope):
            old = placement.old_key(file)
            found[old if old and self._models(placement, old) else None] = placement
        if len(found) > 1:
            choices = sorted(address_of(each) if each else "none of its models" for each in found)
            raise TflopsError(
                f"its partner could be {' or '.join(choices[:3])}; name the whole folder that the "
                "baseline stands for, from where it was saved, or use git:REF"
            )
        ((old, placement),) = found.items()
        if old is None:
            return None
        if file not in self._in_files:
            self._in_files[file] = {each.member: each for each in self._locations(placement, old)}
        return _Location(placement, old, key[len(file) :])

    def _before_its_move(
        self, new: Old, key: Key, scope: Scope, is_like: Callable[[Old], bool]
    ) -> _Location | None:
        """An old model that is gone and has the same bytes, or in a scan the same figures."""
        self._search(key, scope)
        for each in _prints(new):
            for candidates in (self._by_print[each, key[-1]], self._by_print[each]):
                while candidates and candidates[-1].today in self._paired:
                    candidates.pop()
                for location in reversed(candidates):
                    is_free = location.today not in self._paired
                    if is_free and (isinstance(each, bytes) or is_like(self._old(location) or [])):
                        return location
        return None

    def _search(self, key: Key, scope: Scope) -> None:
        """Index the old models that this one may have been."""
        file, locations = file_of(key), list[_Location]()
        suffix = os.path.splitext(file[-1])[1]
        for placement in self.placements(scope):
            if (placement, suffix) not in self._searched:
                self._searched.add((placement, suffix))
                for old in self._gone_files(placement):
                    if may_hold_a_model(old[-1]) or os.path.splitext(old[-1])[1] == suffix:
                        locations += self._locations(placement, old)
        if self._in_files.get(file) and file not in self._searched:  # it moved within its archive
            self._searched.add(file)
            now = by_member(address_of(file), each_model(address_of(file), required=False))
            locations += [
                location for member, location in self._in_files[file].items() if member not in now
            ]
        for location in reversed(locations):
            for each in _prints(self._old(location) or [])[:1]:
                self._by_print[each].append(location)
                self._by_print[each, location.today[-1]].append(location)

    def _gone_files(self, placement: Placement) -> list[Key]:
        assert not isinstance(self.baseline, Lone)
        if placement not in self._gone:
            below = (
                each for each in self.baseline.files(placement) if is_below(each, placement.old)
            )
            self._gone[placement] = [e for e in below if not self._today.has(placement.new_key(e))]
        return self._gone[placement]

    def _locations(self, placement: Placement, file: Key) -> list[_Location]:
        try:
            return [_Location(placement, file, member) for member in self._models(placement, file)]
        except TflopsError:  # it cannot be fetched, so only its name tells what it was
            return [_Location(placement, file, ())] if may_hold_a_model(file[-1]) else []

    def _old(self, location: _Location) -> Old | None:
        try:
            models = self._models(location.placement, location.file)
        except TflopsError as error:
            return Member(address_of(location.file), error)
        if location.member not in models and isinstance(whole := models.get(()), Member | list):
            is_unread = (
                isinstance(whole.content, TflopsError)
                if isinstance(whole, Member)
                else whole[0].error
            )
            return whole if is_unread else None  # a damaged archive may have held it
        return models.get(location.member)

    def _models(self, placement: Placement, file: Key) -> Models:
        """The members of one file come in a row, so it is opened once for them all."""
        assert not isinstance(self.baseline, Lone)
        if self._latest[0] != (placement, file):
            self._latest = (placement, file), self.baseline.models(placement, file)
        return self._latest[1]


def _prints(model: Old) -> list[Hashable]:
    """Fingerprints that an equal model would share: its digest first, and then its size."""
    if isinstance(model, Member):
        with suppress(TflopsError):
            size = model.data.size + (model.weights_size or 0)
            return [each for each in (model.digest(), size) if each]
    return (
        [row.file_bytes for row in model[:1] if row.file_bytes] if isinstance(model, list) else []
    )


def _are_one_file(a: str, b: str) -> bool:
    """Whether two paths name one file. A link to a folder is resolved, and one to a model not."""

    def resolved(address: str) -> tuple[str, ...]:
        path, member = split_address(address)
        return os.path.realpath(os.path.dirname(path)), os.path.basename(path), member

    return a == b if is_url(a) or is_url(b) else resolved(a) == resolved(b)


def _spelt_like(name: str, key: Key) -> str:
    """The address for a key, relative to the working folder if the user's `name` is."""
    path, member = address_of(file_of(key)), "".join(key[len(file_of(key)) :])
    is_relative = not (is_hosted(key) or os.path.isabs(name))
    return (os.path.relpath(path).replace(os.sep, "/") if is_relative else path) + member
