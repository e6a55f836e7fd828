"""What all results have in common: fields by name, plain values for JSON, and laziness."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum, StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from tflops.settings import Settings

SCHEMA = 1
_PLAIN = frozenset([int, str, bool, type(None)])
Value = TypeVar("Value")


class Lazy:
    """A dataclass with slots whose fields can be worked out when they are first asked for."""

    __slots__ = ("_work_out",)

    @classmethod
    def lazily(cls, work_out: Callable[[str], Any]) -> Self:
        """`work_out` gives the value for a field's name."""
        record = object.__new__(cls)
        object.__setattr__(record, "_work_out", work_out)
        return record

    def settled(self) -> Self:
        """A copy with every field worked out, which no longer keeps the model alive."""
        record: Any = type(self)
        values = {name: getattr(self, name) for name in field_names(record)}
        inner = {name: each.settled() for name, each in values.items() if isinstance(each, Lazy)}
        return type(self)(**values | inner)

    if not TYPE_CHECKING:  # or type checkers would take any name for a field

        def __getattr__(self, name):
            """Python calls this only for a slot that is still empty, or a name that is wrong."""
            if name not in field_names(type(self)):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            object.__setattr__(self, name, value := self._work_out(name))
            return value


class ReadOnly(Mapping[str, Value]):
    """Values by name, for a field of an immutable record."""

    def __init__(self, items: Iterable[tuple[str, Value]]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> Value:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, schema_of: Any) -> Any:
        from pydantic_core.core_schema import no_info_after_validator_function

        holds_counts = get_args(source) == (int,)
        saved = dict[str, int] if holds_counts else dict[str, str | bool | int | tuple[int, ...]]
        return no_info_after_validator_function(
            lambda found: cls(found.items()), schema_of.generate_schema(saved)
        )


def plain(value: Any) -> Any:
    """Records as dicts and tuples as lists, all the way down."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, StrEnum):
        return str(value)
    if isinstance(value, Mapping):
        return {name: plain(option) for name, option in value.items()}
    if isinstance(value, Settings):
        return value.as_keywords()
    if hasattr(value, "_fields") or is_dataclass(value):
        record: Any = type(value)
        return {
            name: each if type(each := getattr(value, name)) in _PLAIN else plain(each)
            for name in field_names(record)
        }
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value


@cache
def field_names(record: Any) -> tuple[str, ...]:
    """The names of the fields of a dataclass or a named tuple."""
    return getattr(record, "_fields", None) or tuple(each.name for each in fields(record))
