"""How a command ends: its exit code, and what it says on standard error."""

import sys

from tflops.text import printable

BAD_INPUT = 2


def complain(message: str) -> None:
    if sys.stderr:
        print(f"tflops: {printable(message)}", file=sys.stderr, flush=True)
