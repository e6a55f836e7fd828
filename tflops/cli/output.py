"""Where a result goes, and in which format."""

import io
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tflops.cli.exits import discard
from tflops.errors import TflopsError, about, no_such
from tflops.render.layout import Style
from tflops.render.writers import FORMATS, Writer
from tflops.saved.files import refuse_overwriting, save
from tflops.sources.files import STDIN

_BY_EXTENSION = {extension: name for name, each in FORMATS.items() for extension in each.extensions}
_NOT_WRITTEN = "xlsx xls ods docx pdf png jpg svg parquet"  # plain text under these would not open


class Output(NamedTuple):
    format: str
    path: str | None = None  # None for standard output

    @property
    def style(self) -> Style:
        if self.format != "table":
            return Style(exact=True)
        on_terminal = self.path is None and sys.stdout.isatty()
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        columns = os.environ.get("COLUMNS", "")
        width = int(columns) if columns.isdecimal() else None
        if on_terminal and not width:
            with suppress(OSError):
                width = os.get_terminal_size().columns
        return Style(width=width, colour=on_terminal and not plain)

    def write(self, writers: Mapping[str, Writer], *results: Any) -> None:
        """Each chunk goes out whole, so an interrupted stream ends with a whole row."""
        chunks = writers[self.format](*results, style=self.style)
        if self.path is None:
            _print(chunks, for_programs=self.format != "table")
        else:
            save(chunks, self.path)


def output_for(
    format: str | None, path: str | None, formats: Collection[str], inputs: Iterable[str] = ()
) -> Output:
    path = None if path == STDIN else path
    if path is None and sys.stdout is None:
        raise TflopsError("standard output is closed")
    if format is None:
        extension = os.path.splitext(path or "")[1].lower()
        if extension[1:] in _NOT_WRITTEN.split():
            known = ", ".join(each for each, name in _BY_EXTENSION.items() if name in formats)
            raise TflopsError(f"{path}: tflops writes no {extension}; use {known} or .txt")
        format = _BY_EXTENSION.get(extension, "table")
    format = _BY_EXTENSION.get(f".{format.lower()}", format.lower())
    if format not in formats:
        raise no_such("format", format, formats)
    if path is not None:
        refuse_overwriting(path, inputs)
    return Output(format, path)


def streams_are_merged() -> bool:
    """Whether standard error shows up where standard output does, as on a terminal."""
    with suppress(OSError, ValueError, AttributeError):
        return os.path.samestat(os.fstat(sys.stdout.fileno()), os.fstat(sys.stderr.fileno()))
    return False


def _print(chunks: Iterable[str], *, for_programs: bool) -> None:
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        is_ours = for_programs and not stream.isatty() and "PYTHONIOENCODING" not in os.environ
        stream.reconfigure(encoding="utf-8" if is_ours else None, errors="backslashreplace")
    for chunk in chunks:
        with about("standard output"):
            try:
                stream.write(chunk)
                stream.flush()
            except OSError as error:
                discard(stream)
                if isinstance(error, BrokenPipeError):
                    return  # the reader has seen enough
                raise
