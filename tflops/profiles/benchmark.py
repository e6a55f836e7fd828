"""Parse the text or the CSV of `benchmark_model --enable_op_profiling`.

A log has a Run Order table for each subgraph that ran. A row of one gives a node's type, its first
and mean time in milliseconds, its share and the cumulative share of the time, its memory, its
number of calls and its name:

    CONV_2D  1.204  1.187  41.2%  41.2%  0.000  1  [conv/Relu]:0

People paste logs from logcat and spreadsheets, so prefixes, separators and letter case are ignored.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple

from tflops.base.errors import TflopsError
from tflops.profiles.timing import truncated_log_error

_NUMBER = r"(?:-?nan|\d{1,12}(?:\.\d{1,12})?(?:e[+-]?\d{1,2})?)"
_SEPARATOR = r"[\s,;|\"]"
# Whatever a logger puts before a row, the row is found by its two percentages.
_ROW = re.compile(
    rf" (?P<mean>{_NUMBER}) (?P<share>{_NUMBER})% (?P<cumulative>{_NUMBER})% -?{_NUMBER} "
    rf"(?P<calls>\d{{1,12}})(?: |$)",
    re.I,
)
_SECTION = re.compile(
    r"(?P<setup>profiling info for benchmark initialization)"
    r"|(?P<runs>profiling info for regular benchmark runs)"
    r"|(?P<inner>delegate internal)"
    r"|(?P<graph>(?:primary graph|subgraph \(index: (?P<index>\d{1,9})).{0,999} profile:)"
    r"|(?P<start>= run order =)"
    r"|(?P<end>= top by |= summary by )"
    r"|number of nodes executed: (?P<nodes>\d{1,9})"
    rf"|timings \(microseconds\): count=(?P<count>\d{{1,9}}) .{{0,200}}"
    rf"(?:avg=(?P<mean>{_NUMBER})|curr=(?P<only>{_NUMBER})(?:\(all| ?$))"
    rf"|model file size \(mb\): (?P<megabytes>{_NUMBER})",
    re.I,
)
_NAME = re.compile(r"\[(?P<outputs>.*)\](?::(?P<index>\d{1,9}))?")
_DELEGATE = "delegate/"


class LogRow(NamedTuple):
    """One node of a subgraph, over one inference."""

    type: str
    time: float  # in microseconds, with the subgraphs that it calls
    calls: int
    index: int | None = None  # type: ignore[assignment]
    outputs: str | None = None  # their names, as `normalized_names` gives them
    is_kernel: bool = False  # a step inside a delegate, which numbers them in its own way


class Benchmark(NamedTuple):
    """What a log says of the regular runs of a model."""

    tables: Mapping[int, Sequence[LogRow]]  # by subgraph, in the order of running
    file_bytes: float | None = None  # the size of the model that ran, to six significant digits
    keeps_order: bool = False  # the delegate was told not to regroup the operators


@dataclass
class _Table:
    """The Run Order table of one subgraph, and the lines that follow it."""

    rows: list[re.Match[str]] = field(default_factory=list)
    is_closed: bool = False
    nodes: int | None = None
    runs: int | None = None
    mean: float | None = None


def normalized_names(names: str) -> str:
    """Return names in lower case and without separators, since logs do not keep those."""
    return re.sub(_SEPARATOR, "", names).lower()


def input_shapes_in(text: str) -> list[tuple[int, ...]]:
    """Return the shapes that the run was given, as in `Input shapes: [1,224,224,3:1,10]`."""
    found = re.search(r"input shapes: \[([\d,: ]{1,9999})\]", text, re.I)
    shapes = found[1].split(":") if found else ()
    return [tuple(map(int, re.findall(r"\d{1,10}", each))) for each in shapes]


def parse_log(text: str, entry: int) -> Benchmark | None:
    """Return the regular runs in a log, or None if it has no table.

    A table with no heading belongs to the subgraph `entry`.
    """
    tables, megabytes = _parse_tables(text, entry)
    if not tables:
        return None
    runs = tables[entry].runs if entry in tables else None
    rows = {
        index: [_log_row(row, table, runs) for row in _complete_rows(table)]
        for index, table in tables.items()
    }
    keeps_order = bool(re.search(r"disable delegate clustering: \[1\]", text, re.I))
    return Benchmark(rows, megabytes and megabytes * 1e6, keeps_order)


def _parse_tables(text: str, entry: int) -> tuple[dict[int, _Table], float | None]:
    """Return the Run Order table of each subgraph, and the model's size in MB if it is logged."""
    tables: dict[int, _Table] = {}
    table = _Table()
    subgraph = entry
    is_regular_run = True
    is_delegate_internal = False
    megabytes = None
    for raw_line in text.split("\n"):
        line = re.sub(f"{_SEPARATOR}+", " ", raw_line).strip()
        if row := _ROW.search(line):
            if not table.is_closed:
                table.rows.append(row)
        elif found := _SECTION.search(line):
            if found["setup"] or found["runs"]:
                is_regular_run = bool(found["runs"])
                subgraph = entry
            elif found["inner"]:  # it repeats time that the table before it has counted
                is_delegate_internal = True
            elif found["graph"]:
                subgraph = int(found["index"] or 0)
            elif found["start"]:
                table = _Table()
                if is_regular_run and not is_delegate_internal:
                    if subgraph in tables:
                        raise TflopsError("it holds several profiles; cut it down to one")
                    tables[subgraph] = table
                is_delegate_internal = False
            elif found["megabytes"]:
                megabytes = float(found["megabytes"])
            else:
                table.is_closed = True
                table.nodes = int(found["nodes"]) if found["nodes"] else table.nodes
                if found["count"] and table.runs is None:
                    table.runs = int(found["count"])
                    table.mean = float(found["mean"] or found["only"])
    return tables, megabytes


def _complete_rows(table: _Table) -> list[re.Match[str]]:
    """Return a table's rows, or raise an error if the log has lost some of them."""
    rows = table.rows
    if table.nodes is not None and table.nodes > len(rows):
        raise truncated_log_error(f"a table has {len(rows):,} of its {table.nodes:,} rows")
    shares = sum(float(row["share"]) for row in rows)
    if not rows or (table.nodes is None and shares < 99.9 - len(rows) / 2000):
        raise truncated_log_error(f"a table's rows come to {shares:.0f}% of the time")
    if table.nodes is None and not (table.is_closed or _NAME.search(rows[-1].string)):
        raise truncated_log_error("it ends inside a row")
    return rows


def _log_row(row: re.Match[str], table: _Table, runs: int | None) -> LogRow:
    """Convert one row. `runs` is the number of inferences that the log covers."""
    calls = int(row["calls"])
    name = row.string[row.end() :]
    time = 1000 * float(row["mean"]) * calls
    if table.mean is not None and table.runs and runs:
        # The mean is rounded to a microsecond for each call, and the calls to a whole number.
        # The row's share of the table's time has more digits, so it is used if the two agree.
        from_share = float(row["share"]) / 100 * table.mean * table.runs / runs
        rounding_error: float = calls
        if calls != 1 or table.runs != runs:
            rounding_error += 1000 * float(row["mean"])
        if abs(from_share - time) <= rounding_error + from_share / 100:
            time = from_share
    if not isfinite(time):
        raise TflopsError(f"a row's time is not a number: {row.string[:80]}")
    if name.lower().startswith(_DELEGATE):
        kernel = re.sub(r":\d+$", "", name[len(_DELEGATE) :])
        return LogRow(kernel, time, calls, is_kernel=True)
    words = row.string[: row.start()].split()
    op_type = next((word for word in reversed(words) if not re.fullmatch(_NUMBER, word)), "")
    if not (named := _NAME.fullmatch(name)):  # it is wrapped, or no operator's
        return LogRow(op_type, time, calls)
    index = int(named["index"]) if named["index"] else None
    return LogRow(op_type, time, calls, index, normalized_names(named["outputs"]))
