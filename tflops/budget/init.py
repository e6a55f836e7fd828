"""`tflops init`: write a first budget file, which the models pass as they are today."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tflops.base.errors import TflopsError, Unavailable
from tflops.base.text import printable
from tflops.base.urls import is_url
from tflops.budget.config import OWN_NAME, find_config
from tflops.budget.drafts import (
    DRAFTED_KEYS,
    FOR_NEW_MODELS,
    Draft,
    draft_for,
    entry_lines,
    largest,
    quoted_path,
)
from tflops.results.settings import Settings, settings_from
from tflops.saved.files import save
from tflops.sources.checkout import Checkout
from tflops.sources.git import work_tree_of
from tflops.sources.keys import relative
from tflops.sources.members import Member, split_address
from tflops.sources.paths import no_model_in
from tflops.sources.shipped import models_in_project, project_files

_HEADER = (
    "# The limits are about 10% above today's figures. `tflops check` fails a model that is over",
    "# them, and `tflops update` keeps this file up to date.",
)


def write_first_budget(paths: Sequence[str], target: str | None) -> tuple[str, list[Draft]]:
    """Write the file at the repository's root. Return its path, and each model's draft."""
    settings = settings_from({"target": target})
    if existing := find_config():
        raise TflopsError(f"{existing} has budgets already; `tflops update` brings it up to date")
    root = os.path.relpath(work_tree_of(os.curdir) or os.curdir)
    drafts = _draft_each_model(paths, root, settings)
    if not drafts:
        raise no_model_in(paths or [root])
    if not any(each.has_a_limit for each in drafts):
        raise TflopsError(f"{drafts[0].path}: {drafts[0].why_no_limit}")
    folders = [relative(each, root) for each in paths if os.path.isdir(each)]
    lines = _lines(drafts, [_draft_for_new_models(each, drafts) for each in folders])
    config = os.path.normpath(os.path.join(root, OWN_NAME))
    save((f"{line}\n" for line in lines), config)
    return config, drafts


def _draft_each_model(paths: Sequence[str], root: str, settings: Settings) -> list[Draft]:
    named = (member for path in paths for member in _models_at(path))
    drafts = {}
    for member in named if paths else models_in_project(root, project_files(root)):
        path = relative(member.name, root)
        try:
            drafts[path] = draft_for(member, path, settings)
        except Unavailable as error:  # to exclude it would hide the real model for good
            raise Unavailable(f"{member.name}: {error}; no budget file was written") from None
    return list(drafts.values())


def _models_at(path: str) -> list[Member]:
    found = [member for file in Checkout().expand(path) for member in file.members()]
    exists = is_url(path) or any(os.path.lexists(split_address(each.name)[0]) for each in found)
    if not (found and exists):
        raise no_model_in([path])
    return found


def _draft_for_new_models(folder: str, drafts: Sequence[Draft]) -> Draft:
    """Draft a folder's budget. A model that is added there may cost as much as its costliest."""
    inside = [each for each in drafts if Path(each.path).is_relative_to(folder)]
    figures = {}
    for key in DRAFTED_KEYS:
        if known := [each.figures[key] for each in inside if each.figures[key].is_exact]:
            figures[key] = largest(known)
    return Draft(
        folder,
        figures,
        target=next((each.target for each in inside if each.target), None),
        operators=tuple(sorted({name for each in inside for name in each.operators})),
        precisions=tuple(sorted({name for each in inside for name in each.precisions})),
        exclude=tuple(each.path for each in inside),
    )


def _lines(models: Sequence[Draft], folders: Sequence[Draft]) -> Iterator[str]:
    yield from _HEADER
    yield "schema = 1"
    if damaged := [each for each in models if not each.has_a_limit]:
        yield "exclude = ["
        for each in damaged:
            yield f"  {quoted_path(each.path)},  # {printable(each.why_no_limit)}"
        yield "]"
    for draft in (*models, *folders):
        if draft.has_a_limit:
            yield ""
            if draft.exclude:
                yield FOR_NEW_MODELS
            yield from entry_lines(draft)
