"""What all results have in common: immutable mappings, plain values for JSON, and printing."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import cache
from importlib import import_module
from typing import Annotated, Any, NoReturn, TypeVar, get_args

from tflops.results.settings import Settings

SCHEMA = 2
_RENDERER = "tflops.render.notebook"  # imported on first use, because it imports the results
_PLAIN = frozenset([int, float, str, bool, type(None)])
Value = TypeVar("Value")


class ReadOnly(dict[str, Value]):
    """A dict that cannot be changed and can be hashed, for a field of an immutable record."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a result cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, schema_of: Any) -> Any:
        from pydantic import AfterValidator

        (value,) = get_args(source)
        saved: Any = dict[str, value]  # type: ignore[valid-type]
        return schema_of.generate_schema(Annotated[saved, AfterValidator(cls)])


def plain(value: Any) -> Any:
    """Convert a value for JSON: records become dicts and tuples become lists, at every depth."""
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
        return picked(value, keys_of(record))
    return [plain(item) for item in value]


def picked(record: object, keys: Iterable[str]) -> dict[str, Any]:
    """Return some of a record's attributes, converted for JSON."""
    return {
        key: each if type(each := getattr(record, key)) in _PLAIN else plain(each) for key in keys
    }


@cache
def keys_of(record: Any) -> tuple[str, ...]:
    """Return the keys of a record's JSON: its fields, unless it lists others in `KEYS`."""
    listed = getattr(record, "KEYS", None) or getattr(record, "_fields", None)
    return listed or tuple(each.name for each in fields(record))


class Displayed:
    """A result that `print` and a notebook show as the command would."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(import_module(_RENDERER).as_text(self))

    def _repr_html_(self) -> str:
        return str(import_module(_RENDERER).as_fragment(self))
