"""Results that can show themselves, without depending on the code that renders them."""

from collections.abc import Callable
from typing import ClassVar, Protocol


class Renderer(Protocol):
    def as_text(self, result: "Displayed") -> str: ...

    def as_fragment(self, result: "Displayed") -> str: ...


class Displayed:
    """A result that `print` and a notebook show as the command would."""

    __slots__ = ()
    renderer: ClassVar[Callable[[], Renderer]]  # the package's `__init__` supplies it

    def __str__(self) -> str:
        return Displayed.renderer().as_text(self)

    def _repr_html_(self) -> str:
        return Displayed.renderer().as_fragment(self)
