"""Explain a limit that is over, in the unit of that limit.

FLOPs, MACs and parameters are explained by operators. The file size is explained by the bytes of
each layer's weights, an arena by the tensors at its peak, and the RAM by its parts.
"""

from collections.abc import Mapping
from dataclasses import replace
from heapq import nlargest

from tflops.budget.limits import ARENA, LIMITS, RAM, WEIGHTS
from tflops.budget.results import LimitCheck, Share
from tflops.compare.changes import OpChange
from tflops.results.arena import ARENA_PARTS, ArenaPart, largest
from tflops.results.report import LiveTensor, Report
from tflops.results.row import Row

MOST_OPERATORS = 5  # that are listed for one limit
_SIZES = ("file_bytes", "weight_bytes")


def explain(check: LimitCheck, report: Report) -> LimitCheck:
    """Add what contributes most to the figure of an absolute limit. The report has rows."""
    check = _with_memory(check, None, report)
    if check.figure in RAM.figures:
        dominant = report.litert.costliest_op
        return replace(check, costliest=() if dominant is None else (report.ops[dominant],))
    if check.parts:  # an arena that is mostly not tensors, so no operator is at fault
        return check
    costliest = nlargest(MOST_OPERATORS, report.ops, key=lambda row: _contribution(row, check))
    check = replace(check, costliest=tuple(row for row in costliest if _contribution(row, check)))
    return replace(check, parts=_file_parts(None, report)) if check.figure in _SIZES else check


def explain_growth(
    check: LimitCheck, old: Report, new: Report, changes: tuple[OpChange, ...]
) -> LimitCheck:
    """Add what has changed most in the figure of a limit on growth."""

    def size_of_change(change: OpChange) -> int:
        return abs(_contribution(change.new, check) - _contribution(change.old, check))

    changed = nlargest(MOST_OPERATORS, filter(size_of_change, changes), key=size_of_change)
    check = replace(_with_memory(check, old, new), changed=tuple(changed))
    return replace(check, parts=_file_parts(old, new)) if check.figure in _SIZES else check


def _contribution(row: Row | None, check: LimitCheck) -> int:
    """Return how much an operator contributes to the figure of a check."""
    limit = next(each for each in (*LIMITS.values(), WEIGHTS) if check.figure in each.figures)
    return (getattr(row, limit.row_field) or 0) if row else 0


def _with_memory(check: LimitCheck, old: Report | None, new: Report) -> LimitCheck:
    if check.figure in RAM.figures:
        return replace(check, parts=_shares(_ram_parts(old), _ram_parts(new)))
    if check.figure == "peak_activation_bytes":
        return replace(check, tensors=new.memory.peak_tensors)
    if check.figure not in ARENA.figures:
        return check
    tensors: tuple[LiveTensor, ...] = new.micro.peak_tensors or new.memory.peak_tensors
    before: Mapping[str, int] = (old.micro.parts if old else None) or {}
    after: Mapping[str, int] = new.micro.parts or {}
    growth = {name: max(0, size - before.get(name, 0)) for name, size in after.items()}
    if not growth or largest(growth) is ArenaPart.TENSORS:
        return replace(check, tensors=tensors)
    return replace(check, parts=_shares(_labelled(before), _labelled(after)))


def _ram_parts(report: Report | None) -> dict[str, int]:
    parts = report.litert.parts if report else None
    if not parts:
        return {}
    return {name.replace("_", " "): size.high_bytes for name, size in parts.items()}


def _labelled(parts: Mapping[str, int]) -> dict[str, int]:
    return {ARENA_PARTS[part].label: parts[part] for part in ArenaPart if part in parts}


def _file_parts(old: Report | None, new: Report) -> tuple[Share, ...]:
    def parts(report: Report | None) -> dict[str, int]:
        if report is None or report.file_bytes is None or report.model_weight_bytes is None:
            return {}
        rest = report.file_bytes - report.model_weight_bytes
        return (
            {"all weights": report.model_weight_bytes, "everything else": rest} if rest > 0 else {}
        )

    return _shares(parts(old), parts(new))


def _shares(old: Mapping[str, int], new: Mapping[str, int]) -> tuple[Share, ...]:
    names = [name for name in new if new[name] or old.get(name)]
    return tuple(Share(name, old.get(name, 0) if old else None, new[name]) for name in names)
