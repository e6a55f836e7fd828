"""Remove the comments and the `#if 0` branches from source code, as a preprocessor would.

A source file with a model in it can be very large, so the text is handled in pieces.
"""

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
_CONSTANT_CONDITIONS = {"0": False, "false": False, "1": True, "true": True}


def text_pieces(data: Bytes) -> Iterator[str]:
    """Yield the text in pieces that end after a line or, in a very long line, after a comma."""
    file = open_text(BufferedReader(BytesFile(data)), data.read(0, _SAMPLE_BYTES))
    pending: list[str] = []
    can_cut_at_comma = True  # no comma in the pending text can be in a string or a comment
    while text := file.read(_PIECE_CHARACTERS):
        can_cut_at_comma = can_cut_at_comma and _has_no_string_or_comment(text)
        if cut := text.rfind("\n") + 1 or (text.rfind(",") + 1 if can_cut_at_comma else 0):
            yield "".join([*pending, text[:cut]])
            pending = []
            text = text[cut:]
            can_cut_at_comma = _has_no_string_or_comment(text)
        pending.append(text)
    yield "".join(pending)


def _has_no_string_or_comment(text: str) -> bool:
    return not any(mark in text for mark in "\"'/")


def live_code(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the code without line continuations, comments and dead branches."""
    return _without_dead_branches(_without_comments(_with_lines_joined(pieces)))


def _with_lines_joined(pieces: Iterable[str]) -> Iterator[str]:
    pending: list[str] = []
    for piece in pieces:
        pending.append(piece.replace("\\\n", ""))
        if not piece.endswith("\\\n"):
            yield "".join(pending)
            pending = []
    yield "".join(pending)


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
    """Drop the branches that `#if 0` or `#if 1` rules out. Keep all those of other conditions."""
    conditions = _Conditions()
    for piece in pieces:
        kept = []
        at = 0
        for directive in _DIRECTIVE.finditer(piece) if "#" in piece else ():
            if conditions.is_live:
                kept.append(piece[at : directive.start()])
            is_decided = conditions.follow(directive[1], directive[2].strip(" \t()"))
            if conditions.is_live and not is_decided:
                kept.append(CONDITIONAL)
            at = directive.end()
        yield "".join([*kept, piece[at:]] if conditions.is_live else kept)


class _IfGroup:
    """The state of one `#if` ... `#endif` group."""

    def __init__(self, inside_live_code: bool) -> None:
        self.is_settled = not inside_live_code  # no later branch can be compiled
        self.is_decided = True  # every condition that mattered so far was a constant
        self.is_live = False  # the current branch may be compiled


class _Conditions:
    """The nested `#if` groups around the current line."""

    def __init__(self) -> None:
        self._groups: list[_IfGroup] = []

    @property
    def is_live(self) -> bool:
        return not self._groups or self._groups[-1].is_live

    def follow(self, directive: str, condition: str) -> bool:
        """Apply a directive. Return whether the file alone decides which branch is compiled."""
        if directive.startswith("if"):
            self._groups.append(_IfGroup(self.is_live))
        if not self._groups:
            return True
        if directive == "endif":
            return self._groups.pop().is_decided
        group = self._groups[-1]
        truth = True if directive == "else" else _CONSTANT_CONDITIONS.get(condition)
        group.is_decided = group.is_decided and (group.is_settled or truth is not None)
        group.is_live = not group.is_settled and truth is not False
        group.is_settled = group.is_settled or truth is True
        return group.is_decided
