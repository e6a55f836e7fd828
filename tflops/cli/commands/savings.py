"""`tflops savings`."""

from typing import Any

from typer import Context

from tflops.budget import savings as saving
from tflops.budget.savings.results import SavingsResult
from tflops.cli.options import (
    OneModel,
    counting_options,
    limit_options,
    output_options,
    refuse_more,
    taking,
)
from tflops.cli.output import output_for
from tflops.render import savings as render
from tflops.render.writers import writers_for

WRITERS = writers_for(render.parts, SavingsResult.to_dict)
_COUNTING = [each for each in counting_options() if each.name not in ("quantize", "zeros")]


@taking(limit_options(), _COUNTING, output_options(WRITERS))
def savings(call: Context, model: OneModel, **options: Any) -> None:
    """List the changes that would make a model smaller or cheaper.

    With limits, it says which of them would make the model fit. It writes no model.

    \b
    Examples:
      tflops savings model.tflite
      tflops savings model.tflite --target cortex-m4 --max-memory 256KiB
    """
    refuse_more(call, "savings takes one")
    out = output_for(options, WRITERS, [model])
    out.write(WRITERS, saving.savings(model, **options))
