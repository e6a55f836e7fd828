"""Tables as HTML. One table of each page can be sorted and filtered, which `page.js` does."""

import re
from collections.abc import Sequence
from functools import cache

from tflops.render.layout import Column, Table, for_html
from tflops.results.certainty import Reading

_LONG_NUMBER = re.compile("(?<![.0-9])[0-9]{4,}")
_SPACES_PER_LEVEL = 2
_INDENT_PER_LEVEL = 0.7  # em


def plain_table(table: Table, kind: str = "") -> str:
    """Write a table. `kind` is a class in `page.css`."""
    headers = [_header(column, for_html(column.title)) for column in table]
    rows = ["<tr>"] * len(table[0].cells)
    return _table(f' class="{kind}"' if kind else "", headers, rows, table)


def searchable_table(
    table: Table, names: Sequence[str], kind: str, sorted_by: str = "", counts: str = "rows"
) -> str:
    """Write the table that can be sorted and filtered, with the filter above it.

    Args:
        table: The columns.
        names: The name of each row, in which the filter finds a text at any position.
        kind: A class in `page.css`.
        sorted_by: The start of the title of the column that is sorted when the page opens.
        counts: What the filter counts. With `models`, rows of the same name count once.
    """
    search = '<input type="search" id="filter" placeholder="Filter" aria-label="Filter the rows">'
    tally = f'<output id="shown" data-sort="{sorted_by}" data-counts="{counts}"></output>'
    headers = [_header(column, f"<button>{for_html(column.title)}</button>") for column in table]
    rows = [f'<tr data-name="{for_html(name)}">' for name in names]
    return search + tally + _table(f' id="rows" class="{kind}"', headers, rows, table)


def why_not_exact(table: Table, position: int) -> str:
    """Give the reason for each figure in one row of a table that is not exact."""
    titles: dict[str, list[str]] = {}
    for column in table:
        if column.readings and (reason := _reason(column.readings[position])):
            titles.setdefault(reason, []).append(column.title)
    return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in titles.items())


def _reason(reading: Reading | None) -> str | None:
    return None if reading is None or reading.is_exact else reading.reason


def _table(attributes: str, headers: Sequence[str], row_tags: Sequence[str], table: Table) -> str:
    rows = zip(row_tags, *map(_cells, table), strict=True)
    body = "\n".join(f"{''.join(row)}</tr>" for row in rows)
    content = f"<thead><tr>{''.join(headers)}</tr></thead><tbody>\n{body}</tbody>"
    return f'<div class="scroll"><table{attributes}>{content}</table></div>'


def _header(column: Column, content: str) -> str:
    return f"<th>{content}</th>" if column.numeric else f'<th class="text">{content}</th>'


def _cells(column: Column) -> list[str]:
    if column.numeric:
        readings = column.readings or [None] * len(column.cells)
        return list(map(_number_cell, column.cells, readings))
    return list(map(cache(_text_cell), column.cells, column.whole or column.cells))


def _number_cell(text: str, reading: Reading | None) -> str:
    """Write a figure. Its text may be rounded, so the exact value goes with it for sorting."""
    text = _LONG_NUMBER.sub(lambda number: f"{int(number[0]):,}", text)
    attributes = ""
    if reading is not None and (reading.is_exact or reading.at_least):
        attributes += f' data-value="{reading.counted}"'
    if reason := _reason(reading):
        attributes += f' title="{for_html(f"{text} ({reason})")}"'
    return f"<td{attributes}>{for_html(text)}</td>"


def _text_cell(text: str, whole: str) -> str:
    """Write a text. Its indentation becomes a margin, which also holds for a wrapped line."""
    words = text.lstrip(" ")
    content = for_html(words)
    if level := (len(text) - len(words)) // _SPACES_PER_LEVEL:
        content = f'<span style="margin-left:{level * _INDENT_PER_LEVEL:.1f}em">{content}</span>'
    title = "" if whole in (text, words) else f' title="{for_html(whole)}"'
    return f'<td class="text"{title}>{content}</td>'
