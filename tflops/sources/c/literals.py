"""Recognize and parse a model's bytes in source code: lists of numbers, and string literals."""

import re
from functools import lru_cache

from tflops.base.errors import TflopsError

_CAST = r"(?:\(\s*+[a-z_][\w: ]{0,24}+\)\s*+|[a-z_][\w:<> ]{0,40}+\(\s*+)?"
_SUFFIX = r"(?:[ul]{1,3}|_?[ui](?:8|16|32|64))?"
_CHARACTER = r"'(?:\\x[0-9a-f]{1,2}|\\[0-7]{1,3}|\\.|[^\\])'"
_TOKEN = re.compile(
    rf"{_CAST}(?:(-?)\s*(0x[0-9a-f]{{1,16}}|0b[01]{{1,64}}|[0-9]{{1,22}}){_SUFFIX}|({_CHARACTER}))"
    r"\s*\)?(?:\.tobyte\(\))?",
    re.I,
)
_ESCAPE_TO_CONVERT = re.compile(r"\\(?:\\|x([0-9a-fA-F])(?![0-9a-fA-F])|([^\\\n0-7xabfnrtv'\"]))")

# A model starts with a small offset and the identifier, so its third and fourth bytes are zero.
_ITEM = rf"{_CAST}(?:-?\w{{1,24}}+|{_CHARACTER})\)?(?:\.tobyte\(\))?"
_CUT = r"""(?:["']\s*+b?["']){0,3}"""  # where one string literal ends and the next begins
_NEXT = r"\s*+,\s*+"


def _number_list(*values: int) -> str:
    """Return a pattern that matches a list of these numbers, in any base."""

    def one(value: int) -> str:
        forms = [f"0x0*{value:x}", str(value), f"0+{value:o}", f"0b0*{value:b}"]
        if value < 256:
            forms += [rf"'\\x0?{value:x}'", rf"'\\0*{value:o}'", f"'{re.escape(chr(value))}'"]
        return rf"{_CAST}(?:{'|'.join(forms)}){_SUFFIX}(?!\w)\)?(?:\.tobyte\(\))?"

    return _NEXT.join(map(one, values))


def _escaped(*values: int) -> str:
    """Return a pattern for these bytes in a string literal, which may be split between them."""
    forms = (rf"(?:\\x0?{v:x}|\\0*{v:o}|{re.escape(chr(v))})" for v in values)
    return _CUT.join(forms)


_ANY_ESCAPED = r"(?:\\x[0-9a-f]{1,2}|\\[0-7]{1,3}|\\.|[^\\\n])"
# The name of each group gives the notation: a string, or words of so many bytes.
MODEL_START = re.compile(
    rf"""(?P<string>["']{_ANY_ESCAPED}{{2}}{_escaped(0, 0, *b"TFL3")})"""
    rf"|(?<![\w'-])(?:(?P<words_1>{_ITEM}{_NEXT}{_ITEM}{_NEXT}{_number_list(0, 0, *b'TFL3')})"
    rf"|(?P<words_2>{_ITEM}{_NEXT}{_number_list(0, 0x4654, 0x334C)})"
    rf"|(?P<words_4>{_ITEM}{_NEXT}{_number_list(0x334C4654)})"
    r"|(?P<words_8>0x334c46540000[0-9a-f]{4}))",
    re.I,
)
# The identifier alone, which is much quicker to look for.
IDENTIFIER = re.compile(
    rf"(?:T|54|124){_CUT}(?i:{_escaped(*b'FL3')})|"
    r"4654|860636756|5446|FRGTD|(?:54|84|124|1010100|'T')(?:\D|[iu]8|int8){0,40}?"
    r"0*(?:[xXbB]0*)?(?:46|70|106|1000110|'F')"
)

_GAP = r"(?:[\W_]|0x|[g-z][a-z]*+(?:8_t|8)?|byte|db|dcb){0,24}?"
# Notations that tflops notices and does not read: hex dumps, assembly, Base64, swapped words.
OTHER_START = re.compile(
    "|".join(
        [
            _GAP.join([r"00?", r"00?", "54", "46", "4c", "33"]),
            _GAP.join([r"\b0", r"\b0", r"\b84", r"\b70", r"\b76", r"\b51(?![0-9])"]),
            _GAP.join([r"(?:0000|\b0x[0-9a-f]{1,4}|0000[0-9a-f]{4})", r"(?:334c4654|54464c33)"]),
            r"(?-i:AAFRGTD[M-P])",
            r"(?:\\u0000|\\0|\\x00){2}TFL3",
        ]
    ),
    re.I,
)


def number_in(token: str) -> int | None:
    """Return the value of one item of a list, ignoring any cast, or None if it is no number."""
    if not (found := _TOKEN.fullmatch(token.strip())):
        return None
    sign, digits, character = found.groups()
    if character:
        return unescaped(character[1:-1])[0]
    is_octal = re.fullmatch("0[0-9]+", digits)
    if is_octal and not re.fullmatch("[0-7]+", digits):
        return None
    return int(sign + digits, 8 if is_octal else 0)


@lru_cache(maxsize=2**16)
def word_bytes(token: str, width: int) -> bytes:
    """Return one item of a list as `width` little-endian bytes."""
    value = number_in(token)
    limit = 1 << 8 * width
    if value is None or not -limit // 2 <= value < limit:
        what = "a byte" if width == 1 else f"a {8 * width}-bit word"
        raise TflopsError(f"the array holds {token.strip()[:30]!r}, which is not {what}")
    return (value % limit).to_bytes(width, "little")


def unescaped(*contents: str) -> bytes:
    """Return the bytes of adjacent string literals, given the text between their quotes."""
    content = "\\\n".join(contents)  # an escaped line end stands for nothing, but ends an escape

    def as_python_escape(found: re.Match[str]) -> str:
        """Convert a C escape. Python's differ only in needing two hex digits, and lacking `\\?`."""
        if found[2] not in (None, "?"):
            raise TflopsError(f"a string holds {found[0]!r}, which is not a byte")
        return f"\\x0{found[1]}" if found[1] else found[2] or found[0]

    try:
        if re.search(r"\\[4-7][0-7][0-7]", content.replace("\\\\", "")):
            raise ValueError
        python_text = _ESCAPE_TO_CONVERT.sub(as_python_escape, content).encode("ascii")
        return python_text.decode("unicode_escape").encode("latin-1")
    except ValueError:
        raise TflopsError("a string holds something that is not a byte") from None
