"""`tflops diff`."""

from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from tflops import compare
from tflops.cli.exits import BAD_INPUT, complain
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
from tflops.render.layout import Style
from tflops.text import plural

WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(lambda found, _: found.to_dict()),
    "markdown": writers.markdown(lambda found, top, _: render.parts(found, top, Style())),
}


@taking(output_options(WRITERS), counting_options())
def diff(
    call: Context,
    old: Annotated[str, Argument(help="A model, a folder, a saved report or scan, or git:REF.")],
    new: Annotated[str, Argument(help="Another.")],
    by: Annotated[str, Option(metavar="GROUP", help="type, kind, scope or precision.")] = "type",
    depth: Depth = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List only the N largest changes.")
    ] = None,
    **shared: Any,
) -> None:
    """Show what changed between two models, or in each model of a folder.

    \b
    Examples:
      tflops diff old.tflite new.tflite
      tflops diff git:main models/
      tflops diff main.json model.tflite --format markdown
    """
    refuse_more(call, "a diff compares two, and `tflops scan` counts several")
    out = output_for(shared.pop("format"), shared.pop("output"), WRITERS, [old, new])
    found = compare.diff(old, new, by=by, depth=depth, **shared)
    out.write(WRITERS, found, top)
    if errors := [each for each in getattr(found, "models", ()) if each.error]:
        complain(
            f"{plural(len(errors), 'model')} could not be compared; the error is in the output"
        )
        raise Exit(BAD_INPUT)
