"""What a release promises to keep. `python tests/support/interface.py` prints it."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import get_args

import tflops

COMMANDS = ("show", "check", "diff", "scan", "sweep", "ops", "init", "update", "savings")
SWEEP = "sweep any_size.tflite --input-shape 1xNxNx3 --sizes 32 --max-flops 1G"
TABLES = ["show cnn.tflite", "show cnn.tflite --by kind", "scan cnn.tflite", SWEEP, "ops"]
TABLES += ["scan cnn.tflite --by kind"]
DOCUMENTS = [*TABLES, "show language.tflite", "show cnn_int8.tflite --target cortex-m4"]
DOCUMENTS += ["savings cnn.tflite", "show cnn.tflite --quantize int8"]
DOCUMENTS += ["check cnn.tflite --max-flops 1", "diff cnn.tflite norms.tflite", "show norms.tflite"]
RESULTS = {
    "analyze": lambda: tflops.analyze("norms.tflite"),
    "language": lambda: tflops.analyze("language.tflite"),
    "check": lambda: tflops.check(
        "cnn.tflite", max_flops=1, baseline="cnn_int8.tflite", max_increase="5%"
    ),
    "diff": lambda: tflops.diff("cnn.tflite", "norms.tflite"),
    "savings": lambda: tflops.savings("cnn.tflite"),
    "scan": lambda: next(tflops.scan("cnn.tflite")),
    "sweep": lambda: tflops.sweep("cnn.tflite", [1], batch="N", max_flops="1G"),
}


def keys_of(value, above=""):
    if isinstance(value, dict):
        return {above + key for key in value}.union(
            *(keys_of(inner, f"{above}{key}.") for key, inner in value.items())
        )
    return set().union(*(keys_of(each, above) for each in value)) if type(value) is list else set()


def flags_in(help):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help.partition("Options:")[2])))


def arguments_of(function):
    """With those that it takes as `**keywords`."""
    names = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD:
            names += [key for typed in get_args(each.annotation) for key in typed.__annotations__]
        elif each.kind is not each.VAR_POSITIONAL:
            names.append(each.name)
    return names


def types_in(value, path, found):
    """The public attributes of each exported class that a result holds, and the way to one."""
    fields = getattr(value, "_fields", None) or (
        dataclasses.is_dataclass(value) and [each.name for each in dataclasses.fields(value)]
    )
    if fields:
        if (name := type(value).__name__) in tflops.__all__:
            public = {each for each in dir(value) if each[0] != "_"} - set(dir(tuple))
            found.setdefault(name, {"at": path, "fields": sorted(public | set(fields))})
        inner = [(each, getattr(value, each)) for each in fields]
    else:
        inner = enumerate(value[:1]) if type(value) is tuple else ()
    for step, each in value.items() if isinstance(value, Mapping) else inner:
        types_in(each, [*path, step], found)


def printed(command):
    command = [sys.executable, "-m", "tflops", *command.split()]
    return subprocess.run(command, capture_output=True, text=True).stdout


def interface():
    exported, types = {name: getattr(tflops, name) for name in tflops.__all__}, {}
    for name, result in RESULTS.items():
        types_in(result(), [name], types)
    return {
        "names": list(exported),
        "arguments": {
            name: arguments_of(each) for name, each in exported.items() if inspect.isfunction(each)
        },
        "flags": {command: flags_in(printed(f"{command} --help")) for command in COMMANDS},
        "types": types,
        "columns": {each: printed(f"{each} -f csv").split()[0].split(",") for each in TABLES},
        "keys": {
            each: sorted(keys_of(json.loads(printed(f"{each} -f json")))) for each in DOCUMENTS
        },
    }


if __name__ == "__main__":
    with chdir(Path(__file__).parents[2] / "fixtures"):
        parts = [f"  {json.dumps(key)}: {json.dumps(part)}" for key, part in interface().items()]
    print("{\n" + ",\n".join(parts) + "\n}")
