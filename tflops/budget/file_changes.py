"""List what was changed in the budget file since a git baseline, for a reviewer to see.

The two versions are compared path by path, after the keys that all budgets share are filled in. So
it does not matter where in the file a limit stands, or whether it is written as `1M` or `1000k`.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError
from tflops.base.urls import without_secrets
from tflops.budget.config import OWN_NAME, PROJECT_NAME, BudgetEntry, parse_config
from tflops.budget.coverage import Coverage, ScopedBudget
from tflops.budget.keywords import MODEL_LIMITS, Budget, budget_from, flag, increases_in
from tflops.budget.limits import TOTAL_SIZE
from tflops.budget.results import BudgetChange
from tflops.compare.successors import predecessors
from tflops.sources.git import Revision
from tflops.sources.keys import relative
from tflops.sources.paths import is_glob

_TOTAL = flag(TOTAL_SIZE)


class _Value(NamedTuple):
    text: str  # as the file has it
    meaning: object  # equal for two ways to write the same thing
    # For an amount, its kind and its size. Amounts of one kind can be raised or lowered.
    amount: tuple[str, Any] | None = None


_Values = dict[str, _Value]  # of one budget, by key


def budget_changes(
    revision: Revision, current: Coverage, moved: Mapping[str, str]
) -> tuple[BudgetChange, ...]:
    """Compare the budget file with its version in a revision.

    `moved` has the old path of each model that the check has found under a new one.
    """
    config = current.config or relative(os.path.join(revision.repository.root, OWN_NAME))
    try:
        entries = _entries_in(revision, config)
        if entries == current.entries:
            return ()
        old = Coverage([], entries, config, {})
        new = Coverage([], current.entries, config, {})
    except TflopsError as error:
        return (BudgetChange(config, None, "unreadable", old=str(error)),)
    changes = [*_changes_by_path(old, new, moved), *_new_exclusions(old, new)]
    return tuple(dict.fromkeys(changes))


def _entries_in(revision: Revision, config: str) -> list[BudgetEntry]:
    """Read the old budget file, which may have been the other of the two usual files."""
    usual = [os.path.join(os.path.dirname(config), name) for name in (OWN_NAME, PROJECT_NAME)]
    for path in dict.fromkeys([config, *usual] if config in usual else [config]):
        if blob := revision.blob_at(revision.repository.inside(path) or ""):
            data = blob.load()
            content = data.read(0, data.size)
            if os.path.basename(path) != PROJECT_NAME or b"tool.tflops" in content:
                return parse_config(content, path)
            with suppress(TflopsError):
                return parse_config(content, path)
    return []


def _changes_by_path(
    old: Coverage, new: Coverage, moved: Mapping[str, str]
) -> Iterator[BudgetChange]:
    before, after = _values_by_path(old), _values_by_path(new)
    gone = [path for path in before if path not in after and not new.leads_to_a_file(path)]
    added = [path for path in after if path not in before]
    old_path_of = predecessors(gone, added, moved, {})
    for path, budgets in after.items():
        old_path = old_path_of.get(path) or moved.get(path, path)
        if path in before:
            yield from _compare_budgets(path, before[path], budgets)
            continue
        if path in old_path_of:
            yield BudgetChange(path, "path", "renamed", old_path, path)
        yield from _compare_budgets(path, before.get(old_path) or _covering(old, old_path), budgets)
    for path, budgets in before.items():
        if path in gone and path not in old_path_of.values():
            yield BudgetChange(path, None, "removed")
        elif path not in after and path not in gone:
            yield from _compare_budgets(path, budgets, _covering(new, path))


def _values_by_path(coverage: Coverage) -> dict[str, list[_Values]]:
    found = defaultdict[str, list[_Values]](list)
    for entry, scoped in zip(coverage.entries, coverage.budgets, strict=True):
        for pattern in entry.patterns:
            _add_or_merge(found[relative(without_secrets(pattern))], _values(entry, scoped.budget))
    return dict(found)


def _add_or_merge(budgets: list[_Values], values: _Values) -> None:
    """Add a path's budget. One that only limits the total size joins the budget before it."""
    is_only_a_total = _TOTAL in values and values.keys().isdisjoint(map(flag, MODEL_LIMITS))
    if budgets and is_only_a_total and _TOTAL not in budgets[-1]:
        budgets[-1][_TOTAL] = values[_TOTAL]
    else:
        budgets.append(values)


def _covering(coverage: Coverage, path: str) -> list[_Values]:
    """Return the budgets of the folders and globs that include a path."""

    def includes(scoped: ScopedBudget) -> bool:
        return any(map(_is_searched, scoped.patterns)) and scoped.covers(path)

    pairs = zip(coverage.entries, coverage.budgets, strict=True)
    found = [_values(entry, scoped.budget) for entry, scoped in pairs if includes(scoped)]
    return [{key: each[key] for key in each if key != _TOTAL} for each in found]


def _is_searched(pattern: str) -> bool:
    return is_glob(pattern) or not pattern.endswith(".tflite")


def _values(entry: BudgetEntry, budget: Budget) -> _Values:
    values = {}
    for key, given in entry.keywords.items():
        items = given.items() if isinstance(given, dict) else None
        words = [f"{name}={each}" for name, each in items] if items else given
        text = ", ".join(map(str, words)) if isinstance(words, list | tuple) else str(words)
        if key in budget.limits or key == TOTAL_SIZE:
            kind = "per second" if key in budget.per_second else "per inference"
            amount = kind, budget.limits.get(key, budget.total_size)
            values[flag(key)] = _Value(text, amount, amount)
        elif key != "max_increase" and given is not False:
            meaning = getattr(budget.settings, key, getattr(budget, key, None))
            values[flag(key)] = _Value(without_secrets("true" if given is True else text), meaning)
    for key, given in increases_in(entry.keywords).items():
        (increase, *_) = budget_from({"max_increase": {key: given}}).increases.values()
        size = ("amount", increase.amount) if increase.amount else ("share", increase.share)
        name = f"max-increase {key.removeprefix('max_')}".strip()
        values[name] = _Value(str(given), size, size)
    return values


def _compare_budgets(
    path: str, before: Sequence[_Values], after: Sequence[_Values]
) -> Iterator[BudgetChange]:
    """Compare a path's budgets. If it has several, each is paired with the most similar one."""
    left = list(before)
    for values in sorted(after, key=lambda each: each not in before):
        partner = max(left, key=lambda each: _similarity(each, values), default={})
        if left:
            left.remove(partner)
        yield from _compare_values(path, partner, values)
    for values in left:
        yield from _compare_values(path, values, {})


def _similarity(first: _Values, second: _Values) -> tuple[int, int]:
    shared = first.keys() & second.keys()
    return len([key for key in shared if first[key] == second[key]]), len(shared)


def _compare_values(path: str, before: _Values, after: _Values) -> Iterator[BudgetChange]:
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if old is None or new is None:
            change = "dropped" if old else "added"
            yield BudgetChange(path, key, change, old and old.text, new and new.text)
        elif old.meaning != new.meaning:
            change = "changed"
            if old.amount and new.amount and old.amount[0] == new.amount[0]:
                change = "raised" if new.amount[1] > old.amount[1] else "lowered"
            yield BudgetChange(path, key, change, old.text, new.text)


def _new_exclusions(old: Coverage, new: Coverage) -> Iterator[BudgetChange]:
    """Yield each new `exclude`, but not one for a model that has been given a budget of its own."""
    own = {relative(pattern) for entry in new.entries for pattern in entry.patterns}
    before = {path: set(entry.excluded) for entry in old.entries for path in entry.patterns}
    shared_before = old.excluded
    found = new.excluded - shared_before
    for entry in new.entries:
        if entry.patterns[0] in before and entry.excluded is not entry.all_excluded:
            found |= set(entry.excluded) - before[entry.patterns[0]]
    for pattern in sorted(found):
        if relative(pattern) not in own:
            yield BudgetChange(relative(without_secrets(pattern)), "exclude", "excluded")
