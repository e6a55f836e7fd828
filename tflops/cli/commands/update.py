"""`tflops update`."""

from typing import Annotated

from typer import Argument, Option, echo

from tflops.base.text import printable
from tflops.cli.output import complain


def update(
    models: Annotated[
        list[str] | None, Argument(help="The models to approve: files, folders or globs.")
    ] = None,
    config: Annotated[
        str | None,
        Option(metavar="FILE", help="The budget file, if not the nearest tflops.toml."),
    ] = None,
) -> None:
    """Bring the budget file up to date, and approve models.

    With no model named, it follows renames, deletions and new models, and never loosens a limit.
    Each named model gets limits about 10% above its figures, and its growth is approved.

    \b
    Examples:
      tflops update
      tflops update models/wake_word.tflite
    """
    from tflops.budget import upkeep

    done = upkeep.update(models or [], config)
    for chore in done.chores:
        if chore.remedy:
            echo(printable(f"{chore.finding}; {chore.remedy}."))
        else:
            complain(chore.finding)
    for line in done.approvals if done.is_written else ():
        echo(printable(line))
    if done.is_written:
        echo(printable(f"Updated {done.config}. Look over the change, and commit it."))
    else:
        is_whole = all(chore.remedy for chore in done.chores)
        echo(printable(f"{done.config} is {'up to date' if is_whole else 'unchanged'}."))
