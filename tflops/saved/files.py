"""Write a result to a file, so that nothing is lost if that fails."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress

from tflops.base.errors import TflopsError, about
from tflops.reading.data import Bytes
from tflops.sources.members import split_address
from tflops.sources.search import each_model

EXTENSIONS = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
}
_UNSUPPORTED_EXTENSIONS = (
    "xlsx xls xlsm ods tsv docx pdf png jpg svg parquet xml yaml yml toml zip gz xz bz2"
)


def format_of(path: str, formats: Collection[str], otherwise: str) -> str:
    """Return the format that a path's extension names, or `otherwise` if it names none.

    An extension such as `.xlsx` is refused, because other programs would fail to open that file.
    """
    extension = os.path.splitext(path)[1].lower()
    format = EXTENSIONS.get(extension, otherwise)
    if format not in formats or extension[1:] in _UNSUPPORTED_EXTENSIONS.split():
        known = ", ".join(each for each, name in EXTENSIONS.items() if name in formats)
        raise TflopsError(f"{path}: tflops writes no {extension} here; use {known}")
    return format


def check_safe_to_write(path: str, inputs: Iterable[str]) -> None:
    """Raise an error if the path is a folder, a read-only file, an input or a model."""
    if os.path.basename(path) in ("", os.curdir, os.pardir) or os.path.isdir(path):
        raise TflopsError(f"{path}: this names a folder; name a file in it")
    if not os.path.isfile(path):
        return
    if not os.access(path, os.W_OK):
        raise TflopsError(f"{path}: permission denied; the file is read-only")
    for address in inputs:
        source = split_address(address)[0]
        if os.path.exists(source) and os.path.samefile(source, path):
            raise TflopsError(f"{path}: the output would overwrite an input")
    # A folder or a glob among the inputs can reach any model.
    if any(isinstance(member.content, Bytes) for member in each_model(path, required=False)):
        raise TflopsError(f"{path}: the output would overwrite a model")


def save(chunks: Iterable[str], path: str) -> None:
    """Write text to a file as UTF-8. A failure leaves the file as it was."""
    _save((chunk.encode("utf-8", "backslashreplace") for chunk in chunks), path)


def save_bytes(data: bytes, path: str) -> None:
    _save([data], path)


def _save(chunks: Iterable[bytes], path: str) -> None:
    """Write beside the target and then rename, so that the change is atomic."""
    if _is_a_stream(path):
        _append(path, chunks, shown_as=path)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".tflops-{os.urandom(6).hex()}")
    try:
        _append(temporary, chunks, shown_as=path)
        with about(path):
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.remove(temporary)


def _is_a_stream(path: str) -> bool:
    """Whether it is a pipe, a device or an open descriptor, as in `-o /dev/stdout >> log`."""
    is_descriptor = re.fullmatch(
        r"/dev/(std(out|err)|fd/\d+)|/proc/\w+/fd/\d+", os.path.abspath(path)
    )
    return bool(is_descriptor) or (os.path.exists(path) and not os.path.isfile(path))


def _append(path: str, chunks: Iterable[bytes], shown_as: str) -> None:
    with about(shown_as):
        file = open(path, "ab")  # noqa: SIM115
    try:
        for chunk in chunks:  # an error in making a chunk is not about this file
            with about(shown_as):
                file.write(chunk)
    finally:
        with about(shown_as):
            file.close()
