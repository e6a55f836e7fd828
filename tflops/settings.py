"""How to count: the choices that every command shares, checked once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from tflops import bounds
from tflops.cost import Convention
from tflops.errors import TflopsError, no_such
from tflops.graph import Shape
from tflops.ops.custom import CustomRule
from tflops.targets import target_named
from tflops.units import as_integer, format_shape, parse_quantity, parse_shape

ShapeLike = str | Sequence[int]
InputShapes = Mapping[str, ShapeLike] | ShapeLike | Sequence[ShapeLike]


class Counting(TypedDict, total=False):
    """The keyword arguments that `analyze`, `scan`, `check` and `diff` have in common."""

    convention: str | None
    input_shapes: InputShapes | None
    batch: int | None
    signature: str | None
    loop_iterations: int | None
    assume: Mapping[str, int | str] | Sequence[str] | None
    max_visits: int | str | None
    context: int | None
    target: str | None
    rules: Mapping[str, CustomRule] | None


class Settings(NamedTuple):
    convention: Convention = Convention.MACS
    input_shapes: tuple[tuple[str | None, Shape], ...] = ()  # the name is optional
    batch: int | None = None
    signature: str | None = None
    loop_iterations: int | None = None
    assume: tuple[tuple[str, int], ...] = ()
    max_visits: int | None = None
    context: int | None = None
    target: str | None = None
    rules: tuple[tuple[str, CustomRule], ...] = ()  # functions, so they are never saved

    @property
    def has_sizes(self) -> bool:
        return bool(self.input_shapes or self.batch)

    @property
    def suits_all_signatures(self) -> bool:
        """Sizes hold for every signature if none was picked, and each shape names its input."""
        return self.signature is None and all(name for name, _ in self.input_shapes)

    def without_sizes(self) -> "Settings":
        return self._replace(input_shapes=(), batch=None)

    def as_keywords(self) -> Counting:
        """Plain values that `settings_from` reads back."""
        return Counting(
            convention=self.convention.value,
            input_shapes=[_spelt(name, shape) for name, shape in self.input_shapes],
            batch=self.batch,
            signature=self.signature,
            loop_iterations=self.loop_iterations,
            assume=dict(self.assume),
            max_visits=self.max_visits,
            context=self.context,
            target=self.target,
        )

    def as_given(self) -> dict[str, Any]:
        """Only the keywords that differ from the defaults."""
        if self == _DEFAULTS:
            return {}
        defaults = _DEFAULTS.as_keywords()
        return dict(item for item in self.as_keywords().items() if item not in defaults.items())


_DEFAULTS = Settings()


def given_only(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the keywords that say nothing, so that the rest can override others."""
    return {
        key: value
        for key, value in keywords.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }


def settings_from(keywords: Mapping[str, Any]) -> Settings:
    for key in keywords:
        if key not in Settings._fields:
            raise no_such("setting", key, Settings._fields)
    given = given_only(keywords)
    if not isinstance(given.get("signature", ""), str):
        raise TflopsError(f"a signature is a name, not {given['signature']!r}")
    return Settings(
        convention=_convention(given.get("convention", "macs")),
        input_shapes=_input_shapes(given.get("input_shapes", ())),
        batch=whole_number("the batch size", given.get("batch"), 1, bounds.DIMENSION),
        signature=given.get("signature"),
        loop_iterations=whole_number(
            "the loop iterations", given.get("loop_iterations"), 0, bounds.COUNT
        ),
        assume=_assumptions(given.get("assume", ())),
        max_visits=_visits(given["max_visits"]) if "max_visits" in given else None,
        context=whole_number("the context", given.get("context"), 1, bounds.DIMENSION),
        target=target_named(given["target"]) if "target" in given else None,
        rules=_rules(given.get("rules", {})),
    )


def whole_number(what: str, given: Any, least: int, most: int) -> int | None:
    return None if given is None else within(what, given, least, most)


def within(what: str, given: Any, least: int, most: int) -> int:
    if (number := as_integer(given)) is None or not least <= number <= most:
        raise TflopsError(f"{what} must be a whole number from {least} to {most:,}, not {given!r}")
    return number


def _convention(given: object) -> Convention:
    try:
        return Convention(str(given).strip().lower())
    except ValueError:
        raise no_such("convention", str(given), Convention) from None


def _input_shapes(given: object) -> tuple[tuple[str | None, Shape], ...]:
    if isinstance(given, Mapping):
        return tuple((str(name), _shape(shape)) for name, shape in given.items())
    entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if entries and not any(isinstance(entry, Iterable) for entry in entries):
        entries = [entries]
    return tuple(map(_named_shape, entries))


def _named_shape(entry: object) -> tuple[str | None, Shape]:
    if isinstance(entry, str) and "=" in entry:
        name, _, shape = entry.rpartition("=")
        return name.strip(), _shape(shape)
    return None, _shape(entry)


def _spelt(name: str | None, shape: Shape) -> str:
    return ("" if name is None else f"{name}=") + (format_shape(shape) if shape else "[]")


def _shape(given: object) -> Shape:
    sizes = parse_shape(given) if isinstance(given, str) else given
    if not isinstance(sizes, Iterable):
        raise TflopsError(f"{given!r} is not a shape; give every size, as in 1x320x320x3")
    shape = tuple(within("each size of an input", size, 1, bounds.DIMENSION) for size in sizes)
    bounds.enforce("a tensor's rank", len(shape), bounds.RANK)
    return shape


def named_values(given: object) -> list[tuple[Any, Any]]:
    """Read a table, `NAME=VALUE`, or a list of those. A name that is left out is empty."""
    if isinstance(given, Mapping):
        return list(given.items())
    entries = given if isinstance(given, list | tuple) else [given]
    return [str(entry).rpartition("=")[::2] for entry in entries]


def _assumptions(given: object) -> tuple[tuple[str, int], ...]:
    pairs = named_values(given)
    if not all(name for name, _ in pairs):
        raise TflopsError("write an assumption as OPERATOR=MACS, such as edgetpu-custom-op=300M")
    return tuple({str(name).strip(): parse_quantity(macs, "MACs") for name, macs in pairs}.items())


def _visits(given: Any) -> int:
    return within("the most visits", parse_quantity(given, "visits"), 1, bounds.COUNT)


def _rules(given: object) -> tuple[tuple[str, CustomRule], ...]:
    if not isinstance(given, Mapping):
        raise TflopsError("rules map each operator's name to a tflops.CustomRule")
    for name, rule in given.items():
        is_rule = isinstance(name, str) and isinstance(rule, CustomRule)
        if not (
            is_rule and callable(rule.macs) and (rule.outputs is None or callable(rule.outputs))
        ):
            raise TflopsError(f"the rule for {name} must be a tflops.CustomRule of functions")
    return tuple(given.items())
