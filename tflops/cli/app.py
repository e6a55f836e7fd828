"""Parse the command line with typer."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperCommand

from tflops import __version__
from tflops.cli.commands import COMMANDS

_HEADINGS = ("Arguments", "Options", "Limits", "Baseline", "Counting", "Output")


class _WithHeadings(TyperCommand):
    """Lists the options under headings. typer does that only in rich's boxes, which load slowly."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = defaultdict[str, list[Any]](list)
        for each in self.get_params(ctx):
            kind = "Arguments" if each.param_type_name == "argument" else "Options"
            if record := each.get_help_record(ctx):
                records[getattr(each, "rich_help_panel", None) or kind].append(record)
        for heading in filter(records.__contains__, _HEADINGS):
            with formatter.section(heading):
                formatter.write_dl(records[heading])


def parse_and_run(arguments: Sequence[str]) -> int:
    try:
        # We expand globs ourselves, in the same way on every system.
        _app(arguments[:1])(list(arguments), prog_name="tflops", windows_expand_args=False)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    return 0


def _app(first: Sequence[str]) -> Typer:
    """Make the typer app with only the command that will run, since typer inspects each one."""
    app = Typer(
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
        app.command(cls=_WithHeadings, context_settings={"allow_extra_args": takes_more})(command)
    return app


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tflops {__version__}")
        raise Exit


def tflops(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """What a TensorFlow Lite / LiteRT model costs.

    With no command, it shows one model, and scans a folder or several.

    \b
    Examples:
      tflops model.tflite
      tflops check model.tflite --max-flops 600M
      tflops scan models/
    """
