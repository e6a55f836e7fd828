"""The enums and option tables of the schema, as the `tflite` package's modules describe them.

`import tflite` loads all 200 of its modules, which takes longer than counting a model. So they
load one at a time.
"""

import re
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any, NamedTuple

TEXT = "text"
_SCALAR_CODES = {
    "Bool": "?",
    "Int8": "b",
    "Uint8": "B",
    "Int16": "h",
    "Uint16": "H",
    "Int32": "i",
    "Uint32": "I",
    "Int64": "q",
    "Uint64": "Q",
    "Float32": "f",
    "Float64": "d",
}
_ELEMENT_CODES = {1: "?", 2: "h", 4: "i", 8: "q"}  # by width; no vector that we read holds floats


class Field(NamedTuple):
    name: str
    slot: int
    code: str  # a type code of `struct`, or TEXT
    default: Any = 0
    is_vector: bool = False


@cache
def _package() -> ModuleSpec:
    if (package := find_spec("tflite")) is None:
        raise ModuleNotFoundError("tflops needs the tflite package", name="tflite")
    return package


@cache
def _module(name: str) -> ModuleType | None:
    spec = PathFinder.find_spec(f"tflite.{name}", _package().submodule_search_locations)
    if spec is None or spec.loader is None:
        return None
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def enum_names(enum: str) -> dict[int, str]:
    members = vars(getattr(_module(enum), enum))
    return {value: name for name, value in members.items() if not name.startswith("_")}


def fields_of(table: str) -> tuple[Field, ...] | None:
    """Return a table's fields, or None if the `tflite` package lacks the table.

    The package has no list of fields, so they are learnt from the functions that build the table.
    """
    if (module := _module(table)) is None:
        return None
    fields = []
    for function_name, add in vars(module).items():
        if (name := function_name.removeprefix(f"{table}Add")) == function_name:
            continue
        method, (slot, _, default) = _call_made_by(add)
        field = Field(re.sub("(?<!^)(?=[A-Z])", "_", name).lower(), slot, TEXT)
        if code := _SCALAR_CODES.get(method.removeprefix("Prepend").removesuffix("Slot")):
            field = field._replace(code=code, default=bool(default) if code == "?" else default)
        elif start_vector := getattr(module, f"{table}Start{name}Vector", None):
            _, (width, *_) = _call_made_by(start_vector)
            field = field._replace(code=_ELEMENT_CODES[width], is_vector=True)
        fields.append(field)
    return tuple(fields)


def _call_made_by(function: Callable[[Any, int], Any]) -> tuple[str, tuple[Any, ...]]:
    """Return the `flatbuffers.Builder` method that a function calls, and its arguments."""
    function(builder := _RecordingBuilder(), 0)
    return builder.calls[0]


class _RecordingBuilder:
    def __init__(self) -> None:
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *arguments: self.calls.append((method, arguments))
