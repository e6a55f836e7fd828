"""Shorten the names of layers, tensors and files, so that they fit and still differ."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tflops.base.text import printable, shared_start
from tflops.measure.patterns.scopes import is_pytorch
from tflops.render.layout import Column, Style, Table, display_width, room_beside, shortened
from tflops.results.row import Row, label_of

_WIDEST_TABLE, _NARROWEST_NAME = 100, 16
_PYTORCH_CLASS = re.compile(r"^_*[A-Z][A-Za-z0-9]*_")  # before the name of its attribute


def without_shared_folder(names: Sequence[str]) -> tuple[str, list[str]]:
    """Split names into the folder or archive that they all start with, and the rest of each."""
    shared = re.match(r".*(?:[/\\]|::)", "".join(shared_start(names)), re.S)
    folder = shared[0] if shared and len(names) > 1 else ""
    return folder, [name.removeprefix(folder) for name in names]


def distinct_short_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten names to their ends. If two would then be equal, keep the part where they differ."""
    if max(map(len, names), default=0) <= width:
        return list(names)
    alike = defaultdict[str, set[str]](set)
    for name in names:
        alike[name if len(name) <= width else f"...{name[3 - width :]}"].add(name)
    shown = {}
    for short, group in alike.items():
        if len(group) == 1:
            shown[group.pop()] = short
            continue
        start = max(0, len(shared_start(group)) - width // 6)
        for name in group:
            shown[name] = ("..." if start else "") + shortened(name[start:], width - 3)
    return [shown[name] for name in names]


def layer_name(row: Row, width: int = 40) -> str:
    """Return what the user's code calls an operator: the last levels of its scope."""
    if "/" not in (path := row.scope or row.name.partition(";")[0]):
        return path
    _, *levels = path.split("/")
    between = "." if row.scope and is_pytorch(row.name) else "/"
    if between == ".":
        levels = [_PYTORCH_CLASS.sub("", level) for level in levels]
    name = levels.pop()
    while levels and len(levels[-1]) + len(name) < width:
        name = levels.pop() + between + name
    return name


def with_names(
    table: Table, rows: Sequence[Row], style: Style, *, at: int, spare: Sequence[str] = ()
) -> Table:
    """Insert a column of layer names into a table, in the room that the other columns leave."""
    width = min(style.width or _WIDEST_TABLE, _WIDEST_TABLE)
    wanted = min(_NARROWEST_NAME, max([len(layer_name(row)) for row in rows], default=0))
    if not wanted:
        return table
    table, room = (table, 40) if style.exact else room_beside(table, width, spare, wanted)
    room = max(room, 8)
    names = distinct_short_names([printable(layer_name(row, room)) for row in rows], room)
    names = [name if name.isascii() else _cut_to(name, room) for name in names]
    names += [""] * (len(table[0].cells) - len(rows))
    return [*table[:at], Column("Name", names, numeric=False), *table[at:]]


def _cut_to(name: str, cells: int) -> str:
    """Cut a name to a terminal's cells, of which some characters take two."""
    while display_width(name) > cells:
        name = "..." + name[4:]
    return name


def operator_and_layer(row: Row) -> str:
    """Name an operator for a sentence, such as `CONV_2D #0 (stem)`."""
    return f"{label_of(row)} ({name})" if (name := layer_name(row)) else label_of(row)
