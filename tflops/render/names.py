"""Names that are too long to show, cut down to the part that tells them apart."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tflops.render.layout import shortened
from tflops.text import shared_start


def without_shared_folder(names: Sequence[str]) -> tuple[str, list[str]]:
    """The folders or the archive that all the names start with, and the rest of each."""
    shared = re.match(r".*(?:[/\\]|::)", "".join(shared_start(names)), re.S)
    folder = shared[0] if shared and len(names) > 1 else ""
    return folder, [name.removeprefix(folder) for name in names]


def told_apart(names: Sequence[str], width: int) -> list[str]:
    """Each keeps its end. Where that makes two alike, they keep where they first differ, too."""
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
            shown[name] = "..." * bool(start) + shortened(name[start:], width - 3)
    return [shown[name] for name in names]
