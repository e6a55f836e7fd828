"""Where a result goes and in which format, and what is said on standard error."""

import io
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TextIO

from tflops.base.errors import TflopsError, about, no_such
from tflops.base.text import printable
from tflops.render.layout import Style
from tflops.render.writers import WITH_NOTES, Writer
from tflops.results.notes import note
from tflops.saved.files import EXTENSIONS, check_safe_to_write, format_of, save
from tflops.sources.files import STDIN

BAD_INPUT = 2


class Output(NamedTuple):
    format: str
    path: str | None = None  # None for standard output
    wide: bool = False

    @property
    def style(self) -> Style:
        if self.format != "table":
            return Style(exact=True, wide=self.wide)
        on_terminal = self.path is None and sys.stdout.isatty()
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        columns = os.environ.get("COLUMNS", "")
        width = int(columns) if columns.isdecimal() else None
        if on_terminal and not width:
            with suppress(OSError):
                width = os.get_terminal_size().columns
        return Style(width=width, colour=on_terminal and not plain, wide=self.wide)

    def write(self, writers: Mapping[str, Writer], *results: Any) -> None:
        """Write the results. A stream goes out row by row, so an interruption cuts no row short."""
        text = writers[self.format](*results, self.style)
        chunks = [text] if isinstance(text, str) else text
        if self.path is None:
            _print(chunks, for_programs=self.format != "table")
        else:
            save(chunks, self.path)


def output_for(
    options: dict[str, Any], formats: Collection[str], inputs: Iterable[str] = ()
) -> Output:
    """Remove --format, --output and --wide from a command's options, and return what they say."""
    format, path, wide = (options.pop(key, None) for key in ("format", "output", "wide"))
    path = None if path == STDIN else path
    if path is None and sys.stdout is None:
        raise TflopsError("standard output is closed")
    if format is None:
        format = format_of(path or "", formats, otherwise="table")
    format = EXTENSIONS.get(f".{format.lower()}", format.lower())
    if format not in formats:
        raise no_such("format", format, formats)
    has_no_notes = format not in WITH_NOTES or path is not None or options.get("columns")
    if options.get("quantize") and has_no_notes:
        complain(note("quantized", mode=options["quantize"], more="").message)
    if path is not None:
        check_safe_to_write(path, inputs)
    return Output(format, path, bool(wide))


def streams_are_merged() -> bool:
    """Whether standard error shows up where standard output does, as on a terminal."""
    with suppress(OSError, ValueError, AttributeError):
        return os.path.samestat(os.fstat(sys.stdout.fileno()), os.fstat(sys.stderr.fileno()))
    return False


def complain(message: str) -> None:
    if sys.stderr:
        print(f"tflops: {printable(message)}", file=sys.stderr, flush=True)


def discard(stream: TextIO) -> None:
    """Silence a stream that failed. Python flushes again at exit, and would report it twice."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(chunks: Iterable[str], *, for_programs: bool) -> None:
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        forces_utf8 = for_programs and not stream.isatty() and "PYTHONIOENCODING" not in os.environ
        stream.reconfigure(encoding="utf-8" if forces_utf8 else None, errors="backslashreplace")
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
