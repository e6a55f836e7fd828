"""Parse the command line with typer."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

from typer import Exit, Option, Typer

from tflops import __version__
from tflops.cli.commands import COMMANDS
from tflops.cli.plain_values import Command, Group
from tflops.errors import no_such

_OWN_FLAGS = ("--help", "-h", "--version")


def parse_and_run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] not in (*COMMANDS, *_OWN_FLAGS):
        _refuse_misspelt_command(arguments)
        arguments = ["show", *arguments]
    try:
        # We expand globs ourselves, in the same way on every system.
        _app(arguments[:1])(list(arguments), prog_name="tflops", windows_expand_args=False)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    return 0


def _app(first: Sequence[str]) -> Typer:
    """typer inspects every command that it has, so leave out those that will not run."""
    app = Typer(
        cls=Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(tflops)
    for name in [each for each in COMMANDS if each in first] or COMMANDS:
        command = getattr(import_module(f"tflops.cli.commands.{name}"), name)
        takes_more = "call" in command.__annotations__  # to refuse them in its own words
        app.command(cls=Command, context_settings={"allow_extra_args": takes_more})(command)
    return app


def _refuse_misspelt_command(arguments: Sequence[str]) -> None:
    first, *others = arguments
    if first.isalpha() and others and others[0][:1] != "-" and not os.path.exists(first):
        raise no_such("command", first, COMMANDS)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tflops {__version__}")
        raise Exit


def tflops(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """What a TensorFlow Lite / LiteRT model costs. `tflops MODEL` is `tflops show MODEL`.

    \b
    Examples:
      tflops model.tflite
      tflops check model.tflite --max-flops 600M
      tflops scan models/
    """
