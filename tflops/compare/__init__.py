"""What changed: between two models or reports, or between two collections of them."""

from dataclasses import replace
from typing import Unpack

from tflops.compare.many_models import FolderDiff, diff_of_many, open_if_single_models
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
    """Compare two models, or two collections of models.

    Args:
        old: A model, a `Report` or a saved report. For a collection it is a folder, a glob, a saved
            scan or `"git:REF"`.
        new: The same for the other side. If one side is a saved result, a model on the other side
            is counted with the flags that the result was saved with.
        by: How to group the operators of two models: `type`, `kind`, `scope` or `precision`.
        depth: With `by="scope"`, the number of levels to show.
        **counting: The counting flags, as for `analyze`.

    Returns:
        A `Diff` for two models. For collections, a `FolderDiff` with a row for each model.

    Raises:
        TflopsError: If a side cannot be read, or a keyword is wrong.

    Example:
        >>> found = tflops.diff("model.tflite", "model_int8.tflite")
        >>> found.totals["flops"].change, found.totals["file_bytes"].change < 0
        (0, True)
        >>> found.traits[0]
        TraitChange(name='precision', old='float32', new='int8')
    """
    settings = settings_from(counting)
    groups = grouping(by, GROUPINGS)
    depth = whole_number("the depth", depth, 1, 1000)
    sides = open_if_single_models(old, new, settings)
    if sides is None:
        return diff_of_many(old, new, settings)
    keeps_convention = counting.get("convention") is None
    found = diff_of_two(
        sides.old, sides.new, settings, groups, depth, keeps_convention=keeps_convention
    )
    return replace(found, notes=(*sides.notes, *found.notes))
