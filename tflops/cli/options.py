"""The options that several commands share, declared once."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Option

from tflops.budget.figures import FIGURES

Command = Callable[..., None]


def _option(name: str, kind: Any, *flags: str, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, Option(*flags, show_default=False, **settings)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def output_options(formats: str) -> list[inspect.Parameter]:
    return [
        _option("format", str, "--format", "-f", metavar="FORMAT", help=f"{formats}."),
        _option(
            "output", str, "--output", "-o", metavar="FILE",
            help="Write to this file. Its extension sets the format.",
        ),
    ]  # fmt: skip


COUNTING = [
    _option(
        "convention", str, metavar="NAME",
        help="What FLOPs are: macs (2 x MACs, the default), bias, all or converter.",
    ),
    _option(
        "input_shapes", list[str], "--input-shape", metavar="[NAME=]SHAPE",
        help="Count at this input size, such as 1x320x320x3. Repeat it for several inputs.",
    ),
    _option("batch", int, metavar="N", help="Count at this batch size."),
    _option("context", int, metavar="N", help="Count a language model at this context length."),
    _option("target", str, metavar="NAME", help="Size the arena for a core: cortex-m4."),
    _option("signature", str, metavar="KEY", help="Count this signature."),
    _option(
        "loop_iterations", int, metavar="N",
        help="The length of each loop whose length depends on the data.",
    ),
    _option(
        "assume", list[str], metavar="OPERATOR=MACS",
        help="The cost of each operator of this type. Repeat it for several types.",
    ),
    _option(
        "max_visits", str, metavar="N",
        help="Follow long loops for this many operator visits, such as 2M.",
    ),
]  # fmt: skip


def _limit_help(name: str) -> str:
    text = f"Limit on {FIGURES[name].label}, such as {FIGURES[name].example}."
    return f"{text} With --target, on the whole arena." if name == "max_arena" else text


# In a sweep, a number can also be the letter N.
SWEPT = [
    _option(each.name, str, metavar="N", help=f"A {each.name} size, or the letter N to sweep it.")
    if each.name in ("batch", "context")
    else each
    for each in COUNTING
]

LIMITS = [_option(name, str, metavar="N", help=_limit_help(name)) for name in FIGURES]


def taking(*groups: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Show typer these options in place of a command's `**keywords`."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [option for group in groups for option in group]
        command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in own + shared}
        return command

    return extend
