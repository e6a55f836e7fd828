"""Formats for programs. They carry every row, with exact integers."""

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
    """One line for each row of a list, so that a checked-in report diffs well."""
    if isinstance(document, list):
        return _listing(document, "") + "\n"
    members = (f"  {json.dumps(key)}: {_listing(value, '  ')}" for key, value in document.items())
    return "{\n" + ",\n".join(members) + "\n}\n"


def _listing(value: Any, indent: str) -> str:
    if not (value and isinstance(value, list)):
        return json.dumps(value)
    return "[\n" + ",\n".join([f"{indent}  {json.dumps(item)}" for item in value]) + f"\n{indent}]"


def as_jsonl(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in records)


def as_csv(records: Iterable[Record], columns: Sequence[str]) -> Iterator[str]:
    """The header comes with the first row, so an error before that leaves no output."""
    writer = csv.writer(lines := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    for record in records:
        writer.writerow([csv_cell(column, record) for column in columns])
        yield lines.getvalue()
        lines.seek(0)
        lines.truncate()
    yield lines.getvalue()


def _unsure(record: Record) -> str:
    """The CSV cell for `certainty`: the figures that apply and are not exact, or `exact`."""
    flags = record.get("settings")
    unsure = [
        f"{name}={certainty}"
        for name, certainty in record["certainty"].items()
        if certainty != Certainty.EXACT
        if flags is None or FIGURES[name].needs in ("", *flags)
    ]
    return " ".join(unsure) or Certainty.EXACT


def csv_cell(column: str, record: Record) -> str:
    value = record[column]
    if value is None:
        return ""
    if isinstance(value, int):
        return str(value).lower()
    if column == "certainty" and isinstance(value, dict):
        return _unsure(record)
    if column == "at_least":
        return " ".join([f"{name}={least}" for name, least in value.items()])
    text = value if isinstance(value, str) else json.dumps(value)
    return _FORMULA.sub(lambda found: found[0] + "'", printable(text))
