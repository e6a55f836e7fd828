"""`tflops ops`."""

from typing import Annotated, Any

from typer import Argument

from tflops.cli.options import output_options, taking
from tflops.cli.output import output_for
from tflops.render import rules as render
from tflops.render.writers import writers_for

WRITERS = writers_for(render.parts, list, lambda records: (records, render.COLUMNS))


@taking(output_options(WRITERS))
def ops(
    name: Annotated[str | None, Argument(help="An operator's name, or a part of one.")] = None,
    **shared: Any,
) -> None:
    """List the operators, with their kinds and formulas.

    \b
    Examples:
      tflops ops
      tflops ops conv
    """
    output_for(shared, WRITERS).write(WRITERS, render.records(name))
