"""`tflops diff`."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from tflops import compare
from tflops.cli.options import (
    Depth,
    counting_options,
    output_options,
    refuse_more,
    taking,
)
from tflops.cli.output import output_for
from tflops.render import diff as render
from tflops.render import writers

WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(lambda found, _: found.to_dict()),
    "markdown": writers.markdown(render.parts),
}


@taking(output_options(WRITERS), counting_options())
def diff(
    call: Context,
    old: Annotated[str, Argument(help="A model or a saved JSON report.")],
    new: Annotated[str, Argument(help="Another.")],
    by: Annotated[str, Option(metavar="GROUP", help="type, kind, scope or precision.")] = "type",
    depth: Depth = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List only the N largest changes.")
    ] = None,
    **shared: Any,
) -> None:
    """Show what changed between two models.

    \b
    Examples:
      tflops diff old.tflite new.tflite
      tflops diff main.json model.tflite --format markdown
    """
    refuse_more(call, "a diff compares two, and `tflops scan` counts several")
    out = output_for(shared.pop("format"), shared.pop("output"), WRITERS, [old, new])
    out.write(WRITERS, compare.diff(old, new, by=by, depth=depth, **shared), top)
