"""How a command ends: its exit code, and what it says on standard error."""

import os
import sys
from typing import TextIO

from tflops.text import printable

BAD_INPUT = 2


def complain(message: str) -> None:
    if sys.stderr:
        print(f"tflops: {printable(message)}", file=sys.stderr, flush=True)


def discard(stream: TextIO) -> None:
    """Silence a stream that failed. Python flushes again at exit, and would report it twice."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
