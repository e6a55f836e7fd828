"""`tflops sweep`: print a row for each size."""

from typing import Any

from tflops.budget.sweep import sweep
from tflops.cli.output import FOR_PROGRAMS, FORMATS, output_for
from tflops.render import sweep as render
from tflops.render.layout import Style


def run_sweep(
    model: str, sizes: str, format: str | None, output: str | None, **keywords: Any
) -> int:
    out = output_for(format, output, FORMATS, [model])
    result = sweep(model, sizes, **keywords)
    if out.format == "json":
        out.document(result.to_dict())
    elif out.format in FOR_PROGRAMS:
        out.records([row.to_dict() for row in result.sizes], render.CSV_COLUMNS)
    elif out.format == "html":
        from tflops.render.page import sweep_page

        out.write([sweep_page(result)])
    else:
        out.show(render.parts(result, Style(colour=out.style.colour)))
    return result.exit_code
