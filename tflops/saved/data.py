"""Write records as JSON, JSON Lines and CSV. These formats keep every row, with exact integers."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tflops.base.text import printable
from tflops.results.certainty import Certainty
from tflops.results.figures import FIGURES

Record = Mapping[str, Any]
_FORMULA = re.compile(r"(^|;)(?=\s*[=+@-])")  # some spreadsheets split cells at a semicolon


def as_json(document: Any) -> str:
    """Return JSON with one line for each item of a list, so that a committed report diffs well."""
    if isinstance(document, list):
        return _one_item_per_line(document, "") + "\n"
    members = (
        f"  {json.dumps(key)}: {_one_item_per_line(value, '  ')}" for key, value in document.items()
    )
    return "{\n" + ",\n".join(members) + "\n}\n"


def _one_item_per_line(value: Any, indent: str) -> str:
    if not (value and isinstance(value, list)):
        return json.dumps(value)
    return "[\n" + ",\n".join([f"{indent}  {json.dumps(item)}" for item in value]) + f"\n{indent}]"


def as_jsonl(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in records)


def as_csv(records: Iterable[Record], columns: Sequence[str]) -> Iterator[str]:
    """Yield CSV text. The header comes with the first row, so an early error leaves no output."""
    writer = csv.writer(lines := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    for record in records:
        writer.writerow([csv_cell(column, record) for column in columns])
        yield lines.getvalue()
        lines.seek(0)
        lines.truncate()
    yield lines.getvalue()


def _certainty_cell(record: Record) -> str:
    """Return `name=certainty` for each figure that applies and is not exact, or else `exact`."""
    flags = record.get("settings")
    inexact = [
        f"{name}={certainty}"
        for name, certainty in record["certainty"].items()
        if certainty != Certainty.EXACT
        if flags is None or FIGURES[name].needs in ("", *flags)
    ]
    return " ".join(inexact) or Certainty.EXACT


def csv_cell(column: str, record: Record) -> str:
    """Return one cell. Text that a spreadsheet would run as a formula gets a `'` before it."""
    value = record[column]
    if value is None:
        return ""
    if isinstance(value, int):
        return str(value).lower()  # a bool becomes true or false
    if column == "certainty" and isinstance(value, dict):
        return _certainty_cell(record)
    if column == "at_least":
        return " ".join([f"{name}={least}" for name, least in value.items()])
    text = value if isinstance(value, str) else json.dumps(value)
    return _FORMULA.sub(lambda found: found[0] + "'", printable(text))
