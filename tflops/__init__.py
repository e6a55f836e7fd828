"""What a TensorFlow Lite / LiteRT model costs. `api.py` lists the public names."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.5.0"

if TYPE_CHECKING:
    from tflops.api import *  # noqa: F403
else:
    # The command line's start-up is nearly all imports, so the API loads only on its first use.

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return _public_names()
        if not name.startswith("_") and name in _public_names():
            return getattr(import_module("tflops.api"), name)
        raise AttributeError(f"module 'tflops' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*_public_names(), "__version__"]

    def _public_names() -> list[str]:
        return sorted(name for name in vars(import_module("tflops.api")) if name[0] != "_")
