"""Pair the operators of two reports, to find which were added, removed or changed.

Positions shift when a layer is inserted, and converters rename tensors freely. So rows are paired
by what they do. For example, if the old model is A B C and the new one is A X B' C, then:

1. A and C pair with their equals, because they do the same work.
2. B pairs with B', because both lie between A and C and are of the same type.
3. X has no partner, and so was added.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from tflops.results.row import Row

RowKey = Callable[[Row], Hashable]
Pairs = dict[int, int]  # from a position among the old rows to a position among the new rows


def _work(row: Row) -> Hashable:
    """Return a key that is equal for rows that do the same thing at the same cost."""
    operands = row.inputs, row.outputs, row.precision
    return row.type, operands, row.runs, row.cost, row.flops, row.params


# Each list of keys goes from the strongest evidence to the weakest. `id(row)` pairs with nothing.
_UNCHANGED: list[RowKey] = [
    lambda row: (_work(row), row.name),
    _work,
]
_CHANGED_IN_PLACE: list[RowKey] = [
    lambda row: (row.type, row.params, row.options),
    lambda row: (row.type, row.name),
    lambda row: row.type,
]
_CHANGED_AND_MOVED: list[RowKey] = [
    lambda row: (row.type, row.name) if row.name else id(row),
    lambda row: (row.type, row.scope) if row.scope else id(row),
    lambda row: (row.type, row.inputs[:2], row.outputs),
    lambda row: (row.type, row.inputs[:1], row.options) if row.macs else id(row),
]


def changed_pairs(old: Sequence[Row], new: Sequence[Row]) -> list[tuple[Row | None, Row | None]]:
    """Return the pairs of rows that differ. A row that was removed or added is paired with None."""
    pairs = _pair_equal_ends(old, new)
    for key in _UNCHANGED:
        _pair_equal_keys(pairs, list(map(key, old)), list(map(key, new)))

    # A gap is the stretch between two unchanged rows. It is named by the old row before it.
    old_gaps = _gap_of_each_row({i: i for i in pairs}, len(old))
    new_gaps = _gap_of_each_row({j: i for i, j in pairs.items()}, len(new))
    for key in _CHANGED_IN_PLACE:
        old_keys = list(zip(old_gaps, map(key, old), strict=True))
        new_keys = list(zip(new_gaps, map(key, new), strict=True))
        _pair_equal_keys(pairs, old_keys, new_keys)

    # Branches may have swapped places, so the rest pairs wherever it stands.
    for key in _CHANGED_AND_MOVED:
        _pair_equal_keys(pairs, list(map(key, old)), list(map(key, new)))

    changed: list[tuple[Row | None, Row | None]] = []
    for i, row in enumerate(old):
        if i not in pairs:
            changed.append((row, None))
        elif _work(row) != _work(new[pairs[i]]):
            changed.append((row, new[pairs[i]]))
    paired = set(pairs.values())
    return changed + [(None, row) for j, row in enumerate(new) if j not in paired]


def _pair_equal_ends(old: Sequence[Row], new: Sequence[Row]) -> Pairs:
    """Pair the equal rows at the start and at the end.

    Where several rows do the same work, this settles which of them was inserted.
    """
    pairs: Pairs = {}
    for i, (old_row, new_row) in enumerate(zip(old, new, strict=False)):
        if _work(old_row) != _work(new_row) or old_row.name != new_row.name:
            break
        pairs[i] = i
    old_rest, new_rest = range(len(pairs), len(old)), range(len(pairs), len(new))
    for i, j in zip(reversed(old_rest), reversed(new_rest), strict=False):
        if _work(old[i]) != _work(new[j]):
            break
        pairs[i] = j
    return pairs


def _pair_equal_keys(
    pairs: Pairs, old_keys: Sequence[Hashable], new_keys: Sequence[Hashable]
) -> None:
    """Add to `pairs` the rows that are still single and have equal keys, in their order."""
    paired = set(pairs.values())
    waiting = defaultdict[Hashable, deque[int]](deque)
    for j, key in enumerate(new_keys):
        if j not in paired:
            waiting[key].append(j)
    for i, key in enumerate(old_keys):
        if i not in pairs and waiting.get(key):
            pairs[i] = waiting[key].popleft()


def _gap_of_each_row(unchanged: dict[int, int], row_count: int) -> list[int]:
    """Return, for each row, the old position of the last unchanged row at or before it."""
    gaps = []
    gap = -1
    for position in range(row_count):
        gap = unchanged.get(position, gap)
        gaps.append(gap)
    return gaps
