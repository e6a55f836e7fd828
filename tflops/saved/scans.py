"""A saved scan in JSON, JSONL or CSV, which is read also after a spreadsheet has rewritten it."""

import csv
import re
from collections.abc import Iterable
from typing import Any

from tflops.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.results.figures import FIGURES
from tflops.results.records import field_names
from tflops.results.scan_row import ScanRow
from tflops.saved.data import as_csv, as_json, as_jsonl
from tflops.saved.files import save
from tflops.saved.reports import is_json, parse_json, text_of
from tflops.settings import Settings, settings_from
from tflops.sources.sniff import HEAD_BYTES, Form, form_of, narrow

_WHAT = "saved scan"
_DELIMITERS = ",;\t|"
_HEADER_COLUMNS = ("model", "macs", "complete")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_MOST_TITLE_LINES = 20


def _rows_from_json(document: Any) -> list[ScanRow]:
    records = document if isinstance(document, list) else [document]
    return _checked([_row(record, f"row {i}") for i, record in enumerate(records, 1)])


def _rows_from_jsonl(text: str) -> list[ScanRow]:
    return _rows_from_json(
        [parse_json(line, f"a {_WHAT}") for line in text.split("\n") if line.strip()]
    )


def _is_scan_table(head: bytes) -> bool:
    start = narrow(head).lower()
    has_a_header = all(name.encode() in start for name in _HEADER_COLUMNS)
    return form_of(head) is Form.TEXT and (has_a_header or start.startswith(b"model,signature"))


def _rows_from_csv(text: str) -> list[ScanRow]:
    lines = text.split("\n")
    start, delimiter = _header(lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        columns = list(map(_column, next(reader)))
        rows = [
            _row(_record(columns, cells, where), where)
            for cells in reader
            if any(map(str.strip, cells)) and (where := f"line {start + reader.line_num}")
        ]
    except csv.Error as error:
        raise TflopsError(f"not a valid {_WHAT}: line {start + reader.line_num}: {error}") from None
    return _checked(rows)


def _header(lines: list[str]) -> tuple[int, str]:
    """The line that names the columns, below any title, and what separates them."""
    for i, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if {_column(cell) for cell in line.split(delimiter)}.issuperset(_HEADER_COLUMNS):
                return i, delimiter
    needed = ", ".join(_HEADER_COLUMNS)
    raise TflopsError(f"not a {_WHAT}: no line names the columns {needed}; scan without --columns")


def _column(cell: str) -> str:
    return re.sub("[ -]", "_", cell.strip().strip('"').strip().lower())


def _record(columns: list[str], cells: list[str], where: str) -> dict[str, Any]:
    if len(cells) <= columns.index("complete") or any(map(str.strip, cells[len(columns) :])):
        raise TflopsError(
            f"not a valid {_WHAT}: {where} has {len(cells)} cells for {len(columns)} columns"
        )
    record: dict[str, Any] = {}
    for column, cell in zip(columns, map(str.strip, cells), strict=False):
        if cell and column in field_names(ScanRow):
            with about(f"{where}, {column}"):
                value = _value(column, cell)
                if record.setdefault(column, value) != value:
                    raise TflopsError("two columns of this name differ")
    return record


def _value(column: str, cell: str) -> Any:
    if column in FIGURES:
        return _whole_number(cell)
    if column == "complete":
        return _TRUTHS.get(cell.lower(), cell)
    if column == "certainty":
        unsure = dict(word.partition("=")[::2] for word in cell.lower().split() if word != "exact")
        return dict.fromkeys(FIGURES, "exact") | unsure
    if column == "settings":
        return parse_json(cell, "a set of flags")
    return re.sub(r"(^|;)'(?=\s*[=+@-])", r"\1", cell)  # undo the guard against formulas


def _whole_number(cell: str) -> int | None:
    """A count as a spreadsheet writes it. `1,234` and `1.234` are 1234, but `1.000` is unclear."""
    if cell.lower() in ("na", "n/a", "nan", "null", "none", "-"):
        return None
    if re.fullmatch(r"[0-9]{1,3}[.,]000", cell):
        raise TflopsError(f"{cell!r} is ambiguous; save the numbers without separators")
    grouped = r"[0-9]{1,3}(?P<mark>[,.'’\s])[0-9]{3}(?:(?P=mark)[0-9]{3})*"
    found = re.fullmatch(rf"\+?(?P<digits>[0-9]{{1,70}}|{grouped})(?:[.,]0{{1,2}})?", cell)
    if not found:
        raise TflopsError(f"{cell[:40]!r} is not a whole number with all its digits")
    return int(re.sub("[^0-9]", "", found["digits"]))


def _row(record: Any, where: str) -> ScanRow:
    from tflops.saved.typed import typed

    row: ScanRow = typed(ScanRow, record, _WHAT, where)
    if not row.error and (row.macs is None or "complete" not in record):
        raise TflopsError(
            f"not a valid {_WHAT}: {where} has neither a count nor an error; "
            "a baseline needs a scan without --columns"
        )
    if any((getattr(row, figure) or 0) < 0 for figure in FIGURES):
        raise TflopsError(f"not a valid {_WHAT}: {where} has a negative figure")
    return row


def settings_in(row: ScanRow) -> Settings:
    return settings_from(row.settings or {})


def _checked(rows: list[ScanRow]) -> list[ScanRow]:
    if not rows:
        raise TflopsError(f"this {_WHAT} has no rows")
    first: dict[tuple[str, str | None, Settings], ScanRow] = {}
    for row in rows:
        if first.setdefault((row.model, row.signature, settings_in(row)), row) != row:
            raise TflopsError(f"not a valid {_WHAT}: it has two different rows for {row.model}")
    return list(first.values())


def save_scan(rows: Iterable[ScanRow], path: str) -> None:
    """Save rows in the format that the extension names, or else in JSON."""
    records = [row.to_dict() for row in rows]
    if path.lower().endswith(".csv"):
        save(as_csv(records, field_names(ScanRow)), path)
    else:
        is_lines = path.lower().endswith((".jsonl", ".ndjson"))
        save(as_jsonl(records) if is_lines else [as_json(records)], path)


def rows_in(data: Bytes) -> list[ScanRow] | None:
    """The rows of a saved scan, or None if the data is no scan."""
    if not is_json(data):
        is_table = _is_scan_table(data.read(0, HEAD_BYTES))
        return _rows_from_csv(text_of(data)) if is_table else None
    text = text_of(data)
    if re.match(r'\s*\{(?![^\n]*"schema")[^\n]*"model"[^\n]*\}\s*$', text, re.M):
        return _rows_from_jsonl(text)
    is_list = text.lstrip().startswith("[")
    return _rows_from_json(parse_json(text, f"a {_WHAT}")) if is_list else None
