"""Keep text from a model as text, whatever reads the output."""

import re

from tflops.text import printable

# An underscore inside a word marks nothing up, so CONV_2D stays readable.
_MARKUP = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[#+=-]"
_FORMULA = r"(^|;)(?=\s*[=+@-])"  # some spreadsheets split cells at a semicolon


def for_html(text: str) -> str:
    safe = _without_tags(text).replace('"', "&quot;").replace("'", "&#39;")
    return safe.encode("ascii", "xmlcharrefreplace").decode()


def for_markdown(text: str) -> str:
    return re.sub(_MARKUP, r"\\\g<0>", _without_tags(text))


def for_csv(text: str) -> str:
    safe = re.sub(_FORMULA, r"\1'", printable(text))
    return '"' + safe.replace('"', '""') + '"' if re.search('[",;]', safe) else safe


def _without_tags(text: str) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
