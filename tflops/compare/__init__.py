"""What changed: between two models or reports, or between two collections of them."""

from dataclasses import replace
from typing import Unpack

from tflops.compare.many_models import FolderDiff, diff_of_many, the_two_sides
from tflops.compare.two_models import Diff, diff_of_two
from tflops.results.groups import GROUPINGS, grouping
from tflops.results.options import whole_number
from tflops.results.report import Report
from tflops.results.settings import Counting, settings_from
from tflops.sources.members import Source


def diff(
    old: Source | Report,
    new: Source | Report,
    *,
    by: str = "type",
    depth: int | None = None,
    **counting: Unpack[Counting],
) -> Diff | FolderDiff:
    """Compare two models or saved reports, which gives a `Diff`.

    Folders, globs, saved scans and `git:REF` give a `FolderDiff`, with a row for each model.
    A model is counted as a saved result was.
    """
    settings, groups = settings_from(counting), grouping(by, GROUPINGS)
    depth = whole_number("the depth", depth, 1, 1000)
    sides = the_two_sides(old, new, settings)
    if sides is None:
        return diff_of_many(old, new, settings)
    before, after, notes = sides
    keeps_convention = counting.get("convention") is None
    found = diff_of_two(before, after, settings, groups, depth, keeps_convention=keeps_convention)
    return replace(found, notes=(*notes, *found.notes))
