"""Keep text from a model as text, whatever reads the output."""

import html
import re

from tflops.text import printable

# An underscore inside a word marks nothing up, so CONV_2D stays readable.
_MARKUP = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[#+=-]"


def for_html(text: str) -> str:
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()


def for_markdown(text: str) -> str:
    return re.sub(_MARKUP, r"\\\g<0>", html.escape(printable(text), quote=False))
