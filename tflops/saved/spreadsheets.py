"""Read a scan from CSV, also after a spreadsheet or pandas has saved it again.

Those programs change delimiters, add title lines and format numbers by locale. `1.234.567` is
clear, but `12.000` could be twelve or twelve thousand. The clear numbers in the file decide what
such a mark means, and the number is refused if they do not.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tflops.base.errors import TflopsError, about
from tflops.base.units import as_integer
from tflops.results.figures import FIGURES
from tflops.results.scan_row import COLUMNS
from tflops.saved.typed import Record, parse_json
from tflops.sources.sniff import Form, form_of, narrow

_DELIMITERS = ",;\t|"
_REQUIRED_COLUMNS = ("model", "macs", "complete")
_NUMBER_COLUMNS = {*FIGURES, "schema", "partitions"}
_NAME_COLUMNS = ("model", "signature", "inputs", "outputs")
_PAIR_COLUMNS = ("certainty", "at_least")  # their cells hold `name=value` words
_JSON_COLUMNS = ("settings", "flex_ops", "custom_ops")
_STRUCTURED_COLUMNS = (*_PAIR_COLUMNS, *_JSON_COLUMNS)
_EMPTY = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-")
_MOST_TITLE_LINES = 20
_GROUPED = r"[1-9][0-9]{0,2}(?P<mark>[,.'’\s])[0-9]{3}(?:(?P=mark)[0-9]{3})*"
_COUNT = re.compile(rf"\+?(?P<digits>{_GROUPED}|[0-9]{{1,70}})(?:(?!(?P=mark))(?P<point>[.,])0+)?")
_ROUND_THOUSANDS = re.compile(r"\+?[1-9][0-9]{0,2}([.,])000")  # or a small count with decimals


def is_a_table(head: bytes) -> bool:
    """Whether a file's first bytes look like a scan in CSV."""
    start = narrow(head).lower()
    has_a_header = all(name.encode() in start for name in _REQUIRED_COLUMNS)
    return form_of(head) is Form.TEXT and (has_a_header or start.startswith(b"model,signature"))


def records_in(text: str) -> dict[str, Record]:
    """Return each row's values, keyed by a label for errors such as `line 3`."""
    rows = dict(_cells_by_line(text.split("\n")))
    numbers = (cell for cells in rows.values() for name, cell in cells if name in _NUMBER_COLUMNS)
    separates_thousands = _thousands_separators(numbers)
    records: dict[str, Record] = {}
    for line, cells in rows.items():
        record = records[line] = {}
        for column, cell in cells:
            with about(f"{line}, {column}"):
                value = _parse_cell(column, cell, separates_thousands)
                if record.setdefault(column, value) != value:
                    raise TflopsError("two columns of this name differ")
    return records


def with_cells_read(records: list[Any]) -> list[Any]:
    """Return the records of a JSON scan, with their cells parsed if it was made from the CSV.

    pandas keeps a list or a table in a cell as text, and turns a name of only digits into a number.
    """
    tables = [each for each in records if isinstance(each, dict)]
    if not any(
        isinstance(each.get(column), str) for each in tables for column in _STRUCTURED_COLUMNS
    ):
        return records
    return [
        {column: _restored_value(column, value) for column, value in each.items()}
        if isinstance(each, dict)
        else each
        for each in records
    ]


def _restored_value(column: str, value: Any) -> Any:
    if column in _NAME_COLUMNS and (number := as_integer(value)) is not None and value == number:
        return str(number)
    if not isinstance(value, str) or column not in COLUMNS:
        return value
    with about(column):
        return _parse_cell(column, value, {})


def _cells_by_line(lines: list[str]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each row's label, and its known columns as pairs of a name and a cell."""
    start, delimiter = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        columns = list(map(_column_name, next(reader)))
        for cells in ([cell.strip() for cell in row] for row in reader):
            line = f"line {start + reader.line_num}"
            if not any(cells):
                continue
            if len(cells) <= columns.index("complete") or any(cells[len(columns) :]):
                raise TflopsError(f"{line} has {len(cells)} cells for {len(columns)} columns")
            yield line, [each for each in zip(columns, cells, strict=False) if each[0] in COLUMNS]
    except csv.Error as error:
        raise TflopsError(f"line {start + reader.line_num}: {error}") from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """Return the index of the line that names the columns, and its delimiter."""
    for i, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if {_column_name(cell) for cell in line.split(delimiter)}.issuperset(_REQUIRED_COLUMNS):
                return i, delimiter
    required = ", ".join(_REQUIRED_COLUMNS)
    raise TflopsError(f"no line names the columns {required}; scan without --columns")


def _column_name(cell: str) -> str:
    return re.sub("[ -]", "_", cell.strip().strip('"').strip().lower())


def _thousands_separators(numbers: Iterable[str]) -> dict[str, bool]:
    """Return whether `.` and `,` separate thousands, where the clear numbers all agree."""
    uses = set()
    for cell in numbers:
        if not _ROUND_THOUSANDS.fullmatch(cell) and (found := _COUNT.fullmatch(cell)):
            uses |= {(found["mark"], True), (found["point"], False)}
    return {mark: groups for mark, groups in uses if (mark, not groups) not in uses}


def _parse_cell(column: str, cell: str, separates_thousands: dict[str, bool]) -> Any:
    if cell.lower() in _EMPTY and (column != "model" or not cell):
        return None
    if column in _NUMBER_COLUMNS:
        return _parse_count(cell, separates_thousands)
    if column in _PAIR_COLUMNS:
        return dict(word.partition("=")[::2] for word in cell.lower().split() if "=" in word)
    if column in _JSON_COLUMNS:
        return parse_json(cell)
    return re.sub(r"(^|;)'(?=\s*[=+@-])", r"\1", cell)  # undo the guard against formulas


def _parse_count(cell: str, separates_thousands: dict[str, bool]) -> int:
    if ambiguous := _ROUND_THOUSANDS.fullmatch(cell):
        if ambiguous[1] not in separates_thousands:
            raise TflopsError(f"{cell!r} is ambiguous; save the numbers without separators")
        cell = cell if separates_thousands[ambiguous[1]] else cell[:-4]
    if not (found := _COUNT.fullmatch(cell)):
        raise TflopsError(f"{cell[:40]!r} is not a whole number with all its digits")
    return int(re.sub("[^0-9]", "", found["digits"]))
