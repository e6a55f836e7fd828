"""The options that several commands share, declared once."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Argument, Context, Option

from tflops.errors import TflopsError
from tflops.results.figures import LIMITED, limited_on
from tflops.settings import FLAGS
from tflops.urls import without_secrets

Command = Callable[..., None]
Depth = Annotated[int | None, Option(min=1, metavar="N", help="Show this many levels of scope.")]
AllowIncomplete = Annotated[
    bool, Option("--allow-incomplete", help="Pass on what could be counted.")
]
OneModel = Annotated[
    str, Argument(help="A model, an archive or C file that holds one, a URL, or -.")
]


def _option(name: str, kind: Any, *flags: str, **settings: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, Option(*flags, show_default=False, **settings)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def output_options(writers: Iterable[str]) -> list[inspect.Parameter]:
    *others, last = writers
    return [
        _option(
            "format", str, "--format", "-f", metavar="FORMAT",
            help=f"{', '.join(others)} or {last}.",
        ),
        _option(
            "output", str, "--output", "-o", metavar="FILE",
            help="Write to this file. Its extension sets the format.",
        ),
    ]  # fmt: skip


def counting_options(*, swept: bool = False) -> list[inspect.Parameter]:
    """The counting flags. With `swept`, a size can also be the letter N."""
    options = []
    for name, option in FLAGS.items():
        kind, help = option.typed_as, option.help
        if swept and option.is_swept:
            kind, help = str if kind is int else kind, f"{help} The letter N is swept."
        flags = [option.flag] if option.flag else []
        options.append(_option(name, kind, *flags, metavar=option.metavar, help=help))
    return options


def limit_options() -> list[inspect.Parameter]:
    options = []
    for key, figure in LIMITED.items():
        assert figure.limit
        help = f"Limit on {figure.label}, such as {figure.limit.example}."
        if (other := limited_on("that core")[key]).name != figure.name:
            help += f" With --target, on the whole {other.label}."
        options.append(_option(key, str, metavar="N", help=help))
    return options


def refuse_more(call: Context, advice: str) -> None:
    """Refuse extra arguments. typer's own refusal would print a URL with its secrets."""
    if call.args:
        raise TflopsError(f"{without_secrets(call.args[0])} is one model too many; {advice}")


def taking(*groups: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Show typer these options in place of a command's `**keywords`."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [option for group in groups for option in group]
        command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in own + shared}
        return command

    return extend
