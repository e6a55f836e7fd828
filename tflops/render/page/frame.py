"""The frame of a page, and its headings, paragraphs, cards and code."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tflops.render.layout import Code, Line, Part, for_html
from tflops.render.page.tables import plain_table


class Card(NamedTuple):
    """A figure in large type."""

    title: str
    text: str
    remark: str | None = None  # such as why the figure is not exact


def document(title: str, *sections: str) -> str:
    """Put sections of HTML into a page, together with its style and its script."""
    style, script = (
        Path(__file__).with_name(f"page.{kind}").read_text("ascii") for kind in ("css", "js")
    )
    # Only our own script may run, and nothing may be fetched, whatever a model's names hold.
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(filter(None, sections))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{for_html(title)} - tflops</title>
<style>{style}</style>
</head>
<body>
<h1>{for_html(title)}</h1>
{body}
<script>{script}</script>
</body>
</html>
"""


def heading(title: str) -> str:
    return f"<h2>{for_html(title)}</h2>"


def section(title: str, *parts: Part) -> str:
    """Write parts under a heading. If all of them are empty, write nothing."""
    return heading(title) + "\n".join(map(as_html, parts)) if any(parts) else ""


def as_html(part: Part) -> str:
    if not part:
        return ""
    if isinstance(part, Code):
        return "<pre>" + "\n".join(map(for_html, part.lines)) + "</pre>"
    return paragraphs(part) if isinstance(part, tuple) else plain_table(part)


def paragraphs(lines: Iterable[Line]) -> str:
    return "".join(f'<p class="{line.tone}">{for_html(line.text.strip())}</p>' for line in lines)


def answer(line: Line) -> str:
    """Write the line that answers the user's question, so that it stands out."""
    return f'<p class="answer {line.tone}">{for_html(line.text)}</p>'


def cards(figures: Sequence[Card]) -> str:
    def card(figure: Card) -> str:
        remark = f'<dd class="remark">{for_html(figure.remark)}</dd>' if figure.remark else ""
        return (
            f"<div><dt>{for_html(figure.title)}</dt><dd>{for_html(figure.text)}</dd>{remark}</div>"
        )

    return f"<dl>{''.join(map(card, figures))}</dl>" if figures else ""
