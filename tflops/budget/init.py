"""A first budget file, whose limits lie a little above what the models cost today."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tflops.base.errors import TflopsError, Unavailable, faults_as_errors
from tflops.base.text import printable
from tflops.base.units import rounded_up, scale_of
from tflops.base.urls import is_url
from tflops.budget.config import OWN_NAME, find_config
from tflops.budget.keywords import flag
from tflops.budget.limits import LIMITS, cases_in, limit_for
from tflops.budget.paths import path_as_written
from tflops.compare.sides import ModelSide
from tflops.results.certainty import Reading
from tflops.results.figures import Unit
from tflops.results.report import Report
from tflops.results.settings import Settings, settings_from
from tflops.saved.files import save
from tflops.sources.checkout import Checkout, files_in
from tflops.sources.git import Repository, work_tree_of
from tflops.sources.keys import relative
from tflops.sources.members import Member, open_source, split_address
from tflops.sources.paths import expand, no_model_in
from tflops.sources.search import shipped_in
from tflops.sources.sniff import may_hold_a_model

_KEYS = ("max_flops", "max_size", "max_memory")
_NOT_SHIPPED = {"node_modules", "site-packages"}
_HEADER = (
    "# The limits are about 10% above today's figures. `tflops check` holds the models to them."
)


class Draft(NamedTuple):
    """One budget. `figures` has the largest among the signatures, by the limit's key."""

    path: str
    figures: dict[str, Reading]
    target: str | None = None
    exclude: tuple[str, ...] = ()


def start(paths: Sequence[str], target: str | None) -> tuple[str, list[Draft]]:
    """Write the file at the repository's root. Gives its path, and a draft for each model."""
    settings = settings_from({"target": target})
    if existing := find_config():
        raise TflopsError(f"{existing} has budgets already; edit it, or delete it to start again")
    home = os.path.relpath(work_tree_of(os.curdir) or os.curdir)
    found = (each for path in paths for each in _named(path)) if paths else _shipped_under(home)
    every = (_draft(each, relative(each.name, home), settings) for each in found)
    drafts = list({each.path: each for each in every}.values())
    if not any(map(has_a_limit, drafts)):
        unread = [f"{each.path}: {each.figures['max_size'].reason}" for each in drafts]
        raise TflopsError(unread[0]) if unread else no_model_in(paths or [home])
    folders = [
        _for_newcomers(relative(each, home), drafts) for each in paths if os.path.isdir(each)
    ]
    lines = [_HEADER, "schema = 1", *_set_aside(drafts)]
    lines += [line for each in filter(has_a_limit, drafts + folders) for line in _budget(each)]
    config = os.path.normpath(os.path.join(home, OWN_NAME))
    save((f"{line}\n" for line in lines), config)
    return config, drafts


def has_a_limit(draft: Draft) -> bool:
    return any(each.is_exact for each in draft.figures.values())


def _named(path: str) -> list[Member]:
    found = [member for file in Checkout().expand(path) for member in file.members()]
    if not (found and (is_url(path) or any(map(_is_there, found)))):
        raise no_model_in([path])
    return found


def _shipped_under(home: str) -> Iterator[Member]:
    """The models in the files that git does not ignore."""
    is_a_repository = os.path.lexists(os.path.join(home, ".git"))
    listed = (each.address for each in expand([home]))
    files = files_in(Repository(home), untracked=True) if is_a_repository else listed
    absent = {each.address: each for each in Checkout().absent_under(home)}
    for name in sorted(map(os.path.relpath, files)):
        folders = Path(os.path.relpath(name, home)).parts[:-1]
        if any(each.startswith(".") or each in _NOT_SHIPPED for each in folders):
            continue
        if os.path.lexists(name) and not os.path.isdir(name):
            whole, _ = open_source(name)
            if may_hold_a_model(name) or not isinstance(whole.content, Unavailable):
                with suppress(TflopsError):
                    yield from shipped_in(whole)
        elif may_hold_a_model(name) and (left_out := absent.get(relative(name))):
            yield from left_out.members()


def _is_there(member: Member) -> bool:
    return os.path.lexists(split_address(member.name)[0])


def _draft(member: Member, path: str, settings: Settings) -> Draft:
    """A model's budget. A damaged model gets one with no limit, and is then excluded."""
    if isinstance(member.content, Unavailable):  # to exclude it would hide the real model for good
        raise Unavailable(f"{member.name}: {member.content}; no budget file was written")
    try:
        with faults_as_errors():
            wanted = {name for key in _KEYS for name in limit_for(key, settings.target).figures}
            model = ModelSide(member.name, member.read(), wanted)
            reports = [model.report(each, settings) for each in model.signatures]
            figures = {key: _largest([_today(key, each) for each in reports]) for key in _KEYS}
    except TflopsError as error:
        return Draft(path, dict.fromkeys(_KEYS, Reading(reason=str(error))))
    if member.bundle:  # the limit holds for the whole file as well
        figures["max_size"] = _largest([figures["max_size"], Reading(member.bundle.size)])
    return Draft(path, figures, settings.target if figures["max_memory"].is_exact else None)


def _today(key: str, report: Report) -> Reading:
    limit, micro = limit_for(key, report.settings.target), report.micro
    if key == "max_size" and report.lacks_weights:
        return Reading(reason="the file lacks some of its weights; use the one that ships")
    if key == "max_memory" and micro.target and not (micro.runs or micro.builds):
        return Reading(reason=f"on {micro.target}, {micro.why_it_may_not_run}")
    found = _largest(list(cases_in(report, limit).values()) or [Reading(reason="no build runs it")])
    return found if found.is_exact else Reading(reason=" ".join(report.doubts) or found.reason)


def _largest(readings: Sequence[Reading]) -> Reading:
    return max(readings, key=lambda each: (not each.is_exact, each.counted))


def _for_newcomers(folder: str, drafts: Sequence[Draft]) -> Draft:
    """A model that is added to a folder may cost as much as the costliest there."""
    inside = [each for each in drafts if Path(each.path).is_relative_to(folder)]
    known = {key: [e.figures[key] for e in inside if e.figures[key].is_exact] for key in _KEYS}
    figures = {key: _largest(readings) for key, readings in known.items() if readings}
    target = next((each.target for each in inside if each.target), None)
    return Draft(folder, figures, target, tuple(each.path for each in inside))


def _set_aside(drafts: Sequence[Draft]) -> Iterator[str]:
    if unlimited := [each for each in drafts if not has_a_limit(each)]:
        yield "exclude = ["
        for each in unlimited:
            yield f"  {_quoted(each.path)},  # {printable(str(each.figures['max_size'].reason))}"
        yield "]"


def _budget(draft: Draft) -> Iterator[str]:
    yield ""
    if draft.exclude:
        yield "# For a model that is added to this folder, until it has a budget of its own."
    yield "[[budget]]"
    yield f"path = {_quoted(draft.path)}"
    if draft.exclude:
        yield from ("exclude = [", *(f"  {_quoted(each)}," for each in draft.exclude), "]")
    if draft.target:
        yield f"target = {_quoted(draft.target)}"
    for key, today in draft.figures.items():
        unit = LIMITS[key].unit
        if today.value is None:
            yield f"# No {flag(key)}: {printable(str(today.reason))}"
        else:
            limit = _with_room(today.value, unit)
            yield f'{flag(key)} = "{limit}"  # today {unit.spell(today.value)}'


def _quoted(text: str) -> str:
    return json.dumps(path_as_written(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def _with_room(count: int, unit: Unit) -> str:
    """A tenth more, rounded up to two digits, or to three where two would add too much."""
    least = -(-count * 11 // 10)
    step = 10 ** max(0, len(str(least // 3)) - 2)
    divisor, prefix = scale_of(limit := rounded_up(least, step))
    return f"{limit / divisor:g}{prefix}{'B' * (unit is Unit.BYTES)}"
