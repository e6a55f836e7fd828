"""The options that several commands share, declared once."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Argument, Context, Option

from tflops.base.errors import TflopsError
from tflops.base.urls import without_secrets
from tflops.budget.limits import LIMITS
from tflops.results.settings import FLAGS

Command = Callable[..., None]
OneModel = Annotated[
    str, Argument(help="A model, an archive or C file that holds one, a URL, or -.")
]


def option(
    heading: str, name: str, kind: Any, help: str, metavar: str = "N", least: int | None = None
) -> inspect.Parameter:
    """Declare an option, to be listed under a heading of the help.

    `name` is the keyword. Its flags can follow, as in `"jobs --jobs -j"`, and otherwise its flag is
    made from it. `least` is the minimum of a number that the library does not check itself.
    """
    keyword, *flags = name.split()
    flags = flags or [f"--{keyword.replace('_', '-')}"]
    shown = None if kind is bool else metavar
    settings = Option(
        *flags, help=help, metavar=shown, min=least, show_default=False, rich_help_panel=heading
    )
    annotation = Annotated[kind | None, settings]
    return inspect.Parameter(
        keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


DEPTH = option("Options", "depth", int, "Show this many levels of scope.", least=1)


def output_options(writers: Iterable[str], wide: str = "") -> list[inspect.Parameter]:
    """Declare --format and --output, and also --wide if `wide` gives the help for it."""
    *others, last = writers
    to_a_file = "Write to this file. Its extension sets the format."
    options = [
        option("Output", "format --format -f", str, f"{', '.join(others)} or {last}.", "FORMAT"),
        option("Output", "output --output -o", str, to_a_file, "FILE"),
    ]
    return [*options, option("Output", "wide", bool, wide)] if wide else options


def counting_options(*, swept: bool = False) -> list[inspect.Parameter]:
    """Declare the counting flags. With `swept`, a size can also be the letter N."""
    options = []
    for name, each in FLAGS.items():
        kind, help = each.typed_as, each.help
        if swept and each.is_swept:
            kind = str if kind is int else kind
            help = f"{help} The letter N is swept."
        options.append(option("Counting", f"{name} {each.flag}", kind, help, each.metavar))
    return options


def limit_options() -> list[inspect.Parameter]:
    limits = [
        option("Limits", key, str, f"Limit on {each.label}, such as {each.example}. {each.help}")
        for key, each in LIMITS.items()
    ]
    return [
        *limits,
        option(
            "Limits", "operators", str,
            "The only operators that a model may use, such as CONV_2D,SOFTMAX.", "LIST",
        ),
        option("Limits", "precision", str, "How a model must compute, such as int8.", "NAME"),
        option(
            "Limits", "allow_incomplete", bool,
            "Let a model pass if the part that could be counted is within the limits.",
        ),
    ]  # fmt: skip


def refuse_more(call: Context, advice: str) -> None:
    """Refuse extra arguments. typer's own refusal would print a URL with its secrets."""
    if call.args:
        raise TflopsError(f"{without_secrets(call.args[0])} is one model too many; {advice}")


def taking(*groups: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Decorate a command, so that typer sees these options in place of its `**keywords`."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [option for group in groups for option in group]
        command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in own + shared}
        return command

    return extend
