"""`tflops check`."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit

from tflops.budget import checking
from tflops.budget.results import CheckResult, Verdict
from tflops.cli.options import counting_options, limit_options, option, output_options, taking
from tflops.cli.output import Output, complain, output_for, streams_are_merged
from tflops.render import check as render
from tflops.render import comment
from tflops.render.layout import for_a_comment
from tflops.render.writers import writers_for
from tflops.saved.files import check_safe_to_write

WRITERS = writers_for(render.parts, CheckResult.to_dict) | {
    "markdown": lambda result, _: for_a_comment(partial(comment.parts, result))
}
_OPTIONS = (
    option("Options", "config", str, "The budget file, if not the nearest tflops.toml.", "FILE"),
    option("Options", "tracked", bool, "Check only the files that git tracks or has staged."),
    option("Limits", "max_total_size", str, "Limit on the size of a budget's models together."),
    option(
        "Baseline", "baseline", str, "A model, a folder, a saved report or scan, or git:REF.", "OLD"
    ),
    option(
        "Baseline", "max_increase", list[str],
        "Limit on growth since the baseline. A bare 5% applies to the FLOPs, the size and the "
        "peak (with --target, the arena), and flops=5% to one figure. It can be repeated.",
        "[FIGURE=]N",
    ),
    option("Baseline", "allow_new", bool, "Let a new model pass if it is within its other limits."),
    option(
        "Baseline", "accept", list[str],
        "Do not compare a model whose SHA-256 begins with this prefix with the baseline. "
        "It can be repeated.", "HEX",
    ),
    option(
        "Baseline", "save_baseline", str, "Save a baseline, and check no limit.", "FILE"
    ),
)  # fmt: skip
_WIDE = "Show every note, and every figure that changed."


@taking(limit_options(), _OPTIONS, counting_options(), output_options(WRITERS, _WIDE))
def check(
    models: Annotated[
        list[str] | None, Argument(help="Files, folders or globs. By default, the budget file's.")
    ] = None,
    **options: Any,
) -> None:
    """Fail if a model is over its budget.

    Exits 0 within budget, 1 over it, 2 on bad input, and 3 if it is undecided. With
    several models, the order of priority is 2, then 1, then 3.

    \b
    Examples:
      tflops check model.tflite --max-flops 600M --max-size 4MB
      tflops check model.tflite --baseline git:main --max-increase 5%
      tflops check
    """
    out = output_for(options, WRITERS)
    config, save_baseline = options.pop("config"), options.pop("save_baseline")
    coverage = checking.coverage_of(models or [], config, options)
    result = checking.check_covered(coverage, save_baseline)
    if out.path:  # only now is it known which files the budgets lead to
        used = [*coverage.inputs, save_baseline, *(each.model for each in result.models)]
        check_safe_to_write(out.path, filter(None, used))
    out.write(WRITERS, result)
    _repeat_failures(result, out)
    raise Exit(result.exit_code)


def _repeat_failures(result: CheckResult, out: Output) -> None:
    """Repeat on standard error the failures that the user would not see in the output."""
    if out.path or out.format == "json" or (out.format == "table" and not streams_are_merged()):
        for message in render.error_messages(result.models):
            complain(message)
    for model in result.models if out.path else ():
        if model.verdict in (Verdict.OVER, Verdict.UNDECIDED):
            complain(str(model))
    if out.path and result.cure:
        complain(f"to approve this: {result.cure}")
