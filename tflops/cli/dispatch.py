"""Find the command that the arguments mean, and turn its failure into an exit code."""

import os
import sys
from contextlib import suppress
from getopt import GetoptError, gnu_getopt
from typing import Any

from tflops.base.errors import TflopsError, describe, no_such
from tflops.base.urls import is_url, scrubbed
from tflops.cli.commands import COMMANDS, SWITCHES
from tflops.cli.output import BAD_INPUT, complain, discard
from tflops.sources.files import STDIN
from tflops.sources.members import split_address
from tflops.sources.paths import is_glob

_PLAIN_SCAN_OPTIONS = {
    "-j": "jobs",
    "--jobs": "jobs",
    "-f": "format",
    "--format": "format",
    "-o": "output",
    "--output": "output",
    "--columns": "columns",
    "--sort": "sort",
}


def run_and_flush(arguments: list[str]) -> int:
    try:
        code = run(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:  # a standard stream; every other one has become a TflopsError
        with suppress(OSError):
            complain(f"cannot write the output: {describe(error)}")
        for stream in filter(None, (sys.stdout, sys.stderr)):
            discard(stream)
        return BAD_INPUT
    except Exception:  # Python would exit 1, which reads as "over budget"
        from traceback import format_exc

        with suppress(OSError):
            print(scrubbed(format_exc()), end="", file=sys.stderr)
            complain("this is a fault in tflops; please report it")
        return BAD_INPUT
    return code


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["help"] and not os.path.isfile("help"):
        arguments = [*arguments[1:2], "--help"]
    try:
        if arguments and arguments[0] not in (*COMMANDS, "--help", "-h", "--version"):
            arguments = _with_a_command(arguments)
        if len(arguments) == 2 and arguments[0] == "show" and arguments[1][:1] != "-":
            # With no options to parse, loading typer would take longer than the count.
            from tflops.cli.show_model import show_model

            return show_model(arguments[1], {})
        if arguments[:1] == ["scan"] and (plain := _plain_scan(arguments[1:])):
            from tflops.cli.scan_models import scan_models

            return scan_models(*plain)
        from tflops.cli.app import parse_and_run

        return parse_and_run(arguments)
    except TflopsError as error:
        complain(str(error))
        return BAD_INPUT


def _plain_scan(arguments: list[str]) -> tuple[list[str], dict[str, Any]] | None:
    """Return the paths and options of a scan that has only the commonest options, or else None.

    Loading typer, and pydantic with it, takes as long as counting a hundred small models. Any other
    option, and any mistake, is left to typer.
    """
    long_options = [f"{flag[2:]}=" for flag in _PLAIN_SCAN_OPTIONS if flag.startswith("--")]
    try:
        pairs, paths = gnu_getopt(arguments, "j:f:o:", long_options)
    except GetoptError:
        return None
    options: dict[str, Any] = {_PLAIN_SCAN_OPTIONS[flag]: value for flag, value in pairs}
    are_whole_words = all(flag in arguments for flag, _ in pairs) and "--" not in arguments
    is_usual = (
        are_whole_words and len(options) == len(pairs) and options.get("jobs", "1").isdecimal()
    )
    return (paths, options) if paths and is_usual and "POSIXLY_CORRECT" not in os.environ else None


def _with_a_command(arguments: list[str]) -> list[str]:
    """Put the command first: `show` for one model, and `scan` for several, a folder or a glob."""
    positions = _positions_of_paths(arguments)
    paths = [arguments[i] for i in positions]
    if paths and paths[0].isalpha() and not os.path.exists(paths[0]):
        if paths[0] in COMMANDS:  # it stands after an option
            return [paths[0], *arguments[: positions[0]], *arguments[positions[0] + 1 :]]
        if len(paths) > 1:
            raise no_such("command", paths[0], COMMANDS)
    return ["scan" if len(paths) > 1 or any(map(_is_searched, paths)) else "show", *arguments]


def _positions_of_paths(arguments: list[str]) -> list[int]:
    """Return the positions of the arguments that are neither an option nor an option's value."""
    positions = list[int]()
    is_a_value = False
    for i, argument in enumerate(arguments):
        if is_a_value:
            is_a_value = False
        elif argument == "--":
            return [*positions, *range(i + 1, len(arguments))]
        elif argument == STDIN or not argument.startswith("-"):
            positions.append(i)
        else:
            has_its_value = "=" in argument if argument.startswith("--") else len(argument) > 2
            is_a_value = not has_its_value and argument not in SWITCHES
    return positions


def _is_searched(path: str) -> bool:
    if os.path.isdir(path):  # `show` says what to do with a SavedModel
        return not os.path.exists(os.path.join(path, "saved_model.pb"))
    return is_glob(split_address(path)[0]) or (is_url(path) and path.endswith("/"))
