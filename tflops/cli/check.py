"""`tflops check`: print the result, and give its exit code."""

from typing import Any

from tflops.budget import checking
from tflops.cli import complain
from tflops.cli.output import SUMMARIES, output_for, refuse_overwriting
from tflops.render import check as render


def check(
    models: list[str], config: str | None, format: str | None, output: str | None, **keywords: Any
) -> int:
    out = output_for(format, output, SUMMARIES)
    result = checking.check(*models, config=config, **keywords)
    if out.path:  # only now is it known which files the budgets name
        read = [config, result.config, keywords["baseline"]]
        read += [name for each in result.models for name in (each.model, each.baseline)]
        refuse_overwriting(out.path, filter(None, read))
    if out.format == "json":
        out.document(result.to_dict())
    else:
        out.show(render.parts(result, out.style))
    for model in result.models:
        if model.error or (out.path and model.verdict != "pass"):
            complain(str(model))
    return result.exit_code
