"""Parse a stored file's JSON, and check each value against the type of its field."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.base.text import decode
from tflops.base.units import as_integer
from tflops.reading.data import Bytes
from tflops.results.certainty import Reading
from tflops.results.figures import FIGURES
from tflops.results.records import SCHEMA

Record = dict[str, Any]
_LARGEST_COUNT = 10 * bounds.TOTAL  # FLOPs add up several totals


def text_of(data: Bytes) -> str:
    bounds.enforce("a saved result's bytes", data.size, bounds.SAVED_BYTES)
    return decode(data.read(0, data.size))


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_refuse_conflicting_keys)
    except (ValueError, RecursionError) as error:
        raise TflopsError(f"its JSON is invalid ({error})") from None


def _refuse_conflicting_keys(pairs: list[tuple[str, Any]]) -> Record:
    found = dict(pairs)
    if any(found[key] != value for key, value in pairs if found[key] is not value):
        raise ValueError("a key has two values")
    return found


def typed(kind: Any, value: Any, where: str = "") -> Any:
    """Return a plain value as the type `kind`, or raise an error that names the bad field.

    `where` is the value's own path in the file. A field with a default may be missing.
    """
    from pydantic import ValidationError  # it takes long to import, and few commands need it

    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        path = (where + "".join(steps)).lstrip(".") or "it"
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if first["type"].startswith("missing"):
            problem = "is missing"
        elif first["type"] == "enum":
            problem = f"cannot be {first['input']!r:.40}"
        raise TflopsError(f"{path} {problem}") from None


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def schema_of(record: Record) -> int:
    """Return a record's schema version. Raise an error if a later release wrote it."""
    if (schema := typed(int, record.get("schema") or 1, "schema")) > SCHEMA:
        raise TflopsError(f"it has schema {schema}, which is newer than {SCHEMA}; upgrade tflops")
    return int(schema)


def count_in(record: Mapping[str, Any], key: str, where: str = "") -> int | None:
    """Return a figure as a whole number, or None if it is absent.

    pydantic is not used here, because it would accept `true`, or a float that has lost digits.
    """
    if (given := record.get(key)) is None:
        return None
    number = given if type(given) is int else as_integer(given)
    if number is None or not 0 <= number <= _LARGEST_COUNT:
        raise TflopsError(f"{where}{key} must be a whole number, and not negative")
    return number


def totals_in(figures: Record, at_least: object, where: str = "") -> Record:
    """Return the fields of a `Totals`, from the exact figures and the others' lower bounds."""
    lower_bounds = typed(Record, at_least or {}, f"{where}at_least")
    readings = {}
    for name in FIGURES:
        if (value := count_in(figures, name, where)) is not None:
            readings[name] = Reading(value)
        elif least := count_in(lower_bounds, name, f"{where}at_least."):
            readings[name] = Reading(at_least=least)
    complete = typed(bool, figures.get("complete"), f"{where}complete")
    return {"readings": readings, "complete": complete}
