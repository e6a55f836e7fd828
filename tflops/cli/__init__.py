"""The command line: parse, call the library, print, and choose the exit code."""

import gc
import os
import sys
from contextlib import suppress

from tflops.cli.commands import COMMANDS
from tflops.cli.exits import BAD_INPUT, complain, discard
from tflops.cli.signals import Stopped, StopRequests
from tflops.errors import TflopsError, describe


def main() -> None:
    # numpy would start a thread for each core, and we multiply no matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and graphs make many objects and little garbage.
    gc.set_threshold(500_000)
    requests = StopRequests()
    try:
        requests.listen()
        code = _run_and_flush(sys.argv[1:])
        requests.ignore()
    except Stopped as stop:
        requests.ignore()
        code = stop.exit_code
    gc.freeze()  # or the collector would go over them all on the way out
    sys.exit(code)


def _run_and_flush(arguments: list[str]) -> int:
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
    return code


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["help"] and not os.path.isfile("help"):
        arguments = [*arguments[1:2], "--help"]
    try:
        if len(arguments) == 1 and arguments[0] not in COMMANDS and arguments[0][:1] != "-":
            # With no options to parse, loading typer would take longer than the count.
            from tflops.cli.show import show

            return show(arguments[0])

        from tflops.cli.app import parse_and_run

        return parse_and_run(arguments)
    except TflopsError as error:
        complain(str(error))
        return BAD_INPUT
