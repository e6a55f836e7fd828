"""Find the models that a project ships: those in the files that git does not ignore."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tflops.base.errors import TflopsError, Unavailable
from tflops.sources.checkout import Checkout, files_in
from tflops.sources.git import Repository, work_tree_of
from tflops.sources.keys import relative
from tflops.sources.members import Member, open_source
from tflops.sources.paths import expand
from tflops.sources.search import shipped_in
from tflops.sources.sniff import may_hold_a_model

_NOT_SHIPPED = {"node_modules", "site-packages"}


def project_files(folder: str) -> list[str]:
    """List the files under a folder, but not those that are ignored, hidden or a dependency's."""
    found = []
    for path in _files_under(folder):
        folders = Path(os.path.relpath(path, folder)).parts[:-1]
        if not any(each.startswith(".") or each in _NOT_SHIPPED for each in folders):
            found.append(relative(path))
    return sorted(found)


def _files_under(folder: str) -> list[str]:
    if root := work_tree_of(folder):
        with suppress(TflopsError):  # git may not be installed
            return list(files_in(Repository(root), untracked=True))
    return [each.address for each in expand([folder])]


def models_in_project(folder: str, files: list[str]) -> Iterator[Member]:
    """Yield the models in some of a project's files, also those that a sparse checkout lacks."""
    absent = {each.address: each for each in Checkout().absent_under(folder)}
    for name in files:
        if os.path.lexists(name) and not os.path.isdir(name):
            whole, _ = open_source(name)
            if may_hold_a_model(name) or not isinstance(whole.content, Unavailable):
                with suppress(TflopsError):
                    yield from shipped_in(whole)
        elif may_hold_a_model(name) and name in absent:
            yield from absent[name].members()
