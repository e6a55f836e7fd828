"""`tflops show`."""

from typing import Annotated, Any

from typer import Context, Exit, Option

from tflops.cli import show as plain
from tflops.cli.options import (
    Depth,
    OneModel,
    counting_options,
    output_options,
    refuse_more,
    taking,
)


@taking(output_options(plain.WRITERS), counting_options())
def show(
    call: Context,
    model: OneModel,
    by: Annotated[
        str | None,
        Option(metavar="GROUP", help="op (the default), type, kind, scope or precision."),
    ] = None,
    depth: Depth = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="Fold all but the N costliest rows into one.")
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="Add names, options, moved bytes and memory.")
    ] = False,
    **shared: Any,
) -> None:
    """Print the cost of each operator, and the total.

    \b
    Examples:
      tflops show model.tflite --top 10
      tflops show model.tflite --input-shape 1x320x320x3 --by kind
      tflops show model.tflite -o report.html
    """
    refuse_more(call, "`tflops scan` counts several, and `tflops diff` compares two")
    raise Exit(plain.show(model, by, depth, top, wide, **shared))
