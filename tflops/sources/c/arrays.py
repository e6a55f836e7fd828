"""Extract the models that are written as arrays in source code, as `xxd -i` writes them.

The code is not parsed. A model is recognized by its first bytes, which include the identifier
`TFL3`. The declaration just before them gives the array's name, and the items are read up to the
end of the list. The result is then checked against any length that the code declares, such as
`model_len`, which catches an array that has lost some lines.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tflops.base import bounds
from tflops.base.errors import TflopsError
from tflops.base.text import UniqueNames
from tflops.reading.data import Bytes
from tflops.sources.c.code import CONDITIONAL, STRING, live_code, text_pieces
from tflops.sources.c.literals import (
    IDENTIFIER,
    MODEL_START,
    OTHER_START,
    number_in,
    unescaped,
    word_bytes,
)
from tflops.sources.files import spool

_CONTEXT = 1000  # characters: enough for a declaration, and for a model's first bytes
_DECLARATIONS = (
    re.compile(r"\b(?P<name>\w++)\s*+\[(?P<bound>[^][;]*+)\][^][;{}]*+\{?\s*+\Z"),
    re.compile(r"array\s*<[^,<>]*+,(?P<bound>[^<>]*+)>\s*+(?P<name>\w++)[^;{}]*+[{\s]*+\Z"),
    re.compile(r"\b(?P<name>[A-Za-z_]\w*+)(?P<bound>)\s*+(?::[^=\n]*+)?=[^=\n]*+\s*+\Z"),
)
_CONSTANT = re.compile(
    r"\b([A-Za-z_]\w*+)(?:\s*+=\s*+|[ \t]++|\s*+\{)(\d\w{0,20}+)(?=[ \t]*+(?:[;}\n]|\Z))"
)
_LENGTH_SUFFIXES = ("_len", "_length", "_LEN", "Len", "Length")
_SIZE_SUFFIXES = ("_size", "_SIZE", "Size")
_LIST_END = re.compile(r"[}\];](?!')")
_LITERAL = re.compile(rf"\s*+b?({STRING})")
_UNSUPPORTED_NOTATION = (
    "it spells out a model in a form that tflops does not read; check the .tflite instead"
)
_KEY_BYTES = 8
_COMMA = ord(",")  # the characters of a number, with its sign, all come after it in ASCII
_TABLE_SIZES = (131071, 131063, 131059, 131041)  # primes


class _Array(NamedTuple):
    name: str
    bound: str  # what stands between its brackets
    width: int  # of an item, in bytes
    content: Bytes | TflopsError


def model_arrays(data: Bytes, *, is_c: bool) -> Iterator[tuple[str, Bytes | TflopsError]]:
    """Yield the name of each array that holds a model, with its bytes or with an error."""
    if not is_c and not _mentions_a_model(data):
        return
    bounds.enforce("a C source's bytes", data.size, bounds.C_SOURCE_BYTES)
    code = _ArrayScanner(live_code(text_pieces(data)))
    arrays = list(code.arrays())
    # A name repeats where #if picks one of several models; each then has its own length.
    unique = UniqueNames()
    seen = Counter[str]()
    for array in arrays:
        lengths = _DeclaredLengths(code.constants, seen[array.name])
        seen[array.name] += 1
        yield unique(array.name), lengths.checked(array)
    # In another language, what looks like a comment of C may be none.
    if code.has_unread_model or not (arrays or is_c):
        raise TflopsError(_UNSUPPORTED_NOTATION)


def _mentions_a_model(data: Bytes) -> bool:
    """Whether the first bytes of a model appear anywhere in the text, in any notation."""
    before = ""
    for piece in text_pieces(data):
        text = before + piece
        if _find(MODEL_START, text) or _find(OTHER_START, text):
            return True
        before = text[-_CONTEXT:]
    return False


def _find(start: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Return `start.search(text)`, but save time by searching only around a possible identifier."""
    searched = 0
    for hit in IDENTIFIER.finditer(text):
        if hit.start() >= searched:
            searched = hit.start() + _CONTEXT // 2
            window = max(0, hit.start() - _CONTEXT // 2), searched + _CONTEXT // 2
            if found := start.search(text, *window):
                return found
    return None


def _list_end(text: str) -> int | None:
    """Return the position at which a list ends, or None if that is not in this text.

    Looking for the single characters first is twenty times as quick as the pattern alone.
    """
    found = any(mark in text for mark in "}];") and _LIST_END.search(text)
    return found.start() if found else None


class _ArrayScanner:
    """Reads the code once, a piece at a time, and collects its model arrays and its constants."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text = ""
        self.constants = defaultdict[str, list[int | None]](list)
        self.has_unread_model = False

    def arrays(self) -> Iterator[_Array]:
        while start := self._next_model():
            before = self._text[: start.start()]
            self._text = self._text[start.start() :]
            self._note_other_code(before)
            before = before[-_CONTEXT:].replace(CONDITIONAL, "\n")
            declared = next(filter(None, (each.search(before) for each in _DECLARATIONS)), None)
            name, bound = declared.group("name", "bound") if declared else ("array", "")
            notation = str(start.lastgroup)
            width = 1 if notation == "string" else int(notation.removeprefix("words_"))
            is_bracketed = before.rstrip().endswith(("{", "["))
            content: Bytes | TflopsError
            try:
                content = spool(
                    self._string_bytes()
                    if notation == "string"
                    else self._list_bytes(width, is_bracketed)
                )
            except TflopsError as error:
                content = error
                self._text = self._text[len(start[0]) :]
            yield _Array(name, bound.strip(), width, content)

    def _read_more(self) -> bool:
        """Add the next piece to the text. Return False at the end of the file."""
        piece = next(self._pieces, None)
        self._text += piece or ""
        return piece is not None

    def _next_model(self) -> re.Match[str] | None:
        while not (start := _find(MODEL_START, self._text)):
            cut = max(
                self._text.rfind(mark, 0, max(0, len(self._text) - _CONTEXT)) for mark in ";,\n"
            )
            self._note_other_code(self._text[: cut + 1])
            self._text = self._text[cut + 1 :]
            if not self._read_more():
                self._note_other_code(self._text)
                return None
        return start

    def _note_other_code(self, text: str) -> None:
        """Record the integer constants in code outside the arrays, and any unsupported model."""
        for name, value in _CONSTANT.findall(text.replace("\n{", "{")):
            self.constants[name].append(number_in(value))
        self.has_unread_model = self.has_unread_model or bool(_find(OTHER_START, text))

    def _list_bytes(self, width: int, needs_closing: bool) -> Iterator[bytes]:
        """Consume a list of numbers of `width` bytes each, and yield their bytes."""
        while (end := _list_end(self._text)) is None:
            whole, comma, self._text = self._text.rpartition(",")
            if comma:
                yield listed_bytes(whole, width)
            if not self._read_more():
                if needs_closing:
                    raise TflopsError("truncated: the array has no closing brace")
                self._text += ";"
        whole, comma, last = self._text[:end].rpartition(",")
        if comma:
            yield listed_bytes(whole, width)
        if last := last.replace(CONDITIONAL, "").strip():
            yield listed_bytes(last, width)
        self._text = self._text[end + 1 :]

    def _string_bytes(self) -> Iterator[bytes]:
        """Consume adjacent string literals, which the compiler joins, and yield their bytes."""
        while True:
            at = 0
            contents = []
            while found := _LITERAL.match(self._text, at):
                contents.append(found[1][1:-1])
                at = found.end()
            yield unescaped(*contents)
            self._text = self._text[at:]
            if self._text.strip() or not self._read_more():
                break
        if self._text.lstrip().startswith(("#if", "+", '"', "'")):
            raise TflopsError(_UNSUPPORTED_NOTATION)


class _DeclaredLengths(NamedTuple):
    """The lengths that the code states for the `nth` array of a name."""

    constants: dict[str, list[int | None]]
    nth: int

    def checked(self, array: _Array) -> Bytes | TflopsError:
        """Return the array's bytes, or an error if the code declares another length for it.

        A length may count bytes or items, and may leave out the padding of the last item.
        """
        if isinstance(array.content, TflopsError):
            return array.content
        size = array.content.size
        width = array.width
        bound = number_in(array.bound) or next(iter(self._values([array.bound])), None)
        lengths = self._values([array.name + suffix for suffix in _LENGTH_SUFFIXES])
        # A smaller `model_size` is something else, such as the side of an image.
        sizes = self._values([array.name + suffix for suffix in _SIZE_SUFFIXES])
        stated = lengths + [each for each in sizes if each >= size]
        acceptable = {*range(size - width + 1, size + 1), size // width, bound}
        if bound is not None and bound * width < size:
            stated = [bound * width]
        elif not stated or acceptable.intersection(stated):
            return array.content
        return TflopsError(f"it declares {stated[0]:,} bytes, but the array holds {size:,}")

    def _values(self, names: list[str]) -> list[int]:
        listed = (self.constants.get(name, [])[self.nth : self.nth + 1] for name in names)
        return [value for values in listed for value in values if value is not None]


def listed_bytes(items: str, width: int) -> bytes:
    """Return the bytes of a comma-separated list of numbers, each `width` bytes wide.

    A long list of bytes has only a few hundred distinct items. Each of those is parsed once, and
    numpy looks up the rest.
    """
    keys = (
        _items_as_integers(items.encode()) if width == 1 and len(items) > _TABLE_SIZES[0] else None
    )
    found = None if keys is None else _parse_distinct_items(keys)
    return found or b"".join([word_bytes(item, width) for item in items.split(",")])


def _parse_distinct_items(keys: NDArray[np.uint64]) -> bytes | None:
    """Return the byte for each key, through a hash table. None if every table size collides."""
    for size in _TABLE_SIZES:
        slots = (keys % size).astype(np.intp)
        table = np.zeros(size, "<u8")
        table[slots] = keys
        if np.array_equal(table[slots], keys):  # no two items share a slot
            values = np.zeros(size, np.uint8)
            used = np.flatnonzero(table)
            values[used] = [word_bytes(item.decode(), 1)[0] for item in table[used].view("S8")]
            return values[slots].tobytes()
    return None


def _items_as_integers(text: bytes) -> NDArray[np.uint64] | None:
    """Return each item's characters packed into one uint64, such as the four of `0x1c`.

    Return None unless every item is a single word of at most eight characters.
    """
    in_a_word = np.frombuffer(text + b",", np.uint8) > _COMMA
    words = np.count_nonzero(in_a_word[:-1] > in_a_word[1:])
    packed = np.frombuffer(bytes(_KEY_BYTES) + text.translate(None, b" \t\n") + b",", np.uint8)
    characters = packed[_KEY_BYTES:]
    ends = np.flatnonzero(characters == _COMMA)
    lengths = np.diff(ends, prepend=-1) - 1
    if (
        words != len(ends)
        or characters.min() < _COMMA
        or not 0 < lengths.min() <= lengths.max() <= _KEY_BYTES
    ):
        return None
    before_each_comma = sliding_window_view(packed, _KEY_BYTES).view("<u8")[:, 0]
    keys: NDArray[np.uint64] = before_each_comma[ends] >> (8 * (_KEY_BYTES - lengths)).view("u8")
    return keys
