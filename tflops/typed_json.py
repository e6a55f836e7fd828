"""Plain values from JSON to records, each checked against the type that its field declares."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from tflops import bounds
from tflops.errors import TflopsError
from tflops.report import Row, RowOptions
from tflops.settings import Settings, settings_from
from tflops.units import as_integer

Reader = Callable[[Any], Any]
_LARGEST_COUNT = 10 * bounds.TOTAL  # FLOPs add up several totals


class _Wrong(Exception):
    """A value of the wrong type. The keys that lead to it are added on the way up."""

    def __init__(self, problem: str, where: str = "") -> None:
        self.problem = problem
        self.where = where


def typed(kind: Any, value: Any, what: str, where: str = "") -> Any:
    """A field that has a default may be missing, which is how saved results gain fields."""
    try:
        return _reader(kind)(value)
    except _Wrong as wrong:
        place = (where + wrong.where).lstrip(".") or "it"
        raise TflopsError(f"not a valid {what}: {place} {wrong.problem}") from None


@cache
def _reader(kind: Any) -> Reader:
    special: dict[Any, Reader] = {int: _integer, Settings: _settings, RowOptions: _options}
    if kind in special:
        return special[kind]
    if kind is Row or is_dataclass(kind):
        return _record(kind)
    if get_origin(kind) is Mapping:
        return lambda value: _typed(dict, value)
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

    required = {
        name
        for name, field in signature(kind).parameters.items()
        if field.default is Parameter.empty
    }

    def read(value: Any) -> Any:
        document = _typed(dict, value)
        for name in sorted(required.difference(document)):
            raise _Wrong("is missing", f".{name}")
        return kind(
            **{
                name: _at(f".{name}", read, document[name])
                for name, read in readers.items()
                if name in document
            }
        )

    return read


def _options(value: Any) -> RowOptions:
    def option(given: Any) -> Any:
        if isinstance(given, list):
            return _sequence(_integer)(given)
        return given if isinstance(given, str | bool) else _integer(given)

    return RowOptions((name, option(given)) for name, given in _typed(dict, value).items())


def _settings(value: Any) -> Settings:
    known = {key: given for key, given in _typed(dict, value).items() if key in Settings._fields}
    return settings_from(known)
