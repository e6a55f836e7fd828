"""Edit a budget file, and keep the user's comments, order, formatting and encoding."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, Comment, InlineTable, Null, Table, Whitespace

from tflops.base.text import open_text
from tflops.budget.config import BudgetEntry, key_for, parse_config, pattern_from
from tflops.budget.drafts import TODAY
from tflops.budget.keywords import MODEL_LIMITS, flag
from tflops.budget.paths import path_as_written
from tflops.results.settings import FLAGS
from tflops.sources.keys import Key, absolute_key, relative
from tflops.sources.paths import any_of

_COMMENTS_AT_THE_END = re.compile(r"(?:^[ \t]*#.*\n)*\Z", re.M)
_KEYS_OF_ONE_MODEL = {"path", "accept", *MODEL_LIMITS, *FLAGS} - {"target", "convention"}

NewPaths = Mapping[
    Key, Sequence[str]
]  # the paths that take each old one's place, which may be none


@dataclass(eq=False)
class Section:
    """One `[[budget]]` of the file."""

    table: Any
    lead: str = "\n"  # the blank lines and comments above its header
    after: "Section | None" = None  # for a new one, the one that it follows if not the last


class BudgetDocument:
    """A budget file that can be changed in memory. Paths are given from the working folder.

    `sections` has the file's budgets in the order of `parse_config`.
    """

    def __init__(self, data: bytes, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.entries: list[BudgetEntry] = parse_config(data, path)
        file = open_text(BytesIO(data), data)
        self._document: Any = tomlkit.parse(file.read().removesuffix("\n") + "\n")
        self._encoding = "utf-8" if file.encoding == "ascii" else file.encoding
        self._newline = file.newlines if isinstance(file.newlines, str) else "\n"
        self.shared = self._document.get("tool", {}).get("tflops", self._document)
        tables = self.shared.get("budget", self.shared)
        self.sections = [Section(each) for each in _as_list(tables)]
        self._added: list[Section] = []
        self._removed: set[Section] = set()
        self._tail = ""  # what follows the last budget, such as the comment on another table
        if isinstance(tables, AoT):
            self._detach_comments()

    def to_bytes(self) -> bytes:
        """Write the file. The document cannot be edited any further."""
        tables = self.shared.get("budget")
        sections = self._in_order()
        if isinstance(tables, AoT):
            for section in sections:
                section.table.trivia.indent = section.lead + section.table.trivia.indent
            tables.body[:] = [section.table for section in sections]
            _last_items(tables.body[-1]).append((None, Whitespace(self._tail, fixed=True)))
        elif isinstance(tables, Array):  # written as `budget = [{...}, {...}]`
            for position, section in reversed(list(enumerate(self.sections))):
                if section in self._removed:
                    del tables[position]
            for section in self._added:
                inline = tomlkit.inline_table()
                inline.update(section.table.unwrap())
                tables.append(inline)
        text: str = self._document.as_string().replace("\n", self._newline)
        return text.encode(self._encoding, "backslashreplace")

    @property
    def is_empty(self) -> bool:
        return not self._in_order()

    # Whole budgets

    def add(self, lines: Iterable[str]) -> Section:
        """Add a budget at the end, from its lines in TOML."""
        self._make_room_for_several()
        parsed: Any = tomlkit.parse("\n".join(lines) + "\n")
        self._added.append(Section(parsed["budget"][0]))
        return self._added[-1]

    def copy(self, section: Section, without: Collection[str] = ()) -> Section:
        """Add a copy of a budget after it, without some of its keys."""
        self._make_room_for_several()
        table = tomlkit.table()
        for key, value in section.table.items():
            if key_for(key) not in without:
                table[key] = deepcopy(value)
        self._added.append(Section(table, after=section.after or section))
        return self._added[-1]

    def remove(self, section: Section) -> None:
        self._make_room_for_several()
        self._removed.add(section)

    # Keys

    def value(self, section: Section, key: str) -> Any:
        """Return a budget's own value for a key, or else the one that all budgets share."""
        for table in (section.table, self.shared):
            if (written := written_key(table, key)) in table:
                return table[written]
        return None

    def set(self, section: Section, key: str, value: object, today: str = "") -> None:
        """Set a key. `today` becomes its comment, unless the user has written another."""
        table = section.table
        written = written_key(section.table, key)
        table[written] = value
        comment = table[written].trivia.comment
        forces_utf8 = not comment or comment.startswith(f"# {TODAY}")
        if today and forces_utf8 and not isinstance(table, InlineTable):
            table[written].trivia.comment_ws = table[written].trivia.comment_ws or "  "
            table[written].trivia.comment = f"# {TODAY}{today}"

    def drop(self, section: Section, key: str, comment: str = "") -> None:
        """Make sure that a budget does not have a key, not even by sharing it with the others."""
        if (written := written_key(self.shared, key)) in self.shared:
            self._make_room_for_several()
        if written in self.shared:
            for other in self._in_order():
                if written_key(other.table, key) not in other.table:
                    other.table[written] = deepcopy(self.shared[written])
            del self.shared[written]
        section.table.pop(written_key(section.table, key), None)
        if comment and not isinstance(section.table, InlineTable):
            section.table.add(tomlkit.comment(comment))

    # Paths

    def written(self, address: str) -> str:
        return path_as_written(relative(address, self.folder or os.curdir))

    def replace_paths(self, new_paths: NewPaths) -> None:
        """Replace paths everywhere, and remove each budget that has none left."""
        tables = [each.table for each in self.sections if each.table is not self.shared]
        for table in (self.shared, *tables):
            for key in ("path", "exclude"):
                if key in table:
                    self.replace_in(table, key, new_paths)
        for section in self.sections:
            if not self.value(section, "path"):
                self.remove(section)

    def replace_in(self, table: Any, key: str, new_paths: NewPaths) -> None:
        """Replace paths in one table's `path` or `exclude`."""
        paths = table[key] if isinstance(table[key], list) else [table[key]]
        for position, written in reversed(list(enumerate(paths))):
            replacements = new_paths.get(absolute_key(pattern_from(self.folder, str(written))))
            if replacements is None:
                continue
            if not replacements:
                del paths[position]
                continue
            first, *others = map(self.written, replacements)
            paths[position] = first
            for other in reversed(others):
                paths.insert(position + 1, other)
        if paths is not table[key]:
            table[key] = paths[0] if len(paths) == 1 else paths

    def could_cover(self, section: Section, address: str) -> bool:
        """Whether a budget's paths, as they are now, lead to a model."""
        paths = _as_list(self.value(section, "path"))
        return any_of(pattern_from(self.folder, str(each)) for each in paths)(address)

    def exclude(self, section: Section, address: str) -> None:
        """Leave a model out of a budget."""
        self._make_room_for_several()
        if not isinstance(section.table.get("exclude"), list):
            # A budget's own list takes the place of the shared one, so it must repeat that.
            earlier = self.value(section, "exclude") or []
            section.table["exclude"] = [str(each) for each in _as_list(earlier)]
        if self.written(address) not in section.table["exclude"]:
            section.table["exclude"].append(self.written(address))

    def _in_order(self) -> list[Section]:
        followers: dict[Section | None, list[Section]] = {}
        for section in self._added:
            followers.setdefault(section.after, []).append(section)
        ordered = [each for first in self.sections for each in (first, *followers.pop(first, []))]
        ordered += [each for group in followers.values() for each in group]
        kept: list[Section] = []
        carried = ""
        for section in ordered:
            if section in self._removed:  # a comment that stands apart, such as a heading, stays
                carried += _COMMENTS_AT_THE_END.sub("", section.lead, count=1)
                continue
            lead = carried + section.lead.lstrip("\n") if carried else section.lead
            if not kept and section is not ordered[0]:
                lead = lead.lstrip("\n")
            kept.append(
                Section(section.table, re.sub(r"\n{3,}", "\n\n", lead) if carried else lead)
            )
            carried = ""
        return kept

    def _make_room_for_several(self) -> None:
        """Turn a single budget, at the top of the file or under `[budget]`, into `[[budget]]`."""
        if isinstance(self.shared.get("budget"), list):
            return
        (section,) = self.sections
        old = self.shared.pop("budget", self.shared)
        section.table = tomlkit.table()
        for key in list(old):
            if old is not self.shared or key_for(key) in _KEYS_OF_ONE_MODEL:
                section.table[key] = old.pop(key)
        section.lead = ""
        self.shared["budget"] = AoT([section.table])

    def _detach_comments(self) -> None:
        """Give each budget the comments above it. TOML counts them to the table before."""
        self.sections[0].lead = self._comments_above_the_first()
        leads = [_take_what_follows(section.table) for section in self.sections]
        for section, lead in zip(self.sections[1:], leads, strict=False):
            section.lead = lead
        self._tail = leads[-1]

    def _comments_above_the_first(self) -> str:
        """Take the comments directly above the first budget, unless they open the file."""
        container = self.shared.value if isinstance(self.shared, Table) else self.shared
        items = getattr(container, "body", [])
        end = next((i for i, (key, _) in enumerate(items) if key == "budget"), 0)
        start = end
        while start and isinstance(items[start - 1][1], Comment):
            start -= 1
        if not start:
            return ""
        text = "".join(item.as_string() for _, item in items[start:end])
        items[start:end] = [(None, Null())] * (end - start)
        return text


def written_key(table: Any, key: str) -> str:
    """Return a key as a table spells it, which can be with `-` or with `_`."""
    return next((each for each in table if key_for(each) == key), flag(key))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value]


def _last_items(table: Table) -> list[Any]:
    """Return the list of items that ends a table's text, which may be a subtable's."""
    items = table.value.body
    return _last_items(items[-1][1]) if items and isinstance(items[-1][1], Table) else items


def _take_what_follows(table: Table) -> str:
    """Remove and return the blank lines and comments at a table's end that are not about it."""
    items = _last_items(table)
    end = len(items)
    while end and items[end - 1][0] is None:
        end -= 1
    blanks = [i for i in range(end, len(items)) if isinstance(items[i][1], Whitespace)]
    start = blanks[0] if blanks else end
    if not blanks and all(item.as_string().startswith("# No ") for _, item in items[end:]):
        return ""  # these say why the table lacks a limit
    text = "".join(item.as_string() for _, item in items[start:])
    del items[start:]
    return text
