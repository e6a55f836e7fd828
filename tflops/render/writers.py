"""The formats. Each command has a table of writers, from which its help is built too."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tflops.render.layout import Folded, Part, for_a_comment, for_markdown_page, for_terminal
from tflops.saved import data

# A writer takes a command's results and `style=`, and gives the text in chunks.
Writer = Callable[..., Iterable[str]]
Records = tuple[Iterable[Mapping[str, Any]], Sequence[str]]  # with their columns


FOR_PEOPLE = ("table", "markdown", "html")
WITH_NOTES = (*FOR_PEOPLE, "json")  # with another, standard error says that a count is incomplete
STREAMING = ("jsonl", "csv")  # a row is written as soon as it is counted


def table(parts: Callable[..., Iterable[Part]]) -> Writer:
    return lambda *results, style: [for_terminal(parts(*results, style), style)]


def markdown(parts: Callable[..., Iterable[Part | Folded]]) -> Writer:
    return lambda *results, style: [for_markdown_page(parts(*results, style))]


def comment(parts: Callable[..., Iterable[Part | Folded]]) -> Writer:
    return lambda *results, style: [for_a_comment(partial(parts, *results))]


def text(whole: Callable[..., str]) -> Writer:
    return lambda *results, style: [whole(*results)]


def json(document: Callable[..., Any]) -> Writer:
    return lambda *results, style: [data.as_json(document(*results))]


def jsonl(records: Callable[..., Records]) -> Writer:
    return lambda *results, style: data.as_jsonl(records(*results)[0])


def csv(records: Callable[..., Records]) -> Writer:
    return lambda *results, style: data.as_csv(*records(*results))
