"""`tflops sweep`."""

from typing import Annotated, Any

from typer import Context, Exit, Option

from tflops.budget import sweep as sweeping
from tflops.budget.sweep import SweepResult
from tflops.cli.options import (
    OneModel,
    counting_options,
    limit_options,
    output_options,
    refuse_more,
    taking,
)
from tflops.cli.output import output_for
from tflops.render import sweep as render
from tflops.render.layout import Style, for_markdown_page
from tflops.render.page.sweep import sweep_page
from tflops.render.writers import Writer, writers_for

WRITERS: dict[str, Writer] = writers_for(render.parts, SweepResult.to_dict, render.records) | {
    "markdown": lambda result, _: for_markdown_page(render.parts(result, Style())),
    "html": lambda result, _: sweep_page(result),
}


@taking(limit_options(), output_options(WRITERS), counting_options(swept=True))
def sweep(
    call: Context,
    model: OneModel,
    sizes: Annotated[
        str, Option(metavar="LIST", help="What N stands for: 96,128,224 or 96..512:32.")
    ],
    **shared: Any,
) -> None:
    """Count at several sizes, and find the largest that fits the limits.

    Write N for the size in --input-shape, --batch or --context. If no size fits, it exits 1, or
    3 if one is undecided.

    \b
    Examples:
      tflops sweep model.tflite --input-shape 1xNxNx3 --sizes 96..512:32 --max-flops 1G
      tflops sweep model.tflite --batch N --sizes 1,2,4,8
    """
    refuse_more(call, "a sweep takes one")
    out = output_for(shared, WRITERS, [model])
    result = sweeping.sweep(model, sizes, **shared)
    out.write(WRITERS, result)
    raise Exit(result.exit_code)
