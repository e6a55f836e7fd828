"""Source code as a compiler sees it, without comments and dead branches, a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from io import BufferedReader

from tflops.base.text import open_text
from tflops.reading.data import Bytes
from tflops.sources.files import BytesFile

CONDITIONAL = "\n#if\n"  # stands where a condition that the file does not decide picks the code

_PIECE_CHARACTERS = 2**20
_SAMPLE_BYTES = 2**16
# The first form is the quickest, and serves wherever no quote follows a backslash.
STRING = r'"[^"\n]*+(?<!\\)"|"(?:[^"\\\n]++|\\.)*+"' r"|'(?:[^'\\\n]++|\\.)*+'"
# Strings are matched only so that a comment marker inside one is left alone.
_COMMENT_OR_STRING = re.compile(rf"//[^\n]*|/\*.*?(?:\*/|(?P<open>\Z))|(?P<string>{STRING})", re.S)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|ifdef|ifndef|elif|else|endif)\b([^\n]*)", re.M)
_TRUTHS = {"0": False, "false": False, "1": True, "true": True}


def pieces_of(data: Bytes) -> Iterator[str]:
    """The text, cut where no token is: after a line, or in a very long line after a comma."""
    file = open_text(BufferedReader(BytesFile(data)), data.read(0, _SAMPLE_BYTES))
    held: list[str] = []
    is_plain = True  # what is held has no string or comment that a comma could be part of
    while text := file.read(_PIECE_CHARACTERS):
        is_plain = is_plain and _is_plain(text)
        if cut := text.rfind("\n") + 1 or (text.rfind(",") + 1 if is_plain else 0):
            yield "".join([*held, text[:cut]])
            held, text = [], text[cut:]
            is_plain = _is_plain(text)
        held.append(text)
    yield "".join(held)


def _is_plain(text: str) -> bool:
    return not any(mark in text for mark in "\"'/")


def live_code(pieces: Iterable[str]) -> Iterator[str]:
    return _without_dead_branches(_without_comments(_with_lines_joined(pieces)))


def _with_lines_joined(pieces: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    for piece in pieces:
        held.append(piece.replace("\\\n", ""))
        if not piece.endswith("\\\n"):
            yield "".join(held)
            held = []
    yield "".join(held)


def _without_comments(pieces: Iterable[str]) -> Iterator[str]:
    in_comment = False

    def replacement(found: re.Match[str]) -> str:
        nonlocal in_comment
        in_comment = found["open"] is not None
        return found["string"] or " "

    for piece in pieces:
        if in_comment:
            piece = "/* " + piece
        yield _COMMENT_OR_STRING.sub(replacement, piece) if "/" in piece else piece


def _without_dead_branches(pieces: Iterable[str]) -> Iterator[str]:
    """`#if 0` and `#if 1` are decided. Every branch of any other condition is kept."""
    conditions = _Conditions()
    for piece in pieces:
        kept, at = [], 0
        for directive in _DIRECTIVE.finditer(piece) if "#" in piece else ():
            if conditions.is_live:
                kept.append(piece[at : directive.start()])
            is_decided = conditions.follow(directive[1], directive[2].strip(" \t()"))
            if conditions.is_live and not is_decided:
                kept.append(CONDITIONAL)
            at = directive.end()
        yield "".join([*kept, piece[at:]] if conditions.is_live else kept)


class _Level:
    def __init__(self, inside_live_code: bool) -> None:
        self.is_settled = not inside_live_code  # no later branch can be the one
        self.is_decided = True
        self.is_live = False


class _Conditions:
    def __init__(self) -> None:
        self._levels: list[_Level] = []

    @property
    def is_live(self) -> bool:
        return not self._levels or self._levels[-1].is_live

    def follow(self, directive: str, condition: str) -> bool:
        """Says whether the file alone decides this directive's group."""
        if directive.startswith("if"):
            self._levels.append(_Level(self.is_live))
        if not self._levels:
            return True
        if directive == "endif":
            return self._levels.pop().is_decided
        level = self._levels[-1]
        truth = True if directive == "else" else _TRUTHS.get(condition)
        level.is_decided = level.is_decided and (level.is_settled or truth is not None)
        level.is_live = not level.is_settled and truth is not False
        level.is_settled = level.is_settled or truth is True
        return level.is_decided
