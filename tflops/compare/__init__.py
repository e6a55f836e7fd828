"""What changed: between two models or reports, or between two collections of them."""

from typing import Any, Unpack

from tflops.compare.many_models import diff_of_many, the_two_sides
from tflops.compare.two_models import diff_of_two
from tflops.results.report import Report
from tflops.results.rollup import GROUPINGS, grouping
from tflops.settings import Counting, settings_from
from tflops.settings.values import whole_number
from tflops.sources.members import Source


def diff(
    old: Source | Report,
    new: Source | Report,
    *,
    by: str = "type",
    depth: int | None = None,
    **counting: Unpack[Counting],
) -> Any:
    """Compare two models or saved reports, which gives a `Diff`.

    Folders, globs, saved scans and `git:REF` give a `FolderDiff`, with a row for each model.
    A model is counted as a saved result was.
    """
    settings, groups = settings_from(counting), grouping(by, GROUPINGS)
    depth = whole_number("the depth", depth, 1, 1000)
    sides = the_two_sides(old, new, settings)
    if sides is None:
        return diff_of_many(old, new, settings)
    keeps_convention = counting.get("convention") is None
    return diff_of_two(*sides, settings, groups, depth, keeps_convention=keeps_convention)
