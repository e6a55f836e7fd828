"""The bytes of a file or a stream, kept out of memory where they are many."""

import mmap
import os
import stat
import sys
from collections.abc import Callable
from typing import IO

from tflops import limits
from tflops.errors import TflopsError
from tflops.reading.sniff import why_no_model_inside

STDIN = "-"
_CHUNK = 2**22


def load(path: str) -> memoryview:
    """Map a file. The mapping ends when the last view of it is dropped."""
    if path == STDIN:
        if sys.stdin is None or sys.stdin.isatty():
            raise TflopsError("nothing is piped to standard input")
        return spool(sys.stdin.buffer)
    if "\0" in path:
        raise TflopsError("no such file or directory")
    if os.path.isdir(path):
        if os.path.exists(os.path.join(path, "saved_model.pb")):
            raise TflopsError(why_no_model_inside(["saved_model.pb"]))
        raise TflopsError("this is a folder; `tflops scan` counts the models in a folder")
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISCHR(status.st_mode):
            raise TflopsError("this is a device, not a file")
        if stat.S_ISREG(status.st_mode) and status.st_size:
            try:
                return _mapped(file)
            except OSError:
                pass  # some network and virtual file systems cannot map
        return spool(file)


def spool(stream: IO[bytes], on_bytes: Callable[[int], None] | None = None) -> memoryview:
    """Read a stream to its end, through an unnamed temporary file if it is long."""
    chunk = stream.read(_CHUNK)
    if len(chunk) < _CHUNK:
        if on_bytes:
            on_bytes(len(chunk))
        return memoryview(chunk)

    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        while chunk:
            if on_bytes:
                on_bytes(len(chunk))
            limits.enforce("unpacked bytes", file.tell() + len(chunk), limits.UNPACKED_BYTES)
            file.write(chunk)
            chunk = stream.read(_CHUNK)
        file.flush()
        return _mapped(file)


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
