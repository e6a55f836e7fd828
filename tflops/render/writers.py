"""The output formats. Each command has a table of writers by format, which its help lists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tflops.render.layout import Part, for_markdown_page, for_terminal
from tflops.saved.data import as_csv, as_json, as_jsonl

Writer = Callable[..., str | Iterable[str]]  # takes a command's results, and last a `Style`
Records = tuple[Iterable[Mapping[str, Any]], Sequence[str]]  # with their columns
FOR_PEOPLE = ("table", "markdown", "html")
WITH_NOTES = (*FOR_PEOPLE, "json")  # other formats have no notes, so doubts go to standard error
STREAMING = ("jsonl", "csv")  # a row is written as soon as it is counted


def writers_for(
    parts: Callable[..., Iterable[Part]],
    document: Callable[..., Any],
    records: Callable[..., Records] | None = None,
) -> dict[str, Writer]:
    """Make the writers for the usual formats.

    `parts` gives the table and Markdown, `document` gives JSON, and `records` gives JSON Lines and
    CSV. Each takes a command's results, and `parts` takes the style after them.
    """
    found: dict[str, Writer] = {
        "table": lambda *given: for_terminal(parts(*given), given[-1]),
        "json": lambda *given: as_json(document(*given[:-1])),
    }
    if records:
        found["jsonl"] = lambda *given: as_jsonl(records(*given[:-1])[0])
        found["csv"] = lambda *given: as_csv(*records(*given[:-1]))
    return found | {"markdown": lambda *given: for_markdown_page(parts(*given))}
