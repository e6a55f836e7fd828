"""The rule table, for `tflops ops`."""

import re
from collections.abc import Sequence

from tflops.base.errors import no_such
from tflops.ops import RULES
from tflops.render.layout import Column, Line, Part, Style
from tflops.saved.data import Record

COLUMNS = ("type", "kind", "status", "formula")
_LEGEND = (
    "`in` and `out` are the elements of the input and the output.",
    "A formula that does not say MACs counts other operations.",
)


def records(name: str | None) -> list[Record]:
    """The operator of this name, or those whose names contain it, or all."""
    wanted = _letters(name or "")
    names = [each for each in RULES if each.lower() == (name or "").lower()]
    names = names or [each for each in RULES if _letters(each) == wanted]
    names = names or [each for each in RULES if wanted in _letters(each)]
    if not names:
        raise no_such("operator", str(name).upper(), RULES, list_all=False)
    rows = (
        (each, RULES[each].kind.value, RULES[each].status.value, RULES[each].formula)
        for each in names
    )
    return [dict(zip(COLUMNS, row, strict=True)) for row in sorted(rows)]


def _letters(name: str) -> str:
    """So that Keras's Conv2D finds CONV_2D."""
    return re.sub(r"[\s_-]", "", name.lower())


def parts(listed: Sequence[Record], _: Style) -> list[Part]:
    table = [Column(key.title(), [each[key] for each in listed], numeric=False) for key in COLUMNS]
    return [table, tuple(map(Line, _LEGEND))]
