"""What a check compares with: one model or report, or a folder, bundle or saved scan of many."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import takewhile
from typing import cast

from tflops.compare.sides import Side, Uncounted, saved_report, saved_rows
from tflops.errors import about
from tflops.reading.data import Bytes
from tflops.results.report import Report
from tflops.results.scan_row import ScanRow
from tflops.saved.reports import is_json, parse_json, report_from, text_of
from tflops.saved.scans import is_scan_table, rows_from_csv, rows_from_json, rows_from_jsonl
from tflops.sources.members import (
    SEPARATOR,
    Member,
    Source,
    each_model,
    members,
    open_source,
    split_address,
)
from tflops.sources.paths import expand, is_folder, is_glob, no_model_in, root_of
from tflops.sources.sniff import HEAD_BYTES
from tflops.text import shared_start
from tflops.urls import is_url, without_secrets

Key = tuple[str, ...]  # the parts of a model's path, with those inside containers
Partners = Callable[[str], Side | None]


def key_of(address: str) -> Key:
    """Either slash separates folders, so that a scan from one system serves on another."""
    path, *inner = without_secrets(address).replace("\\", "/").split(SEPARATOR)
    parts = [part for part in posixpath.normpath(path).split("/") if part != "."]
    return (*parts, *(SEPARATOR + member for member in inner))


def _file_of(key: Key) -> Key:
    return tuple(takewhile(lambda part: not part.startswith(SEPARATOR), key))


class Baseline:
    """Models by their paths, each opened when it is asked for."""

    def __init__(self, models: dict[Key, Callable[[], Side]], roots: list[Key] | None) -> None:
        self._models = models
        self._roots = roots  # the folders that its paths may be relative to; None for a lone model
        self._paired: set[Key] = set()
        self._covered: dict[Key, str] = {}  # where each of its models would be among the new ones

    def partners_for(self, source: Source) -> Partners:
        """How to find the partner of each model that a path, a folder or a glob leads to."""
        if self._roots is None:
            return lambda _: self._models[()]()
        pattern = source if isinstance(source, str) else ""
        root, is_whole = root_of(pattern)
        top = key_of(root)
        if not is_whole and all(key[0].startswith(SEPARATOR) for key in self._models):
            cut, own = len(top) + 1, cast("Key", ())  # two bundles, whatever they are called
        else:
            cut, own = self._alignment(
                top, [_file_of(key_of(each.address)) for each in expand([pattern])]
            )
        above = own + top[cut:]
        root = without_secrets(root)
        # A file on a server that a glob leaves out cannot be told from one that is gone.
        for key in self._models if is_whole and not (is_url(pattern) and is_glob(pattern)) else ():
            if key[: len(above)] == above:
                self._covered[key] = posixpath.join(root, *key[len(above) :]).replace(
                    f"/{SEPARATOR}", SEPARATOR
                )

        def partner(name: str) -> Side | None:
            self._paired.add(key := own + key_of(name)[cut:])
            return self._models[key]() if key in self._models else None

        return partner

    def _alignment(self, top: Key, keys: list[Key]) -> tuple[int, Key]:
        """How many parts to cut from the new paths, and what to put in their place.

        The same paths come first. Otherwise it is the way that pairs the most models.
        """
        roots = self._roots or [()]
        if () in roots and top and any(key[: len(top)] == top for key in self._models):
            return 0, ()
        files = set(map(_file_of, self._models))
        ways = [(cut, own) for cut in range(len(top) + 1) for own in roots]
        paired = {way: sum(way[1] + key[way[0] :] in files for key in keys) for way in ways}
        return (
            max(ways, key=lambda way: paired[way])
            if any(paired.values())
            else (len(top), roots[-1])
        )

    def vanished(self, checked: Container[str]) -> list[str]:
        """A model that is still there, and that a glob merely leaves out, has not vanished."""
        files = {key: split_address(name)[0] for key, name in self._covered.items()}
        return [
            name
            for key, name in self._covered.items()
            if key not in self._paired and (files[key] in checked or not os.path.exists(files[key]))
        ]


def open_baseline(source: Source | Report) -> Baseline:
    if isinstance(source, Report):
        return _lone(saved_report(source))
    if isinstance(source, str | os.PathLike) and is_folder(folder := os.fspath(source)):
        return _of_folder(folder)
    whole, wanted = open_source(source)
    with about(whole.name):
        if (saved := _saved(whole.data)) is not None:
            return saved
    found = list(members(whole, wanted))
    if len(found) == 1:
        return _lone(_side(found[0]))
    inside = len(key_of(whole.name))
    return Baseline({key_of(each.name)[inside:]: partial(_side, each) for each in found}, [()])


def _saved(data: Bytes) -> Baseline | None:
    if not is_json(data):
        return (
            _of_scan(rows_from_csv(text_of(data)))
            if is_scan_table(data.read(0, HEAD_BYTES))
            else None
        )
    text = text_of(data)
    if re.match(r'\s*\{(?![^\n]*"schema")[^\n]*"model"[^\n]*\}\s*$', text, re.M):
        return _of_scan(rows_from_jsonl(text))
    document = parse_json(text, "a saved report or scan")
    if isinstance(document, list):
        return _of_scan(rows_from_json(document))
    return _lone(saved_report(report_from(document)))


def _lone(side: Side) -> Baseline:
    return Baseline({(): lambda: side}, None)


def _side(member: Member) -> Side:
    with about(member.name):
        return Uncounted(member.name, member.read())


def _reopened(address: str) -> Side:
    return _side(next(each_model(address)))


def _of_folder(folder: str) -> Baseline:
    """Only the names are kept, so that one model at a time is in memory."""
    addresses = [
        candidate.address + member.name.removeprefix(candidate.name)
        for candidate in expand([folder])
        for member in candidate.members()
    ]
    if not addresses:
        raise no_model_in([folder])
    inside = len(key_of(folder))
    return Baseline({key_of(each)[inside:]: partial(_reopened, each) for each in addresses}, [()])


def _of_scan(rows: Sequence[ScanRow]) -> Baseline:
    by_model = defaultdict[Key, list[ScanRow]](list)
    for row in rows:
        by_model[key_of(row.model)].append(row)
    shared = tuple(shared_start(_file_of(key)[:-1] for key in by_model))
    roots = [shared[:length] for length in range(len(shared) + 1)]
    return Baseline({key: partial(saved_rows, its) for key, its in by_model.items()}, roots)
