"""Find each model's old self in a baseline: at the same path, or where it has moved from."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from tflops.base.errors import TflopsError
from tflops.compare.baselines import Baseline, BaselineEntry, Today, by_member
from tflops.sources.keys import Key, absolute_key, address_of, file_of, spelt_like
from tflops.sources.members import Member, place_of
from tflops.sources.search import each_model
from tflops.sources.sniff import may_hold_a_model

Value = TypeVar("Value")


class Match(NamedTuple):
    old: BaselineEntry
    moved_from: str | None = None


class Matcher:
    """One baseline, and which of its models have been paired so far."""

    def __init__(self, baseline: Baseline, today: Today) -> None:
        self.baseline = baseline
        self._today = today
        self._models_in = lru_cache(maxsize=1)(baseline.models_in)  # a file's members come in a row
        self._paired: dict[Key, Key] = {}  # by the new model
        self._taken: set[Key] = set()
        self._seen: dict[Key, list[Key]] = {}  # the old models in each of today's files
        self._suffixes: set[str] = set()
        self._searched: set[Hashable] = set()
        self._gone_by_print = defaultdict[Hashable, dict[Key, None]](dict)

    @property
    def fits(self) -> bool:
        """Whether anything shows that it is a baseline of today's models."""
        return self.baseline.is_placed or bool(self._paired)

    def match(
        self, new: BaselineEntry, name: str, is_like: Callable[[BaselineEntry], bool]
    ) -> Match | None:
        """A model's old self. `is_like` recognises it by its figures, where only a scan has it."""
        if self.baseline.only:
            return Match(self.baseline.only)
        key = absolute_key(name)
        if (file := file_of(key)) not in self._seen:
            self._seen[file] = self._keys_in(file)
            self._suffixes.add(_suffix(file))
        place = self._paired.get(key) or (
            key if self._entry(key) else self._moved(new, key, is_like)
        )
        if not (place and (old := self._entry(place))):
            return None
        if isinstance(old, Member) and not _is_unread(old) and place_of(old.name) == place_of(name):
            raise TflopsError("it would be compared with itself; use a copy of it, or git:REF")
        self._paired[key] = place
        self._taken.add(place)
        return Match(old, None if place == key else spelt_like(name, address_of(place)))

    def lost(self, covers: Callable[[str], bool]) -> Iterator[tuple[str, BaselineEntry]]:
        """The old models that none of today's was paired with. Ask once all have been matched."""
        gone = (each for each in self._gone_files(self._suffixes) if covers(address_of(each)))
        for keys in (*self._seen.values(), *map(self._keys_in, gone)):
            for key in keys:
                if key not in self._taken and covers(name := address_of(key)):
                    yield name, self._entry(key) or []

    def _moved(
        self, new: BaselineEntry, key: Key, is_like: Callable[[BaselineEntry], bool]
    ) -> Key | None:
        """An old model that is gone and has the same bytes, or in a scan the same figures."""
        self._search(file_of(key))
        for print in _prints(new):
            for candidates in (self._gone_by_print[print, key[-1]], self._gone_by_print[print]):
                for old in candidates:
                    is_free = old not in self._taken
                    if is_free and (isinstance(print, str) or is_like(self._entry(old) or [])):
                        del candidates[old]
                        return old
        return None

    def _search(self, file: Key) -> None:
        """Index the old models that one in this file may have been."""
        keys = []
        if (suffix := _suffix(file)) not in self._searched:
            gone = [each for each in self._gone_files([suffix]) if each not in self._searched]
            self._searched.update([suffix, *gone])
            keys += [key for each in gone for key in self._keys_in(each)]
        if self._seen[file] and file not in self._searched:  # it may have moved within its archive
            self._searched.add(file)
            now = by_member(path := address_of(file), each_model(path, required=False))
            keys += [key for key in self._seen[file] if key[len(file) :] not in now]
        for key in keys:
            for print in _prints(self._entry(key) or [])[:1]:
                self._gone_by_print[print][key] = self._gone_by_print[print, key[-1]][key] = None

    def _gone_files(self, suffixes: Iterable[str]) -> list[Key]:
        """A revision has files of every kind, and only those named like models are fetched."""
        wanted, has_any_kind = set(suffixes), bool(self.baseline.repositories)
        return [
            each
            for each in self._gone
            if not has_any_kind or may_hold_a_model(each[-1]) or _suffix(each) in wanted
        ]

    @cached_property
    def _gone(self) -> list[Key]:
        files = self.baseline.files
        return [each for each in files if each not in self._seen and not self._today.has(each)]

    def _keys_in(self, file: Key) -> list[Key]:
        try:
            return [file + member for member in self._models_in(file)]
        except TflopsError:  # it cannot be fetched, so only its name tells what it was
            return [file] if may_hold_a_model(file[-1]) else []

    def _entry(self, key: Key) -> BaselineEntry | None:
        file = file_of(key)
        try:
            models = self._models_in(file)
        except TflopsError as error:
            return Member(address_of(file), error)
        whole = models.get(())
        # A damaged archive may have held it.
        return models.get(key[len(file) :]) or (whole if whole and _is_unread(whole) else None)


def _suffix(file: Key) -> str:
    return os.path.splitext(file[-1])[1]


def _is_unread(entry: BaselineEntry) -> bool:
    if isinstance(entry, Member):
        return isinstance(entry.content, TflopsError)
    return isinstance(entry, list) and bool(entry[0].error)


def sha256_of(entry: BaselineEntry) -> str | None:
    if isinstance(entry, list):
        return _agreed(row.sha256 for row in entry)
    return entry.sha256() if isinstance(entry, Member) and not _is_unread(entry) else None


def size_of(entry: BaselineEntry) -> int | None:
    if isinstance(entry, Member):
        return None if _is_unread(entry) else entry.data.size + (entry.weights_size or 0)
    return _agreed(row.file_bytes for row in entry) if isinstance(entry, list) else None


def _agreed(values: Iterable[Value]) -> Value | None:
    """The value in all of a model's rows, which can differ if they were saved one by one."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _prints(entry: BaselineEntry) -> list[Hashable]:
    """Fingerprints that an equal model would share: its digest first, and then its size."""
    with suppress(TflopsError):
        return [each for each in (sha256_of(entry), size_of(entry)) if each]
    return []
