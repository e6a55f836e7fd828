"""The `tflite` package's generated enums and option tables, loaded one at a time.

`import tflite` loads all 200 of its modules, which takes longer than counting a model.
"""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


@cache
def generated(name: str) -> Any:
    """The class of this name, or None if the package lacks it."""
    package = find_spec("tflite")
    if package is None:
        raise ModuleNotFoundError("tflops needs the tflite package", name="tflite")
    spec = PathFinder.find_spec(f"tflite.{name}", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return None
    spec.loader.exec_module(module := module_from_spec(spec))
    return getattr(module, name)


def enum_names(enum: str) -> dict[int, str]:
    return {value: name for name, value in vars(generated(enum)).items() if name[0] != "_"}
