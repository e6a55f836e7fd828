"""Find and read the budget file: `tflops.toml`, or `[tool.tflops]` in `pyproject.toml`."""

import glob
import os
import tomllib
from contextlib import nullcontext, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, about, no_such
from tflops.base.text import decode, open_text
from tflops.base.urls import git_ref_in, is_url
from tflops.budget.keywords import KEYS, flag, overridden
from tflops.budget.paths import path_from
from tflops.results.options import whole_number
from tflops.results.settings import given_only
from tflops.sources.members import split_address
from tflops.sources.sniff import narrow

SCHEMA = 1
_ENTRY_KEYS = ("path", "exclude", *(key for key in KEYS if key != "rules"))
_FILE_KEYS = ("schema", "budget", *_ENTRY_KEYS)
OWN_NAME = "tflops.toml"
PROJECT_NAME = "pyproject.toml"
_ALIASES = {"input_shape": "input_shapes"}  # as the flag is written


class BudgetEntry(NamedTuple):
    """One `[[budget]]` of the file, with the keys that all entries share filled in."""

    patterns: tuple[str, ...]  # relative to the working folder, like the next two
    excluded: tuple[str, ...]  # what this entry does not cover
    all_excluded: tuple[str, ...]  # that, and what the file excludes for all entries
    keywords: dict[str, Any]


def find_config() -> str | None:
    """Return the nearest budget file, from the working folder up to the repository's root."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        own, project = (os.path.relpath(folder / name) for name in (OWN_NAME, PROJECT_NAME))
        if os.path.lexists(own):
            if _has_budgets(project, is_needed=False):
                raise TflopsError(
                    f"both {own} and {project} have budgets; "
                    "keep them in one, or choose with --config"
                )
            return own
        if _has_budgets(project, is_needed=True):
            return project
        if os.path.exists(folder / ".git"):
            break
    return None


def _has_budgets(project: str, *, is_needed: bool) -> bool:
    """Whether a `pyproject.toml` has budgets. Damage to it is an error only if it `is_needed`."""
    with nullcontext() if is_needed else suppress(TflopsError), about(project):
        data = Path(project).read_bytes() if os.path.isfile(project) else b""
        return b"tflops" in narrow(data) and _section(_parsed(decode(data))) is not None
    return False


def read_config(path: str) -> list[BudgetEntry]:
    with about(path):
        return parse_config(Path(path).read_bytes(), path)


def parse_config(data: bytes, path: str) -> list[BudgetEntry]:
    """Return the entries of a budget file that lies at `path`."""
    text = open_text(BytesIO(data), data)
    table = _table_of_budgets(_parsed(text.read()), path)
    stated = table.get("schema") if isinstance(table, dict) else None
    if (whole_number("schema", stated, 1, 10**9) or 1) > SCHEMA:
        raise TflopsError(f"it has schema {stated}, newer than {SCHEMA}; upgrade tflops")
    shared = _keywords(table, _FILE_KEYS)
    shared.pop("schema", None)
    # A file with a single budget may have all its keys at the top, and no [[budget]].
    tables = shared.pop("budget", [{}] if "path" in shared else [])
    if not tables and tables != {}:
        raise TflopsError("it holds no budget; add a [[budget]] with a path and a limit")
    folder = os.path.dirname(path)
    excluded_by_all = _excluded(shared.pop("exclude", []), folder)
    entries = []
    for number, own in enumerate(tables if isinstance(tables, list) else [tables], 1):
        with about(f"budget {number}"):
            keywords = overridden(shared, _keywords(own, _ENTRY_KEYS))
            entries.append(_entry(keywords, excluded_by_all, folder))
    if not text.encoding.startswith(("utf", "ascii")):
        _refuse_garbled_paths(entries, text.encoding)
    return entries


def _table_of_budgets(document: dict[str, Any], path: str) -> Any:
    """Return the `[tool.tflops]` table if there is one, and otherwise the whole document."""
    section = _section(document)
    if section is None:
        if os.path.basename(path) == PROJECT_NAME:
            raise TflopsError("it has no [tool.tflops] table")
        return document
    for key in document:
        if key_for(key) in _FILE_KEYS:
            raise TflopsError(f"it has both {key} and [tool.tflops]; keep all budgets in one form")
    return section


def _refuse_garbled_paths(budgets: list[BudgetEntry], encoding: str) -> None:
    """Raise if a path with accents names no file, because the file's code page may be another."""
    for budget in budgets:
        for path in (*budget.patterns, *budget.all_excluded, budget.keywords.get("baseline")):
            is_doubtful = isinstance(path, str) and not (path.isascii() or is_url(path))
            if is_doubtful and not glob.glob(split_address(str(path))[0], recursive=True):
                raise TflopsError(
                    f"it is not in UTF-8, and read as {encoding} it names {path!r}, which does "
                    "not exist; save it as UTF-8"
                )


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TflopsError(f"not valid TOML: {error}") from None


def _section(document: dict[str, Any]) -> Any:
    tools = document.get("tool")
    return tools.get("tflops") if isinstance(tools, dict) else None


def key_for(written: str) -> str:
    """Return the keyword for a key of the file, such as `max_flops` for `max-flops`."""
    return _ALIASES.get(key := written.replace("-", "_"), key)


def _keywords(table: Any, known: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise TflopsError(f"expected a table of keys, not {table!r}")
    keywords = {}
    for written, value in table.items():
        if (key := key_for(written)) not in known:
            raise no_such("key", written, map(flag, known))
        if key in keywords:
            raise TflopsError(f"{flag(key)} is given twice")
        keywords[key] = value
    return keywords


def _entry(keywords: dict[str, Any], excluded_by_all: tuple[str, ...], folder: str) -> BudgetEntry:
    """Resolve an entry's paths. Its other keywords are checked later, by `budget_from`."""
    if not (patterns := _patterns(keywords.pop("path", None), folder)):
        raise TflopsError('it needs a path to its models, such as path = "models/*.tflite"')
    excluded = all_excluded = excluded_by_all
    if "exclude" in keywords:
        excluded = _excluded(keywords.pop("exclude"), folder)
        all_excluded = (*excluded, *excluded_by_all)
    baseline = keywords.get("baseline")
    if isinstance(baseline, str) and baseline.strip() and git_ref_in(baseline) is None:
        keywords["baseline"] = _beside(folder, path_from(baseline, folder))
    return BudgetEntry(patterns, excluded, all_excluded, given_only(keywords))


def _excluded(given: Any, folder: str) -> tuple[str, ...]:
    if (patterns := _patterns(given, folder)) is None:
        raise TflopsError('exclude takes paths, such as exclude = ["models/big.tflite"]')
    return patterns


def _patterns(given: Any, folder: str) -> tuple[str, ...] | None:
    paths = given if isinstance(given, list) else [given]
    are_paths = all(isinstance(path, str) and path for path in paths)
    return tuple(pattern_from(folder, path) for path in paths) if are_paths else None


def _beside(folder: str, path: str) -> str:
    if is_url(path):
        return path
    return os.path.join(folder or (os.curdir if path == "-" else ""), path)


def pattern_from(folder: str, written: str) -> str:
    """Return a path of the file's as a pattern from the working folder."""
    literal = _beside(folder, path := path_from(written, folder))
    is_glob = glob.has_magic(path) and not os.path.lexists(split_address(literal)[0])
    return _beside(glob.escape(folder), path) if is_glob else literal
