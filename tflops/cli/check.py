"""`tflops check`: print the result, and give its exit code."""

from typing import Any

from tflops.budget import checking
from tflops.budget.results import Verdict
from tflops.cli import complain
from tflops.cli.output import SUMMARIES, output_for, refuse_overwriting, streams_are_merged
from tflops.render import check as render
from tflops.render import comment
from tflops.render.layout import for_markdown_page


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
    elif out.format == "markdown":
        out.write([for_markdown_page(comment.parts(result))])
    else:
        out.show(render.parts(result, out.style))
    # Standard error gets what would otherwise go unseen.
    if out.path or out.format == "json" or (out.format == "table" and not streams_are_merged()):
        for message in render.error_messages(result.models):
            complain(message)
        for note in result.notes:
            if note.code != "vanished-model":
                complain(f"warning: {note.message}")
    for model in result.models if out.path else ():
        if model.verdict in (Verdict.OVER, Verdict.UNDECIDED):
            complain(str(model))
    return result.exit_code
