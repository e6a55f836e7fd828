"""Find a loop's counters, and solve its condition for the number of iterations left."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from tflops.analysis.calls import scalar
from tflops.analysis.trace import Operands, Run
from tflops.graph import Op

_COPIES = {"CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CONVERT"}
_SIGNS = {"ADD": 1, "SUB": -1, "SUBTRACT": -1}
# In the order of StableHLO's comparison directions.
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER_EQUAL", "GREATER", "LESS_EQUAL", "LESS")
_TIME = -1  # the source of a line in the number of iterations


class Line(NamedTuple):
    """`slope · source + offset`, where the source is a loop variable or time."""

    source: int | None  # None for a constant
    slope: int
    offset: int


def counter_steps(body: Run, state: Operands) -> dict[int, int]:
    """What each iteration adds to each counter. `body` ran without the values that change."""
    inputs, outputs = body.graph.inputs, body.graph.outputs
    candidates = {i for i, operand in enumerate(state) if type(scalar(operand)) is int}
    lines = _lines(body, {inputs[i]: Line(i, 1, 0) for i in candidates})
    ends = {i: lines.get(outputs[i]) for i in candidates}
    return {i: line.offset for i, line in ends.items() if line and line[:2] == (i, 1)}


def iterations_left(condition: Run, state: Operands, steps: Mapping[int, int]) -> float | None:
    """How often the condition still holds: infinite if always, None if it is too involved."""
    starts = {i: Line(_TIME, step, int(scalar(state[i]) or 0)) for i, step in steps.items()}
    lines = _lines(condition, {condition.graph.inputs[i]: line for i, line in starts.items()})
    holds: dict[int, float] = {
        i: inf if truth else 0
        for i, operand in enumerate(condition.operands)
        if type(truth := scalar(operand)) is bool
    }
    for op in condition.graph.ops:
        name = _plain_type(op)
        if len(op.outputs) != 1 or not op.inputs:
            continue
        if name in _COMPARISONS and (gap := _sum(op, lines, -1)):
            holds[op.outputs[0]] = _first_failure(name, gap)
        elif name in ("LOGICAL_AND", "AND") and all(i in holds for i in op.inputs):
            holds[op.outputs[0]] = min(holds[i] for i in op.inputs)
        elif name in _COPIES and op.inputs[0] in holds:
            holds[op.outputs[0]] = holds[op.inputs[0]]
    return holds.get(condition.graph.outputs[0])


def _plain_type(op: Op) -> str:
    name = op.type.removeprefix("STABLEHLO_")
    direction = op.options.number("comparison_direction")
    return _COMPARISONS[direction] if name == "COMPARE" and 0 <= direction < 6 else name


def _lines(run: Run, seeds: Mapping[int, Line]) -> dict[int, Line]:
    """Every integer tensor that is a line in one of the seeds, or a constant."""
    lines = dict(seeds)
    for i, value in enumerate(map(scalar, run.operands)):
        if type(value) is int:
            lines[i] = Line(None, 0, value)
    for op in run.graph.ops:
        if len(op.outputs) == 1 and op.inputs and not op.options.activation:
            is_wide_integer = run.operands[op.outputs[0]].dtype in ("int32", "int64")
            if is_wide_integer and (line := _line(op, lines)):
                lines[op.outputs[0]] = line
    return lines


def _line(op: Op, lines: Mapping[int, Line]) -> Line | None:
    name = _plain_type(op)
    if name in _COPIES:
        return lines.get(op.inputs[0])
    if name in _SIGNS:
        return _sum(op, lines, _SIGNS[name])
    if name in ("MUL", "MULTIPLY") and (pair := _operands(op, lines)):
        line, factor = pair if pair[1].source is None else pair[::-1]
        scaled = Line(line.source, line.slope * factor.offset, line.offset * factor.offset)
        if factor.source is None and max(abs(scaled.slope), abs(scaled.offset)) < 2**63:
            return scaled
    return None


def _operands(op: Op, lines: Mapping[int, Line]) -> list[Line] | None:
    found = [lines[i] for i in op.inputs if i in lines]
    return found if len(found) == len(op.inputs) == 2 else None


def _sum(op: Op, lines: Mapping[int, Line], sign: int) -> Line | None:
    if not (pair := _operands(op, lines)):
        return None
    a, b = pair
    if len(sources := {a.source, b.source} - {None}) > 1:
        return None
    return Line(next(iter(sources), None), a.slope + sign * b.slope, a.offset + sign * b.offset)


def _first_failure(comparison: str, gap: Line) -> float:
    """The first time at which `gap` does not compare so to zero."""
    _, slope, offset = gap
    if comparison == "EQUAL":
        return 0 if offset else 1 if slope else inf
    if comparison == "NOT_EQUAL":
        if not slope:
            return inf if offset else 0
        return -offset // slope if offset % slope == 0 and offset * slope <= 0 else inf
    if comparison.startswith("GREATER"):
        slope, offset = -slope, -offset
    if comparison.endswith("EQUAL"):
        offset -= 1
    return 0 if offset >= 0 else -(offset // slope) if slope > 0 else inf
