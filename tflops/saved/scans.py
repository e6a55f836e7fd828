"""Read and write a saved scan, in JSON, JSON Lines or CSV."""

import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from tflops.base.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.results.figures import Totals
from tflops.results.scan_row import COLUMNS, ScanRow
from tflops.results.settings import Settings, settings_from
from tflops.saved.data import as_csv, as_json, as_jsonl
from tflops.saved.files import format_of, save
from tflops.saved.migration import upgraded_row
from tflops.saved.spreadsheets import is_a_table, records_in, with_cells_read
from tflops.saved.typed import Record, parse_json, schema_of, text_of, totals_in, typed
from tflops.sources.sniff import HEAD_BYTES, Form, form_of, narrow

_A_ROW_ON_ONE_LINE = re.compile(r'\s*\{(?![^\n]*"totals")[^\n]*"model"[^\n]*\}\s*$', re.M)


def is_json(data: Bytes) -> bool:
    head = data.read(0, HEAD_BYTES)
    start = narrow(head).lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    return (start[:1] in (b"{", b"[") or b'"schema":' in start) and form_of(head) is Form.TEXT


def rows_in(data: Bytes) -> list[ScanRow] | None:
    """Return the rows of a saved scan without duplicates, or None if the data is not a scan."""
    with about("not a valid saved scan"):
        if (records := _records_in(data)) is None:
            return None
        first: dict[tuple[str, str | None, Settings], ScanRow] = {}
        for place, record in records.items():
            with about(place):
                row = row_from(record)
                key = row.model, row.signature, settings_in(row)
            if first.setdefault(key, row) != row:
                raise TflopsError(f"it has two different rows for {row.model}")
        if not first:
            raise TflopsError("it has no rows")
    return list(first.values())


def _records_in(data: Bytes) -> dict[str, Any] | None:
    """Return each row's values, keyed by a label for errors such as `row 3`, or None."""
    if not is_json(data):
        return records_in(text_of(data)) if is_a_table(data.read(0, HEAD_BYTES)) else None
    if _A_ROW_ON_ONE_LINE.match(text := text_of(data)):
        records = [parse_json(line) for line in text.split("\n") if line.strip()]
    elif text.lstrip().startswith("["):
        records = parse_json(text)
    else:
        return None
    return {f"row {i}": record for i, record in enumerate(with_cells_read(records), 1)}


def row_from(given: object) -> ScanRow:
    """Validate one saved row, of any schema, and return it as a `ScanRow`."""
    record = typed(Record, given)
    if "group" in record or not (record.get("error") or {"macs", "complete"} <= record.keys()):
        raise TflopsError(
            "it has neither a count nor an error; a baseline needs a scan without --columns or --by"
        )
    record["complete"] = typed(bool, record.get("complete") or False, "complete")
    if schema_of(record) == 1:
        record = upgraded_row(record)
    if "model" not in record:
        raise TflopsError("model is missing")
    stored = [each for each in fields(ScanRow) if each.init and each.name in record]
    values = {each.name: typed(each.type, record[each.name], each.name) for each in stored}
    return ScanRow(
        **values, totals=typed(Totals, totals_in(record, record.get("at_least")), "totals")
    )


def settings_in(row: ScanRow) -> Settings:
    return settings_from(row.settings or {})


def scan_format(path: str) -> str:
    """Return the format that the extension names, or else JSON."""
    return format_of(path, ("json", "jsonl", "csv"), otherwise="json")


def save_scan(rows: Iterable[ScanRow], path: str) -> None:
    records = [row.to_dict() for row in rows]
    format = scan_format(path)
    if format == "csv":
        save(as_csv(records, COLUMNS), path)
    else:
        save(as_jsonl(records) if format == "jsonl" else [as_json(records)], path)
