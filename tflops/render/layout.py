"""The parts that output for people is made of, and how a terminal or Markdown shows them.

A part is a paragraph (a tuple of lines), a table (a list of columns) or a block of code. An empty
part is left out. Text from a model is escaped here, so the code that builds parts need not do so.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Literal, NamedTuple

from tflops.base.text import printable
from tflops.base.units import format_bytes
from tflops.results.certainty import Reading

Tone = Literal["plain", "strong", "good", "warning", "bad"]
_LONGEST_COMMENT = 65_000  # characters; GitHub refuses more than 65,536
_COLOURS = {"strong": "1", "good": "32", "warning": "33", "bad": "1;31"}
# An underscore inside a word marks nothing up, so CONV_2D stays readable.
_MARKUP = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[#+=-]"


class Column(NamedTuple):
    title: str
    cells: Sequence[str]
    numeric: bool = True
    whole: Sequence[str] = ()  # the full text of shortened cells, which a page shows on request
    readings: Sequence[Reading | None] = ()  # the figures behind the cells, by which a page sorts


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Code:
    """Lines to paste, which no format may wrap or mark up."""

    language: str
    lines: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.lines)


Table = list[Column]
Paragraph = tuple[Line, ...]
Part = Table | Paragraph | Code


@dataclass(frozen=True)
class Folded:
    """Parts that Markdown shows only on request."""

    title: str
    parts: Sequence[Part]


class Style(NamedTuple):
    """How to write a table. With `exact`, a count has every digit, and otherwise is in millions."""

    exact: bool = False
    width: int | None = None  # of the terminal
    colour: bool = False
    wide: bool = False

    @property
    def shows_all(self) -> bool:
        return self.wide or self.exact

    def unit(self, name: str) -> str:
        return name if self.exact else f"M{name}"

    def counts(self, total: int) -> Callable[[int | None], str]:
        """Return a function that writes counts, with as many decimals as suit their total."""
        decimals = min(6, max(1, 11 - len(str(abs(total)))))

        @cache
        def text(count: int | None) -> str:
            if count is None:
                return "?"
            if self.exact or not count:
                return str(count)
            rounded = f"{count / 1e6:.{decimals}f}"
            return rounded if rounded.strip("-0.") else "~0"

        return text

    def bytes(self, count: int | None) -> str:
        return "?" if count is None else format_bytes(count)

    def integers(self) -> Callable[[int | None], str]:
        return cache(lambda count: "?" if count is None else f"{count:{'' if self.exact else ','}}")


def for_terminal(parts: Iterable[Part], style: Style) -> str:
    def paint(line: Line) -> str:
        code = _COLOURS.get(line.tone) if style.colour else None
        return f"\x1b[{code}m{printable(line.text)}\x1b[0m" if code else printable(line.text)

    def block(part: Part) -> Iterable[str]:
        if isinstance(part, Code):
            return map(printable, part.lines)
        if isinstance(part, tuple):
            return map(paint, part)
        header, *rows = _aligned(part)
        return [paint(Line(header, "strong")), *rows]

    return "\n\n".join("\n".join(block(part)) for part in parts if part) + "\n"


def _aligned(table: Table) -> Iterator[str]:
    columns = [_padded([each.title, *each.cells], on_the_left=each.numeric) for each in table]
    return ("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _padded(cells: list[str], *, on_the_left: bool) -> list[str]:
    pad = str.rjust if on_the_left else str.ljust
    if (whole := "".join(cells)).isascii() and whole.isprintable():
        return list(map(pad, cells, repeat(max(map(len, cells)))))
    texts = list(map(printable, cells))
    widths = list(map(display_width, texts))
    widest = max(widths)
    return [
        pad(text, len(text) + widest - width) for text, width in zip(texts, widths, strict=True)
    ]


def room_beside(table: Table, width: int, spare: Sequence[str], wanted: int) -> tuple[Table, int]:
    """Make room in a table for one more column. Return the table, and the width that is free.

    The `spare` columns are dropped, in order, until the `wanted` width is free.
    """
    widths = {
        c.title: 2 + max(map(display_width, map(printable, {c.title, *c.cells}))) for c in table
    }
    for title in spare:
        if width - sum(widths.values()) < wanted:
            widths.pop(title, None)
    return [each for each in table if each.title in widths], width - sum(widths.values())


def display_width(text: str) -> int:
    """Return a text's width in a terminal, where a Chinese character takes two cells."""
    if text.isascii():
        return len(text)

    from wcwidth import wcswidth

    return int(wcswidth(text))


def shortened(text: str, width: int) -> str:
    """Cut out the middle of a text that is too long. Names and paths differ at their ends."""
    head = (width - 3) // 3
    return text if len(text) <= width else f"{text[:head]}...{text[head + 3 - width :]}"


def for_markdown_page(parts: Iterable[Part | Folded]) -> str:
    return "\n\n".join(_markdown_block(part) for part in parts if part) + "\n"


def for_a_comment(parts: Callable[[int | None], Iterable[Part | Folded]]) -> str:
    """Write Markdown that fits into a comment on a pull request.

    `parts` is called with the most rows to list, which goes down until the text is short enough.
    """
    for most in (None, 400, 200, 100, 50, 20, 10, 3, 1):
        if len(text := for_markdown_page(parts(most))) <= _LONGEST_COMMENT:
            return text
    return for_markdown_page(parts(0))


def _markdown_block(part: Part | Folded) -> str:
    if isinstance(part, Code):
        return "\n".join([f"```{part.language}", *map(printable, part.lines), "```"])
    if isinstance(part, Folded):
        content = for_markdown_page(part.parts)
        return f"<details><summary>{for_html(part.title)}</summary>\n\n{content}\n</details>"
    return (
        "  \n".join(map(_markdown_line, part)) if isinstance(part, tuple) else _markdown_table(part)
    )


def _markdown_line(line: Line) -> str:
    text = for_markdown(line.text.strip())
    return text if line.tone == "plain" else f"**{text}**"


def _markdown_table(table: Table) -> str:
    @cache
    def cell(text: str) -> str:
        words = text.lstrip(" ")
        plain = re.fullmatch(r"[+-]?[0-9.,]+(%| [a-zA-Z]+)?", words)
        return "&nbsp;" * (len(text) - len(words)) + (words if plain else for_markdown(words))

    rows = [
        [cell(column.title) for column in table],
        ["---:" if column.numeric else "---" for column in table],
        *zip(*(map(cell, column.cells) for column in table), strict=True),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def for_html(text: str) -> str:
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()


def for_markdown(text: str) -> str:
    return re.sub(_MARKUP, r"\\\g<0>", html.escape(printable(text), quote=False))
