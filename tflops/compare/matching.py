"""Find the previous version of each model in a baseline.

That is usually the model at the same path. If the baseline has none there, the model may have been
moved. It is then paired with a model that is gone from its old path, and that has the same bytes.
A plain scan does not record a digest, so there the size and all the figures must be the same.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.compare.baselines import Baseline, by_name_in_file
from tflops.compare.current_files import CurrentFiles
from tflops.compare.entries import BaselineEntry, is_unreadable, sha256_of, size_of
from tflops.sources.keys import Key, absolute_key, address_of, file_of, relative_unless_absolute
from tflops.sources.members import Member, place_of
from tflops.sources.search import each_model
from tflops.sources.sniff import may_hold_a_model

Fingerprint = str | int  # a model's digest, or else its size
HasSameFigures = Callable[[BaselineEntry], bool]


class Match(NamedTuple):
    old: BaselineEntry
    moved_from: str | None = None


class BaselineMatcher:
    """Pairs today's models with those of one baseline, and remembers which are paired so far."""

    def __init__(self, baseline: Baseline, current: CurrentFiles) -> None:
        self.baseline = baseline
        self._current = current
        # The models of one file are matched one after another, so one open file is enough.
        self._models_in = lru_cache(maxsize=1)(baseline.models_in)
        self._old_key_of: dict[Key, Key] = {}  # by the key of today's model
        self._paired_old_keys: set[Key] = set()
        self._old_keys_by_current_file: dict[Key, list[Key]] = {}
        self._current_extensions: set[str] = set()
        # The old models that are gone are indexed only when a model needs a partner among them.
        self._indexed_files: set[Key] = set()
        self._indexed_extensions: set[str] = set()
        self._gone_by_fingerprint = defaultdict[Fingerprint, dict[Key, None]](dict)
        self._gone_by_name = defaultdict[tuple[Fingerprint, str], dict[Key, None]](dict)

    @property
    def is_for_these_models(self) -> bool:
        """Whether anything shows that the baseline was made of today's models."""
        return self.baseline.is_placed or bool(self._old_key_of)

    def match(
        self, new: BaselineEntry, name: str, has_same_figures: HasSameFigures
    ) -> Match | None:
        """Return a model's previous version, or None if the model is new."""
        if self.baseline.single_model:
            return Match(self.baseline.single_model)
        key = absolute_key(name)
        file = file_of(key)
        if file not in self._old_keys_by_current_file:
            self._old_keys_by_current_file[file] = self._old_keys_in(file)
            self._current_extensions.add(_extension(file))

        old_key = self._old_key_of.get(key)
        if not old_key:
            old_key = key if self._entry(key) else self._find_moved(new, key, has_same_figures)
        old = self._entry(old_key) if old_key else None
        if not (old_key and old):
            return None
        if isinstance(old, Member) and not is_unreadable(old) and _is_same_file(old.name, name):
            raise TflopsError("it would be compared with itself; use a copy of it, or git:REF")
        self._old_key_of[key] = old_key
        self._paired_old_keys.add(old_key)
        return Match(
            old, None if old_key == key else relative_unless_absolute(name, address_of(old_key))
        )

    def removed_models(
        self, is_checked: Callable[[str], bool]
    ) -> Iterator[tuple[str, BaselineEntry]]:
        """Yield each old model that was not paired, with its path. Call this after all matches."""
        keys = [key for keys in self._old_keys_by_current_file.values() for key in keys]
        for file in self._gone_model_files(self._current_extensions):
            if is_checked(address_of(file)):
                keys += self._old_keys_in(file)
        for key in keys:
            if key not in self._paired_old_keys and is_checked(address_of(key)):
                yield address_of(key), self._entry(key) or []

    def _find_moved(
        self, new: BaselineEntry, key: Key, has_same_figures: HasSameFigures
    ) -> Key | None:
        """Find an old model that is gone and equals this one. One of the same name is preferred."""
        self._index_candidates_for(file_of(key))
        for fingerprint in _fingerprints(new):
            is_a_digest = isinstance(fingerprint, str)
            same_name = self._gone_by_name[fingerprint, key[-1]]
            for candidates in (same_name, self._gone_by_fingerprint[fingerprint]):
                for old_key in candidates:
                    if old_key in self._paired_old_keys:
                        continue
                    if is_a_digest or has_same_figures(self._entry(old_key) or []):
                        del candidates[old_key]  # so that later searches need not pass it
                        return old_key
        return None

    def _index_candidates_for(self, file: Key) -> None:
        """Index the old models that are gone, and that a model in this file may have been."""
        keys = []
        if _extension(file) not in self._indexed_extensions:
            self._indexed_extensions.add(_extension(file))
            for gone in self._gone_model_files([_extension(file)]):
                if gone not in self._indexed_files:
                    self._indexed_files.add(gone)
                    keys += self._old_keys_in(gone)
        old_keys = self._old_keys_by_current_file[file]
        if old_keys and file not in self._indexed_files:  # it may have moved within its archive
            self._indexed_files.add(file)
            path = address_of(file)
            current_names = by_name_in_file(path, each_model(path, required=False))
            keys += [key for key in old_keys if key[len(file) :] not in current_names]
        for key in keys:
            for best_fingerprint in _fingerprints(self._entry(key) or [])[:1]:
                self._gone_by_fingerprint[best_fingerprint][key] = None
                self._gone_by_name[best_fingerprint, key[-1]][key] = None

    def _gone_model_files(self, extensions: Iterable[str]) -> list[Key]:
        """Return the baseline's files that no longer exist, and that may hold a model.

        A git revision has files of every kind. So of those, only the files that are named like a
        model, or that have one of these extensions, are worth fetching.
        """
        if not self.baseline.revisions:
            return self._gone_files
        wanted = set(extensions)
        return [
            file
            for file in self._gone_files
            if may_hold_a_model(file[-1]) or _extension(file) in wanted
        ]

    @cached_property
    def _gone_files(self) -> list[Key]:
        return [
            file
            for file in self.baseline.files
            if file not in self._old_keys_by_current_file and not self._current.has(file)
        ]

    def _old_keys_in(self, file: Key) -> list[Key]:
        try:
            return [file + name for name in self._models_in(file)]
        except TflopsError:  # it cannot be fetched, so only its name tells what it was
            return [file] if may_hold_a_model(file[-1]) else []

    def _entry(self, key: Key) -> BaselineEntry | None:
        """Return the old model at a key, or an unreadable entry if there may have been one."""
        file = file_of(key)
        try:
            models = self._models_in(file)
        except TflopsError as error:
            return Member(address_of(file), error)
        if found := models.get(key[len(file) :]):
            return found
        whole_file = models.get(())
        is_a_damaged_archive = whole_file and is_unreadable(whole_file)
        return whole_file if is_a_damaged_archive else None


def _is_same_file(first: str, second: str) -> bool:
    return place_of(first) == place_of(second)


def _extension(file: Key) -> str:
    return os.path.splitext(file[-1])[1]


def _fingerprints(entry: BaselineEntry) -> list[Fingerprint]:
    """Return what an equal model would share with this one: its digest first, and then its size."""
    try:
        return [each for each in (sha256_of(entry), size_of(entry)) if each]
    except TflopsError:
        return []
