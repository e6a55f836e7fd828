"""The generated tables of `docs/reference/`, each from the table in the code that it lists."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import tflops
from support import FIXTURES, fixture
from tflops.cli.commands import COMMANDS
from tflops.cli.options import counting_options, limit_options
from tflops.results.figures import FIGURES
from tflops.results.notes import NOTES
from tflops.results.records import keys_of
from tflops.results.settings import Settings

_NO_JSON = ("CustomRule", "Operator", "Reading", "GroupedRow")
_FIRST = ("Report", "Totals", "Row", "ScanRow", "CheckResult", "ModelCheck", "LimitCheck")
_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", NoneType: "null"}
# Keys that `to_dict` adds, and that the class has no attribute for.
_ADDED_KEYS = {"schema": int, "convention": str, "complete": bool}
_SHARED_OPTIONS = {"Limits": limit_options(), "Counting": counting_options()}


def table(*rows):
    header, *body = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows)
    return "".join(f"| {row} |\n" for row in (header, " | ".join(["---"] * len(rows[0])), *body))


def option_table(parameters):
    rows = []
    for each in parameters:
        info = get_args(each.annotation)[1]
        if type(info).__name__ == "ArgumentInfo":
            rows.append((f"`{each.name.upper()}`", info.help))
            continue
        given = [info.default, *info.param_decls] if isinstance(info.default, str) else []
        value = info.metavar or ("" if given else "NAME")
        flags = ", ".join(given or [f"--{each.name}"])
        rows.append((f"`{flags}{value and f' {value}'}`", info.help.strip()))
    return table(("Option", "Meaning"), *rows)


def commands():
    sections = []
    for name in COMMANDS:
        function = getattr(import_module(f"tflops.cli.commands.{name}"), name)
        own = {k: v for k, v in inspect.signature(function).parameters.items() if k != "call"}
        shared = []
        for title, options in _SHARED_OPTIONS.items():
            names = [each.name for each in options]
            if names[0] in own:
                lacking = " and ".join(f"`--{each}`" for each in names if each not in own)
                link = f"the [{title.lower()} options](#{title.lower()}-options)"
                link = "the [limits](#limits)" if title == "Limits" else link
                shared.append(f"{link}, except {lacking}" if lacking else link)
                own = {key: each for key, each in own.items() if key not in names}
        text = inspect.getdoc(function).partition("\b")[0].strip()
        more = f"\nIt also takes {' and '.join(shared)}.\n" if shared else ""
        sections.append(f"## tflops {name}\n\n{text}\n\n{option_table(own.values())}{more}")
    return "\n".join(sections)


def limits():
    return option_table(_SHARED_OPTIONS["Limits"])


def counting():
    return option_table(_SHARED_OPTIONS["Counting"])


def notes():
    rows = [
        (f"`{each.code or name}`", each.level, each.meaning, each.advice or "Nothing.")
        for name, each in NOTES.items()
    ]
    return table(("Code", "Level", "Meaning", "What to do"), *rows)


def keys_by_record():
    cnn = fixture("cnn")
    swept = tflops.sweep(cnn, [1], batch="N")
    documents = [tflops.check(cnn, max_macs=1), tflops.diff(cnn, cnn), swept]
    documents.append(tflops.diff(FIXTURES, FIXTURES))
    found = {
        name: keys_of(record)
        for name in dict.fromkeys([*_FIRST, *tflops.__all__])
        if name not in _NO_JSON
        if is_dataclass(record := getattr(tflops, name)) or hasattr(record, "_fields")
    }
    found |= {type(each).__name__: tuple(each.to_dict()) for each in documents}
    return found | {"SweepRow": tuple(swept.sizes[0].to_dict())}


def json_type(hint):
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(json_type, arguments)))
    if origin is Literal or (isinstance(origin, type) and issubclass(origin, Enum)):
        return "string"
    if origin is tuple:
        return f"list of {json_type(arguments[0])}"
    if origin is Settings or issubclass(origin, Mapping):
        values = arguments[-1] if arguments else None
        return f"object of {json_type(values)}" if is_dataclass(values) else "object"
    return _SCALARS.get(origin) or f"[{origin.__name__}](#{origin.__name__.lower()})"


def type_of(record, key):
    hints = get_type_hints(record)
    attribute = inspect.getattr_static(record, key, None)
    if key == "schema":
        return int
    if key in hints:
        return hints[key]
    if isinstance(attribute, property):
        return get_type_hints(attribute.fget)["return"]
    return int | None if key in FIGURES else _ADDED_KEYS[key]


def meaning_of(record, key):
    """Return a key's meaning from the `Attributes` in its class's docstring, or from its figure."""
    listed = inspect.getdoc(record).partition("Attributes:\n")[2]
    if found := re.search(rf"^    {key}: (.*(?:\n        .*)*)", listed, re.M):
        return " ".join(found[1].split())
    figure = FIGURES[key]
    return figure.meaning + (f" It needs `--{figure.needs}`." if figure.needs else "")


def records():
    sections = []
    for name, keys in keys_by_record().items():
        record = getattr(tflops, name)
        rows = [(f"`{k}`", json_type(type_of(record, k)), meaning_of(record, k)) for k in keys]
        summary = inspect.getdoc(record).partition("\n\nAttributes:")[0]
        sections.append(f"## {name}\n\n{summary}\n\n{table(('Key', 'Type', 'Meaning'), *rows)}")
    return "\n".join(sections)


def with_tables(page):
    tables = {each.__name__: each for each in (commands, limits, counting, notes, records)}
    marked = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda m: f"{m[1]}\n{tables[m[2]]()}\n{m[3]}", page, flags=re.S)
