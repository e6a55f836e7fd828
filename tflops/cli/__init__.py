"""The command line: parse, call the library, print, and choose the exit code."""

import gc
import os
import sys
from collections.abc import Sequence

from tflops.errors import TflopsError
from tflops.text import printable

COMMANDS = ("show", "check", "diff", "scan", "ops")
BAD_INPUT, INTERRUPTED = 2, 130


def main() -> None:
    # numpy would start a thread for each core, and we multiply no matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A graph is many small objects with no cycles, which the collector would keep going over.
    gc.set_threshold(500_000)
    code = run(sys.argv[1:])
    gc.freeze()  # nor need it go over them on the way out
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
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
    except KeyboardInterrupt:
        return INTERRUPTED


def complain(message: str) -> None:
    print(f"tflops: {printable(message)}", file=sys.stderr)
