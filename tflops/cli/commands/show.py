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
        int | None,
        Option(min=1, metavar="N", help="Fold all but the N costliest rows, by --sort, into one."),
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="List every row, with options, moved bytes and memory.")
    ] = False,
    sort: Annotated[
        str | None,
        Option(metavar="FIGURE", help="Order by flops, params, moved, memory or time."),
    ] = None,
    profile: Annotated[
        str | None,
        Option(metavar="LOG", help="Add the times in a log of benchmark_model or TFLite Micro."),
    ] = None,
    measure: Annotated[
        bool, Option("--measure", help="Add the times of a run on this machine.")
    ] = False,
    threads: Annotated[
        int | None, Option(metavar="N", help="The threads for --measure. By default, one.")
    ] = None,
    **shared: Any,
) -> None:
    """Print the cost of each operator, and the total.

    \b
    Examples:
      tflops show model.tflite --top 10
      tflops show model.tflite --input-shape 1x320x320x3 --by kind
      tflops show model.tflite --profile benchmark.log --sort time
      tflops show model.tflite -o report.html
    """
    refuse_more(call, "`tflops scan` counts several, and `tflops diff` compares two")
    raise Exit(plain.show(model, by, depth, top, wide, sort, profile, measure, threads, **shared))
