"""`tflops init`."""

from typing import Annotated

from typer import Argument, Option, echo

from tflops.base.text import plural, printable
from tflops.budget.init import write_first_budget
from tflops.cli.output import complain

_NEXT_STEP = """
Look it over, run `tflops check`, and commit it. In CI, install tflops and run:

  tflops check

To also fail a pull request in which a model grows by more than 5%,
fetch the branch that it goes into and run:

  tflops check --baseline git:origin/main --max-increase 5% --allow-new"""


def init(
    paths: Annotated[
        list[str] | None, Argument(help="Files, folders or globs. By default, the repository.")
    ] = None,
    target: Annotated[
        str | None, Option(help="Limit the arena, the operators and the precision for this chip.")
    ] = None,
) -> None:
    """Write a tflops.toml that the models pass today.

    Its limits on FLOPs, size and memory are about 10% above today's figures.
    """
    config, drafts = write_first_budget(paths or [], target)
    limited = [each for each in drafts if each.has_a_limit]
    echo(f"Wrote {printable(config)}, for {plural(len(limited), 'model')}.")
    if unsure := [each for each in drafts if not all(e.is_exact for e in each.figures.values())]:
        echo(f"Some limits are missing for {plural(len(unsure), 'model')}; its comments say why.")
    for draft in drafts:
        if not draft.has_a_limit:
            complain(f"{draft.path} is excluded from checks: {draft.why_no_limit}")
    echo(_NEXT_STEP)
