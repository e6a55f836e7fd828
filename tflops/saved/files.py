"""Write a result to a file, so that nothing is lost if that fails."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress

from tflops.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.sources.members import split_address
from tflops.sources.search import each_model


def refuse_overwriting(path: str, inputs: Iterable[str]) -> None:
    if not os.path.isfile(path):
        return
    for address in inputs:
        source = split_address(address)[0]
        if os.path.exists(source) and os.path.samefile(source, path):
            raise TflopsError(f"{path}: the output would overwrite an input")
    # A folder or a glob among the inputs can reach any model.
    if any(isinstance(member.content, Bytes) for member in each_model(path, required=False)):
        raise TflopsError(f"{path}: the output would overwrite a model")


def save(chunks: Iterable[str], path: str) -> None:
    """Write beside the target and then rename, so that a failure leaves the target as it was."""
    if _is_a_stream(path):
        _fill(path, chunks, shown_as=path)
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".tflops-{os.urandom(6).hex()}")
    try:
        _fill(draft, chunks, shown_as=path)
        with about(path):
            if os.path.exists(target):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.remove(draft)


def _is_a_stream(path: str) -> bool:
    """A pipe, a device, or a file that the shell has opened, as in `-o /dev/stdout >> log`."""
    is_descriptor = re.fullmatch(
        r"/dev/(std(out|err)|fd/\d+)|/proc/\w+/fd/\d+", os.path.abspath(path)
    )
    return bool(is_descriptor) or (os.path.exists(path) and not os.path.isfile(path))


def _fill(path: str, chunks: Iterable[str], shown_as: str) -> None:
    with about(shown_as):
        file = open(path, "a", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
    try:
        for chunk in chunks:  # an error in making a chunk is not about this file
            with about(shown_as):
                file.write(chunk)
    finally:
        with about(shown_as):
            file.close()
