"""The generated tables of `docs/reference.md`, each from the table in the code that it lists."""

import inspect
import re
from collections import defaultdict
from dataclasses import is_dataclass
from importlib import import_module
from typing import get_args

import tflops
from support import FIXTURES, fixture
from tflops.cli.commands import COMMANDS
from tflops.results.figures import FIGURES
from tflops.results.notes import NOTES
from tflops.results.records import keys_of

_NO_JSON = ("CustomRule", "Operator", "Reading", "GroupedRow")


def table(*rows):
    header, *body = (" | ".join(row) for row in rows)
    return "".join(f"| {row} |\n" for row in (header, " | ".join(["---"] * len(rows[0])), *body))


def options():
    users = defaultdict(list)
    for command in COMMANDS:
        function = getattr(import_module(f"tflops.cli.commands.{command}"), command)
        for name, each in inspect.signature(function).parameters.items():
            info = get_args(each.annotation)[-1:]
            if info and type(info[0]).__name__ == "OptionInfo":
                flag = info[0].default if isinstance(info[0].default, str) else f"--{name}"
                users[flag, info[0].help.removesuffix(" The letter N is swept.")].append(command)
    counting = ["show", "check", "diff", "scan", "sweep"]
    rows = [
        (f"`{flag}`", "Those that count" if each[:5] == counting else ", ".join(each), text.strip())
        for (flag, text), each in sorted(users.items())
    ]
    return table(("Option", "Commands", "Meaning"), *rows)


def figures():
    rows = [
        (f"`{name}`", each.meaning + f" It needs `--{each.needs}`." * bool(each.needs))
        for name, each in FIGURES.items()
    ]
    return table(("Figure", "Meaning"), *rows)


def notes():
    codes = defaultdict(list)
    for name, each in NOTES.items():
        codes[each.level].append(f"`{each.code or name}`")
    return table(("Level", "Codes"), *((level, ", ".join(each)) for level, each in codes.items()))


def keys_by_record():
    cnn = fixture("cnn")
    swept = tflops.sweep(cnn, [1], batch="N")
    documents = [tflops.check(cnn, max_macs=1), tflops.diff(cnn, cnn), swept]
    documents.append(tflops.diff(FIXTURES, FIXTURES))
    found = {
        name: keys_of(record)
        for name in tflops.__all__
        if name not in _NO_JSON
        if is_dataclass(record := getattr(tflops, name)) or hasattr(record, "_fields")
    }
    found |= {type(each).__name__: tuple(each.to_dict()) for each in documents}
    return found | {"SweepRow": tuple(swept.sizes[0].to_dict())}


def records():
    def listed(keys):
        has_all = {"file_bytes", "state_bytes", "converter_ops"} <= set(keys)
        shown = dict.fromkeys("FIGURES" if has_all and key in FIGURES else key for key in keys)
        return f"`{' '.join(shown)}`"

    rows = [(f"`{name}`", listed(keys)) for name, keys in keys_by_record().items()]
    return table(("Class", "Keys"), *rows)


def with_tables(page):
    tables = {each.__name__: each for each in (options, figures, notes, records)}
    marked = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda m: f"{m[1]}\n{tables[m[2]]()}\n{m[3]}", page, flags=re.S)
