"""`tflops init`."""

from typing import Annotated

from typer import Argument, Option, echo

from tflops.base.text import plural, printable
from tflops.budget.init import has_a_limit, start
from tflops.cli.output import complain

_NEXT_STEP = """
Look it over, run `tflops check`, and commit it. In CI, install tflops and run:

  tflops check

To also hold a pull request to 5% of growth, fetch the branch that it goes into and run:

  tflops check --baseline git:origin/main --max-increase 5% --allow-new"""


def init(
    paths: Annotated[
        list[str] | None, Argument(help="Files, folders or globs. By default, the repository.")
    ] = None,
    target: Annotated[
        str | None, Option(help="Limit the arena on this chip, and not LiteRT's heap.")
    ] = None,
) -> None:
    """Write a tflops.toml that the models pass today.

    Its limits on FLOPs, size and memory are about 10% above today's figures.
    """
    config, drafts = start(paths or [], target)
    echo(f"Wrote {printable(config)}, for {plural(sum(map(has_a_limit, drafts)), 'model')}.")
    if unsure := sum(not all(e.is_exact for e in each.figures.values()) for each in drafts):
        echo(f"Some limits are missing for {plural(unsure, 'model')}; its comments say why.")
    for draft in drafts:
        if not has_a_limit(draft):
            complain(f"{draft.path} is excluded from checks: {draft.figures['max_size'].reason}")
    echo(_NEXT_STEP)
