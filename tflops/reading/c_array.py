"""Models written as C or C++ byte arrays."""

import re
from collections import Counter
from collections.abc import Iterator

from tflops.errors import TflopsError

# Strings are matched only so that a comment marker inside one is left alone.
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?', re.S)
_OPENING = re.compile(r"\{\s*+(?=[0-9'])")
_DECLARATION = re.compile(r"\b(\w++)\s*+\[([^][;]*+)\][^][;{}]*+\Z")
_STD_ARRAY = re.compile(r"array\s*<[^,<>]*+,([^<>]*+)>\s*+(\w++)[^;{}]*+\{?\s*+\Z")
_CONSTANT = re.compile(r"\b(\w++)(?:\s*+=\s*+|[ \t]++|\s*+\{)(\d\w{0,20}+)(?=[ \t]*+(?:[;}\n]|\Z))")
_LENGTH_SUFFIXES = ("_len", "_size", "_length", "_LEN", "_SIZE", "Len", "Size", "Length")
_CHUNK = 2**20


def model_arrays(source: str) -> Iterator[tuple[str, bytes | TflopsError]]:
    """The name of each array that holds a model, with its bytes or what is wrong with them."""
    if "{" not in source:
        return
    code = _COMMENT_OR_STRING.sub(" ", source.replace("\\\n", ""))
    arrays, rest, at = [], [], 0
    while opening := _OPENING.search(code, at):
        end = code.find("}", opening.end())
        end = len(code) if end < 0 else end
        rest.append(code[at : opening.start()])
        if _starts_like_a_model(code[opening.end() : min(end, opening.end() + 4096)]):
            arrays.append((*_declared(rest[-1][-1000:]), opening.end(), end))
        elif end - opening.end() < 24:
            rest.append(code[opening.start() : end + 1])  # as in `int length{1234};`
        at = end + 1
    if not arrays:
        return
    constants: dict[str, list[str]] = {}
    for name, value in _CONSTANT.findall("\n".join([*rest, code[at:]]).replace("\n{", "{")):
        constants.setdefault(name, []).append(value)

    # A name repeats where #if picks one of several models; each then has its own length.
    seen: Counter[str] = Counter()
    for name, bound, start, end in arrays:
        nth = seen[name]
        seen[name] += 1
        keys = [bound, *(name + suffix for suffix in _LENGTH_SUFFIXES)]
        stated = [bound, *(v for key in keys for v in constants.get(key, [])[nth : nth + 1])]
        unique = f"{name}#{nth + 1}" if nth else name
        try:
            yield unique, _checked_bytes(code, start, end, stated)
        except TflopsError as error:
            yield unique, error


def _declared(before: str) -> tuple[str, str]:
    """The name, and the text between the brackets, of the declaration that ends `before`."""
    if found := _DECLARATION.search(before):
        return found[1], found[2].strip()
    if found := _STD_ARRAY.search(before):
        return found[2], found[1].strip()
    return "array", ""


def _starts_like_a_model(body: str) -> bool:
    return [_integer(token) for token in body.split(",", 8)[4:8]] == list(b"TFL3")


def _checked_bytes(code: str, start: int, end: int, stated: list[str]) -> bytes:
    if end == len(code):
        raise TflopsError("truncated: the array has no closing brace")
    data = bytearray()
    known: dict[str, int] = {}
    while start < end:  # in chunks, because a token takes 50 times the memory of its byte
        comma = code.find(",", start + _CHUNK, end)
        stop = end if comma < 0 else comma
        tokens = code[start:stop].split(",")
        if stop == end and not tokens[-1].strip():
            tokens.pop()
        known.update({token: _byte(token) for token in set(tokens).difference(known)})
        data += bytes(map(known.__getitem__, tokens))
        start = stop + 1
    for length in map(_integer, stated):
        if length is not None and length != len(data):
            raise TflopsError(f"it declares {length:,} bytes, but the array holds {len(data):,}")
    return bytes(data)


def _byte(token: str) -> int:
    value = _integer(token)
    if value is None or not -128 <= value <= 255:
        raise TflopsError(f"the array holds {token.strip()[:30]!r}, which is not a byte")
    return value & 255


def _integer(token: str) -> int | None:
    text = token.strip().lower()
    if found := re.fullmatch(r"'\\x([0-9a-f]{1,2})'", text):
        return int(found[1], 16)
    found = re.fullmatch(r"(-?)(?:(0x[0-9a-f]{1,16}|[1-9][0-9]{0,18})|(0[0-7]{0,20}))[ul]*", text)
    if not found:
        return None
    return int(found[1] + found[2], 0) if found[2] else int(found[1] + found[3], 8)
