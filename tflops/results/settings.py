"""How to count. The fields of `Settings` are the table of options that every command shares."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Annotated, Any, NamedTuple, TypedDict, cast, get_type_hints

from tflops.base import bounds
from tflops.base.cost import Convention
from tflops.base.errors import no_such
from tflops.base.graph import Shape
from tflops.base.targets import target_named
from tflops.base.units import exact_rate, parse_rate
from tflops.ops.custom import CustomRule
from tflops.results import options


class Option(NamedTuple):
    """Describes one counting option.

    Every option is a keyword of the API. One that has `help` is also a flag, a key of the budget
    file, and a setting that is saved with a report.
    """

    read: Callable[[Any], Any]
    help: str = ""
    metavar: str = "N"
    typed_as: Any = str  # on the command line
    flag: str = ""  # if not the keyword's own name
    save: Callable[[Any], Any] = lambda value: value
    is_inherited: bool = False  # a model that is compared with a saved report gets that report's
    is_swept: bool = False  # in a sweep, its value can contain the letter N


def _number(what: str, least: int, most: int, help: str, **more: Any) -> Option:
    return Option(partial(options.in_range, what, least=least, most=most), help, "N", int, **more)


class Settings(NamedTuple):
    """The counting options. Each field is annotated with its `Option`."""

    # fmt: off
    convention: Annotated[Convention, Option(
        options.read_convention,
        "What counts as FLOPs: macs (2 x MACs, the default), bias (also bias additions), "
        "all (all arithmetic) or converter (as the converter's log counts).", "NAME", save=str,
    )] = Convention.MACS
    input_shapes: Annotated[tuple[tuple[str | None, Shape], ...], Option(
        options.read_input_shapes,
        "Count at this input size, such as 1x320x320x3. Repeat it for several inputs.",
        "[NAME=]SHAPE", list[str], "--input-shape", options.shapes_as_flags, is_swept=True,
    )] = ()
    batch: Annotated[int | None, _number(
        "the batch size", 1, bounds.DIMENSION, "Count at this batch size.", is_swept=True
    )] = None
    signature: Annotated[str | None, Option(
        options.read_signature, "Count this signature.", "KEY"
    )] = None
    loop_iterations: Annotated[int | None, _number(
        "the loop iterations", 0, bounds.COUNT,
        "The length of each loop whose length depends on the data.", is_inherited=True,
    )] = None
    assume: Annotated[tuple[tuple[str, int], ...], Option(
        options.read_assumptions,
        "The cost of each operator of this type. Repeat it for several types.",
        "OPERATOR=MACS", list[str], save=dict, is_inherited=True,
    )] = ()
    max_visits: Annotated[int | None, Option(
        options.read_visits, "How many operators to step through in long loops, such as 2M.",
        is_inherited=True,
    )] = None
    context: Annotated[int | None, _number(
        "the context", 1, bounds.DIMENSION, "Count a language model at this context length.",
        is_inherited=True, is_swept=True,
    )] = None
    target: Annotated[str | None, Option(
        target_named, "Size the arena for a chip, such as cortex-m4 or esp32-s3, or for all.",
        "NAME", is_inherited=True,
    )] = None
    rescale: Annotated[bool, Option(
        partial(options.read_switch, "rescale"),
        "Count at the given sizes as if the model had been exported there.",
        "", bool, is_inherited=True,
    )] = False
    rate: Annotated[float | None, Option(
        parse_rate, "Add the cost per second, for runs per second (30, 100Hz) or a period (10ms).",
        "RATE", is_inherited=True,
    )] = None
    zeros: Annotated[bool, Option(
        partial(options.read_switch, "zeros"),
        "Read the weights, and count the MACs whose weight is not zero.", "", bool,
    )] = False
    quantize: Annotated[str | None, Option(
        options.read_quantization,
        "Count a float model as if it were exported as float16, dynamic-range or int8.", "MODE",
    )] = None
    rules: Annotated[tuple[tuple[str, CustomRule], ...], Option(options.read_rules)] = ()
    # fmt: on

    @property
    def has_sizes(self) -> bool:
        return bool(self.input_shapes or self.batch)

    @property
    def suits_all_signatures(self) -> bool:
        """Whether the sizes are for all signatures: none was picked, and each shape has a name."""
        return self.signature is None and all(name for name, _ in self.input_shapes)

    def per_second(self, count: int) -> int:
        return ceil(count * exact_rate(self.rate or 0))

    def without_sizes(self) -> "Settings":
        return self._replace(input_shapes=(), batch=None)

    def inheriting(self, saved: "Settings") -> "Settings":
        """Fill in, from a saved report's settings, each inherited option that is not given here."""
        lacking = [
            name
            for name, option in OPTIONS.items()
            if option.is_inherited and getattr(self, name) == getattr(_DEFAULTS, name)
        ]
        return self._replace(**{name: getattr(saved, name) for name in lacking})

    def as_keywords(self) -> "Counting":
        """Return plain values that `settings_from` reads back."""
        saved = {name: option.save(getattr(self, name)) for name, option in FLAGS.items()}
        return cast("Counting", saved)

    def as_given(self) -> dict[str, Any]:
        """Return only the keywords that differ from the defaults."""
        if self == _DEFAULTS:
            return {}
        defaults = _DEFAULTS.as_keywords()
        return dict(item for item in self.as_keywords().items() if item not in defaults.items())

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, schema_of: Any) -> Any:
        from pydantic import AfterValidator

        def read(saved: dict[str, Any]) -> Settings:
            return settings_from({key: saved[key] for key in saved if key in FLAGS})

        return schema_of.generate_schema(Annotated[dict[str, Any], AfterValidator(read)])


_DEFAULTS = Settings()
OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Settings, include_extras=True).items()
}
FLAGS = {name: option for name, option in OPTIONS.items() if option.help}

ShapeLike = str | Sequence[int]


class Counting(TypedDict, total=False):
    """The options as keywords, for type checkers."""

    convention: str | None
    input_shapes: Mapping[str, ShapeLike] | ShapeLike | Sequence[ShapeLike] | None
    batch: int | None
    signature: str | None
    loop_iterations: int | None
    assume: Mapping[str, int | str] | Sequence[str] | None
    max_visits: int | str | None
    context: int | None
    target: str | None
    rescale: bool | None
    rate: float | str | None
    zeros: bool | None
    quantize: str | None
    rules: Mapping[str, CustomRule] | None


def given_only(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the keywords that are None or empty, so that they do not override others."""
    return {
        key: value
        for key, value in keywords.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }


def settings_from(keywords: Mapping[str, Any]) -> Settings:
    for key in keywords:
        if key not in OPTIONS:
            raise no_such("setting", key, OPTIONS)
    given = given_only(keywords)
    return Settings(**{name: OPTIONS[name].read(value) for name, value in given.items()})
