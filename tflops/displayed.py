"""The one place where a result reaches for its renderer, when it is asked to show itself."""


class Displayed:
    """A result that `print` and a notebook show as the command would."""

    __slots__ = ()

    def __str__(self) -> str:
        from tflops.render.notebook import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from tflops.render.notebook import as_fragment

        return as_fragment(self)
