"""Pair the rows of two reports by what they do, since positions shift and names change."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import takewhile

from tflops.results.row import Row

Key = Callable[[Row], Hashable]


def work(row: Row) -> Hashable:
    """A key that is equal for rows that do the same thing at the same cost."""
    operands = row.inputs, row.outputs, row.precision
    return row.type, operands, row.runs, row.cost, row.flops, row.params


def changed_pairs(old: Sequence[Row], new: Sequence[Row]) -> list[tuple[Row | None, Row | None]]:
    """The rows that differ. A row with no partner was removed or added."""
    partners = _common_ends(old, new)

    def match_by(key: Key) -> None:
        _match(partners, list(map(key, old)), list(map(key, new)))

    match_by(lambda row: (work(row), row.name))
    match_by(work)
    # What is left has changed. Pair it within the stretch between two unchanged rows, if possible.
    old_stretches = _stretches({i: i for i in partners}, len(old))
    new_stretches = _stretches({j: i for i, j in partners.items()}, len(new))
    likenesses: tuple[Key, ...] = (
        lambda row: (row.type, row.params, row.options),
        lambda row: (row.type, row.name),
        lambda row: row.type,
    )
    for key in likenesses:
        _match(
            partners,
            list(zip(old_stretches, map(key, old), strict=True)),
            list(zip(new_stretches, map(key, new), strict=True)),
        )
    # Branches may have swapped places, so the rest pairs wherever it stands.
    match_by(lambda row: (row.type, row.name) if row.name else id(row))
    match_by(lambda row: (row.type, row.scope) if row.scope else id(row))
    match_by(lambda row: (row.type, row.inputs[:2], row.outputs))
    match_by(lambda row: (row.type, row.inputs[:1], row.options) if row.macs else id(row))

    taken = set(partners.values())
    pairs = [(row, new[partners[i]] if i in partners else None) for i, row in enumerate(old)]
    changed = [(a, b) for a, b in pairs if b is None or work(a) != work(b)]
    return [*changed, *((None, row) for j, row in enumerate(new) if j not in taken)]


def _common_ends(old: Sequence[Row], new: Sequence[Row]) -> dict[int, int]:
    """Pair the equal rows at both ends, which settles which of several alike was inserted."""

    def alike(pair: tuple[int, int]) -> bool:
        return work(old[pair[0]]) == work(new[pair[1]])

    def also_named_alike(pair: tuple[int, int]) -> bool:
        return alike(pair) and old[pair[0]].name == new[pair[1]].name

    head = dict(takewhile(also_named_alike, zip(range(len(old)), range(len(new)), strict=False)))
    rests = (reversed(range(len(head), len(rows))) for rows in (old, new))
    return head | dict(takewhile(alike, zip(*rests, strict=False)))


def _match(partners: dict[int, int], old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
    """Pair, in order, the free rows whose keys are equal."""
    taken, waiting = set(partners.values()), defaultdict[Hashable, deque[int]](deque)
    for j, key in enumerate(new):
        if j not in taken:
            waiting[key].append(j)
    for i, key in enumerate(old):
        if i not in partners and waiting.get(key):
            partners[i] = waiting[key].popleft()


def _stretches(anchors: dict[int, int], count: int) -> list[int]:
    """For each row, the last anchor before it."""
    anchor = -1
    return [anchor := anchors.get(i, anchor) for i in range(count)]
