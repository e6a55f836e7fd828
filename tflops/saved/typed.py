"""Plain values from JSON to records, each checked against the type that its field declares.

pydantic takes long to import, so this module is loaded only to read a saved file.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

from tflops import bounds
from tflops.errors import TflopsError
from tflops.results.row import Row
from tflops.units import as_integer

_LARGEST_COUNT = 10 * bounds.TOTAL  # FLOPs add up several totals


def typed(kind: Any, value: Any, what: str, where: str = "") -> Any:
    """Make a record from plain values. A field with a default may be missing, as in old files."""
    try:
        return _validator(kind).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        path = (where + "".join(steps)).lstrip(".") or "it"
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if first["type"].startswith("missing"):
            problem = "is missing"
        elif first["type"] == "enum":
            problem = f"cannot be {first['input']!r:.40}"
        raise TflopsError(f"not a valid {what}: {path} {problem}") from None


@cache
def _validator(kind: Any) -> SchemaValidator:
    return SchemaValidator(_with_hooks(TypeAdapter(kind).core_schema))


def _with_hooks(schema: Any) -> Any:
    """The records are plain dataclasses, so the hooks go into the schema that is made from them."""
    if isinstance(schema, list):
        return list(map(_with_hooks, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: _with_hooks(each) for key, each in schema.items()}
    if hook := _HOOKS.get(str(inner.get("type"))):
        return core_schema.no_info_before_validator_function(
            hook, inner, ref=inner.pop("ref", None)
        )
    return inner


def _count(given: object) -> int:
    """A whole number. pydantic alone would take `true`, or a float that has lost digits."""
    number = given if type(given) is int else as_integer(given)
    if number is None or abs(number) > _LARGEST_COUNT:
        raise ValueError("must be a whole number")
    return number


def _truth(given: object) -> bool:
    if not isinstance(given, bool):
        raise ValueError("must be true or false")
    return given


def _row(given: object) -> object:
    """Drop the keys of a later release, which pydantic refuses in a named tuple."""
    return (
        {key: given[key] for key in Row._fields if key in given} if type(given) is dict else given
    )


_HOOKS: dict[str, Callable[[Any], Any]] = {
    "int": _count,
    "bool": _truth,
    **dict.fromkeys(("named-tuple", "call"), _row),  # the second is its name in older versions
    "enum": lambda given: given.strip().lower() if isinstance(given, str) else given,
}
