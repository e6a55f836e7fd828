"""`tflops show`."""

from typing import Any

from typer import Context, Exit

from tflops.cli.options import (
    DEPTH,
    OneModel,
    counting_options,
    option,
    output_options,
    refuse_more,
    taking,
)
from tflops.cli.show_model import WRITERS, show_model

_OPTIONS = (
    option("Options", "by", str, "Group by type, kind, scope, precision or stage.", "GROUP"),
    DEPTH,
    option(
        "Options", "top", int, "Show the N costliest rows, and sum the rest in one row.", least=1
    ),
    option("Options", "sort", str, "Order by flops, params, moved, memory or time.", "FIGURE"),
    option(
        "Options",
        "profile",
        str,
        "Add the times in a log of benchmark_model or TFLite Micro.",
        "LOG",
    ),
    option("Options", "measure", bool, "Add the times and the heap of a run on this machine."),
    option("Options", "threads", int, "The threads for --measure. By default, one."),
)
_WIDE = "List every row and note, each operator's options, and more figures."


@taking(_OPTIONS, counting_options(), output_options(WRITERS, _WIDE))
def show(call: Context, model: OneModel, **options: Any) -> None:
    """Print the cost of each operator, and the total.

    \b
    Examples:
      tflops show model.tflite --top 10
      tflops show model.tflite --input-shape 1x320x320x3 --by kind
      tflops show model.tflite --profile benchmark.log --sort time
      tflops show model.tflite -o report.html
    """
    refuse_more(call, "`tflops scan` counts several, and `tflops diff` compares two")
    raise Exit(show_model(model, options))
