"""`tflops update`: keep the budget file in line with the models, as one does a lock file.

`housekeeping.py` follows the models that were renamed, replaced, deleted or added. `approval.py`
then sets the limits of the models that the user names. Both edit a `BudgetDocument` in memory, and
the file is written once, at the end.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from tflops.base.errors import TflopsError, about
from tflops.budget.config import find_config, parse_config
from tflops.budget.upkeep.approval import approve
from tflops.budget.upkeep.document import BudgetDocument
from tflops.budget.upkeep.housekeeping import Chore, Housekeeper
from tflops.saved.files import check_safe_to_write, save_bytes
from tflops.sources.checkout import Checkout
from tflops.sources.keys import relative
from tflops.sources.members import Member
from tflops.sources.paths import no_model_in


class Update(NamedTuple):
    config: str
    chores: list[Chore]
    approvals: list[str]  # a sentence on each named model
    is_written: bool


def update(paths: Sequence[str], config: str | None) -> Update:
    """Do the housekeeping, and approve the models at these paths. An error writes nothing."""
    config = config or find_config()
    if config is None:
        raise TflopsError("there is no budget file; write one with `tflops init`")
    models = list({each.name: each for path in paths for each in _models_at(path)}.values())
    with about(config):
        before = Path(config).read_bytes()
    after, chores = tidied(before, config, [each.name for each in models])
    approvals = []
    if models:
        document = BudgetDocument(after, config)
        approvals = list(approve(document, models))
        after = document.to_bytes()
    if after != before:
        with about(config):
            parse_config(after, config)  # never write a file that the next check would refuse
        check_safe_to_write(config, [])
        save_bytes(after, config)
    return Update(config, chores, approvals, is_written=after != before)


def tidied(data: bytes, config: str, also_new: Collection[str]) -> tuple[bytes, list[Chore]]:
    """Return a budget file's bytes after the housekeeping, and what was out of date."""
    with about(config):
        document = BudgetDocument(data, config)
    chores = Housekeeper(document).run(also_new)
    if not any(chore.remedy for chore in chores):
        return data, chores
    if document.is_empty:
        raise TflopsError(f"{config}: all of its models are gone; delete it, or correct its paths")
    return document.to_bytes(), chores


def _models_at(path: str) -> list[Member]:
    found = [member for file in Checkout().expand(path) for member in file.members()]
    if not found:
        raise no_model_in([path])
    for member in found:
        if isinstance(member.content, TflopsError):
            raise TflopsError(f"{member.name}: {member.content}")
    return [member._replace(name=relative(member.name)) for member in found]
