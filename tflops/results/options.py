"""Read and check the value of each counting option.

A value can come from the command line as text, from Python, or from a budget file, so each function
takes every form that those allow.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from tflops.base import bounds
from tflops.base.cost import Convention
from tflops.base.errors import TflopsError, no_such
from tflops.base.graph import Shape
from tflops.base.units import as_integer, format_shape, parse_quantity, parse_shape
from tflops.ops.custom import CustomRule

QUANTIZATION_MODES = ("int8", "dynamic-range", "float16")


def whole_number(what: str, given: Any, least: int, most: int) -> int | None:
    return None if given is None else in_range(what, given, least, most)


def in_range(what: str, given: Any, least: int, most: int) -> int:
    if (number := as_integer(given)) is None or not least <= number <= most:
        raise TflopsError(f"{what} must be a whole number from {least} to {most:,}, not {given!r}")
    return number


def read_convention(given: object) -> Convention:
    try:
        return Convention(str(given).strip().lower())
    except ValueError:
        raise no_such("convention", str(given), Convention) from None


def read_quantization(given: object) -> str:
    mode = str(given).strip().lower().replace("_", "-").replace(" ", "-")
    if mode not in QUANTIZATION_MODES:
        raise no_such("quantization", str(given), QUANTIZATION_MODES)
    return mode


def read_input_shapes(given: object) -> tuple[tuple[str | None, Shape], ...]:
    """Read one shape, a list of shapes, or shapes by name. A name that is left out is None."""
    if isinstance(given, Mapping):
        return tuple((str(name), _shape(shape)) for name, shape in given.items())
    entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    is_one_shape = entries and not any(isinstance(entry, Iterable) for entry in entries)
    if is_one_shape:
        entries = [entries]
    return tuple(map(_named_shape, entries))


def _named_shape(entry: object) -> tuple[str | None, Shape]:
    if isinstance(entry, str) and "=" in entry:
        name, _, shape = entry.rpartition("=")
        return name.strip(), _shape(shape)
    return None, _shape(entry)


def shapes_as_flags(shapes: Iterable[tuple[str | None, Shape]]) -> list[str]:
    """Write shapes as --input-shape takes them."""
    return [
        ("" if name is None else f"{name}=") + (format_shape(shape) if shape else "[]")
        for name, shape in shapes
    ]


def _shape(given: object) -> Shape:
    sizes = parse_shape(given) if isinstance(given, str) else given
    if not isinstance(sizes, Iterable):
        raise TflopsError(f"{given!r} is not a shape; give every size, as in 1x320x320x3")
    shape = tuple(in_range("each size of an input", size, 1, bounds.DIMENSION) for size in sizes)
    bounds.enforce("a tensor's rank", len(shape), bounds.RANK)
    return shape


def named_values(given: object) -> list[tuple[Any, Any]]:
    """Read a table, `NAME=VALUE`, or a list of those. A name that is left out is empty."""
    if isinstance(given, Mapping):
        return list(given.items())
    entries = given if isinstance(given, list | tuple) else [given]
    parts = (str(entry).rpartition("=") for entry in entries)
    return [(name, value) for name, _, value in parts]


def read_assumptions(given: object) -> tuple[tuple[str, int], ...]:
    pairs = named_values(given)
    if not all(name for name, _ in pairs):
        raise TflopsError("write an assumption as OPERATOR=MACS, such as edgetpu-custom-op=300M")
    return tuple({str(name).strip(): parse_quantity(macs, "MACs") for name, macs in pairs}.items())


def read_visits(given: Any) -> int:
    return in_range("the most visits", parse_quantity(given, "visits"), 1, bounds.COUNT)


def read_rules(given: object) -> tuple[tuple[str, CustomRule], ...]:
    if not isinstance(given, Mapping):
        raise TflopsError("rules map each operator's name to a tflops.CustomRule")
    for name, rule in given.items():
        is_rule = isinstance(name, str) and isinstance(rule, CustomRule)
        if not (
            is_rule and callable(rule.macs) and (rule.outputs is None or callable(rule.outputs))
        ):
            raise TflopsError(f"the rule for {name} must be a tflops.CustomRule of functions")
    return tuple(given.items())


def read_signature(given: object) -> str:
    if not isinstance(given, str):
        raise TflopsError(f"a signature is a name, not {given!r}")
    return given


def read_switch(name: str, given: object) -> bool:
    if not isinstance(given, bool):
        raise TflopsError(f"{name} is true or false, not {given!r}")
    return given
