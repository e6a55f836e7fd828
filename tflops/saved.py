"""Read a saved JSON report back, checking each value against the type that the report declares."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from tflops import limits
from tflops.errors import TflopsError, about
from tflops.reading.sniff import HEAD_BYTES, Form, form_of
from tflops.reading.sources import Member, Source, open_source
from tflops.report import SCHEMA, Report, Row, RowOptions
from tflops.settings import Settings, settings_from
from tflops.text import decode, encoding_of
from tflops.units import as_integer

Reader = Callable[[Any], Any]
_LARGEST_COUNT = 10 * limits.TOTAL  # FLOPs add up several totals


class _Wrong(Exception):
    """A value of the wrong type. The keys that lead to it are added on the way up."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.where = ""


def load_report(saved: Source) -> Report:
    """Read what `tflops show --format json` wrote, from a path or from bytes."""
    whole, _ = open_source(saved)
    with about(whole.name):
        if isinstance(whole.content, TflopsError):
            raise whole.content
        return parse_report(whole.content.tobytes())


def is_json(whole: Member) -> bool:
    if isinstance(whole.content, TflopsError):
        return False
    head = whole.content[:HEAD_BYTES].tobytes()
    text = head.decode(encoding_of(head), "ignore")
    looks_like_it = text.lstrip("\ufeff \t\r\n")[:1] in ("{", "[") or '"schema"' in text
    return looks_like_it and form_of(head) is Form.TEXT


def parse_report(data: bytes) -> Report:
    try:
        document = json.loads(decode(data).lstrip("\ufeff"), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise TflopsError(f"not a saved report: its JSON is invalid ({error})") from None
    if not isinstance(document, dict) or "schema" not in document:
        raise TflopsError("not a saved report; save one with `tflops show MODEL -o report.json`")
    try:
        if (schema := _integer(document["schema"])) > SCHEMA:
            raise TflopsError(
                f"this report has schema {schema}, which is newer than {SCHEMA}; upgrade tflops"
            )
        report: Report = _reader(Report)(document)
    except _Wrong as wrong:
        where = wrong.where.lstrip(".") or "schema"
        raise TflopsError(f"not a valid saved report: {where} {wrong.problem}") from None
    return _consistent(report)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if any(found[key] != value for key, value in pairs if found[key] is not value):
        raise ValueError("a key has two values")
    return found


def _consistent(report: Report) -> Report:
    positions = [i for each in report.blocks for i in each.ops]
    positions += [i for each in report.hints for i in (each.layer, *each.ops)]
    if not all(0 <= i < len(report.ops) for i in positions):
        raise TflopsError("not a valid saved report: it refers to a row that it lacks")
    if report.signature not in [each.name for each in report.signatures]:
        raise TflopsError("not a valid saved report: its signature is not among its signatures")
    return report


@cache
def _reader(kind: Any) -> Reader:
    special: dict[Any, Reader] = {int: _integer, Settings: _settings, RowOptions: _options}
    if kind in special:
        return special[kind]
    if kind is Row or is_dataclass(kind):
        return _record(kind)
    if get_origin(kind) is tuple:
        return _sequence(_reader(get_args(kind)[0]))
    if isinstance(kind, UnionType):
        (present,) = (_reader(each) for each in get_args(kind) if each is not NoneType)
        return lambda value: None if value is None else present(value)
    if issubclass(kind, Enum):
        return lambda value: _member(kind, value)
    return lambda value: _typed(kind, value)


def _typed(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        names = {str: "text", bool: "true or false", dict: "an object", list: "a list"}
        raise _Wrong(f"must be {names[kind]}")
    return value


def _integer(value: Any) -> int:
    number = value if type(value) is int else as_integer(value)
    if number is None or abs(number) > _LARGEST_COUNT:
        raise _Wrong("must be a whole number")
    return number


def _member(kind: type[Enum], value: Any) -> Enum:
    try:
        return kind(_typed(str, value).strip().lower())
    except ValueError:
        raise _Wrong(f"cannot be {value[:40]!r}") from None


def _at(step: str, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except _Wrong as wrong:
        wrong.where = step + wrong.where
        raise


def _sequence(item: Reader) -> Reader:
    return lambda value: tuple(
        _at(f"[{i}]", item, each) for i, each in enumerate(_typed(list, value))
    )


def _record(kind: Any) -> Reader:
    readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}

    def field(name: str, document: dict[str, Any]) -> Any:
        return _at(f".{name}", readers[name] if name in document else _missing, document.get(name))

    return lambda value: kind(*[field(name, _typed(dict, value)) for name in readers])


def _missing(_: Any) -> None:
    raise _Wrong("is missing")


def _options(value: Any) -> RowOptions:
    def option(given: Any) -> Any:
        if isinstance(given, list):
            return _sequence(_integer)(given)
        return given if isinstance(given, str | bool) else _integer(given)

    return RowOptions((name, option(given)) for name, given in _typed(dict, value).items())


def _settings(value: Any) -> Settings:
    known = {key: given for key, given in _typed(dict, value).items() if key in Settings._fields}
    return settings_from(known)
