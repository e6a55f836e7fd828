"""The rules by which a glob matches a path, one part at a time.

`*`, `?` and `[...]` match within one name, as in `fnmatch`, and they match hidden names too. `**`
matches any number of folders, including none. A folder that matches stands for all that is in it.

Both the search of the disk, in `folders.py`, and `matches`, which needs no disk, advance through a
pattern with `next_steps`. They therefore agree on which files a glob means.
"""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch

ANY_FOLDERS = "**"


def next_steps(
    parts: Sequence[str], matched: int, names: Iterable[str]
) -> Iterator[tuple[str | None, int]]:
    """Yield each way to go on from a folder that has matched the first `matched` parts of a glob.

    `names` are the entries of that folder. A step is the entry to go to, or None to stay in the
    folder, with the number of parts that have matched after the step.
    """
    part = parts[matched]
    if part == ANY_FOLDERS:
        yield None, matched + 1
        for name in names:
            yield name, matched
    else:
        for name in names:
            if fnmatch(name, part):
                yield name, matched + 1


def matches(names: Sequence[str], parts: Sequence[str], *, or_into: bool = False) -> bool:
    """Whether a glob matches a path or a folder above it. Both are given as their parts.

    With `or_into`, it is enough that the glob could match something below the path.
    """
    pending = [(0, 0)]  # how many of the names, and how many of the parts, have matched
    seen = set(pending)
    while pending:
        depth, matched = pending.pop()
        if matched == len(parts) or (or_into and depth == len(names)):
            return True
        for name, now_matched in next_steps(parts, matched, names[depth : depth + 1]):
            state = (depth if name is None else depth + 1, now_matched)
            if state not in seen:
                seen.add(state)
                pending.append(state)
    return False
