"""`tflops check`."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from tflops.budget import checking
from tflops.budget.results import CheckResult, Verdict
from tflops.cli.exits import complain
from tflops.cli.options import (
    AllowIncomplete,
    counting_options,
    limit_options,
    output_options,
    taking,
)
from tflops.cli.output import Output, output_for, streams_are_merged
from tflops.render import check as render
from tflops.render import comment, writers
from tflops.saved.files import refuse_overwriting

WRITERS = {
    "table": writers.table(render.parts),
    "json": writers.json(CheckResult.to_dict),
    "markdown": writers.markdown(lambda result, _: comment.parts(result)),
}


@taking(limit_options(), output_options(WRITERS), counting_options())
def check(
    models: Annotated[
        list[str] | None, Argument(help="Files, folders or globs. By default, the budget file's.")
    ] = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="The budget file, if not the nearest tflops.toml.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="OLD", help="A model, a folder, a saved report or scan, or git:REF."),
    ] = None,
    max_increase: Annotated[
        list[str] | None,
        Option(
            metavar="[FIGURE=]N",
            help="Limit on growth, such as 5% for FLOPs, or size=10%. Repeatable.",
        ),
    ] = None,
    allow_incomplete: AllowIncomplete = False,
    allow_new: Annotated[
        bool, Option("--allow-new", help="Hold a model that the baseline lacks to its own limits.")
    ] = False,
    tracked: Annotated[
        bool, Option("--tracked", help="Check only the files that git tracks or has staged.")
    ] = False,
    save_baseline: Annotated[
        str | None,
        Option(metavar="FILE", help="Save the counts as a baseline, and check no limit."),
    ] = None,
    **shared: Any,
) -> None:
    """Fail if a model is over its budget.

    Exits 0 within budget, 1 over it, 2 on bad input, and 3 if the count is incomplete. With
    several models, 2 wins over 1, and 1 over 3.

    \b
    Examples:
      tflops check model.tflite --max-flops 600M --max-size 4MB
      tflops check model.tflite --baseline git:main --max-increase 5%
      tflops check
    """
    out = output_for(shared.pop("format"), shared.pop("output"), WRITERS)
    switches = {"allow_incomplete": allow_incomplete, "allow_new": allow_new, "tracked": tracked}
    shared |= {name: True for name, is_on in switches.items() if is_on}
    shared |= {"baseline": baseline, "max_increase": max_increase, "save_baseline": save_baseline}
    result = checking.check(*models or [], config=config, **shared)
    if out.path:  # only now is it known which files the budgets name
        read = [config, result.config, baseline, save_baseline]
        read += [name for each in result.models for name in (each.model, each.baseline)]
        refuse_overwriting(out.path, filter(None, read))
    out.write(WRITERS, result)
    _complain_of_the_unseen(result, out)
    raise Exit(result.exit_code)


def _complain_of_the_unseen(result: CheckResult, out: Output) -> None:
    if out.path or out.format == "json" or (out.format == "table" and not streams_are_merged()):
        for message in render.error_messages(result.models):
            complain(message)
        for note in result.notes:
            if note.code not in ("vanished-model", "untracked"):
                complain(f"warning: {note.message}")
    for model in result.models if out.path else ():
        if model.verdict in (Verdict.OVER, Verdict.UNDECIDED):
            complain(str(model))
