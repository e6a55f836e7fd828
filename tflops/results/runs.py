"""Find runs of equal modules, such as the thirty layers of a transformer."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

SHORTEST_RUN = 3
_NUMBERED = re.compile(r"(?P<stem>.*?)(?P<mark>[_.-]?)(?P<number>[0-9]{1,9})(?P<end>[^0-9]*)")


class Run(NamedTuple):
    name: str  # such as "layer_0 to _29 (30 layers)"
    members: list[str]


def runs_among(names: Sequence[str], are_equal: Callable[[str, str], bool]) -> Iterator[Run]:
    """Yield each run of equal modules whose names differ only by consecutive numbers."""
    numbered = [found for name in names if (found := _NUMBERED.fullmatch(name))]
    numbered.sort(key=lambda each: (_series(each), int(each["number"])))
    runs: list[list[re.Match[str]]] = []
    for each in numbered:
        if runs and _follows(runs[-1][-1], each) and are_equal(runs[-1][0].string, each.string):
            runs[-1].append(each)
        else:
            runs.append([each])
    for run in runs:
        if len(run) >= SHORTEST_RUN:
            last = run[-1].string.removeprefix(run[-1]["stem"])
            yield Run(f"{run[0].string} to {last} ({len(run):,} layers)", [e.string for e in run])


def _series(name: re.Match[str]) -> tuple[str, str, str]:
    return name["stem"], name["mark"], name["end"]


def _follows(before: re.Match[str], after: re.Match[str]) -> bool:
    return _series(before) == _series(after) and int(after["number"]) == int(before["number"]) + 1
